"""Resolves a KERNEL argument: a catalogue name, a typed matrix, a file or an array.

The readers of text and of files are imported on first use, so that a catalogue name needs neither.
"""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from convlens.kernels.catalogue import CATALOGUE, read_request
from convlens.kernels.limits import MAX_PATH_LENGTH
from convlens.kernels.named import NamedKernel, SingleKernel
from convlens.kernels.weights import as_weights, in_order, stored_axes
from convlens.plan.separable import Separable

if TYPE_CHECKING:
    from pathlib import Path

KernelLike = str | os.PathLike[str] | NamedKernel | ArrayLike


def kernel(text_or_path: KernelLike, order: str | None = None) -> NDArray[Any] | Separable:
    """The weights that a catalogue name, a typed matrix or a file gives, tried in that order.

    Parameters
    ----------
    text_or_path
        `"sobel"`, `"gaussian:sigma=2"`, `"-1 0 1; -2 0 2; -1 0 1"`, or the name of a `.npy`, CSV or text
        file or of a grey picture. A `Path` is always a file.
        `"model.safetensors:conv1.weight"` is a tensor in a `.safetensors`,
        `.npz` or `.onnx` file. An array of weights is taken too.
    order
        The four axes of such a tensor, an array or a `.npy` file: "FCHW" (filters, channels, rows, columns) for
        PyTorch, "HWCF" for Keras. By default a file's tensor is FCHW, and an array FHWC, as `conv` takes it.

    Returns
    -------
    A new float64 array: (kh, kw), or (F, kh, kw) for a bank, or (F, kh, kw, C) for a model's bank over several
    channels. Weights are never normalised. A catalogue name gives what its function gives, which for
    `"gaussian:sigma=1x2x2"` is a `Separable` of three axes. A stack of pictures gives (kz, kh, kw).

    Examples
    --------
    >>> kernel("[1 2 1] / 4")
    array([[0.25, 0.5 , 0.25]])
    """
    if order is not None:
        stored_axes(order)  # a wrong one is refused, whatever the source
    if isinstance(text_or_path, str) and (request := read_request(text_or_path)):
        return request.weights()
    return any_kernel(text_or_path, order).weights


def named_kernel(source: KernelLike, order: str | None = None) -> NamedKernel:
    """As `kernel`, with a label for each map. It takes only real 2-D kernels and their banks."""
    return any_kernel(source, order).named()


def any_kernel(source: KernelLike | SingleKernel, order: str | None = None) -> NamedKernel | SingleKernel:
    """As `named_kernel`, or one kernel of any number of axes."""
    if order is not None:
        stored_axes(order)
    if isinstance(source, str):
        return request.kernel() if (request := read_request(source)) else _from_matrix_or_file(source, order)
    if isinstance(source, NamedKernel | SingleKernel):
        return source
    if isinstance(source, Separable):
        return SingleKernel("this Separable" if source.ndim != 2 else "kernel", source)
    if isinstance(source, os.PathLike):
        return _from_file(os.fspath(source), order)
    return NamedKernel(
        "kernel", in_order(source, order or "FHWC"), is_bare=order is None and getattr(source, "ndim", 3) == 3
    )


def model_and_tensor(text: str) -> tuple[Path, str] | None:
    """The parts of "FILE:TENSOR". Both may hold colons, so the file is the longest start that names one."""
    if len(text) > MAX_PATH_LENGTH or os.path.exists(text := os.path.expanduser(text)):
        return None
    colons = [colon.start() for colon in re.finditer("[:\uff1a]", text)]
    if not colons or (text.partition(":")[0] in CATALOGUE and not os.path.isfile(text[: colons[0]])):
        return None  # before the import, which would slow every command down
    from convlens.networks.shipped import model_path

    models = ((model_path(text[:at]), text[at + 1 :]) for at in reversed(colons))
    return next((found for found in models if os.path.isfile(found[0])), None)


def has_stored_axes(text: str) -> bool:
    """Whether `text` names a model's tensor or a `.npy` file, which an order applies to."""
    from convlens.kernels.files import is_npy

    path = os.path.expanduser(text)
    return model_and_tensor(text) is not None or (os.path.isfile(path) and is_npy(path))


def _from_matrix_or_file(text: str, order: str | None) -> NamedKernel | SingleKernel:
    from convlens.kernels.text.reading import read_text

    try:
        return NamedKernel("typed kernel", as_weights(read_text(text)), is_bare=True)
    except ValueError as error:
        if not os.path.exists(os.path.expanduser(text)) and not model_and_tensor(text):
            from convlens.kernels.hints import likeliest_error

            raise likeliest_error(text.strip(), error) from None
    return _from_file(os.path.expanduser(text), order)


def _from_file(text: str, order: str | None) -> NamedKernel | SingleKernel:
    from pathlib import Path

    from convlens.kernels.files import is_picture, read_file
    from convlens.kernels.learned import learned_kernel
    from convlens.networks.weight_files import format_of

    path, tensor = model_and_tensor(text) or (Path(text), None)
    if tensor is not None or (path.is_file() and format_of(path)):  # a pipe can be read only once
        return learned_kernel(path, tensor, order, external_data=True)
    if is_picture(path):
        from convlens.kernels.pictures import read_picture_kernel

        return read_picture_kernel(path)
    return NamedKernel(path.name, read_file(path, order), is_bare=order is None)
