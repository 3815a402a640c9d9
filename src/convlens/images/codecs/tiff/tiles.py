"""A tiled BigTIFF whose tiles are encoded anywhere, and join the file in the order they are finished.

A page that is thinner than a tile has uncompressed strips, in which each piece has its place from the start.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import tifffile

from convlens.geometry import ceil_div
from convlens.images.codecs.tiff.writing import is_thin, write_tiled_tags
from convlens.images.picture import Picture, Pixels, Place, TileWriter, Tiling


class _Tile(NamedTuple):
    page: int  # in the file, where a mask counts as one
    position: tuple[int, int, int]  # plane, row and column, counted in tiles
    data: bytes | Pixels


class _Run(NamedTuple):
    """Pixels that follow each other in a strip."""

    start: int  # in the file
    data: Pixels


@contextmanager
def tile_writer(path: Path, headers: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[TileWriter]:
    with path.open("w+b") as file:
        write_tiled_tags(file, headers, tilings)

    tables = {}  # the offsets and lengths of the tiles, by the index of their page or mask in the file
    encoders, index = [], 0
    with tifffile.TiffFile(path, is_ome=False) as tiff:
        for header, tiling in zip(headers, tilings, strict=True):
            counts = tuple(map(ceil_div, header.pixels.shape[:2], tiling.shape))
            strips = tiff.pages[index].dataoffsets if is_thin(header) else ()
            if not strips:
                tables[index] = np.zeros((2, header.planes.shape[2] if header.planar else 1, *counts), np.uint64)
            if header.missing is not None:
                tables[index + 1] = np.zeros((2, 1, *counts), np.uint64)
            encoders.append(partial(_encode, index, tiling, strips, header.pixels.shape[1]))
            index += 1 if header.missing is None else 2

    with path.open("r+b") as output:

        def put(parts: list[_Tile | _Run]) -> None:
            for part in parts:
                start = output.seek(part.start) if isinstance(part, _Run) else output.seek(0, os.SEEK_END)
                length = output.write(memoryview(part.data))  # type: ignore[arg-type]
                if isinstance(part, _Tile):
                    tables[part.page][:, *part.position] = start, length

        yield TileWriter(encoders, put)

    with tifffile.TiffFile(path, mode="r+") as tiff:
        for index, (offsets, lengths) in tables.items():
            tags = tiff.pages[index].aspage().tags
            tags["TileOffsets"].overwrite(offsets.ravel().tolist(), dtype="Q")
            tags["TileByteCounts"].overwrite(lengths.ravel().tolist(), dtype="Q")


def _encode(
    page: int, tiling: Tiling, strips: Sequence[int], columns: int, place: Place, piece: Picture
) -> list[_Tile | _Run]:
    """`strips` says where each plane starts in the file, if the page has strips; it has that many `columns`."""
    height, width = tiling.shape
    planes = list(np.moveaxis(piece.planes, 2, 0)) if piece.planar else [piece.planes]
    parts: list[_Tile | _Run] = []
    for start, plane in zip(strips, planes, strict=False):
        for row, run in enumerate([plane] if plane.shape[1] == columns else plane):
            pixels_before = (place.top + row) * columns + place.left
            parts.append(_Run(start + pixels_before * plane[0, 0].nbytes, np.ascontiguousarray(run)))
    for top, left in product(range(0, len(piece.pixels), height), range(0, piece.pixels.shape[1], width)):
        window = np.s_[top : top + height, left : left + width]
        down, across = (place.top + top) // height, (place.left + left) // width
        for index, plane in enumerate([] if strips else planes):
            tile = _filled_out(plane[window], tiling)
            data: bytes | Pixels = tile
            if piece.bits:
                data = bytes(imagecodecs.packints_encode(tile, piece.bits, runlen=tile[0].size))
            elif tiling.compressed:
                data = _deflated(tile)
            parts.append(_Tile(page, (index, down, across), data))
        if piece.missing is not None:
            known = np.packbits(_filled_out(~piece.missing[window], tiling), axis=1)
            parts.append(_Tile(page + 1, (0, down, across), _deflated(known)))
    return parts


def _filled_out(part: Pixels, tiling: Tiling) -> Pixels:
    if part.shape[:2] == tiling.shape:
        return np.ascontiguousarray(part)
    tile = np.zeros(tiling.shape + part.shape[2:], part.dtype)
    tile[: len(part), : part.shape[1]] = part
    return tile


def _deflated(tile: Pixels) -> bytes:
    return bytes(imagecodecs.deflate_encode(tile.tobytes(), level=1))
