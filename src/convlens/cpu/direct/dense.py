"""The direct method: every weight meets every pixel, and one load serves a whole tile of the bank."""

from __future__ import annotations

import numpy as np

from convlens.cpu.compiler import jit, summation
from convlens.cpu.compiler.ir import Function, Module
from convlens.cpu.direct import sweep
from convlens.cpu.direct.rows import Region, RowBlocks, emit_task
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.geometry import ceil_div
from convlens.plan.problem import Array, Run


def emit(_: None) -> Module:
    def convolve(fn: Function, region: Region) -> None:
        weights = region.weights + region.first_filter // fn.job.least_filters * fn.job.tile_weights
        fn.result.value |= sweep.call(fn.job.sweep, **region.reading, **region.writing, weights=weights, negative=0)

    module = Module()
    emit_task(module, convolve)
    return module


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        geometry, (planned,) = problem.geometry, plan.sweeps
        self._tile = tile = planned.tile
        self._shape = (geometry.terms, 1 if problem.shared else geometry.groups, geometry.filters)
        terms = np.arange(geometry.terms).reshape(geometry.rows.taps, geometry.columns.taps, geometry.channels)
        self._order = np.concatenate([terms[run.start : run.stop : run.step].T.ravel() for run in planned.runs])
        rows = RowBlocks(problem, plan, tile)
        tile_weights = (geometry.terms + problem.biased) * tile.filters * problem.compute.itemsize
        settings = {
            "sweep": sweep.bound(problem, planned, summation.BLOCK_TERMS, rows.reads, rows.writes, problem.biased),
            "tile_weights": tile_weights,
            "group_weights": 0 if problem.shared else tile_weights * ceil_div(geometry.filters, tile.filters),
        }
        self._tasks = rows.tasks(
            jit.compiled(emit, None, problem.machine), settings, planned.runs, geometry.columns.taps
        )

    def load(self, weights: Array, bias: Array | None) -> Run:
        terms = weights.reshape(self._shape).take(self._order, 0).transpose(1, 0, 2)
        return self._tasks.using(sweep.pack(terms, bias, self._tile))
