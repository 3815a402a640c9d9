"""What the direct and low-rank methods share: blocks of whole rows, read and written in place where possible."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks, regions, staging, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Value, Variable
from convlens.cpu.planning import cost, tiles, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.cpu.runtime import pool
from convlens.cpu.runtime.launch import Positions
from convlens.geometry import ceil_div

MOST_FILTERS = 64


class RowBlocks:
    """The blocks and buffers of one problem. `extra_rows` more rows of the window's width are kept free."""

    def __init__(self, problem: CpuProblem, plan: Plan, least: tiles.Tile, extra_rows: int = 0) -> None:
        geometry, self.problem = problem.geometry, problem
        self._interleaved, self._itemsize = problem.interleaved, problem.compute.itemsize
        self.total = Extent.of(problem)
        tile_width = ceil_div(least.vectors * problem.lanes, self._interleaved)
        # With one output a block, its window is staged as it lies, and the tile's other lanes are thrown away.
        self._singly, self._tile_width = not tiles.largest_tile(problem)[1], tile_width
        self._least = Extent(1, least.rows, 1 if self._singly else tile_width, self._interleaved, least.filters)
        self._extra_rows, self._floored = extra_rows, plan.floored
        self._cycles = plan.cycles
        fits = problem.smallest[0] >= least.rows and problem.smallest[1] >= tile_width and not self._singly
        self.reads = problem.source.dtype if plan.converts else problem.compute
        as_stored = problem.rows_readable and problem.source.dtype == self.reads
        self._reads_in_place = as_stored and fits and cost.cuts_edges(problem)
        self._writes_in_place = fits and problem.rows_writable
        self.writes = problem.target.dtype if self._writes_in_place else problem.compute

        pixel = self._interleaved * self.reads.itemsize
        window_rows = (geometry.rows.taps + least.rows) * geometry.channels
        width = max(
            min(tuning.WIDEST_ROW_BYTES, tuning.DIRECT_BLOCK_BYTES // window_rows) // pixel, 2 * geometry.columns.taps
        )
        width = 1 if self._singly else min(width, tiles.widest_block(problem))
        wanted = Extent(1, max(16, 4 * geometry.rows.taps), width, self._interleaved, MOST_FILTERS)

        def too_large(block: Extent) -> bool:
            count = self.total.blocks(block)
            # Short blocks under a tall kernel would spend their time loading the same rows again.
            is_short = 2 * block.rows < geometry.rows.taps and plan.cycles / count < tuning.LONGEST_TALL_TASK
            if blocks.too_long(self.total, block, plan.cycles) and not (is_short and count > 3):
                return True
            self._lay_out(block)
            spills = block.rows > 2 * geometry.rows.taps and self._busy_bytes > tuning.DIRECT_BLOCK_BYTES
            return spills or self.scratch > SCRATCH_BYTES

        self.block = Extent(0, 0, 0, 0, 0)
        self._lay_out(blocks.shrunk(self.total, wanted, self._least, ["rows", "columns", "filters"], too_large))

    def _lay_out(self, block: Extent) -> None:
        if block == self.block:
            return
        geometry, interleaved, itemsize = self.problem.geometry, self._interleaved, self._itemsize
        rows = staging.Strips.along(geometry.rows, block.rows, by_phase=True)
        if self._singly:
            columns = staging.Strips.of_one_output(geometry.columns)
        else:
            columns = staging.Strips.along(geometry.columns, block.columns, by_phase=True)
        item, spare = self.reads.itemsize, max(0, self._tile_width - block.columns)
        self.block, self._line = block, blocks.pitch((columns.length + spare) * interleaved * item)
        self.extra_line = blocks.pitch((columns.length + spare) * interleaved * itemsize)
        steps = (
            blocks.pitch(self._line * geometry.channels),
            interleaved * item,
            item if interleaved > 1 else self._line,
        )
        buffer = transfer.Buffer(
            *steps,
            channels_last=interleaved > 1,
            as_stored=self.reads != self.problem.compute,
            reports_sign=self._floored,
        )
        self.stage = staging.Stage(rows, columns, buffer, interleaved * geometry.channels)
        row = blocks.pitch((block.columns + spare) * interleaved * itemsize)
        self._plane = blocks.pitch(block.rows * row)
        self._results = transfer.Buffer(
            row, interleaved * itemsize, itemsize if interleaved > 1 else self._plane, interleaved > 1
        )
        self._results_bytes = 0 if self._writes_in_place else block.filters * self._plane
        self._busy_bytes = self._results_bytes + (0 if self._reads_in_place else self.stage.image_bytes)
        self.scratch = self.stage.image_bytes + self._results_bytes + self._extra_rows * self.extra_line

    def tasks(self, code: jit.Code, settings: Mapping[str, Any], runs: list[range], columns: int) -> pool.Tasks:
        """The first sweep reads each of the `runs` of rows, in each channel, under the first `columns` taps."""
        problem, geometry, stage = self.problem, self.problem.geometry, self.stage
        in_place = self._reads_in_place and len(stage.columns.table) == 1 and self.scratch <= SCRATCH_BYTES
        firsts = [run.start for run in runs]
        down = (stage.rows.positions[firsts] * stage.buffer.row)[:, None] + np.arange(geometry.channels) * self._line
        stored = problem.interleaved * min(self.total.filters, self.block.filters)
        bound = code.bind(
            {
                **settings,
                **blocks.settings(problem, self.total, self.block),
                **stage.settings(problem, needed=problem.padded or not in_place),
                "staged_offsets": down[..., None] + stage.columns.positions[:columns] * stage.buffer.column,
                "store": 0 if self._writes_in_place else transfer.storer(problem, self._results, stored),
                "interleaved": self._interleaved,
                "tile_width": self._tile_width,
                "least_rows": self._least.rows,
                "least_columns": self._least.columns,
                "least_filters": self._least.filters,
                "results": stage.image_bytes,
                "results_row": self._results.row,
                "results_filter": self._plane,
                "results_image": 0,
                "extra": stage.image_bytes + self._results_bytes,
            }
        )
        if in_place:
            terms = (
                Positions("source_row", [first * geometry.rows.dilation for first in firsts]),
                Positions("source_channel", range(geometry.channels)),
                Positions("source_column", range(0, columns * geometry.columns.dilation, geometry.columns.dilation)),
            )
            grid = blocks.grid(problem, self.total, self.block, (self._least.rows, self._least.columns), terms)
        else:
            grid = blocks.grid(problem, self.total, self.block)
        return pool.Tasks(bound, "task", self.total.blocks(self.block), self._cycles, self.scratch, grid)


class Region(NamedTuple):
    """A part of a block, with a sweep's operands by their names."""

    reading: dict[str, Value]
    writing: dict[str, Value]
    weights: Value  # of the block's group
    first_filter: Value
    in_place: Value
    negative: Variable  # nonzero once a negative pixel has been seen in its window


def _each_block(fn: Function) -> Iterator[blocks.Block]:
    """Each with as many groups as are interleaved in a row."""
    interleaved = fn.job.interleaved
    for block in blocks.each_block(fn):
        for groups in regions.each_piece(fn, block.groups, fn.value(0), fn.job.all_groups, interleaved, interleaved):
            yield block._replace(groups=groups)


def emit_task(module: Module, convolve: Callable[[Function, Region], None]) -> None:
    fn = blocks.task(module)
    job, frame, scratch = fn.job, fn.frame, fn.args.scratch
    for block in _each_block(fn):
        for region, inside in regions.each_region(fn, block):
            region = region._replace(filters=blocks.widened(block.filters, job.least_filters))
            negative = fn.variable(0)
            with fn.when(~inside):
                negative.value = staging.load(fn, region, scratch)
            buffered, results = job.store.differs(0), scratch + job.results
            reading = {
                "source": inside.select(blocks.window_of(fn, region), scratch),
                "row_step": inside.select(frame.source_row * job.row_stride, job.stage_row),
                "offsets": inside.select(frame.terms, job.staged_offsets),
            }
            writing = {
                "target": buffered.select(results, blocks.target_of(fn, region)),
                "target_row": buffered.select(job.results_row, frame.target_row),
                "target_filter": buffered.select(job.results_filter, frame.target_channel),
                "rows": region.rows.size.max(job.least_rows),
                "cells": region.columns.size.max(job.tile_width) * job.interleaved,
                "filters": region.filters.size,
            }
            weights = frame.weights + region.groups.start * job.group_weights
            convolve(fn, Region(reading, writing, weights, block.filters.start, inside, negative))
            with fn.when(buffered):
                blocks.store(fn, region, results, region.filters.size * job.interleaved)
