"""Emits the sum, mean or maximum of each window, and its gradient, for float32 NHWC batches. Vectors span channels.

Padding adds zeros to a sum and to a mean. A maximum ignores it, and is 0 for a window that holds nothing else.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value
from convlens.cpu.nn.pointwise import is_plain
from convlens.cpu.planning.machine import Machine
from convlens.cpu.runtime import pool
from convlens.geometry import Axis
from convlens.plan.problem import Array

MOST_LANES = 32
# Larger windows share one loop, since compile time grows faster than the unrolled code.
MOST_UNROLLED_CELLS = 9


class Spec(NamedTuple):
    reduction: str  # "max", "sum" or "mean"
    taps: tuple[int, int] | None  # of a window that is unrolled
    lanes: int
    padded: bool
    tiled: bool  # each pixel lies in exactly one window


class Cell(NamedTuple):
    offset: Value  # in the padding, that of the nearest pixel
    inside: Value | None  # None without padding

    def masked(self, value: Value, outside: float) -> Value:
        return value if self.inside is None else self.inside.select(value, outside)


def _each_window(fn: Function, spec: Spec, image: Value) -> Iterator[tuple[Value, Callable[[], Iterator[Cell]]]]:
    """The offset of a vector of outputs, and a loop over the cells of its window."""
    job = fn.job
    pixel, width, rows, columns = job.pixel, job.column_size, job.row_out, job.column_out
    fields = ("stride", "before", "size", "dilation", "taps")
    axes = [[job[f"{name}_{field}"] for field in fields] for name in ("row", "column")]

    def cells(axis: int, output: Value, start: Operand, step: Value) -> Callable[[], Iterable[Cell]]:
        stride, before, size, dilation, taps = axes[axis]

        def cell(tap: Operand) -> Cell:
            place = output * stride - before + dilation * tap
            nearest = place.max(0).min(size - 1) if spec.padded else place
            return Cell(nearest * step + start, nearest.equals(place) if spec.padded else None)

        if spec.taps is None:
            return lambda: map(cell, fn.range(0, taps))
        unrolled = [cell(tap) for tap in range(spec.taps[axis])]
        return lambda: unrolled

    def joined(y: Cell, x: Cell, channel: Value) -> Cell:
        inside = None if y.inside is None or x.inside is None else y.inside & x.inside
        return Cell(y.offset + x.offset + channel, inside)

    for row in fn.range(0, rows):
        lines = cells(0, row, image * job.image, width * pixel)
        results = (image * rows + row) * columns * pixel
        for column in fn.range(0, columns):
            across = cells(1, column, 0, pixel)
            for channel in fn.range(0, pixel, 4 * spec.lanes, at_least_once=True):
                output = results + column * pixel + channel
                yield output, lambda: (joined(y, x, channel) for y in lines() for x in across())


def _larger(a: Value, b: Value) -> Value:
    return ((a > b) | a.differs(a)).select(a, b)  # NaN wins


def emit(spec: Spec) -> Module:
    module, vector, largest = Module(), Type(True, 32, spec.lanes), spec.reduction == "max"
    neutral = -math.inf if largest else 0

    def read(source: Value, cell: Cell) -> Value:
        return cell.masked((source + cell.offset).load(vector), neutral)

    def reduce(source: Value, cells: Iterator[Cell], combine: Callable[[Value, Value], Value]) -> Value:
        if spec.taps:
            return functools.reduce(combine, [read(source, cell) for cell in cells])
        result = source.fn.variable(neutral, vector)
        for cell in cells:
            result.value = combine(result.value, read(source, cell))
        return result.value

    def weight(fn: Function) -> Operand:
        count = (fn.job.row_taps * fn.job.column_taps).cast("sitofp", vector.scalar).splat(spec.lanes)
        return fn.value(1, vector) / count if spec.reduction == "mean" else 1

    fn = blocks.task(module, "forward", hot=True)
    source, target, each, (_, first, last) = fn.frame.source, fn.frame.target, weight(fn), fn.args
    for image in fn.range(first, last):
        for output, window in _each_window(fn, spec, image):
            result = reduce(source, window(), _larger if largest else Value.__add__) * each
            (target + output).store(result.equals(neutral).select(0, result) if largest and spec.padded else result)

    fn = blocks.task(module, "backward", hot=True)
    source, target, grad, (_, first, last) = fn.frame.source, fn.frame.target, fn.frame.weights, fn.args
    each = weight(fn)
    for image in fn.range(first, last):
        start = target + image * fn.job.image
        for address in () if spec.tiled else fn.range(start, start + fn.job.image, vector.size):
            address.store(fn.value(0, vector))
        for output, window in _each_window(fn, spec, image):
            left = fn.variable((grad + output).load(vector) * each)
            best = reduce(source, window(), Value.max) if largest else None
            cells = ((cell, read(source, cell)) for cell in window())
            for cell, value in list(cells) if spec.taps else cells:  # loads before stores, where they can be
                share, place = left.value, target + cell.offset
                if best is not None:  # the first of equal cells takes all
                    wins = value.equals(best)
                    share, left.value = wins.select(share, 0), wins.select(0, share)
                place.store(share if spec.tiled else place.load(vector) + cell.masked(share, 0))
    return module


class Pooling:
    def __init__(self, reduction: str, shape: tuple[int, ...], rows: Axis, columns: Axis, machine: Machine) -> None:
        batch, channels, axes = shape[0], shape[3], (rows, columns)
        self._sizes = batch * rows.size * columns.size * channels, batch * rows.out * columns.out * channels
        padded = any(axis.before or axis.after for axis in axes)
        tiled = not padded and all(axis.taps == axis.span == axis.stride == axis.size / axis.out for axis in axes)
        lanes = max(n for n in range(1, MOST_LANES + 1) if channels % n == 0)
        settings = {"pixel": 4 * channels, "image": 4 * channels * rows.size * columns.size}
        for name, axis in (("row", rows), ("column", columns)):
            settings |= {f"{name}_{key}": getattr(axis, key) for key in (*Axis._fields, "out")}
        taps = (rows.taps, columns.taps) if rows.taps * columns.taps <= MOST_UNROLLED_CELLS else None
        bound = jit.compiled(emit, Spec(reduction, taps, lanes, padded, tiled), machine).bind(settings)
        cycles = 2 * batch * rows.out * columns.out * rows.taps * columns.taps * (channels // lanes)
        self._forward, self._backward = (pool.Tasks(bound, name, batch, cycles) for name in ("forward", "backward"))

    def forward(self, source: Array, out: Array) -> None:
        self._check(source, out)
        self._forward.run(source, pool.NO_DIMENSIONS, source, out)

    def backward(self, source: Array, grad: Array, out: Array) -> None:
        self._check(source, grad, out)
        self._backward.run(grad, pool.NO_DIMENSIONS, source, out)

    def _check(self, *arrays: Array) -> None:
        if not all(map(is_plain, arrays, self._sizes * 2)):
            raise TypeError("pooling takes float32 arrays of the planned sizes, in C order")
