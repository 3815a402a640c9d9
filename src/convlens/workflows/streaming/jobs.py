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
from convlens.ops.halos import picked
from convlens.workflows import mapping
from convlens.workflows.cuts import Cut
from convlens.workflows.filtering import Block, Filter
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.partition import Partition, depth_for, partition_for
from convlens.workflows.streaming.parts import Job, Step
from convlens.workflows.volumes import Volumes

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
    partitions = [
        partition_for(raster, [apply.grid(raster.header)], raster.header.planes.shape[2]) for raster in rasters
    ]
    tilings = [Tiling(partition.tile, raster.compressed) for partition, raster in zip(partitions, rasters, strict=True)]
    with output(tilings) as writer:
        jobs = []
        for page, (raster, partition, encode) in enumerate(zip(rasters, partitions, writer.encoders, strict=True)):
            step = Step(_windows(apply, raster), partial(_filtered, Filter.page, apply, numbers))
            finish = partial(_encode_pages, [encode])
            jobs.append(Job(source, axes, [page], apply.sliding.border, partition, _unchanged, (step,), finish))
        run(jobs, partial(_put_each, writer.put))


def filter_volumes(
    source: Path,
    axes: AxesRequest,
    rasters: Sequence[Raster],
    volumes: Volumes,
    apply: Filter,
    output: OpenWriter,
    run: Run,
    *,
    numbers: bool,
) -> None:
    """A job makes a slab of neighbouring pages, and its parts work down all of them together."""
    border, slabs, tilings = apply.sliding.border, [], dict[int, Tiling]()
    for volume in volumes.each:
        raster, window, outputs = rasters[volume.inputs[0]], volume.window, range(len(volume.outputs))
        depth = min(depth_for(raster, window), len(outputs))
        channels, pages = raster.header.planes.shape[2], min(window.reach(depth), len(volume.inputs))
        partition = partition_for(raster, [apply.grid(raster.header)], channels * depth, pages=pages)
        slabs += [(volume.slab(border, outputs[z : z + depth]), raster, partition) for z in outputs[::depth]]
        tilings |= dict.fromkeys(volume.outputs, Tiling(partition.tile, raster.compressed))
    with output([tilings[page] for page in range(volumes.total)]) as writer:
        jobs = []
        for slab, raster, partition in slabs:
            step = Step(_windows(apply, raster), partial(_filtered, slab.filtered, apply, numbers))
            finish = partial(_encode_pages, [writer.encoders[page] for page in slab.outputs])
            jobs.append(
                Job(source, axes, slab.inputs, border, partition, _unchanged, (step,), finish, len(slab.outputs))
            )
        run(jobs, partial(_put_each, writer.put))


def _windows(apply: Filter, raster: Raster) -> tuple[list[Axis], list[Axis]]:
    height, width = raster.header.pixels.shape[:2]
    return apply.windows(-2, height), apply.windows(-1, width)


def _filtered(
    work: Callable[..., list[Block]], apply: Filter, numbers: bool, pieces: list[Picture], cuts: tuple[Cut, Cut]
) -> list[Picture]:
    header = apply.meaning(pieces[0], numbers)
    return [block.as_page(header) for block in work(apply, numbers, pieces, cuts)]


def _unchanged(piece: Picture) -> Picture:
    return piece


def _encode_pages(
    encoders: Sequence[Callable[[Place, Picture], Any]], place: Place, results: dict[int, list[Picture]]
) -> list[Any]:
    return [encode(place, piece) for encode, piece in zip(encoders, results[0], strict=True)]


def _put_each(put: Callable[[Any], None], encoded: list[Any]) -> None:
    for each in encoded:
        put(each)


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
        grids = (self.sliding.grid(self.raster.header.pixels.shape, each.shape[1:]) for each in self.banks)
        return tuple(
            Step(([rows], [columns]), partial(_maps, bank, self.sliding))
            for bank, (rows, columns) in zip(self.banks, grids, strict=True)
        )

    def _partition(self, steps: Sequence[Step], channels: int, *, tiled: bool) -> Partition:
        grids = [(step.windows[0][0], step.windows[1][0]) for step in steps]
        return partition_for(self.raster, grids, channels, tiled=tiled)

    def _job(self, partition: Partition, steps: tuple[Step, ...], finish: Callable[..., Any]) -> Job:
        return Job(self.source, self.axes, [self.page], self.sliding.border, partition, self.to_grey, steps, finish)

    def write(self, header: Picture, output: OpenWriter, run: Run) -> None:
        partition = self._partition(self.steps, sum(map(len, self.banks)), tiled=True)
        with output([Tiling(partition.tile, self.raster.compressed)]) as writer:
            finish = partial(_encode_numbers, header.header(0, 0), writer.encoders[0])
            run([self._job(partition, self.steps, finish)], writer.put)

    def overviews(self, sides: Sequence[int], run: Run) -> list[Overview]:
        """The grey picture and then each map, in blocks of those `sides`."""
        height, width = self.raster.header.pixels.shape[:2]
        down, across = self.sliding.strides
        steps = (Step(([Axis(height, 1)], [Axis(width, 1)]), _as_they_are, (down, across)), *self.steps)
        counts = [1, *map(len, self.banks)]
        panels = [(number, channel) for number, count in enumerate(counts) for channel in range(count)]
        overviews = [
            Overview.empty((steps[number].size(0), steps[number].size(1)), side)
            for (number, _), side in zip(panels, sides, strict=True)
        ]

        def add(reduced: list[tuple[int, Overview, Place]]) -> None:
            for panel, piece, place in reduced:
                overviews[panel].add(piece, *place)

        partition = self._partition(self.steps, sum(counts), tiled=False)
        finish = partial(_reduced, panels, sides, [step.scale for step in steps])
        run([self._job(partition, steps, finish)], add)
        return overviews


def _as_they_are(pieces: list[Picture], cuts: tuple[Cut, Cut]) -> list[Picture]:
    return pieces


def _maps(bank: Pixels, sliding: Sliding, pieces: list[Picture], cuts: tuple[Cut, Cut]) -> list[Picture]:
    (down,), (across,) = (cut.gathers for cut in cuts)
    piece = pieces[0].through(lambda values: picked(picked(values, 1, across.picker), 0, down.picker))
    maps = mapping.maps_of(bank, piece, replace(sliding, padding=(down.padding, across.padding)))
    return [maps.through(lambda values: values[: cuts[0].outputs, : cuts[1].outputs])]


def _encode_numbers(
    header: Picture, encode: Callable[[Place, Picture], Any], place: Place, results: dict[int, list[Picture]]
) -> Any:
    return encode(place, mapping.numbers_of([maps for (maps,) in results.values()], header))


def _reduced(
    panels: Sequence[tuple[int, int]],
    sides: Sequence[int],
    scales: Sequence[tuple[int, int]],
    place: Place,
    results: dict[int, list[Picture]],
) -> list[tuple[int, Overview, Place]]:
    reduced = []
    for panel, ((number, channel), side) in enumerate(zip(panels, sides, strict=True)):
        if number in results:
            own = Place(place.top * scales[number][0], place.left * scales[number][1])
            reduced.append((panel, Overview.of(results[number][0].planes[..., channel], side, *own), own))
    return reduced
