"""The low-rank method: a pass down and a pass across for each term, fused through a buffer of a few rows."""

from __future__ import annotations

import math

import numpy as np

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import jit, signs
from convlens.cpu.compiler.ir import Function, Module, Value
from convlens.cpu.direct import fold, sweep
from convlens.cpu.direct.rows import Region, RowBlocks, emit_task
from convlens.cpu.planning import tiles
from convlens.cpu.planning.planner import Plan
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div
from convlens.plan import factors
from convlens.plan.problem import Array, Problem


def emit(specs: tuple[sweep.Sweep, sweep.Sweep | fold.Fold]) -> Module:
    module = Module()
    down, second = sweep.emit(module, "down", specs[0]), specs[1]
    if isinstance(second, fold.Fold):
        across = fold.emit(module, "across", second)
    else:
        across = sweep.emit(module, "across", second)
    height, vector = specs[0].tile.rows, second.vector
    if second.reports_sign:
        scan, clamp = signs.emit_scan(module, vector, specs[0].source), signs.emit_clamp(module, vector, second.target)

    def convolve(fn: Function, region: Region, operands: list[Value]) -> None:
        source, row_step, offsets, weights, target, target_row, target_filter, rows, cells, filters = operands
        job = fn.job
        between, line, wide = fn.arguments[3] + job.extra, job.line, cells + job.halo
        report = [fn.stack(8)] if second.reports_sign else []
        clean = fn.variable(-transfer.ENDLESS)

        def keep_sign(y: Value, results: Value, floor: Value) -> None:
            """Pixels that were read in place are searched only once a sum is negative, which is rare or soon over."""
            with fn.when(report[0].load().differs(0) & (floor.load(vector.scalar) > -math.inf)):
                with fn.when(region.in_place & region.negative.value.equals(0) & job.signed.differs(0)):
                    region.negative.value = fn.call(scan, source, row_step, clean.value, y, y + height, wide)
                    clean.value = y + height
                with fn.when(region.negative.value.equals(0)):
                    fn.call(clamp, results, target_row, height, cells, floor)

        for y in fn.tiles(rows, height):
            for filter in fn.range(0, filters):
                own = weights + (region.first_filter + filter) * job.filter_weights
                pixels, results = source + y * row_step, target + y * target_row + filter * target_filter
                fn.call(down, pixels, row_step, offsets, own, between, line, line * height, height, wide, job.rank)
                terms = (between, line, job.across_offsets, own + job.down_weights)
                fn.result.value |= fn.call(across, *terms, results, target_row, 0, height, cells, 1, *report)
                if second.reports_sign:
                    keep_sign(y, results, own + job.filter_weights - vector.scalar.size)

    emit_task(module, convolve)
    return module


class LowRank:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        geometry, rank, cell = problem.geometry, plan.rank, problem.compute.itemsize
        self._down, self._across = down, across = plan.tiles
        self._compute = problem.compute
        row_runs = tiles.row_runs(geometry.rows)
        taps = geometry.columns.taps
        column_runs, apart = tiles.column_runs(problem)
        if plan.folded:
            column_runs = [range(tap, tap + 1) for tap in range((taps + 1) // 2)]
        rows = np.arange(geometry.rows.taps * geometry.channels).reshape(geometry.rows.taps, -1)
        columns = np.arange(taps * rank).reshape(-1, rank)
        self._row_order = np.concatenate([rows[list(run)].T.ravel() for run in row_runs])
        self._column_order = np.concatenate([columns[list(run)].T.ravel() for run in column_runs])
        least = tiles.Tile(1, down.rows, max(down.vectors, across.vectors))
        layout = RowBlocks(problem, plan, least, extra_rows=rank * down.rows + plan.folded)
        vector, block, between = transfer.vector_type(problem), factors.BLOCK_TERMS, problem.compute
        counts = tiles.count_runs(row_runs, geometry.channels), tiles.count_runs(column_runs, rank)
        biased, floored = problem.biased, plan.floored
        self.spec = (
            sweep.Sweep(vector, down, counts[0], 0, False, block, layout.reads, between),
            fold.Fold(vector, across.vectors, taps, problem.interleaved, rank, biased, layout.writes, floored)
            if plan.folded
            else sweep.Sweep(vector, across, counts[1], apart, biased, block, between, layout.writes, floored),
        )

        staged = layout.stage.columns
        firsts = staged.positions[[run.start for run in column_runs]] * (problem.interleaved * cell)
        down_weights = rows.size * down.filters * ceil_div(rank, down.filters) * cell
        filter_weights = down_weights + (self._column_order.size + biased + floored) * cell
        bound = jit.compiled(emit, self.spec, problem.machine).bind(
            {
                **layout.settings(),
                **layout.offsets(row_runs, 1),
                "across_offsets": firsts[:, None] + np.arange(rank) * (layout.extra_line * down.rows),
                "line": layout.extra_line,
                "halo": (staged.length - layout.block.columns) * problem.interleaved,
                "rank": rank,
                "signed": problem.source.dtype.kind != "u",
                "down_weights": down_weights,
                "filter_weights": filter_weights,
                "group_weights": 0 if problem.shared else filter_weights * geometry.filters,
            }
        )
        self._tasks = pool.Tasks(bound, "task", layout.total.blocks(layout.block), plan.cycles, layout.scratch)

    def load(self, split: factors.Factors, bias: Array | None) -> pool.Run:
        down = split.down.take(self._row_order, axis=1)
        across = split.across.reshape(len(down), -1, 1).take(self._column_order, axis=1)
        packed = [sweep.pack(down, None, self._down), sweep.pack(across, bias, self._across)]
        if split.floors is not None:
            packed.append((split.floors + (0 if bias is None else bias))[:, None])
        return self._tasks.using(np.concatenate(packed, axis=1, dtype=self._compute))
