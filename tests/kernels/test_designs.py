import math
import tracemalloc

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal
from skimage import filters

from convlens import kernels

IMAGE = np.random.default_rng(0).random((41, 47))


def apply(weights):
    return ndimage.correlate(IMAGE, weights, mode="reflect")


def offsets(weights):
    return np.indices(weights.shape) - (np.array(weights.shape)[:, None, None] - 1) / 2


@pytest.mark.parametrize(
    "text",
    [
        *("identity", "box:4", "gaussian:0.1", "gaussian:sigma=0.1,size=4", "gaussian:7.3", "emboss"),
        *("motion:1", "motion:length=20.5,angle=17", "disk:0.5", "disk:12.2", "sharpen:3", "unsharp:2"),
    ],
)
def test_keeps_brightness(text):
    assert kernels.kernel(text).sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        *("edges", "sobel", "prewitt", "scharr", "roberts", "kirsch", "laplacian", "laplacian:8"),
        *("log", "log:0.1", "log:sigma=5,size=5", "dog", "dog:sigma=0.4,ratio=5", "gabor:phase=90"),
    ],
)
def test_flat_areas_vanish(text):
    assert_allclose(kernels.kernel(text).sum(axis=(-2, -1)), 0, atol=1e-14)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7])
def test_identity_changes_nothing_under_same_padding(size):
    padded = np.pad(IMAGE, ((size - 1) // 2, size // 2))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size))
    assert_array_equal((windows * kernels.identity(size)).sum(axis=(2, 3)), IMAGE)


def test_box_matches_scipy():
    assert_allclose(apply(kernels.box(5)), ndimage.uniform_filter(IMAGE, 5), atol=1e-14)


@pytest.mark.parametrize("sigma", [0.3, 1, 1.4, 2.5])
def test_gaussian_matches_scipy(sigma):
    assert_allclose(apply(kernels.gaussian(sigma)), ndimage.gaussian_filter(IMAGE, sigma), atol=1e-14)


@pytest.mark.parametrize("size", [3, 9])
def test_gaussian_of_a_given_size_matches_opencv(size):
    column = cv2.getGaussianKernel(size, 1.3)
    assert_allclose(kernels.gaussian(1.3, size), column @ column.T, atol=1e-14)


def test_even_gaussian_matches_scipy():
    column = signal.windows.gaussian(4, 1.3)
    assert_allclose(kernels.gaussian(1.3, 4), np.outer(column, column) / column.sum() ** 2, atol=1e-14)


@pytest.mark.parametrize("size", [None, 4, 37])
def test_a_gaussian_is_exactly_symmetric_and_of_rank_one(size):
    for sigma in np.random.default_rng(2).uniform(0.1, 16, 20):
        weights = kernels.gaussian(sigma, size)
        assert_array_equal(weights, weights.T)
        assert_array_equal(weights, weights[::-1])
        first, second, *_ = np.linalg.svd(weights, compute_uv=False)
        assert second < 1e-15 * first


def test_unsharp_matches_scikit_image():
    expected = filters.unsharp_mask(IMAGE, radius=1.5, amount=0.7, preserve_range=True)
    assert_allclose(apply(kernels.unsharp(1.5, 0.7)), expected, atol=1e-14)


def test_dog_matches_scikit_image():
    expected = filters.difference_of_gaussians(IMAGE, 1.5, mode="reflect")
    assert_allclose(apply(kernels.dog(1.5)), expected, atol=1e-14)


def test_log_matches_scipy_where_the_tails_are_kept():
    expected = ndimage.gaussian_laplace(IMAGE, 2, truncate=8)
    assert_allclose(apply(kernels.log(2, size=33)), expected, atol=1e-12)


@pytest.mark.parametrize(("sigma", "size"), [(0.1, None), (0.5, None), (1.4, None), (3, 5), (1, 4)])
def test_log_is_exact_on_a_paraboloid(sigma, size):
    weights = kernels.log(sigma, size)
    assert (weights * (offsets(weights) ** 2).sum(axis=0)).sum() == pytest.approx(4)


def test_laplacian_matches_scipy():
    assert_allclose(apply(kernels.laplacian()), ndimage.laplace(IMAGE), atol=1e-14)


def test_textbook_weights():
    assert_array_equal(kernels.sharpen(), [[0, -1, 0], [-1, 5, -1], [0, -1, 0]])
    assert_array_equal(kernels.laplacian(8), [[1, 1, 1], [1, -8, 1], [1, 1, 1]])
    assert_array_equal(kernels.edges(), [[[-1, 0, 1]] * 3, [[1, 1, 1], [0, 0, 0], [-1, -1, -1]]])


@pytest.mark.parametrize(("design", "opencv"), [(kernels.sobel, cv2.Sobel), (kernels.scharr, cv2.Scharr)])
def test_gradients_match_opencv(design, opencv):
    for weights, orders in zip(design(), [(1, 0), (0, 1)], strict=True):
        expected = opencv(IMAGE, cv2.CV_64F, *orders, borderType=cv2.BORDER_REFLECT)
        assert_allclose(apply(weights), expected, atol=1e-13)


def test_prewitt_matches_scipy():
    for weights, axis in zip(kernels.prewitt(), [1, 0], strict=True):
        assert_allclose(apply(weights), ndimage.prewitt(IMAGE, axis), atol=1e-14)


def test_roberts_matches_scikit_image():
    found = [ndimage.correlate(IMAGE, weights, origin=-1) for weights in kernels.roberts()]
    assert_allclose(found, [filters.roberts_pos_diag(IMAGE), filters.roberts_neg_diag(IMAGE)], atol=1e-14)


def test_each_kirsch_kernel_answers_most_to_its_own_direction():
    y, x = offsets(kernels.kirsch()[0])
    for index, bearing in enumerate(np.radians(range(0, 360, 45))):
        brighter_that_way = x * np.sin(bearing) - y * np.cos(bearing)
        assert (kernels.kirsch() * brighter_that_way).sum(axis=(1, 2)).argmax() == index


def test_motion_along_the_axes_and_the_diagonal():
    assert_allclose(kernels.motion(5), np.full((1, 5), 0.2))
    assert_allclose(kernels.motion(4, 90), np.array([[0.5, 1, 1, 1, 0.5]]).T / 4)
    assert_allclose(kernels.motion(3 * math.sqrt(2), 45), np.eye(3)[::-1] / 3)


def test_a_streak_through_corners_leaves_the_cells_beside_it_at_zero():
    assert np.count_nonzero(kernels.motion(21, 135)) == len(kernels.motion(21, 135)) == 15


def test_a_disk_leaves_the_cells_outside_it_at_zero():
    weights = kernels.disk(20.3)
    nearest_corner = np.hypot(*np.maximum(abs(offsets(weights)) - 0.5, 0))
    assert_array_equal(weights > 0, nearest_corner < 20.3)


def test_motion_matches_points_dropped_along_the_streak():
    rng = np.random.default_rng(1)
    for length, angle in zip(rng.uniform(1, 30, 40), rng.uniform(-400, 400, 40), strict=True):
        weights = kernels.motion(length, angle)
        along = np.linspace(-length / 2, length / 2, 20_000)
        points = -along * np.sin(np.radians(angle)), along * np.cos(np.radians(angle))
        edges = [np.arange(side + 1) - side / 2 for side in weights.shape]
        assert_allclose(weights, np.histogram2d(*points, edges)[0] / along.size, atol=1e-4)


@pytest.mark.parametrize("radius", [0.5, 0.6, 1, 2.5, 3, 4.3])
def test_disk_matches_a_finely_sampled_circle(radius):
    weights = kernels.disk(radius)
    side, fine = len(weights), 100
    x = (np.arange(side * fine) + 0.5) / fine - side / 2
    area = (np.hypot(x, x[:, None]) <= radius).reshape(side, fine, side, fine).mean(axis=(1, 3))
    assert_allclose(weights * np.pi * radius**2, np.where(side == 1, np.pi / 4, area), atol=2e-3)
    assert_array_equal(weights, np.rot90(weights))
    assert weights.min() >= 0
    assert weights[0].any()


@pytest.mark.parametrize(("options", "part"), [({}, np.real), ({"phase": -90}, np.imag), ({"complex": True}, np.array)])
def test_gabor_matches_scikit_image_at_one_common_size(options, part):
    bank = kernels.gabor(0.2, orientations=4, scales=2, angle=10, bandwidth=1.5, **options)
    waves = [(frequency, degrees) for frequency in (0.2, 0.1) for degrees in (10, 55, 100, 145)]
    for weights, (frequency, degrees) in zip(bank, waves, strict=True):
        expected = part(filters.gabor_kernel(frequency, np.radians(degrees), bandwidth=1.5))
        top, left = (np.array(weights.shape) - expected.shape) // 2
        assert_allclose(weights[top:, left:][: len(expected), : expected.shape[1]], expected, atol=1e-15)


@pytest.mark.parametrize(
    "text",
    [
        *("gaussian:sigma=1e9", "gaussian:1e99", "gaussian:size=5001", "box:1e6", "identity:1e6", "disk:1e9"),
        *("motion:1e12", "motion:length=1e5,angle=45", "unsharp:1e9", "log:1e9", "dog:ratio=1e9"),
        *("dog:sigma=600", "gabor:1e-9", "gabor:orientations=360,scales=8"),
    ],
)
def test_a_huge_kernel_is_refused_before_it_is_allocated(text):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="over the limit of 25,000,000"):
            kernels.kernel(text)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("design", "arguments", "error", "message"),
    [
        (kernels.gaussian, {"sigma": 0}, ValueError, "gaussian: sigma must be at least 0.1, not 0"),
        (kernels.gaussian, {"sigma": math.nan}, ValueError, "sigma must be a number"),
        (kernels.gaussian, {"sigma": math.inf}, ValueError, "sigma must be at most"),
        (kernels.gaussian, {"sigma": "2"}, TypeError, "sigma must be a number"),
        (kernels.box, {"size": 2.5}, ValueError, "size must be a whole number"),
        (kernels.box, {"size": -3}, ValueError, "size must be at least 1"),
        (kernels.log, {"size": 2}, ValueError, "size must be at least 3"),
        (kernels.laplacian, {"neighbours": 6}, ValueError, "4 or 8"),
        (kernels.gabor, {"frequency": 8}, ValueError, "frequency must be at most 0.5"),
    ],
)
def test_a_bad_parameter_is_named(design, arguments, error, message):
    with pytest.raises(error, match=message):
        design(**arguments)
