import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import save_model

import convlens as cl
from convlens.learn import load_model

LENET = Path(__file__).parents[1] / "models/lenet5-v1.safetensors"
RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(256, size=(20, 30, 3), dtype=np.uint8)
WEIGHTS = RANDOM.normal(size=(5, 3, 3, 2)).astype(np.float32)
BANK = WEIGHTS.transpose(0, 2, 3, 1)


@pytest.fixture
def model(shell):
    graph = "(float[1, 3, H, W] x) => (float[1, 5, h, w] relu) { conv = Conv(x, weights) relu = Relu(conv) }"
    save_model("m.onnx", graph, weights=WEIGHTS)
    return cl.open_model("m.onnx")


def test_an_onnx_model(model, capfd):
    assert (model.layers, model.kernels) == (("conv", "relu"), {"weights": (5, 3, 3, 2)})
    assert_array_equal(model.kernel("conv"), BANK)
    expected = cl.conv((RGB / 255 - [0.1, 0.2, 0.3]) / 0.5, BANK).clip(0)
    for image in (RGB, RGB / 255, (RGB / 255).tolist()):
        assert_allclose(model.maps(image, "relu", mean=(0.1, 0.2, 0.3), std=0.5), expected, atol=1e-5)
    assert_array_equal(model.maps(RGB.transpose(2, 0, 1), "conv", axes="cyx"), model.maps(RGB, "conv"))
    assert [model.maps(RGB, "conv", input_size=size).shape for size in (9, (9, 12))] == [(7, 8, 5), (7, 11, 5)]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_an_array_gives_what_its_file_gives(model, channels, dtype):
    image = RANDOM.integers(np.iinfo(dtype).max, size=(20, 30, channels), dtype=dtype).squeeze()
    cl.imwrite("a.png", image)
    for opened, layer in ((model, "relu"), (cl.open_model(LENET), "C3")):
        cl.maps_file("a.png", "b.npy", model=opened.path, layer=layer)
        for given in (image, "a.png", Path("a.png")):
            assert_array_equal(opened.maps(given, layer), np.load("b.npy"), strict=True)


def test_a_trained_model():
    model, network, grey = cl.open_model(str(LENET)), load_model(LENET), RGB[..., 0]
    assert model.layers == tuple(network.maps(grey))[1:]
    assert list(model.kernels)[:2] == ["C1.weight", "C3.weight"]
    assert_array_equal(model.kernel("C3"), network.kernels("C3"))
    for layer in model.layers:
        assert_allclose(model.maps(grey, layer), network.maps(grey)[layer], rtol=1e-4, atol=1e-4)


def test_bare_weights_have_kernels_and_no_layers(shell):
    np.savez("w.npz", first=WEIGHTS.transpose(2, 3, 1, 0), bias=np.ones(5))
    model = cl.open_model("w.npz")
    assert (model.layers, model.kernels) == ((), {"first": (3, 2, 3, 5)})
    assert_array_equal(model.kernel("first", order="HWCF"), BANK)
    with pytest.raises(ValueError, match=r"no layers; use maps_file with kernel='w\.npz:TENSOR'"):
        model.maps(RGB, "first")


def test_mistakes_are_in_pythons_words(model):
    Path("m.pt").write_bytes(pickle.dumps({}))
    for call, message in [
        (lambda: cl.open_model("m.pt"), "^m.pt: a pickle"),
        (lambda: model.maps(RGB, "relo"), "did you mean 'relu'\\?$"),
        (lambda: model.maps(RGB, "qqq"), "layers are conv, relu"),
        (lambda: model.maps(RGB, "conv", input_size=0), ": input_size must be N, HxW"),
        (lambda: model.maps(RGB, "conv", input_size=[[8, 8], [3]]), ": input_size must be N, HxW"),
        (lambda: model.maps(RGB, "conv", input_size=(3, 64, 64)), ": input_size is height x width"),
        (lambda: model.maps(RGB, None), "as in layer='conv'$"),
        (lambda: model.maps(RGB, "conv", std=0), "^std must be over 0"),
        (lambda: model.maps(RGB, "conv", input_size=30_000), "give a smaller size with input_size$"),
        (lambda: model.maps(RGB * np.nan, "conv"), "^image: has missing or infinite pixels"),
        (lambda: model.maps(RGB.astype(int), "conv"), "^image: int64 has no white"),
        (lambda: cl.open_model(LENET).maps(RGB, "C1", mean=0), "leave out mean, std and input_size$"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("name", ["lenet5", "LeNet-5", Path("lenet5")])
def test_the_shipped_model_goes_by_its_name(shell, name):
    Path("lenet5").mkdir()
    seven = np.full((60, 60), 255, np.uint8)
    seven[10:14, 15:45] = 0
    for row in range(10, 52):
        seven[row, 46 - row // 2 : 50 - row // 2] = 0
    cl.imwrite("seven.png", seven)
    model = cl.open_model(name)
    assert model.maps(seven, "output").argmin() == 7
    assert model.kernel(next(iter(model.kernels))).shape == (6, 5, 5)
    assert shell.ok(f"predict {name} seven.png").startswith("seven.png: 7 (")
    shell.ok(f"maps seven.png --model {name} --layer C3 -o maps.npy")
    assert_array_equal(np.load("maps.npy"), model.maps(seven, "C3"))


def test_the_users_own_file_comes_before_the_shipped_model(shell):
    with open("lenet5", "wb") as file:
        np.savez(file, first=WEIGHTS)
    assert list(cl.open_model("lenet5").kernels) == ["first"]


def test_a_model_shows_as_a_short_table(model):
    assert [line.split() for line in repr(model).splitlines()[:4]] == [
        ["m.onnx"],
        ["layer", "operation", "kernels"],
        ["conv", "Conv", "5x3x3x2"],
        ["relu", "Relu"],
    ]
    assert "The input is HxWx3." in repr(model)
    assert "28x28x6</td>" in cl.open_model("lenet5")._repr_html_()
    np.savez("w.npz", **{"<conv>": WEIGHTS})
    assert "<conv>  5x3x3x2" in repr(cl.open_model("w.npz"))
    assert "&lt;conv&gt;" in cl.open_model("w.npz")._repr_html_()
