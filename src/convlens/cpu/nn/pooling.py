"""Emits the sum or the maximum of each window, and its gradient, for float32 NHWC batches. Vectors span channels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value
from convlens.cpu.planning.machine import Machine
from convlens.cpu.runtime import pool
from convlens.geometry import Axis
from convlens.plan.problem import Array

MOST_LANES = 32
# Larger windows share one loop, since compile time grows faster than the unrolled code.
MOST_UNROLLED_CELLS = 9


class Spec(NamedTuple):
    largest: bool
    taps: tuple[int, int] | None  # of a window that is unrolled
    lanes: int
    padded: bool


def _each_window(fn: Function, spec: Spec, image: Value) -> Iterator[tuple[Value, Callable[[], Iterator[Value]]]]:
    """The offset of a vector of outputs, and a loop over the offsets in its window.

    A cell in the padding repeats one in the image.
    """
    job = fn.job
    pixel, width, columns = job.pixel, job.column_size, job.column_out

    def cells(axis: int, output: Value, start: Operand, step: Value) -> Callable[[], Iterable[Value]]:
        name = ("row", "column")[axis]
        first, last = output * job[f"{name}_stride"] - job[f"{name}_before"], job[f"{name}_size"] - 1

        def offset(tap: Operand) -> Value:
            return ((first + tap).max(0).min(last) if spec.padded else first + tap) * step + start

        if spec.taps is None:
            return lambda: map(offset, fn.range(0, job[f"{name}_taps"]))
        offsets = [offset(tap) for tap in range(spec.taps[axis])]
        return lambda: offsets

    for row in fn.range(0, job.row_out):
        lines = cells(0, row, image * job.image, width * pixel)
        results = (image * job.row_out + row) * columns * pixel
        for column in fn.range(0, columns):
            across = cells(1, column, 0, pixel)
            for channel in fn.range(0, pixel, 4 * spec.lanes):
                yield results + column * pixel + channel, lambda: (y + x + channel for y in lines() for x in across())


def _larger(a: Value, b: Value) -> Value:
    return ((a > b) | a.differs(a)).select(a, b)  # NaN wins


def emit(spec: Spec) -> Module:
    module, vector = Module(), Type(True, 32, spec.lanes)

    def reduce(source: Value, cells: Iterator[Value], combine: Callable[[Value, Value], Value]) -> Value:
        if spec.taps:
            return functools.reduce(combine, [(source + cell).load(vector) for cell in cells])
        result = source.fn.variable(-math.inf if spec.largest else 0, vector)
        for cell in cells:
            result.value = combine(result.value, (source + cell).load(vector))
        return result.value

    fn = blocks.task(module, "forward", hot=True)
    source, target, (_, first, last) = fn.frame.source, fn.frame.target, fn.args
    for image in fn.range(first, last):
        for output, window in _each_window(fn, spec, image):
            (target + output).store(reduce(source, window(), _larger if spec.largest else Value.__add__))

    fn = blocks.task(module, "backward", hot=True)
    source, target, grad, (_, first, last) = fn.frame.source, fn.frame.target, fn.frame.weights, fn.args
    for image in fn.range(first, last):
        start = target + image * fn.job.image
        for address in fn.range(start, start + fn.job.image, vector.size):
            address.store(fn.value(0, vector))
        for output, window in _each_window(fn, spec, image):
            left = fn.variable((grad + output).load(vector))
            best = reduce(source, window(), Value.max) if spec.largest else None
            cells = ((cell, (source + cell).load(vector)) for cell in window())
            for cell, value in list(cells) if spec.taps else cells:  # loads before stores, where they can be
                share = left.value
                if best is not None:  # the first of equal cells takes all
                    wins = value.equals(best)
                    share, left.value = wins.select(share, 0), wins.select(0, share)
                (target + cell).store((target + cell).load(vector) + share)
    return module


class Pooling:
    def __init__(self, largest: bool, shape: tuple[int, ...], rows: Axis, columns: Axis, machine: Machine) -> None:
        batch, channels = shape[0], shape[3]
        self._shape = (batch, rows.size, columns.size, channels)
        self._result = (batch, rows.out, columns.out, channels)
        padded = any(axis.before or axis.after for axis in (rows, columns))
        if rows.dilation != 1 or columns.dilation != 1 or (padded and not largest):
            raise ValueError("pooling takes no dilation, and only a maximum takes padding")
        lanes = max(n for n in range(1, MOST_LANES + 1) if channels % n == 0)
        settings = {"pixel": 4 * channels, "image": 4 * channels * rows.size * columns.size}
        for name, axis in (("row", rows), ("column", columns)):
            settings |= {f"{name}_{key}": getattr(axis, key) for key in ("size", "taps", "stride", "before", "out")}
        taps = (rows.taps, columns.taps) if rows.taps * columns.taps <= MOST_UNROLLED_CELLS else None
        bound = jit.compiled(emit, Spec(largest, taps, lanes, padded), machine).bind(settings)
        cycles = 2 * batch * rows.out * columns.out * rows.taps * columns.taps * (channels // lanes)
        self._forward, self._backward = (pool.Tasks(bound, name, batch, cycles) for name in ("forward", "backward"))

    def forward(self, source: Array) -> Array:
        source, result = _plain(source, self._shape), np.empty(self._result, np.float32)
        self._forward.run(source, pool.NO_DIMENSIONS, source, result)
        return result

    def backward(self, source: Array, grad: Array) -> Array:
        source, result = _plain(source, self._shape), np.empty(self._shape, np.float32)
        self._backward.run(_plain(grad, self._result), pool.NO_DIMENSIONS, source, result)
        return result


def _plain(array: Array, shape: tuple[int, ...]) -> Array:
    return np.ascontiguousarray(array, np.float32).reshape(shape)
