"""Explicit padding for dilated `SAME_*` layers. ONNX Runtime pads such a pool as if it were not dilated, against
the standard, and refuses such a convolution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import get_attribute_value, make_node

from convlens.geometry import Axis
from convlens.networks.onnx.axes import WINDOWED

_PADS_AS_INPUT = 11  # the opset from which Pad takes its pads so


def same_axis(size: int, taps: int, stride: int, dilation: int, rule: bytes) -> Axis:
    """The axis under `SAME_UPPER`, or under `SAME_LOWER`, which puts an odd cell first."""
    axis = Axis.padded(size, taps, stride, dilation, "same")
    return axis._replace(before=axis.after, after=axis.before) if rule == b"SAME_LOWER" else axis


def make_explicit(model: onnx.ModelProto, values_of: Callable[[Sequence[str]], list[Any]]) -> None:
    """Rewrite those layers in place, first to last. `values_of` runs the model, as it then is, up to some tensors."""
    nodes = model.graph.node
    opset = next((each.version for each in model.opset_import if not each.domain), 0)
    for output in [node.output[0] for node in nodes if _is_dilated_same(node)]:
        place = next(place for place, node in enumerate(nodes) if output in node.output)
        node, given = nodes[place], _attributes(nodes[place])
        if "kernel_shape" in given:
            (values,), window = values_of(node.input[:1]), given["kernel_shape"]
        else:
            values, weights = values_of([node.input[0], node.input[3 if node.op_type == "QLinearConv" else 1]])
            window = weights.shape[2:]
        strides, rule = given.get("strides", [1] * len(window)), given.pop("auto_pad")
        if min(strides, default=0) < 1 or not len(window) == len(strides) == len(given["dilations"]) == values.ndim - 2:
            continue  # the runtime names the fault
        sides = zip(values.shape[2:], window, strides, given["dilations"], strict=True)
        axes = [same_axis(size, taps, stride, dilation, rule) for size, taps, stride, dilation in sides]
        given = {name: value for name, value in given.items() if name not in ("pads", "ceil_mode")}
        if node.op_type.endswith("Pool"):
            rewritten = _padded_pool(node, given, values, axes, opset)
        else:
            pads = [axis.before for axis in axes] + [axis.after for axis in axes]
            rewritten = [make_node(node.op_type, node.input, node.output, node.name, pads=pads, **given)]
        del nodes[place]
        for each in reversed(rewritten):
            nodes.insert(place, each)


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: get_attribute_value(each) for each in node.attribute}


def _is_dilated_same(node: onnx.NodeProto) -> bool:
    given = _attributes(node) if node.op_type in WINDOWED and not node.domain else {}
    return bool(given.get("auto_pad", b"").startswith(b"SAME") and max(given.get("dilations") or [1]) > 1)


def _padded_pool(
    node: onnx.NodeProto, given: dict[str, Any], values: NDArray[Any], axes: list[Axis], opset: int
) -> list[onnx.NodeProto]:
    """A Pad and a pool without padding: the runtime takes no pads as wide as the undilated window."""
    if any(node.output[1:]):
        raise ValueError("a dilated SAME pool that also gives its indices cannot be run; export it with explicit pads")
    output, fill = node.output[0], 0.0
    if node.op_type == "MaxPool":
        fill = -np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).min
    pads = [0, 0, *(axis.before for axis in axes), 0, 0, *(axis.after for axis in axes)]
    padded, cells, value, mask, pooled, share = (
        f"{output}/same/{part}" for part in ("padded", "pads", "fill", "mask", "pooled", "share")
    )
    if opset < _PADS_AS_INPUT:
        nodes = [make_node("Pad", node.input[:1], [padded], pads=pads, value=float(fill))]
    else:
        nodes = [_constant(cells, np.array(pads, np.int64)), _constant(value, np.array(fill, values.dtype))]
        nodes.append(make_node("Pad", [node.input[0], cells, value], [padded]))
    if node.op_type != "AveragePool" or given.get("count_include_pad"):
        return [*nodes, make_node(node.op_type, [padded], [output], node.name, **given)]
    # The mean is of the picture's cells alone, so it is divided by their share of the window.
    inside = np.pad(np.ones(values.shape[2:], values.dtype), [(axis.before, axis.after) for axis in axes])
    return [
        *nodes,
        _constant(mask, inside[np.newaxis, np.newaxis]),
        make_node("AveragePool", [padded], [pooled], node.name, **given),
        make_node("AveragePool", [mask], [share], **given),
        make_node("Div", [pooled, share], [output]),
    ]


def _constant(name: str, values: NDArray[Any]) -> onnx.NodeProto:
    return make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(values))
