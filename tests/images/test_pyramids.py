"""A TIFF whose input had a pyramid gets one, whole or in pieces."""

from itertools import pairwise

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import convlens as cl
from convlens.images.picture import Picture
from convlens.images.pyramids import halved

pytestmark = pytest.mark.usefixtures("either_way")


def means(planes):
    """Of each 2 x 2 along the last two axes, or of what is there at an odd edge."""
    padded = np.pad(planes * 1.0, [(0, 0)] * (planes.ndim - 2) + [(0, size % 2) for size in planes.shape[-2:]], "edge")
    return padded.reshape(*planes.shape[:-2], -1, 2, padded.shape[-1] // 2, 2).mean(axis=(-1, -3))


@pytest.mark.parametrize(
    ("name", "axes", "shape", "options"),
    [
        ("a.tif", "YXS", (1101, 530, 3), {"metadata": None}),
        ("a.tif", "YX", (1024, 1024), {"metadata": {}}),
        ("a.tif", "SYX", (3, 600, 70), {"metadata": None, "photometric": "rgb", "compression": "zlib"}),
        ("a.tif", "ZYX", (2, 70, 600), {"metadata": {"axes": "ZYX"}}),
        ("a.ome.tif", "CYX", (2, 600, 70), {"metadata": {"axes": "CYX"}, "compression": "zlib"}),
    ],
)
def test_each_level_is_the_mean_of_the_one_before(name, axes, shape, options, noise, caplog):
    image = noise(*shape)
    with tifffile.TiffWriter(name) as tiff:
        tiff.write(image, tile=(64, 64), subifds=int(bool(options["metadata"])), **options)
        tiff.write(image[::4, ::4] if axes == "YXS" else image[..., ::4, ::4], tile=(64, 64), subfiletype=1, **options)
    cl.filter_file(name, target := "b" + name[1:], "identity")
    with tifffile.TiffFile(target) as tiff:
        (series,) = tiff.series
        assert series.axes == axes
        assert all(level.keyframe.is_tiled for level in series.levels)
        levels = [np.moveaxis(level.asarray(), 2, 0) if axes == "YXS" else level.asarray() for level in series.levels]
    assert max(levels[-1].shape) <= 256 < max(levels[-2].shape)
    for larger, smaller in pairwise(levels):
        assert_allclose(smaller, means(larger), atol=0.5)
    assert_array_equal(cl.imread(target, page="all"), np.moveaxis(image, 0, 2) if axes == "SYX" else image)
    assert not caplog.records


def test_a_mask_has_levels_too():
    known = np.arange(300 * 40).reshape(300, 40) % 40 > 4
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(known * np.uint8(9), tile=(16, 16), metadata=None)
        tiff.write(known, photometric="mask", subfiletype=4, tile=(16, 16), metadata=None)
        tiff.write(np.zeros((150, 20), np.uint8), subfiletype=1, tile=(16, 16), metadata=None)
    cl.filter_file("a.tif", "b.tif", "1")
    with tifffile.TiffFile("b.tif") as tiff:
        assert [page.subfiletype for page in tiff.pages] == [0, 4, 1, 5]
        assert_array_equal(tiff.pages[3].asarray(), known[::2, 1::2])
        assert_array_equal(tiff.pages[2].asarray(), 9 * known[::2, 1::2])


def test_a_thumbnail_is_no_pyramid(noise):
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(noise(300, 40), metadata=None)
        tiff.write(noise(30, 4), subfiletype=1, metadata=None)
    cl.filter_file("a.tif", "b.tif", "1")
    assert len(tifffile.TiffFile("b.tif").pages) == 1


def test_what_is_missing_or_transparent_is_left_out_of_a_mean():
    assert halved(Picture(np.int16([[-9, 4, -9, -9], [6, -9, -9, -9]]), nodata=-9)).pixels.tolist() == [[5, -9]]
    assert halved(Picture(np.float32([[np.nan, 4], [6, 2]]))).pixels.tolist() == [[4]]
    assert halved(Picture.of_colours(np.uint8([[[0, 0], [200, 100]]]))).pixels.tolist() == [[[200, 50]]]


@pytest.mark.parametrize("gap", [{"nodata": 0}, {"missing": np.array([[True, False]] * 2)}])
@pytest.mark.parametrize("hidden_alpha", [0, 255])
def test_a_missing_pixels_alpha_does_not_change_the_colour_beside_it(gap, hidden_alpha):
    pixels = np.uint8([[[0, hidden_alpha], [100, 200]]] * 2)
    assert halved(Picture(pixels, alpha=True, **gap)).pixels[0, 0, 0] == 100
