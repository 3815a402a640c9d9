"""A tiled BigTIFF whose tiles are encoded anywhere, and join the file in the order they are finished.

A long page that is thinner than a tile has uncompressed strips, in which each piece has its place from the start.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import tifffile

from convlens.geometry import ceil_div
from convlens.images import pyramids
from convlens.images.codecs.tiff.writing import (
    for_viewers,
    has_predictor,
    has_strips,
    levels_of,
    nests_levels,
    splits_channels,
    write_tiled_tags,
)
from convlens.images.picture import Picture, Pixels, Place, TileWriter, Tiling


class _Key(NamedTuple):
    """Of a table of tiles."""

    page: int
    level: int
    is_mask: bool = False


class _Tile(NamedTuple):
    key: _Key
    position: tuple[int, int, int]  # plane, row and column, counted in tiles
    data: bytes | Pixels


class _Run(NamedTuple):
    """Pixels that follow each other in a strip."""

    start: int  # in the file
    data: Pixels


@contextmanager
def tile_writer(path: Path, headers: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[TileWriter]:
    headers = list(for_viewers(iter(headers), len(headers)))
    with path.open("w+b") as file:
        write_tiled_tags(file, headers, tilings)
    first, splits = headers[0], splits_channels(headers[0])
    headers = [replace(each, planar=each.planar or splits) for each in headers]
    pages = [[each, *levels_of(each, first, len(headers))] for each in headers]
    with tifffile.TiffFile(path, is_ome=False) as tiff:
        strips = {
            key.page: [start for directory in directories for start in directory.dataoffsets]
            for key, directories in _directories(tiff, pages).items()
            if not directories[0].is_tiled
        }
    with path.open("r+b") as file:
        output = _Output(file, pages, tilings)
        encoders = [
            partial(_encode, _Key(page, 0), tiling, header.planar, strips.get(page, ()), header.pixels.shape[1])
            for page, (header, tiling) in enumerate(zip(headers, tilings, strict=True))
        ]
        yield TileWriter(encoders, output.put)
        pyramids.fill(pages, [tiling.shape for tiling in tilings], output.read, output.write)

    with tifffile.TiffFile(path, mode="r+", is_ome=False) as tiff:
        for key, directories in _directories(tiff, pages).items():
            if directories[0].is_tiled:
                offsets, lengths = output.tables[key].reshape(2, len(directories), -1)
                for plane, directory in enumerate(directories):
                    directory.tags["TileOffsets"].overwrite(offsets[plane].tolist(), dtype="Q")
                    directory.tags["TileByteCounts"].overwrite(lengths[plane].tolist(), dtype="Q")


def _directories(tiff: tifffile.TiffFile, pages: Sequence[Sequence[Picture]]) -> dict[_Key, list[Any]]:
    """The file's directories for each table: one, or one a channel where those are pages of their own."""
    first, found = pages[0][0], dict[_Key, list[Any]]()
    chain: Iterator[Any] = (tiff.pages[index].aspage() for index in range(len(tiff.pages)))
    for page, levels in enumerate(pages):
        for _ in range(levels[0].planes.shape[2] if splits_channels(first) else 1):
            for level, header in enumerate(levels):
                is_nested = level and nests_levels(first, len(pages))
                directory = found[_Key(page, 0)][-1].pages[level - 1].aspage() if is_nested else next(chain)
                found.setdefault(_Key(page, level), []).append(directory)
                if header.missing is not None:
                    found[_Key(page, level, is_mask=True)] = [next(chain)]
    return found


class _Output:
    """The open file, and where each of its tiles is."""

    def __init__(self, file: BinaryIO, pages: Sequence[Sequence[Picture]], tilings: Sequence[Tiling]) -> None:
        self._file, self._pages, self._tilings, self._lock = file, pages, tilings, threading.Lock()
        self.tables: dict[_Key, Pixels] = {}  # the offsets and the lengths
        for page, levels in enumerate(pages):
            for level, header in enumerate(levels):
                counts = tuple(map(ceil_div, header.pixels.shape[:2], tilings[page].shape))
                if level or not has_strips(header):
                    planes = header.planes.shape[2] if header.planar else 1
                    self.tables[_Key(page, level)] = np.zeros((2, planes, *counts), np.uint64)
                if header.missing is not None:
                    self.tables[_Key(page, level, is_mask=True)] = np.zeros((2, 1, *counts), np.uint64)

    def put(self, parts: list[_Tile | _Run]) -> None:
        with self._lock:
            for part in parts:
                start = self._file.seek(part.start) if isinstance(part, _Run) else self._file.seek(0, os.SEEK_END)
                length = self._file.write(memoryview(part.data))  # type: ignore[arg-type]
                if isinstance(part, _Tile):
                    self.tables[part.key][:, *part.position] = start, length

    def write(self, page: int, level: int, place: Place, piece: Picture) -> None:
        self.put(_encode(_Key(page, level), self._tilings[page], piece.planar, (), 0, place, piece))

    def read(self, page: int, level: int, rows: slice, columns: slice) -> Picture:
        """A rectangle that starts at a tile's corner."""
        header, tiling = self._pages[page][level], self._tilings[page]
        piece = header.header(rows.stop - rows.start, columns.stop - columns.start)
        piece, (height, width) = piece.through(lambda each: np.empty(each.shape, each.dtype)), tiling.shape
        for top, left in product(range(0, len(piece.pixels), height), range(0, piece.pixels.shape[1], width)):
            window = np.s_[top : top + height, left : left + width]
            position = (rows.start + top) // height, (columns.start + left) // width
            for index, plane in enumerate(_planes(piece, header.planar)):
                data, part = self._stored(_Key(page, level), index, *position), plane[window]
                if header.bits:
                    tile = imagecodecs.packints_decode(data, plane.dtype, header.bits, runlen=width * part[0, 0].size)
                else:
                    tile = np.frombuffer(imagecodecs.deflate_decode(data) if tiling.compressed else data, plane.dtype)
                tile = tile.reshape(tiling.shape + part.shape[2:])
                if tiling.compressed and has_predictor(header):
                    tile = imagecodecs.delta_decode(tile, axis=1)
                part[:] = tile[: len(part), : part.shape[1]]
            if piece.missing is not None:
                data, part = self._stored(_Key(page, level, is_mask=True), 0, *position), piece.missing[window]
                known = np.unpackbits(np.frombuffer(imagecodecs.deflate_decode(data), np.uint8))
                part[:] = known.reshape(tiling.shape)[: len(part), : part.shape[1]] == 0
        return piece

    def _stored(self, key: _Key, plane: int, row: int, column: int) -> bytes:
        start, length = self.tables[key][:, plane, row, column].tolist()
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)


def _planes(piece: Picture, planar: bool) -> list[Pixels]:
    return list(np.moveaxis(piece.planes, 2, 0)) if planar else [piece.planes]


def _encode(
    key: _Key, tiling: Tiling, planar: bool, strips: Sequence[int], columns: int, place: Place, piece: Picture
) -> list[_Tile | _Run]:
    """`strips` says where each plane starts in the file, if the page has strips; it has that many `columns`."""
    (height, width), planes = tiling.shape, _planes(piece, planar)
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
                data = _deflated(imagecodecs.delta_encode(tile, axis=1) if has_predictor(piece) else tile)
            parts.append(_Tile(key, (index, down, across), data))
        if piece.missing is not None:
            known = np.packbits(_filled_out(~piece.missing[window], tiling), axis=1)
            parts.append(_Tile(key._replace(is_mask=True), (0, down, across), _deflated(known)))
    return parts


def _filled_out(part: Pixels, tiling: Tiling) -> Pixels:
    if part.shape[:2] == tiling.shape:
        return np.ascontiguousarray(part)
    tile = np.zeros(tiling.shape + part.shape[2:], part.dtype)
    tile[: len(part), : part.shape[1]] = part
    return tile


def _deflated(tile: Pixels) -> bytes:
    return bytes(imagecodecs.deflate_encode(tile.tobytes(), level=1))
