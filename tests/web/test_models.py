"""Bare weights and ONNX models as the server meets them, without a browser."""

import shlex
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx_models import save_model

import convlens as cl
from convlens.cli import main
from convlens.web import limits
from convlens.web.fields import FieldError
from convlens.web.models import UploadedModel
from convlens.web.photos import Photo
from convlens.web.uploads import Upload
from convlens.web.views import QUERIES
from convlens.web.wire import packed

ANY_SIZE = "(float[1, 3, H, W] x) => (float[1, 6, h, w] y) { conv = Conv(x, w) y = Conv<group = 2>(conv, v) }"
WEIGHTS = {"w": np.ones((4, 3, 3, 3), "f4"), "v": np.arange(12, dtype="f4").reshape(6, 2, 1, 1)}


@pytest.fixture
def add(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def add(name):
        path = Path(tempfile.mkdtemp(dir=tmp_path)) / "upload"
        path.write_bytes(Path(name).read_bytes())
        return store.add_model(Upload(path, name, name))

    return add


@pytest.mark.parametrize(
    ("shapes", "orders", "first"),
    [
        ([(64, 3, 7, 7), (64, 64, 3, 3)], [""], ""),
        ([(8, 3, 3, 3), (8, 8, 3, 3)], [""], ""),
        ([(3, 3, 3, 64), (3, 3, 64, 64)], ["HWCF"], "HWCF"),
        ([(32, 5, 5, 3), (64, 3, 3, 32)], ["FHWC"], "FHWC"),
        ([(16, 3, 3, 3)], ["", "FHWC"], ""),
        ([(8, 1, 7, 7), (16, 8, 3, 3)], [""], ""),
        ([(8, 7, 7, 1), (16, 3, 3, 4)], ["FHWC"], "FHWC"),
        ([(8, 1, 1, 5), (8, 8, 5, 1)], [""], ""),
        ([(2, 1, 1, 3)], ["", "FHWC"], ""),
    ],
)
def test_no_order_is_offered_that_makes_deeper_weights_look_like_kernels(add, view_request, shapes, orders, first):
    np.savez("m.npz", *map(np.ones, shapes))
    settings = add("m.npz")
    assert (settings["order"], settings["tensor"]) == (first, "arr_0")
    assert list(QUERIES["model"](view_request(**settings))["orders"]) == orders


@pytest.mark.parametrize("shape", [(64, 64, 3, 3), (16, 8, 3, 3)])
def test_a_file_of_deeper_weights_alone_is_refused(add, shape):
    np.savez("m.npz", w=np.ones(shape))
    with pytest.raises(FieldError, match="no tensor holds"):
        add("m.npz")


def test_a_model_of_any_size_gets_a_large_photo_reduced_and_its_recipe_says_so(add, store, view_request):
    cl.imwrite("wide.png", np.random.default_rng(0).integers(256, size=(40, 1024, 3), dtype=np.uint8))
    store.first_photo = Photo.read(Path("wide.png"), "wide.png", "wide.png")
    save_model("m.onnx", ANY_SIZE, **WEIGHTS)
    request = view_request(**add("m.onnx"), layer="y", unit="4", mean="0.5")
    recipe, names = QUERIES["layer-recipe"](request), {}
    exec(recipe["python"], names)
    assert main(shlex.split(recipe["command"])[1:]) == 0
    assert np.array_equal(np.load("wide-maps.npy"), names["maps"])
    unit = QUERIES["unit"](request)
    assert (unit["size"], unit["range"]) == ((18, 510), (names["maps"][..., 4].min(), names["maps"][..., 4].max()))
    assert (unit["kernels"]["first"], unit["kernels"]["weights"].ravel().tolist()) == (2, [8, 9])


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"layer": "none"}, "layer"),
        ({"mean": "1,2"}, "mean"),
        ({"std": "0"}, "std"),
        ({"input": "big"}, "input"),
        ({"input": "2"}, "input"),
        ({"input": "9999"}, "input"),
    ],
)
def test_a_mistake_about_a_layer_names_its_field(add, view_request, settings, field):
    save_model("m.onnx", ANY_SIZE, **WEIGHTS)
    with pytest.raises(FieldError) as caught:
        QUERIES["layer"](view_request(**add("m.onnx") | settings))
    assert caught.value.field == field


def test_only_the_command_lines_model_may_keep_its_weights_in_other_files(add, store, view_request):
    save_model("m.onnx", ANY_SIZE, external=True, **WEIGHTS)
    with pytest.raises(FieldError, match=r"^m\.onnx: its weights are in another file"):
        QUERIES["layer"](view_request(**add("m.onnx")))
    store.first_model = UploadedModel.named(Path("m.onnx"))
    assert len(QUERIES["layer"](view_request(**store.first_model.first_settings()))["maps"]) == 4


def test_a_model_with_no_convolution_opens_in_network_and_may_give_no_numbers(add, view_request):
    graph = "(float[1, 3, 4, 4] x) => (float[1, 48] y) { minus = Neg(x) root = Sqrt(minus) y = Flatten(root) }"
    save_model("m.onnx", graph)
    settings = add("m.onnx")
    assert settings["view"] == "network"
    for layer in ("", "root", "y"):
        assert all(packed(QUERIES[name](view_request(**settings, layer=layer))) for name in ("layers", "layer", "unit"))


def test_a_loop_that_does_not_end_is_stopped_once_and_earlier_layers_still_show(add, view_request, monkeypatch):
    graph = """(float[1, 3, 4, 4] x) => (float[1, 3, 4, 4] y) {
        first = Relu(x)
        y = Loop(turns, "", first) <body = turn (int64 n, bool on, float[1, 3, 4, 4] a) => (bool more, b) {
            more = Identity(on) b = Tanh(a)
        }>
    }"""
    save_model("m.onnx", graph, turns=np.int64(10**15))
    settings = add("m.onnx")
    monkeypatch.setattr(limits, "MAX_SIZING_SECONDS", 0.05)
    assert len(QUERIES["layer"](view_request(**settings, layer="first"))["maps"]) == 3
    for query, seconds in (("layer", 0.05), ("unit", None), ("layer-recipe", None)):  # None would wait for ever
        monkeypatch.setattr(limits, "MAX_LAYER_SECONDS", seconds)
        with pytest.raises(FieldError, match=r"^m\.onnx: that layer takes too long"):
            QUERIES[query](view_request(**settings, layer="y"))


def test_a_file_that_is_gone_is_named(store, view_request, tmp_path, layer):
    np.savez(tmp_path / "m.npz", w=layer)
    store.first_model = UploadedModel.named(tmp_path / "m.npz")
    settings = store.first_model.first_settings()
    (tmp_path / "m.npz").unlink()
    with pytest.raises(FieldError, match=r"^m\.npz: [Nn]o such file"):
        QUERIES["maps"](view_request(**settings))
