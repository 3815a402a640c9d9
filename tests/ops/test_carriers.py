"""Arrays that say more than their numbers: masks, palettes, and axes that may not be channels."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from astropy.nddata import CCDData, NDData
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import convlens as cl

ROW, MASK, MEAN = np.array([[1, 1, 1e9, 1, 1]]), np.array([[0, 0, 1, 0, 0]], bool), [1 / 3] * 3
MASKED = {
    "numpy": lambda: np.ma.masked_array(ROW, MASK),
    "integers": lambda: np.ma.masked_array(ROW.astype(np.int32), MASK),
    "CCDData": lambda: CCDData(ROW, mask=MASK, unit="adu"),
    "NDData": lambda: NDData(ROW, mask=4 * MASK),
    "Masked": lambda: Masked(ROW, mask=MASK),
    "dask": lambda: da.ma.masked_array(da.from_array(ROW, (1, 2)), MASK),
}


@pytest.mark.parametrize("kind", MASKED)
@pytest.mark.parametrize("dtype", [None, "uint8", "float16"])
def test_masked_pixels_count_as_nan(kind, dtype):
    for nan, expected in [("interpolate", [1] * 5), ("propagate", [1, None, None, None, 1])]:
        result = cl.filter2d(MASKED[kind](), MEAN, nan=nan, dtype=dtype)
        result = result.compute() if kind == "dask" else result
        assert (type(result), result.dtype) == (np.ma.MaskedArray, dtype or "float64")
        assert result.round(3).tolist() == [expected]
    assert cl.explain(cl.filter2d, MASKED[kind](), MEAN).output_shape == (1, 5)


def test_a_masked_result_may_lie_in_out():
    image, out = MASKED["numpy"](), np.zeros((1, 5), np.float32)
    assert cl.filter2d(image, [2], out=out).tolist() == [[2, 2, None, 2, 2]]
    assert_array_equal(out, [[2, 2, np.nan, 2, 2]])
    assert image.data[0, 2] == 1e9


@pytest.mark.parametrize("kind", MASKED)
def test_the_other_calls_refuse_a_mask(kind, tmp_path):
    image = MASKED[kind]()
    for call in (lambda: cl.conv(image, MEAN), lambda: cl.imwrite(tmp_path / "a.tif", image)):
        with pytest.raises(TypeError, match="masked array"):
            call()


def test_a_palette_image_gives_its_colours(tmp_path):
    image = Image.fromarray(np.uint8([[0, 1]]))
    image.putpalette([200, 0, 0, 0, 0, 100])
    assert_array_equal(cl.filter2d(image, [0.5, 0.5], padding="valid"), [[[100, 0, 50]]])
    cl.imwrite(tmp_path / "a.png", image)
    assert cl.imread(tmp_path / "a.png").tolist() == [[[200, 0, 0], [0, 0, 100]]]
    cl.imwrite(tmp_path / "a.png", Image.new("CMYK", (1, 1), (0, 255, 255, 0)))
    assert cl.imread(tmp_path / "a.png").tolist() == [[[255, 0, 0]]]


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_stack_is_not_taken_for_channels(wrap):
    planes = np.arange(3.0)[:, None, None] * np.ones((9, 9))
    with pytest.raises(ValueError, match=r"channel_axis=0 .* channel_axis=-1"):
        cl.filter2d(wrap(planes), cl.kernel("box"))
    assert_allclose(cl.filter2d(wrap(planes), cl.kernel("box"), channel_axis=0), planes)


def test_an_xarrays_names_say_which_axis_is_apart():
    times = np.arange(30.0)[:, None, None] * np.ones((20, 12))
    assert_allclose(cl.filter2d(xr.DataArray(times, dims=("time", "lat", "lon")), cl.kernel("box")), times)


@pytest.mark.parametrize("shape", [(2, 2, 4), (9, 9, 8)])
def test_few_channels_need_no_word(shape):
    image = np.ones(shape) * np.arange(shape[2])
    assert_allclose(cl.filter2d(image, cl.kernel("box")), image)
    assert_allclose(cl.filter2d(da.from_array(image, (2, 2, 8)), cl.kernel("box")), image)


def test_plot_maps_takes_a_channel_axis():
    image = np.random.default_rng(0).random((3, 20, 30))
    maps = cl.conv(image, np.ones((2, 3, 3, 3)), channel_axis=0)
    for shown in (image, image[0]):
        with pytest.raises(ValueError, match="channel_axis=0"):
            cl.plot_maps(shown, maps)
    first, last = (
        cl.plot_maps(image, maps, channel_axis=0),
        cl.plot_maps(np.moveaxis(image, 0, 2), np.moveaxis(maps, 0, 2)),
    )
    for ours, theirs in zip(
        *([image for axes in each.axes for image in axes.images] for each in (first, last)), strict=True
    ):
        assert_array_equal(ours.get_array(), theirs.get_array())
