"""The low-rank method: a pass down and a pass across for each term, fused through a buffer of a few rows."""

from __future__ import annotations

import importlib
import math
from typing import Any, NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks, listing, staging, transfer
from convlens.cpu.compiler import guard, jit, signs
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value, Variable
from convlens.cpu.direct import sweep
from convlens.cpu.direct.rows import Region, RowBlocks, emit_task
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Sweep, Tile
from convlens.plan import factors
from convlens.plan.problem import Array, DType, Run


class Spec(NamedTuple):
    in_place: bool
    piece: int  # the bytes of a pixel of sums that are copied at once; 0 if no padding is made of them
    # What the check of the sign rule is compiled for, if there is one: the vector, the source and the target.
    floored: tuple[Type, DType, DType] | None


class _Window(NamedTuple):
    """A block's rows, listed in a table."""

    table: Value
    cells: Value  # of each row, that the pass down reads
    skipped: Operand  # bytes of its sums that are padding, before the first
    negative: Variable  # nonzero once a negative pixel has been seen in it
    columns: tuple[Value, ...] = ()  # the operands of `listing.emit_pad` that say where it lies


def _window(fn: Function, block: blocks.Block, list_rows: Function | None) -> _Window:
    job, frame, scratch = fn.job, fn.frame, fn.args.scratch
    table, width = scratch + job.table, block.columns.size.max(job.tile_width) * job.column_pace + job.halo
    if list_rows is None:
        for entry in fn.range(0, job.entries):
            (table + 8 * entry).store(scratch + (job.staged_rows + 8 * entry).load())
        return _Window(table, width * job.interleaved, 0, fn.variable(staging.load(fn, block, scratch)))
    first = block.columns.start * job.column_stride
    start = first - frame.column_before
    low, high = start.max(0), (start + width).min(frame.column_size)
    fn.call(list_rows, table, blocks.source_of(fn, block) + low * frame.source_column, block.rows.start)
    return _Window(
        table, (high - low) * job.interleaved, (low - start) * job.pixel, fn.variable(0), (first, width, low, high)
    )


def emit(spec: Spec) -> Module:
    module = Module()
    list_rows = listing.emit_list(module) if spec.in_place else None
    pad = listing.emit_pad(module, spec.piece) if spec.piece else None
    if spec.floored:
        vector, source, target = spec.floored
        scan, clamp = signs.emit_scan(module, vector, source), signs.emit_clamp(module, vector, target)

    def convolve(fn: Function, region: Region) -> None:
        job, window = fn.job, _window(fn, region.block, list_rows)
        between, line, height, row_step = fn.args.scratch + job.extra, job.line, job.tile_rows, 8 * job.channels
        has_negative, unsearched = fn.stack(8), fn.variable(job.unsearched)

        def pass_down(first: Value, y: Value, weights: Value) -> None:
            sweep.call(
                job.down,
                source=window.table + (first + y * job.apart) * row_step,
                row_step=row_step * job.apart,
                offsets=job.down_offsets,
                weights=weights,
                target=between + window.skipped,
                target_row=line,
                target_filter=line * height,
                rows=height,
                cells=window.cells,
                filters=job.rank,
                top=y,
            )
            if pad:
                with fn.when(window.cells < window.columns[1] * job.interleaved):
                    fn.call(pad, between, height * job.rank, *window.columns)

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

        def keep_sign(results: Value, floor: Value) -> None:
            """Pixels that were read in place are searched only once a sum is negative, which is rare or soon over."""
            with fn.when(has_negative.load().differs(0) & (floor.load(vector.scalar) > -math.inf)):
                with fn.when(unsearched.value.differs(0)):
                    window.negative.value = fn.call(scan, window.table, window.table + 8 * job.entries, window.cells)
                    unsearched.value = 0
                with fn.when(window.negative.value.equals(0)):
                    fn.call(clamp, results, writing["target_row"], height, writing["cells"], floor)

        for first, writing in region.each_phase():
            for y in fn.tiles(writing["rows"], height):
                for filter in fn.range(0, writing["filters"]):
                    own = region.weights + (region.first_filter + filter) * job.filter_weights
                    results = writing["target"] + y * writing["target_row"] + filter * writing["target_filter"]
                    pass_down(first, y, own)
                    fn.result.value |= pass_across(own + job.down_weights, results)
                    if spec.floored:
                        keep_sign(results, own + job.filter_weights - vector.scalar.size)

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


def _special(name: str) -> Any:
    with guard.importing():
        return importlib.import_module(f"convlens.cpu.direct.{name}")


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        (down, across), rank, itemsize = plan.sweeps, plan.rank, problem.compute.itemsize
        self._compute = between = problem.compute
        self._order, down_weights = _reading_order(problem, rank, down, across)
        least = Tile(1, down.tile.rows, max(down.tile.vectors, across.tile.vectors))
        own_down, own_across = (_special(name) if name else None for name in plan.special)
        # Two more rows lie behind the sums, for a box's rests and since the pass across reads past their end.
        used = rank * down.tile.rows + 2
        rows = RowBlocks(problem, plan, least, used + (own_down.queue_rows(problem, down) + 1 if own_down else 0))
        line, stage, channels = rows.extra_line, rows.stage, np.arange(problem.geometry.channels)
        if own_down:
            first = own_down.bound(problem, down, rows.reads, used * line, line)
        else:
            first = sweep.bound(problem, down, factors.BLOCK_TERMS, rows.reads, between, biased=False, listed=True)
        if own_across:
            second = own_across.bound(problem, across, rows.writes)
        else:
            second = sweep.bound(
                problem, across, factors.BLOCK_TERMS, between, rows.writes, problem.biased, plan.floored
            )
        pixel, filter_weights = (
            problem.interleaved * itemsize,
            (len(self._order) + problem.biased + plan.floored) * itemsize,
        )
        tops, lefts = (
            strips.positions[[run.start for run in each.runs]]
            for strips, each in zip(stage[:2], plan.sweeps, strict=True)
        )
        settings = {
            **transfer.borders(problem, (stage.rows.step, 1)),
            "down": first,
            "down_offsets": 8 * (tops[:, None] * len(channels) + channels),
            "across": second,
            "across_offsets": lefts[:, None] * pixel + np.arange(rank) * (line * down.tile.rows),
            "entries": stage.rows.length * len(channels),
            "staged_rows": np.arange(stage.rows.length)[:, None] * stage.buffer.row + channels * rows.channel_bytes,
            "zeros": np.zeros(line, np.uint8) if rows.reads_in_place else 0,
            "line": line,
            "pixel": pixel,
            "halo": stage.columns.length - rows.block.columns * stage.columns.pace,
            "rank": rank,
            "unsearched": rows.reads_in_place and problem.source.dtype.kind != "u",
            "down_weights": down_weights * itemsize,
            "filter_weights": filter_weights,
            "group_weights": 0 if problem.shared else filter_weights * problem.geometry.filters,
        }
        spec = Spec(
            rows.reads_in_place,
            min(pixel, listing.WIDEST_PIXEL) if problem.padded and rows.reads_in_place else 0,
            (transfer.vector_type(problem), rows.reads, rows.writes) if plan.floored else None,
        )
        self._tasks = rows.tasks(jit.compiled(emit, spec, problem.machine), settings)

    def load(self, split: factors.Factors, bias: Array | None) -> Run:
        """Each filter has its terms in reading order, and then its bias and its floor, if there are any."""
        packed = split.terms.reshape(len(split.terms), -1).take(self._order, 1)
        if bias is not None:
            packed = np.column_stack([packed, bias])
        if split.floors is not None:
            packed = np.column_stack([packed, split.floors + (0 if bias is None else bias)])
        return self._tasks.using(packed.astype(self._compute, order="C"))
