import numpy as np
import pytest

import convlens as cl
from convlens.cpu.direct.elimination import Splitter
from convlens.ops import call

PHOTO = np.broadcast_to(np.zeros(3840, np.float32), (2160, 3840))
RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("kernel", "method", "why"),
    [
        (RNG.random((3, 3)), "direct", "9 multiply-adds"),
        (cl.kernel("gaussian:sigma=2"), "lowrank", "rank 1"),
        (cl.kernel("gaussian:sigma=2").astype(np.float32), "lowrank", "rank 1"),
        (RNG.random((63, 63)), "fft", "63x63"),
    ],
)
def test_image_kernels(machine, kernel, method, why):
    plan = cl.explain(cl.filter2d, PHOTO, kernel)
    assert plan.method == method
    assert why in plan.why
    assert plan.cost == plan.costs[method] == min(plan.costs.values())


@pytest.mark.parametrize(
    ("input", "filters", "strides", "method"),
    [
        ((8, 227, 227, 3), (11, 11, 3, 96), 4, "winograd"),
        ((1, 60, 60, 64), (5, 5, 64, 64), 1, "winograd"),
        ((1, 225, 225, 3), (3, 3, 3, 32), 2, "layer"),
        ((8, 58, 58, 128), (3, 3, 128, 128), 1, "winograd"),
        ((1, 1, 1, 2048), (1, 1, 2048, 1000), 1, "layer"),
        ((1, 4, 4, 512), (3, 3, 512, 512), 1, "layer"),
        ((1, 16, 16, 512), (3, 3, 512, 512), 1, "winograd"),
        ((8, 28, 28, 256), (1, 1, 256, 512), 1, "layer"),
        ((8, 56, 56, 144), (3, 3, 1, 144), 1, "layer"),
    ],
)
def test_layers(machine, input, filters, strides, method):
    assert cl.explain(cl.conv2d, np.empty(input, np.float32), RNG.random(filters), strides).method == method


def test_the_explanation_describes_the_call():
    plan = cl.explain(np.ones((420, 300), np.uint8), np.ones((2, 4, 3)), padding="same", strides=(1, 2))
    assert (plan.output_shape, plan.dtype, plan.padding) == ((420, 150, 2), np.float32, ((1, 2), (0, 1)))
    assert plan.multiply_adds == 420 * 150 * 2 * 12
    assert "top 1, bottom 2, left 0, right 1" in str(plan)
    assert cl.explain(PHOTO, [1, 2], method="FFT").why == 'method="fft" was asked for'


def test_the_plan_does_not_depend_on_the_threads(set_threads):
    plans = []
    for count in (1, 64):
        set_threads(count)
        call.forget()
        plans.append([cl.explain(PHOTO[:side, :side], np.eye(taps)) for side in (64, 2001) for taps in (3, 11, 63)])
    assert plans[0] == plans[1]


@pytest.mark.parametrize(
    ("kernel", "rank"), [("box:size=9", 1), ("sobel", 1), ("dog", 2), ("laplacian", 2), ("disk", None)]
)
def test_ranks(kernel, rank):
    weights = np.atleast_3d(cl.kernel(kernel).T).transpose(1, 0, 2)[:, :, None].astype(np.float32)
    split = Splitter(weights.shape, 4, 2)(weights)
    assert (split and split.rank) == rank
    if split:
        product = np.einsum("fry,frx->yxf", split.down, split.across)
        assert np.abs(product - weights[:, :, 0]).sum() <= 0.5e-5 * np.abs(weights).sum()


def test_integer_kernels_stay_exact_when_split():
    image, kernel = RNG.integers(0, 256, (50, 200), np.uint8), np.outer([1, 4, 6, 4, 1], [-1, -2, 0, 2, 1])
    assert np.array_equal(cl.filter2d(image, kernel, method="lowrank"), cl.filter2d(image, kernel, method="direct"))


@pytest.mark.parametrize("scale", [0, 1e-320, 1e-290, 1e-200, 1e200, 1e308])
def test_weights_at_the_ends_of_the_range_are_split_or_left_whole(scale):
    image, kernel = RNG.random((30, 40)) / 99, np.outer([1, 2, 1], [1, 3, 3, 1]) / 6
    result = cl.filter2d(image, kernel * scale, method="lowrank")
    np.testing.assert_allclose(result, cl.filter2d(image, kernel) * scale, rtol=1e-12, atol=1e-321)
