"""NumPy's `.npy`: an array that says nothing about its axes."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from convlens.images import arrays
from convlens.images.file_objects import mapped
from convlens.images.picture import Picture, Pixels, Place, StoredArray, TileWriter, Tiling


def read(file: BinaryIO) -> StoredArray:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    arrays.check_array(shape, dtype)
    start = file.tell()
    if file.seek(0, os.SEEK_END) < start + math.prod(shape) * dtype.itemsize:
        raise EOFError(f"it is too short for the shape {shape}")

    def part(index: tuple[Any, ...]) -> Pixels:
        return np.asarray(mapped(file, dtype, start, shape, "F" if fortran_order else "C")[index])

    return StoredArray(shape, dtype, part, is_view=True)


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    output = _output(file, first, total)
    for index, page in enumerate(chain([first], pages)):
        arrays.check_alike([first, page])
        output.put((index, Place(0, 0), page.pixels))


@contextmanager
def tile_writer(path: Path, headers: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[TileWriter]:
    arrays.check_alike(headers)
    with path.open("wb") as file:
        output = _output(file, headers[0], len(headers))
        yield TileWriter([partial(_encode, page) for page in range(len(headers))], output.put)


def _encode(page: int, place: Place, piece: Picture) -> tuple[int, Place, Pixels]:
    return page, place, np.ascontiguousarray(piece.pixels)


def _output(file: BinaryIO, first: Picture, total: int) -> arrays.FlatArray:
    axes = first.output_axes(total)
    npy.write_array_header_1_0(file, {"descr": first.pixels.dtype.str, "fortran_order": False, "shape": axes.shape})
    return arrays.FlatArray(file, axes, first.pixels.dtype)
