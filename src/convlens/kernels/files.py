"""A kernel saved in a file: `.npy`, or text."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
import webencodings  # type: ignore[import-untyped]
from numpy.lib import format as npy
from numpy.typing import NDArray

from convlens.kernels.limits import MAX_TEXT_BYTES, check_size
from convlens.kernels.text.reading import read_text
from convlens.kernels.weights import as_weights, in_order
from convlens.networks.weight_files import npy_header


def read_file(path: Path, order: str | None = None) -> NDArray[np.float64]:
    """The weights in the file at `path`, with `order` for the axes of a `.npy`. Errors begin with its name."""
    try:
        with path.open("rb") as file:
            start = file.read(len(npy.MAGIC_PREFIX))
            if start == npy.MAGIC_PREFIX:
                return _read_npy(file, order)
            content = start + file.read(MAX_TEXT_BYTES)
        return as_weights(read_text(_decode(content), suffix=path.suffix.lower()))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def is_picture(path: Path) -> bool:
    """By its content, or else by its name, so that the reader of pictures says what is wrong with it."""
    from convlens.images import formats, zarr_folders

    if not path.is_file():  # a pipe can be read only once
        return zarr_folders.is_zarr(path)
    with path.open("rb") as file:
        format = formats.format_of_content(file.read(formats.SIGNATURE_BYTES))
    if format is None:
        return formats.is_picture_name(path) and path.suffix.lower() != ".npy"
    # The signatures of PGM and PPM are plain text, which may as well begin a title line.
    return format is not formats.NPY and (format.module != "netpbm" or formats.is_picture_name(path))


def is_npy(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX


def _read_npy(file: BinaryIO, order: str | None) -> NDArray[np.float64]:
    """The header is checked first, so that nothing is unpickled, and no memory is taken for a file that is refused."""
    file.seek(0)
    try:
        shape, dtype, start = npy_header(file)
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise _not_npy(" ".join(str(error).split())) from None
    if dtype.hasobject or min(shape, default=0) < 0:
        raise _not_npy(f"it holds {shape} of {dtype}")
    check_size("the kernel", *shape)
    needed, held = start + math.prod(shape) * dtype.itemsize, file.seek(0, os.SEEK_END)
    if held < needed:
        raise _not_npy(f"it is cut short, at {held:,} of {needed:,} bytes")
    if len(shape) == 4 and (order := order or _declared_order(file, needed)) is None:
        raise ValueError(f"holds {shape}; give the order of these axes, as FCHW (PyTorch), HWCF (Keras) or FHWC")
    file.seek(0)
    stored = npy.read_array(file, allow_pickle=False)
    return as_weights(stored) if order is None else in_order(stored, order)


def _declared_order(file: BinaryIO, start: int) -> str | None:
    """The order of the axes, if a second array after the weights names it, as in the explorer's downloads."""
    file.seek(start)
    with suppress(ValueError, OverflowError, SyntaxError, TokenError):
        if npy_header(file)[:2] == ((), np.dtype("U4")):
            file.seek(start)
            return str(npy.read_array(file, allow_pickle=False))
    return None


def _not_npy(cause: str) -> ValueError:
    return ValueError(f"not a complete .npy array of numbers ({cause})")


def _decode(content: bytes) -> str:
    if len(content) > MAX_TEXT_BYTES:
        raise ValueError(f"over the limit of {MAX_TEXT_BYTES // 10**6} MB for text; save it as .npy")
    if not content:
        raise ValueError("the file is empty")
    # UTF-8, or what a byte-order mark says. A title in a legacy code page is garbled, and skipped anyway.
    text: str = webencodings.decode(content, "utf-8", errors="replace")[0]
    if "\0" in text:
        raise ValueError("neither text nor a .npy array nor a picture; save the weights as CSV, or with numpy.save")
    return text
