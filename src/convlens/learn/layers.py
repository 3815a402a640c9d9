"""A network's parameters, their initialisation, and the forward pass."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from convlens.learn.primitives import functions
from convlens.learn.primitives.convolution import conv2d
from convlens.networks.layers import Layer
from convlens.networks.sizes import SizedLayer
from convlens.plan.problem import Array

DROPOUT_RATE = 0.4
_ACTIVATIONS = {"tanh": functions.scaled_tanh, "relu": functions.relu}


def tensor_shapes(sized: SizedLayer) -> dict[str, tuple[int, ...]]:
    """The shape of each of the layer's tensors, by name. The last axis runs over its outputs."""
    layer, channels, filters = sized.layer, sized.input.channels, sized.output.channels
    if set(layer.then) - {*_ACTIVATIONS, "dropout", "softmax"} or layer.kind == "avgpool":
        raise ValueError(f"layer {layer.name} has a kind of step that can be described but not run")
    outputs = tuple(sized.output) if layer.kind == "local" else (filters,)
    shapes: dict[str, tuple[int, ...]] = {"bias": outputs} if layer.bias else {}
    if layer.window is None:
        shapes["weight" if layer.kind == "dense" else "targets"] = (math.prod(sized.input), filters)
    elif layer.kind in ("conv", "local"):
        shapes["weight"] = (*layer.window, channels // layer.groups, *outputs)
    elif layer.kind == "subsample":
        shapes["weight"] = outputs
    return {f"{layer.name}.{name}": shape for name, shape in shapes.items()}


def initial_weights(network: Sequence[SizedLayer], rng: np.random.Generator) -> dict[str, Array]:
    """He initialisation before a ReLU, and LeCun's elsewhere. A distance layer's fixed targets are left out."""
    tensors = {}
    for sized in network:
        layer = sized.layer
        for name, shape in tensor_shapes(sized).items():
            if name.endswith(".bias"):
                tensors[name] = np.zeros(shape, np.float32)
            elif layer.kind == "subsample" and layer.window:
                tensors[name] = np.full(shape, 1 / math.prod(layer.window), np.float32)
            elif name.endswith(".weight"):
                # A local layer starts as a convolution, and its positions then drift apart.
                drawn = (*shape[:3], 1, 1, shape[-1]) if layer.kind == "local" else shape
                fan_in, gain = sized.multiply_adds / math.prod(sized.output), 2 if "relu" in layer.then else 1
                values = rng.standard_normal(drawn, np.float32) * math.sqrt(gain / fan_in)
                values = values * _connection_mask(layer, sized.input.channels) if layer.connections else values
                tensors[name] = np.broadcast_to(values, shape).copy()
    return tensors


@functools.lru_cache(8)
def _connection_mask(layer: Layer, channels: int) -> Array:
    return np.array([[channel in inputs for inputs in layer.connections] for channel in range(channels)], np.float32)


def outputs_of(
    network: Sequence[SizedLayer], tensors: Mapping[str, Any], x: Any, dropout: np.random.Generator | None = None
) -> Iterator[Any]:
    """Each layer's NHWC output, after its activation but before any softmax."""
    for sized in network:
        x = _layer_output(sized, tensors, x)
        for step in sized.layer.then:
            if step in _ACTIVATIONS:
                x = _ACTIVATIONS[step](x)
            elif step == "dropout" and dropout:
                x = x * ((dropout.random(x.shape, np.float32) >= DROPOUT_RATE) / np.float32(1 - DROPOUT_RATE))
        yield x


def _layer_output(sized: SizedLayer, tensors: Mapping[str, Any], x: Any) -> Any:
    layer, batch = sized.layer, x.shape[0]
    if layer.kind == "maxpool":
        return functions.pooled(x, sized.axes, True)
    if layer.kind == "distance":
        return functions.distances(x, tensors[f"{layer.name}.targets"])
    weight, bias = tensors[f"{layer.name}.weight"], tensors[f"{layer.name}.bias"] if layer.bias else None
    if layer.kind == "subsample":
        return functions.scaled(functions.pooled(x, sized.axes, False), weight, bias)
    if layer.connections:
        weight = weight * _connection_mask(layer, sized.input.channels)
    if sized.axes is None:
        return functions.dense(x, weight, bias)
    if layer.kind == "local":  # each position is a group of its own
        windows, banks = functions.unfolded(x, sized.axes), weight.reshape(-1, math.prod(sized.output))
        return functions.dense(windows, banks, None if bias is None else bias.ravel()).reshape(batch, *sized.output)
    padding = tuple((axis.before, axis.after) for axis in sized.axes)
    if layer.window == sized.input[:2] and layer.padding == ("valid", "valid") and layer.groups == 1:
        return functions.dense(x, weight, bias)  # its gradient would otherwise be a convolution of mostly padding
    return conv2d(x, weight, layer.stride, padding, dilations=layer.dilation, bias=bias)
