"""NumPy's `.npy`: a picture (H, W) or (H, W, C), or a stack (N, H, W, C)."""

import math
import os
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from convlens.images.limits import RefusedError, check_size
from convlens.images.picture import Pages, Picture


def read(file: BinaryIO) -> Pages:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        raise RefusedError(f"holds {dtype} values; a picture holds integers or floats of up to 64 bits")
    if len(shape) not in (2, 3, 4) or 0 in shape:
        raise RefusedError(f"has the shape {shape}; a picture is (H, W) or (H, W, C), a stack (N, H, W, C)")
    stack_shape = shape if len(shape) == 4 else (1, *shape)
    check_size(stack_shape[1], stack_shape[2], math.prod(stack_shape[3:]))
    if os.fstat(file.fileno()).st_size < file.tell() + math.prod(shape) * dtype.itemsize:
        raise EOFError(f"it is too short for the shape {shape}")
    stack = np.memmap(file, dtype, "r", file.tell(), stack_shape, "F" if fortran_order else "C")

    def page(index: int) -> Picture:
        pixels = np.array(stack[index], dtype.newbyteorder("="), order="C")
        if dtype.kind == "b":
            pixels = pixels * np.uint8(255)
        return Picture(pixels, rgb=pixels.shape[2:] == (3,))

    return Pages(len(stack), page)


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    shape, dtype = first.pixels.shape, first.pixels.dtype
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape if total == 1 else (total, *shape)}
    npy.write_array_header_1_0(file, header)
    for page in chain([first], pages):
        if (page.pixels.shape, page.pixels.dtype) != (shape, dtype):
            raise RefusedError("one array cannot hold pages of different shapes or types")
        file.write(np.ascontiguousarray(page.pixels).data)
