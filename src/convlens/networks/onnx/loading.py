"""An ONNX file, and the weights that it holds or keeps in files beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import external_data_helper, numpy_helper

MAX_BYTES = 2**31 - 1  # the most that a protobuf message holds
_CONVERSIONS = {"Identity", "Cast", "QuantizeLinear", "DequantizeLinear"}


def load(path: Path) -> onnx.ModelProto:
    """The model at `path`. No other file is read."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("not an ONNX model, which holds at most 2 GB")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise ValueError("not a complete ONNX model") from None
    if not model.HasField("graph"):
        raise ValueError("not an ONNX model: it holds no graph")
    return model


def check_nodes(model: onnx.ModelProto) -> None:
    """Refuse a layer without the inputs and attributes that are read here. The whole checker would open files."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version = model.ir_version
    context.opset_imports = {each.domain: each.version for each in model.opset_import}
    for node in model.graph.node:
        if node.op_type.endswith(("Conv", "ConvInteger", "ConvTranspose", "Pool", "Gemm")) and not node.domain:
            try:
                onnx.checker.check_node(node, context)
            except onnx.checker.ValidationError as error:
                raise ValueError(f"not a valid ONNX model: {' '.join(str(error).split())}") from None


def constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """The initializers and the values of Constant nodes, by name."""
    found = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.output:
            found.update((node.output[0], each.t) for each in node.attribute if each.name == "value")
    return {name: each for name, each in found.items() if isinstance(name, str)}  # a damaged name comes as bytes


def convolution_weights(graph: onnx.GraphProto) -> dict[str, str]:
    """Maps each convolution's name, and its output's, to its stored weights, looking through casts and quantisation."""
    sources, found = dict[str, str](), dict[str, str]()
    for node in graph.node:
        inputs = [sources.get(name, name) for name in node.input]
        if node.op_type in _CONVERSIONS and inputs:
            sources |= dict.fromkeys(node.output, inputs[0])
        elif node.op_type == "Conv" and len(inputs) > 1:
            found |= dict.fromkeys([*node.output, node.name], inputs[1])
    return found


def type_name(code: int) -> str:
    """NumPy's name for an ONNX element type."""
    try:
        return str(onnx.helper.tensor_dtype_to_np_dtype(code).name)
    except KeyError:
        return "unknown"


def values_of(tensor: onnx.TensorProto, folder: Path | None) -> NDArray[Any]:
    """Data in another file is read only if that lies in `folder`."""
    if external_data_helper.uses_external_data(tensor):
        embed(tensor, folder)
    return numpy_helper.to_array(tensor)


def embed(tensor: onnx.TensorProto, folder: Path | None) -> None:
    """Move an external tensor's data into it."""
    if folder is None:
        raise ValueError(
            "its weights are in another file, which is not read here; "
            "save it as one file with onnx.save(onnx.load('model.onnx'), 'whole.onnx')"
        )
    file = data_file(tensor, folder)
    if not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(folder)):
        raise ValueError(f"its weights are in {file}, which leads out of the model's folder; copy them into it")
    if not file.is_file():
        raise ValueError(f"its weights are in {file}, which is missing; keep that file with the model")
    try:
        external_data_helper.load_external_data_for_tensor(tensor, os.path.realpath(folder))
    except onnx.checker.ValidationError as error:
        raise ValueError(f"its weights in {file} cannot be read: {error}") from None
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def data_file(tensor: onnx.TensorProto, folder: Path) -> Path:
    return folder / str({entry.key: entry.value for entry in tensor.external_data}.get("location", ""))


def external_tensors(part: Any) -> Iterator[onnx.TensorProto]:
    """The external tensors anywhere in `part`: `onnx` misses sparse ones, which ONNX Runtime would then open."""
    if isinstance(part, onnx.TensorProto):
        if external_data_helper.uses_external_data(part):
            yield part
        return
    for field, value in part.ListFields():
        if field.message_type is not None and field.message_type.name != "ValueInfoProto":
            for each in [value] if isinstance(value, Message) else value:
                yield from external_tensors(each)
