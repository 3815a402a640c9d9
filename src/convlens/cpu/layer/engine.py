"""The layer method: the direct sum for many channels or filters, with packed weights."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from convlens.cpu.blocking import blocks, regions, staging, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import jit, shuffles, summation
from convlens.cpu.compiler.ir import INT, Function, Module, Type
from convlens.cpu.layer import microkernel, panels
from convlens.cpu.planning import tiles
from convlens.cpu.planning.planner import Plan
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div, round_up
from convlens.plan.problem import SCRATCH_BYTES, Array, Problem

CACHED_BYTES = 512 << 10
MOST_PIXELS = 1024
# Fewer pixels than this do not repay fetching the weights.
FEWEST_PIXELS = 96
# Weights of this size stay in the first-level cache, so a few pixels at a time can meet all of them.
RESIDENT_WEIGHTS = 24 << 10
# A sum of fewer terms than this is over before its last results are stored.
SHORT_TERMS = 64
CACHED_INPUT = 8 << 20


def _emit_list(module: Module, pairs: Type, spares: int) -> Function:
    """Fills the table for `multiply`, from the steps of an image, a row and a column in source and target."""
    fn = module.function("list", 5)
    table, step_table, images, rows, columns = fn.arguments
    steps = [(step_table + 8 * n).load() for n in range(6)]
    entry, together = fn.variable(table), pairs.lanes // 2
    # A vector of entries at a time; what it writes past a row's end is overwritten, or spare.
    image_step, row_step, column_step = (
        shuffles.weave([step.splat(together) for step in steps[n::3]]) for n in range(3)
    )
    for image in fn.range(0, images):
        for row in fn.range(0, rows):
            start = image.splat(pairs.lanes) * image_step + row.splat(pairs.lanes) * row_step
            entries = fn.variable(start + (fn.lane_numbers(pairs) >> 1) * column_step)
            for at in fn.range(entry.value, entry.value + 16 * columns, pairs.size):
                at.store(entries.value)
                entries.value += column_step * together
            entry.value += 16 * columns
    last = (entry.value - 16).load(INT.times(2))
    for spare in range(spares):  # a part tile repeats its last pixel
        (entry.value + 16 * spare).store(last)
    fn.result.value = images * rows * columns
    return fn


def emit(spec: microkernel.Multiply) -> Module:
    module = Module()
    loop, list_pixels = (
        microkernel.emit(module, spec),
        _emit_list(module, INT.times(spec.vector.size // 8), spec.tile.rows - 1),
    )
    if spec.streamed:
        stream = panels.Stream(module, spec.vector, spec.tile.vectors, 1, list)
    else:
        panels.emit_pack(module, spec.vector, spec.tile.vectors, 1, list, together=1 + spec.paired)
    width, cell = spec.tile.vectors * spec.vector.lanes, spec.vector.scalar.size
    group_channels, group_filters = spec.packed or (0, 1)

    fn = blocks.task(module, hot=spec.packed is not None)  # narrow groups leave little else to do
    job, (_, _, weights, scratch, _, _) = fn.job, fn.arguments
    table, results, totals = scratch + job.table, scratch + job.results, scratch + job.totals
    buffered = job.store.differs(0)
    for block in blocks.each_block(fn):
        first_panel = block.groups.start * job.panels + block.filters.start // width
        for region, inside in regions.each_region(fn, block._replace(filters=blocks.widened(block.filters, width))):
            with fn.when(~inside):
                staging.load(fn, region, scratch)
            steps, offsets = (inside.select(job[f"direct_{n}"], job[f"staged_{n}"]) for n in ("steps", "offsets"))
            count = fn.call(list_pixels, table, steps, *(span.size for span in region[:3]))
            source = inside.select(blocks.window_of(fn, region), scratch)
            target = buffered.select(results, blocks.target_of(fn, region))
            bias = weights + job.bias + (region.groups.start * job.unit_filters + region.filters.start) * cell
            for first in fn.range(0, count, job.burst):
                burst = (table + 16 * first, job.burst.min(count - first))
                panel = fn.variable(weights + first_panel * job.panel_bytes)
                for filter in fn.tiles(region.filters.size.max(width), width):
                    channels = source + filter // group_filters * (group_channels * cell)
                    before, after = (*burst, channels, target + filter * cell, offsets), (bias + filter * cell, totals)
                    if spec.streamed:
                        for term, packed, coming in stream.each_block(
                            fn, region.groups.start, region.filters.start + filter
                        ):
                            fn.call(loop, *before, packed, *after, term, coming)
                    else:
                        fn.call(loop, *before, panel.value, *after)
                    panel.value += job.panel_bytes
            with fn.when(buffered):
                blocks.store(fn, region, results, region.filters.size)
    return module


class Layer:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        geometry, cell, tile = problem.geometry, problem.compute.itemsize, plan.tiles[0]
        self._problem, self._width = problem, tile.vectors * problem.lanes
        self._packed = tiles.packed_groups(problem)
        total = Extent.of(problem)
        self._channels, terms, block_terms = geometry.channels, geometry.terms, summation.BLOCK_TERMS
        if self._packed:
            total = total._replace(groups=1, filters=geometry.groups * geometry.filters)
            self._channels *= geometry.groups
            terms, block_terms = terms // geometry.channels, block_terms // geometry.channels
        self._paired = tiles.pairs_terms(problem)
        if self._paired:  # joining the pair is one more rounding
            terms, block_terms = terms // 2, block_terms - 1
        self._block_terms = ceil_div(terms, ceil_div(terms, block_terms))
        sums = microkernel.summing(ceil_div(terms, block_terms))
        whole = total.filters >= self._width
        in_place = problem.pixels_readable(self._packed is not None) and (whole or not self._packed)
        input_bytes = geometry.batch * geometry.rows.size * abs(problem.source.row)
        self.spec = microkernel.Multiply(
            transfer.vector_type(problem),
            tile,
            sums,
            problem.biased,
            self._packed,
            self._paired,
            streamed=plan.streamed,
            short=terms < SHORT_TERMS,
            distant=in_place and geometry.channels >= 2 * microkernel.PIXELS_AHEAD and input_bytes > CACHED_INPUT,
        )
        cuts = regions.cuts(problem, Extent(1, 1, 1, 1, 1), in_place)
        self._stages = not regions.all_interior(cuts)
        self._writes_in_place = whole and problem.pixels_writable
        block = self._block(total, plan)
        self._lay_out(block)

        resident = geometry.terms * block.filters * cell <= RESIDENT_WEIGHTS or self._packed
        packing = panels.Panels(problem, total.groups, total.filters, self._width, geometry.terms, 1, plan.streamed)
        stored = min(total.filters, block.filters)
        bound = jit.compiled(emit, self.spec, problem.machine).bind(
            {
                **blocks.settings(problem, total, block),
                **cuts,
                **self._stage.settings(problem, needed=self._stages),
                **self._steps(),
                **packing.settings,
                **self._places,
                "store": 0 if self._writes_in_place else transfer.storer(problem, self._results, stored),
                "results_image": self._results_image,
                "terms": terms,
                "block_terms": self._block_terms,
                "burst": 2 * tile.rows if resident and packing.count > 1 and not plan.streamed else 1 << 30,
            }
        )
        self.load = packing.loader(bound, pool.Tasks(bound, "task", total.blocks(block), plan.cycles, self._scratch))

    def _block(self, total: Extent, plan: Plan) -> Extent:
        columns = min(total.columns, MOST_PIXELS)
        rows = min(total.rows, MOST_PIXELS // columns)
        wanted = Extent(MOST_PIXELS // (rows * columns), rows, columns, 1, total.filters)
        least = Extent(1, 1, 1, 1, round_up(total.filters, self._width) if self._packed else self._width)

        def too_large(block: Extent) -> bool:
            self._lay_out(block)
            pixels = block.images * block.rows * block.columns
            slow = self._scratch > CACHED_BYTES or blocks.too_long(total, block, plan.cycles)
            return self._scratch > SCRATCH_BYTES or (slow and pixels >= 2 * FEWEST_PIXELS)

        if plan.streamed:  # a panel is packed again for each block of pixels, so the filters are shared out first
            wanted = blocks.shrunk(
                total, wanted, least, ["filters"], lambda it: blocks.too_long(total, it, plan.cycles)
            )
        block = blocks.shrunk(total, wanted, least, ["images", "rows", "columns", "filters"], too_large)
        return blocks.shrunk(total, block, least, ["filters"], lambda it: blocks.too_long(total, it, plan.cycles))

    def _lay_out(self, block: Extent) -> None:
        geometry, cell = self._problem.geometry, self._problem.compute.itemsize
        rows = staging.Strips.along(geometry.rows, block.rows, geometry.rows.stride > geometry.rows.taps)
        columns = staging.Strips.along(geometry.columns, block.columns, geometry.columns.stride > geometry.columns.taps)
        pixel = max(self._channels, self._width * geometry.channels // geometry.filters if self._packed else 0) * cell
        pixel = blocks.pitch(pixel) if pixel % 1024 == 0 else pixel
        buffer = transfer.Buffer(blocks.pitch(columns.length * pixel), pixel, cell, True)
        self._stage = staging.Stage(rows, columns, buffer, self._channels)
        result = blocks.pitch(block.filters * cell) if block.filters * cell % 1024 == 0 else block.filters * cell
        self._results = transfer.Buffer(block.columns * result, result, cell, True)
        self._results_image = block.rows * self._results.row
        pixels = block.images * block.rows * block.columns + self.spec.tile.rows
        sizes = {
            "table": 16 * (pixels + microkernel.PIXELS_AHEAD),
            "stream": self.spec.streamed * self._block_terms * self._width * cell,
            "totals": self.spec.totals_bytes * pixels,
            "results": 0 if self._writes_in_place else result * pixels,
        }
        self._places, self._scratch = blocks.placed(sizes, after=self._stages * block.images * self._stage.image_bytes)
        self._places["stream_plane"] = 0

    def _steps(self) -> jit.Settings:
        """The bytes from term to term in a window, and from one output's window and result to the next's."""
        geometry, source, stage = self._problem.geometry, self._problem.source, self._stage
        rows, columns = geometry.rows, geometry.columns
        results = self._problem.target[1:4] if self._writes_in_place else (self._results_image, *self._results[:2])
        channels = np.arange(0, 1 if self._packed else geometry.channels, 1 + self._paired)

        def tables(
            name: str, layout: Sequence[int], down: Array, across: Array, paces: tuple[int, int]
        ) -> jit.Settings:
            image, row, column, channel = layout
            offsets = down[:, None, None] * row + across[:, None] * column + channels * channel
            steps = [image, row * paces[0], column * paces[1], *results]
            return {f"{name}_offsets": offsets.astype(np.int64), f"{name}_steps": np.array(steps, np.int64)}

        cells = [np.arange(axis.taps) * axis.dilation for axis in (rows, columns)]
        staged = (stage.image_bytes, *stage.buffer[:3]), stage.rows.positions, stage.columns.positions
        return {
            **tables("direct", source[1:], cells[0], cells[1], (rows.stride, columns.stride)),
            **tables("staged", *staged, (stage.rows.pace, stage.columns.pace)),
        }
