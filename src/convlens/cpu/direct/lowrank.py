"""The low-rank method: a pass down and a pass across for each term, fused through a buffer of a few rows."""

from __future__ import annotations

import math

import numpy as np

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import jit, signs
from convlens.cpu.compiler.ir import Function, Module, Value
from convlens.cpu.direct import fold, sweep
from convlens.cpu.direct.rows import Region, RowBlocks, emit_task
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Tile
from convlens.plan import factors
from convlens.plan.problem import Array, Run


def emit(specs: tuple[sweep.Spec, sweep.Spec | None]) -> Module:
    """Without a second sweep, the pass across is the job's `fold`."""
    module, (first, second) = Module(), specs
    down, across = sweep.emit(module, "down", first), second and sweep.emit(module, "across", second)
    height, vector = first.tile.rows, first.vector
    if second and second.reports_sign:
        scan, clamp = signs.emit_scan(module, vector, first.source), signs.emit_clamp(module, vector, second.target)

    def convolve(fn: Function, region: Region) -> None:
        job, reading, writing = fn.job, region.reading, region.writing
        source, row_step = reading["source"], reading["row_step"]
        cells, target_row = writing["cells"], writing["target_row"]
        between, line, wide = fn.args.scratch + job.extra, job.line, cells + job.halo
        has_negative, clean = fn.stack(8), fn.variable(-transfer.ENDLESS)

        def pass_down(y: Value, weights: Value) -> None:
            fn.call(
                down,
                **reading | {"source": source + y * row_step},
                schedule=job.down_schedule,
                weights=weights,
                target=between,
                target_row=line,
                target_filter=line * height,
                rows=height,
                cells=wide,
                filters=job.rank,
                negative=0,
            )

        def pass_across(weights: Value, results: Value) -> Value:
            if across is None:
                return transfer.call(job.fold, between, line, weights, results, target_row, height, cells)
            return fn.call(
                across,
                source=between,
                row_step=line,
                offsets=job.across_offsets,
                schedule=job.across_schedule,
                weights=weights,
                **writing | {"target": results, "rows": fn.value(height), "filters": fn.value(1)},
                negative=has_negative,
            )

        def keep_sign(y: Value, results: Value, floor: Value) -> None:
            """Pixels that were read in place are searched only once a sum is negative, which is rare or soon over."""
            with fn.when(has_negative.load().differs(0) & (floor.load(vector.scalar) > -math.inf)):
                with fn.when(region.in_place & region.negative.value.equals(0) & job.signed.differs(0)):
                    region.negative.value = fn.call(scan, source, row_step, clean.value, y, y + height, wide)
                    clean.value = y + height
                with fn.when(region.negative.value.equals(0)):
                    fn.call(clamp, results, target_row, height, cells, floor)

        for y in fn.tiles(writing["rows"], height):
            for filter in fn.range(0, writing["filters"]):
                own = region.weights + (region.first_filter + filter) * job.filter_weights
                results = writing["target"] + y * target_row + filter * writing["target_filter"]
                pass_down(y, own)
                fn.result.value |= pass_across(own + job.down_weights, results)
                if second and second.reports_sign:
                    keep_sign(y, results, own + job.filter_weights - vector.scalar.size)

    emit_task(module, convolve)
    return module


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        geometry, rank, itemsize = problem.geometry, plan.rank, problem.compute.itemsize
        down, across = plan.sweeps
        self._compute = problem.compute
        # The order in which the passes read one filter's terms, which `Factors` holds one after the other.
        height, channels = geometry.rows.taps * geometry.channels, geometry.channels
        starts = np.arange(rank) * (height + geometry.columns.taps)
        down_order = [row * channels + channel for run in down.runs for channel in range(channels) for row in run]
        across_order = [start + height + tap for run in across.runs for start in starts.tolist() for tap in run]
        first_pass = sweep.pack((np.array(down_order)[:, None] + starts)[None], None, down.tile)[0]
        self._order = np.concatenate([first_pass, across_order])

        least = Tile(1, down.tile.rows, max(down.tile.vectors, across.tile.vectors))
        rows = RowBlocks(
            problem, plan, least, extra_rows=rank * down.tile.rows + 1
        )  # the pass across reads past the end
        vector, between = transfer.vector_type(problem), problem.compute
        (down_schedule, long_down), (across_schedule, long_across) = (
            sweep.schedule(each, factors.BLOCK_TERMS) for each in plan.sweeps
        )
        first = sweep.Spec(vector, down.tile, down.lengths, 0, long_down, False, rows.reads, between)
        second, folding = None, None
        if plan.folded:
            spec = fold.Spec(
                vector, across.tile.vectors, geometry.columns.taps, across.spacing, problem.biased, rows.writes
            )
            folding = jit.compiled(fold.emit, spec, problem.machine).bind({})
        else:
            second = sweep.Spec(
                vector,
                across.tile,
                across.lengths,
                across.spacing,
                long_across,
                problem.biased,
                between,
                rows.writes,
                plan.floored,
            )
        staged = rows.stage.columns
        firsts = staged.positions[[run.start for run in across.runs]] * (problem.interleaved * itemsize)
        filter_weights = (len(self._order) + problem.biased + plan.floored) * itemsize
        settings = {
            "fold": folding,
            "down_schedule": down_schedule,
            "across_schedule": across_schedule,
            "across_offsets": firsts[:, None] + np.arange(rank) * (rows.extra_line * down.tile.rows),
            "line": rows.extra_line,
            "halo": (staged.length - rows.block.columns) * problem.interleaved,
            "rank": rank,
            "signed": problem.source.dtype.kind != "u",
            "down_weights": len(first_pass) * itemsize,
            "filter_weights": filter_weights,
            "group_weights": 0 if problem.shared else filter_weights * geometry.filters,
        }
        self._tasks = rows.tasks(jit.compiled(emit, (first, second), problem.machine), settings, down.runs, 1)

    def load(self, split: factors.Factors, bias: Array | None) -> Run:
        """Each filter has its terms in reading order, and then its bias and its floor, if there are any."""
        packed = split.terms.reshape(len(split.terms), -1).take(self._order, 1)
        if bias is not None:
            packed = np.column_stack([packed, bias])
        if split.floors is not None:
            packed = np.column_stack([packed, split.floors + (0 if bias is None else bias)])
        return self._tasks.using(packed.astype(self._compute, order="C"))
