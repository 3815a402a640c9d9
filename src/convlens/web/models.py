"""Uploaded models, whose tensors are offered as kernels."""

from __future__ import annotations

from convlens.kernels import NamedKernel
from convlens.kernels.learned import TensorInfo, banks_in, learned_kernel
from convlens.web.shelf import Upload

# The orders of a tensor's axes that the page offers. Without one, a tensor that looks like Keras's is queried.
ORDERS = {"": "As PyTorch and ONNX", "HWCF": "Keras: kh, kw, C, F", "FHWC": "F, kh, kw, C", "FCHW": "F, C, kh, kw"}


class Model:
    """A model's file, which is kept on disk. No other file is read for it."""

    def __init__(self, upload: Upload) -> None:
        self.upload = upload
        with upload.blaming("model"):
            self.tensors = {order: _first_layers_first(banks_in(upload.path, order or None)) for order in ORDERS}
            if not any(self.tensors.values()):
                raise ValueError(f"{upload.name}: no tensor holds kernels over 1 or 3 channels, as a picture has")
        self._last: tuple[tuple[str, str], NamedKernel] | None = None

    def kernel(self, tensor: str, order: str) -> NamedKernel:
        if self._last is None or self._last[0] != (tensor, order):
            with self.upload.blaming("model"):
                self._last = (tensor, order), learned_kernel(self.upload.path, tensor, order or None)
        return self._last[1]


def _first_layers_first(tensors: list[TensorInfo]) -> list[TensorInfo]:
    """Banks over colours come before the depthwise ones of deeper layers."""
    return sorted(tensors, key=lambda info: info.shape[1] != 3)
