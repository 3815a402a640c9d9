import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate2d

from convlens.kernels import compose, kernel


def test_one_pass_equals_the_chain():
    rng = np.random.default_rng(0)
    image = rng.random((20, 23))
    for _ in range(12):
        chain = [rng.normal(size=rng.integers(1, 5, 2)) for _ in range(rng.integers(1, 5))]
        in_turn = image
        for weights in chain:
            in_turn = correlate2d(in_turn, weights, "valid")
        assert_allclose(correlate2d(image, compose(*chain), "valid"), in_turn, atol=1e-11, strict=True)


def test_text_and_integers_give_exact_float64():
    assert_array_equal(compose("1; 2; 1", [-1, 0, 1]), kernel("sobel:x"), strict=True)
    assert_array_equal(compose(np.uint8([200, 1]), np.uint8([200])), [[40_000, 200]])


def test_a_bank_stays_a_bank():
    blur = np.arange(20.0).reshape(4, 5)
    expected = np.array([compose(blur, weights) for weights in kernel("sobel")])
    assert_array_equal(compose(blur, "sobel"), expected, strict=True)


def test_refusals():
    with pytest.raises(ValueError, match="at most one bank"):
        compose("sobel", "edges")
    with pytest.raises(ValueError, match="6000x6000 weights, over the limit"):
        compose(np.ones((6000, 1)), np.ones((1, 6000)))
    for arguments in ([], [[kernel("box"), kernel("box")]]):
        with pytest.raises(TypeError, match="each kernel as an argument"):
            compose(*arguments)
