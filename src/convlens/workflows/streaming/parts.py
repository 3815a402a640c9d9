"""A page's work as independent tasks, each of which opens the input for itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convlens.cpu import dispatch
from convlens.errors import about
from convlens.geometry import Axis, ceil_div
from convlens.images.metadata.axes import AxesRequest
from convlens.images.picture import Picture, Place
from convlens.images.reading import open_pages
from convlens.ops.halos import Halo, union
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.bands import Bands
from convlens.workflows.streaming.partition import Partition


class Step(NamedTuple):
    """One result of a job. `apply` gets a piece with its halo, and how to slide over just that."""

    grid: tuple[Axis, Axis]
    apply: Callable[[Picture, Sliding], Picture]
    scale: tuple[int, int] = (1, 1)  # its outputs to one of the job's, down and across

    def own(self, axis: int, outputs: range) -> range:
        return range(outputs.start * self.scale[axis], min(outputs.stop * self.scale[axis], self.grid[axis].out))


@dataclass(frozen=True)
class Job:
    """`prepare` works on single pixels. `finish` gets a piece of each step's result, by the step's number."""

    source: Path
    axes: AxesRequest
    page: int
    sliding: Sliding
    partition: Partition
    prepare: Callable[[Picture], Picture]
    steps: tuple[Step, ...]
    finish: Callable[[Place, dict[int, Picture]], Any]

    def parts(self) -> list[Part]:
        size = (max(ceil_div(step.grid[axis].out, step.scale[axis]) for step in self.steps) for axis in (0, 1))
        stamp = _stamp(self.source)
        return [Part(self, stamp, *each) for each in product(*map(_split, map(range, size), self.partition.part))]


@dataclass(frozen=True)
class Part:
    job: Job
    stamp: tuple[int, int]
    rows: range
    columns: range

    @property
    def outputs(self) -> int:
        return len(self.rows) * len(self.columns)

    def pieces(self, is_stopped: Callable[[], bool]) -> Iterator[tuple[int, Any]]:
        """For each piece, its number of outputs and what the job's `finish` makes of it."""
        job = self.job
        if _stamp(job.source) != self.stamp:
            raise ValueError(f"{job.source}: has changed since the job began, or is another file on a worker")
        across = self._halos(1, self.columns)
        columns = union([halo.cells for halo in across.values()])
        with open_pages(job.source, job.axes) as pages:
            assert pages.raster is not None
            bands = Bands(pages.raster(job.page), columns, job.partition.band, job.prepare)
            for rows in _split(self.rows, job.partition.piece):
                if is_stopped():
                    return
                yield len(rows) * len(self.columns), self._piece(bands, rows, across)

    def _halos(self, axis: int, outputs: range) -> dict[int, Halo]:
        """The halo of `outputs` for each step that has any of them, by the step's number."""
        wanted = ((number, step, step.own(axis, outputs)) for number, step in enumerate(self.job.steps))
        return {number: _halo(step.grid[axis], self.job.sliding.border, own) for number, step, own in wanted if own}

    def _piece(self, bands: Bands, rows: range, across: dict[int, Halo]) -> Any:
        results: dict[int, list[Picture]] = {}
        for sweep in _split(rows, self.job.partition.sweep):
            down = self._halos(0, sweep)
            bands.keep_only(halo.cells for halo in down.values())
            for number in sorted(down.keys() & across.keys()):
                result = self._swept(self.job.steps[number], bands, sweep, down[number], across[number])
                results.setdefault(number, []).append(result)
        whole = {number: Picture.joined(sweeps, 0) for number, sweeps in results.items()}
        return self.job.finish(Place(rows.start, self.columns.start), whole)

    def _swept(self, step: Step, bands: Bands, rows: range, down: Halo, across: Halo) -> Picture:
        piece = bands.cut(down.cells, across.cells)
        with about(self.job.source), dispatch.alone():  # the other parts already fill the cores
            result = step.apply(piece, replace(self.job.sliding, padding=(down.padding, across.padding)))
        return result.through(lambda values: values[: len(step.own(0, rows)), : len(step.own(1, self.columns))])


def _halo(axis: Axis, border: str, outputs: range) -> Halo:
    """A whole axis is left to the engine's own border: a copy of it would be most of a narrow image's pixels."""
    after = axis.reach(axis.out) - axis.before - axis.size
    if len(outputs) == axis.out and after >= 0:
        return Halo(np.arange(axis.size), (axis.before, after))
    return Halo.of(axis, border, outputs)


def _split(whole: range, length: int) -> list[range]:
    return [whole[first : first + length] for first in range(0, len(whole), length)]


def _stamp(path: Path) -> tuple[int, int]:
    """Size and modification time, which identify a file across machines. A folder's size depends on the mount."""
    status = os.stat(path)
    return 0 if path.is_dir() else status.st_size, int(status.st_mtime)
