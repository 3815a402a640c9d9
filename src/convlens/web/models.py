"""A model's file: its tensors as kernels, and its network if `convlens train` wrote it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from convlens.kernels import NamedKernel
from convlens.kernels.learned import DEFAULT_ORDER, TensorInfo, banks_in, learned_kernel
from convlens.web.fields import FieldError
from convlens.web.trained import bounded_network, description_in
from convlens.web.uploads import Upload

if TYPE_CHECKING:
    from convlens import learn

# The orders of a tensor's axes that the page offers. Without one, a tensor that looks like Keras's is refused.
ORDERS = {"": "As in PyTorch, ONNX", "HWCF": "HWCF, as in Keras", "FHWC": "FHWC", "FCHW": "FCHW"}


class UploadedModel:
    """A model's file, which is kept on disk. No other file is read for it. `source` is how a command would name it."""

    def __init__(self, upload: Upload, source: str) -> None:
        self.upload, self.source = upload, source
        with upload.field_errors("model"):
            self._description = description_in(upload.path)
        self._tensors: dict[str, list[TensorInfo]] = {}
        self._last: tuple[tuple[str, str], NamedKernel] | None = None

    @property
    def is_trained(self) -> bool:
        return self._description is not None

    @cached_property
    def network(self) -> learn.Model:
        with self.upload.field_errors("model"):
            if self._description is None:
                raise ValueError(f"{self.upload.name}: is no model that `convlens train` wrote; Maps shows its kernels")
            return bounded_network(self.upload.path, self._description)

    def tensors(self, order: str) -> list[TensorInfo]:
        """The tensors over 1 or 3 channels. Banks over colours come before the depthwise ones of deeper layers."""
        if order not in self._tensors:
            with self.upload.field_errors("model"):
                if order not in ORDERS:
                    raise ValueError(f"the axes must be {', '.join(filter(None, ORDERS))}, not {order[:40]!r}")
                fitting = banks_in(self.upload.path, order or None)
            channels = (order or DEFAULT_ORDER).index("C")
            self._tensors[order] = sorted(fitting, key=lambda info: info.shape[channels : channels + 1] != (3,))
        return self._tensors[order]

    def first_choice(self) -> dict[str, str]:
        for order in ORDERS:
            if tensors := self.tensors(order):
                return {"order": order, "tensor": tensors[0].name}
        if self.is_trained:
            return {"order": "", "tensor": ""}
        raise FieldError("model", f"{self.upload.name}: no tensor holds kernels over 1 or 3 channels, as a picture has")

    def kernel(self, tensor: str, order: str) -> NamedKernel:
        if self._last is None or self._last[0] != (tensor, order):
            with self.upload.field_errors("model"):
                self._last = (tensor, order), learned_kernel(self.upload.path, tensor, order or None)
        return self._last[1]
