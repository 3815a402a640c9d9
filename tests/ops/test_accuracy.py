"""The accuracy and NaN rules on the inputs that strain them."""

import numpy as np
import pytest
from reference import assert_accurate, reference

import convlens as cl

METHODS = ["direct", "lowrank", "fft", "layer"]


def check(image, kernel, method, slack=1, **options):
    exact, scale = reference(image[None, ..., None], kernel[..., None, None], **options)
    result = cl.conv(image, kernel, method=method, **options)
    assert_accurate(result[None], exact, scale, image.dtype, slack if method == "fft" else 1)
    return result


def bell(taps, sigma):
    line = np.exp(-0.5 * ((np.arange(taps) - taps // 2) / sigma) ** 2)
    return np.outer(line, line) / line.sum() ** 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("taps", [11, 63, 301])
def test_a_flat_image_under_a_large_kernel(method, dtype, taps):
    for level in (0.1, 0.7, 1 / 3, 200.3):
        image, weight = np.full((taps + 9, taps + 40), level, dtype), dtype(1 / taps**2)
        exact = float(image[0, 0]) * float(weight) * taps**2
        result = cl.conv(image, np.full((taps, taps), weight), method=method)
        assert np.abs(result.astype(float) - exact).max() <= (1e-5 if dtype is np.float32 else 1e-13) * exact


@pytest.mark.parametrize("method", ["direct", "layer", "winograd", "fft"])
@pytest.mark.parametrize("channels", [128, 2300])
def test_many_equal_channels(method, channels):
    """Equal terms round the same way each time, and one corner weight makes Winograd's cancel the most."""
    plane = np.random.default_rng(0).uniform(0.9, 1, (1, 14, 40, 1)) * np.random.default_rng(1).choice(
        [-1, 1], (14, 40, 1)
    )
    x = plane.astype(np.float32).repeat(channels, axis=3)
    w = np.zeros((3, 3, channels, 16), np.float32)
    w[0, 0] = np.linspace(0.5, 1, 16)
    w[..., 8:] = w[0, 0, :, 8:]
    assert_accurate(cl.conv2d(x, w, method=method), *reference(x, w), np.float32)


def wings(rng, x):
    """Gaussian stars, drawn out to where float32 ends."""
    y, across = np.indices(x.shape)
    return sum(np.exp(-((y - at[0]) ** 2 + (across - at[1]) ** 2) / 4.5) for at in rng.uniform(0, x.shape, (12, 2)))


SCENES = {
    "wings": lambda rng, x: np.where((sky := wings(rng, x)) > 1e-34, sky, 0),
    "hot pixels": lambda rng, x: np.where(rng.random(x.shape) < 2e-4, 1e12, x),
    "no-data margin": lambda rng, x: np.where(np.add.outer(*map(np.arange, x.shape)) < 150, -3.4e38, x),
    "stars": lambda rng, x: np.where(rng.random(x.shape) < 1e-3, 10 ** (20 * x), 0),
    "every magnitude": lambda rng, x: x * 10 ** np.linspace(-36, 37, x.shape[1]),
    "holes": lambda rng, x: np.where(rng.random(x.shape) < 3e-4, rng.choice([np.nan, np.inf, -np.inf], x.shape), x),
    "a dark slot one window wide": lambda rng, x: x * np.where(np.arange(x.shape[1]) // 15 == 7, 1e-9, 1),
    "a dark slot one window high": lambda rng, x: x * np.where(np.arange(len(x))[:, None] // 15 == 3, 0, 1),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scene", SCENES)
def test_outliers_zeros_and_nans_stay_local(scene, dtype, method):
    rng = np.random.default_rng(5)
    image = SCENES[scene](rng, rng.random((150, 333))).astype(dtype)
    kernel = bell(15, 3) * 0.99
    check(image, kernel, method, slack=1000, padding="same", border="reflect")
    check(image, kernel[:6, :9] * rng.normal(size=(6, 9)) / 9, method, slack=1000, dilations=(2, 3), strides=(1, 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_faint_outputs_of_a_biased_bank_over_channels(machine, dtype):
    rng = np.random.default_rng(6)
    x = np.stack([SCENES["wings"](rng, np.empty((160, 301))) for _ in range(2)], axis=-1)[None].astype(dtype)
    x[0, 80, 150, 1] = np.nan
    w, bias = rng.normal(size=(21, 18, 2, 3)), [0, 1e-30, 0]
    result = cl.conv2d(x, w, padding="same", bias=bias, method="fft")
    assert_accurate(result, *reference(x, w, padding="same", bias=bias), dtype, slack=1000)


@pytest.mark.parametrize("scene", SCENES)
def test_winograd_keeps_to_each_window(scene):
    rng = np.random.default_rng(5)
    check(SCENES[scene](rng, rng.random((150, 333))).astype(np.float32), bell(3, 1) * 0.99, "winograd")


@pytest.mark.parametrize("method", [*METHODS, "winograd"])
def test_a_zero_weight_still_meets_nan_and_a_dilation_gap_does_not(method):
    image, kernel = np.ones((9, 9), np.float32), np.zeros((3, 3))
    image[4, 4], kernel[1, 1] = np.nan, 1
    assert np.isnan(cl.conv(image, kernel, method=method)).sum() == 9
    if method != "winograd":
        spoiled = np.isnan(cl.conv(image, kernel, dilations=2, method=method)[..., 0])
        assert np.array_equal(np.argwhere(spoiled), [(y, x) for y in (0, 2, 4) for x in (0, 2, 4)])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("pixels", "weights"), [(1e30, 1e-30), (1e-30, 1e30), (1e-15, 1e-15), (1e17, 1e17)])
def test_extreme_scales(method, pixels, weights):
    rng = np.random.default_rng(2)
    check((rng.uniform(1, 2, (40, 90)) * pixels).astype(np.float32), bell(9, 2) * weights, method)


@pytest.mark.parametrize("method", [*METHODS, "winograd"])
@pytest.mark.parametrize(("dtype", "relative", "absolute"), [("f4", 1e-5, 1e-42), ("f8", 1e-13, 1e-320)])
def test_subnormal_pixels_weights_and_products(method, dtype, relative, absolute):
    rng, limits = np.random.default_rng(8), np.finfo(dtype)
    for faint in range(limits.minexp - limits.nmant, limits.minexp + 8, 3):
        for powers in ((faint, 0), (faint, 50), (0, faint), (50, faint), (faint // 2, faint // 2)):
            x = np.ldexp(rng.uniform(-2, 2, (20, 40)), powers[0]).astype(dtype)
            w = np.ldexp(rng.normal(size=(3, 2)) @ rng.normal(size=(2, 3)), powers[1]).astype(dtype)
            # Compared at a scale where the reference itself cannot underflow.
            scaled = [np.ldexp(each.astype(float), -power) for each, power in zip((x, w), powers, strict=True)]
            exact, scale = reference(scaled[0][None, ..., None], scaled[1][..., None, None])
            result = np.ldexp(cl.conv(x, w, method=method).astype(float), -sum(powers))
            term = np.ldexp(absolute, -sum(powers)) * w.size * (1 + float(np.abs(w).sum()) + float(np.abs(x).max()))
            assert np.abs(result - exact[0]).max() <= relative * scale.max() + term, powers


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nudge", [1e-14, 1e-12, 1e-7, 3e-6, 2e-5, 1e-3])
def test_a_nearly_separable_kernel_is_not_approximated_beyond_the_rule(nudge, dtype):
    """The image has the signs of what a split leaves out, so all of that shows in one output."""
    signs = np.random.default_rng(3).choice([-1.0, 1.0], (15, 15))
    signs[7] = signs[:, 7] = 0
    kernel, image = bell(15, 3) + signs * nudge / 196, np.tile(signs, (9, 20)).astype(dtype)
    check(image, kernel, "auto")
    assert (cl.explain(image, kernel).method == "lowrank") == (nudge < (5e-6 if dtype is np.float32 else 5e-14))


def test_a_kernel_larger_than_any_tile_is_transformed_in_pieces():
    rng = np.random.default_rng(4)
    image, kernel = rng.random((1300, 1200), np.float32), rng.normal(size=(1290, 1100))
    image[0, 0], image[-1, -1] = 1e20, np.nan
    result = cl.conv(image, kernel, method="fft")[..., 0]
    assert np.argwhere(np.isnan(result)).tolist() == [[10, 100]]
    for y, x in [(0, 0), (0, 1), (5, 50), (10, 99)]:
        window = image[y : y + 1290, x : x + 1100]
        assert abs(result[y, x] - (window * kernel).sum()) <= 1e-5 * np.abs(kernel).sum() * window.max() / 100


@pytest.mark.parametrize("method", [*METHODS, "winograd"])
def test_a_bias_far_above_the_sum_costs_one_rounding(method):
    rng = np.random.default_rng(7)
    x, w = rng.normal(0, 1e-7, (1, 60, 70, 3)).astype(np.float32), rng.normal(size=(12, 12, 3, 2)) / 12
    w, strides = (w[:3, :3], (1, 1)) if method == "winograd" else (w, (4, 5))
    options = {"strides": strides, "bias": np.float32([1.1, -2.3])}
    assert_accurate(cl.conv2d(x, w, method=method, **options), *reference(x, w, **options), np.float32)


@pytest.mark.parametrize("taps", [14, 15, 16, 31, 32, 33, 100, 201])
def test_a_box_keeps_each_outlier_and_nan_in_its_own_windows(machine, taps):
    rng, kernel = np.random.default_rng(taps), np.full((2, taps), 0.4 / taps)
    for shape, dtype in [((9, 700, 1), "f4"), ((20, 37, 3), "f8"), ((3, 5, 1), "f4")]:
        image = rng.random(shape).astype(dtype)
        image[0, : taps + 1], image[-1, -1] = 3e38, np.nan
        exact = reference(image[None], kernel[..., None, None].repeat(shape[2], 3), padding="same", border="reflect")
        assert_accurate(cl.filter2d(image, kernel, method="lowrank")[None], *exact, image.dtype)
