"""A kernel saved in a file: `.npy`, or text."""

from __future__ import annotations

from pathlib import Path
from tokenize import TokenError

import numpy as np
import webencodings  # type: ignore[import-untyped]
from numpy.typing import NDArray

from convlens.kernels.limits import MAX_TEXT_BYTES
from convlens.kernels.text import read_text
from convlens.kernels.weights import as_weights


def read_file(path: Path) -> NDArray[np.float64]:
    """The weights in the file at `path`. Errors begin with its name."""
    try:
        with path.open("rb") as file:
            start = file.read(len(np.lib.format.MAGIC_PREFIX))
            if start == np.lib.format.MAGIC_PREFIX:
                return _read_npy(path)
            content = start + file.read(MAX_TEXT_BYTES)
        return as_weights(read_text(_decode(content), is_csv=path.suffix.lower() == ".csv"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_npy(path: Path) -> NDArray[np.float64]:
    try:
        # Mapping never unpickles, and allocates nothing until the size has been checked.
        stored = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"not a complete .npy array of numbers ({cause})") from None
    return as_weights(stored)


def _decode(content: bytes) -> str:
    if len(content) > MAX_TEXT_BYTES:
        raise ValueError(f"over the limit of {MAX_TEXT_BYTES // 10**6} MB for text; save it as .npy")
    if not content:
        raise ValueError("the file is empty")
    # UTF-8, or what a byte-order mark says. A title in a legacy code page is garbled, and skipped anyway.
    text: str = webencodings.decode(content, "utf-8", errors="replace")[0]
    if "\0" in text:
        raise ValueError("neither text nor a .npy array; save the weights as CSV, or with numpy.save")
    return text
