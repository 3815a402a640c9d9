"""From what a user wrote for KERNEL to weights."""

from __future__ import annotations

import os

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.catalogue import from_catalogue
from convlens.kernels.named import NamedKernel
from convlens.kernels.text import read_text


def kernel(text_or_path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """The weights that a catalogue name or a typed matrix gives: float64 (kh, kw) or (F, kh, kw)."""
    return named_kernel(text_or_path).weights


def named_kernel(text_or_path: str | os.PathLike[str]) -> NamedKernel:
    """As `kernel`, with a label for each map."""
    text = os.fspath(text_or_path)
    return from_catalogue(text) or NamedKernel("typed kernel", read_text(text))
