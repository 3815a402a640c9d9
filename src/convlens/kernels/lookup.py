"""From what a user wrote for KERNEL to weights."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convlens.kernels.catalogue import from_catalogue, nearest_name
from convlens.kernels.files import is_npy, read_file
from convlens.kernels.learned import learned_kernel
from convlens.kernels.named import NamedKernel
from convlens.kernels.text.brackets import opens_brackets
from convlens.kernels.text.cells import quoted
from convlens.kernels.text.reading import read_text
from convlens.kernels.weights import as_weights, in_order, stored_axes
from convlens.networks.weight_files import MODEL_SUFFIXES, PICKLE_SUFFIXES, format_of
from convlens.unicode import plain_signs

KernelLike = str | os.PathLike[str] | NamedKernel | ArrayLike

_LIKE_A_PATH = re.compile(r".*\.[A-Za-z]\w{1,11}|(?=\S*[/\\][A-Za-z_]).*")
_LIKE_A_MODEL = re.compile(f"(.*?(?:{'|'.join(map(re.escape, MODEL_SUFFIXES + PICKLE_SUFFIXES))})):.*", re.IGNORECASE)
_LONGEST_PATH = 4096
_LIKE_A_NAME = re.compile(r"([^\W\d][\w -]{0,40}?)\s*(?:[:(].*| \w+=.*| [\d.]+)?")


def kernel(text_or_path: KernelLike, order: str | None = None) -> NDArray[np.float64]:
    """The weights that a catalogue name, a typed matrix or a file gives, tried in that order.

    Parameters
    ----------
    text_or_path
        `"sobel"`, `"gaussian:sigma=2"`, `"-1 0 1; -2 0 2; -1 0 1"`, or the name of a `.npy`, CSV or text
        file. A `Path` is always a file. `"model.safetensors:conv1.weight"` is a tensor in a `.safetensors`,
        `.npz` or `.onnx` file. An array of weights is taken too.
    order
        The four axes of such a tensor, an array or a `.npy` file: "FCHW" (filters, channels, rows, columns) for
        PyTorch, "HWCF" for Keras. By default a file's tensor is FCHW, and an array FHWC, as `conv` takes it.

    Returns
    -------
    A new float64 array: (kh, kw), or (F, kh, kw) for a bank, or (F, kh, kw, C) for a model's bank over several
    channels. Weights are never normalised.

    Examples
    --------
    >>> kernel("[1 2 1] / 4")
    array([[0.25, 0.5 , 0.25]])
    """
    return named_kernel(text_or_path, order).weights


def named_kernel(source: KernelLike, order: str | None = None) -> NamedKernel:
    """As `kernel`, with a label for each map."""
    stored_axes(order)  # a wrong one is refused, whatever the source
    if isinstance(source, NamedKernel):
        return source
    if isinstance(source, os.PathLike):
        return _from_file(os.fspath(source), order)
    if not isinstance(source, str):
        return NamedKernel("kernel", in_order(source, order or "FHWC"))
    if found := from_catalogue(source):
        return found
    try:
        return NamedKernel("typed kernel", as_weights(read_text(source)))
    except ValueError as error:
        if not os.path.exists(os.path.expanduser(source)) and not model_and_tensor(source):
            raise _likeliest_error(source.strip(), error) from None
    return _from_file(os.path.expanduser(source), order)


def model_and_tensor(text: str) -> tuple[Path, str] | None:
    """The parts of "FILE:TENSOR". Both may hold colons, so the file is the longest start that names one."""
    if len(text) > _LONGEST_PATH or os.path.exists(text := os.path.expanduser(text)):
        return None
    colons = reversed([colon.start() for colon in re.finditer("[:\uff1a]", text)])
    return next(((Path(text[:at]), text[at + 1 :]) for at in colons if os.path.isfile(text[:at])), None)


def has_stored_axes(text: str) -> bool:
    """Whether `text` names a model's tensor or a `.npy` file, which an order applies to."""
    path = os.path.expanduser(text)
    return model_and_tensor(text) is not None or (os.path.isfile(path) and is_npy(Path(path)))


def _from_file(text: str, order: str | None) -> NamedKernel:
    path, tensor = model_and_tensor(text) or (Path(text), None)
    if tensor is not None or (path.is_file() and format_of(path)):  # a pipe can be read only once
        return learned_kernel(path, tensor, order, external_data=True)
    return NamedKernel(path.name, read_file(path, order))


def _likeliest_error(text: str, as_matrix: ValueError) -> Exception:
    """Text that is no name, matrix or file gets the message for the one that it most resembles."""
    if model := _LIKE_A_MODEL.fullmatch(text[:_LONGEST_PATH]):
        return FileNotFoundError(f"{model[1]}: no such model file")
    is_matrix = opens_brackets(text) or re.search(r"\d -?\d.* -?\d", text[:200])
    if not is_matrix and _LIKE_A_PATH.fullmatch(text):
        return FileNotFoundError(f"{text}: no such kernel file")
    if not is_matrix and (name := _LIKE_A_NAME.fullmatch(plain_signs(text))):
        nearest = nearest_name(name[1])
        if nearest == name[1].lower():
            return ValueError(f"{quoted(text)}: a kernel's parameters follow a colon, as in gaussian:sigma=2")
        hint = f"did you mean {nearest!r}? " if nearest else ""
        return ValueError(f"no kernel or file is named {quoted(name[1])}; {hint}`convlens kernels` lists the names")
    return ValueError(f"kernel {quoted(text)}: {as_matrix}")
