"""Packs a layer's weights into panels of a tile's width, in the order that the layer loop reads them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit, shuffles
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div
from convlens.plan.problem import Array, Problem

Transform: TypeAlias = Callable[[list[Value]], list[Value]]
ROWS_A_TASK = 32
# Between the panels and the biases, a cache line holds the address of the unpacked weights.
ADDRESS_BYTES = 64


def _emit_rows(module: Module, vector: Type, vectors: int, taps: int, transform: Transform, together: int) -> Function:
    """`(weights, rows, packed, plane_bytes)` packs some rows of one panel."""
    fn = module.function("pack_rows", 4)
    weights, rows, packed, plane_bytes = fn.arguments
    step, width = fn.job.weights_row, vectors * vector.size
    tap_bytes = fn.job.plane_rows * step
    for row in fn.range(0, rows, together):
        for column in fn.range(0, width, vector.size) if taps > 1 else range(0, width, vector.size):
            read, write, planes = weights + row * step + column, packed + row * width + column * together, []
            for _ in range(taps):
                planes.append(shuffles.weave([(read + step * n).load(vector) for n in range(together)]))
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
    job, (source, target, _, _, first, last) = fn.job, fn.arguments
    width, cell = vectors * vector.lanes, vector.scalar.size
    for task in fn.range(first, last):
        unit, start = task // job.pack_tasks, task % job.pack_tasks * ROWS_A_TASK
        for panel in fn.range(0, job.panels):
            filter = unit * job.unit_filters + (panel * width).min(job.unit_filters - width)
            read = source + start * job.weights_row + filter * cell
            packed = target + (unit * job.panels + panel) * job.panel_bytes + start * (width * cell)
            fn.call(pack_rows, read, (job.plane_rows - start).min(ROWS_A_TASK), packed, job.plane_rows * (width * cell))


def unpacked(fn: Function, group: Value, filter: Value, cell: int) -> Value:
    """In a task, the address of a filter's first unpacked weight; the next are `job.weights_row` bytes apart."""
    return (fn.arguments[2] + fn.job.bias - ADDRESS_BYTES).load() + (group * fn.job.unit_filters + filter) * cell


class Stream:
    """Emits the packing of a panel by the task that needs it, one block of terms at a time, into its scratch.

    The task's `weights` then hold only the address of the caller's own, and the biases.
    """

    def __init__(self, module: Module, vector: Type, vectors: int, taps: int, transform: Transform) -> None:
        self._pack_rows, self._cell = _emit_rows(module, vector, vectors, taps, transform, 1), vector.scalar.size

    def each_block(self, fn: Function, group: Value, filter: Value) -> Iterator[tuple[Value, Value, Value]]:
        """The block's first term, its packed planes, `job.stream_plane` bytes apart, and the next block's weights."""
        job, packed = fn.job, fn.arguments[3] + fn.job.stream
        panel = unpacked(fn, group, filter, self._cell)
        for first in fn.range(0, job.terms, job.block_terms):
            read, rows = panel + first * job.weights_row, job.block_terms.min(job.terms - first)
            fn.call(self._pack_rows, read, rows, packed, job.stream_plane)
            yield first, packed, read + rows * job.weights_row


class Panels:
    """Each of `units` has `filters` filters, whose last panel steps back to be whole; too few get zeros."""

    def __init__(
        self, problem: Problem, units: int, filters: int, width: int, rows: int, planes: int, streamed: bool = False
    ) -> None:
        self._streamed = streamed
        self._problem, self._units, self._filters = problem, units, filters
        self._padded = max(filters, width)
        cell, self.count = problem.compute.itemsize, ceil_div(filters, width)
        self._bytes = ADDRESS_BYTES + (0 if streamed else units * self.count * planes * rows * width * cell)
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

    def loader(self, bound: jit.Bound, tasks: pool.Tasks) -> Callable[[Array, Array | None], pool.Run]:
        """From weights and biases to a run of the `tasks`."""
        pack = None if self._streamed else pool.Tasks(bound, "pack", self._units * self._tasks, self._bytes / 8)
        return functools.partial(self._load, pack, tasks)

    def _load(self, pack: pool.Tasks | None, tasks: pool.Tasks, weights: Array, bias: Array | None) -> pool.Run:
        compute, weights = self._problem.compute, self._widened(weights)
        packed = jit.aligned(self._bytes + self._units * self._padded * compute.itemsize)
        source = jit.address(weights)
        struct.pack_into("q", packed.data, self._bytes - ADDRESS_BYTES, source)
        if bias is not None:
            packed[self._bytes :].view(compute)[:] = self._widened(bias).ravel()
        if pack:
            pack.run(0, source, jit.address(packed))
        return tasks.using(packed, weights)

    def _widened(self, values: Array) -> Array:
        if self._problem.shared:
            values = values.repeat(self._problem.geometry.groups, axis=-1)
        if self._padded == self._filters:
            return np.ascontiguousarray(values)
        values = values.reshape(-1, self._units, self._filters)
        padded = np.zeros((len(values), self._units, self._padded), values.dtype)
        padded[..., : self._filters] = values
        return padded
