import numpy as np
import pytest

import convlens as cl
from convlens.geometry import Axis
from convlens.ops.planned import PlannedConv2d


@pytest.mark.parametrize(
    ("shape", "filters", "padding", "is_narrow", "is_paired"),
    [
        ((3, 14, 14, 3), (5, 5, 3, 16), ((0, 0), (0, 0)), True, False),
        ((2, 5, 29, 3), (2, 4, 3, 2), ((3, 0), (5, 1)), True, True),  # several tiles, and windows of mere padding
        ((2, 1, 16, 1), (3, 3, 1, 2), ((1, 1), (1, 1)), True, True),
        ((2, 6, 39, 2), (3, 3, 2, 2), ((0, 0), (0, 0)), False, False),  # no tile divides 37 outputs
    ],
)
def test_the_loops_for_few_channels_and_few_filters(machine, shape, filters, padding, is_narrow, is_paired):
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(each, np.float32) for each in (shape, filters))
    axes = tuple(Axis(size, taps, 1, 1, *pads) for size, taps, pads in zip(shape[1:], filters, padding, strict=False))
    grad, out = rng.standard_normal((len(x), axes[0].out, axes[1].out, filters[3]), np.float32), np.nan * x
    plan = PlannedConv2d(x, filters, False, axes, grad)
    plan.grad_input(w, grad, out)
    np.testing.assert_allclose(out, cl.conv2d_grad_input(shape, w, np.float64(grad), 1, padding), atol=1e-4)
    exact = cl.conv2d_grad_filters(x, filters, np.float64(grad), 1, padding)
    np.testing.assert_allclose(plan.grad_filters(x, grad), exact, atol=1e-4)
    if machine.vector_bytes == 64:
        assert (plan._narrow is not None, plan._paired is not None) == (is_narrow, is_paired)
