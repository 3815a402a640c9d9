"""Packs a layer's weights into panels of a tile's width, in the order that the microkernel reads them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterator

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Value
from convlens.cpu.layer import microkernel
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div
from convlens.plan.problem import Array, Run

# Between the panels and the biases, a cache line holds the address of the unpacked weights.
ADDRESS_BYTES = 64


def each_packing(module: Module, spec: microkernel.Spec) -> Iterator[tuple[Value, Value, Value]]:
    """Writes the task that packs: the number of a part of the rows, and a panel's unpacked and packed address."""
    fn = blocks.task(module, "pack")
    job, width, itemsize = fn.job, spec.tile.filters, spec.vector.scalar.size
    for task in fn.range(fn.args.first, fn.args.last):
        unit, part = task // job.pack_tasks, task % job.pack_tasks
        for panel in fn.range(0, job.panels):
            filter = unit * job.unit_filters + (panel * width).min(job.unit_filters - width)
            packed = fn.frame.target + (unit * job.panels + panel) * job.panel_bytes
            yield part, fn.frame.source + filter * itemsize, packed


def unpacked(fn: Function, group: Value, filter: Value, itemsize: int) -> Value:
    """In a task, the address of a filter's first unpacked weight; the next are `job.weights_row` bytes apart."""
    return (fn.frame.weights + fn.job.bias - ADDRESS_BYTES).load() + (group * fn.job.unit_filters + filter) * itemsize


def _run_holding(_unpacked: Array, run: Run, dimensions: bytes, source: Array, target: Array) -> int:
    """The panels hold the address of the unpacked weights, which must live as long as they do."""
    return run(dimensions, source, target)


class Panels:
    """Each of `units` has `filters` filters, whose last panel steps back to be whole; too few get zeros.

    A panel's `rows` are packed in `parts`. If they are `streamed`, each task packs a part as it needs it, and its
    `weights` hold only the address of the caller's own, and the biases.
    """

    def __init__(
        self, problem: CpuProblem, units: int, filters: int, width: int, rows: int, parts: int, streamed: bool
    ) -> None:
        self._streamed = streamed
        self._problem, self._units, self._filters = problem, units, filters
        self._padded = max(filters, width)
        itemsize, self.count = problem.compute.itemsize, ceil_div(filters, width)
        self._bytes = ADDRESS_BYTES + (0 if streamed else units * self.count * rows * width * itemsize)
        self._tasks = parts
        self.settings = {
            "panels": self.count,
            "panel_bytes": rows * width * itemsize,
            "pack_tasks": self._tasks,
            "unit_filters": self._padded,
            "weights_row": units * self._padded * itemsize,
            "bias": self._bytes,
        }

    def loader(self, bound: jit.Bound, tasks: pool.Tasks) -> Callable[[Array, Array | None], Run]:
        """From weights and biases to a run of the `tasks`."""
        pack = None if self._streamed else pool.Tasks(bound, "pack", self._units * self._tasks, self._bytes / 8)
        return functools.partial(self._load, pack, tasks)

    def _load(self, pack: pool.Tasks | None, tasks: pool.Tasks, weights: Array, bias: Array | None) -> Run:
        compute, weights = self._problem.compute, self._widened(weights)
        packed = jit.aligned(self._bytes + self._units * self._padded * compute.itemsize)
        struct.pack_into("q", packed.data, self._bytes - ADDRESS_BYTES, jit.address(weights))
        if bias is not None:
            packed[self._bytes :].view(compute)[:] = self._widened(bias).ravel()
        if pack:
            pack.run(weights, pool.NO_DIMENSIONS, weights, packed)
        return functools.partial(_run_holding, weights, tasks.using(packed))

    def _widened(self, values: Array) -> Array:
        if self._problem.shared:
            values = values.repeat(self._problem.geometry.groups, axis=-1)
        if self._padded == self._filters:
            return np.ascontiguousarray(values)
        values = values.reshape(-1, self._units, self._filters)
        padded = np.zeros((len(values), self._units, self._padded), values.dtype)
        padded[..., : self._filters] = values
        return padded
