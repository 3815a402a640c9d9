import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from convlens.images.picture import Picture
from convlens.kernels import named_kernel
from convlens.workflows.filtering import Filter
from convlens.workflows.sliding import Sliding

RANDOM = np.random.default_rng(11)
RGBA = RANDOM.integers(0, 256, (9, 14, 4), np.uint8)
STEP = np.array([[0, 0, 255, 255, 255, 0, 0]], np.uint8)
nan = np.nan


def filtered(pixels, kernel, *, numbers=False, nodata=None, nan="propagate", to=None, **sliding):
    apply = Filter(named_kernel(kernel), Sliding(**sliding), to and np.dtype(to), nan, nodata)
    return apply(Picture.of_colours(pixels), numbers=numbers).pixels


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float16", "float32", "float64"])
def test_the_type_is_kept_and_integers_round_and_clamp(dtype):
    pixels = RANDOM.integers(0, 256, (9, 14, 3)).astype(dtype)
    weights = np.array([[0, -1, 0.25], [-0.5, 3, 0], [0, 0, -0.75]])
    expected = ndimage.correlate(pixels.astype(float), weights[..., None], mode="mirror")
    if np.dtype(dtype).kind != "f":
        expected = np.rint(expected).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert_array_equal(filtered(pixels, weights), expected.astype(dtype), strict=True)


class TestSign:
    def test_zero_is_mid_grey_and_both_signs_survive(self):
        assert filtered(STEP, "-1 0 1").tolist() == [[128, 255, 255, 128, 0, 0, 128]]
        assert filtered(np.array([[0, 40, 10]], np.uint16), "-1 1", padding="valid").tolist() == [[32788, 32753]]

    def test_the_bound_of_a_zero_sum_is_one_percent(self):
        flat = np.full((1, 3), 100, np.uint8)
        assert filtered(flat, "-1 1.02")[0, 0] == 129
        assert filtered(flat, "-1 1.03")[0, 0] == 3

    def test_signed_types_floats_and_numbers_are_not_moved(self):
        expected = [[0, 255, 255, 0, -255, -255, 0]]
        assert filtered(STEP, "-1 0 1", to="int16").tolist() == expected
        assert filtered(STEP.astype("f4"), "-1 0 1").tolist() == expected
        assert filtered(STEP, "-1 0 1", numbers=True).tolist() == expected

    def test_a_gradient_pair_gives_its_magnitude(self):
        grey = RANDOM.integers(0, 256, (300, 250), np.uint8)
        expected = np.hypot(*(ndimage.sobel(grey.astype(float), axis, mode="mirror") for axis in (0, 1)))
        assert_allclose(filtered(grey, "sobel", numbers=True), expected, rtol=1e-6)
        assert_allclose(filtered(grey, "sobel"), expected / np.hypot(4, 4), atol=0.501)

    @pytest.mark.parametrize("pair", ["edges", "sobel", "prewitt", "scharr", "roberts"])
    def test_no_magnitude_clips(self, pair):
        every_3x3 = ((np.arange(512)[:, None] >> np.arange(9) & 1) * 255).astype(np.uint8).reshape(-1, 3)
        exact, shown = filtered(every_3x3, pair, numbers=True), filtered(every_3x3, pair)
        assert shown.max() > 180
        assert_allclose(shown, exact * (shown.max() / exact.max()), atol=1)

    def test_other_banks_are_refused(self):
        with pytest.raises(ValueError, match=r"bank of 8 kernels.*maps_file"):
            filtered(STEP, "kirsch")


class TestAlpha:
    def test_an_invisible_colour_does_not_bleed(self):
        pixels = np.array([[[255, 0, 0, 255], [0, 0, 255, 0]]], np.uint8)
        assert filtered(pixels, "0.5 0.5", border="constant")[0, 0].tolist() == [255, 0, 0, 128]

    def test_colours_are_weighted_by_alpha(self):
        alpha = ndimage.uniform_filter(RGBA[..., 3:].astype(float), (3, 3, 1), mode="mirror")
        colours = ndimage.uniform_filter(RGBA[..., :3] * (RGBA[..., 3:] * 1.0), (3, 3, 1), mode="mirror") / alpha
        assert_allclose(filtered(RGBA, "box", numbers=True), np.dstack([colours, alpha]), rtol=1e-5)

    def test_a_gain_changes_the_colours_and_not_the_opacity(self):
        assert filtered(np.full((2, 2, 2), (10, 100), np.uint8), "1 1 1")[0, 0].tolist() == [30, 100]

    def test_the_identity_keeps_even_hidden_colours(self):
        pixels = RGBA.copy()
        pixels[::2, :, 3] = 0
        assert_array_equal(filtered(pixels, "identity"), pixels)

    @pytest.mark.parametrize(("fill", "expected"), [(0, [90, 170]), (255, [145, 255])])
    def test_a_constant_border_has_its_value_in_alpha_too(self, fill, expected):
        opaque = np.full((1, 3, 2), (90, 255), np.uint8)
        assert filtered(opaque, "1/3 1/3 1/3", border="constant", fill=fill)[0, 0].tolist() == expected

    @pytest.mark.parametrize("kernel", ["sharpen", "laplacian", "sobel"])
    @pytest.mark.parametrize(
        ("sliding", "alpha"),
        [
            ({}, RGBA[..., 3]),
            ({"padding": "valid", "strides": (2, 3), "dilations": (2, 1)}, RGBA[2:-2:2, 1:-1:3, 3]),
            ({"padding": "full", "border": "constant"}, np.pad(RGBA[..., 3], 1)),
        ],
    )
    def test_under_negative_weights_alpha_is_copied(self, kernel, sliding, alpha):
        assert_array_equal(
            filtered(RGBA, kernel, **sliding), np.dstack([filtered(RGBA[..., :3], kernel, **sliding), alpha])
        )

    def test_opaque_stays_opaque_in_another_type(self):
        pixels = np.full((1, 1, 2), (9, 255), np.uint8)
        assert filtered(pixels, "1", to="uint16").tolist() == [[[9, 65535]]]
        assert filtered(pixels, "1", to="float32").tolist() == [[[9, 1]]]

    def test_a_band_that_is_not_declared_alpha_weighs_nothing(self):
        bands = Picture(np.array([[[255, 255], [0, 0]]], np.uint8))
        assert Filter(named_kernel("0.5 0.5"))(bands).pixels[0, 0].tolist() == [128, 128]

    def test_a_missing_pixel_has_no_weight(self):
        pixels = np.array([[[10, 255], [7, 255], [40, 51]]], np.uint8)
        result = filtered(pixels, "box", nodata=7, nan="interpolate")
        assert result[0, 1].tolist() == [15, 187]


class TestNodata:
    ROW = np.array([[-99, -99, -99, 6, 12, 3]], np.int16)

    def test_it_spreads_over_the_window(self):
        assert filtered(self.ROW, "1 1 1", nodata=-99).tolist() == [[-99, -99, -99, -99, 21, 27]]

    def test_it_can_be_left_out(self):
        result = filtered(self.ROW, "1/3 1/3 1/3", nodata=-99, nan="interpolate")
        assert result.tolist() == [[-99, -99, 6, 9, 7, 9]]

    def test_a_true_result_never_becomes_missing(self):
        pixels = np.array([[200, 1, 200, 0]], np.uint8)
        assert filtered(pixels, "-1 3 -1", nodata=0, padding="valid").tolist() == [[1, 0]]
        assert filtered(pixels, "2", nodata=255).tolist() == [[254, 2, 254, 0]]
        assert filtered(np.ones((1, 2), "f4"), "-1 1", nodata=0).all()

    def test_the_end_of_float32_declared_to_six_digits(self):
        pixels = np.array([[np.finfo("f4").min, 1, 3]], "f4")
        assert filtered(pixels, "0.5 0.5", nodata=-3.40282e38, nan="interpolate").tolist() == [[1, 2, 2]]

    def test_nan_needs_a_value_in_an_integer_type(self):
        pixels = np.array([[nan, 1.5]])
        assert filtered(pixels, "1", to="uint8", nodata=255).tolist() == [[255, 2]]
        with pytest.raises(ValueError, match="uint8 cannot hold NaN"):
            filtered(pixels, "1", to="uint8")
        with pytest.raises(ValueError, match="uint8 cannot hold the no-data value -99"):
            filtered(self.ROW, "1", to="uint8", nodata=-99)

    def test_interpolation_needs_a_positive_sum(self):
        with pytest.raises(ValueError, match="weights with a positive sum"):
            filtered(self.ROW, "laplacian", nan="interpolate")
