"""Emits the low-rank pass across for equal taps. Each step doubles the window, so the cost is logarithmic.

A running sum would be cheaper still, but it carries a NaN or an outlier along the row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import epilogue, jit
from convlens.cpu.compiler.ir import Module, Type, Value
from convlens.cpu.direct import sweep
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Sweep
from convlens.plan.problem import DType


class Spec(NamedTuple):
    vector: Type
    biased: bool
    target: DType


def bound(problem: CpuProblem, plan: Sweep, target: DType) -> jit.Bound:
    taps, itemsize = problem.geometry.columns.taps, problem.compute.itemsize
    tap = plan.spacing * itemsize
    # For each window on the way: the bytes to its second half, to its odd tap, and still to go.
    windows = [taps >> shift for shift in reversed(range(taps.bit_length() - 1))]
    steps = np.array(
        [(size // 2 * tap, size % 2 * (size - 1) * tap, (taps - size) * tap) for size in windows], np.int64
    )
    settings: jit.Settings = {"steps": steps, "last_step": steps[:-1].nbytes, "bias": taps * itemsize}
    spec = Spec(transfer.vector_type(problem), problem.biased, target)
    return jit.compiled(emit, spec, problem.machine).bind(settings)


def emit(spec: Spec) -> Module:
    """It takes a sweep's operands. It keeps partial sums in the row behind its source, and reads past its end."""
    module = Module()
    fn = module.function("entry", sweep.PARAMETERS)
    args, vector, itemsize = fn.args, spec.vector, spec.vector.scalar.size
    weight, partial = args.weights.broadcast(vector), args.source + args.rows * args.row_step
    biases = [(args.weights + fn.job.bias).broadcast(vector)] if spec.biased else None
    last = fn.job.steps + fn.job.last_step
    for y in fn.range(0, args.rows):
        pixels = args.source + y * args.row_step
        # Pixels are weighted as they are read, so that no sum overflows before the result would.
        halves, factor = fn.variable(pixels), fn.variable(weight)

        def doubled(at: Value, half: Value, odd: Value | None) -> Value:
            first, second = ((halves.value + at + step).load(vector) for step in (0, half))
            total = first.times_plus(factor.value, second * factor.value)
            return total if odd is None else (pixels + at + odd).load(vector).times_plus(weight, total)

        for step in fn.range(fn.job.steps, last, 24):
            half, odd, ahead = ((step + 8 * n).load() for n in range(3))
            for is_odd in fn.cases(odd.min(1), (0, 1)):
                for at in fn.range(0, args.cells * itemsize + ahead, vector.size):
                    (partial + at).store(doubled(at, half, odd if is_odd else None))
            halves.value, factor.value = partial, 1
        half, odd, line = last.load(), (last + 8).load(), args.target + y * args.target_row
        for is_odd in fn.cases(odd.min(1), (0, 1)):
            for x in fn.tiles(args.cells, vector.lanes):
                total = doubled(x * itemsize, half, odd if is_odd else None)
                epilogue.store([total], [line + x * spec.target.itemsize], biases, spec.target)
    return module
