"""Weights that are too large to keep are read from the caller's array, and checked through the result."""

import numpy as np
import pytest
from reference import assert_accurate, reference

import convlens as cl


def deep(side=4):
    rng = np.random.default_rng(0)
    return rng.random((1, side, side, 130), np.float32), rng.random((3, 3, 130, 70), np.float32)


@pytest.mark.parametrize("method", ["layer", "winograd"])
def test_a_change_in_place_shows_in_the_next_call(method):
    x, w = deep()
    for _ in range(2):
        assert_accurate(cl.conv2d(x, w, padding="same", method=method), *reference(x, w, padding="same"), np.float32)
        w[2, 1, 129, 69] += 500


@pytest.mark.parametrize("method", ["auto", "direct", "layer", "winograd", "fft"])
@pytest.mark.parametrize("side", [4, 24])
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_any_weight_that_is_not_finite_is_refused(method, side, dtype):
    x, w = deep(side)
    x[:] = 0
    for number, (row, column) in enumerate(np.ndindex(3, 3)):
        spoiled, place = w.copy(), (row, column, 16 * number + 1, 8 * number + 5)
        spoiled[place] = [np.nan, np.inf, -np.inf][number % 3]
        with pytest.raises(ValueError, match=rf"filters holds .* at \({row}, {column}, {place[2]}, {place[3]}\)"):
            cl.conv2d(x, spoiled, padding="same", method=method, dtype=dtype)


def test_refused_weights_leave_out_untouched():
    (x, w), out = deep(), np.ones((1, 2, 2, 70), np.float32)
    w[0, 0, 0, 0] = np.nan
    with pytest.raises(ValueError, match="finite"):
        cl.conv2d(x, w, out=out)
    assert (out == 1).all()


def test_a_nan_in_the_first_pixel_is_not_blamed_on_the_weights():
    x, w = deep()
    x[0, 0, 0, 0] = np.nan
    assert np.isnan(cl.conv2d(x, w)).all(axis=-1).tolist() == [[[True, False], [False, False]]]
