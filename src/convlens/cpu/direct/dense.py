"""The direct method: every weight meets every pixel, and one load serves a whole tile of the bank."""

from __future__ import annotations

import numpy as np

from convlens.cpu.blocking import blocks, staging
from convlens.cpu.compiler import jit, summation
from convlens.cpu.compiler.ir import Function, Module
from convlens.cpu.direct import sweep
from convlens.cpu.direct.rows import Region, RowBlocks, emit_task
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime import pool
from convlens.cpu.runtime.launch import Positions
from convlens.geometry import ceil_div
from convlens.plan.problem import Array, Run


def emit(_: None) -> Module:
    def convolve(fn: Function, region: Region) -> None:
        job, inside, stage = fn.job, region.inside, fn.args.scratch
        with fn.when(~inside):
            staging.load(fn, region.block, stage)
        source = inside.select(blocks.window_of(fn, region.block), stage)
        row_step = inside.select(fn.frame.source_row * job.row_stride, job.stage_row)
        for first, writing in region.each_phase():
            fn.result.value |= sweep.call(
                job.sweep,
                source=source + first * row_step,
                row_step=row_step * job.apart,
                offsets=inside.select(fn.frame.terms, job.staged_offsets),
                weights=region.weights + region.first_filter // job.least_filters * job.tile_weights,
                **writing,
            )

    module = Module()
    emit_task(module, convolve)
    return module


def tasks(rows: RowBlocks, plan: Plan, loop: jit.Bound, tile_weights: int = 0) -> pool.Tasks:
    """The tasks that run a `loop` over each region. Each tile of filters has `tile_weights` bytes of weights."""
    problem, stage, (planned,) = rows.problem, rows.stage, plan.sweeps
    geometry, firsts = problem.geometry, [run.start for run in planned.runs]
    columns, channels = geometry.columns, np.arange(geometry.channels) * rows.channel_bytes
    down = (stage.rows.positions[firsts] * stage.buffer.row)[:, None] + channels
    in_place = (
        Positions("source_row", [first * geometry.rows.dilation for first in firsts]),
        Positions("source_channel", range(geometry.channels)),
        Positions("source_column", range(0, columns.taps * columns.dilation, columns.dilation)),
    )
    settings = {
        "sweep": loop,
        "staged_offsets": down[..., None] + stage.columns.positions * stage.buffer.column,
        "tile_weights": tile_weights,
        "group_weights": 0 if problem.shared else tile_weights * ceil_div(geometry.filters, planned.tile.filters),
    }
    return rows.tasks(jit.compiled(emit, None, problem.machine), settings, in_place if rows.reads_in_place else ())


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        geometry, (planned,) = problem.geometry, plan.sweeps
        self._tile = tile = planned.tile
        self._shape = (geometry.terms, 1 if problem.shared else geometry.groups, geometry.filters)
        terms = np.arange(geometry.terms).reshape(geometry.rows.taps, geometry.columns.taps, geometry.channels)
        self._order = np.concatenate([terms[run.start : run.stop : run.step].T.ravel() for run in planned.runs])
        rows = RowBlocks(problem, plan, tile)
        loop = sweep.bound(problem, planned, summation.BLOCK_TERMS, rows.reads, rows.writes, problem.biased)
        self._tasks = tasks(
            rows, plan, loop, (geometry.terms + problem.biased) * tile.filters * problem.compute.itemsize
        )

    def load(self, weights: Array, bias: Array | None) -> Run:
        terms = weights.reshape(self._shape).take(self._order, 0).transpose(1, 0, 2)
        return self._tasks.using(sweep.pack(terms, bias, self._tile))
