"""A model's file: its tensors as kernels, and its layers if it is an ONNX model or `convlens train` wrote it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from convlens.kernels import NamedKernel
from convlens.kernels.learned import DEFAULT_ORDER, TensorInfo, banks_in, learned_kernel
from convlens.networks.shipped import model_path, shipped_file
from convlens.networks.weight_files import format_of
from convlens.web.fields import FieldError
from convlens.web.orders import ORDERS, plausible_orders
from convlens.web.trained import bounded_network, description_in
from convlens.web.uploads import Upload, file_key
from convlens.workflows.models import OnnxFile, open_model

if TYPE_CHECKING:
    from convlens import learn


class UploadedModel:
    """A model's file, which is kept on disk. `source` is how a command would name it.

    Weights in other files are read only with `external_data`, which is for the file that the command line names.
    """

    def __init__(self, upload: Upload, source: str, *, external_data: bool = False) -> None:
        self.upload, self.source, self._external_data = upload, source, external_data
        with upload.field_errors("model"):
            self._description = description_in(upload.path)
        self.kind: Literal["trained", "onnx", "weights"] = "weights"
        if self._description is not None:
            self.kind = "trained"
        elif format_of(upload.path) == "onnx":
            self.kind = "onnx"
        self._tensors: dict[str, list[TensorInfo]] = {}
        self._last: tuple[tuple[str, str], NamedKernel] | None = None

    @classmethod
    def shipped(cls, name: str) -> UploadedModel:
        path = shipped_file(name)
        assert path is not None
        return cls(Upload(path, path.stem, path.stem), path.stem)

    @classmethod
    def named(cls, path: Path) -> UploadedModel:
        """The command line's. It has the key of an upload, so that its address opens when the file is dropped in."""
        if model_path(path) != path:
            return cls.shipped(path.name)
        return cls(Upload(path, path.name, file_key(path)), str(path.absolute()), external_data=True)

    @cached_property
    def network(self) -> learn.Model:
        with self.upload.field_errors("model"):
            if self._description is None:
                raise ValueError(f"{self.upload.name}: holds weights but no layers; Maps shows its kernels")
            return bounded_network(self.upload.path, self._description)

    @cached_property
    def graph(self) -> OnnxFile:
        with self.upload.field_errors("model"):
            opened = open_model(self.upload.path, external_data=self._external_data) if self.kind == "onnx" else None
            if not isinstance(opened, OnnxFile):
                raise ValueError(f"{self.upload.name}: is no ONNX model")
            if not opened.layers:
                raise ValueError(f"{self.upload.name}: has no layer that works on its input")
        return opened

    @cached_property
    def orders(self) -> list[str]:
        """The orders in which the file reads as a network's kernels. Only bare weights leave that open."""
        if self.kind != "weights":
            return [""]
        fitting = [order for order in ORDERS if self.tensors(order)]
        if DEFAULT_ORDER in fitting and self.tensors(DEFAULT_ORDER) == self.tensors(""):
            fitting.remove(DEFAULT_ORDER)
        with self.upload.field_errors("model"):
            banks = [shape for shape in open_model(self.upload.path).kernels.values() if len(shape) == 4]
        return plausible_orders(banks, fitting) or [""]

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

    def first_settings(self) -> dict[str, str]:
        """The page's settings for this model, with the first tensor that fits a picture."""
        settings = {"model": self.upload.key, "model-name": self.upload.name}
        for order in self.orders:
            if tensors := self.tensors(order):
                return settings | {"order": order, "tensor": tensors[0].name}
        if self.kind == "trained" or (self.kind == "onnx" and self.graph):
            return settings | {"order": "", "tensor": "", "view": "network"}
        raise FieldError("model", f"{self.upload.name}: no tensor holds kernels over 1 or 3 channels, as a picture has")

    def kernel(self, tensor: str, order: str) -> NamedKernel:
        if self._last is None or self._last[0] != (tensor, order):
            with self.upload.field_errors("model"):
                kernel = learned_kernel(self.upload.path, tensor, order or None, external_data=self._external_data)
            self._last = (tensor, order), kernel
        return self._last[1]
