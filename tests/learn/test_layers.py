import autograd
import numpy as np
import pytest

from convlens.learn.layers import initial_weights, outputs_of
from convlens.learn.primitives import functions
from convlens.learn.targets import targets_for
from convlens.networks import measure, network

STACKS = [
    "input 11x9x3, conv 5 3x3, tanh, subsample 2x2, tanh, conv 2 2x2 connections=0+1/1+3+4, dense 7, distance 4",
    "input 13x12x2, conv 37 3x3 pad=same, relu, maxpool 3x3 stride=2 pad=same, local 16 3x3, relu, dense 3",
    "input 13x14x4, maxpool 2x3, local 3 3x2 stride=2 pad=1, local 5 2x2 dilation=2,1, conv 4 1x1",
    "input 30x33x6, maxpool 5x4 stride=2 pad=same, subsample 4x3, maxpool 3x5",
]


def tensors_for(layers, rng):
    tensors = {name: rng.normal(0, 0.3, each.shape).astype("f4") for name, each in initial_weights(layers, rng).items()}
    last = layers[-1]
    if last.layer.kind == "distance":
        tensors[f"{last.layer.name}.targets"] = targets_for("abcd", last.input.channels, rng)
    return tensors


def plain_layer(sized, tensors, x):
    """In float64, a window at a time."""
    layer = sized.layer
    weight, bias, targets = (tensors.get(f"{layer.name}.{name}", 0) for name in ("weight", "bias", "targets"))
    if layer.kind == "distance":
        return ((x.reshape(len(x), -1, 1) - targets) ** 2).sum(axis=1)[:, None, None]
    if layer.kind == "dense":
        return (x.reshape(len(x), -1) @ weight + bias)[:, None, None]
    if layer.connections:
        weight = weight * [[channel in each for each in layer.connections] for channel in range(x.shape[3])]
    pads = [(0, 0), *((axis.before, axis.after) for axis in sized.axes), (0, 0)]
    x, y = np.pad(x, pads, constant_values=-np.inf if layer.kind == "maxpool" else 0), np.zeros((len(x), *sized.output))
    for place in np.ndindex(*sized.output[:2]):
        cells = (slice(n * a.stride, n * a.stride + a.span, a.dilation) for n, a in zip(place, sized.axes, strict=True))
        window = x[:, *cells]
        if layer.kind in ("conv", "local"):
            y[:, *place] = np.tensordot(window, weight[:, :, :, *place] if layer.kind == "local" else weight, 3)
        else:
            y[:, *place] = window.max(axis=(1, 2)) if layer.kind == "maxpool" else window.sum(axis=(1, 2)) * weight
    return y + bias


def plain_network(layers, tensors, x):
    for sized in layers:
        x = plain_layer(sized, tensors, x)
        x = {(): x, ("relu",): np.maximum(x, 0), ("tanh",): 1.7159 * np.tanh(2 * x / 3)}[sized.layer.then]
    return x


@pytest.mark.parametrize("stack", STACKS)
def test_outputs_and_every_gradient_match_a_plain_network(machine, stack):
    rng, layers = np.random.default_rng(0), measure(network(stack))
    tensors, x = tensors_for(layers, rng), rng.normal(size=(5, *layers[0].input)).astype("f4")
    learned = {name: each for name, each in tensors.items() if "targets" not in name} | {"x": x}
    backward, y = autograd.make_vjp(lambda t: list(outputs_of(layers, tensors | dict(t.items()), t["x"]))[-1])(learned)
    exact = plain_network(layers, tensors, x.astype(float))
    np.testing.assert_allclose(y, exact, rtol=0, atol=1e-5 * np.abs(exact).max())

    grad = rng.normal(size=y.shape).astype("f4")
    for name, gradient in backward(grad).items():
        direction = rng.normal(size=gradient.shape)
        moved = (tensors | learned | {name: learned[name] + step * direction} for step in (1e-7, -1e-7))
        up, down = (np.vdot(plain_network(layers, each, each["x"].astype(float)), grad) for each in moved)
        allowed = 1e-5 * np.abs(gradient * direction).sum() + 1e-6
        assert np.vdot(gradient, direction) == pytest.approx((up - down) / 2e-7, abs=allowed), name


def test_tanh_over_its_whole_range(machine):
    x = np.concatenate([np.linspace(-30, 30, 20_001), [3e38, -np.inf, np.nan]]).astype(np.float32)
    np.testing.assert_allclose(functions.scaled_tanh(x), 1.7159 * np.tanh(x.astype(float) * 2 / 3), rtol=0, atol=5e-7)


def test_the_first_of_equal_cells_gets_a_maximums_gradient_and_nan_wins():
    (sized,) = measure(network("input 2x4x1, maxpool 2"))
    x = np.float32([1, 1, 0, 3, 1, 0, 3, 2]).reshape(1, 2, 4, 1)
    assert (
        autograd.grad(lambda x: functions.pooled(x, sized.axes, True).sum())(x).ravel().tolist()
        == [1, 0, 0, 1] + [0] * 4
    )
    for cell in (0, 1, 4, 5):
        spoiled = np.where(np.arange(8).reshape(x.shape) == cell, np.float32("nan"), x)
        assert np.isnan(functions.pooled(spoiled, sized.axes, True)).ravel().tolist() == [True, False]


def test_dropout_keeps_the_mean_and_acts_only_in_training():
    layers, x = measure(network("input 1x1x4000, maxpool 1, dropout")), np.ones((8, 1, 1, 4000), np.float32)
    backward, y = autograd.make_vjp(lambda x: next(outputs_of(layers, {}, x, np.random.default_rng(0))))(x)
    assert y.mean() == pytest.approx(1, abs=0.02)
    assert len(np.unique(y)) == 2
    assert np.array_equal(backward(x), y)
    assert np.array_equal(next(outputs_of(layers, {}, x)), x)


def test_the_full_deepface_runs_forward_with_the_tables_shapes():
    rng, layers = np.random.default_rng(0), measure(network("deepface"))
    tensors = initial_weights(layers, rng)
    outputs = list(outputs_of(layers, tensors, rng.normal(size=(1, 152, 152, 3)).astype("f4")))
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
