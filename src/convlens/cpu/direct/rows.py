"""What the direct and low-rank methods share: blocks of whole rows, read and written in place where possible."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from convlens.cpu.blocking import blocks, regions, staging, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Value
from convlens.cpu.planning import tiles, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.cpu.runtime import pool
from convlens.cpu.runtime.launch import Positions
from convlens.geometry import ceil_div

MOST_FILTERS = 64


class RowBlocks:
    """The blocks and buffers of one problem.

    The low-rank method gets `extra_rows` more rows of the window's width, and a table for the addresses of its rows.
    """

    def __init__(self, problem: CpuProblem, plan: Plan, least: tiles.Tile, extra_rows: int = 0) -> None:
        geometry, self.problem, self._apart = problem.geometry, problem, plan.sweeps[0].apart
        self._tile_rows, least = least.rows, least._replace(rows=least.rows * self._apart)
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
        self._by_phase = plan.sweeps[-1].stride == 1
        self.reads_in_place = plan.in_place and fits
        self._stages = not (self.reads_in_place and extra_rows)
        self._writes_in_place = fits and problem.rows_writable
        self.writes = problem.target.dtype if self._writes_in_place else problem.compute

        is_box, taps = "box_down" in plan.special, geometry.rows.taps
        wanted = self._wanted(is_box, self._interleaved * self.reads.itemsize * plan.sweeps[-1].stride)

        def too_large(block: Extent) -> bool:
            count = self.total.blocks(block)
            # Short blocks under a tall kernel would spend their time loading the same rows again.
            is_short = block.rows < taps * (3 if is_box else 0.5) and plan.cycles / count < tuning.LONGEST_TALL_TASK
            if blocks.too_long(self.total, block, plan.cycles) and not (is_short and count > 3):
                return True
            self._lay_out(block)
            spills = block.rows > 2 * geometry.rows.taps and self._busy_bytes > tuning.DIRECT_BLOCK_BYTES
            return spills or (self.scratch > SCRATCH_BYTES and self._buffers > 0)

        self.block = Extent(0, 0, 0, 0, 0)
        self._lay_out(blocks.shrunk(self.total, wanted, self._least, ["rows", "columns", "filters"], too_large))
        if self._stages:
            self.reads_in_place &= len(self.stage.columns.table) == 1 and self.scratch <= SCRATCH_BYTES

    def _wanted(self, is_box: bool, pixel: int) -> Extent:
        """A block whose windows stay in the cache, if each column of outputs reads `pixel` bytes of a row."""
        geometry, summed = self.problem.geometry, self._interleaved * self._itemsize
        rows, columns = geometry.rows, geometry.columns
        if is_box:  # it reads each row just twice
            width = max(tuning.BOX_ROW_BYTES // summed, 8 * columns.taps)
        else:
            row_bytes = tuning.DIRECT_BLOCK_BYTES // ((rows.taps + self._least.rows) * geometry.channels)
            width = max(min(tuning.WIDEST_ROW_BYTES, row_bytes) // pixel, 2 * columns.taps)
        if self._stages:
            width = 1 if self._singly else min(width, tiles.widest_block(self.problem))
        else:
            room = SCRATCH_BYTES * 7 // 8 // (self._extra_rows * summed) - columns.span
            width = min(width, max(room // columns.stride, columns.taps))
        line = min(width, self.total.columns) * pixel * geometry.channels * rows.stride
        height = max(16, (8 if is_box else 4) * rows.taps, tuning.DIRECT_BLOCK_BYTES // line)
        return Extent(1, height, width, self._interleaved, MOST_FILTERS)

    def _lay_out(self, block: Extent) -> None:
        if block == self.block:
            return
        geometry, interleaved, itemsize = self.problem.geometry, self._interleaved, self._itemsize
        rows = staging.Strips.along(geometry.rows, block.rows, by_phase=True)
        if self._singly:
            columns = staging.Strips.of_one_output(geometry.columns)
        else:
            columns = staging.Strips.along(geometry.columns, block.columns, self._by_phase)
        item, spare = self.reads.itemsize, max(0, self._tile_width - block.columns)
        values = (columns.length + spare * columns.pace) * interleaved
        self.block, self.channel_bytes = block, blocks.pitch(values * item)
        self.extra_line = blocks.pitch((values + self._tile_width * interleaved) * itemsize)
        steps = (
            blocks.pitch(self.channel_bytes * geometry.channels),
            interleaved * item,
            item if interleaved > 1 else self.channel_bytes,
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
        self._busy_bytes = self._results_bytes + (0 if self.reads_in_place else self.stage.image_bytes)
        self._buffers = self.stage.image_bytes * self._stages + self._results_bytes
        self._table = self._buffers + self._extra_rows * self.extra_line
        # A prefetch may look up the rows of one more tile.
        entries = (rows.length + 2 * self._least.rows) * geometry.channels if self._extra_rows else 0
        self.scratch = self._table + 8 * entries

    def tasks(self, code: jit.Code, settings: Mapping[str, Any], terms: tuple[Positions, ...] = ()) -> pool.Tasks:
        """With the `terms` of a window, each block is cut into an interior that is read in place, and its edges."""
        problem, stage = self.problem, self.stage
        stored = problem.interleaved * min(self.total.filters, self.block.filters)
        bound = code.bind(
            {
                **settings,
                **blocks.settings(problem, self.total, self.block),
                **stage.settings(problem, needed=self._stages and (problem.padded or not self.reads_in_place)),
                "store": 0 if self._writes_in_place else transfer.storer(problem, self._results, stored),
                "interleaved": self._interleaved,
                "tile_width": self._tile_width,
                "tile_rows": self._tile_rows,
                "apart": self._apart,
                "least_rows": self._least.rows,
                "least_columns": self._least.columns,
                "least_filters": self._least.filters,
                "results": self._buffers - self._results_bytes,
                "results_row": self._results.row,
                "results_filter": self._plane,
                "results_image": 0,
                "extra": self._buffers,
                "table": self._table,
            }
        )
        thinnest = (self._least.rows, self._least.columns) if terms else (0, 0)
        grid = blocks.grid(problem, self.total, self.block, thinnest, terms)
        return pool.Tasks(bound, "task", self.total.blocks(self.block), self._cycles, self.scratch, grid)


class Region(NamedTuple):
    """A part of a block, with those of a sweep's operands that say where it writes."""

    block: blocks.Block
    inside: Value  # it lies in the interior
    writing: dict[str, Value]
    weights: Value  # of the block's group
    first_filter: Value

    def each_phase(self) -> Iterator[tuple[Value, dict[str, Value]]]:
        """Under a dilation, the outputs that share their rows of pixels: the first one's row, and where they go."""
        fn, writing = self.inside.fn, self.writing
        apart, target_row = fn.job.apart, writing["target_row"]
        for first in fn.range(0, apart, at_least_once=True):
            rows = (writing["rows"] - first + apart - 1) // apart
            yield (
                first,
                writing
                | {"target": writing["target"] + first * target_row, "target_row": target_row * apart, "rows": rows},
            )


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
            buffered, results = job.store.differs(0), scratch + job.results
            writing = {
                "target": buffered.select(results, blocks.target_of(fn, region)),
                "target_row": buffered.select(job.results_row, frame.target_row),
                "target_filter": buffered.select(job.results_filter, frame.target_channel),
                "rows": region.rows.size.max(job.least_rows),
                "cells": region.columns.size.max(job.tile_width) * job.interleaved,
                "filters": region.filters.size,
            }
            weights = frame.weights + region.groups.start * job.group_weights
            convolve(fn, Region(region, inside, writing, weights, block.filters.start))
            with fn.when(buffered):
                blocks.store(fn, region, results, region.filters.size * job.interleaved)
