"""Stacks under 3-D kernels."""

import gc
import tracemalloc

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import convlens as cl
from convlens.workflows import strips
from convlens.workflows.streaming import choice
from convlens.workflows.streaming.bands import Bands

pytestmark = pytest.mark.usefixtures("shell")

RANDOM = np.random.default_rng(5)
KERNEL = RANDOM.random((3, 5, 3))
SIZES = {"t": 2, "c": 3, "z": 7, "y": 21, "x": 18, "s": 3}


def stack(letters, dtype="float32"):
    return RANDOM.integers(0, 200, [SIZES[letter] for letter in letters]).astype(dtype)


def expected(array, letters, stride=1):
    """With a padding that leaves the first window on the first slice."""
    places = [letters.index(letter) for letter in "zyx"]
    moved = np.moveaxis(array * 1.0, places, (-3, -2, -1))
    sums = ndimage.correlate(moved, np.array(KERNEL, ndmin=array.ndim), mode="mirror")
    return np.moveaxis(sums[..., ::stride, :, :], (-3, -2, -1), places)


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".zarr"])
@pytest.mark.parametrize("letters", ["zyx", "tzcyx", "zctyx", "czyx", "zyxs", "xyz", "tyxzc", "yzx"])
def test_any_order_of_axes(letters, suffix, small_pieces):
    array, options = stack(letters), {"axes": letters, "strides": (2, 1, 1), "padding": (1, 2, 1)}
    np.save("in.npy", array)
    cl.filter_file("in.npy", f"whole{suffix}", KERNEL, **options)
    names = [f"whole{suffix}"]
    if suffix != ".tif" or "yx" in letters[-3:]:
        with small_pieces() as started:
            cl.filter_file("in.npy", f"pieces{suffix}", KERNEL, **options)
        assert started
        names.append(f"pieces{suffix}")
    for name in names:
        result = np.load(name) if suffix == ".npy" else cl.imread(name, page="all")
        assert_allclose(result, expected(array, letters, 2), rtol=1e-5)


@pytest.mark.parametrize("dialect", ["ome", "imagej"])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_stride_along_z_moves_the_calibration(dialect, is_large, small_pieces):
    array = stack("tzcyx")
    scale = {"PhysicalSizeZ": 0.5} if dialect == "ome" else {"spacing": 0.5, "unit": "um"}
    tifffile.imwrite("in.tif", array, metadata={"axes": "TZCYX", **scale}, photometric="minisblack", **{dialect: True})
    with small_pieces() if is_large else np.errstate():
        cl.filter_file("in.tif", "out.tif", KERNEL, strides="2,1,1", padding="1,2,1")
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "TZCYX"
        assert_allclose(file.asarray(), expected(array, "tzcyx", 2), rtol=1e-5)
        if dialect == "ome":
            assert 'PhysicalSizeZ="1.0"' in file.ome_metadata
        else:
            assert file.imagej_metadata["spacing"] == 1


def test_series_of_different_sizes_are_volumes_of_their_own():
    first, second = stack("zyx"), stack("czyx")[:2, :5, :9]
    with tifffile.TiffWriter("in.ome.tif") as file:
        file.write(first, metadata={"axes": "ZYX"})
        file.write(second, metadata={"axes": "CZYX"})
    cl.filter_file("in.ome.tif", "out.ome.tif", KERNEL, strides=(2, 1, 1), padding=(1, 2, 1))
    assert_allclose(tifffile.imread("out.ome.tif", series=0), expected(first, "zyx", 2), rtol=1e-5)
    assert_allclose(tifffile.imread("out.ome.tif", series=1), expected(second, "czyx", 2), rtol=1e-5)


def test_plain_pages_are_slices_and_keep_their_type(shell):
    array = stack("zyx", "uint16")
    tifffile.imwrite("in.tif", array, metadata=None)
    shell.ok("filter in.tif -k gaussian:sigma=1x2x2 -o soft.tif")
    result = tifffile.imread("soft.tif")
    assert result.dtype == np.uint16
    assert_allclose(result, ndimage.gaussian_filter(array * 1.0, (1, 2, 2), mode="mirror"), atol=0.501)
    shell.ok("filter in.tif -k box:2x1x1 --padding valid -k sobel -o fewer.npy")
    assert np.load("fewer.npy").shape == (6, 19, 16)


def test_one_page_of_a_stack(shell, in_pieces):
    tifffile.imwrite("in.tif", array := stack("zyx", "uint8"), imagej=True)
    for run in (shell.ok, in_pieces):
        run("filter in.tif --page 2 -k identity -o page.png")
        assert_array_equal(cl.imread("page.png"), array[2])


def test_a_separable_kernel_is_never_made_dense(monkeypatch, shell):
    np.save("in.npy", np.ones((4, 5, 6), np.float32))
    monkeypatch.setattr(cl.kernels.Separable, "__array__", None)
    for sigma in ("50x50x50", "700x700"):  # over the limit for dense weights
        shell.ok(f"filter in.npy --axes zyx -k gaussian:sigma={sigma} --normalize -o out.npy")
        assert_allclose(np.load("out.npy"), 1, rtol=1e-5)


def test_a_coast_stays_where_it_is(shell, in_pieces):
    sea = np.full((6, 30, 40), 70, np.int16)
    sea[:3, :, :17] = -1
    tifffile.imwrite("sea.tif", sea)
    for run in (shell.ok, in_pieces):
        run("filter sea.tif -k gaussian:sigma=1x2x2 --nodata -1 --nan preserve -o soft.tif")
        assert_array_equal(tifffile.imread("soft.tif"), sea)


@pytest.mark.parametrize("letters", ["czyx", "zcyx"])
def test_a_chunk_of_many_slices_is_not_decoded_for_each(letters, monkeypatch, small_pieces):
    array, reads, read = stack(letters), [], zarr.Array.__getitem__
    zarr.create_array("in.zarr", data=array, chunks=array.shape, dimension_names=list(letters))
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda *given: reads.append(1) or read(*given))
    cl.filter_file("in.zarr", "whole.npy", KERNEL)
    cl.filter_file("in.zarr", "planes.npy", "identity")
    assert len(reads) <= SIZES["c"] + array.shape[0]
    with small_pieces():
        cl.filter_file("in.zarr", "pieces.npy", KERNEL)
    assert_array_equal(np.load("planes.npy"), array)
    for name in ("whole.npy", "pieces.npy"):
        assert_allclose(np.load(name), expected(array, letters), rtol=1e-5)


def test_large_slices_go_in_strips(monkeypatch):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 1)
    monkeypatch.setattr(strips, "STRIP_SPANS", 1)
    for letters in ("zyxs", "yxzc"):
        np.save("in.npy", array := stack(letters))
        cl.filter_file("in.npy", "out.npy", KERNEL, axes=letters)
        assert_allclose(np.load("out.npy"), expected(array, letters), rtol=1e-5)


def test_a_finished_part_frees_its_pixels_without_the_collector(small_pieces):
    np.save("in.npy", stack("zyx"))
    gc.collect()
    gc.disable()
    try:
        with small_pieces():
            cl.filter_file("in.npy", "out.npy", KERNEL, axes="zyx")
        assert not any(type(each) is Bands for each in gc.get_objects())
    finally:
        gc.enable()


def test_a_long_stack_is_never_in_memory(monkeypatch):
    array = RANDOM.random((300, 96, 96), np.float32)
    np.save("in.npy", array)
    monkeypatch.setattr(choice, "MOST_BYTES_WHOLE", 1 << 18)
    cl.filter_file("in.npy", "out.npy", "box:3x3x3", axes="zyx")  # so that no import is counted
    tracemalloc.start()
    cl.filter_file("in.npy", "out.npy", "box:3x3x3", axes="zyx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes * 0.5
    assert_allclose(np.load("out.npy"), ndimage.uniform_filter(array, 3, mode="mirror"), atol=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plane.tif -k box:3x3x3", "plane.tif: is one plane, and box:size=3x3x3 is 3-D"),
        ("photo.png -k bank.npy", "needs a stack; if it is a bank, take one kernel with --pick"),
        ("film.tif -k box:3x3x3", "(2 t, 21 y, 18 x) is z; if one is, say so, as in --axes zyx"),
        ("stack.tif -k box:9x3x3 --padding valid", "spans 9 slices, more than the stack's 7"),
        ("stack.tif -k box --stride 2,1,1", "only a 3-D kernel slides along z"),
        ("stack.tif -k box:3x3x3 --padding 1,1", "--padding 1,2,3"),
        ("stack.tif -k box:3x3x3x3", "is 4-D"),
        ("stack.tif -k box:3x3x3 --page 2", "--page 2 picks one plane"),
        ("stack.tif -k kirsch", "a bank of 8"),
        ("uneven.tif -k box:3x3x3", "make no volume"),
    ],
)
def test_mistakes(line, message, shell):
    cl.imwrite("photo.png", stack("yxs", "uint8"))
    np.save("bank.npy", KERNEL)
    tifffile.imwrite("plane.tif", stack("yx"))
    tifffile.imwrite("stack.tif", stack("zyx"))
    tifffile.imwrite("film.tif", stack("tyx"), imagej=True, metadata={"axes": "TYX"})
    for rows in (5, 6):
        tifffile.imwrite("uneven.tif", stack("yx")[:rows], append=True, metadata=None)
    assert message in shell.refused(f"filter {line} -o out.tif")
