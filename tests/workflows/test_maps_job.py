import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate2d
from skimage.color import rgb2gray

from convlens.images import imread, imwrite

COLOUR = np.random.default_rng(5).integers(0, 256, (12, 17, 3), np.uint8)
GREY = rgb2gray(COLOUR)
EDGES = [[[-1, 0, 1]] * 3, [[1, 1, 1], [0, 0, 0], [-1, -1, -1]]]


@pytest.fixture(autouse=True)
def photo(shell):
    imwrite("a.png", COLOUR)


def test_demo_draws_the_sample_photo(shell):
    assert shell.ok("demo") == "maps.png: 2 maps of 598 x 510\n"
    assert imread("maps.png").std() > 20


@pytest.mark.parametrize(("name", "load"), [("m.npy", np.load), ("m.TIF", tifffile.imread)])
def test_the_numbers(shell, name, load):
    shell.ok(f"maps a.png -o {name}")
    assert load(name).dtype == np.float32
    assert_allclose(load(name), np.dstack([correlate2d(GREY, kernel, "valid") for kernel in EDGES]), atol=1e-5)
    shell.ok(f"maps a.png -k box -o {name}")
    assert load(name).shape == (10, 15, 1)


@pytest.mark.parametrize(
    ("options", "pad", "mode"),
    [
        ("--padding 2 --border WRAP", 2, {"mode": "wrap"}),
        ("--padding 1,3 --border edge", ((1, 1), (3, 3)), {"mode": "edge"}),
        ("--padding 1,2,3,4 --fill 0.5", ((1, 2), (3, 4)), {"constant_values": 0.5}),
        ("--padding Full", ((1, 1), (2, 2)), {}),
    ],
)
def test_the_shared_options(shell, options, pad, mode):
    shell.ok(f"maps a.png -k '-1 2; 3 5' --flip --stride 2,3 --dilation 1,2 {options} -o m.npy")
    expected = correlate2d(np.pad(GREY, pad, **mode), [[5, 0, 3], [2, 0, -1]], "valid")[::2, ::3]
    assert_allclose(np.load("m.npy")[..., 0], expected, atol=1e-5)


@pytest.mark.parametrize(("name", "start"), [("m.svg", b"<?xml"), ("m.PDF", b"%PDF")])
def test_kernels_of_different_sizes_share_a_figure(shell, name, start):
    Path("a.png").rename("$猫_$ [red].png")
    status, _, err = shell.run(f"maps '$猫_$ [red].png' -k box:5 -k laplacian -o {name}")
    assert status == 0
    assert not err or "font" in err  # a machine may have none for that character
    assert Path(name).read_bytes().startswith(start)


def test_kernels_of_different_sizes_share_an_array_only_at_the_same_size(shell):
    assert "only with --padding same" in shell.refused("maps a.png -k 2 -k edges -o m.npy")
    shell.ok("maps a.png -k 2 -k edges --padding same -o m.npy")
    expected = [2 * GREY, *(correlate2d(GREY, kernel, "same") for kernel in EDGES)]
    assert_allclose(np.load("m.npy"), np.dstack(expected), atol=1e-5)


def test_a_channel_of_a_page(shell):
    stack = np.arange(2 * 3 * 4 * 5, dtype=np.uint8).reshape(2, 3, 4, 5)
    tifffile.imwrite("s.tif", stack, photometric="minisblack", planarconfig="contig")
    assert "holds 2 pages; pick one with --page 0 to --page 1" in shell.refused("maps s.tif")
    assert "pick one with --channel" in shell.refused("maps s.tif --page 1")
    assert "s.tif: has no channel 5" in shell.refused("maps s.tif --page 1 --channel 5")
    shell.ok("maps s.tif --page 1 --channel 4 -k 255 -o m.npy")
    assert_allclose(np.load("m.npy")[..., 0], stack[1, ..., 4], rtol=1e-6)


@pytest.mark.parametrize(("declared", "option"), [("-9999", ""), ("2", "--nodata -9999")])
def test_no_data_spreads_over_the_window_and_is_written_back(shell, declared, option):
    tifffile.imwrite("n.tif", np.array([[-9999, 1, 2, 4]], np.float32), extratags=[(42113, "s", 0, declared)])
    shell.ok(f"maps n.tif -k '1 1' {option} -o m.tif")
    with tifffile.TiffFile("m.tif") as tiff:
        assert tiff.asarray().ravel().tolist() == [-9999, 3, 6]
        assert tiff.pages[0].nodata == -9999


def test_a_no_data_value_beyond_float32_becomes_nan(shell):
    np.save("n.npy", [[-1e300, 1, 2]])
    shell.ok("maps n.npy -k '1 1' --nodata -1e300 -o m.npy")
    assert_array_equal(np.load("m.npy").ravel(), [np.nan, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o m.jpg", "must end in .png, .svg or .pdf"),
        ("-o ./a.png", "would overwrite the input a.png"),
        ("-o none/m.png", "none/m.png: cannot be written: its folder does not exist"),
        ("-k box:13", "a.png: the kernel spans 13 x 13 pixels, more than the picture's 12 x 17"),
        ("--padding 99999", "over the limit of 500 megapixels"),
    ],
)
def test_refusals(shell, options, message):
    assert message in shell.refused(f"maps a.png {options}").replace(os.sep, "/")
    assert os.listdir() == ["a.png"]
    assert_array_equal(imread("a.png"), COLOUR)
