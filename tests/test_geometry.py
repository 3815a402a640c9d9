import numpy as np
import pytest

from convlens.geometry import BORDERS, border_index, read_padding


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_the_border_index_is_numpys(size, border):
    expected = np.pad(np.arange(1, size + 1), (20, 23), border) - 1
    assert np.array_equal(border_index(np.arange(-20, size + 23), size, border), expected)


@pytest.mark.parametrize(
    ("text", "padding"),
    [
        ("same", ("same", "same")),
        ("0", ((0, 0), (0, 0))),
        ("1, 2", ((1, 1), (2, 2))),
        ("1x2", ((1, 1), (2, 2))),
        ("1,2,3,4", ((1, 2), (3, 4))),
        *((text, None) for text in ("", "-1", "1.5", "1,2,3", "1,", "9" * 10, "mirror")),
    ],
)
def test_padding_as_text(text, padding):
    assert read_padding(text) == padding
