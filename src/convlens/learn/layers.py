"""A network's tensors, and their initialisation."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from convlens.networks.sizes import SizedLayer
from convlens.plan.problem import Array

_PLAIN_POOLS = ("maxpool", "avgpool")  # a ReLU after one of these also sets how the layer before it is initialised


def tensor_shapes(sized: SizedLayer) -> dict[str, tuple[int, ...]]:
    """The shape of each of the layer's tensors, by name. The last axis runs over its outputs."""
    layer, channels, filters = sized.layer, sized.input.channels, sized.output.channels
    outputs = tuple(sized.output) if layer.kind == "local" else (filters,)
    shapes: dict[str, tuple[int, ...]] = {"bias": outputs} if layer.bias else {}
    if layer.kind in ("dense", "distance"):
        shapes["weight" if layer.kind == "dense" else "targets"] = (math.prod(sized.input), filters)
    elif layer.kind == "cosine":  # as a local 1x1 layer's
        shapes["weight"] = (1, 1, channels, *sized.input[:2], filters)
    elif layer.window and layer.kind in ("conv", "local"):
        shapes["weight"] = (*layer.window, channels // layer.groups, *outputs)
    elif layer.kind == "subsample":
        shapes["weight"] = outputs
    elif layer.kind == "batchnorm":
        shapes |= dict.fromkeys(("weight", "mean", "variance"), outputs)
    return {f"{layer.name}.{name}": shape for name, shape in shapes.items()}


def is_learned(name: str) -> bool:
    """Whether the tensor of that name follows its gradient."""
    return name.endswith((".weight", ".bias"))


def fan_in(sized: SizedLayer) -> float:
    """The products in each output."""
    return sized.multiply_adds / math.prod(sized.output)


def initial_weights(network: Sequence[SizedLayer], rng: np.random.Generator) -> dict[str, Array]:
    """He initialisation before a ReLU, and LeCun's elsewhere. A distance layer's fixed targets are left out."""
    tensors = {}
    for place, sized in enumerate(network):
        layer, pools = sized.layer, [each.layer for each in network[place + 1 : place + 2]]
        steps = layer.then or [step for each in pools if each.kind in _PLAIN_POOLS for step in each.then]
        for name, shape in tensor_shapes(sized).items():
            if name.endswith((".bias", ".mean")):
                tensors[name] = np.zeros(shape, np.float32)
            elif layer.kind in ("subsample", "batchnorm"):
                tensors[name] = np.full(shape, 1 / math.prod(layer.window or ()), np.float32)
            elif name.endswith(".weight"):
                # A local layer starts as a convolution, and its positions then drift apart.
                drawn = (*shape[:3], 1, 1, shape[-1]) if layer.kind == "local" else shape
                values = rng.standard_normal(drawn, np.float32) * math.sqrt(
                    (2 if "relu" in steps else 1) / fan_in(sized)
                )
                values = values * connection_mask(sized) if layer.connections else values
                tensors[name] = np.broadcast_to(values, shape).copy()
    return tensors


def connection_mask(sized: SizedLayer) -> Array:
    """(channels, filters): 1 where a filter reads a channel."""
    connections = sized.layer.connections
    return np.array([[each in inputs for inputs in connections] for each in range(sized.input.channels)], np.float32)
