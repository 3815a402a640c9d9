"""ONNX models: their weights, their layers, and what a layer makes of a picture.

Only this package imports `onnx` and `onnxruntime`, so importing it asks for the extra.
"""

from convlens.extras import require_extra

require_extra("onnx", "an ONNX model")
