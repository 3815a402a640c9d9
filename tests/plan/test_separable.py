import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convlens.kernels import Separable

FACTORS = ([1, 2], [3, 4, 5], [-1, 0, 1, 7])
DENSE = np.einsum("i,j,k", *FACTORS)


def test_the_dense_form_is_the_outer_product():
    kernel = Separable(*FACTORS)
    assert (kernel.shape, kernel.ndim, kernel.size, len(kernel), kernel.dtype) == ((2, 3, 4), 3, 24, 2, np.float64)
    assert_array_equal(np.asarray(kernel), DENSE)
    assert np.asarray(kernel, np.float32).dtype == np.float32


def test_one_complex_factor_makes_it_complex():
    kernel = Separable([1, 2], [1j, 1])
    assert kernel.dtype == np.complex128
    assert_array_equal(kernel, [[1j, 1], [2j, 2]])


def test_it_reads_as_an_array():
    kernel = Separable(*FACTORS)
    assert_array_equal(1 - kernel * 2 + kernel, 1 - DENSE)
    assert_array_equal(kernel[1, ::-1].T, DENSE[1, ::-1].T)
    assert_array_equal(list(kernel), DENSE)
    assert kernel.sum() == np.sum(kernel) == DENSE.sum()


def test_nothing_changes_it():
    factor = np.array([1.0, 2])
    kernel = halved = Separable(factor)
    factor[0] = np.asarray(kernel)[1] = 9
    halved /= 2
    for view in (kernel.factors[0], kernel[:], kernel.T):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 9
    assert_array_equal([kernel, halved], [[1, 2], [0.5, 1]])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda k: pickle.loads(pickle.dumps(k)), lambda k: eval(repr(k))])
def test_a_copy_keeps_the_factors(duplicate):
    assert [each.tolist() for each in duplicate(Separable(*FACTORS)).factors] == list(FACTORS)


def test_factors_of_any_layout_and_type():
    factors = np.arange(6, dtype=">i2")[::-2], np.array([True, False]), np.longdouble([0.5])
    assert [each.tolist() for each in Separable(*factors).factors] == [[5, 3, 1], [1, 0], [0.5]]


@pytest.mark.parametrize(
    ("factors", "error", "message"),
    [
        ((), TypeError, "one 1-D factor for each axis"),
        (([1], []), ValueError, "factor 1 must be a 1-D list"),
        ((1, 2, 1), ValueError, "factor 0 must be a 1-D list"),
        (([[1, 2], [3, 4]],), ValueError, "factor 0 must be a 1-D list"),
        (([1], "1 2 1"), TypeError, "factor 1 must be plain numbers"),
        ((np.ma.masked_equal([1, 2], 2),), TypeError, "plain numbers"),
        (([1, np.nan],), ValueError, "must be finite"),
    ],
)
def test_a_bad_factor_is_named(factors, error, message):
    with pytest.raises(error, match=message):
        Separable(*factors)
