"""What each axis of a tensor means, as letters such as NCHW. ONNX does not say, but its convolutions do."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import onnx

# Their first input and their output are channels-first.
WINDOWED = {"Conv", "ConvInteger", "QLinearConv", "MaxPool", "AveragePool", "LpPool"}
_CHANNELS_FIRST = WINDOWED | {"ConvTranspose", "GlobalAveragePool", "GlobalMaxPool", "BatchNormalization"}
# An output depends only on the inputs at its own place.
POINTWISE = {
    *("Abs", "Add", "BatchNormalization", "Cast", "Clip", "DequantizeLinear", "Div", "Dropout", "Elu", "Erf", "Exp"),
    *("Gelu", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu", "LRN", "Max", "Min", "Mish", "Mul", "Neg", "Pow"),
    *("PRelu", "QuantizeLinear", "Relu", "Selu", "Sigmoid", "Softplus", "Sqrt", "Sub", "Sum", "Tanh"),
}
_RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Shape"}
_USUAL_CHANNELS = (1, 3, 4)


def from_convolutions(nodes: Sequence[onnx.NodeProto]) -> dict[str, str]:
    """The letters of the tensors that lead to a convolution or a pooling, if they have four axes."""
    letters: dict[str, str] = {}
    for node in reversed(nodes):
        if node.op_type in _CHANNELS_FIRST:
            letters[node.input[0]] = letters[node.output[0]] = "NCHW"
        elif (after := letters.get(node.output[0])) and (order := _permutation(node)):
            for name in node.input:
                letters.setdefault(name, _rows_first("".join(after[order.index(axis)] for axis in range(4))))
    return letters


def propagated(nodes: Sequence[onnx.NodeProto], known: dict[str, str], data: Collection[str]) -> dict[str, str]:
    """Propagate the `known` letters forward through the graph. `data` names the tensors that depend on the picture."""
    letters = {name: each for name, each in known.items() if name in data and len(each) == 4}
    fixed = {node.input[0] for node in nodes if node.op_type in _CHANNELS_FIRST and node.input}
    for node in nodes:
        sources = [name for name in node.input if name in letters]
        if sources and (after := permuted(node, letters[sources[0]])):
            # An activation keeps its input's axes, whatever a later Transpose makes of them.
            keeps_axes = node.op_type in POINTWISE - _CHANNELS_FIRST and sum(name in data for name in node.input) == 1
            for name in node.output:
                if name not in letters or (keeps_axes and name not in fixed):
                    letters[name] = _rows_first(after)
    return letters


def permuted(node: onnx.NodeProto, letters: str) -> str:
    """Where the node puts the axes of an input with those letters; empty if it makes other axes."""
    return "".join(letters[axis] for axis in _permutation(node))


def swapped(letters: str) -> str:
    return letters.translate(str.maketrans("HW", "WH"))


def _rows_first(letters: str) -> str:
    """The first spatial axis is always called H, so a Transpose that swaps the two gives transposed maps."""
    return letters if letters.index("H") < letters.index("W") else swapped(letters)


def _permutation(node: onnx.NodeProto) -> list[int]:
    """Where each of four output axes comes from; empty if the node makes other axes."""
    if node.op_type != "Transpose":
        return [] if node.op_type in _RESHAPING else [0, 1, 2, 3]
    order = next((list(each.ints) for each in node.attribute if each.name == "perm"), [3, 2, 1, 0])
    return order if sorted(order) == [0, 1, 2, 3] else []


def of_input(sides: Sequence[int | None]) -> str | None:
    """The letters that an input's sizes suggest, where None is a size that may vary."""
    if len(sides) == 4:
        if sides[1] in _USUAL_CHANNELS:
            return "NCHW"
        return "NHWC" if sides[3] in _USUAL_CHANNELS else None
    if sides[2] in _USUAL_CHANNELS:
        return "HWC"
    return "CHW" if sides[0] == 3 else "NHW"


def as_maps(shape: Sequence[int], letters: str) -> tuple[int, int, int, int]:
    """A tensor's (images, height, width, maps).

    `letters` name the axes of a 4-D tensor. At any other rank, the first axis is the batch. A 2-D tensor gives maps
    of 1x1, and in any other the last two axes are a map's rows and columns.
    """
    if len(shape) == 4:
        images, height, width, count = (shape[letters.index(letter)] for letter in "NHWC")
        return images, height, width, count
    if len(shape) < 3:
        return math.prod(shape[:-1]), 1, 1, math.prod(shape[-1:])
    return shape[0], shape[-2], shape[-1], math.prod(shape[1:-2])
