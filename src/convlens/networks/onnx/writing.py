"""Writes an ONNX model that is one chain of nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from convlens.networks.onnx.loading import MAX_BYTES

# Of 2022, so that runtimes a few years old read the file.
OPSET, IR_VERSION = 17, 8
BATCH = "batch"  # the name of the free axis


class Chain:
    """`last` names the tensor that the next node reads."""

    def __init__(self, input: str, shape: Sequence[int]) -> None:
        self._input = helper.make_tensor_value_info(input, onnx.TensorProto.FLOAT, [BATCH, *shape])
        self._nodes, self._constants, self._names = list[onnx.NodeProto](), list[onnx.TensorProto](), {input}
        self._outputs, self.last = list[onnx.ValueInfoProto](), input

    def add(self, name: str, operator: str, *others: str | ArrayLike, first: str = "", **attributes: Any) -> str:
        """A node of `last`, or else of `first`, and then of `others`: the names of tensors, or constants."""
        name, inputs = self._unused(name), [first or self.last]
        for each, role in zip(others, ("weight", "bias", "mean", "variance"), strict=False):
            inputs.append(each if isinstance(each, str) else self._constant(f"{name}.{role}", each))
        self.last = self._unused(f"{name}.output")
        self._nodes.append(helper.make_node(operator, inputs, [self.last], name, **attributes))
        return self.last

    def _constant(self, name: str, value: ArrayLike) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        self._constants.append(numpy_helper.from_array(array, self._unused(name)))
        return self._constants[-1].name

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def output(self, name: str, shape: Sequence[int]) -> None:
        """Make `last` an output of that name."""
        self._nodes[-1].output[0] = self.last = name
        self._outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [BATCH, *shape]))

    def model_bytes(self, name: str, metadata: Mapping[str, str]) -> bytes:
        if sum(len(each.raw_data) for each in self._constants) > MAX_BYTES - (1 << 20):
            raise ValueError("its weights take over 2 GB, which is more than an ONNX file holds")
        graph = helper.make_graph(self._nodes, name or "model", [self._input], self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="convlens")
        helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())
