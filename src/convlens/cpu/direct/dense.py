"""The direct method: every weight meets every pixel, and one load serves a whole tile of the bank."""

from __future__ import annotations

import numpy as np

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import jit, summation
from convlens.cpu.compiler.ir import Function, Module, Value
from convlens.cpu.direct import sweep
from convlens.cpu.direct.rows import Region, RowBlocks, emit_task
from convlens.cpu.planning import tiles
from convlens.cpu.planning.planner import Plan
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div
from convlens.plan.problem import Array, Problem


def emit(spec: sweep.Sweep) -> Module:
    module = Module()
    loop = sweep.emit(module, "sweep", spec)

    def convolve(fn: Function, region: Region, operands: list[Value]) -> None:
        operands[3] += region.first_filter // spec.tile.filters * fn.job.tile_weights
        fn.result.value |= fn.call(loop, *operands)

    emit_task(module, convolve)
    return module


class Direct:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        geometry = problem.geometry
        runs, columns = tiles.row_runs(geometry.rows), geometry.columns.taps
        self._tile = tile = plan.tiles[0]
        self._shape = (geometry.terms, 1 if problem.shared else geometry.groups, geometry.filters)
        terms = np.arange(geometry.terms).reshape(geometry.rows.taps, columns, geometry.channels)
        self._order = np.concatenate([terms[list(run)].T.ravel() for run in runs])
        counts = tiles.count_runs(runs, columns * geometry.channels)
        layout, vector = RowBlocks(problem, plan, tile), transfer.vector_type(problem)
        self.spec = sweep.Sweep(
            vector, tile, counts, 0, problem.biased, summation.BLOCK_TERMS, layout.reads, layout.writes
        )
        tile_weights = (geometry.terms + problem.biased) * tile.filters * problem.compute.itemsize
        bound = jit.compiled(emit, self.spec, problem.machine).bind(
            {
                **layout.settings(),
                **layout.offsets(runs, columns),
                "tile_weights": tile_weights,
                "group_weights": 0 if problem.shared else tile_weights * ceil_div(geometry.filters, tile.filters),
            }
        )
        self._tasks = pool.Tasks(bound, "task", layout.total.blocks(layout.block), plan.cycles, layout.scratch)

    def load(self, weights: Array, bias: Array | None) -> pool.Run:
        terms = weights.reshape(self._shape).take(self._order, axis=0).transpose(1, 0, 2)
        return self._tasks.using(sweep.pack(terms, bias, self._tile))
