"""Several kernels in turn, linear light, and kernels over their sum."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from reference import reference_nd
from scipy import ndimage

import convlens as cl
from convlens.geometry import BORDERS
from convlens.images.picture import Picture
from convlens.kernels import named_kernel
from convlens.workflows import filtering, strips
from convlens.workflows.filtering import Filter
from convlens.workflows.sliding import Sliding

pytestmark = pytest.mark.usefixtures("shell")

RGB = np.random.default_rng(3).integers(0, 256, (37, 45, 3), np.uint8)


def in_turn(x, chain, axes, padding, border, strides, dilations, fill=0, flip=False):
    count = len(axes)
    for number, weights in enumerate(chain):
        weights = np.array(weights, ndmin=count)
        own = (padding,) * count if isinstance(padding, str) else ("valid",) * count if number else padding
        steps = strides if number == len(chain) - 1 else (1,) * count
        x = reference_nd(x, weights, axes, own, (border,) * count, steps, dilations, fill or 0, flip)[0]
    return x


@pytest.mark.parametrize("seed", range(30))
def test_any_chain_whole_or_in_pieces(seed, small_pieces):
    rng, border = np.random.default_rng(seed), BORDERS[seed % 5]
    axes = (0, 1, 2) if seed % 2 else (1, 2)
    count = len(axes)
    x = rng.normal(size=(14 if seed % 2 else 2, 41, 39))
    x[1, 20, 0] = np.nan
    chain = [rng.normal(size=rng.integers(2, 4, each)) for each in (count, 2, count)[: 1 + seed % 3]]
    options = {
        "padding": ["same", "valid", "full", tuple(map(tuple, rng.integers(0, 8, (count, 2)).tolist()))][seed % 4],
        "border": border,
        "strides": tuple(rng.integers(1, 4, count).tolist()),
        "dilations": tuple(rng.integers(1, 3, count).tolist()),
        "fill": 0.5 if border == "constant" else None,
        "flip": bool(rng.integers(2)),
    }
    np.save("in.npy", x)
    cl.filter_file("in.npy", "whole.npy", chain, axes="zyx", **options)
    with small_pieces() as started:
        cl.filter_file("in.npy", "pieces.npy", chain, axes="zyx", **options)
    assert started
    expected = in_turn(x, chain, axes, **options)
    for name in ("whole.npy", "pieces.npy"):
        assert_allclose(np.load(name), expected, atol=1e-10, strict=True)


def test_nothing_is_rounded_or_clamped_between(shell):
    cl.imwrite("a.png", RGB)
    shell.ok("filter a.png -k 0.001 -k -300 -k -3.3333333333 -o b.png")
    assert_array_equal(cl.imread("b.png"), RGB)


def test_a_blur_before_a_gradient_is_scaled_as_the_gradient_alone(shell):
    cl.imwrite("a.png", RGB)
    assert "magnitude / 5.657" in shell.ok("filter a.png -k gaussian:1 -k sobel -o b.png")
    soft = ndimage.gaussian_filter(RGB * 1.0, (1, 1, 0), mode="mirror")
    slopes = [ndimage.correlate(soft, each[..., None], mode="mirror") for each in cl.kernel("sobel")]
    assert_allclose(cl.imread("b.png"), np.hypot(*slopes) / np.hypot(4, 4), atol=0.501)
    assert "128 + result / 45.25" in shell.ok("filter a.png -k sobel -k box -k laplacian -o c.png")


@pytest.mark.parametrize("chain", [["box", "gaussian"], ["sharpen", "box:2"], ["box", "sharpen"]])
def test_alpha_goes_through_each_kernel(chain, small_pieces):
    rgba = np.dstack([RGB, RGB[::-1, :, 0]]) / np.float32(255)
    cl.imwrite("a.tif", rgba, alpha=True)
    cl.filter_file("a.tif", "first.tif", chain[0])
    cl.filter_file("first.tif", "second.tif", chain[1])
    cl.filter_file("a.tif", "whole.tif", chain)
    with small_pieces():
        cl.filter_file("a.tif", "pieces.tif", chain)
    for name in ("whole.tif", "pieces.tif"):
        assert_allclose(cl.imread(name), cl.imread("second.tif"), atol=1e-5)


@pytest.mark.parametrize("border", BORDERS)
def test_strips_of_a_large_picture_give_the_whole_at_any_thread_count(border, monkeypatch, set_threads):
    picture = Picture.of_colours(np.dstack([RGB, RGB[::-1, :, 0]]), missing=RGB[..., 1] == 7)
    chain = [named_kernel(each) for each in ("box:2x3", "sharpen")]
    apply = Filter(chain, Sliding("full", (2, 1), border=border), np.dtype("float32"), linear=True)
    whole = apply(picture)
    monkeypatch.setattr(filtering, "MOST_PIXELS_AT_ONCE", 0)
    monkeypatch.setattr(strips, "STRIP_PIXELS", 200)
    monkeypatch.setattr(strips, "STRIP_SPANS", 1)
    set_threads(3)
    several, one = apply(picture), apply(picture, threads=1)
    assert_array_equal(several.pixels, one.pixels)
    assert_array_equal(several.missing, whole.missing)
    assert_allclose(several.pixels, whole.pixels, atol=0.01)


def test_gaps_are_filled_by_the_kernels_that_can(shell):
    sea = np.full((9, 12), 5, np.float32)
    sea[4, 4] = np.nan
    np.save("sea.npy", sea)
    shell.ok("filter sea.npy -k box -k sobel --nan interpolate -o filled.npy")
    assert_allclose(np.load("filled.npy"), 0, atol=1e-4)
    shell.ok("filter sea.npy -k gaussian:2 -k box --nan preserve -o kept.npy")
    assert_allclose(np.load("kept.npy"), sea, rtol=1e-5)
    assert "put a smoothing kernel before" in shell.refused("filter sea.npy -k sobel -k log --nan preserve -o x.npy")


def test_the_map_position_is_that_of_the_one_kernel_that_the_chain_amounts_to():
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0))]
    tifffile.imwrite("map.tif", RGB[..., 0].astype("f4"), extratags=tags)
    cl.filter_file("map.tif", "chain.tif", ["box:4", "box:3"], padding="valid", strides=2)
    cl.filter_file("map.tif", "one.tif", cl.kernels.compose("box:4", "box:3"), padding="valid", strides=2)
    with tifffile.TiffFile("chain.tif") as chain, tifffile.TiffFile("one.tif") as one:
        assert_allclose(chain.asarray(), one.asarray(), rtol=1e-5)
        assert chain.pages[0].tags[33922].value == one.pages[0].tags[33922].value != tags[1][3]


def test_a_calibration_follows_the_gain_of_each_kernel(shell):
    stored = np.full((6, 7), 32768 + 100, np.uint16)
    tifffile.imwrite("signed.tif", stored, imagej=True, metadata={"cf": 0, "c0": -32768.0, "c1": 1.0})
    shell.ok("filter signed.tif -k '1 1 1' -k '1; 1; 1' --fill 0 --dtype float32 -o sums.tif")
    assert_array_equal(cl.imread("sums.tif"), ndimage.correlate(stored - 32768.0, np.ones((3, 3)), mode="constant"))


class TestLinear:
    def test_red_beside_green(self, shell):
        cl.imwrite("a.png", np.array([[[255, 0, 0], [0, 255, 0]]], np.uint8))
        shell.ok("filter a.png -k '0.5 0.5' --padding valid --linear -o b.png")
        assert cl.imread("b.png").tolist() == [[[188, 188, 0]]]

    def test_alpha_is_not_curved(self, shell):
        cl.imwrite("a.png", np.array([[[200, 0, 0, 255], [0, 255, 0, 0]]], np.uint8))
        shell.ok("filter a.png -k '0.5 0.5' --padding valid --linear -o b.png")
        assert cl.imread("b.png").tolist() == [[[200, 0, 0, 128]]]

    @pytest.mark.parametrize("dtype", ["uint8", "uint16"])
    def test_every_level_comes_back(self, dtype, shell):
        levels = np.arange(np.iinfo(dtype).max + 1, dtype=dtype).reshape(16, -1)
        cl.imwrite("a.png", levels)
        shell.ok("filter a.png -k identity --linear -o b.png")
        assert_array_equal(cl.imread("b.png"), levels)

    def test_the_fill_is_a_stored_value_and_pieces_agree(self, shell, in_pieces):
        cl.imwrite("a.tif", np.full((40, 40), 90, np.uint8))
        in_pieces("filter a.tif -k box -k box --fill 90 --linear -o b.tif")
        assert (cl.imread("b.tif") == 90).all()


class TestNormalize:
    def test_each_kernel_of_a_chain_but_those_that_sum_to_zero(self):
        np.save("a.npy", RGB)
        cl.filter_file("a.npy", "b.npy", ["1 2 1", "laplacian", cl.kernels.Separable([1, 1], [3])], normalize=True)
        cl.filter_file("a.npy", "c.npy", ["0.25 0.5 0.25", "laplacian", "0.5; 0.5"])
        assert_allclose(np.load("b.npy"), np.load("c.npy"), atol=1e-3)

    def test_each_kernel_of_a_bank(self, shell):
        np.save("a.npy", np.ones((5, 5), np.float32))
        shell.ok("maps a.npy -k '[[[1, 2]], [[-3, -4]]]' --normalize -o b.npy")
        assert_allclose(np.load("b.npy"), 1, rtol=1e-6)
        assert "brightness is kept" in shell.ok("kernels '1 2 1' --normalize")

    def test_a_zero_sum_is_refused(self, shell):
        assert "sobel sums to zero" in shell.refused("filter a.png -k sobel --normalize -o b.png")
