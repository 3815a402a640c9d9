"""MNIST's file format, gzipped or not."""

from __future__ import annotations

import gzip
import math
import re
import zlib
from pathlib import Path

import numpy as np

from convlens.plan.problem import Array

MOST_BYTES = 1 << 30
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = r"[^.].*(\bidx\d?|\bidx\d-\w+|ubyte)( \(\d+\))?(\.gz)?"
_GZIP = b"\x1f\x8b"


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _is_header(start: bytes) -> bool:
    return len(start) == 4 and start[:2] == b"\0\0" and start[2] in _TYPES and 1 <= start[3] <= 4


def may_be_idx(path: Path) -> bool:
    """No picture is gzipped as a whole, so such a file counts too."""
    return path.is_file() and ((start := _start(path)).startswith(_GZIP) or _is_header(start))


def _read(path: Path, axes: int, what: str) -> Array:
    try:
        with gzip.open(path) if _start(path).startswith(_GZIP) else path.open("rb") as file:
            if not _is_header(start := file.read(4)):
                raise ValueError(f"{path}: is no IDX file")
            if start[3] != axes:
                raise ValueError(f"{path}: holds no {what}, which have {axes} axes; it has {start[3]}")
            shape = [int.from_bytes(file.read(4), "big") for _ in range(axes)]
            dtype = np.dtype(_TYPES[start[2]])
            size = math.prod(shape) * dtype.itemsize
            if not 0 < size <= MOST_BYTES:
                raise ValueError(f"{path}: declares {size:,} bytes of {what}; 1 to {MOST_BYTES:,} can be read")
            content = file.read(size + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path}: is damaged or cut short ({error})") from None
    if len(content) != size:
        raise ValueError(f"{path}: is {'cut short' if len(content) < size else 'longer than its header says'}")
    return np.frombuffer(content, dtype).reshape(shape)


def read_images(path: Path) -> Array:
    """Values from 0 to 255 have white at 255, in whatever type they are stored."""
    images = _read(path, 3, "images")
    is_widened = images.itemsize > 1 and images.min() >= 0 and 1 < images.max() <= 255
    return np.divide(images, 255, dtype=np.float32) if is_widened else images


def read_labels(path: Path, images: int) -> Array:
    labels = _read(path, 1, "labels")
    if len(labels) != images:
        raise ValueError(f"{path}: holds {len(labels)} labels for {images} images")
    if not (np.isfinite(labels).all() and (labels == labels.round()).all()):
        raise ValueError(f"{path}: holds labels that are not whole numbers")
    return labels.astype(np.int64)


def training_files(folder: Path) -> tuple[Path, Path] | None:
    """The images and labels to train on, if `folder` holds IDX files. Files named as tests are never opened."""
    named = [path for path in sorted(folder.iterdir()) if re.fullmatch(_NAME, path.name.lower())]
    if not (files := [path for path in named if path.is_file()]):
        return None
    found = list[Path]()
    for what in ("images", "labels"):
        fitting = [path for path in files if what[:-1] in path.name.lower()]
        chosen = [path for path in fitting if "train" in path.name.lower()]
        chosen = chosen or [path for path in fitting if not re.search("t10k|test|val", path.name.lower())]
        # A file often lies beside its own gzipped form, or under a second spelling.
        distinct = {re.sub(r"\.gz$|[-._]", "", path.name.lower()): path for path in reversed(chosen)}
        if len(distinct) != 1:
            held = " and ".join(path.name for path in distinct.values()) or "none"
            raise ValueError(f"{folder}: needs one file of training {what}, such as train-{what}-idx; it has {held}")
        found += distinct.values()
    return found[0], found[1]
