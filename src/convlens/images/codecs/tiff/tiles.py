"""A tiled BigTIFF whose tiles are encoded anywhere, and join the file in the order they are finished."""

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
from convlens.images.codecs.tiff.writing import write_tiled_tags
from convlens.images.picture import Picture, Pixels, Place, TileWriter, Tiling


class _Tile(NamedTuple):
    page: int
    is_mask: bool
    position: tuple[int, int, int]  # plane, row and column, counted in tiles
    data: bytes | Pixels


@contextmanager
def tile_writer(path: Path, headers: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[TileWriter]:
    tables = {}  # for each page and mask, in the file's order: its tiles' offsets and lengths
    for page, (header, tiling) in enumerate(zip(headers, tilings, strict=True)):
        counts = tuple(map(ceil_div, header.pixels.shape[:2], tiling.shape))
        tables[page, False] = np.zeros((2, header.planes.shape[2] if header.planar else 1, *counts), np.uint64)
        if header.missing is not None:
            tables[page, True] = np.zeros((2, 1, *counts), np.uint64)

    with path.open("w+b") as file:
        write_tiled_tags(file, headers, tilings)
        file.seek(0, os.SEEK_END)

        def append(tiles: list[_Tile]) -> None:
            for page, is_mask, position, data in tiles:
                tables[page, is_mask][:, *position] = file.tell(), file.write(memoryview(data))  # type: ignore[arg-type]

        yield TileWriter([partial(_encode, page, tiling) for page, tiling in enumerate(tilings)], append)

    with tifffile.TiffFile(path, mode="r+") as tiff:
        for index, (offsets, lengths) in enumerate(tables.values()):
            tags = tiff.pages[index].aspage().tags
            tags["TileOffsets"].overwrite(offsets.ravel().tolist(), dtype="Q")
            tags["TileByteCounts"].overwrite(lengths.ravel().tolist(), dtype="Q")


def _encode(page: int, tiling: Tiling, place: Place, piece: Picture) -> list[_Tile]:
    (height, width), tiles = tiling.shape, []
    planes = list(np.moveaxis(piece.planes, 2, 0)) if piece.planar else [piece.planes]
    for top, left in product(range(0, len(piece.pixels), height), range(0, piece.pixels.shape[1], width)):
        window = np.s_[top : top + height, left : left + width]
        down, across = (place.top + top) // height, (place.left + left) // width
        for index, plane in enumerate(planes):
            tile = _filled_out(plane[window], tiling)
            data: bytes | Pixels = tile
            if piece.bits:
                data = bytes(imagecodecs.packints_encode(tile, piece.bits, runlen=tile[0].size))
            elif tiling.compressed:
                data = _deflated(tile)
            tiles.append(_Tile(page, False, (index, down, across), data))
        if piece.missing is not None:
            known = np.packbits(_filled_out(~piece.missing[window], tiling), axis=1)
            tiles.append(_Tile(page, True, (0, down, across), _deflated(known)))
    return tiles


def _filled_out(part: Pixels, tiling: Tiling) -> Pixels:
    if part.shape[:2] == tiling.shape:
        return np.ascontiguousarray(part)
    tile = np.zeros(tiling.shape + part.shape[2:], part.dtype)
    tile[: len(part), : part.shape[1]] = part
    return tile


def _deflated(tile: Pixels) -> bytes:
    return bytes(imagecodecs.deflate_encode(tile.tobytes(), level=1))
