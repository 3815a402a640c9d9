"""Each layer's output size, receptive field, parameters and multiply-adds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from convlens.geometry import Axis
from convlens.networks.layers import Layer, Network, Shape
from convlens.networks.size_table import size_table
from convlens.ops.tables import ShownAsTable, Table

UNKNOWN = Shape(0, 0, 0)  # of an ONNX layer whose shape can be neither inferred nor found by running it


class ReceptiveField(NamedTuple):
    """In input pixels, as (rows, columns): the size of what one output sees, and the jump between two outputs."""

    size: tuple[int, int] = (1, 1)
    jump: tuple[int, int] = (1, 1)

    def after(self, rows: Axis, columns: Axis) -> ReceptiveField:
        """The field after one more layer, whose window slides along those axes."""
        (height, width), (down, across) = self
        size = (height + (rows.span - 1) * down, width + (columns.span - 1) * across)
        return ReceptiveField(size, (down * rows.stride, across * columns.stride))


@dataclass(frozen=True)
class SizedLayer:
    """A layer at its place in a network. Counts are for one image."""

    layer: Layer
    input: Shape
    output: Shape
    axes: tuple[Axis, Axis] | None  # rows and columns, with the padding used; None without a window
    weights: int
    biases: int
    multiply_adds: int
    receptive_field: tuple[int, int] | None = None  # None from the first layer that sees its whole input
    field_is_known: bool = True

    @property
    def parameters(self) -> int:
        return self.weights + self.biases


class SizedLayers(ShownAsTable, list[SizedLayer]):
    """A list that shows as the table of `convlens net`."""

    def table(self) -> Table:
        return size_table(self[0].input, self) if self else Table([], "", title="no layers")


def measure(network: Network) -> SizedLayers:
    """Pass the network's input size through its layers."""
    sized: list[SizedLayer] = []
    for layer in network.layers:
        try:
            sized.append(_size(layer, sized[-1].output if sized else network.input))
        except ValueError as error:
            raise ValueError(f"layer {layer.name} ({layer.kind}): {error}") from None
    return SizedLayers(_with_receptive_fields(sized))


def _with_receptive_fields(sized: list[SizedLayer]) -> list[SizedLayer]:
    field = ReceptiveField()
    for index, step in enumerate(sized):
        if step.axes:
            field = field.after(*step.axes)
        elif step.layer.kind != "batchnorm":
            break
        sized[index] = replace(step, receptive_field=field.size)
    return sized


def _size(layer: Layer, shape: Shape) -> SizedLayer:
    channels = layer.channels or shape.channels
    biases = channels if layer.bias else 0
    if layer.kind == "batchnorm":
        return SizedLayer(layer, shape, shape, None, channels, biases, 0)
    if layer.kind == "globalavgpool":
        return SizedLayer(layer, shape, Shape(1, 1, channels), None, 0, 0, 0)
    if layer.window is None:
        products = math.prod(shape) * channels
        learned = 0 if layer.kind == "distance" else products  # a distance layer's targets are fixed
        return SizedLayer(layer, shape, Shape(1, 1, channels), None, learned, biases, products)

    rows, columns = map(Axis.padded, shape[:2], layer.window, layer.stride, layer.dilation, layer.padding)
    if min(rows.out, columns.out) < 1:
        raise ValueError(
            f"its {rows.span}x{columns.span} window does not fit its {shape.height}x{shape.width} input; "
            "use a larger input, or pad=same"
        )
    positions = rows.out * columns.out
    if layer.kind in ("conv", "local"):
        weights = rows.taps * columns.taps * _connection_count(layer, shape.channels, channels)
    else:
        weights = channels if layer.kind == "subsample" else 0
    banks = positions if layer.kind == "local" else 1
    output = Shape(rows.out, columns.out, channels)
    return SizedLayer(layer, shape, output, (rows, columns), banks * weights, banks * biases, positions * weights)


def _connection_count(layer: Layer, inputs: int, filters: int) -> int:
    """Pairs of an input channel and a filter that reads it."""
    if inputs % layer.groups or filters % layer.groups:
        raise ValueError(f"groups={layer.groups} must divide its {inputs} input channels and {filters} filters")
    if not layer.connections:
        return inputs // layer.groups * filters
    if layer.groups > 1:
        raise ValueError("give groups or connections, not both")
    if len(layer.connections) != filters or max(map(max, layer.connections)) >= inputs:
        raise ValueError(f"connections must list, for each of {filters} filters, channels 0 to {inputs - 1}")
    return sum(map(len, layer.connections))
