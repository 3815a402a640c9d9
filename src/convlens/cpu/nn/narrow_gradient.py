"""The gradient by the input of a stride-1 layer with few channels, for float32 NHWC batches.

As a convolution it would leave most lanes empty, and spend many products on padding. Here a vector spans a whole row
of the kernel, its columns and channels together. Each output scales such rows, which are then shifted and added.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit, summation
from convlens.cpu.compiler.ir import Module, Type, Value
from convlens.cpu.nn.pointwise import floats
from convlens.cpu.planning.machine import Machine
from convlens.cpu.planning.tuning import FMA_LATENCY, SCRATCH_BYTES
from convlens.cpu.runtime import pool
from convlens.geometry import Geometry, ceil_div
from convlens.plan.problem import Array


class Spec(NamedTuple):
    lanes: int
    channels: int
    vectors: int  # in a row of the kernel
    pixels: int  # the outputs of a tile, which divide a row of them


def spec_for(geometry: Geometry, machine: Machine) -> Spec | None:
    """None where a convolution is as fast."""
    rows, columns, channels, lanes = geometry.rows, geometry.columns, geometry.channels, machine.vector_bytes // 4
    vectors = ceil_div(columns.taps * channels, lanes)
    is_plain = geometry.groups == 1 and all(axis.stride == axis.dilation == 1 for axis in (rows, columns))
    fits = lanes <= columns.size * channels and 8 * (columns.out + columns.taps) * channels < SCRATCH_BYTES
    if not (is_plain and fits and channels < lanes and rows.taps * geometry.filters <= 2 * summation.BLOCK_TERMS):
        return None
    most = (machine.registers - 1) // vectors - 1  # beside a row of weights and one output
    pixels = max((n for n in range(1, most + 1) if columns.out % n == 0), default=0)
    return Spec(lanes, channels, vectors, pixels) if pixels * vectors >= 2 * FMA_LATENCY else None


def _overlapped(rows: list[list[Value]], spec: Spec) -> list[Value]:
    """The sum of the rows, each one pixel further along than the last."""
    zeros, pieces = rows[0][0].fn.value(0, rows[0][0].type), dict[int, list[Value]]()
    for pixel, row in enumerate(rows):
        first, shift = divmod(pixel * spec.channels, spec.lanes)
        for n, (low, high) in enumerate(zip([zeros, *row], [*row, zeros], strict=True)):
            pieces.setdefault(first + n, []).append(
                low.shuffle(range(spec.lanes - shift, 2 * spec.lanes - shift), high)
            )
    return [functools.reduce(Value.__add__, each) for each in pieces.values()]


def emit(spec: Spec) -> Module:
    module, vector, pixel = Module(), Type(True, 32, spec.lanes), 4 * spec.channels
    fn = blocks.task(module, hot=True)
    job, frame, line = fn.job, fn.frame, fn.args.scratch
    filters, row_bytes, weights_row = job.filters, job.row_bytes, spec.vectors * vector.size
    for image in fn.range(fn.args.first, fn.args.last):
        for row in fn.range(0, job.rows):
            for address in fn.range(line, line + job.line_bytes, vector.size):
                address.store(fn.value(0, vector))
            padded = row + job.top
            for column in fn.range(0, job.out_columns, spec.pixels):
                sums = [[fn.variable(0, vector) for _ in range(spec.vectors)] for _ in range(spec.pixels)]
                for tap in fn.range((padded - job.out_rows + 1).max(0), job.taps.min(padded + 1)):
                    start = (
                        frame.source + ((image * job.out_rows + padded - tap) * job.out_columns + column) * filters * 4
                    )
                    for filter in fn.range(0, filters, at_least_once=True):
                        at = frame.weights + (tap * filters + filter) * weights_row
                        weights = [(at + n * vector.size).load(vector) for n in range(spec.vectors)]
                        addresses = (start + 4 * filter).opaque().stepping(4 * filters, spec.pixels)
                        for address, totals in zip(addresses, sums, strict=True):
                            grad = address.broadcast(vector)
                            for total, weight in zip(totals, weights, strict=True):
                                total.value = grad.times_plus(weight, total.value)
                for n, piece in enumerate(_overlapped([[each.value for each in totals] for totals in sums], spec)):
                    place = line + column * pixel + n * vector.size
                    place.store(place.load(vector) + piece)
            target = frame.target + (image * job.rows + row) * row_bytes
            for at in fn.tiles(row_bytes, vector.size):
                (target + at).store((line + job.left * pixel + at).load(vector))
    return module


class NarrowGradient:
    def __init__(self, spec: Spec, geometry: Geometry, machine: Machine) -> None:
        rows, columns = geometry.rows, geometry.columns
        line_bytes = 4 * (columns.out * spec.channels + (spec.vectors + 1) * spec.lanes)
        settings = {"rows": rows.size, "top": rows.before, "taps": rows.taps, "out_rows": rows.out}
        settings |= {"row_bytes": 4 * columns.size * spec.channels, "left": columns.before, "out_columns": columns.out}
        bound = jit.compiled(emit, spec, machine).bind(
            settings | {"filters": geometry.filters, "line_bytes": line_bytes}
        )
        self._tasks = pool.Tasks(bound, "task", geometry.batch, geometry.outputs * rows.taps * spec.vectors / 2)
        self._packed = floats((rows.taps, geometry.filters, spec.vectors * spec.lanes))
        self._packed[...] = 0

    def run(self, filters: Array, grad: Array, out: Array) -> None:
        """`grad` and `out` are in C order."""
        rows = np.reshape(filters, (len(filters), -1, filters.shape[3])).swapaxes(1, 2)
        self._packed[..., : rows.shape[2]] = rows
        self._tasks.run(self._packed, pool.NO_DIMENSIONS, grad, out)
