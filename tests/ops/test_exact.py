"""Integer pixels under whole weights, into an integer type that holds the result, give the exact sum."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import reference_nd

import convlens as cl

RANDOM = np.random.default_rng(0)


def exact(x, w):
    count = np.ndim(w)
    return reference_nd(x, w, range(count), ["valid"] * count, ["edge"] * count, [1] * count, [1] * count)[0]


@pytest.mark.parametrize("method", ["auto", "direct", "lowrank", "fft", "layer"])
@pytest.mark.parametrize("shape", [(3, 3), (13, 13), (7, 7, 7)])
@pytest.mark.parametrize("largest", [3, 300])
def test_large_products_that_cancel(method, shape, largest):
    x = RANDOM.integers(65534, 65536, (40, 70, 9)[: len(shape)], np.uint16)
    w = RANDOM.integers(-largest, largest + 1, shape)
    w.flat[0] -= w.sum()
    options = {"padding": "valid", "dtype": "int16", "method": method}
    assert_array_equal(cl.filternd(x, w, **options), exact(x, w))
    if len(shape) == 2:
        assert_array_equal(cl.conv(x, w, **options)[..., 0], exact(x, w))
        assert_array_equal(
            cl.conv2d(x[None, ..., None], w[..., None, None], bias=5, **options).squeeze(), exact(x, w) + 5
        )


def test_a_kernel_that_is_nearly_separable():
    x = np.full((300, 300), 65535, np.uint16)
    w = np.outer([-1, 1] * 6, [9000] * 12)
    w[0, 0] += 1
    assert (cl.filter2d(x, w, dtype="uint16") == 65535).all()
    assert cl.explain(cl.filter2d, x, w, dtype="uint16").computing_type == np.float64


def test_factors_that_are_whole_only_together():
    x, w = RANDOM.integers(65530, 65536, (9, 9, 40), np.uint16), cl.kernels.Separable([1.5, 0.5], [602, 14], [7, -7])
    assert_array_equal(cl.filternd(x, w, padding="valid", dtype="int16"), exact(x, w).clip(-32768, 32767))


@pytest.mark.parametrize("method", ["auto", "lowrank", "fft"])
def test_sums_up_to_the_limit(method):
    x, w = RANDOM.integers(-(2**20), 2**20, (20, 30, 40), np.int32), RANDOM.integers(-2000, 2000, (7, 7, 7))
    assert_array_equal(cl.filternd(x, w, padding="valid", dtype="int64", method=method), exact(x, w))


def test_a_picture_under_small_or_fractional_weights_stays_in_float32():
    x = np.zeros((99, 99), np.uint16)
    for w in (cl.kernels.sharpen(), cl.kernels.gaussian(3), cl.kernels.gaussian((3, 3))):
        assert cl.explain(cl.filter2d, x, w, dtype="uint16").computing_type == np.float32


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("w", [[[3001, -2999], [-7, 6]], cl.kernels.Separable([1.5, 0.5], [6002, -6000])])
def test_a_mask_leaves_the_other_sums_exact(lazy, w):
    x = np.ma.masked_equal(RANDOM.integers(6530, 6536, (20, 30), np.uint16), 6530)
    image, options = da.from_array(x, 9, asarray=False) if lazy else x, {"padding": "valid", "dtype": "int16"}
    result = cl.filter2d(image, w, **options)
    result = result.compute() if lazy else result
    assert_array_equal(result.compressed(), exact(x.data, w)[~result.mask].clip(-32768, 32767))
    plan = cl.explain(cl.filter2d, image, w, **options)
    assert (plan.dtype, plan.computing_type) == (np.int16, np.float64)


def test_a_fill_that_float32_cannot_hold():
    options = {"border": "constant", "fill": 2**24 + 1, "dtype": "int16"}
    assert cl.filternd(np.uint8([255]), [1, -65793], padding=(1, 0), **options).item() == 2
    assert cl.filter2d(np.uint8([[255]]), [1, -65793], padding=(0, (1, 0)), **options).item() == 2


def test_windows_that_miss_a_border_of_nan_are_exact():
    x, w = RANDOM.integers(250, 256, 500, np.uint8), [30011, -29989, -19]
    result = cl.filternd(x, w, border="constant", fill=np.nan, nan="interpolate", dtype="int16", padding=(0, 1))
    assert_array_equal(result[:-1], exact(x, w).clip(-32768, 32767))
