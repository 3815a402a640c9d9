import io
import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest
from http_requests import cookie_from, request

from benchmarks.browser import serving
from convlens.web.server import PageLinks


def test_a_missing_picture(shell):
    assert shell.refused("serve none.png --no-browser") == "convlens: none.png: No such file or directory"


def test_a_missing_or_unfit_model(shell):
    assert shell.refused("serve --model none --no-browser") == "convlens: none: No such file or directory"
    Path("m.txt").write_text("hello")
    assert "m.txt: not a .safetensors" in shell.refused("serve --model m.txt --no-browser")


def test_a_trained_model_opens_in_its_view_and_its_file_outlasts_any_uploads(tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[1] / "models/lenet5-v1.safetensors", tmp_path))
    with serving("--model", path) as (address, _):
        settings, cookie = dict(parse_qsl(address.partition("#")[2])), {"Cookie": cookie_from(address)}
        assert settings["view"] == "network"
        for name in "abc":
            assert request(address, f"/api/upload/model?name={name}", path.read_bytes(), cookie)[0].status == 200
        for query, words in (("network", '"parameters": 60000'), ("recipe", json.dumps(f"{path}:C1.weight")[1:-1])):
            assert words.encode() in request(address, f"/api/ask/{query}", json.dumps(settings), cookie)[1]
    assert path.exists()


def test_a_port_that_is_taken(shell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: address already in use" in shell.refused(f"serve --no-browser --port {port}")


@pytest.mark.parametrize("option", ["", "--no-browser"])
def test_the_browser_is_opened_unless_declined_and_not_given_the_secret(shell, monkeypatch, tmp_path, option):
    opened, links = [], PageLinks("http://127.0.0.1:1/?token=abc", tmp_path / "open.html", is_lasting=True)
    monkeypatch.setattr("webbrowser.open", opened.append)
    monkeypatch.setattr("convlens.web.server.serve_page", lambda *given: given[-1](links))
    assert links.address in shell.ok(f"serve {option}")
    assert opened == ([] if option else [links.redirect_file.as_uri()])


def test_it_listens_on_loopback_alone(shell, monkeypatch):
    bound = []
    monkeypatch.setattr("uvicorn.Server.run", lambda self, sockets: bound.extend(s.getsockname()[0] for s in sockets))
    shell.ok("serve --no-browser --port 0")
    assert bound == ["127.0.0.1"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_it_stops_quietly_and_leaves_no_upload_behind(tmp_path, name):
    number, model = getattr(signal, name), io.BytesIO()
    np.savez(model, w=np.eye(3))
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "stderr": subprocess.PIPE}
    with serving(**options, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as (address, server):
        request(address, "/api/upload/model", model.getvalue(), {"Cookie": cookie_from(address)})
        assert list(tmp_path.rglob("upload"))
        server.send_signal(number)
        assert server.communicate(timeout=30) == ("", "")
    assert not list(tmp_path.glob("convlens-*"))
