"""The in-memory `filter` and `maps`, applied to each piece of a file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from convlens.geometry import Axis
from convlens.images.metadata.axes import AxesRequest
from convlens.images.overview import Overview
from convlens.images.picture import Picture, Pixels, Place, Raster, TileWriter, Tiling
from convlens.workflows import mapping
from convlens.workflows.filtering import Filter
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.partition import partition_for
from convlens.workflows.streaming.parts import Job, Step

# Runs jobs, and hands what they make of each piece to a function.
Run: TypeAlias = Callable[[Sequence[Job], Callable[[Any], None]], None]
OpenWriter: TypeAlias = Callable[[Sequence[Tiling]], AbstractContextManager[TileWriter]]


def filter_pages(
    source: Path,
    axes: AxesRequest,
    rasters: Sequence[Raster],
    apply: Filter,
    output: OpenWriter,
    run: Run,
    *,
    numbers: bool,
) -> None:
    grids = [apply.grid(raster.header) for raster in rasters]
    partitions = [
        partition_for(raster, [grid], raster.header.planes.shape[2])
        for raster, grid in zip(rasters, grids, strict=True)
    ]
    tilings = [Tiling(partition.tile, raster.compressed) for partition, raster in zip(partitions, rasters, strict=True)]
    filtered = partial(_filtered, apply, numbers)
    with output(tilings) as writer:
        jobs = [
            Job(
                source,
                axes,
                page,
                apply.sliding,
                partition,
                _unchanged,
                (Step(grid, filtered),),
                partial(_encode_one, encode),
            )
            for page, (grid, partition, encode) in enumerate(zip(grids, partitions, writer.encoders, strict=True))
        ]
        run(jobs, writer.put)


def _filtered(apply: Filter, numbers: bool, piece: Picture, sliding: Sliding) -> Picture:
    return replace(apply, sliding=sliding)(piece, numbers=numbers)


def _unchanged(piece: Picture, sliding: Sliding | None = None) -> Picture:
    return piece


def _encode_one(encode: Callable[[Place, Picture], Any], place: Place, results: dict[int, Picture]) -> Any:
    return encode(place, results[0])


class Maps(NamedTuple):
    """The maps of one page under several banks."""

    source: Path
    axes: AxesRequest
    page: int
    raster: Raster
    to_grey: Callable[[Picture], Picture]
    banks: Sequence[Pixels]
    sliding: Sliding

    @property
    def steps(self) -> tuple[Step, ...]:
        size = self.raster.header.pixels.shape
        return tuple(
            Step(self.sliding.grid(size, each.shape[1:]), partial(mapping.maps_of, each)) for each in self.banks
        )

    def write(self, header: Picture, output: OpenWriter, run: Run) -> None:
        partition = partition_for(self.raster, [step.grid for step in self.steps], sum(map(len, self.banks)))
        with output([Tiling(partition.tile, self.raster.compressed)]) as writer:
            finish = partial(_encode_numbers, header.header(0, 0), writer.encoders[0])
            run(
                [Job(self.source, self.axes, self.page, self.sliding, partition, self.to_grey, self.steps, finish)],
                writer.put,
            )

    def overviews(self, sides: Sequence[int], run: Run) -> list[Overview]:
        """The grey picture and then each map, in blocks of those `sides`."""
        height, width = self.raster.header.pixels.shape[:2]
        steps = (Step((Axis(height, 1), Axis(width, 1)), _unchanged, self.sliding.strides), *self.steps)
        counts = [1, *map(len, self.banks)]
        panels = [(number, channel) for number, count in enumerate(counts) for channel in range(count)]
        overviews = [
            Overview.empty((steps[number].grid[0].out, steps[number].grid[1].out), side)
            for (number, _), side in zip(panels, sides, strict=True)
        ]

        def add(reduced: list[tuple[int, Overview, Place]]) -> None:
            for panel, piece, place in reduced:
                overviews[panel].add(piece, *place)

        partition = partition_for(self.raster, [step.grid for step in self.steps], sum(counts), tiled=False)
        finish = partial(_reduced, panels, sides, [step.scale for step in steps])
        run([Job(self.source, self.axes, self.page, self.sliding, partition, self.to_grey, steps, finish)], add)
        return overviews


def _encode_numbers(
    header: Picture, encode: Callable[[Place, Picture], Any], place: Place, results: dict[int, Picture]
) -> Any:
    return encode(place, mapping.numbers_of(list(results.values()), header))


def _reduced(
    panels: Sequence[tuple[int, int]],
    sides: Sequence[int],
    scales: Sequence[tuple[int, int]],
    place: Place,
    results: dict[int, Picture],
) -> list[tuple[int, Overview, Place]]:
    reduced = []
    for panel, ((number, channel), side) in enumerate(zip(panels, sides, strict=True)):
        if number in results:
            own = Place(place.top * scales[number][0], place.left * scales[number][1])
            reduced.append((panel, Overview.of(results[number].planes[..., channel], side, *own), own))
    return reduced
