"""The sizes, receptive fields and costs of an ONNX model's layers."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from convlens.geometry import Axis
from convlens.networks.layers import Layer, Shape
from convlens.networks.onnx.axes import POINTWISE, WINDOWED, permuted, swapped
from convlens.networks.onnx.loading import type_name
from convlens.networks.onnx.model import OnnxModel, Step
from convlens.networks.onnx.padding import same_axis
from convlens.networks.sizes import UNKNOWN, ReceptiveField, SizedLayer

Shapes = dict[str, tuple[int, ...]]

# The inputs that hold an operator's weights and biases. As in PyTorch, running statistics are no parameters.
_CONVOLUTIONS = {"Conv": (1, 2), "ConvInteger": (1, None), "QLinearConv": (3, 8), "ConvTranspose": (1, 2)}
_PRODUCTS = {"Gemm": (1, 2), "MatMul": (1, None), "MatMulInteger": (1, None), "QLinearMatMul": (3, None)}
_NORMS = {f"{kind}Normalization": (1, 2) for kind in ("Batch", "Instance", "Layer", "Group")}
_LEARNED = _CONVOLUTIONS | _PRODUCTS | _NORMS | {"PRelu": (1, None)}
_SCALES, _SHIFTS = {"Mul", "Div"}, {"Add", "Sub"}
_SETTINGS = {"Resize", "Upsample", "QuantizeLinear", "DequantizeLinear"}  # their floats are not learned


class _Field(NamedTuple):
    """A tensor's receptive field."""

    local: ReceptiveField | None  # None where each output sees the whole input
    is_transposed: bool = False  # the maps' rows run along the input's columns


def measure_model(model: OnnxModel, size: Shape) -> list[SizedLayer]:
    """A row for each node that works on the picture, in the graph's order."""
    shapes, counted = model.shapes(size), set[str]()
    fields = {model.input.name: _Field(ReceptiveField())}
    rows = []
    for step in model.steps:
        sized = _sized(model, step, shapes, counted)
        if field := _field(model, step, sized, shapes, fields):
            fields.update(dict.fromkeys(step.node.output, field))
        seen = field.local.size if field and field.local else None
        rows.append(replace(sized, receptive_field=seen, field_is_known=field is not None))
    return rows


def _sized(model: OnnxModel, step: Step, shapes: Shapes, counted: set[str]) -> SizedLayer:
    node = step.node
    first = next((name for name in node.input if name in model.data), "")
    before, after = (
        Shape(*model.as_maps(name, shapes[name])[1:]) if name in shapes else UNKNOWN for name in (first, node.output[0])
    )
    weights, biases = (_count(name, shapes, counted) for name in _parameters(model, step, shapes))
    layer, axes = Layer(step.name, node.op_type, after.channels, groups=step.attributes.get("group", 1)), None
    if node.op_type in WINDOWED and before != UNKNOWN and (axes := _axes(step, before, shapes)):
        rows, columns = axes
        window, stride = (rows.taps, columns.taps), (rows.stride, columns.stride)
        layer = replace(layer, window=window, stride=stride, dilation=(rows.dilation, columns.dilation))
    return SizedLayer(layer, before, after, axes, weights, biases, _multiply_adds(step, before, after, shapes))


def _input(step: Step, place: int | None) -> str:
    return step.node.input[place] if place is not None and place < len(step.node.input) else ""


def _parameters(model: OnnxModel, step: Step, shapes: Shapes) -> tuple[str, str]:
    """The names of its weights and its biases, or empty ones."""
    kind = step.node.op_type
    if kind in _LEARNED:
        weights, biases = (_input(step, place) for place in _LEARNED[kind])
        return "" if weights in model.data else weights, "" if biases in model.data else biases
    if kind not in _SCALES | _SHIFTS | _SETTINGS:  # such as a class token, or an operator of a runtime's own
        floats = (
            x for x in step.node.input if x in model.constants and "float" in type_name(model.constants[x].data_type)
        )
        return next((name for name in floats if math.prod(shapes[name]) > 1), ""), ""
    # A single number is part of a formula, such as the 6 of a hard swish.
    stored = next(
        (name for name in step.node.input if name not in model.data and math.prod(shapes.get(name, ())) > 1), ""
    )
    return stored if kind in _SCALES else "", stored if kind in _SHIFTS else ""


def _count(name: str, shapes: Shapes, counted: set[str]) -> int:
    """Parameters that layers share count at the first."""
    if name not in shapes or name in counted:
        return 0
    counted.add(name)
    return math.prod(shapes[name])


def _weight_shape(step: Step, shapes: Shapes) -> tuple[int, ...]:
    return shapes.get(_input(step, _LEARNED.get(step.node.op_type, (None,))[0]), ())


def _axes(step: Step, before: Shape, shapes: Shapes) -> tuple[Axis, Axis] | None:
    given = step.attributes
    window = given.get("kernel_shape") or _weight_shape(step, shapes)[2:]
    pads, rule = given.get("pads", (0, 0, 0, 0)), given.get("auto_pad", b"")
    strides, dilations = given.get("strides", (1, 1)), given.get("dilations", (1, 1))
    if [len(each) for each in (window, strides, dilations, pads)] != [2, 2, 2, 4] or min(strides) < 1:
        return None
    if rule.startswith(b"SAME"):
        rows, columns = map(same_axis, before[:2], window, strides, dilations, (rule, rule))
    else:
        rows, columns = map(Axis, before[:2], window, strides, dilations, pads[:2], pads[2:])
    return rows, columns


def _multiply_adds(step: Step, before: Shape, after: Shape, shapes: Shapes) -> int:
    kind, weights = step.node.op_type, _weight_shape(step, shapes)
    if kind in _CONVOLUTIONS and weights:
        return math.prod(before if kind == "ConvTranspose" else after) * math.prod(weights[1:])
    if kind in _PRODUCTS and weights:
        return math.prod(after) * weights[-1 if step.attributes.get("transB") or len(weights) == 1 else -2]
    return 0


def _field(model: OnnxModel, step: Step, sized: SizedLayer, shapes: Shapes, fields: dict[str, _Field]) -> _Field | None:
    """None after an operator whose field is not computed, such as a resize. Of branches, the widest counts."""
    kind = step.node.op_type
    names = [name for name in step.node.input if name in model.data]
    sources = [fields.get(name) for name in names]
    is_dense = kind in _PRODUCTS and shapes.get(step.node.output[0], ())[:-1] == (model.input.side("N") or 1,)
    is_global = is_dense or (kind.startswith(("Global", "Reduce")) and sized.output[:2] == (1, 1))
    if is_global or any(source and source.local is None for source in sources):
        return _Field(None)
    incoming = [_input_field(model, step, name, shapes, fields) for name in names]
    known = [field.local for field in incoming if field and field.local]
    orientations = {field.is_transposed for field in incoming if field}
    # Where a map meets its own transpose, an output sees two windows that lie far apart.
    if len(known) < len(names) or len(orientations) != 1:
        return None
    (is_transposed,) = orientations
    height, width = map(max, zip(*(field.size for field in known), strict=True))
    # A branch that is broadcast does not set the jump.
    areas = [math.prod(model.as_maps(name, shapes.get(name, ()))[1:3]) for name in names]
    joined = ReceptiveField((height, width), known[areas.index(max(areas))].jump)
    if sized.axes is None:
        return _Field(joined, is_transposed) if _is_local(model, step, sized) else None
    return _Field(joined.after(*(sized.axes[::-1] if is_transposed else sized.axes)), is_transposed)


def _input_field(model: OnnxModel, step: Step, name: str, shapes: Shapes, fields: dict[str, _Field]) -> _Field | None:
    """The field of the input `name`, on the output's axes. None if a spatial axis changes places with another kind."""
    field = fields.get(name)
    if field is None or len(shapes.get(name, "NCHW")) != 4:
        return None if step.node.op_type == "Transpose" else field
    letters, wanted = permuted(step.node, model.letters_of(name)), model.letters_of(step.node.output[0])
    if letters == swapped(wanted):
        return field._replace(is_transposed=not field.is_transposed)
    return field if letters == wanted else None


def _is_local(model: OnnxModel, step: Step, sized: SizedLayer) -> bool:
    """Whether a node without a window leaves the field as it is."""
    match step.node.op_type:
        case "Concat":
            return sized.output[:2] == sized.input[:2]
        case "Pad":  # the field includes padding
            return sized.output.channels == sized.input.channels and step.attributes.get("mode") != b"wrap"
        case "LRN":  # it sums along the second axis
            return model.letters_of(step.node.output[0])[1] == "C"
        case "BatchNormalization":
            return not step.attributes.get("training_mode")
    return step.node.op_type in POINTWISE or step.node.op_type == "Transpose"
