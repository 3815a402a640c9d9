"""Kernels in pieces keep the rules, whichever pieces their sizes and strides give."""

import numpy as np
import pytest
from reference import assert_accurate, reference

import convlens as cl

KERNELS = [((taps, taps), (stride, stride)) for taps, stride in [(5, 1), (7, 2), (11, 4), (3, 2)]]
KERNELS += [((1, 7), (1, 1)), ((9, 4), (2, 1))]


def check(x, w, **options):
    result = cl.conv2d(x, w, method="winograd", **options)
    assert_accurate(result, *reference(x, w, **options), np.float32)
    return result


@pytest.mark.parametrize(("taps", "strides"), KERNELS)
@pytest.mark.parametrize("outlier", [np.nan, -3.4e38])
def test_a_pixel_reaches_only_the_windows_that_hold_it(taps, strides, outlier):
    rng, count = np.random.default_rng(0), 9 * 9
    x = rng.random((count, 19, 20, 3), np.float32)
    x[np.arange(count), 5 + np.arange(count) // 9, 5 + np.arange(count) % 9, 1] = outlier
    w = rng.normal(size=(*taps, 3, 16))
    check(x, w / np.abs(w).sum(axis=(0, 1, 2)) * 0.99, strides=strides, padding="same")


@pytest.mark.parametrize(("taps", "strides"), KERNELS)
def test_equal_terms_in_every_piece(taps, strides):
    """They round the same way each time, and a weight at a piece's corner makes the planes cancel the most."""
    rng = np.random.default_rng(1)
    plane = rng.uniform(0.9, 1, (1, 3, 3, 1)) * rng.choice([-1, 1], (1, 3, 3, 1))
    x = np.tile(plane, (1, 6, 6, 200)).astype(np.float32)
    w = np.zeros((*taps, 200, 16), np.float32)
    w[::3, ::3] = np.linspace(0.5, 1, 16)
    w[..., 8:] = w[0, 0, :, 8:]
    check(x, w, strides=strides)


@pytest.mark.parametrize(("taps", "strides"), KERNELS)
def test_no_sum_of_positive_terms_is_negative(taps, strides):
    rng = np.random.default_rng(2)
    x = (rng.random((40, 19, 21, 3)) * (rng.random((40, 19, 21, 3)) < 0.01)).astype(np.float32)
    w = rng.random((*taps, 3, 16)) * (rng.random((*taps, 1, 1)) < 0.5)
    assert check(x, w, strides=strides, padding="same").min() == 0


@pytest.mark.parametrize("method", ["layer", "winograd"])
@pytest.mark.parametrize("filters", [8, 24, 40, 80])
def test_filters_that_fill_no_whole_panel(method, filters):
    rng = np.random.default_rng(filters)
    x, w = rng.normal(size=(2, 9, 12, 34)).astype(np.float32), rng.normal(size=(4, 5, 34, filters))
    options = {"padding": "same", "bias": rng.normal(size=filters).astype(np.float32)}
    assert_accurate(cl.conv2d(x, w, method=method, **options), *reference(x, w, **options), np.float32)


@pytest.mark.parametrize(("taps", "strides"), KERNELS[:4])
def test_a_weight_that_is_not_finite_is_found_in_any_piece(taps, strides):
    x, w = np.zeros((1, *taps, 130), np.float32), np.ones((*taps, 130, 32), np.float32)
    for tap in range(taps[0]):
        spoiled = w.copy()
        spoiled[tap, -1 - tap, 11 * tap, tap] = np.inf
        with pytest.raises(ValueError, match="finite"):
            cl.conv2d(x, spoiled, strides, method="winograd")
