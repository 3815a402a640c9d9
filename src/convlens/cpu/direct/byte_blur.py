"""The low-rank method for a short symmetric blur of whole weights, from bytes to bytes, with both passes in registers.

A vector of bytes is taken as 16-bit lanes, whose low and high halves are the even and the odd pixels. So no value
ever changes lanes.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import epilogue, jit
from convlens.cpu.compiler.ir import Module, Type, Value
from convlens.cpu.direct import dense, sweep
from convlens.cpu.direct.rows import RowBlocks
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SWEEP_PREFETCH
from convlens.plan.factors import Factors
from convlens.plan.problem import Array, Run


class Spec(NamedTuple):
    vector: Type
    height: int  # of a tile
    rows: int
    columns: int
    spacing: int  # bytes from one tap to the next


def _folded(values: list[Value], weights: list[Value]) -> Value:
    pairs = [first + last for first, last in zip(values[: len(values) // 2], reversed(values), strict=False)]
    pairs += values[len(pairs) : len(values) - len(pairs)]
    return functools.reduce(Value.__add__, map(Value.__mul__, pairs, weights))


def emit(spec: Spec) -> Module:
    """It takes a sweep's operands. Its weights are the column, the row and the shift."""
    module = Module()
    fn = module.function("entry", sweep.PARAMETERS)
    args, vector, last = fn.args, spec.vector, (spec.columns - 1) * spec.spacing
    *weights, shift = ((args.weights + 2 * n).broadcast(vector) for n in range(spec.rows + spec.columns + 1))

    def across(line: Value) -> list[Value]:
        """The sums of a row's even outputs, and of its odd ones."""
        halves: dict[int, Value] = {}
        for at in sorted({at + odd for at in range(0, last + 1, spec.spacing) for odd in (0, 1)}):
            if at not in halves:
                both = (line + min(at, last)).load(vector)
                halves = {min(at, last): both & 0xFF, min(at, last) + 1: both >> 8} | halves
        taps = ([halves[at + odd] for at in range(0, last + 1, spec.spacing)] for odd in (0, 1))
        return [_folded(each, weights[spec.rows :]) for each in taps]

    for y in fn.tiles(args.rows, spec.height):
        for x in fn.tiles(args.cells, vector.size):
            places, window = (args.target + y * args.target_row + x).stepping(args.target_row, spec.height), []
            for line in (args.source + y * args.row_step + x).stepping(args.row_step, spec.height + spec.rows - 1):
                window.append(across(line))
                if len(window) == spec.rows:
                    (line + SWEEP_PREFETCH).prefetch()
                    sums = (_folded(list(each), weights) for each in zip(*window, strict=True))
                    even, odd = (epilogue.rounded(total, shift, signed=False) for total in sums)
                    next(places).store(even | odd << 8)
                    del window[0]
    return module


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        geometry, tile = problem.geometry, plan.sweeps[0].tile
        taps = geometry.rows.taps, geometry.columns.taps
        spec = Spec(transfer.vector_type(problem), tile.rows, *taps, problem.interleaved)
        self._tasks = dense.tasks(
            RowBlocks(problem, plan, tile), plan, jit.compiled(emit, spec, problem.machine).bind({})
        )

    def load(self, split: Factors, shifts: Array) -> Run:
        return self._tasks.using(np.column_stack([split.terms[:, 0], shifts]))
