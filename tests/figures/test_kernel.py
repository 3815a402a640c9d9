import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from convlens.figures.kernel import plot_kernel
from convlens.kernels import NamedKernel, kernel
from convlens.kernels.analysis import design_rules

IMAGE = np.random.default_rng(0).random((30, 40))


def panels(figure):
    return [image for axes in figure.axes for image in axes.images]


def texts(figure):
    return [text.get_text() for text in figure.texts]


def test_the_panels_hold_the_weights_the_response_and_the_real_result():
    weights = np.array([[1.0, -2, 0], [0, 3, 0], [0, 0, 4]])
    figure = plot_kernel(weights, IMAGE)
    drawn, response, before, after = (panel.get_array() for panel in panels(figure))
    assert_array_equal(drawn, weights)
    assert response[len(response) // 2, len(response) // 2] == pytest.approx(6)
    assert_array_equal(before, IMAGE)
    assert_allclose(after, ndimage.correlate(IMAGE, weights, mode="mirror"), atol=1e-12)
    assert [text.get_text() for text in figure.axes[0].texts][:3] == ["1", "\N{MINUS SIGN}2", "0"]
    assert set(design_rules(weights).values()) <= set(texts(figure))


def test_after_shares_the_scale_of_before_or_is_centred_on_zero():
    *_, before, after = panels(plot_kernel("sharpen", IMAGE))
    assert after.get_clim() == before.get_clim()
    low, high = panels(plot_kernel("laplacian", IMAGE))[-1].get_clim()
    assert low == -high < 0


def test_the_response_of_a_wide_blur_is_magnified():
    response = panels(plot_kernel("gaussian:8", IMAGE))[1]
    edge, gain = response.get_extent()[1], response.get_array()
    assert edge < 0.11
    frequencies = np.linspace(-edge, edge, 2 * len(gain) + 1)[1::2]
    assert_allclose(gain[len(gain) // 2], np.exp(-2 * (np.pi * 8 * frequencies) ** 2), atol=1e-3)


def test_a_long_bank_says_what_it_leaves_out():
    figure = plot_kernel(np.ones((257, 1, 1)))
    assert len(panels(figure)) == 2 * 256
    assert "the first 256 of 257 kernels of 1 \N{MULTIPLICATION SIGN} 1" in texts(figure)


def test_a_colour_bank_is_a_sheet_of_patches_and_one_of_its_kernels_a_row_a_channel():
    bank = np.zeros((9, 3, 3, 3))
    bank[:, 1, 1] = (2, -2, 1)
    patch, response = (panel.get_array() for panel in panels(plot_kernel(bank))[:2])
    assert (patch[1, 1].tolist(), patch[0, 0].tolist()) == ([1, 0, 0.75], [0.5] * 3)
    assert_allclose(response, 3)
    figure = plot_kernel(bank[:1], IMAGE)
    assert [panel.get_array()[1, 1] for panel in panels(figure)[::4]] == [2, -2, 1]
    assert "kernel 0 green" in texts(figure)


def test_a_deep_bank_has_a_row_a_filter_and_a_column_a_channel():
    bank = np.zeros((2, 3, 3, 5))
    bank[1, ..., 3] = 1
    (drawn,) = panels(plot_kernel(bank))
    centres = drawn.get_array()[22::44, 22::44].astype(int)
    assert np.argwhere(centres[..., 0] > centres[..., 2] + 50).tolist() == [[1, 3]]


def test_a_large_colour_picture_is_cut_to_its_centre_in_grey():
    image = np.zeros((1000, 400, 3), np.uint8)
    image[340:660, 40:360] = 255
    assert_allclose(panels(plot_kernel("box", image))[2].get_array(), np.ones((320, 320)), atol=1e-6)


@pytest.mark.parametrize(("text", "image"), [("0", IMAGE), ("1 1", np.full((1, 5), np.nan)), ("disk:6", [[3]])])
def test_odd_cases_draw_and_a_name_stays_text(text, image):
    figure = plot_kernel(NamedKernel(r"$\nope$.csv", kernel(text)), image)
    figure.savefig(io.BytesIO(), dpi=20)
    assert r"$\nope$.csv" in texts(figure)


def test_bad_input():
    with pytest.raises(ValueError, match="must be finite"):
        plot_kernel([[np.inf]])
    with pytest.raises(ValueError, match="not 5 channels"):
        plot_kernel("box", np.ones((4, 4, 5)))


@pytest.mark.parametrize(("channels", "key"), [(1, "Red is positive"), (3, "In colour")])
def test_a_sheet_explains_its_colours(channels, key):
    assert any(text.startswith(key) for text in texts(plot_kernel(np.ones((9, 2, 2, channels)))))


def test_a_sparse_deep_bank_is_scaled_to_its_few_weights():
    bank = np.zeros((9, 3, 3, 5))
    bank[0, 1, 1, 0] = 0.01
    assert plot_kernel(bank).axes[-1].get_ylim() == (-0.01, 0.01)
