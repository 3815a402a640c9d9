import json
import os
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from convlens.kernels import kernel

UNEVEN = np.array([[-1, 0, 1], [-2, 0.5, 4]])


@pytest.mark.parametrize(
    "text",
    [
        "-1 0 1; -2 0.5 4",
        "-1,0,1;-2,0.5,4;",
        "  -1,  0, +1\r\n\r\n  -2, .5, 4.\r\n",
        "-1,0, 1\n-2,1/2, 4e0",
        "\u22121 0 1; \u20132 ½ 4",
        "-1\u00a00\u00a01\n-2\u00a01\u20442\u00a04",
        "-1\t0\t1\n-2\t0,5\t4",
        "-1\t0\t1; -2\t0.5 4",
        "-1,\t0,\t1,\n-2,\t0.5,\t4,",
        "My kernel, version 2\n-1 0 1\n-2 0.5 4",
        "Uneven (2x3) [draft]\n-----\n-1 0 1\n-2 0.5 4",
        "# 2 3\n-1 0 1  # top\n-2 0.5 4\n# end",
        "K =\n\n   1.0e+03 *\n\n   -0.0010   0   0.0010\n   -0.0020   0.0005   0.0040\n",
        "```text\n-1 0 1\n-2 0.5 4\n```",
        "[-1 0 1; -2 0.5 4]",
        "K = [-1, 0, 1; ... % top\n     -2, 0.5, 4];",
        "[-1 0 1\n -2 0.5 4]",
        "[[-1, 0, 1], [-2, 1 / 2, 4]]",
        "[\n  [-1, 0, 1],  # top\n  [-2, 0.5, 4],\n]",
        "[-1 0 1]\n[-2 0.5 4]",
        "((-1, 0, 1), (-2, 0.5, 4))",
        "{{-1.0f, 0, 1}, {-2, 0.5f, 4}};",
        "[-2 0 2; -4 1 8] / 2",
        "[-2 0 2; -4 1 8] .* (1/2)",
        "1/2 * [-2 0 2; -4 1 8]",
        "(1/2)*[-2 0 2; -4 1 8]",
        "1/2 \u00d7 [[-2, 0, 2], [-4, 1, 8]]",
        "A title\nk = np.array(\n  [[-2, 0, 2],\n   [-4, 1, 8]], dtype=np.float32\n) / 2",
        "tensor([[-1.0000,  0.0000,  1.0000],\n        [-2.0000,  0.5000,  4.0000]], dtype=torch.float64)",
        str([list(row) for row in UNEVEN]),
    ],
)
def test_ways_to_type_one_kernel(text):
    weights = kernel(text)
    assert weights.dtype == np.float64
    assert_array_equal(weights, UNEVEN, strict=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3", [[3]]),
        ("1 2 1", [[1, 2, 1]]),
        ("[1, 2, 1]", [[1, 2, 1]]),
        ("1;2;1", [[1], [2], [1]]),
        ("1\n2\n1", [[1], [2], [1]]),
        ("[[1], [2]]", [[1], [2]]),
        ("1,2;3,4", [[1, 2], [3, 4]]),
        ("0,1;0,0", [[0, 1], [0, 0]]),
        ("1 2; 3 4\n5 6", [[1, 2], [3, 4], [5, 6]]),
        ("1/9 1/9", [[1 / 9, 1 / 9]]),
        ("[[[1, 2]], [[3, 4]]]", [[[1, 2]], [[3, 4]]]),
    ],
)
def test_shapes_are_as_written(text, expected):
    assert_array_equal(kernel(text), np.array(expected, dtype=float), strict=True)


@pytest.mark.parametrize("show", [str, repr, lambda array: json.dumps(array.tolist(), indent=1)])
def test_whatever_numpy_prints_reads_back(show):
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.integers(1, [4, 14, 14])[rng.integers(3) :]
        array = rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6)
        array = array.astype(rng.choice(["float64", "float32", "int32"]))
        if array.ndim == 1 and show not in (str, repr):
            array = array[None]  # a number on each line is a column
        text = show(array)
        lengths = {len(line.strip("[] ").split()) for line in text.splitlines()}
        if show is str and array.ndim == 1 and "\n" in text and len(lengths) == 1:
            with pytest.raises(ValueError, match="one row that NumPy wrapped"):
                kernel(text)
        else:
            assert_allclose(kernel(text), np.atleast_2d(array).astype(float), 1e-7, 1e-8, strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row of numbers"),
        ("[]", "no row of numbers"),
        ("1 2 3\n4 5\n6 7 8", "line 2: row 2 has length 2, but row 1 has length 3"),
        ("1 2\n3 4 5\n6 7 8", "line 1: row 1 has length 2, but row 2 has length 3"),
        ("[[1 2]\n [3 4]\n [5]]", "line 3: row 3 has length 1"),
        ("Title\n\n1 2 3\n4 five 6", "line 4: 'five' is not"),
        ("1 2 3\nthe end", "line 2: 'the' is not"),
        ("[[1, 2,\n  x], [3, 4, 5]]", "line 2: 'x' is not"),
        ("1 O 1\n2 0 2", "line 1: 'O' is not"),
        ("1 O\n2 0", "line 1: 'O' is not"),
        ("1..0 2..0 1\n2 0 2", "line 1: '1..0' is not"),
        ("nan nan nan\n1 2 3", "line 1: 'nan' is not"),
        ("#DIV/0!,#DIV/0!\n1,2", "line 1: '#DIV/0!' is not"),
        ("1 2\n3 1_0", "line 2: '1_0' is not a finite number"),
        ("1 1e999", "'1e999' is not a finite number"),
        ("1e308 1e308", "over the limit of 1e+200"),
        ("1/0 1", "'1/0' is not a finite number"),
        ("1½ 1", "'1½' is not"),
        ("[1 2] / 0", "divided by 0"),
        ("1e200 * [1e200 1]", "too large"),
        ("about 1,2,3", "'about' is not"),
        ("about 1 2 3", "'about' is not"),
        ("array([[1, 2], [3]])", "row 2 has length 1"),
        ("(1),0,1", "'(1)' is not"),
        ("[[NaN, 1]]", "'NaN' is not"),
        ("1 - 2", "'-' is not"),
        ("1,,2", "a cell is empty"),
        ("0,25 0,5", "'0,25 0,5' is ambiguous"),
        ("[0,25 0,5]", "ambiguous"),
        ("0 0,5 0", "ambiguous"),
        ("0,25, 0,5, 0,25", "ambiguous"),
        ("0,25; 0,5; 0,25", "ambiguous"),
        ("1,05", "ambiguous"),
        ("1;2;1\n2;4;2", "semicolons may separate cells or rows"),
        ("1 2 1; 2 4 2 / 16", "a lone '/' is ambiguous"),
        ("1 2 1 / 2 4 2 / 1 2 1", "a lone '/' is ambiguous"),
        ("[0,25; 0,5; 0,25]", "'0,25' is ambiguous"),
        ("Blur\nDivisor: 4\n1 2 1", "line 2: 'Divisor: 4' may be a title or a factor"),
        ("gaussian sigma=2", "parameters follow a colon"),
        (str(np.ones((40, 40))), "stands for weights left out"),
        ("[[1 2] [3 4]", "its ']' is missing"),
        ("[1 2)", "where ']' should close"),
        ("[1 2 1]'", "follows the closing bracket"),
        ("[1 2] * [3 4]", "follows the closing bracket"),
        ("[[1, 2], 3]", "outside its row's brackets"),
        ("[[1], []]", "empty"),
        ("[[[1, 2]], [[3]]]", "all need one size"),
        ("[" * 5000 + "1" + "]" * 5000, "too many brackets"),
        ("[1, __import__('os').getpid()]", "line 1"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        kernel(text)


def test_scrambled_text_gives_weights_or_one_line():
    rng = np.random.default_rng(0)
    pieces = [*'0123 ,,;\n\t[]()-/.*e"#x', "array(", "0.5", "1 2", "[[1 2]", "..."]
    for _ in range(3000):
        text = "".join(rng.choice(pieces, rng.integers(1, 12)))
        if os.path.exists(text):  # such as "." and "/"
            continue
        try:
            weights, message = kernel(text), ""
        except FileNotFoundError:
            continue
        except ValueError as error:
            weights, message = None, str(error)
        if weights is None:
            assert re.fullmatch(r".*(line \d|no row|no kernel|too large|over the limit).*", message), text
        else:
            assert weights.size, text
            assert np.isfinite(weights).all(), text


@pytest.mark.parametrize("cell", ["1e999", "1_0", "1.2.3", "1-2", "1e", "."])
def test_a_cell_that_only_looks_like_a_decimal_is_named(cell):
    with pytest.raises(ValueError, match=f"line 2: '{cell}' is not a finite number"):
        kernel(f"1 2 1\n2 {cell} 2")
