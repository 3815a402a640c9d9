"""The low-rank method: a pass down and a pass across for each term, fused through a buffer of a few rows."""

from __future__ import annotations

import importlib
import math
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import guard, jit, signs
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.direct import sweep
from convlens.cpu.direct.rows import Region, RowBlocks, emit_task
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Sweep, Tile
from convlens.plan import factors
from convlens.plan.problem import Array, DType, Run


class Floored(NamedTuple):
    """What the check of the sign rule is compiled for."""

    vector: Type
    source: DType
    target: DType


def emit(floored: Floored | None) -> Module:
    module = Module()
    if floored:
        scan = signs.emit_scan(module, floored.vector, floored.source)
        clamp = signs.emit_clamp(module, floored.vector, floored.target)

    def convolve(fn: Function, region: Region) -> None:
        job, reading, writing = fn.job, region.reading, region.writing
        source, row_step = reading["source"], reading["row_step"]
        cells, target_row = writing["cells"], writing["target_row"]
        between, line, wide, height = fn.args.scratch + job.extra, job.line, cells + job.halo, job.least_rows
        has_negative, clean = fn.stack(8), fn.variable(-transfer.ENDLESS)

        def pass_down(y: Value, weights: Value) -> None:
            sweep.call(
                job.down,
                **reading | {"source": source + y * row_step},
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
            return sweep.call(
                job.across,
                source=between,
                row_step=line,
                offsets=job.across_offsets,
                weights=weights,
                **writing | {"target": results, "rows": height, "filters": fn.value(1)},
                negative=has_negative,
            )

        def keep_sign(y: Value, results: Value, end_of_weights: Value, number: Type) -> None:
            """Pixels that were read in place are searched only once a sum is negative, which is rare or soon over."""
            floor = end_of_weights - number.size
            with fn.when(has_negative.load().differs(0) & (floor.load(number) > -math.inf)):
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
                if floored:
                    keep_sign(y, results, own + job.filter_weights, floored.vector.scalar)

    emit_task(module, convolve)
    return module


def _reading_order(problem: CpuProblem, rank: int, down: Sweep, across: Sweep) -> tuple[Array, int]:
    """Where each weight that the passes read lies among a filter's `Factors`, and how many the pass down reads."""
    channels = problem.geometry.channels
    height = problem.geometry.rows.taps * channels
    starts = range(0, rank * (height + problem.geometry.columns.taps), height + problem.geometry.columns.taps)
    rows = [row * channels + channel for run in down.runs for channel in range(channels) for row in run]
    first = sweep.pack(np.add.outer(rows, starts)[np.newaxis], None, down.tile)[0]
    second = [start + height + tap for run in across.runs for start in starts for tap in run]
    return np.concatenate([first, second]), len(first)


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        (down, across), rank, itemsize = plan.sweeps, plan.rank, problem.compute.itemsize
        self._compute = between = problem.compute
        self._order, down_weights = _reading_order(problem, rank, down, across)
        least = Tile(1, down.tile.rows, max(down.tile.vectors, across.tile.vectors))
        # One more row lies behind the buffer, since the pass across reads past its end. A box needs another.
        rows = RowBlocks(problem, plan, least, extra_rows=rank * down.tile.rows + 1 + (plan.special == "box"))
        if plan.special:
            with guard.importing():
                special = importlib.import_module(f"convlens.cpu.direct.{plan.special}")
            second = special.bound(problem, across, rows.writes)
        else:
            second = sweep.bound(
                problem, across, factors.BLOCK_TERMS, between, rows.writes, problem.biased, plan.floored
            )
        staged = rows.stage.columns
        firsts = staged.positions[[run.start for run in across.runs]] * (problem.interleaved * itemsize)
        filter_weights = (len(self._order) + problem.biased + plan.floored) * itemsize
        settings = {
            "down": sweep.bound(problem, down, factors.BLOCK_TERMS, rows.reads, between, biased=False),
            "across": second,
            "across_offsets": firsts[:, None] + np.arange(rank) * (rows.extra_line * down.tile.rows),
            "line": rows.extra_line,
            "halo": (staged.length - rows.block.columns) * problem.interleaved,
            "rank": rank,
            "signed": problem.source.dtype.kind != "u",
            "down_weights": down_weights * itemsize,
            "filter_weights": filter_weights,
            "group_weights": 0 if problem.shared else filter_weights * problem.geometry.filters,
        }
        floored = Floored(transfer.vector_type(problem), rows.reads, rows.writes) if plan.floored else None
        self._tasks = rows.tasks(jit.compiled(emit, floored, problem.machine), settings, down.runs, 1)

    def load(self, split: factors.Factors, bias: Array | None) -> Run:
        """Each filter has its terms in reading order, and then its bias and its floor, if there are any."""
        packed = split.terms.reshape(len(split.terms), -1).take(self._order, 1)
        if bias is not None:
            packed = np.column_stack([packed, bias])
        if split.floors is not None:
            packed = np.column_stack([packed, split.floors + (0 if bias is None else bias)])
        return self._tasks.using(packed.astype(self._compute, order="C"))
