import numpy as np
import pytest
from scipy.special import softmax
from stacks import STACKS, random_tensors

from convlens.learn.layers import initial_weights, is_learned
from convlens.learn.passes import Passes
from convlens.learn.targets import targets_for
from convlens.networks import measure, network

STEPS = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": lambda x: 1.7159 * np.tanh(2 * x / 3),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softmax": lambda x: softmax(x, axis=3),
}


def passed(stack, x, tensors=None, grad=None):
    """The output, and with `grad`, the gradients of a training pass."""
    layers, tensors = measure(network(stack)), tensors or {}
    grads = None if grad is None else {name: 0 * each for name, each in tensors.items() if is_learned(name)}
    passes = Passes(layers, tensors, len(x), grads, None if grad is None else np.random.default_rng(0))
    passes.input[...] = x
    y = passes.forward()
    if grad is not None:
        passes.backward(grad)
    return y, grads


def case(stack, batch=5):
    rng, layers = np.random.default_rng(0), measure(network(stack))
    x, grad = (rng.normal(size=(batch, *shape)).astype("f4") for shape in (layers[0].input, layers[-1].output))
    return layers, random_tensors(layers, rng), x, grad


def plain_layer(sized, tensors, x):
    """In float64, a window at a time."""
    layer = sized.layer
    weight, bias, targets = (tensors.get(f"{layer.name}.{name}", 0) for name in ("weight", "bias", "targets"))
    if layer.kind == "cosine":
        units = x / np.sqrt((x**2).sum(axis=3, keepdims=True) + 1e-6)
        vectors = weight[0, 0] / np.sqrt((weight[0, 0] ** 2).sum(axis=0) + 1e-6)
        return np.einsum("nyxc,cyxk->nyxk", units, vectors).mean(axis=(1, 2), keepdims=True)
    if layer.kind == "distance":
        return ((x.reshape(len(x), -1, 1) - targets) ** 2).sum(axis=1)[:, None, None]
    if layer.kind == "dense":
        return (x.reshape(len(x), -1) @ weight + bias)[:, None, None]
    if layer.kind == "batchnorm":
        return (x - x.mean(axis=(0, 1, 2))) / np.sqrt(x.var(axis=(0, 1, 2)) + 1e-5) * weight + bias
    if layer.kind == "globalavgpool":
        return x.mean(axis=(1, 2), keepdims=True)
    if layer.connections:
        weight = weight * [[channel in each for each in layer.connections] for channel in range(x.shape[3])]
    pads = [(0, 0), *((axis.before, axis.after) for axis in sized.axes), (0, 0)]
    x, y = np.pad(x, pads, constant_values=-np.inf if layer.kind == "maxpool" else 0), np.zeros((len(x), *sized.output))
    for place in np.ndindex(*sized.output[:2]):
        cells = (slice(n * a.stride, n * a.stride + a.span, a.dilation) for n, a in zip(place, sized.axes, strict=True))
        window = x[:, *cells]
        if layer.kind in ("conv", "local"):
            banks = np.split(weight[:, :, :, *place] if layer.kind == "local" else weight, layer.groups, 3)
            y[:, *place] = np.hstack(
                [np.tensordot(*each, 3) for each in zip(np.split(window, layer.groups, 3), banks, strict=True)]
            )
        elif layer.kind == "maxpool":
            y[:, *place] = np.nan_to_num(window.max(axis=(1, 2)), neginf=0)
        else:
            y[:, *place] = window.mean(axis=(1, 2)) if layer.kind == "avgpool" else window.sum(axis=(1, 2)) * weight
    return y + bias


def plain_network(layers, tensors, x):
    x = x.astype(float)
    for sized in layers:
        for step in (*sized.layer.before, None, *sized.layer.then):
            x = STEPS[step](x) if step else plain_layer(sized, tensors, x)
    return x


@pytest.mark.parametrize("stack", STACKS)
def test_outputs_and_every_gradient_match_a_plain_network(machine, stack):
    layers, tensors, x, grad = case(stack)
    (y, grads), exact, rng = (
        passed(stack, x, tensors, grad),
        plain_network(layers, tensors, x),
        np.random.default_rng(1),
    )
    np.testing.assert_allclose(y, exact, rtol=0, atol=1e-5 * np.abs(exact).max())
    for name, gradient in grads.items():
        direction = rng.normal(size=gradient.shape)
        moved = (tensors | {name: tensors[name] + step * direction} for step in (1e-7, -1e-7))
        up, down = (np.vdot(plain_network(layers, each, x), grad) for each in moved)
        allowed = 1e-5 * np.abs(gradient * direction).sum() + 1e-6
        assert np.vdot(gradient, direction) == pytest.approx((up - down) / 2e-7, abs=allowed), name


def test_gradients_and_running_statistics_match_pytorchs():
    torch = pytest.importorskip("torch")
    nn, stack = (
        torch.nn,
        "input 20x20x3, a: conv 6 3x3, b: bn, relu, avgpool 3 pad=1, c: conv 4 3x3 stride=2, sigmoid, gap",
    )
    _, tensors, x, grad = case(stack, 40)
    named = {"a": nn.Conv2d(3, 6, 3), "b": nn.BatchNorm2d(6, momentum=None), "c": nn.Conv2d(6, 4, 3, 2)}
    steps = [named["a"], named["b"], nn.ReLU(), nn.AvgPool2d(3, padding=1), named["c"], nn.Sigmoid()]
    theirs = nn.Sequential(*steps, nn.AdaptiveAvgPool2d(1)).double()

    def turned(array):
        return torch.tensor(array.transpose(3, 2, 0, 1) if array.ndim == 4 else array).double()

    parameters = {f"{name}.{part}": each for name, layer in named.items() for part, each in layer.named_parameters()}
    for name, each in parameters.items():
        each.data = turned(tensors[name])
    theirs(torch.tensor(x).double().permute(0, 3, 1, 2)).backward(torch.tensor(grad).double().permute(0, 3, 1, 2))
    for name, gradient in passed(stack, x, tensors, grad)[1].items():
        np.testing.assert_allclose(turned(gradient), parameters[name].grad, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(tensors["b.mean"], named["b"].running_mean, atol=1e-5)
    np.testing.assert_allclose(tensors["b.variance"], named["b"].running_var, rtol=1e-5)
    with torch.no_grad():
        expected = theirs.eval()(torch.tensor(x[:1]).double().permute(0, 3, 1, 2))
    np.testing.assert_allclose(passed(stack, x[:1], tensors)[0].ravel(), expected.ravel(), atol=1e-5)


def test_a_large_mean_does_not_cancel_the_variance():
    layers, tensors, x, grad = case("input 40x40x3, batchnorm", 16)
    x += 1000
    np.testing.assert_allclose(
        passed("input 40x40x3, batchnorm", x, tensors, grad)[0], plain_network(layers, tensors, x), atol=2e-4
    )


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_an_activation_over_its_whole_range(machine, name):
    x = np.concatenate([np.linspace(-30, 30, 20_001), [3e38, -np.inf, np.nan]]).astype(np.float32)
    y, _ = passed(f"input 1x{len(x)}x1, maxpool 1, {name}", x.reshape(1, 1, -1, 1))
    np.testing.assert_allclose(y.ravel(), STEPS[name](x.astype(float)), rtol=0, atol=5e-7)


def test_the_first_of_equal_cells_gets_a_maximums_gradient_and_nan_wins():
    x = np.float32([1, 1, 0, 3, 1, 0, 3, 2]).reshape(1, 2, 4, 1)
    tensors = {"1.weight": np.ones((1, 1, 1, 2, 4, 1), "f4"), "1.bias": 0 * x[0]}
    _, grads = passed("input 2x4x1, local 1x1, maxpool 2", x, tensors, np.ones(2))
    assert grads["1.bias"].ravel().tolist() == [1, 0, 0, 1] + [0] * 4
    for cell in (0, 1, 4, 5):
        spoiled = np.where(np.arange(8).reshape(x.shape) == cell, np.float32("nan"), x)
        assert np.isnan(passed("input 2x4x1, maxpool 2", spoiled)[0]).ravel().tolist() == [True, False]


def test_dropout_keeps_the_mean_and_acts_only_in_training():
    stack, x = "input 1x1x4000, subsample 1, dropout", np.ones((8, 1, 1, 4000), np.float32)
    tensors = {"1.weight": np.ones(4000, "f4"), "1.bias": np.zeros(4000, "f4")}
    y, grads = passed(stack, x, tensors, x)
    assert y.mean() == pytest.approx(1, abs=0.02)
    assert len(np.unique(y)) == 2
    np.testing.assert_allclose(grads["1.bias"], y.sum(axis=(0, 1, 2)), rtol=1e-6)
    assert np.array_equal(passed(stack, x, tensors)[0], x)


def test_the_full_deepface_runs_forward_with_the_tables_shapes():
    rng, layers = np.random.default_rng(0), measure(network("deepface"))
    tensors = initial_weights(layers, rng)
    passes = Passes(layers, tensors, 1)
    passes.input[...] = rng.normal(size=(1, 152, 152, 3))
    passes.forward()
    outputs = passes.outputs
    assert sum(each.size for each in tensors.values()) == 118_923_774
    maps = [(142, 142, 32), (71, 71, 32), (63, 63, 16), (55, 55, 16), (25, 25, 16), (21, 21, 16)]
    assert [each.shape[1:] for each in outputs] == [*maps, (1, 1, 4096), (1, 1, 4030)]
    assert all(0.1 < each.std() < 10 for each in outputs)


def test_targets_are_the_digits_bitmaps_or_balanced_random_signs():
    rng = np.random.default_rng(0)
    one, zero = targets_for("10", 84, rng).T.reshape(2, 12, 7)
    assert (one[6].tolist(), zero[6].tolist()) == ([-1, -1, -1, 1, 1, -1, -1], [1, 1, -1, -1, -1, 1, 1])
    signs = targets_for("abcdefgh", 84, rng)
    assert np.unique(signs).tolist() == [-1, 1]
    assert abs(signs.mean()) < 0.1
