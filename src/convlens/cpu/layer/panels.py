"""Packs a layer's weights into panels of a tile's width, in the order that the microkernel reads them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit, shuffles
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div
from convlens.plan.problem import Array, Run

Transform: TypeAlias = Callable[[list[Value]], list[Value]]
ROWS_A_TASK = 32
# Between the panels and the biases, a cache line holds the address of the unpacked weights.
ADDRESS_BYTES = 64


def _emit_rows(module: Module, vector: Type, vectors: int, taps: int, transform: Transform, together: int) -> Function:
    """Packs some rows of one panel."""
    fn = module.function("pack_rows", "weights rows packed plane_bytes")
    weights, rows, packed, plane_bytes = fn.args
    step, width = fn.job.weights_row, vectors * vector.size
    tap_bytes = fn.job.plane_rows * step
    for row in fn.range(0, rows, together):
        for column in fn.range(0, width, vector.size) if taps > 1 else range(0, width, vector.size):
            read, write, planes = weights + row * step + column, packed + row * width + column * together, []
            for _ in range(taps):
                planes.append(shuffles.interleave([(read + step * n).load(vector) for n in range(together)]))
                read += tap_bytes
            for values in transform(planes):
                write.store(values)
                write += plane_bytes
    return fn


def emit_pack(module: Module, vector: Type, vectors: int, taps: int, transform: Transform, together: int = 1) -> None:
    """A task that reads `taps` planes of weights, and writes the planes that `transform` makes of them.

    Each filter's weights from `together` neighbouring rows are put side by side.
    """
    pack_rows, fn = _emit_rows(module, vector, vectors, taps, transform, together), blocks.task(module, "pack")
    job, source, target = fn.job, fn.frame.source, fn.frame.target
    width, itemsize = vectors * vector.lanes, vector.scalar.size
    for task in fn.range(fn.args.first, fn.args.last):
        unit, start = task // job.pack_tasks, task % job.pack_tasks * ROWS_A_TASK
        for panel in fn.range(0, job.panels):
            filter = unit * job.unit_filters + (panel * width).min(job.unit_filters - width)
            read = source + start * job.weights_row + filter * itemsize
            packed = target + (unit * job.panels + panel) * job.panel_bytes + start * (width * itemsize)
            fn.call(
                pack_rows, read, (job.plane_rows - start).min(ROWS_A_TASK), packed, job.plane_rows * (width * itemsize)
            )


def unpacked(fn: Function, group: Value, filter: Value, itemsize: int) -> Value:
    """In a task, the address of a filter's first unpacked weight; the next are `job.weights_row` bytes apart."""
    return (fn.frame.weights + fn.job.bias - ADDRESS_BYTES).load() + (group * fn.job.unit_filters + filter) * itemsize


class Stream:
    """Emits the packing of a panel by the task that needs it, one block of terms at a time, into its scratch.

    The task's `weights` then hold only the address of the caller's own, and the biases.
    """

    def __init__(self, module: Module, vector: Type, vectors: int, taps: int, transform: Transform) -> None:
        self._pack_rows, self._itemsize = _emit_rows(module, vector, vectors, taps, transform, 1), vector.scalar.size

    def each_block(self, fn: Function, group: Value, filter: Value) -> Iterator[tuple[Value, Value, Value]]:
        """The block's first term, its packed planes, `job.stream_plane` bytes apart, and the next block's weights."""
        job, packed = fn.job, fn.args.scratch + fn.job.stream
        panel = unpacked(fn, group, filter, self._itemsize)
        for first in fn.range(0, job.terms, job.block_terms):
            read, rows = panel + first * job.weights_row, job.block_terms.min(job.terms - first)
            fn.call(self._pack_rows, read, rows, packed, job.stream_plane)
            yield first, packed, read + rows * job.weights_row


def _run_holding(_unpacked: Array, run: Run, dimensions: bytes, source: Array, target: Array) -> int:
    """The panels hold the address of the unpacked weights, which must live as long as they do."""
    return run(dimensions, source, target)


class Panels:
    """Each of `units` has `filters` filters, whose last panel steps back to be whole; too few get zeros."""

    def __init__(
        self, problem: CpuProblem, units: int, filters: int, width: int, rows: int, planes: int, streamed: bool = False
    ) -> None:
        self._streamed = streamed
        self._problem, self._units, self._filters = problem, units, filters
        self._padded = max(filters, width)
        itemsize, self.count = problem.compute.itemsize, ceil_div(filters, width)
        self._bytes = ADDRESS_BYTES + (0 if streamed else units * self.count * planes * rows * width * itemsize)
        self._tasks = ceil_div(rows, ROWS_A_TASK)
        self.settings = {
            "panels": self.count,
            "panel_bytes": planes * rows * width * itemsize,
            "plane_rows": rows,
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
