"""How a result is cut up. It follows from the image and the kernel alone, so that results repeat.

A part is one task: a column of pieces, which it works down. A piece is a row of the output's tiles.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from convlens.geometry import Axis, ceil_div, round_up
from convlens.images.picture import Raster, largest_tile

LARGEST_TILE, SMALLEST_TILE = 512, 16  # TIFF's tiles are multiples of 16
# The tiles along a part's sides are decoded by its neighbours too, so parts are several tiles across.
PART_SIDE = 4096
PIECE_BYTES = 8 << 20
# A slab's first and last pages are read by its neighbours too, so it is several kernel spans deep.
SLAB_SPANS, SLAB_BLOCK_BYTES = 4, 64 << 20
_INDEX_BYTES = 8  # a halo lists its columns


class Partition(NamedTuple):
    """Sizes in outputs, apart from `band`."""

    tile: tuple[int, int]
    part: tuple[int, int]
    piece: int  # rows that are handed to the output at once
    sweep: int  # rows that are computed at once
    band: int  # rows of the input that are read at once


def partition_for(
    raster: Raster, grids: Sequence[tuple[Axis, Axis]], channels: int, *, tiled: bool = True, pages: int = 1
) -> Partition:
    """For the results of those grids, with that many `channels` in all, from that many `pages` like `raster`.

    Without `tiled`, a piece is one sweep.
    """
    rows, columns = (max(axes, key=lambda axis: axis.span) for axes in zip(*grids, strict=True))
    item = max(4, raster.header.pixels.itemsize)
    read, written = pages * raster.header.planes.shape[2] * item, channels * item  # bytes a pixel

    # Many channels make a part narrower, but never so narrow that it is mostly halo.
    side = min(PART_SIDE, 4 * PIECE_BYTES // (LARGEST_TILE * max(read, written)))
    # An image of a few rows makes it wider, or its parts would be too small to pay for their start.
    filling = PIECE_BYTES // (rows.size * max(read, written) + _INDEX_BYTES)
    width = min(ceil_div(max(side, filling, 2 * raster.block_shape[1], 2 * columns.span), columns.stride), columns.out)
    tallest, widest = largest_tile(rows.out, columns.out, LARGEST_TILE)
    tile_width = _tile_side(min(widest, 2 * width - 1))
    width = round_up(width, tile_width)
    tile_height = _tile_side(min(tallest, 2 * rows.out - 1, 2 * PIECE_BYTES // (width * written)))

    row_bytes = max(min(columns.reach(width), columns.size) * read * rows.stride, width * written)
    sweep = max(PIECE_BYTES // row_bytes, ceil_div(2 * rows.span, rows.stride))
    piece = max(sweep // tile_height, 1) * tile_height if tiled else sweep
    if piece < 2 * sweep:
        sweep = piece

    # A part is about as many pixels whatever its width, so that its result can travel in one message.
    height = max(side * side // (width * columns.stride), 4 * raster.block_shape[0], 4 * rows.span)
    height = round_up(ceil_div(height, rows.stride), piece)
    band = round_up(ceil_div(min(sweep * rows.stride, rows.reach(sweep)), 4), raster.block_shape[0])
    return Partition((tile_height, tile_width), (height, width), piece, sweep, band)


def depth_for(raster: Raster, window: Axis) -> int:
    """The output pages in a slab. Large strips make it thinner, since one of each page is held whole."""
    block = math.prod(raster.block_shape) * raster.header.planes[0, 0].nbytes
    pages = min((SLAB_SPANS + 1) * window.span, SLAB_BLOCK_BYTES // block)
    return max(1, (pages - window.span) // window.stride + 1)


def _tile_side(most: int) -> int:
    """The largest power of two up to `most`, or the smallest tile."""
    return 1 << max(most, SMALLEST_TILE).bit_length() - 1
