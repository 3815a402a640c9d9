"""Cuts pieces with their halos from a column of a raster, decoding each of its tiles once on the way down."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from convlens.images.picture import Pages, Picture, Raster
from convlens.ops import halos
from convlens.ops.halos import Cells


class Bands:
    """Keeps bands of `height` rows of some pages, in just the `columns` that are needed, after `prepare`."""

    def __init__(
        self, pages: Pages, numbers: Sequence[int], columns: Cells, height: int, prepare: Callable[[Picture], Picture]
    ) -> None:
        assert pages.raster is not None
        rasters = list(map(pages.raster, numbers))
        self._read = partial(pages.together, numbers) if pages.together else partial(_read_each, rasters)
        self._columns, self._height, self._prepare = columns, height, prepare
        self._tops = range(0, len(rasters[0].header.pixels), height)
        self._kept: dict[int, list[Picture]] = {}

    def keep_only(self, rows: Iterable[Cells]) -> None:
        needed = {run.start // self._height for run in halos.runs(halos.union(list(rows)), self._tops)}
        self._kept = {number: band for number, band in self._kept.items() if number in needed}

    def cut(self, rows: Cells, columns: Cells) -> list[Picture]:
        """A piece of each page, from sorted rows and columns."""
        across = halos.picker(columns, self._columns)
        pieces = _joined([self._rows(run) for run in halos.runs(rows, self._tops)], 0)
        return [piece.through(lambda values: halos.picked(values, 1, across)) for piece in pieces]

    def _rows(self, run: slice) -> list[Picture]:
        number = run.start // self._height
        top = number * self._height
        if number not in self._kept:
            rows = slice(top, min(top + self._height, self._tops.stop))
            parts = [self._read(rows, columns) for columns in halos.runs(self._columns)]
            self._kept[number] = list(map(self._prepare, _joined(parts, 1)))
        return [band.through(lambda values: values[run.start - top : run.stop - top]) for band in self._kept[number]]


def _read_each(rasters: list[Raster], rows: slice, columns: slice) -> list[Picture]:
    return [raster.read(rows, columns) for raster in rasters]


def _joined(parts: list[list[Picture]], axis: int) -> list[Picture]:
    return [Picture.joined(page, axis) for page in zip(*parts, strict=True)]
