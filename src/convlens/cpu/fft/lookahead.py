"""Emits the prefetch of a box of memory, a step with each butterfly.

A tile's copies would otherwise wait for memory, which is idle during the transforms. A core has only a few misses
under way at once, so prefetches in longer bursts wait as long as the copies would.
"""

from __future__ import annotations

from convlens.cpu.compiler.ir import Function, Module, Record, Value
from convlens.cpu.planning.tuning import CACHE_LINE
from convlens.geometry import ceil_div

_FIELDS = ("line", "row_end", "last_end", "row_step", "size", "pace")
# The forward transforms work through one queue, and the backward ones through another.
BYTES = 2 * CACHE_LINE
MOST_PACE = 2 * CACHE_LINE


def steps(radix: int) -> int:
    """In one butterfly."""
    return ceil_div(radix, 4)


def queue_of(scratch: Value, backward: bool) -> Value:
    return scratch + scratch.fn.job.queues + backward * CACHE_LINE


def emit_start(module: Module) -> Function:
    """Queues `rows` of `size` bytes, to be fetched `pace` bytes at a step. With a pace of 0, nothing is."""
    fn = module.function("start_queue", "queue first row_step size rows pace", hot=False)
    queue, first, row_step, size, rows, pace = fn.args
    first, size = pace.equals(0).select(queue + CACHE_LINE, first), size + (CACHE_LINE - 1)
    values = first, first + size, first + size + (rows - 1) * row_step, row_step, size, pace
    for name, value in zip(_FIELDS, values, strict=True):
        Record(queue, _FIELDS).place(name).store(value)
    return fn


class Cursor:
    """A function's way through a queue. It ends up going round the last row, which is in the cache by then."""

    def __init__(self, queue: Value) -> None:
        self._queue = Record(queue, _FIELDS)
        self._line, self._row_end = queue.fn.variable(self._queue.line), queue.fn.variable(self._queue.row_end)

    def step(self) -> None:
        queue, line, end = self._queue, self._line.value, self._row_end.value
        line.prefetch(2)
        self._line.value = line = line + queue.pace
        (line - CACHE_LINE).prefetch(2)
        with line.fn.when(line >= end):
            self._row_end.value = end = end.equals(queue.last_end).select(end, end + queue.row_step)
            self._line.value = end - queue.size

    def save(self) -> None:
        self._queue.place("line").store(self._line.value)
        self._queue.place("row_end").store(self._row_end.value)
