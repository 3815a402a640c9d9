"""Packs a layer's weights into panels of a tile's width, in the order that the layer loop reads them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from convlens.cpu import blocks, jit, pool, shuffles
from convlens.cpu.ir import Module, Type, Value
from convlens.geometry import ceil_div
from convlens.problem import Array, Problem

Transform: TypeAlias = Callable[[list[Value]], list[Value]]
ROWS_A_TASK = 32


def emit_pack(module: Module, vector: Type, vectors: int, taps: int, transform: Transform, together: int = 1) -> None:
    """A task that reads `taps` planes of weights, and writes the planes that `transform` makes of them.

    Each filter's weights from `together` neighbouring rows are put side by side.
    """
    fn = blocks.task(module, "pack", hot=True)
    job, (source, target, _, _, first, last) = fn.job, fn.arguments
    width, cell = vectors * vector.lanes, vector.scalar.size
    for task in fn.range(first, last):
        unit, start = task // job.pack_tasks, task % job.pack_tasks * ROWS_A_TASK
        for panel in fn.range(0, job.panels):
            filter = unit * job.unit_filters + (panel * width).min(job.unit_filters - width)
            packed = target + (unit * job.panels + panel) * job.panel_bytes
            for row in fn.range(start, (start + ROWS_A_TASK).min(job.plane_rows), together):
                for column in fn.range(0, width * cell, vector.size):
                    read = source + row * job.weights_row + filter * cell + column
                    starts = [read + job.plane_rows * job.weights_row * tap for tap in range(taps)]
                    planes = [
                        shuffles.weave([(first_row + job.weights_row * n).load(vector) for n in range(together)])
                        for first_row in starts
                    ]
                    for plane, values in enumerate(transform(planes)):
                        (packed + (job.plane_rows * plane + row) * (width * cell) + column * together).store(values)


class Panels:
    """Each of `units` has `filters` filters, whose last panel steps back to be whole; too few get zeros."""

    def __init__(self, problem: Problem, units: int, filters: int, width: int, rows: int, planes: int) -> None:
        self._problem, self._units, self._filters = problem, units, filters
        self._padded = max(filters, width)
        cell, self.count = problem.compute.itemsize, ceil_div(filters, width)
        self._bytes = units * self.count * planes * rows * width * cell
        self._tasks = ceil_div(rows, ROWS_A_TASK)
        self.settings = {
            "panels": self.count,
            "panel_bytes": planes * rows * width * cell,
            "plane_rows": rows,
            "pack_tasks": self._tasks,
            "unit_filters": self._padded,
            "weights_row": units * self._padded * cell,
            "bias": self._bytes,
        }

    def packer(self, bound: jit.Bound) -> Callable[[Array, Array | None], Array]:
        tasks = pool.Tasks(bound, "pack", self._units * self._tasks, self._bytes / 8)
        return functools.partial(self._pack, tasks)

    def _pack(self, tasks: pool.Tasks, weights: Array, bias: Array | None) -> Array:
        compute = self._problem.compute
        packed = jit.aligned(self._bytes + self._units * self._padded * compute.itemsize)
        if bias is not None:
            packed[self._bytes :].view(compute)[:] = self._widened(bias).ravel()
        weights = self._widened(weights)
        tasks.run(0, jit.address(weights), jit.address(packed))
        return packed

    def _widened(self, values: Array) -> Array:
        if self._problem.shared:
            values = values.repeat(self._problem.geometry.groups, axis=-1)
        if self._padded == self._filters:
            return np.ascontiguousarray(values)
        values = values.reshape(-1, self._units, self._filters)
        padded = np.zeros((len(values), self._units, self._padded), values.dtype)
        padded[..., : self._filters] = values
        return padded
