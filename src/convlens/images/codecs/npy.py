"""NumPy's `.npy`: a picture (H, W) or (H, W, C), or a stack (N, H, W, C)."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from convlens.images.codecs import arrays
from convlens.images.picture import Canvas, Pages, Picture, Pixels, Place, Scene, Tiling


def read(file: BinaryIO) -> Pages:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    arrays.check_array(shape, dtype)
    stack_shape, start = shape if len(shape) == 4 else (1, *shape), file.tell()
    if os.fstat(file.fileno()).st_size < start + math.prod(shape) * dtype.itemsize:
        raise EOFError(f"it is too short for the shape {shape}")

    def region(index: int, rows: slice, columns: slice) -> Picture:
        # The map lasts for one read, or its pages would add up in the process's memory.
        stack = np.memmap(file, dtype, "r", start, stack_shape, "F" if fortran_order else "C")
        return arrays.picture_of(np.array(stack[index, rows, columns], dtype.newbyteorder("="), order="C"))

    def scene(index: int) -> Scene:
        sample = arrays.picture_of(np.zeros((1, 1, *stack_shape[3:]), dtype.newbyteorder("=")))
        return Scene(sample.outline(*stack_shape[1:3]), partial(region, index))

    return Pages(stack_shape[0], lambda index: scene(index).whole(), scene)


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    _write_header(file, first, total)
    for page in chain([first], pages):
        arrays.check_alike([first, page])
        file.write(np.ascontiguousarray(page.pixels).data)


def _write_header(file: BinaryIO, first: Picture, total: int) -> None:
    header = {"descr": first.pixels.dtype.str, "fortran_order": False, "shape": arrays.shape_of(first, total)}
    npy.write_array_header_1_0(file, header)


@contextmanager
def canvas(path: Path, outlines: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[Canvas]:
    """Written and not mapped: under a map, a full disk would end the process without a word."""
    arrays.check_alike(outlines)
    (height, width, channels), item = outlines[0].planes.shape, outlines[0].pixels.itemsize
    with path.open("wb") as file:
        _write_header(file, outlines[0], len(outlines))
        start = file.tell()

        def put(piece: tuple[int, Place, Pixels]) -> None:
            page, (top, left), pixels = piece
            # Rows of the full width follow each other, so one write takes them all.
            for row, values in enumerate(pixels[None] if pixels.shape[1] == width else pixels, page * height + top):
                file.seek(start + (row * width + left) * channels * item)
                file.write(values.data)

        yield Canvas([partial(_encode, page) for page in range(len(outlines))], put)


def _encode(page: int, place: Place, piece: Picture) -> tuple[int, Place, Pixels]:
    return page, place, np.ascontiguousarray(piece.pixels)
