"""A trained network's weights as a bank of kernels."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from convlens.errors import Argument, InputError, about
from convlens.kernels.limits import check_size
from convlens.kernels.named import NamedKernel
from convlens.kernels.weights import DEFAULT_ORDER, in_order, stored_axes
from convlens.networks.weight_files import PICKLED, TensorInfo, Tensors, open_tensors

__all__ = ["DEFAULT_ORDER", "TensorInfo", "banks_in", "learned_kernel"]

_MOST_LISTED = 8
_WIDEST_USUAL = 11  # AlexNet's kernels
_WIDEST_LISTED_MATRIX = 128  # a wider one is a dense layer's
_NUMBERS = {f"{kind}{bits}" for kind in ("float", "int", "uint") for bits in (16, 32, 64)} | {"bfloat16"}
_BYTES = {"int8", "uint8", "bool"}


def banks_in(path: str | os.PathLike[str], order: str | None = None) -> list[TensorInfo]:
    """The tensors in a `.safetensors`, `.npz` or `.onnx` file that fit a picture: those over 1 or 3 channels.

    No other file is read. Shapes are as stored, and `order` is that of `learned_kernel`.
    """
    with _opened(Path(path), external_data=False) as tensors:
        return _fitting(tensors, order)


def learned_kernel(
    path: str | os.PathLike[str], name: str | None, order: str | None = None, *, external_data: bool = False
) -> NamedKernel:
    """The tensor `name` of a `.safetensors`, `.npz` or `.onnx` file, as a bank.

    Parameters
    ----------
    name
        Without one, the error lists the tensors that fit.
    order
        The four stored axes, as the letters F (filters), C (channels), H and W. FCHW by dereason, and
        always for an ONNX convolution.
    external_data
        Whether an ONNX model's weights may be read from other files in its folder.

    Returns
    -------
    A bank whose weights are (F, kh, kw) over one channel and (F, kh, kw, C) over more, as `conv` takes them.
    A tensor of three axes is a bank in that order without the C, and one of two is a kernel as it is.
    """
    with _opened(Path(path), external_data) as tensors:
        if not name:
            raise ValueError(_choices(tensors, order, Path(path)))
        info = tensors.infos.get(name) or tensors.infos.get(tensors.aliases.get(name, f"{name}.weight"))
        if info is None:
            close = difflib.get_close_matches(name, [n for n, t in tensors.infos.items() if len(t.shape) > 1], n=1)
            hint = f"did you mean {close[0]!r}?" if close else _choices(tensors, order, Path(path))
            raise ValueError(f"holds no tensor named {name!r}; {hint}")
        if reason := _why_unusable(info, tensors.format):
            raise ValueError(f"{name} {reason}")
        if _has_other_order(info, tensors, order):
            raise InputError(
                f"{name} belongs to an ONNX convolution, which is always FCHW; leave out ", Argument("order")
            )
        if order is None and _looks_channels_last(info, tensors.format):
            raise InputError(
                f"{name} is {info.shape}, which looks like Keras's (kh, kw, C, F); give ",
                Argument("order", "HWCF"),
                " if it is, or ",
                Argument("order", "FCHW"),
                " for (F, C, kh, kw)",
            )
        check_size(name, *info.shape)
        stored = tensors.read(info.name).astype(np.float64)
        return NamedKernel(name, in_order(stored, DEFAULT_ORDER if order is None else order))


@contextmanager
def _opened(path: Path, external_data: bool) -> Iterator[Tensors]:
    with about(path), open_tensors(path, external_data=external_data) as tensors:
        yield tensors


def _has_other_order(info: TensorInfo, tensors: Tensors, order: str | None) -> bool:
    """Whether `order` contradicts an ONNX convolution that reads the tensor, which is always FCHW."""
    return stored_axes(order) != stored_axes(DEFAULT_ORDER) and info.name in tensors.aliases.values()


def _why_unusable(info: TensorInfo, format: str) -> str | None:
    """Why a tensor is no kernel, as the rest of a sentence about it."""
    if info.dtype == "object":
        return f"is {PICKLED}"
    if not 2 <= len(info.shape) <= 4 or min(info.shape) < 1:
        return f"is {info.shape}, but kernels have 2 to 4 axes, none of them empty"
    if info.dtype not in _NUMBERS and not (format == "npz" and info.dtype in _BYTES):
        return f"holds {info.dtype}, not plain weights; if the model is quantised, use its float version"
    return None


def _looks_channels_last(info: TensorInfo, format: str) -> bool:
    """Whether the shape suggests Keras's HWCF: its first two sides look like a kernel's, and its last two do not."""
    if len(info.shape) != 4 or format == "onnx":
        return False
    rows, columns, channels, filters = info.shape
    if not rows == columns <= _WIDEST_USUAL:
        return False
    if rows == 1:  # a lone kernel may well be a large square, a row or a column
        fewer, more = sorted((channels, filters))
        return 1 < fewer < more and more > _WIDEST_USUAL
    return max(channels, filters) > (_WIDEST_USUAL if channels == filters else rows)


def _fitting(tensors: Tensors, order: str | None) -> list[TensorInfo]:
    axes = stored_axes(order)
    usable = [info for info in tensors.infos.values() if not _why_unusable(info, tensors.format)]
    if layers := [info for info in usable if len(info.shape) == 4]:
        readable = (info for info in layers if order or not _looks_channels_last(info, tensors.format))
        readable = (info for info in readable if not _has_other_order(info, tensors, order))
        return [info for info in readable if info.shape[axes[3]] in (1, 3)]
    if not usable and any(info.dtype == "object" for info in tensors.infos.values()):
        raise ValueError(f"holds {PICKLED}")
    return [info for info in usable if max(info.shape[-2:]) <= _WIDEST_LISTED_MATRIX and tensors.format != "onnx"]


def _choices(tensors: Tensors, order: str | None, path: Path) -> str:
    axes, fitting = stored_axes(order), _fitting(tensors, order)
    if not fitting:
        others = (other for other in ("HWCF", "FHWC", DEFAULT_ORDER) if _fitting(tensors, other))
        hint = next((f"; some do if the order is given as {other}" for other in others), "")
        return f"no tensor holds kernels over 1 or 3 channels, as a picture has{hint}"
    fitting.sort(key=lambda info: info.shape[axes[3]] != 3 if len(info.shape) == 4 else True)
    listed = ", ".join(f"{info.name} {info.shape}" for info in fitting[:_MOST_LISTED])
    more = f" and {len(fitting) - _MOST_LISTED} more" if len(fitting) > _MOST_LISTED else ""
    return f"name a tensor, as in {path.name}:{fitting[0].name}; these fit a picture: {listed}{more}"
