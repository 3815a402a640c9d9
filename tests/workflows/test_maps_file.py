import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import convlens as cl

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(256, size=(60, 70, 3), dtype=np.uint8)
BANK = RANDOM.normal(size=(4, 3, 3))


@pytest.fixture(autouse=True)
def picture(shell):
    cl.imwrite("a.tif", RGB)


@pytest.mark.parametrize(
    ("kernel", "options", "bank"),
    [
        (None, {}, cl.kernel("edges")),
        (BANK, {}, BANK),
        (BANK.tolist(), {"pick": range(1, 3)}, BANK[1:3]),
        (BANK, {"pick": np.array([3, 0, 3])}, BANK[[3, 0]]),
        (BANK[:, None], {"order": "FCHW", "pick": 2}, BANK[2:3]),
        ([BANK[:2], BANK[2:]], {}, BANK),
        ([BANK[:1], BANK[1:]], {}, BANK),
        (["sobel", BANK[0]], {}, np.concatenate([cl.kernel("sobel"), BANK[:1]])),
    ],
)
def test_any_kernel_whole_or_in_pieces(kernel, options, bank, small_pieces, capfd):
    sliding, shares = {"strides": 2, "padding": (1, 2), "fill": 0.5, "flip": True}, []
    expected = cl.conv(cl.imread("a.tif", gray=True), bank, **sliding)
    written = cl.maps_file("a.tif", "whole.npy", kernel, **sliding, **options)
    with small_pieces():
        cl.maps_file(Path("a.tif"), Path("pieces.npy"), kernel, **sliding, **options, progress=shares.append)
    assert written[:4] == (Path("whole.npy"), [expected.shape[:2]] * len(bank), "", ())
    for name in ("whole.npy", "pieces.npy"):
        assert_allclose(np.load(name), expected, atol=1e-5)
    assert (shares[0], shares[-1], capfd.readouterr()) == (0, 1, ("", ""))


def test_units_axes_and_page():
    np.save("stack.npy", RGB.transpose(2, 0, 1))
    cl.maps_file("stack.npy", "b.npy", [[2]], axes="zyx", page=1, units="stored")
    assert np.array_equal(np.load("b.npy")[..., 0], 2.0 * RGB[..., 1])


def test_a_png_has_the_pixels_and_resolution_that_matplotlib_saves():
    from PIL import Image

    cl.maps_file("a.tif", "b.png", "sobel")
    grey, bank = cl.imread("a.tif", gray=True), cl.kernel("sobel")
    cl.plot_maps(grey, cl.conv(grey, bank), bank, labels=["sobel x", "sobel y"], title="a.tif").savefig("c.png")
    with Image.open("b.png") as ours, Image.open("c.png") as theirs:
        assert np.array_equal(ours, theirs.convert("RGB"))
        assert ours.info["dpi"] == theirs.info["dpi"]


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"target": "a.tif"}, ValueError, "would overwrite the input a.tif"),
        ({"kernel": ["sobel", "box:5"]}, ValueError, "only with padding='same'$"),
        ({"kernel": [[1e39]]}, ValueError, "rescale the weights$"),
        ({"kernel": [[1e-44]]}, ValueError, "rescale the weights$"),
        ({"fill": 1e39}, ValueError, r"^fill=1e\+39 is out of float32's range$"),
        ({"kernel": {"sobel"}}, TypeError, "^kernel must be a name, .* not set$"),
        ({"kernel": ["sobel", None]}, TypeError, "^kernel must be a name, .* not NoneType$"),
        ({"border": 0}, ValueError, "^border must be"),
        ({"units": "metres"}, ValueError, "^units must be stored or scaled"),
        ({"channel": 1.0}, TypeError, "^channel must be a whole number"),
        ({"layer": "C1"}, ValueError, "^layer goes with model$"),
        ({"model": "m.onnx", "strides": 2}, ValueError, "^strides does not go with model"),
        ({"model": "m.onnx", "kernel": BANK}, ValueError, "^kernel does not go with model"),
        ({"scheduler": 8786}, TypeError, "^scheduler must be an address"),
    ],
)
def test_a_mistake_is_in_pythons_words(options, kind, message):
    with pytest.raises(kind, match=message):
        cl.maps_file(**{"source": "a.tif", "target": "b.npy"} | options)
    assert os.listdir() == ["a.tif"]
