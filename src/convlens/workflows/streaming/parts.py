"""A page's work as independent tasks, each of which opens the input for itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from convlens.cpu import dispatch
from convlens.errors import about
from convlens.geometry import Axis, ceil_div
from convlens.images.metadata.axes import AxesRequest
from convlens.images.picture import Picture, Place
from convlens.images.reading import open_pages
from convlens.ops.halos import union
from convlens.workflows.cuts import Cut
from convlens.workflows.streaming.bands import Bands
from convlens.workflows.streaming.partition import Partition


class Step(NamedTuple):
    """One result of a job. `apply` gets a piece of each input page with its cuts, and gives each output page's."""

    windows: tuple[Sequence[Axis], Sequence[Axis]]  # down and across, of each kernel in turn
    apply: Callable[[list[Picture], tuple[Cut, Cut]], list[Picture]]
    scale: tuple[int, int] = (1, 1)  # its outputs to one of the job's, down and across

    def size(self, axis: int) -> int:
        return self.windows[axis][-1].out

    def own(self, axis: int, outputs: range) -> range:
        return range(outputs.start * self.scale[axis], min(outputs.stop * self.scale[axis], self.size(axis)))


@dataclass(frozen=True)
class Job:
    """`prepare` works on single pixels. `finish` gets a piece of each step's results, by the step's number."""

    source: Path
    axes: AxesRequest
    pages: Sequence[int]
    border: str
    partition: Partition
    prepare: Callable[[Picture], Picture]
    steps: tuple[Step, ...]
    finish: Callable[[Place, dict[int, list[Picture]]], Any]
    weight: int = 1  # how many pages it makes

    def parts(self) -> list[Part]:
        size = (max(ceil_div(step.size(axis), step.scale[axis]) for step in self.steps) for axis in (0, 1))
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
        return len(self.rows) * len(self.columns) * self.job.weight

    def pieces(self, is_stopped: Callable[[], bool]) -> Iterator[tuple[int, Any]]:
        """For each piece, its number of outputs and what the job's `finish` makes of it."""
        job = self.job
        if _stamp(job.source) != self.stamp:
            raise ValueError(f"{job.source}: has changed since the job began, or is another file on a worker")
        across = self._cuts(1, self.columns)
        columns = union([cut.cells for cut in across.values()])
        with open_pages(job.source, job.axes) as pages:
            bands = Bands(pages, job.pages, columns, job.partition.band, job.prepare)
            for rows in _split(self.rows, job.partition.piece):
                if is_stopped():
                    return
                yield len(rows) * len(self.columns) * job.weight, self._piece(bands, rows, across)

    def _cuts(self, axis: int, outputs: range) -> dict[int, Cut]:
        """The cut of `outputs` for each step that has any of them, by the step's number."""
        wanted = ((number, step, step.own(axis, outputs)) for number, step in enumerate(self.job.steps))
        return {number: Cut.of(step.windows[axis], self.job.border, own) for number, step, own in wanted if own}

    def _piece(self, bands: Bands, rows: range, across: dict[int, Cut]) -> Any:
        results: dict[int, list[list[Picture]]] = {}
        for sweep in _split(rows, self.job.partition.sweep):
            down = self._cuts(0, sweep)
            bands.keep_only(cut.cells for cut in down.values())
            for number in sorted(down.keys() & across.keys()):
                result = self._swept(self.job.steps[number], bands, down[number], across[number])
                results.setdefault(number, []).append(result)
        whole = {n: [Picture.joined(page, 0) for page in zip(*sweeps, strict=True)] for n, sweeps in results.items()}
        return self.job.finish(Place(rows.start, self.columns.start), whole)

    def _swept(self, step: Step, bands: Bands, down: Cut, across: Cut) -> list[Picture]:
        pieces = bands.cut(down.cells, across.cells)
        with about(self.job.source), dispatch.alone():  # the other parts already fill the cores
            return step.apply(pieces, (down, across))


def _split(whole: range, length: int) -> list[range]:
    return [whole[first : first + length] for first in range(0, len(whole), length)]


def _stamp(path: Path) -> tuple[int, int]:
    """Size and modification time, which identify a file across machines. A folder's size depends on the mount."""
    status = os.stat(path)
    return 0 if path.is_dir() else status.st_size, int(status.st_mtime)
