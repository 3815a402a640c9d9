"""From what a user wrote for KERNEL to weights."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convlens.kernels.brackets import opens_brackets
from convlens.kernels.catalogue import from_catalogue, nearest_name
from convlens.kernels.cells import quoted
from convlens.kernels.files import read_file
from convlens.kernels.named import NamedKernel
from convlens.kernels.text import read_text
from convlens.kernels.weights import as_weights

KernelLike = str | os.PathLike[str] | NamedKernel | ArrayLike

_LIKE_A_PATH = re.compile(r".*\.[A-Za-z]\w{1,11}|(?=\S*[/\\][A-Za-z_]).*")
_LIKE_A_NAME = re.compile(r"([^\W\d][\w -]{0,40}?)\s*(?:[:(].*| \w+=.*| [\d.]+)?")


def kernel(text_or_path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """The weights that a catalogue name, a typed matrix or a file gives, tried in that order.

    Parameters
    ----------
    text_or_path
        `"sobel"`, `"gaussian:sigma=2"`, `"-1 0 1; -2 0 2; -1 0 1"`, or the name of a `.npy`, CSV or text
        file. A `Path` is always a file.

    Returns
    -------
    A new float64 array: (kh, kw), or (F, kh, kw) for a bank. Weights are never normalised.

    Examples
    --------
    >>> kernel("[1 2 1] / 4")
    array([[0.25, 0.5 , 0.25]])
    """
    return named_kernel(text_or_path).weights


def named_kernel(source: KernelLike) -> NamedKernel:
    """As `kernel`, with a label for each map. An array of weights is taken too."""
    if isinstance(source, NamedKernel):
        return source
    if isinstance(source, os.PathLike):
        return _from_file(Path(source))
    if not isinstance(source, str):
        return NamedKernel("kernel", as_weights(source))
    if found := from_catalogue(source):
        return found
    try:
        return NamedKernel("typed kernel", as_weights(read_text(source)))
    except ValueError as error:
        if not os.path.exists(os.path.expanduser(source)):
            raise _likeliest_error(source.strip(), error) from None
    return _from_file(Path(source).expanduser())


def _from_file(path: Path) -> NamedKernel:
    return NamedKernel(path.name, read_file(path))


def _likeliest_error(text: str, as_matrix: ValueError) -> Exception:
    """Text that is no name, matrix or file gets the message for the one that it most resembles."""
    is_matrix = opens_brackets(text) or re.search(r"\d -?\d.* -?\d", text[:200])
    if not is_matrix and _LIKE_A_PATH.fullmatch(text):
        return FileNotFoundError(f"{text}: no such kernel file")
    if not is_matrix and (name := _LIKE_A_NAME.fullmatch(text)):
        nearest = nearest_name(name[1])
        if nearest == name[1].lower():
            return ValueError(f"{quoted(text)}: a kernel's parameters follow a colon, as in gaussian:sigma=2")
        hint = f"did you mean {nearest!r}? " if nearest else ""
        return ValueError(f"no kernel or file is named {quoted(name[1])}; {hint}`convlens kernels` lists the names")
    return ValueError(f"kernel {quoted(text)}: {as_matrix}")
