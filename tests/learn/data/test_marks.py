import numpy as np
import pytest
from PIL import Image, ImageDraw

from convlens.learn.data.marks import centred, placement


def seven(size=(300, 400), corner=(250, 40), height=120, pen=14):
    """Ink from 0 to 1."""
    page, (left, top) = Image.new("L", size[::-1]), corner
    points = [(left, top), (left + 0.6 * height, top), (left + 0.2 * height, top + height)]
    ImageDraw.Draw(page).line(points, 255, pen, "curve")
    return np.asarray(page, np.float32) / 255


def speckled(page):
    page = page.copy()
    page[[20, 21, 280, 281], 30:32] = 0
    return page


NOISE = np.random.default_rng(0).normal(0, 0.03, (300, 400))
PAGES = {
    "dark on light": 1 - seven(),
    "elsewhere and larger": 1 - seven((2000, 1500), (200, 900), 800, 93),
    "a thin pen": 1 - seven(pen=3),
    "faint and grainy": 0.7 - 0.25 * seven() + NOISE,
    "unevenly lit": (1 - 0.7 * seven()) * np.linspace(0.9, 0.45, 400),
    "half in a shadow": (1 - 0.8 * seven()) * np.where(np.arange(300)[:, None] > 200, 0.5, 1),
    "in a printed box": 1
    - np.maximum(seven(), np.pad(np.pad(np.zeros((170, 150)), 4, constant_values=1), ((10, 112), (210, 32)))),
    "between ruled lines": (1 - seven()) * (np.arange(300)[:, None] % 180 // 4 != 2),
    "with specks": speckled(1 - seven()),
    "in a scanner's black frame": np.pad(1 - seven(), ((9, 0), (30, 4))),
    "on a dark table": np.pad(1 - seven(), ((200, 60), (90, 250)), constant_values=0.2),
    "cropped to the ink": 1 - seven()[34:163, 250:330],
    "dim 12-bit data": (1 - seven()) / 16,
}


@pytest.mark.parametrize("page", PAGES)
def test_every_page_gives_the_same_digit(page):
    clean, found = centred(seven(), 28), centred(PAGES[page].astype(np.float32), 28)
    assert (found.shape, found.dtype, found.min(), found.max()) == ((28, 28), np.float32, 0, 1)
    assert np.corrcoef(clean.ravel(), found.ravel())[0, 1] > 0.85


def test_the_form_is_mnists_and_is_left_alone():
    digit = centred(seven(), 28)
    assert np.count_nonzero(digit.any(axis=1)) == 20
    assert np.abs((np.indices(digit.shape) * digit).sum(axis=(1, 2)) / digit.sum() - 14).max() <= 0.5
    assert centred(digit, 28) is digit
    again = centred(np.roll(digit, 4, 1), 28)  # moved back by whole pixels, with no blur
    np.testing.assert_allclose(again[again.any(axis=1)], digit[digit.any(axis=1)], atol=0.2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (28, 28), (3000, 2)])
def test_blank_paper_gives_a_blank(shape):
    assert not centred(np.ones(shape, np.float32), 28).any()


def test_grain_is_no_mark():
    assert not centred((0.8 + NOISE).astype(np.float32), 28).any()


def test_a_photo_is_no_mark():
    assert placement(1 - seven()) == pytest.approx([0.27, 0.73, 0.32, 1], abs=0.03)
    assert not placement(np.random.default_rng(0).random((60, 60), np.float32))


def test_a_dim_digit_of_the_right_size_is_brightened():
    assert centred(centred(seven(), 28) / 2, 28).max() == 1


def test_a_texture_that_runs_to_the_edges_is_no_mark():
    dots = np.zeros((60, 60), np.float32)
    dots[[0, -1], ::3] = dots[::3, [0, -1]] = 1
    assert placement(dots) is None


@pytest.mark.parametrize("background", [0, 1])
def test_ink_along_the_edge_is_found_in_either_shade(background):
    rim = np.pad(np.zeros((14, 14), np.float32), ((1, 0), (1, 1)), constant_values=1)  # three sides of a frame
    rim[:, 7] = 1
    digit = centred(np.abs(background - rim), 28)
    assert np.array_equal(digit, centred(rim, 28))
    assert digit[5:20, 5:24].any(axis=0).all()
    assert digit[10:20, 8:12].max() == 0
