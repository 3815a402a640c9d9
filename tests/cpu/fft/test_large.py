"""The FFT whose threads share one tile: the rules on hard scenes, and calls at the sizes that choose it."""

import tracemalloc

import numpy as np
import pytest
from random_calls import large_fft
from reference import assert_accurate, pads, reference, reference_nd

import convlens as cl
from convlens.cpu.fft import engine
from convlens.cpu.planning import fourier_cost, planner

SCENES = {
    "hot pixels": lambda rng, x: np.where(rng.random(x.shape) < 1e-3, 1e12, x),
    "no-data margin": lambda rng, x: np.where(np.indices(x.shape).sum(axis=0) < 30, -3.4e38, x),
    "stars": lambda rng, x: np.where(rng.random(x.shape) < 3e-3, 10 ** (20 * x), 0),
    "every magnitude": lambda rng, x: x * 10 ** np.linspace(-34, 37, x.shape[-1]),
    "holes": lambda rng, x: np.where(rng.random(x.shape) < 1e-3, rng.choice([np.nan, np.inf, -np.inf], x.shape), x),
    "a dark slot one window wide": lambda rng, x: x * np.where(np.arange(x.shape[-1]) // 7 == 9, 1e-9, 1),
    "a dark slot one window high": lambda rng, x: x * np.where(np.arange(x.shape[-2])[:, None] // 6 == 2, 0, 1),
    "a dark corner": lambda rng, x: np.where(np.indices(x.shape).sum(axis=0) == sum(x.shape) - x.ndim, 1e-9, x + 1),
    "nothing": lambda rng, x: 0 * x,
}


def whole_sums(image, kernel, padding, border):
    """Of whole numbers, which NumPy's float64 FFT gives exactly."""
    widths = [pads(size, n, 1, 1, padding) for size, n in zip(image.shape, kernel.shape, strict=True)]
    padded, axes = np.pad(image, widths, border), range(image.ndim)
    spectrum = np.fft.rfftn(padded) * np.fft.rfftn(kernel, padded.shape, axes).conj()
    inside = tuple(slice(size - n + 1) for size, n in zip(padded.shape, kernel.shape, strict=True))
    return np.rint(np.fft.irfftn(spectrum, padded.shape, axes)[inside])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(("shape", "taps"), [((40, 150), (6, 7)), ((6, 19, 75), (7, 6, 7))])
def test_outliers_zeros_and_nans_stay_local(scene, dtype, shape, taps):
    rng, ones = np.random.default_rng(5), [1] * len(shape)
    image, kernel = SCENES[scene](rng, rng.random(shape)).astype(dtype), rng.random(taps) / np.prod(taps)
    for padding, border, spare in [("full", "constant", 1 << 23), ("same", "reflect", 50_000), ((9, 8), "constant", 0)]:
        options = {"padding": [padding] * len(shape), "border": [border] * len(shape)}
        with large_fft(spare):
            result = cl.filternd(image, kernel, method="fft", **options)
        exact = reference_nd(image, kernel, range(len(shape)), **options, strides=ones, dilations=ones)
        assert_accurate(result, *exact, dtype, 1000)
        assert (image < 0).any() or not (result < 0).any()


@pytest.mark.parametrize(
    ("pixels", "weights"), [(1e38, 1e-37), (1e-37, 1e37), (1e-15, 1e-15), (1e17, 1e17), (1e-42, 1e30)]
)
def test_extreme_scales(pixels, weights):
    rng = np.random.default_rng(2)
    x, w = (rng.uniform(1, 2, (1, 20, 90, 1)) * pixels).astype("f4"), rng.uniform(1, 2, (5, 5, 1, 1)) * weights
    with large_fft():
        assert_accurate(cl.conv2d(x, w, method="fft"), *reference(x, w), np.float32)


def test_a_nan_refuses_an_integer_result():
    image = np.ones((30, 40), np.float32)
    image[3, 4] = np.nan
    with large_fft(), pytest.raises(ValueError, match="NaN"):
        cl.filter2d(image, np.eye(5), dtype="uint8", method="fft")


@pytest.mark.parametrize(
    ("shape", "taps", "padding", "border"),
    [
        ((513, 700), (513, 641), "full", "constant"),
        ((200, 130), (901, 800), "same", "constant"),
        ((900, 1500), (400, 333), "same", "wrap"),
        ((20, 70, 90), (21, 65, 77), "same", "constant"),
    ],
)
def test_a_kernel_as_large_as_its_image(machine, shape, taps, padding, border):
    rng = np.random.default_rng(1)
    image, kernel = rng.integers(0, 256, shape, np.uint8), rng.integers(-9, 10, taps)
    exact = whole_sums(image, kernel, padding, border)
    assert np.array_equal(cl.filternd(image, kernel, padding=padding, border=border, dtype="int32"), exact)
    single = cl.filternd(image, kernel, padding=padding, border=border)
    assert np.abs(single - exact).max() <= 1e-7 * 255 * np.abs(kernel).sum()


def test_a_nan_spoils_its_own_windows_under_a_giant_kernel():
    image, kernel = np.ones((600, 700), np.float32), np.random.default_rng(0).random((333, 517))
    image[100, 650] = np.nan
    spoiled = np.zeros((932, 1216), bool)
    spoiled[100:433, 650:1167] = True
    assert np.array_equal(np.isnan(cl.filter2d(image, kernel, padding="full", border="constant")), spoiled)


@pytest.mark.parametrize("padding", ["full", "same", (30_000, 7)])
@pytest.mark.parametrize(("size", "taps"), [(20_000, 19_997), (300, 10_007), (400_000, 70_001)])
def test_a_long_line_on_zeros(size, taps, padding):
    rng = np.random.default_rng(3)
    line, kernel = rng.integers(0, 256, size, np.uint8), rng.integers(-9, 10, taps)
    result = cl.filternd(line, kernel, padding=[padding], border="constant", dtype="int32", method="fft")
    assert np.array_equal(result, whole_sums(line, kernel, padding, "constant"))


@pytest.mark.parametrize(
    ("shape", "taps", "padding", "border"),
    [
        ((60_000, 4), (50_001, 3), "same", "constant"),
        ((5, 30_000), (2, 20_011), "full", "reflect"),
        ((3, 25_000, 2), (2, 20_011, 2), "same", "wrap"),
        ((2000, 9, 10), (1500, 3, 4), "same", "edge"),
    ],
)
def test_a_thin_kernel_runs_by_fft(shape, taps, padding, border):
    rng, options = np.random.default_rng(4), {"padding": padding, "border": border, "dtype": "int32"}
    image, kernel = rng.integers(0, 256, shape, np.uint8), rng.integers(-9, 10, taps)
    function = cl.filter2d if len(shape) == 2 else cl.filternd
    assert cl.explain(function, image, kernel, **options).method == "fft"
    assert np.array_equal(function(image, kernel, **options), whole_sums(image, kernel, padding, border))


def test_a_nan_spoils_its_own_windows_under_a_thin_kernel():
    image, kernel = np.ones((30_000, 6), np.complex64), np.random.default_rng(0).random((20_011, 2))
    image[100, 3] = np.nan
    spoiled = np.zeros((50_010, 7), bool)
    spoiled[100:20_111, 3:5] = True
    result = cl.filter2d(image, kernel, padding="full", border="constant")
    assert np.array_equal(np.isnan(result), spoiled)
    assert np.allclose(result[25_000, 1:6], kernel.sum())


def test_explain_names_no_size_for_a_large_tile():
    plan = cl.explain(cl.filter2d, np.ones((700, 700), np.float32), np.random.default_rng(0).random((600, 600)))
    assert plan.why.endswith("in large tiles that all threads share")


@pytest.mark.parametrize(
    ("shape", "taps", "options"),
    [
        ((1500, 2500), (600, 600), {}),
        ((40, 130, 130), (40, 90, 90), {}),
        ((2040, 30, 60), (2000, 4, 4), {"padding": 1, "border": "constant"}),
    ],
)
def test_memory_is_a_small_multiple_of_the_weights(set_threads, shape, taps, options):
    rng = np.random.default_rng(0)
    image, kernel = rng.random(shape, np.float32), rng.random(taps, np.float32)
    image[..., 0, 0] = np.nan
    set_threads(1)
    result = cl.filternd(image, kernel, **options)
    tracemalloc.start()
    try:
        cl.filternd(image, kernel, out=result, **options)
        assert tracemalloc.get_traced_memory()[1] < 14e6 + 10 * kernel.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("decades", "starts_anew"), [(7, False), (30, True)])
def test_an_image_of_many_decades_goes_to_small_tiles(monkeypatch, fresh_plans, decades, starts_anew):
    rng, loads, load = np.random.default_rng(0), [], engine.Engine.load
    monkeypatch.setattr(engine.Engine, "load", lambda *arguments: loads.append(1) or load(*arguments))
    monkeypatch.setitem(planner._COSTS, "fft", fourier_cost._large_fft)
    x = (rng.random((1, 30, 200, 1)) * 10 ** np.linspace(0, -decades, 200)[:, None]).astype("f4")
    w, bias = rng.random((5, 6, 1, 2)), [0, 1e-20]
    assert_accurate(cl.conv2d(x, w, bias=bias, method="fft"), *reference(x, w, bias=bias), np.float32, 1000)
    assert bool(loads) == starts_anew
