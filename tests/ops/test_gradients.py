import tracemalloc

import numpy as np
import pytest
from random_calls import BORDERS
from random_gradients import RandomLayer, random_layer

import convlens as cl


@pytest.mark.parametrize("seed", range(24))
def test_random_layers_match_the_reference(machine, seed):
    layer = random_layer((seed, machine.vector_bytes, machine.registers))
    layer.check(*layer.gradients())


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(
    "options",
    [
        {"padding": "same", "strides": (2, 3), "dilations": (2, 2)},
        {"padding": ((13, 0), (2, 20)), "flip": True},
        {"padding": "same", "dilations": 1_000_000},
        {"padding": 1_000_000, "strides": 500_001},
    ],
    ids=["stride and dilation", "pads wider than the image", "a vast dilation", "a vast pad"],
)
def test_adjoint_identity(border, options):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 6, 9, 4)), rng.normal(size=(4, 3, 2, 6))
    y = cl.conv2d(x, w, border=border, **options)
    grad = rng.normal(size=y.shape)
    by_x = cl.conv2d_grad_input(x.shape, w, grad, border=border, **options)
    by_w = cl.conv2d_grad_filters(x, w.shape, grad, border=border, **options)
    assert np.vdot(by_x, x) == pytest.approx(np.vdot(y, grad), rel=1e-11)
    assert np.vdot(by_w, w) == pytest.approx(np.vdot(y, grad), rel=1e-11)


@pytest.mark.parametrize(
    ("ours", "theirs"), {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "circular"}.items()
)
@pytest.mark.parametrize(("strides", "dilations", "groups"), [((1, 1), (1, 1), 1), ((2, 3), (2, 1), 2), (2, 1, 6)])
def test_pytorch(ours, theirs, strides, dilations, groups):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    x = torch.tensor(rng.normal(size=(3, 6, 14, 17)), requires_grad=True)
    w = torch.tensor(rng.normal(size=(12, 6 // groups, 3, 4)), requires_grad=True)
    padded = torch.nn.functional.pad(x, (1, 3, 2, 0), theirs)
    y = torch.nn.functional.conv2d(padded, w, None, strides, 0, dilations, groups)
    grad = rng.normal(size=y.shape)
    y.backward(torch.tensor(grad))
    filters, rest = w.detach().numpy().transpose(2, 3, 1, 0), (grad, strides, ((2, 0), (1, 3)), "NCHW", dilations)
    by_x = cl.conv2d_grad_input(x.shape, filters, *rest, border=ours)
    by_w = cl.conv2d_grad_filters(x.detach().numpy(), filters.shape, *rest, border=ours)
    np.testing.assert_allclose(by_x, x.grad, rtol=0, atol=1e-12)
    np.testing.assert_allclose(by_w.transpose(3, 2, 0, 1), w.grad, rtol=0, atol=1e-11)


def test_millions_of_equal_terms_keep_the_accuracy_in_little_memory():
    x, grad = np.full((2, 1502, 1502, 1), 0.1, np.float32), np.full((2, 1500, 1500, 2), 0.7, np.float32)
    cl.conv2d_grad_filters(x, (3, 3, 1, 2), grad)
    tracemalloc.start()
    by_w = cl.conv2d_grad_filters(x, (3, 3, 1, 2), grad)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(by_w, 4.5e6 * float(x.flat[0]) * float(grad.flat[0]), rtol=1e-5)
    assert peak < 8 << 20


def test_a_nan_reaches_only_the_weights_that_meet_it():
    x, grad = np.ones((3, 61, 67, 1), np.float32), np.ones((3, 59, 65, 1), np.float32)
    x[2, -1, -1] = np.nan
    spoiled = np.isnan(cl.conv2d_grad_filters(x, (3, 3, 1, 1), grad))
    assert np.argwhere(spoiled[..., 0, 0]).tolist() == [[2, 2]]


def test_same_bits_at_any_thread_count(set_threads):
    rng = np.random.default_rng(2)
    x, w, grad = (rng.normal(size=shape).astype("f4") for shape in [(9, 40, 41, 70), (3, 3, 70, 80), (9, 40, 41, 80)])
    options = {"padding": "same", "strides": (1, 1), "dilations": (1, 1), "fill": 0, "data_format": "NHWC"}
    layer, results = RandomLayer(x, w, grad, options, 2), []
    for threads in (1, 2, 5):
        set_threads(threads)
        results.append([each.tobytes() for each in layer.gradients()])
    assert results[0] == results[1] == results[2]


X, W, GRAD = np.ones((1, 5, 5, 2)), np.ones((3, 3, 2, 4)), np.ones((1, 3, 3, 4))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (cl.conv2d_grad_input, (X.shape, W, GRAD, 2), r"grad has shape \(1, 3, 3, 4\).*\(1, 2, 2, 4\)"),
        (cl.conv2d_grad_input, (X, W, GRAD), "input_shape must be four sizes"),
        (cl.conv2d_grad_input, ((5, 5, 2), W, GRAD), "input_shape must be four sizes, not 3"),
        (cl.conv2d_grad_input, (X.shape, W * np.nan, GRAD), "filters holds nan"),
        (cl.conv2d_grad_filters, (X, (3, 3, 2, 4.0), GRAD), "filters_shape takes whole numbers"),
        (cl.conv2d_grad_filters, (X, (3, 3, 3, 4), GRAD), "not a multiple"),
        (cl.conv2d_grad_filters, (X, W.shape, GRAD * 1j), "grad is complex"),
    ],
)
def test_mistakes_are_named(function, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(*arguments)
