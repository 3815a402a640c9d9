"""Cuts out the subgraph that computes some tensors, and runs it with ONNX Runtime."""

from __future__ import annotations

import functools
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

from convlens.errors import Argument, InputError
from convlens.networks.onnx import loading, padding

_LONGEST_SHAPE = 64  # a longer constant is no list of sizes or pads
_MOST_WEIGHT_BYTES = 0.95 * loading.MAX_BYTES  # leaves room for the graph itself

Feed = dict[str, NDArray[Any]]
Runner = Callable[[Feed], list[Any]]

_run_options: ContextVar[Any] = ContextVar("run options", default=None)


class RunError(InputError):
    """The runtime took the model, but not this input."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """In this thread, runs stop at their next node or turn of a loop once that long has passed."""
    import onnxruntime  # type: ignore[import-untyped]

    options = onnxruntime.RunOptions()
    timer, token = threading.Timer(seconds, setattr, (options, "terminate", True)), _run_options.set(options)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        _run_options.reset(token)


def inputs_of(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, with those that its branches and loops capture from the enclosing graph."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            yield from (name for inner in graph.node for name in inputs_of(inner))


def subgraph(model: onnx.ModelProto, tensors: Sequence[str], *, without_weights: bool = False) -> onnx.ModelProto:
    """A model with `tensors` as its outputs. `without_weights` makes them inputs, for shape inference."""
    needed, nodes = set(tensors), []
    for node in reversed(model.graph.node):
        if not needed.isdisjoint(filter(None, node.output)):
            needed.update(inputs_of(node))
            nodes.append(node)
    cut = onnx.ModelProto(
        ir_version=max(model.ir_version, 4), opset_import=model.opset_import, functions=model.functions
    )
    graph, stored = cut.graph, {tensor.name for tensor in model.graph.initializer}
    graph.name = "part"
    graph.node.extend(reversed(nodes))
    graph.input.extend(each for each in model.graph.input if each.name in needed and each.name not in stored)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    graph.sparse_initializer.extend(each for each in model.graph.sparse_initializer if each.values.name in needed)
    for tensor in model.graph.initializer:
        if without_weights and (math.prod(tensor.dims) > _LONGEST_SHAPE or tensor.external_data):
            graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        elif tensor.name in needed:
            graph.initializer.append(tensor)
    return cut


def runner(model: onnx.ModelProto, folder: Path | None, feed: Feed, tensors: Sequence[str]) -> Runner:
    """Gives the values of `tensors` for inputs of the shapes in `feed`. Later layers are neither loaded nor run."""
    cut = subgraph(model, tensors)
    if others := [each.name for each in cut.graph.input if each.name not in feed]:
        raise ValueError(
            f"that layer also needs the input {others[0]!r}; name an earlier one, which takes only a picture"
        )
    # With every weight inside the model, the runtime opens no file.
    total = 0
    for tensor in list(loading.external_tensors(cut)):
        loading.embed(tensor, folder)
        if (total := total + tensor.ByteSize()) > _MOST_WEIGHT_BYTES:
            raise ValueError("the weights up to that layer are over the limit of 2 GB; name an earlier one")
    padding.make_explicit(cut, lambda earlier: _loaded(subgraph(cut, earlier))(feed))
    return _loaded(cut)


def _loaded(model: onnx.ModelProto) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # an error is raised, and would be printed as well
    options.enable_cpu_mem_arena = False  # it pays only from the second run
    # The runtime's errors share no class below Exception.
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:
        raise ValueError(f"ONNX Runtime cannot load it: {_cause(error)}") from None
    return functools.partial(_run, session, [each.name for each in model.graph.output])


def _run(session: Any, outputs: list[str], feed: Feed) -> list[Any]:
    limited = _run_options.get()
    try:
        return list(session.run(outputs, feed, limited))
    except Exception as error:
        if limited and limited.terminate:
            raise ValueError("that layer takes too long to run; pick an earlier one") from None
        (shape,) = (batch.shape for batch in feed.values())
        raise RunError(
            f"it does not run on an input of {shape}; try another ", Argument("input_size"), f" ({_cause(error)})"
        ) from None


def _cause(error: Exception) -> str:
    """The message without the runtime's codes, source files and C++ signatures."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code returned ", "", text)
    return re.sub(r"\S+\.(?:cc|h):\d+ (?:.*? was false\. |.*?\)(?: const)? )?", "", text)
