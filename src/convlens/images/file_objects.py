"""Open files in place of paths: pipes, buffers, members of archives."""

from __future__ import annotations

import io
import os
import stat
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

Source: TypeAlias = str | os.PathLike[str] | BinaryIO


def is_path(given: object) -> bool:
    return isinstance(given, str | bytes | os.PathLike)


def name_of(given: Any) -> str:
    """What a message calls a path or a file object."""
    name = given if is_path(given) else getattr(given, "name", None)
    return os.fsdecode(name) if name and is_path(name) else "the file object"


def check_binary(file: Any, method: str) -> None:
    if not callable(getattr(file, method, None)):
        raise TypeError(f"path must be a file name or a binary file object, not {type(file).__name__}")
    if isinstance(file, io.TextIOBase):
        raise TypeError(f'{name_of(file)}: is open as text; open it with "{method[0]}b", or pass its .buffer')


def is_on_disk(file: Any) -> bool:
    """Whether the file's descriptor holds the very bytes that it reads, unlike that of `gzip.open`."""
    raw = file.raw if isinstance(file, io.BufferedReader | io.BufferedRandom | io.BufferedWriter) else file
    return isinstance(raw, io.FileIO) and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


def path_of(file: Any) -> str | None:
    """Where to look for the files that accompany an open one."""
    return name_of(file) if is_on_disk(file) and is_path(file.name) else None


def mapped(file: BinaryIO, dtype: np.dtype[Any], start: int, shape: tuple[int, ...], order: Any = "C") -> NDArray[Any]:
    """A view of the array at `start`. Keep it for one read only, or its pages add up in the process's memory."""
    if isinstance(file, io.BytesIO):
        return np.ndarray(shape, dtype, file.getvalue(), start, order=order)
    return np.asarray(np.memmap(file, dtype, "r", start, shape, order))


def first_bytes(file: BinaryIO, count: int) -> bytes:
    """A pipe may give fewer at a time."""
    start = b""
    while len(start) < count and (more := file.read(count - len(start))):
        start += more
    return start


def rewound(file: BinaryIO, start: bytes) -> BinaryIO:
    """A seekable file of `start`, which has just been read from `file`, and of the rest."""
    if is_on_disk(file) and file.tell() == len(start):
        file.seek(0)
        return file
    copy = io.BytesIO()
    copy.write(start)
    while more := file.read(1 << 20):
        copy.write(more)
    copy.seek(0)
    return copy


def write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered file may take only a part at a time."""
    if not isinstance(file, io.RawIOBase):
        file.write(data)
        return
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
