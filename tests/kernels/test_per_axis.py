"""Kernels with a value for each axis, Gaussian derivatives, and where such kernels are refused."""

import math
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import filters

import convlens as cl
from convlens import kernels
from convlens.cli import main
from convlens.kernels import Separable
from convlens.web.typed import typed_kernel

VOLUME = np.random.default_rng(0).random((14, 15, 16))


def apply(weights):
    return ndimage.correlate(VOLUME, np.asarray(weights), mode="reflect")


@pytest.mark.parametrize("sigma", [(0.5, 1, 1.4), [0, 1, 2], np.array([0.06, 0, 1])])
def test_a_gaussian_matches_scipy(sigma):
    kernel = kernels.gaussian(sigma)
    assert isinstance(kernel, Separable)
    assert_allclose(apply(kernel), ndimage.gaussian_filter(VOLUME, sigma), atol=1e-13)


def test_a_box_matches_scipy():
    assert isinstance(kernels.box((1, 3, 4)), Separable)
    assert_allclose(apply(kernels.box((1, 3, 4))), ndimage.uniform_filter(VOLUME, (1, 3, 4)), atol=1e-14)


@pytest.mark.parametrize("design", [kernels.gaussian, kernels.box, kernels.log, kernels.dog])
def test_a_single_value_gives_the_array_of_two_equal_ones(design):
    for single in (2, 2.0, np.float32(2), np.int8(2)):
        assert type(design(single)) is np.ndarray
        assert_allclose(design(single), design((2, 2)), atol=1e-8 if isinstance(single, np.float32) else 1e-15)


def test_any_parameter_sets_the_axes():
    assert kernels.gaussian((1,)).shape == (9,)
    assert kernels.gaussian(1, (3, None, 4)).shape == (3, 9, 4)
    assert kernels.gaussian(1, order=(0, 0, 0, 1)).shape == (9, 9, 9, 9)
    assert kernels.gaussian((0, 1, 2), 5).shape == (1, 5, 5)
    assert kernels.log(1, (3, 5, 7)).shape == (3, 5, 7)
    assert_array_equal(kernels.gaussian(1, order=1), kernels.gaussian(1, order=(1, 1)))


@pytest.mark.parametrize("order", range(1, 7))
def test_a_derivative_is_exact_on_polynomials(order):
    for sigma in (0, 0.03, 0.1, 0.2, 0.35, 0.5, 1, 3, 50):
        for size in (None, order + 1, order + 2, 30, 31):
            (weights,) = kernels.gaussian((sigma,), size, order=order).factors
            x = np.arange(len(weights)) - (len(weights) - 1) / 2
            assert_array_equal(weights[::-1], weights * (-1) ** order)
            for power, expected in enumerate([0] * order + [math.factorial(order)]):
                assert abs(weights @ x**power - expected) < 1e-12 * (abs(weights) @ abs(x) ** power)


def test_a_derivative_without_blur_is_the_central_difference():
    assert_allclose(np.stack(kernels.gaussian(0, order=(1, 2)).factors), [[-0.5, 0, 0.5], [1, -2, 1]])


@pytest.mark.parametrize("order", [(0, 0, 1), (1, 0, 2), (3, 4, 0)])
def test_a_derivative_matches_scipy_where_the_tails_are_kept(order):
    found = VOLUME
    for axis, factor in enumerate(kernels.gaussian(2, 41, order=order).factors):
        found = ndimage.correlate1d(found, factor, axis)
    assert_allclose(found, ndimage.gaussian_filter(VOLUME, 2, order, radius=20), atol=1e-14)


@pytest.mark.parametrize(("order", "share"), [(1, 0.0011), (2, 0.009)])
def test_a_derivative_is_as_near_to_scipys_as_the_docs_say(order, share):
    for sigma in np.random.default_rng(1).uniform(1, 40, 50):
        (weights,) = kernels.gaussian((sigma,), order=order).factors
        impulse = np.arange(len(weights)) == len(weights) // 2
        theirs = ndimage.gaussian_filter1d(impulse * 1.0, sigma, order=order, mode="constant")[::-1]
        assert abs(weights - theirs).sum() < share * abs(weights).sum()


def test_log_matches_scipy_where_the_tails_are_kept():
    weights = kernels.log((1.5, 2, 2.5), (25, 33, 41))
    impulse = np.zeros(weights.shape)
    impulse[12, 16, 20] = 1
    assert_allclose(weights, ndimage.gaussian_laplace(impulse, (1.5, 2, 2.5), mode="constant", truncate=8), atol=1e-13)


@pytest.mark.parametrize("sigma", [(0.05, 0.5, 2), (1, 1, 1)])
def test_log_is_exact_on_a_paraboloid(sigma):
    weights = kernels.log(sigma)
    z, y, x = np.indices(weights.shape)
    assert (weights * (z**2 + 2 * y**2 + 4 * x**2 + x * y + 5)).sum() == pytest.approx(14)


@pytest.mark.parametrize("design", [kernels.log, kernels.dog])
def test_a_sigma_of_zero_keeps_slices_apart(design):
    assert_allclose(design((0, 2, 2)), design(2)[np.newaxis], atol=1e-15)


def test_dog_matches_scikit_image():
    expected = filters.difference_of_gaussians(VOLUME, (0.5, 1, 0.8), mode="reflect")
    assert_allclose(apply(kernels.dog((0.5, 1, 0.8))), expected, atol=1e-14)


def test_the_limit_is_on_what_is_built():
    tracemalloc.start()
    try:
        assert cl.kernel("gaussian:1000x1000x1000").shape == (8001,) * 3
        for text in ("gaussian:1x1e9", "box:2e7x2e7", "log:50x50x50", "dog:30x30x30", "gaussian:1x1,size=3x1e99"):
            with pytest.raises(ValueError, match="over the limit of 25,000,000"):
                cl.kernel(text)
        for source in ("gaussian:1000x1000", kernels.box((6000, 6000))):
            with pytest.raises(ValueError, match="over the limit of 25,000,000"):
                kernels.named_kernel(source)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("design", "arguments", "error", "message"),
    [
        (kernels.gaussian, {"sigma": (1, -2)}, ValueError, "gaussian: sigma must be at least 0, not -2"),
        (kernels.gaussian, {"sigma": (1, math.nan)}, ValueError, "sigma must be a number"),
        (kernels.gaussian, {"sigma": np.ones((2, 2))}, TypeError, "sigma must be a number"),
        (kernels.gaussian, {"sigma": ()}, ValueError, "sigma must have 1 to 64 values, not 0"),
        (kernels.gaussian, {"sigma": (1, 2, 2), "order": (0, 1)}, ValueError, "sigma has 3 and order has 2"),
        (kernels.gaussian, {"order": -1}, ValueError, "order must be at least 0"),
        (kernels.gaussian, {"order": (0, 0.5)}, ValueError, "order must be a whole number"),
        (kernels.gaussian, {"order": 7}, ValueError, "order must be at most 6"),
        (kernels.gaussian, {"size": 2, "order": 2}, ValueError, "size must be at least 3 for order 2"),
        (kernels.box, {"size": (3, 0)}, ValueError, "size must be at least 1"),
        (kernels.log, {"size": (3, 2)}, ValueError, "size must be at least 3"),
        (kernels.log, {"sigma": (0, 0)}, ValueError, "above 0 on at least one axis"),
        (kernels.dog, {"sigma": (0, 0)}, ValueError, "above 0 on at least one axis"),
        (kernels.gabor, {"complex": "no"}, ValueError, "complex must be true or false"),
    ],
)
def test_a_bad_parameter_is_named(design, arguments, error, message):
    with pytest.raises(error, match=message):
        design(**arguments)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gaussian:sigma=1x2x2", kernels.gaussian((1, 2, 2))),
        ("Gaussian: 1/2 \N{MULTIPLICATION SIGN} 2 X 1e0", kernels.gaussian((0.5, 2, 1))),
        ("gaussian:0x2x2,size=autoxautox5", kernels.gaussian((0, 2, 2), (None, None, 5))),
        ("gaussian:order=0x1", kernels.gaussian(order=(0, 1))),
        ("box:3x5", kernels.box((3, 5))),
        ("log:1x2x2", kernels.log((1, 2, 2))),
        ("dog:sigma=1x2,ratio=2", kernels.dog((1, 2), 2)),
    ],
)
def test_in_text(text, expected):
    for found in (cl.kernel(text), cl.kernel(expected)):
        assert type(found) is type(expected)
        assert_array_equal(found, expected)


def test_a_complex_gabor_in_text():
    for word, meant in (("1", True), ("True", True), ("0", False), ("false", False)):
        assert_array_equal(cl.kernel(f"gabor:complex={word}"), kernels.gabor(complex=meant), strict=True)
    with pytest.raises(ValueError, match="complex must be true or false, not '2'"):
        cl.kernel("gabor:complex=2")


@pytest.mark.parametrize("text", ["gaussian:1x", "gaussian:1x2,5", "gaussian:1xauto", "unsharp:1x2", "dog:ratio=2x3"])
def test_mistyped_values(text):
    with pytest.raises(ValueError, match="must be one number"):
        cl.kernel(text)


@pytest.mark.parametrize("text", ["gaussian:sigma=1x3", "gaussian:order=0x1", "box:3x5", "log:sigma=1x2"])
def test_two_axes_work_everywhere(text, tmp_path):
    dense, source, target = np.asarray(cl.kernel(text)), tmp_path / "in.npy", tmp_path / "out.npy"
    np.save(source, VOLUME[0])
    for kernel in (text, cl.kernel(text), [cl.kernel(text)]):
        cl.filter_file(source, target, kernel)
        assert_allclose(np.load(target), ndimage.correlate(VOLUME[0], dense, mode="mirror"), atol=1e-12)
    assert typed_kernel(text).labels == (text.replace("box:", "box:size="),)
    assert_allclose(kernels.compose(cl.kernel(text), [2]), 2 * dense)


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        *((text, "3-D") for text in ("gaussian:1x2x2", "box:2x3x3", "log:1x1x1", "dog:0x1x1")),
        ("box:1x1x1x3", "4-D"),
        ("gabor:complex=1", "complex"),
        (kernels.box((2, 3, 3)), "3-D"),
        (kernels.box((3,)), "1-D"),
        (Separable([1j], [1]), "complex"),
        (np.ones((3, 3), complex), "complex"),
    ],
)
def test_what_only_filternd_runs_is_refused_elsewhere(kernel, kind, tmp_path, capsys):
    source, target = tmp_path / "in.npy", tmp_path / "out.npy"
    np.save(source, VOLUME[0])
    message = f" {kind}.*filternd"
    calls = [cl.plot_kernel, kernels.compose, *([typed_kernel] if isinstance(kernel, str) else [])]
    calls.append(lambda k: cl.maps_file(source, target, k))
    if kind != "3-D":
        calls.append(lambda k: cl.filter_file(source, target, k))
    for call in calls:
        with pytest.raises(ValueError, match=message):
            call(kernel)
    if isinstance(kernel, str):
        assert main(["kernels", kernel, "-o", str(tmp_path / "k.png")]) != 0
        assert re.search(message, capsys.readouterr().err)
    assert not target.exists()


def test_plot_maps_takes_no_volume_for_a_bank():
    with pytest.raises(ValueError, match=r"3-D.*filternd"):
        cl.plot_maps(VOLUME[0], VOLUME[0, :, :, None].repeat(2, 2), kernels.box((2, 3, 3)))
