"""Emits the sum or the maximum of each window, and its gradient, for float32 NHWC batches. Vectors span channels."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convlens.cpu import blocks, jit, pool
from convlens.cpu.ir import Function, Module, Type, Value
from convlens.geometry import Axis
from convlens.problem import Array, Machine

MOST_LANES = 32


class Spec(NamedTuple):
    largest: bool
    taps: tuple[int, int]
    lanes: int
    padded: bool


def _each_window(fn: Function, spec: Spec, image: Value) -> Iterator[tuple[Value, list[Value]]]:
    """The offsets of a vector of outputs and of its window. A cell in the padding repeats one in the image."""
    job = fn.job

    def cells(name: str, output: Value, taps: int) -> list[Value]:
        first = output * job[f"{name}_stride"] - job[f"{name}_before"]
        places = [first + tap for tap in range(taps)]
        return [place.max(0).min(job[f"{name}_size"] - 1) for place in places] if spec.padded else places

    pixel, width, columns = job.pixel, job.column_size, job.column_out
    for row in fn.range(0, job.row_out):
        lines = [(image * job.row_size + y) * width * pixel for y in cells("row", row, spec.taps[0])]
        results = (image * job.row_out + row) * columns * pixel
        for column in fn.range(0, columns):
            across = [x * pixel for x in cells("column", column, spec.taps[1])]
            for channel in fn.range(0, pixel, 4 * spec.lanes):
                yield results + column * pixel + channel, [line + x + channel for line in lines for x in across]


def _larger(a: Value, b: Value) -> Value:
    return ((a > b) | a.differs(a)).select(a, b)  # NaN wins


def emit(spec: Spec) -> Module:
    module, vector = Module(), Type(True, 32, spec.lanes)
    fn = blocks.task(module, "forward", hot=True)
    source, target, _, _, first, last = fn.arguments
    for image in fn.range(first, last):
        for output, window in _each_window(fn, spec, image):
            values = [(source + cell).load(vector) for cell in window]
            (target + output).store(functools.reduce(_larger if spec.largest else Value.__add__, values))

    fn = blocks.task(module, "backward", hot=True)
    source, target, grad, _, first, last = fn.arguments
    for image in fn.range(first, last):
        start = target + image * fn.job.image
        for address in fn.range(start, start + fn.job.image, vector.size):
            address.store(fn.value(0, vector))
        for output, window in _each_window(fn, spec, image):
            shares = [left := (grad + output).load(vector)] * len(window)
            if spec.largest:  # the first of equal cells takes all
                values = [(source + cell).load(vector) for cell in window]
                best = functools.reduce(Value.max, values)
                for n, value in enumerate(values):
                    wins = value.equals(best)
                    shares[n], left = wins.select(left, 0), wins.select(0, left)
            for cell, share in zip(window, shares, strict=True):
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
            settings |= {f"{name}_{key}": getattr(axis, key) for key in ("size", "stride", "before", "out")}
        bound = jit.compiled(emit, Spec(largest, (rows.taps, columns.taps), lanes, padded), machine).bind(settings)
        cycles = 2 * batch * rows.out * columns.out * rows.taps * columns.taps * (channels // lanes)
        self._forward, self._backward = (pool.Tasks(bound, name, batch, cycles) for name in ("forward", "backward"))

    def forward(self, source: Array) -> Array:
        source, result = _plain(source, self._shape), np.empty(self._result, np.float32)
        self._forward.run(0, jit.address(source), jit.address(result))
        return result

    def backward(self, source: Array, grad: Array) -> Array:
        source, result = _plain(source, self._shape), np.empty(self._shape, np.float32)
        self._backward.using(_plain(grad, self._result))(jit.address(source), jit.address(result))
        return result


def _plain(array: Array, shape: tuple[int, ...]) -> Array:
    return np.ascontiguousarray(array, np.float32).reshape(shape)
