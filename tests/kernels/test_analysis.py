import numpy as np
import pytest
from numpy.testing import assert_allclose

from convlens.kernels import kernel
from convlens.kernels.analysis import design_rules, frequency_response, output_range


@pytest.mark.parametrize(
    ("text", "topic", "start"),
    [
        ("box", "Size", "3x3, odd: it has a centre"),
        ("1 1", "Size", "1x2, even: it has no centre, so each window lies half a pixel right."),
        (
            "box:2",
            "Size",
            "2x2, even: it has no centre, so each window lies half a pixel down and right",
        ),
        ("gaussian", "Sum", "1: brightness is kept"),
        ("sharpen:1e7", "Sum", "1: brightness is kept"),
        ("log", "Sum", "0: flat areas vanish"),
        ("0.333 0.333 0.333", "Sum", "0.999, nearly 1: brightness changes by -0.1%"),
        ("-0.33 0.67 -0.33", "Sum", "0.01, nearly 0"),
        ("1 2 1; 2 4 2; 1 2 1", "Sum", "16: flat areas are multiplied by that gain"),
        ("1e-9 1e-9", "Sum", "2e-09: flat areas are multiplied"),
        (
            "gaussian",
            "Symmetry",
            "The same mirrored left to right, top to bottom or diagonally; a flip changes",
        ),
        ("sobel:x", "Symmetry", "The same mirrored top to bottom, negated left to right; a flip negates it."),
        ("-1 1", "Symmetry", "Negated when mirrored left to right; a flip negates it."),
        ("emboss", "Symmetry", "The same mirrored across a diagonal; a flip changes it."),
        ("motion:angle=30", "Symmetry", "No mirror line; a flip changes nothing."),
        (
            "gaussian",
            "Rank",
            "1: separable into a column and a row, 18 multiplications a pixel in place of 81",
        ),
        ("gaussian:40", "Rank", "1: separable"),
        ("dog:40", "Rank", "2: a sum of 2 separable kernels"),
        ("laplacian", "Rank", "2: not separable"),
        ("1 2 1", "Rank", "1: it is a single 1-D pass"),
        ("0.075 0.124 0.075; 0.124 0.204 0.124", "Rank", "2, but within 0.1% of a separable kernel"),
        ("0 0; 0 0", "Rank", "0:"),
        ("box", "Range", "0 to 255 on 8-bit input, which fits"),
        ("sobel:x", "Range", "-1020 to 1020 on 8-bit input, which uint8 cannot hold"),
        ("box:2", "Range", "0 to 255 "),
        ("100 300", "Range", "0 to 102000 "),
    ],
)
def test_rules(text, topic, start):
    assert design_rules(kernel(text))[topic].startswith(start)


@pytest.mark.parametrize(("side", "rank", "start"), [(9, 4, "4:"), (300, 200, "200:"), (300, 300, "256 or more")])
def test_rank_of_a_random_product(side, rank, start):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(side, rank)) @ rng.normal(size=(rank, side))
    assert design_rules(weights)["Rank"].startswith(start)


def test_range_is_that_of_the_most_extreme_images():
    weights = np.random.default_rng(0).normal(size=(2, 3))
    every_black_and_white_window = 255 * np.indices([2] * 6).reshape(6, -1)
    outputs = weights.ravel() @ every_black_and_white_window
    assert output_range(weights) == pytest.approx((outputs.min(), outputs.max()))


def test_frequency_response_matches_the_fft():
    weights = np.random.default_rng(0).normal(size=(4, 7))
    expected = np.abs(np.fft.fftshift(np.fft.fft2(weights, (16, 16))))
    assert_allclose(frequency_response(weights, samples=17)[:-1, :-1], expected, atol=1e-12)
