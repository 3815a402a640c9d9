"""Emits the low-rank pass across for a few symmetric taps: each pair of pixels is added, then multiplied once.

It is compiled for one number of taps, and saves about a tenth of a call, so only large images get it. Every other
load that would straddle cache lines is a shift of two whole vectors, for which the freed multiplier makes room.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import epilogue, jit
from convlens.cpu.compiler.ir import Module, Type, Value
from convlens.cpu.direct import sweep
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Sweep
from convlens.plan.problem import DType


class Spec(NamedTuple):
    vector: Type
    vectors: int
    taps: int
    spacing: int  # values from one tap to the next
    biased: bool
    target: DType


def bound(problem: CpuProblem, plan: Sweep, target: DType) -> jit.Bound:
    taps = problem.geometry.columns.taps
    spec = Spec(transfer.vector_type(problem), plan.tile.vectors, taps, plan.spacing, problem.biased, target)
    return jit.compiled(emit, spec, problem.machine).bind({})


def emit(spec: Spec) -> Module:
    """It takes a sweep's operands, and reads up to a vector past a row's end."""
    module = Module()
    fn = module.function("entry", sweep.PARAMETERS)
    source, row_step, weights, target, target_row = (
        fn.args.by_name[name] for name in ("source", "row_step", "weights", "target", "target_row")
    )
    vector, lanes, itemsize = spec.vector, spec.vector.lanes, spec.vector.scalar.size

    @functools.cache
    def read(line: Value, at: int) -> Value:
        shift = at % lanes
        if shift == 0 or shift % 2:
            return (line + at * itemsize).load(vector)
        return read(line, at - shift).shuffle(range(shift, shift + lanes), read(line, at - shift + lanes))

    for y in fn.range(0, fn.args.rows):
        for x in fn.tiles(fn.args.cells, spec.vectors * lanes):
            sums, line = [fn.value(0, vector)] * spec.vectors, source + y * row_step + x * itemsize
            for tap in range((spec.taps + 1) // 2):
                weight = (weights + tap * itemsize).broadcast(vector)
                for n in range(spec.vectors):
                    pair = [read(line, n * lanes + each * spec.spacing) for each in sorted({tap, spec.taps - 1 - tap})]
                    sums[n] = sum(pair[1:], pair[0]).times_plus(weight, sums[n])
            biases = [(weights + spec.taps * itemsize).broadcast(vector)] * spec.vectors if spec.biased else None
            places = [target + y * target_row + (x + n * lanes) * spec.target.itemsize for n in range(spec.vectors)]
            epilogue.store(sums, places, biases, spec.target)
    return module
