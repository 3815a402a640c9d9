"""Finds a kernel's rank and its factors, by Gaussian elimination with full pivoting, in float64.

It is compiled, since a new kernel on every call would otherwise spend longer in NumPy than in the convolution.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import INT, Function, Module, Record, Type, Value
from convlens.cpu.runtime import pool
from convlens.plan import factors
from convlens.plan.problem import Array

_DOUBLE, _LANES = Type(True, 64), 4
_EXPONENT_BITS = 0x7FF << 52
# Under this, a power of two times the pivot could lose digits.
_SMALLEST_PIVOT = 1e-280
_LARGEST = {4: float(np.finfo(np.float32).max), 8: float(np.finfo(np.float64).max)}
# A sample with about this many weights a side rules out most large kernels, in a small part of the time.
_SAMPLED_SIDE, _SAMPLED_FROM = 24, 1 << 14
_SETTINGS = ("filters", "height", "width", "most", "tolerance")
_RESULTS = ("rank", "slack", "largest")


def _power_of_two(size: Value) -> Value:
    """The largest that does not exceed a positive number."""
    return (size.cast("bitcast", INT) & _EXPONENT_BITS).cast("bitcast", _DOUBLE)


def _each(fn: Function, count: Value) -> Iterator[Value]:
    return fn.range(0, 8 * count, 8)


def _emit_subtract(module: Module) -> Function:
    """Takes `term` from `rest`. At `found` it leaves what remains: the sum of the sizes, the largest, and its row."""
    fn = module.function("subtract", "rest term height width found")
    rest, down, height, width, found = fn.args
    across, whole = down + 8 * height, 8 * (width & -_LANES)
    total, largest, pivot_row = fn.variable(0, _DOUBLE), fn.variable(0, _DOUBLE), fn.variable(rest)
    for y in _each(fn, height):
        row = rest + y * width
        for lanes, start, stop in ((_LANES, 0, whole), (1, whole, 8 * width)):
            vector = _DOUBLE.times(lanes)
            factor, sizes, top = (down + y).broadcast(vector), fn.variable(0, vector), fn.variable(0, vector)
            for x in fn.range(start, stop, vector.size):
                left = (row + x).load(vector) - factor * (across + x).load(vector)
                (row + x).store(left)
                sizes.value += left.intrinsic("fabs")
                top.value = top.value.max(left.intrinsic("fabs"))
            total.value += sizes.value.total()
            own = functools.reduce(Value.max, map(top.value.lane, range(lanes)))
            pivot_row.value = (own > largest.value).select(row, pivot_row.value)
            largest.value = largest.value.max(own)
    for n, value in enumerate((total, largest, pivot_row)):
        (found + 8 * n).store(value.value)
    return fn


def _emit_factor(module: Module) -> Function:
    """Writes the `term` that takes out the pivot. At `found` it leaves the term's size, and the largest of its row."""
    fn = module.function("factor", "rest term height width found", hot=False)
    rest, down, height, width, found = fn.args
    across, size, row = down + 8 * height, (found + 8).load(_DOUBLE), (found + 16).load()
    x = fn.variable(0)
    with fn.repeat_while(lambda: (row + x.value).load(_DOUBLE).intrinsic("fabs") < size):
        x.value += 8
    pivot, column = (row + x.value).load(_DOUBLE), rest + x.value

    # The greatest common divisor of the column's weights, with which integer kernels split exactly.
    step = _power_of_two(size) * 2.0**-23
    divisor, column_size = fn.variable(0), fn.variable(0, _DOUBLE)
    for y in _each(fn, height):
        weight = (column + y * width).load(_DOUBLE).intrinsic("fabs")
        column_size.value += weight
        with fn.when(divisor.value.differs(1)):
            other = fn.variable((weight / step).cast("fptosi", INT))
            with fn.repeat_while(lambda: other.value.differs(0)):
                divisor.value, other.value = other.value, divisor.value % other.value
    unit = divisor.value.cast("sitofp", _DOUBLE) * step
    # A first pass of gain 1/2 or less cannot overflow; a power of two keeps integer kernels exact.
    gain = _power_of_two(column_size.value / unit) * 4.0

    for y in _each(fn, height):
        (down + y).store((column + y * width).load(_DOUBLE) / (unit * gain))
    row_size, largest, divider = fn.variable(0, _DOUBLE), fn.variable(0, _DOUBLE), pivot / unit / gain
    for at in _each(fn, width):
        weight = (row + at).load(_DOUBLE) / divider
        (across + at).store(weight)
        row_size.value += weight.intrinsic("fabs")
        largest.value = largest.value.max(weight.intrinsic("fabs"))
    found.store(column_size.value / (unit * gain) * row_size.value)
    (found + 8).store(largest.value)
    return fn


def emit(_: None) -> Module:
    """The task reads the matrices as its source and `_SETTINGS` as its weights, and writes terms and then `_RESULTS`.

    The rank stays 0 if a filter needs more than `most` terms. The slack is the least that a filter's residual leaves of
    its allowed error, as a share of its terms' sizes.
    """
    module = Module()
    subtract, factor = _emit_subtract(module), _emit_factor(module)
    fn = blocks.task(module)
    settings, found = Record(fn.frame.weights, _SETTINGS), fn.stack(24)
    height, width, most = settings.height, settings.width, settings.most
    term_bytes = 8 * (height + width)
    rank, slack, largest = fn.variable(1), fn.variable(math.inf, _DOUBLE), fn.variable(0, _DOUBLE)
    for filter in fn.range(0, settings.filters):
        rest, terms = fn.frame.source + filter * height * width * 8, fn.frame.target + filter * most * term_bytes
        fn.call(subtract, rest, terms, height, width, found)  # the terms start as zeros
        allowed = found.load(_DOUBLE) * settings.place("tolerance").load(_DOUBLE)
        count, size = fn.variable(0), fn.variable(0, _DOUBLE)
        with fn.repeat_while(lambda: ~(found.load(_DOUBLE) <= allowed * 0.5) | ~(allowed < math.inf)):
            with fn.when(
                count.value.equals(most) | ((found + 8).load(_DOUBLE) < _SMALLEST_PIVOT) | ~(allowed < math.inf)
            ):
                fn.finish()
            term = terms + count.value * term_bytes
            fn.call(factor, rest, term, height, width, found)
            size.value += found.load(_DOUBLE)
            largest.value = largest.value.max((found + 8).load(_DOUBLE))
            fn.call(subtract, rest, term, height, width, found)
            count.value += 1
        rank.value = rank.value.max(count.value)
        slack.value = (count.value > 0).select(
            slack.value.min((allowed - found.load(_DOUBLE)) / size.value), slack.value
        )
    results = Record(fn.frame.target + settings.filters * most * term_bytes, _RESULTS)
    for name, value in zip(_RESULTS, (rank.value.cast("sitofp", _DOUBLE), slack.value, largest.value), strict=True):
        results.place(name).store(value)
    return module


@functools.cache
def _task() -> pool.Tasks:
    return pool.Tasks(jit.compiled(emit, None, jit.machines()[0]).bind({}), "task", 1, 0)


class Splitter:
    """Splits weights of one shape into the fewest terms, up to `most`, that keep the accuracy rule."""

    def __init__(self, shape: tuple[int, ...], itemsize: int, most: int) -> None:
        rows, self._width, channels, filters = shape
        self._height, self._itemsize, self._run = rows * channels, itemsize, _task().run
        self._shape = (filters, min(most, self._height, self._width), self._height + self._width)
        self._size = math.prod(self._shape) + len(_RESULTS)
        self._settings = np.array([filters, self._height, self._width, self._shape[1], 0], np.int64)
        self._settings.view(np.float64)[-1] = factors.TOLERANCE[itemsize]
        self._sampler: Splitter | None = None
        if rows * self._width >= _SAMPLED_FROM and most < _SAMPLED_SIDE < min(rows, self._width):
            steps = [(side, side // _SAMPLED_SIDE) for side in (rows, self._width)]
            self._sample = tuple([slice(side // 2 % step, side, step) for side, step in steps])
            sides = [len(range(each.stop)[each]) for each in self._sample]
            self._sampler = Splitter((*sides, channels, filters), 4, most)

    def _eliminate(self, weights: Array) -> Array:
        memory = np.zeros(self._size)
        self._run(self._settings, pool.NO_DIMENSIONS, factors.matrices(weights), memory)
        return memory

    def __call__(self, weights: Array) -> factors.Factors | None:
        if self._sampler and not self._sampler._eliminate(weights[self._sample])[-len(_RESULTS)]:
            return None
        memory = self._eliminate(weights)
        found, slack, largest = memory[-3:].tolist()
        if not found or largest > _LARGEST[self._itemsize]:
            return None
        rank = int(found)
        # Terms that cancel magnify rounding.
        if not slack >= factors.rounding_share(self._height, self._width, rank, self._itemsize):
            return None
        terms = np.ndarray(self._shape, np.float64, memory)[:, :rank]
        # The first term has the weights' own signs, so one term alone keeps the sign rule.
        if rank > 1 and (floors := factors.floors(weights)).max() == 0:
            return factors.Factors(terms, self._height, floors)
        return factors.Factors(terms, self._height)
