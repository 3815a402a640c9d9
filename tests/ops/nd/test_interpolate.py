import tracemalloc

import dask.array as da
import numpy as np
import pytest
from astropy.convolution import convolve
from random_calls import random_call
from reference import assert_accurate, reference, reference_nd

import convlens as cl
from convlens.kernels import Separable
from convlens.ops.nd import interpolate


@np.errstate(invalid="ignore")
def check(image, kernel, method, **options):
    x, w = (np.atleast_3d(image)[None].astype(float), kernel[..., None, None].repeat(np.atleast_3d(image).shape[2], 3))
    fill = options.get("fill", 0)
    sums, scale = reference(np.where(np.isnan(x), 0, x), w, **options | {"fill": np.nan_to_num(fill)})
    known, _ = reference(~np.isnan(x), w, **options | {"fill": float(not np.isnan(fill))})
    result = cl.filter2d(image, kernel, nan="interpolate", method=method, **options)
    assert_accurate(np.atleast_3d(result)[None], sums / known * kernel.sum(), scale, result.dtype)


@pytest.mark.parametrize("method", ["auto", "direct", "lowrank", "fft", "layer"])
@pytest.mark.parametrize("seed", range(6))
def test_known_pixels_share_out_the_whole_weight(monkeypatch, method, seed):
    monkeypatch.setattr(interpolate, "BLOCK_VALUES", [1 << 20, 1200, 170][seed % 3])
    rng = np.random.default_rng(seed)
    image = rng.uniform(1, 2, [(40, 90), (25, 70, 3)][seed % 2]).astype(["f4", "f8"][seed // 4])
    image[rng.random(image.shape) < 0.05] = image[5:24, 20:45] = np.nan
    line = np.exp(-(np.arange(-4.0, 5) ** 2))  # where only its corner meets a pixel, 1e-14 of the weight is left
    kernel = np.outer(line, line) if seed < 3 else rng.random((4, 5)) * (rng.random((4, 5)) < 0.7)
    border = ["reflect", "constant", "wrap", "constant", "edge", "symmetric"][seed]
    options = {"strides": (1 + seed // 3, 1), "dilations": (1, 1 + seed % 2), "fill": [1.5, np.nan][seed // 3]}
    check(image, kernel, method, padding=["same", "full", "valid"][seed % 3], border=border, **options)


def test_integers_in_and_out():
    image = np.uint8([[10, 20, 40]])
    result = cl.filter2d(image, [1 / 3] * 3, border="constant", fill=np.nan, nan="interpolate", dtype="uint8")
    assert result.tolist() == [[15, 23, 30]]
    with pytest.raises(ValueError, match="holds NaN"):
        cl.filter2d([[np.nan]], [1], nan="interpolate", dtype="uint8")


def test_infinity_is_not_missing():
    assert cl.filter2d([[np.inf, np.nan, 1, 1]], [1, 1], padding="valid", nan="interpolate").tolist() == [
        [np.inf, 2, 2]
    ]


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize(("sigma", "pixel"), [(1, 0.3), (2, 1e-22)])
def test_the_faintest_weight_still_gives_the_pixel(method, sigma, pixel):
    image = np.full((61, 61), np.nan, np.float32)
    image[30, 30] = pixel
    kernel = cl.kernels.gaussian(sigma=sigma, size=31)
    result = cl.filter2d(image, kernel, border="constant", fill=np.nan, nan="interpolate", method=method)
    np.testing.assert_allclose(result[15:46, 15:46], pixel, rtol=1e-5)
    assert np.isfinite(result).sum() == 31 * 31


def ringed(shape):
    """A point spread function with negative lobes."""
    radii = np.sqrt(sum((axis - axis.mean()) ** 2 for axis in np.indices(shape)))
    return np.sinc(radii / 1.5) * np.exp(-radii / 2)


@pytest.mark.parametrize("nan", ["interpolate", "preserve"])
@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize("shape", [(300,), (50, 60), (12, 20, 30)])
@pytest.mark.parametrize("lobes", [False, True])
def test_astropy_agrees(monkeypatch, nan, method, shape, lobes):
    monkeypatch.setattr(interpolate, "BLOCK_VALUES", 2000)
    rng = np.random.default_rng(len(shape))
    image = rng.uniform(1, 2, shape)
    image[rng.random(shape) < 0.03] = np.nan
    kernel = ringed((7,) * len(shape)) if lobes else cl.kernels.gaussian((1,) * len(shape))
    assert (np.min(kernel) < 0) == lobes
    expected = convolve(image, np.array(kernel), "extend", normalize_kernel=True, preserve_nan=nan == "preserve")
    result = cl.filternd(image, kernel, border="edge", nan=nan, method=method)
    np.testing.assert_allclose(result / kernel.sum(), expected, rtol=1e-9)


def test_one_tiny_negative_weight_changes_nothing():
    rng = np.random.default_rng(0)
    image = np.where(rng.random((80, 80)) < 0.01, np.nan, rng.random((80, 80))).astype("f4")
    image[20:60, 20:60] = np.nan
    kernel = cl.kernels.gaussian(2)
    expected = cl.filter2d(image, kernel, nan="interpolate")
    kernel[8, 8] += 1e-9
    kernel[0, 0] = -1e-9
    result = cl.filter2d(image, kernel, nan="interpolate")
    assert np.isnan(result).sum() == np.isnan(expected).sum() == 24 * 24
    np.testing.assert_allclose(result[:20], expected[:20], atol=1e-5)


def test_weights_that_cancel_leave_none():
    result = cl.filternd([1, 2, 3, np.nan, 5], [0.1, 0.2, -0.3, 1], padding="valid", nan="interpolate")
    assert np.isnan(result).tolist() == [True, False]


def test_the_centre_follows_padding_stride_and_dilation():
    row = np.arange(12.0)
    row[[4, 7]] = np.nan
    options = {"nan": "preserve", "padding": "valid"}
    assert np.isnan(cl.filternd(row, [1, 1, 1], strides=3, **options)).tolist() == [False, True, True, False]
    assert np.flatnonzero(np.isnan(cl.filternd(row, [1, 1, 1], dilations=2, **options))).tolist() == [2, 5]
    assert np.array_equal(np.isnan(cl.filternd(row, [1] * 4, nan="preserve")), np.isnan(row))


@pytest.mark.parametrize("lazy", [False, True])
def test_a_masked_volume_keeps_its_mask(lazy):
    mask = np.random.default_rng(0).random((9, 10, 11)) < 0.2
    volume = np.ma.masked_array(np.where(mask, 250, 7).astype("u1"), mask)
    volume = da.from_array(volume, 4, asarray=False) if lazy else volume
    result = cl.filternd(volume, cl.kernels.gaussian((1, 1, 1)), nan="preserve", dtype="u1")
    result = result.compute() if lazy else result
    assert np.array_equal(result.mask, mask)
    assert (result.compressed() == 7).all()


def test_nan_in_one_part_marks_a_complex_pixel():
    row = np.array([1 + 2j, np.nan, 1 + 2j])
    assert cl.filternd(row, [0.5, 0.5], padding="valid", nan="interpolate").tolist() == [1 + 2j] * 2


@pytest.mark.parametrize("theme", ["any axes", "passes"])
@np.errstate(all="ignore")
def test_random_calls_with_holes(monkeypatch, theme):
    monkeypatch.setattr(interpolate, "BLOCK_VALUES", 3000)
    for number in range(20):
        call, rng = random_call((number, 3), theme), np.random.default_rng(number)
        image = rng.uniform(1, 2, call.image.shape).astype(["f4", "f8"][number % 4 == 0])
        image[(rng.random(image.shape) < 0.1) | (np.indices(image.shape).sum(axis=0) < max(image.shape) // 2)] = np.nan
        given = call.weights
        kernel = Separable(*map(np.abs, given.factors)) if isinstance(given, Separable) else np.abs(given)
        axes, fill = call.options["axes"] or range(-kernel.ndim, 0), call.options["fill"]
        options = {name: call.options[name] for name in ("padding", "border", "strides", "dilations", "flip")}
        own = [axis % image.ndim for axis in axes]
        sums, scale = reference_nd(np.nan_to_num(image), kernel, own, fill=np.nan_to_num(fill), **options)
        known, _ = reference_nd(~np.isnan(image), kernel, own, fill=float(fill == fill), **options)
        results = [
            cl.filternd(image, kernel, axes=axes, fill=fill, nan=nan, method=call.options["method"], **options)
            for nan in ("interpolate", "preserve")
        ]
        assert_accurate(results[0], sums / known * kernel.sum(), scale, image.dtype, note=number)
        assert ((results[1] == results[0]) | np.isnan(results[1])).all()


def test_weights_whose_sum_exceeds_float32():
    result = cl.filternd(np.float32([1e-10, np.nan, 1e-10]), [3e38] * 3, nan="interpolate")
    np.testing.assert_allclose(result, 9e28, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["u1", "f2"])
def test_a_masked_image_takes_no_more_than_its_copy(dtype):
    rng = np.random.default_rng(0)
    image = np.ma.masked_equal(rng.integers(0, 200, (2000, 2100), np.uint8), 7)
    expected, out = cl.filter2d(image, [1, -1, 1]), np.empty(image.shape, dtype)
    cl.filter2d(image, [1, -1, 1], out=out)
    tracemalloc.start()
    try:
        result = cl.filter2d(image, [1, -1, 1], out=out)
        assert tracemalloc.get_traced_memory()[1] < 5 * image.size + 6e6  # float32 pixels, and the result's mask
    finally:
        tracemalloc.stop()
    assert np.shares_memory(result, out)
    assert np.array_equal(result.mask, expected.mask)
    assert (result == (expected.clip(0, 255) if dtype == "u1" else expected)).all()
