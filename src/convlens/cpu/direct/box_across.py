"""Emits the low-rank pass across for equal taps. Each step doubles the window, and the first steps share one loop.

A running sum would carry a NaN or an outlier along the row. Here every partial sum lies within the window that uses it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import epilogue, jit
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.direct import sweep
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Sweep, box_shifts
from convlens.cpu.planning.tuning import CACHE_LINE
from convlens.plan.problem import DType

# The last step adds up to this many windows, which costs less than doubling them.
_MOST_ADDED, _VECTORS = 4, 2


class Spec(NamedTuple):
    vector: Type
    shifts: tuple[int, ...]  # values to the second half of each window that is doubled in registers
    biased: bool
    target: DType


def bound(problem: CpuProblem, plan: Sweep, target: DType) -> jit.Bound:
    """A window is so many strides of whole vectors, and a rest of fewer taps."""
    taps, itemsize, shifts = problem.geometry.columns.taps, problem.compute.itemsize, box_shifts(problem)
    stride = (plan.spacing << len(shifts)) * itemsize
    count, rest = divmod(taps, 1 << len(shifts))
    # For each doubling in memory: the bytes to the second half, and to the rest if one more stride joins it.
    steps, end = list[tuple[int, int]](), count * stride
    while count > _MOST_ADDED:
        steps.append((stride, (count % 2) * (count - 1) * stride))
        count, stride = count // 2, 2 * stride
    settings: jit.Settings = {
        "steps": np.array(steps, np.int64),
        "step_bytes": 16 * len(steps),
        "count": count,
        "stride": stride,
        "rest": rest,
        "rest_at": end,
        "halo": (taps - 1) * plan.spacing * itemsize,
        "bias": taps * itemsize,
    }
    spec = Spec(transfer.vector_type(problem), shifts, problem.biased, target)
    return jit.compiled(emit, spec, problem.machine).bind(settings)


class _Following:
    """The vectors that follow the present one, in a loop that runs backwards along a row."""

    def __init__(self, fn: Function, vector: Type, shift: int) -> None:
        self._lanes, (self._whole, self._part) = vector.lanes, divmod(shift, vector.lanes)
        self._held = [fn.variable(0, vector) for _ in range(math.ceil(shift / vector.lanes))]

    def shifted(self, present: Value) -> Value:
        row = [present, *(each.value for each in self._held)]
        for each, value in zip(self._held, row, strict=False):
            each.value = value
        first = row[self._whole]
        return first.shuffle(range(self._part, self._part + self._lanes), row[-1]) if self._part else first


def emit(spec: Spec) -> Module:
    """It takes a sweep's operands. It overwrites its source and the row behind that, and reads past their ends."""
    module = Module()
    fn = module.function("entry", sweep.PARAMETERS)
    job, args, vector, itemsize = fn.job, fn.args, spec.vector, spec.vector.scalar.size
    weight, rests = args.weights.broadcast(vector), args.source + args.rows * args.row_step
    biases = [(args.weights + job.bias).broadcast(vector)] * _VECTORS if spec.biased else None
    joins = [(job.rest & (1 << level)).splat(vector.lanes).differs(0) for level in range(len(spec.shifts))]
    length, rest_at = args.cells * itemsize, rests + job.rest_at
    size = _VECTORS * vector.size
    end = (length + job.halo + (size - 1)) & -size
    for y in fn.range(0, args.rows):
        windows, line = args.source + y * args.row_step, args.target + y * args.target_row
        ahead = [(_Following(fn, vector, shift), _Following(fn, vector, shift)) for shift in spec.shifts]
        for back in fn.range(0, end, size, at_least_once=True):
            written = (back >> itemsize.bit_length() - 1) * spec.target.itemsize
            for line_start in range(0, _VECTORS * vector.lanes * spec.target.itemsize, CACHE_LINE):
                (line + written + line_start).prefetch()
            for at in [end - back - n * vector.size for n in range(1, _VECTORS + 1)]:
                # Pixels are weighted as they are read, so that no sum overflows before the result would.
                window, rest = (windows + at).load(vector) * weight, fn.value(0, vector)
                for level, ((halves, tails), joined) in enumerate(zip(ahead, joins, strict=True)):
                    rest = joined.select(window + tails.shifted(rest) if level else window, rest)
                    window += halves.shifted(window)
                (windows + at).store(window)
                (rests + at).store(rest)
        with fn.when(job.rest.equals(0)):  # the row of rests then ends before the last windows' own
            for at in fn.range(end, length + job.rest_at + vector.size, vector.size):
                (rests + at).store(fn.value(0, vector))

        for step in fn.range(job.steps, job.steps + job.step_bytes, 16):
            half, odd = step.load(), (step + 8).load()
            with fn.when(odd.differs(0)):
                for at in fn.range(0, length, vector.size):
                    (rest_at + at).store((rest_at + at).load(vector) + (windows + odd + at).load(vector))
            for at in fn.range(windows, windows + end - half, vector.size):
                at.store(at.load(vector) + (at + half).load(vector))

        stride = job.stride
        for count in fn.cases(job.count, range(_MOST_ADDED + 1)):
            for x in fn.tiles(args.cells, _VECTORS * vector.lanes):
                parts = [rest_at + x * itemsize, *list((windows + x * itemsize).stepping(stride, count))[:count]]
                columns = [[(part + n * vector.size).load(vector) for part in parts] for n in range(_VECTORS)]
                places = [line + (x + n * vector.lanes) * spec.target.itemsize for n in range(_VECTORS)]
                epilogue.store([sum(each[1:], each[0]) for each in columns], places, biases, spec.target)
    return module
