"""Cuts pieces with their halos from a column of a raster, decoding each of its tiles once on the way down."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from convlens.images.picture import Picture, Raster
from convlens.ops import halos
from convlens.ops.halos import Cells


class Bands:
    """Keeps bands of `height` rows, in just the `columns` that are needed, after `prepare` has had them."""

    def __init__(self, raster: Raster, columns: Cells, height: int, prepare: Callable[[Picture], Picture]) -> None:
        self._raster, self._columns, self._height, self._prepare = raster, columns, height, prepare
        self._tops = range(0, len(raster.header.pixels), height)
        self._kept: dict[int, Picture] = {}

    def keep_only(self, rows: Iterable[Cells]) -> None:
        needed = {run.start // self._height for run in halos.runs(halos.union(list(rows)), self._tops)}
        self._kept = {number: band for number, band in self._kept.items() if number in needed}

    def cut(self, rows: Cells, columns: Cells) -> Picture:
        """Of sorted rows and columns."""
        across = halos.picker(columns, self._columns)
        parts = [self._rows(run) for run in halos.runs(rows, self._tops)]
        return Picture.joined(parts, 0).through(lambda values: halos.picked(values, 1, across))

    def _rows(self, run: slice) -> Picture:
        number = run.start // self._height
        top = number * self._height
        if number not in self._kept:
            rows = slice(top, min(top + self._height, len(self._raster.header.pixels)))
            parts = [self._raster.read(rows, columns) for columns in halos.runs(self._columns)]
            self._kept[number] = self._prepare(Picture.joined(parts, 1))
        return self._kept[number].through(lambda values: values[run.start - top : run.stop - top])
