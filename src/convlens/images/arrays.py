"""An array of any number of axes as pages, and pages as one array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from convlens.images.limits import RefusedError, check_stack_size
from convlens.images.metadata.axes import Axes, AxesRequest
from convlens.images.picture import Pages, Picture, Pixels, Place, Raster, StoredArray


def check_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        raise RefusedError(f"holds {dtype} values; a picture holds integers or floats of up to 64 bits")
    if 0 in shape or len(shape) < 2:
        raise RefusedError(f"has the shape {shape}; a picture has at least one row and one column")


def pages_of(array: StoredArray, request: AxesRequest) -> Pages:
    check_array(array.shape, array.dtype)
    axes = Axes.of_array(array.shape, array.declared, request)
    dtype = array.dtype.newbyteorder("=")
    if request.whole:
        check_stack_size(math.prod(array.shape))
    sample = replace(_bare(np.zeros((1, 1, *axes.page_shape[2:]), dtype), axes), **array.metadata)
    if sample.planes.shape[2] < 1 + 2 * sample.rgb + sample.alpha:  # the colours are pages of their own
        sample = replace(sample, rgb=False, alpha=False)

    def picture(block: Pixels, copy: bool) -> Picture:
        return replace(sample, pixels=_as_numbers(np.array(axes.pixels_of(block), dtype, order="C", copy=copy or None)))

    def region(page: int, rows: slice, columns: slice) -> Picture:
        return picture(array.read(axes.index(page, rows, columns)), array.is_view)

    def together(pages: Sequence[int], rows: slice, columns: slice) -> list[Picture]:
        from convlens.images.page_runs import read_in_runs

        # Copies, or one page that is kept would keep its whole run.
        return [picture(each, True) for each in read_in_runs(array.read, [axes.index(n, rows, columns) for n in pages])]

    def raster(page: int) -> Raster:
        block_shape = (1, 1) if array.chunks is None else (array.chunks[axes.plane[0]], array.chunks[axes.plane[1]])
        return Raster(sample.header(*axes.page_shape[:2]), partial(region, page), block_shape, array.compressed)

    has_deep_chunks = array.chunks is not None and any(array.chunks[axis] > 1 for axis in axes.stack)
    pages = Pages(axes.total, lambda page: raster(page).whole(), raster, (axes,))
    return pages._replace(together=together) if has_deep_chunks else pages


def _bare(pixels: Pixels, axes: Axes) -> Picture:
    letters = "".join(axes.letters[axis] for axis in axes.channels)
    planar = bool(axes.channels) and max(axes.channels) < min(axes.plane)
    may_be_colours = letters == "s" or (letters == "c" and not planar)
    return Picture(_as_numbers(pixels), rgb=may_be_colours and pixels.shape[2] == 3, planar=planar)


def _as_numbers(pixels: Pixels) -> Pixels:
    return pixels * np.uint8(255) if pixels.dtype.kind == "b" else pixels


def check_alike(pages: Sequence[Picture]) -> None:
    if len({(page.pixels.shape, page.pixels.dtype) for page in pages}) > 1:
        raise RefusedError("one array cannot hold pages of different shapes or types")


def check_one_meaning(pages: Sequence[Picture]) -> None:
    """`check_alike` for a format that has one no-data value and one calibration."""
    check_alike(pages)
    if len({(repr(page.nodata), page.calibration) for page in pages}) > 1:
        raise RefusedError("one array cannot hold pages with different no-data values or calibrations")


def spans_of(index: Sequence[int | slice], shape: Sequence[int]) -> list[range]:
    """What `index` picks along each axis."""
    return [
        range(size)[at] if isinstance(at, slice) else range(at, at + 1) for at, size in zip(index, shape, strict=True)
    ]


class FlatArray:
    """An array in C order from the file's position on, which takes pieces of pages in any order.

    It is written and not mapped: under a map, a full disk would end the process without a word.
    """

    def __init__(self, file: BinaryIO, axes: Axes, dtype: np.dtype[Any]) -> None:
        self._file, self._axes, self._start = file, axes, file.tell()
        self._dtype = dtype  # a piece that has come through pickle has lost its byte order

    def put(self, piece: tuple[int, Place, Pixels]) -> None:
        (page, place, pixels), shape = piece, self._axes.shape
        index = self._axes.index(page, *place.window(Picture(pixels)))
        spans = spans_of(index, shape)
        block = np.ascontiguousarray(self._axes.block_of(pixels), self._dtype).reshape([len(span) for span in spans])
        # One write takes all that lies in one run of the file: from the last axis that the block does not fill.
        outer = max((axis for axis, size in enumerate(shape) if block.shape[axis] < size), default=0)
        steps = [math.prod(shape[axis + 1 :]) * pixels.itemsize for axis in range(len(shape))]
        corner = self._start + sum(span.start * step for span, step in zip(spans, steps, strict=True))
        for run in np.ndindex(block.shape[:outer]):
            self._file.seek(corner + sum(n * step for n, step in zip(run, steps, strict=False)))
            self._file.write(block[run].data)
