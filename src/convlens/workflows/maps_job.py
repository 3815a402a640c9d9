"""One page under banks of kernels: whole if it is small, and else piece by piece."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.errors import Argument, InputError, Message, about
from convlens.images.limits import check_size
from convlens.images.metadata.axes import AxesRequest
from convlens.images.picture import Picture, Pixels
from convlens.images.reading import chosen_page, open_pages
from convlens.images.writing import open_tile_writer, write_pages
from convlens.kernels import NamedKernel
from convlens.workflows import mapping
from convlens.workflows.batch import Resources
from convlens.workflows.map_figures import Legend, wants_figure, write_figure
from convlens.workflows.notes import calibration_note
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.choice import needs_pieces
from convlens.workflows.streaming.running import run_jobs
from convlens.workflows.style import Style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from convlens.images.overview import Overview
    from convlens.workflows.streaming.jobs import Maps, Run

VALUES_AT_ONCE = 50_000_000  # of the maps for a figure
_FLOAT_COPIES = 3  # an estimate: the grey picture, the maps, and their encoded form

Shapes = list[tuple[int, int]]


class MapsJob:
    def __init__(
        self, source: Path, target: Path, kernels: list[NamedKernel], sliding: Sliding, title: str, style: Style
    ) -> None:
        self._source, self._target, self._kernels, self._sliding = source, target, kernels, sliding
        self._banks, self._as_figure = (
            [mapping.in_float32_range(kernel.bank) for kernel in kernels],
            wants_figure(target),
        )
        self._legend = _legend(kernels, sliding.flip, title)
        sizes = dict.fromkeys("{}x{}".format(*kernel.size) for kernel in kernels)
        if self._as_figure:
            from convlens.figures.maps import check_count

            check_count(sum(map(len, self._banks)))
            self._legend = self._legend.in_style(style)
        elif len(sizes) > 1 and sliding.padding != "same":
            raise InputError(
                f"{target}: kernels of {' and '.join(sizes)} share an array only with ", Argument("padding", "same")
            )
        if float(np.finfo(np.float32).max) < abs(sliding.fill) < math.inf:
            raise InputError(Argument("fill", sliding.fill), " is out of float32's range")
        self._channels = _channels(kernels)

    def run(
        self,
        letters: str | None,
        page: int | None,
        channel: int | None,
        nodata: float | None,
        units: mapping.Units | None,
        client: Any,
        resources: Resources,
    ) -> tuple[Shapes, tuple[Message, ...]]:
        """Returns each map's size, and the notes on the output's values."""
        is_bare = self._target.suffix.lower() == ".npy"
        source, banks, axes = self._source, self._banks, AxesRequest(letters, self._channels, page=page)
        with resources.reserving_for_decoders(), open_pages(source, axes) as pages:
            index, channel = chosen_page(source, pages, page, channel)
            prepare = partial(mapping.input_of, channels=self._channels, channel=channel, nodata=nodata, units=units)
            raster = pages.raster(index) if pages.raster else None
            picture = raster.header if raster else pages.read(index)
            with about(source):
                sample = prepare(picture.header(1, 1))
                grids = [self._sliding.grid(picture.pixels.shape, kernel.size) for kernel in self._kernels]
                rows, columns = (
                    self._sliding.about_peak(window) if axis in self._kernels[0].late_axes else window
                    for axis, window in enumerate(grids[0], -2)
                )
                header = mapping.header_of(sample, (rows, columns), banks, bare=is_bare)
            if picture.bottom_up:
                self._legend = self._legend.upside_down()
            shapes = [(rows.out, columns.out) for (rows, columns), bank in zip(grids, banks, strict=True) for _ in bank]
            if needs_pieces(source, pages, (picture, header), on_cluster=client is not None) and raster:
                from convlens.workflows.streaming.jobs import Maps

                resources.reserve(sys.maxsize)  # it fills every core by itself
                maps = Maps(source, axes, index, raster, prepare, banks, self._sliding)
                self._write_pieces(maps, header, sample.bands, shapes, partial(run_jobs, client, resources.progress))
            else:
                resources.reserve(picture.pixels.nbytes + _FLOAT_COPIES * header.pixels.nbytes)
                picture = pages.read(index) if raster else picture
                with about(source):
                    prepared = prepare(picture)
                self._write_whole(prepared, header, shapes)
        note = calibration_note(header.calibration) if is_bare else None
        return shapes, (note,) if note else ()

    def _write_whole(self, picture: Picture, header: Picture, shapes: Shapes) -> None:
        with about(self._source):
            for rows, columns in set(shapes):
                check_size(rows, columns, 1 if self._as_figure else len(shapes), "the result")
        if self._as_figure:
            upright = slice(None, None, -1 if picture.bottom_up else 1)
            planes = (plane[upright] for plane in self._planes(picture, shapes))
            write_figure(self._target, picture.pixels[upright], shapes, planes, self._legend)
        else:
            results = [self._maps(bank, picture) for bank in self._banks]
            write_pages(self._target, [mapping.numbers_of(results, header)])

    def _maps(self, bank: Pixels, picture: Picture) -> Picture:
        with about(self._source):
            return mapping.maps_of(bank, picture, self._sliding)

    def _planes(self, picture: Picture, shapes: Shapes) -> Iterator[Pixels]:
        step = max(1, VALUES_AT_ONCE // max(rows * columns for rows, columns in shapes))
        for bank in self._banks:
            for first in range(0, len(bank), step):
                yield from self._maps(bank[first : first + step], picture).pixels.transpose(2, 0, 1)

    def _write_pieces(self, maps: Maps, header: Picture, channels: int, shapes: Shapes, run: Run) -> None:
        if not self._as_figure:
            return maps.write(header, partial(open_tile_writer, self._target, [header]), run)
        from convlens.figures.maps import block_sides, plot_overviews
        from convlens.figures.saving import save_figure

        def draw() -> Figure:
            overviews = maps.overviews(block_sides(maps.raster.header.pixels.shape, shapes, with_kernels=True), run)
            image, *reduced = map(_upside_down, overviews) if header.bottom_up else overviews
            # Of several channels, the overview holds the first, and the figure says so.
            image = replace(image, shape=(*image.shape, channels)) if channels > 1 else image
            return plot_overviews(image, shapes, reduced, *self._legend)

        save_figure(draw, self._target)


def _upside_down(overview: Overview) -> Overview:
    return replace(overview, **{name: getattr(overview, name)[::-1] for name in ("counts", "sums", "lows", "highs")})


def _channels(kernels: list[NamedKernel]) -> int:
    """How many channels to read. Grey and RGB banks can share one picture, but no other two counts can."""
    counts = sorted({kernel.channels for kernel in kernels})
    if len(counts) > 1 and counts != [1, 3]:
        raise ValueError(f"kernels over {counts[0]} and {counts[-1]} channels cannot read one picture; run them apart")
    return counts[-1]


def _legend(kernels: list[NamedKernel], flip: bool, title: str) -> Legend:
    weights = [each for kernel in kernels for each in kernel.bank]
    labels = [label for kernel in kernels for label in kernel.labels]
    if flip:
        return Legend([each[::-1, ::-1] for each in weights], [f"{label}, flipped" for label in labels], title)
    return Legend(weights, labels, title)
