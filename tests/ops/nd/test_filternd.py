"""What is particular to `filternd`. The property suite has its options, types and layouts."""

import gc
import re
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_calls import random_call
from reference import assert_accurate, reference_nd
from scipy import ndimage

import convlens as cl
from convlens.cpu.planning import fourier, tuning
from convlens.kernels import Separable
from convlens.ops.nd import complex_parts, long_kernels, passes, real, stage

RANDOM = np.random.default_rng(0)
VOLUME = RANDOM.random((12, 20, 33), np.float32)
SAME = {"padding": ["same"] * 3, "border": ["reflect"] * 3, "strides": [1] * 3, "dilations": [1] * 3}


@pytest.fixture
def small_buffers(monkeypatch, fresh_plans):
    """Small arrays are then cut as large ones are."""
    monkeypatch.setattr(tuning, "PASS_BUFFER_BYTES", 3000)
    monkeypatch.setattr(real, "LARGEST_PLANE", 16)
    monkeypatch.setattr(stage, "LONGEST_TABLE", 40)
    monkeypatch.setattr(complex_parts, "BLOCK_VALUES", 300)
    monkeypatch.setattr(long_kernels, "BUFFER_BYTES", 8000)


@pytest.fixture
def volume_tiles(monkeypatch, fresh_plans):
    """The FFT runs over three axes, in small tiles."""
    tilings = fourier.tilings
    monkeypatch.setattr(fourier, "tilings", lambda problem: [] if problem.is_volume else tilings(problem))
    monkeypatch.setattr(fourier, "LONGEST_IN_VOLUME", 16)


@pytest.mark.parametrize("theme", ["any axes", "passes", "complex", "long line"])
def test_random_calls_in_many_boxes(small_buffers, theme):
    for number in range(8 if theme == "long line" else 25):
        call = random_call((number, 1), theme)
        call.check(call.run())


def test_random_volumes_in_many_tiles(volume_tiles):
    for number in range(25):
        call = random_call((number, 1), "volume fft")
        call.check(call.run())


@pytest.mark.parametrize("theme", ["any axes", "passes", "complex"])
def test_random_calls_in_random_chunks(theme):
    for number in range(12):
        call = random_call((number, 2), theme)
        call.options.pop("out", None)
        chunks = [max(1, int(size * share)) for size, share in zip(call.image.shape, [0.4, 1, 0.7] * 3, strict=False)]
        lazy = cl.filternd(da.from_array(call.image, chunks), call.weights, **call.options)
        call.check(lazy.compute().astype(lazy.dtype))


def test_the_kernel_slides_along_the_last_axes_as_scipys_does():
    stack, kernel = RANDOM.random((2, 9, 10, 11)), RANDOM.normal(size=(3, 5, 3))
    assert_allclose(cl.filternd(stack, kernel), ndimage.correlate(stack, kernel[None], mode="mirror"), atol=1e-12)


def test_the_kernels_axes_are_in_the_order_of_axes():
    kernel = RANDOM.normal(size=(3, 5))
    assert_array_equal(cl.filternd(VOLUME, kernel, axes=(2, 0)), cl.filternd(VOLUME, kernel.T, axes=(0, -1)))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_the_result_has_the_inputs_memory_order(order):
    turned = VOLUME.transpose(order)
    assert cl.filternd(turned, np.ones((3, 3, 3))).strides == turned.strides


def test_a_kernel_in_pieces_runs_over_three_axes(volume_tiles):
    kernel = RANDOM.normal(size=(19, 3, 21))
    result = cl.filternd(VOLUME, kernel, method="fft")
    assert_accurate(result, *reference_nd(VOLUME, kernel, (0, 1, 2), **SAME), np.float32)


@pytest.mark.parametrize("spot", [np.nan, np.inf, 3e38, 1e-30, 1000])
def test_one_voxel_reaches_only_its_own_windows_under_the_fft(volume_tiles, spot):
    volume, kernel = (
        np.zeros((30, 30, 40), np.float32),
        RANDOM.random((7, 7, 7)) * (RANDOM.random((7, 7, 7)) < 0.5) / 400,
    )
    volume[10, 15, 20] = spot
    result = cl.filternd(volume, kernel, method="fft")
    assert_accurate(result, *reference_nd(volume, kernel, (0, 1, 2), **SAME), np.float32)
    assert not (result < 0).any()


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("separable", [False, True])
def test_a_batch_of_tiny_patches(count, separable):
    patches, axes = RANDOM.random((70, 3, 4, 5), np.float32), range(4 - count, 4)
    kernel = Separable(*RANDOM.normal(size=(count, 4))) if separable else RANDOM.normal(size=(4,) * count)
    options = {name: values[:count] for name, values in (SAME | {"border": ["constant", "wrap", "edge"]}).items()}
    result = cl.filternd(patches, kernel, fill=2, **options)
    assert_accurate(result, *reference_nd(patches, kernel, axes, fill=2, **options), np.float32)


def test_wide_passes_run_in_two_rounds(small_buffers, monkeypatch):
    rounds, run = [], passes.TwoRounds.__call__
    monkeypatch.setattr(passes.TwoRounds, "__call__", lambda *given: rounds.append(1) or run(*given))
    kernel = Separable(*RANDOM.normal(size=(3, 7)))
    options = SAME | {"border": ["constant", "wrap", "constant"], "fill": 3}
    assert_accurate(
        cl.filternd(VOLUME, kernel, **options), *reference_nd(VOLUME, kernel, (0, 1, 2), **options), np.float32
    )
    assert rounds


def test_the_dense_form_of_factors_is_never_built():
    kernel = Separable(*[np.full(2001, 1 / 2001)] * 3)  # 64 GB
    cl.filternd(VOLUME[:2, :2, :2], kernel)
    tracemalloc.start()
    try:
        assert_allclose(cl.filternd(np.ones_like(VOLUME), kernel), 1, 1e-5)
        assert_allclose(cl.filter2d(np.ones((9, 9), "f4"), Separable(*kernel.factors[:2])), 1, 1e-5)
        assert tracemalloc.get_traced_memory()[1] < 12e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("scales", [(1e30, 1e-30, 1), (1e-40, 1e45, 1e-5), (1e20, 1e10, 1e5), (1e-20, 1e-10, 1e-5)])
def test_factors_of_any_size_neither_overflow_nor_vanish(scales):
    kernel = Separable(*(RANDOM.random(3) * scale for scale in scales))
    assert_accurate(cl.filternd(VOLUME, kernel), *reference_nd(VOLUME, kernel, (0, 1, 2), **SAME), np.float32)


@pytest.mark.parametrize(("taps", "method"), [((20000, 3, 3), "auto"), ((41, 41, 41), "direct")])
def test_factors_with_a_large_working_form_are_not_kept(taps, method):
    def run():
        cl.filternd(VOLUME[:2, :2, :2], Separable(*map(RANDOM.random, taps)), method=method)

    run()
    tracemalloc.start()
    try:
        for _ in range(5):
            run()
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 3e5
    finally:
        tracemalloc.stop()


def test_one_axis_takes_a_bare_pair_for_its_padding():
    assert cl.filternd([1, 2], [1], padding=(1, 2), border="constant").tolist() == [0, 1, 2, 0, 0]


@pytest.mark.parametrize("border", ["reflect", "wrap", "edge"])
def test_chunks_under_a_window_far_wider_than_the_array(border):
    kernel, options = RANDOM.random((3, 3, 3)), {"dilations": 10**5 + 1, "border": border}
    lazy = cl.filternd(da.from_array(VOLUME, 11), kernel, **options)
    assert_allclose(lazy.compute(), cl.filternd(VOLUME, kernel, **options), 1e-5)


def test_lazy_results_differ_for_factors_with_the_same_bytes():
    lazy = da.from_array(VOLUME * 1j)
    assert cl.filternd(lazy, Separable([1, 2])).name != cl.filternd(lazy, Separable([1 + 2j])).name


def test_a_kernel_that_changes_in_place_is_seen():
    kernel = np.ones((3, 3, 3))
    first = cl.filternd(VOLUME, kernel)
    kernel *= 2
    assert_array_equal(cl.filternd(VOLUME, kernel), 2 * first)


@pytest.mark.parametrize(
    "kernel", [RANDOM.random((3, 3, 3)), Separable([1, 2], [3, 4], [5, 6])], ids=["dense", "factors"]
)
def test_out_may_be_the_input(kernel):
    volume = VOLUME.copy()
    assert cl.filternd(volume, kernel, out=volume) is volume
    assert_array_equal(volume, cl.filternd(VOLUME, kernel))


def test_explain_names_the_method():
    volume = np.broadcast_to(np.float32(0), (64, 256, 256))
    kernels = RANDOM.random((3, 3, 3)), RANDOM.random((31, 31, 31)), np.ones((9, 9, 9)), cl.kernels.gaussian((1, 2, 2))
    assert [cl.explain(cl.filternd, volume, each).method for each in kernels] == ["direct", "fft", "lowrank", "lowrank"]
    plan = cl.explain(cl.filternd, volume, kernels[0], strides=(2, 1, 1), border=("wrap", "edge", "edge"))
    assert (plan.output_shape, plan.padding) == ((32, 256, 256), ((0, 1), (1, 1), (1, 1)))
    assert plan.multiply_adds == 27 * 32 * 256 * 256
    assert "(0, 1), (1, 1), (1, 1); border wrap, edge, edge" in str(plan)
    assert re.search(r"31x31x31 kernel.* tiles of \d+x\d+x\d+", cl.explain(cl.filternd, volume, kernels[1]).why)
    assert cl.explain(cl.filternd, np.zeros(10**6), RANDOM.random(10**4)).method == "fft"


def test_filter2d_takes_factors_and_a_border_for_each_axis():
    image, kernel = VOLUME.T, Separable([1, 2, 1], [-1, 0, 0, 5])
    options = {"padding": ["full"] * 2, "border": ["wrap", "constant"], "strides": [1, 2], "dilations": [1, 1]}
    for weights in (kernel, np.asarray(kernel)):
        assert_accurate(
            cl.filter2d(image, weights, **options), *reference_nd(image, kernel, (0, 1), **options), np.float32
        )


def test_complex_weights_are_not_conjugated():
    assert cl.filter2d([[1j, 2]], [[1j, 3 + 1j]], padding="valid").tolist() == [[5 + 2j]]
    assert cl.filternd(np.uint8([1, 2]), [1j, 1], padding="valid").dtype == np.complex64


CUBE = np.ones((3, 3, 3))
MISTAKES = [
    (lambda: cl.filternd(VOLUME, CUBE, axes=(0, 1, -2)), "names an axis twice"),
    (lambda: cl.filternd(VOLUME, CUBE, axes=(0, 1, 3)), r"axis 3, which array of shape \(12, 20, 33\) does not have"),
    (lambda: cl.filternd(VOLUME, CUBE, axes=(0, 1)), r"has 3 axes, but axes=\(0, 1\) names 2"),
    (lambda: cl.filternd(VOLUME, CUBE, axes=("z", "y", "x")), "names for an xarray"),
    (lambda: cl.filternd(VOLUME, CUBE, axes=(0, 1, 2.0)), "whole numbers"),
    (lambda: cl.filternd(VOLUME[0], CUBE), r"has 3 axes, but array of shape \(20, 33\) has 2"),
    (lambda: cl.filternd(VOLUME, 3), "has 0 axes"),
    (lambda: cl.filternd(VOLUME[:0], CUBE), "array is empty"),
    (lambda: cl.filternd(VOLUME, CUBE, strides=(1, 2)), "strides must be a number or one for each of 3 axes"),
    (lambda: cl.filternd(VOLUME, CUBE, padding=(1, 2)), "pair for each of 3 axes"),
    (lambda: cl.filternd(VOLUME, CUBE, border=["wrap"] * 2), "border must be a name or one for each of 3 axes"),
    (lambda: cl.filternd(VOLUME, CUBE, border="nearest"), "border='nearest' is not known.*border='edge'"),
    (lambda: cl.filter2d(VOLUME[0], [1], border="mirror"), "border='mirror' is not known.*border='reflect'"),
    (lambda: cl.filternd(VOLUME, CUBE, dilations=6, padding="valid"), "spans 13x13x13.*12x20x33"),
    (lambda: cl.filternd(VOLUME, CUBE * np.nan), r"kernel holds nan at \(0, 0, 0\)"),
    (lambda: cl.filternd(VOLUME, CUBE * 1e300), "too large for float32"),
    (lambda: cl.filternd(VOLUME, Separable([1e-30], [1e-30])), "too small for float32"),
    (lambda: cl.filternd([1.0], Separable([1e-320])), "too small for float64; scale"),
    (lambda: cl.filternd([[1.0]], Separable([1e-200], [1e-200])), "all too small for float64"),
    (lambda: cl.filternd(da.from_array(VOLUME), Separable([1, 1]), strides=3, method="winograd"), "no stride"),
    (lambda: cl.filternd(VOLUME, CUBE, fill=1j), "fill must be one real number"),
    (lambda: cl.filternd(VOLUME, CUBE, padding=10**9), "result.*GB"),
    (lambda: cl.filternd(VOLUME, CUBE, out=VOLUME[1:].copy()), "out has shape"),
    (lambda: cl.filternd(VOLUME * np.nan, CUBE, dtype="u1"), "holds NaN"),
    (lambda: cl.filternd(VOLUME, CUBE * 1j, nan="interpolate"), "needs real weights"),
    (lambda: cl.conv(VOLUME[0], cl.kernel("gaussian:1x2x2")), "no bank; filternd runs it"),
    (lambda: cl.filter2d(VOLUME.T, CUBE), "filternd for a volume"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
