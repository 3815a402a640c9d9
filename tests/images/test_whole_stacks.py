import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from convlens import imread, imwrite
from convlens.images.limits import pixel_limit

SIZES = {"t": 2, "z": 5, "c": 3, "y": 6, "x": 7, "s": 3, "q": 1}


@pytest.mark.parametrize("suffix", ["tif", "npy", "zarr"])
@pytest.mark.parametrize("axes", ["yx", "yxs", "cyx", "zyx", "tzcyx", "tczyx", "zyxs", "yxz", "xyzt", "qzyx", "zcyxs"])
def test_a_stack_comes_back_in_its_shape(suffix, axes, noise):
    if suffix == "zarr":
        pytest.importorskip("zarr")
    imwrite(f"a.{suffix}", stack := noise(*map(SIZES.get, axes), dtype="uint16"), axes=axes)
    assert np.array_equal(imread(f"a.{suffix}", page="all"), stack)


@pytest.mark.parametrize("kind", [{"ome": True}, {"imagej": True}, {"imagej": True, "truncate": True}])
def test_a_hyperstack(kind, noise):
    tifffile.imwrite("a.tif", stack := noise(2, 4, 3, 6, 7), metadata={"axes": "TZCYX"}, **kind)
    assert np.array_equal(imread("a.tif", page="all"), stack)
    np.testing.assert_allclose(imread("a.tif", page="all", gray=True), stack / 255, rtol=1e-6)


def test_an_animation_in_grey(noise):
    first, *rest = map(Image.fromarray, frames := noise(3, 6, 7, 3))
    first.save("a.png", save_all=True, append_images=rest)
    assert np.array_equal(imread("a.png", page="all"), frames)
    assert np.array_equal(imread("a.png", page="all", gray=True)[2], imread("a.png", page=2, gray=True))


def test_a_mask_stays(noise):
    known = noise(6, 7) > 99
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(noise(6, 7), metadata=None)
        tiff.write(noise(6, 7), metadata=None)
        tiff.write(known, photometric="mask", subfiletype=4, metadata=None)
    assert np.array_equal(imread("a.tif", page="all").mask, [np.zeros_like(known), ~known])


def test_refusals(noise):
    tifffile.imwrite("a.tif", noise(6, 7))
    tifffile.imwrite("a.tif", noise(1, 7), append=True)
    with pytest.raises(ValueError, match=r"^a\.tif: its pages differ in shape or type"):
        imread("a.tif", page="all")
    with pytest.raises(ValueError, match='a number or "all"'):
        imread("a.tif", page="every")
    imwrite("b.tif", noise(9, 6, 7), axes="zyx")
    with pixel_limit(50), pytest.raises(ValueError, match=r"^b\.tif: the stack has 378 values"):
        imread("b.tif", page="all")


@pytest.mark.parametrize("options", [{}, {"imagej": True, "byteorder": ">"}, {"ome": True}])
def test_planes_that_lie_end_to_end(options, noise):
    stack = noise(3, 2, 5, 6, dtype="uint16")
    tifffile.imwrite("a.tif", stack, metadata={"axes": "ZCYX"}, **options)
    assert np.array_equal(imread("a.tif", page="all"), stack)
    assert np.array_equal(imread("a.tif", page=3), stack[1, 1])
    np.testing.assert_allclose(imread("a.tif", page="all", gray=True), stack / 65535, rtol=1e-6)
    with open("a.tif", "r+b") as file:
        file.truncate(600)
    with pytest.raises(ValueError, match="truncated or damaged"):
        imread("a.tif", page="all")


def test_an_ome_tiff_has_the_same_bytes_each_time(noise):
    stack, files = noise(3, 5, 6), [io.BytesIO(), io.BytesIO()]
    for file in files:
        imwrite(file, stack, axes="zyx", format="ome.tif")
    assert files[0].getvalue() == files[1].getvalue()
