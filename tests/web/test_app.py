"""The running server, as other sites and bad files meet it."""

import io
import json
import pickle
import struct
import zlib
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from http_requests import cookie_from, request

from convlens.web.limits import KEPT_MODELS, KEPT_PICTURES, MAX_PICTURE_BYTES


@pytest.fixture
def send(printed):
    cookie = {"Cookie": cookie_from(printed)}

    def send(path, body=None, headers=()):
        body = json.dumps(body) if isinstance(body, dict) else body
        response, content = request(printed, path, body, cookie | dict(headers))
        if response.getheader("content-type") == "application/octet-stream":
            content = json.loads(content[4 : 4 + int.from_bytes(content[:4], "little")])
        return response.status, content

    return send


def saved(save, *arrays, **options):
    file = io.BytesIO()
    save(file, *arrays, **options)
    return file.getvalue()


def test_it_answers_only_its_own_name_and_origin(send, address):
    host = urlsplit(address).netloc
    local = host.replace("127.0.0.1", "localhost")
    for own in ({}, {"Origin": f"http://{host}"}, {"Host": local, "Origin": f"http://{local}"}):
        assert send("/api/ask/photo", {}, own)[0] == 200
    for other in (
        {"Host": "other.example"},
        {"Host": "localhost.other.example", "Origin": "http://localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        for path in ("/api/ask/photo", "/api/upload/picture", "/api/download"):
            assert send(path, {}, other)[0] == 403, other
    assert send("/", None, {"Host": "other.example"})[0] == 403


def test_only_the_pages_own_files_are_served(send, photo):
    assert send("/js/main.js")[0] == 200
    for path in ("/../app.py", "/%2e%2e/app.py", "/js/../../app.py", f"/{photo}", "/js", "/api/ask/photo"):
        assert send(path)[0] == 404, path
    assert send("/api/ask/photo", {"picture": str(photo)})[0] == 422


def test_a_name_is_never_a_path(send, photo, tmp_path):
    _, answer = send(f"/api/upload/picture?name={quote(str(tmp_path / 'new.png'))}", photo.read_bytes())
    assert send("/api/ask/photo", {"picture": answer["picture"]})[1]["name"] == "new.png"
    assert not any(tmp_path.iterdir())
    assert "empty" in send(f"/api/upload/picture?name={quote(str(photo))}", b"")[1]["message"]


def huge_png(photo):
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + photo[24:29]
    return photo[:12] + header + struct.pack(">I", zlib.crc32(header)) + photo[33:]


@pytest.mark.parametrize(
    ("field", "make", "words"),
    [
        ("picture", lambda photo: b"hello", "not an image"),
        ("picture", lambda photo: photo[:200], "truncated or damaged"),
        ("picture", huge_png, "limit of 64 megapixels"),
        ("picture", lambda photo: saved(np.save, np.zeros((9, 9, 7))), "7 channels that are not colours"),
        ("picture", lambda photo: saved(np.save, np.zeros((5, 5, 7))), "save one picture as"),
        ("model", lambda photo: photo, "not a .safetensors"),
        ("model", lambda photo: pickle.dumps({"w": [1]}), "pickle"),
        ("model", lambda photo: saved(np.savez, w=np.zeros((8, 8, 5, 5)))[:-30], "not a complete"),
        ("model", lambda photo: saved(np.savez, w=np.zeros((8, 8, 5, 5))), "no tensor holds"),
    ],
)
def test_a_bad_upload_gets_a_message_and_the_server_goes_on(send, photo, field, make, words):
    status, answer = send(f"/api/upload/{field}?name=mine", make(photo.read_bytes()))
    assert (status, answer["field"]) == (422, field)
    assert answer["message"].startswith("mine: ")
    assert words in answer["message"]
    assert send("/api/ask/maps", {"kernel": "sobel"})[0] == 200


def test_an_onnx_models_external_data_is_not_read(send, layer, tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    weights = onnx.numpy_helper.from_array(layer, "w")
    (tmp_path / "w.bin").write_bytes(weights.raw_data)
    node = onnx.helper.make_node("Conv", ["x", "w"], ["y"])
    for location in (str(tmp_path / "w.bin"), "upload"):
        outside = onnx.numpy_helper.from_array(layer, "w")
        onnx.external_data_helper.set_external_data(outside, location)
        outside.ClearField("raw_data")
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [], [outside]))
        key = send("/api/upload/model?name=m.onnx", model.SerializeToString())[1]["model"]
        status, answer = send("/api/ask/kernel", {"model": key, "tensor": "w"})
        assert (status, answer["field"]) == (422, "model")
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [], [weights]))
    key = send("/api/upload/model?name=m.onnx", model.SerializeToString())[1]["model"]
    assert len(send("/api/ask/kernel", {"model": key, "tensor": "w"})[1]["labels"]) == 64


def test_requests_are_bounded(send):
    declared = send("/api/upload/picture", b"", {"Content-Length": str(MAX_PICTURE_BYTES + 1)})
    assert "limit of 200 MB" in declared[1]["message"]
    undeclared = send("/api/ask/maps", iter([b" " * 1_000_000] * 4 + [b"{}"]))
    assert "limit of 4 MB" in undeclared[1]["message"]
    for body in (b"[]", b"\xff", b"[" * 100_000):
        assert send("/api/ask/maps", body)[1]["field"] == "page"


@pytest.mark.parametrize(
    ("field", "query", "kept", "save"),
    [("picture", "photo", KEPT_PICTURES, np.save), ("model", "model", KEPT_MODELS, np.savez)],
)
def test_only_the_last_few_uploads_are_kept(send, field, query, kept, save):
    keys = [send(f"/api/upload/{field}", saved(save, np.eye(3 + n)))[1][field] for n in range(kept + 1)]
    assert [send(f"/api/ask/{query}", {field: key})[0] for key in keys] == [422] + [200] * kept
