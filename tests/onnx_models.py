"""Small ONNX models, written in ONNX's own text form, whose nodes therefore have no names."""

import numpy as np
import pytest


def save_model(path, text, *, external=False, names=(), **weights):
    """`text` is a graph as "(inputs) => (outputs) { nodes }", and `names` are those of its first nodes."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19, "own": 1]> graph {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
    for node, name in zip(model.graph.node, names, strict=False):
        node.name = name
    onnx.save(model, str(path), "protobuf", save_as_external_data=external, location="weights.data", size_threshold=0)
    return path
