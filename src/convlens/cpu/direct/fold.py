"""Emits the low-rank pass across for symmetric taps: each pair of pixels is added, then multiplied once.

The pass is limited by loads that straddle cache lines, so every other one is replaced by a shift of two
whole vectors, and the multiplier that folding frees makes room for those shifts.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from convlens.cpu.compiler import convert, signs
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.plan.problem import DType


class Fold(NamedTuple):
    vector: Type
    vectors: int
    taps: int
    step: int  # values from one tap to the next
    rank: int
    biased: bool
    target: DType
    reports_sign: bool


def emit(module: Module, name: str, spec: Fold) -> Function:
    """It takes a sweep's operands, with an offset for each term, and reads up to a vector past a row's end."""
    fn = module.function(name, 10 + spec.reports_sign)
    source, row_step, offsets, weights, target, target_row, _, rows, cells, _ = fn.arguments[:10]
    vector, lanes, cell, half = spec.vector, spec.vector.lanes, spec.vector.scalar.size, (spec.taps + 1) // 2
    written = convert.stored_type(spec.target, lanes)
    lowest = signs.Lowest(fn, vector) if spec.reports_sign else None

    @functools.cache
    def read(line: Value, at: int) -> Value:
        shift = at % lanes
        if shift == 0 or shift % 2:
            return (line + at * cell).load(vector)
        return read(line, at - shift).shuffle(range(shift, shift + lanes), read(line, at - shift + lanes))

    for y in fn.range(0, rows):
        for x in fn.tiles(cells, spec.vectors * lanes):
            sums = [fn.value(0, vector)] * spec.vectors
            for term in range(spec.rank):
                line = source + y * row_step + x * cell + (offsets + 8 * term).load()
                for tap in range(half):
                    weight = (weights + (tap * spec.rank + term) * cell).broadcast(vector)
                    for n in range(spec.vectors):
                        pair = [read(line, n * lanes + each * spec.step) for each in sorted({tap, spec.taps - 1 - tap})]
                        sums[n] = sum(pair[1:], pair[0]).times_plus(weight, sums[n])
            if lowest:
                lowest.add(sums)
            if spec.biased:
                sums = [each + (weights + half * spec.rank * cell).broadcast(vector) for each in sums]
            convert.report_nan(sums, spec.target)
            for n, each in enumerate(sums):
                place = target + y * target_row + x * written.scalar.size + n * written.size
                place.store(convert.encode(each, spec.target))
    if lowest:
        fn.arguments[10].store(lowest.negative())
    return fn
