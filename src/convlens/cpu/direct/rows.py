"""What the direct and low-rank methods share: blocks of whole rows, read and written in place where possible."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.cpu.blocking import blocks, regions, staging, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Value, Variable
from convlens.cpu.planning import tiles
from convlens.cpu.planning.planner import Plan
from convlens.geometry import ceil_div
from convlens.plan.problem import SCRATCH_BYTES, Problem

# The rows that a tile reads, and a block's buffers, should stay in a core's second-level cache.
CACHED_BYTES = 256 << 10
WIDEST_BLOCK = 16 << 10
MOST_FILTERS = 64
TALL_TASK = 30_000_000


class RowBlocks:
    """The blocks and buffers of one problem. `extra_rows` more rows of the window's width are kept free."""

    def __init__(self, problem: Problem, plan: Plan, least: tiles.Tile, extra_rows: int = 0) -> None:
        geometry, self.problem = problem.geometry, problem
        self._woven, self._cell = problem.interleaved, problem.compute.itemsize
        self.total = Extent.of(problem)
        tile_width = ceil_div(least.vectors * problem.lanes, self._woven)
        # With one output a block, its window is staged as it lies, and the tile's other lanes are thrown away.
        self._singly, self._tile_width = not tiles.largest_tile(problem)[1], tile_width
        self._least = Extent(1, least.rows, 1 if self._singly else tile_width, self._woven, least.filters)
        self._extra_rows, self._floored = extra_rows, plan.floored
        roomy = self.total.rows >= least.rows and self.total.columns >= tile_width and not self._singly
        self.reads = problem.source.dtype if plan.converts else problem.compute
        self._reads_in_place = problem.rows_readable and problem.source.dtype == self.reads and not self._singly
        self._writes_in_place = roomy and problem.rows_writable
        self.writes = problem.target.dtype if self._writes_in_place else problem.compute

        pixel = self._woven * self.reads.itemsize
        window_rows = (geometry.rows.taps + least.rows) * geometry.channels
        width = max(min(WIDEST_BLOCK, CACHED_BYTES // window_rows) // pixel, 2 * geometry.columns.taps)
        width = 1 if self._singly else min(width, tiles.widest_block(problem))
        wanted = Extent(1, max(16, 4 * geometry.rows.taps), width, self._woven, MOST_FILTERS)

        def too_large(block: Extent) -> bool:
            self._lay_out(block)
            spills = block.rows > 2 * geometry.rows.taps and self._busy_bytes > CACHED_BYTES
            # Short blocks under a tall kernel would spend their time loading the same rows again.
            short = 2 * block.rows < geometry.rows.taps and plan.cycles / self.total.blocks(block) < TALL_TASK
            slow = blocks.too_long(self.total, block, plan.cycles) and not (short and self.total.blocks(block) > 3)
            return spills or slow or self.scratch > SCRATCH_BYTES

        self._lay_out(blocks.shrunk(self.total, wanted, self._least, ["rows", "columns", "filters"], too_large))

    def _lay_out(self, block: Extent) -> None:
        geometry, woven, cell = self.problem.geometry, self._woven, self._cell
        rows = staging.Strips.along(geometry.rows, block.rows, by_phase=True)
        if self._singly:
            columns = staging.Strips.of_one_output(geometry.columns)
        else:
            columns = staging.Strips.along(geometry.columns, block.columns, by_phase=True)
        item, spare = self.reads.itemsize, max(0, self._tile_width - block.columns)
        self.block, self._line = block, blocks.pitch((columns.length + spare) * woven * item)
        self.extra_line = blocks.pitch((columns.length + spare) * woven * cell)
        steps = blocks.pitch(self._line * geometry.channels), woven * item, item if woven > 1 else self._line
        buffer = transfer.Buffer(*steps, channels_last=woven > 1, as_stored=self.reads != self.problem.compute)
        buffer = buffer._replace(reports_sign=self._floored)
        self.stage = staging.Stage(rows, columns, buffer, woven * geometry.channels)
        row = blocks.pitch((block.columns + spare) * woven * cell)
        self._plane = blocks.pitch(block.rows * row)
        self._results = transfer.Buffer(row, woven * cell, cell if woven > 1 else self._plane, woven > 1)
        self._results_bytes = 0 if self._writes_in_place else block.filters * self._plane
        self._busy_bytes = self._results_bytes + (0 if self._reads_in_place else self.stage.image_bytes)
        self.scratch = self.stage.image_bytes + self._results_bytes + self._extra_rows * self.extra_line

    def offsets(self, runs: list[range], columns: int) -> jit.Settings:
        """The offset of each run of rows, channel and one of the first `columns` taps, in both sources."""
        geometry, source, stage = self.problem.geometry, self.problem.source, self.stage
        firsts, channels = np.array([run.start for run in runs]), np.arange(geometry.channels)

        def table(down: NDArray[np.int64], channel: int, across: NDArray[np.int64]) -> NDArray[np.int64]:
            return np.asarray(down[:, None, None] + channels[:, None] * channel + across[:columns], np.int64)

        down = firsts * geometry.rows.dilation * source.row
        across = np.arange(columns) * geometry.columns.dilation * source.column
        return {
            "direct_offsets": table(down, source.channel, across) if self._reads_in_place else 0,
            "staged_offsets": table(
                stage.rows.positions[firsts] * stage.buffer.row,
                self._line,
                stage.columns.positions * stage.buffer.column,
            ),
        }

    def settings(self) -> jit.Settings:
        problem = self.problem
        in_place = self._reads_in_place and len(self.stage.columns.table) == 1
        cuts = regions.cuts(problem, self._least, in_place)
        stored = self.problem.interleaved * min(self.total.filters, self.block.filters)
        return {
            **blocks.settings(problem, self.total, self.block),
            **cuts,
            **self.stage.settings(problem, needed=not regions.all_interior(cuts)),
            "store": 0 if self._writes_in_place else transfer.storer(problem, self._results, stored),
            "woven": self._woven,
            "tile_width": self._tile_width,
            "least_filters": self._least.filters,
            "results": self.stage.image_bytes,
            "results_row": self._results.row,
            "results_filter": self._plane,
            "results_image": 0,
            "extra": self.stage.image_bytes + self._results_bytes,
        }


class Region(NamedTuple):
    first_filter: Value
    in_place: Value
    negative: Variable  # nonzero once a negative pixel has been seen in its window


def _each_block(fn: Function) -> Iterator[blocks.Block]:
    """Each with as many groups as are interleaved in a row."""
    for block in blocks.each_block(fn):
        for groups in regions.each_piece(fn, block.groups, fn.value(0), fn.job.all_groups, fn.job.woven, fn.job.woven):
            yield block._replace(groups=groups)


def emit_task(module: Module, convolve: Callable[[Function, Region, list[Value]], None]) -> None:
    """`convolve(fn, region, operands)` gets a sweep's operands, with the weights of the block's group."""
    fn = blocks.task(module)
    job, (_, _, weights, scratch, _, _) = fn.job, fn.arguments
    for block in _each_block(fn):
        for region, inside in regions.each_region(fn, block):
            region = region._replace(filters=blocks.widened(block.filters, job.least_filters))
            negative = fn.variable(0)
            with fn.when(~inside):
                negative.value = staging.load(fn, region, scratch)
            buffered, results = job.store.differs(0), scratch + job.results
            operands = [
                inside.select(blocks.window_of(fn, region), scratch),
                inside.select(job.source_row * job.row_stride, job.stage_row),
                inside.select(job.direct_offsets, job.staged_offsets),
                weights + region.groups.start * job.group_weights,
                buffered.select(results, blocks.target_of(fn, region)),
                buffered.select(job.results_row, job.target_row),
                buffered.select(job.results_filter, job.target_channel),
                region.rows.size.max(job.least_rows),
                region.columns.size.max(job.tile_width) * job.woven,
                region.filters.size,
            ]
            convolve(fn, Region(block.filters.start, inside, negative), operands)
            with fn.when(buffered):
                blocks.store(fn, region, results, region.filters.size * job.woven)
