"""Small inputs on which well-known libraries have gone wrong."""

import numpy as np
import pytest
from numpy import nan

import convlens as cl

METHODS = ["auto", "direct", "lowrank", "fft", "layer"]
ROWS = {
    "fraction lost": (np.uint8([0, 3, 0]), [0.25, 0.5, 0.25], {}, [0.75, 1.5, 0.75]),
    "sign lost": (np.uint8([200, 200, 10]), [-1, 0, 1], {"border": "edge"}, [0, -190, -190]),
    "overflow": (np.uint16([256]), np.uint16([256]), {}, [65536]),
    "divided by a zero sum": ([1, 2, 4], [-1, 0, 1], {"padding": "valid"}, [3]),
    "centre of an even kernel": ([1, 2, 3, 4], [1, 10], {}, [21, 32, 43, 4]),
    "same with a stride": ([1, 2, 3, 4], [1, 1, 1], {"strides": 2}, [6, 7]),
    "stride with dilation": (range(1, 10), [1, 1, 1], {"strides": 2, "dilations": 2}, [4, 9, 15, 21, 16]),
    "wide wrap": ([1, 10, 100], [1] * 9, {"border": "wrap"}, [333, 333, 333]),
    "wide symmetric": ([1, 10, 100], [1] * 9, {"border": "symmetric"}, [432, 333, 234]),
    "wide reflect": ([1, 10, 100], [1] * 9, {"border": "reflect"}, [243, 252, 342]),
    "a reversed view": (np.array([1, 2, 3, 4])[::-1], [1, 0, -1], {}, [-3, 2, 2, 2]),
    "one NaN": ([1, nan, 1, 1, 1, 1, 1], [1, 1, 1], {}, [nan, nan, nan, 3, 3, 3, 2]),
    "missing data": ([nan, nan, nan, 6, 12], [1 / 3] * 3, {"nan": "interpolate", "fill": nan}, [nan, nan, 6, 9, 9]),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ROWS)
def test_one_row(kind, method):
    row, kernel, options, right = ROWS[kind]
    result = cl.filter2d(np.asarray(row)[None], kernel, method=method, **{"border": "constant"} | options)
    np.testing.assert_allclose(result, [right], rtol=0, atol=1e-6 * np.nanmax(np.abs(right)))


@pytest.mark.parametrize("method", [*METHODS, "winograd"])
@pytest.mark.parametrize(("flip", "lands"), [(False, (3, 3)), (True, (1, 1))])
def test_flip(flip, lands, method):
    image, kernel, right = np.zeros((5, 5)), np.zeros((3, 3)), np.zeros((5, 5))
    image[2, 2] = kernel[0, 0] = right[lands] = 1
    result = cl.filter2d(image, kernel, border="constant", flip=flip, method=method)
    np.testing.assert_allclose(result, right, atol=1e-13)


@pytest.mark.parametrize("method", [*METHODS, "winograd"])
def test_colours_stay_apart(method):
    result = cl.filter2d(np.uint8([[[90, 0, 0]]]), np.ones((3, 3)) / 9, border="edge", dtype="uint8", method=method)
    assert result.tolist() == [[[90, 0, 0]]]
