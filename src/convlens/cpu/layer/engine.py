"""The layer method: the direct sum for many channels or filters, with packed weights."""

from __future__ import annotations

import numpy as np

from convlens.cpu.blocking import blocks, regions, staging, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import jit, shuffles, summation
from convlens.cpu.compiler.ir import INT, Function, Module, Type
from convlens.cpu.layer import microkernel, panels
from convlens.cpu.planning import cost, layers, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.cpu.runtime import pool
from convlens.cpu.runtime.launch import Positions
from convlens.geometry import MOST_COLOUR_CHANNELS, ceil_div, round_up
from convlens.plan.problem import Array

_STEPS = "source_image source_row source_column target_image target_row target_column"
ROWS_A_TASK = 32
FEWEST_PIXELS, MOST_PIXELS = tuning.LAYER_PIXELS


def _emit_list(module: Module, pairs: Type, spares: int) -> Function:
    """Fills the microkernel's table, from the steps of an image, a row and a column in source and target."""
    fn = module.function("list", f"table images rows columns {_STEPS}")
    table, images, rows, columns, *steps = fn.args
    entry, together = fn.variable(table), pairs.lanes // 2
    # A vector of entries at a time; what it writes past a row's end is overwritten, or spare.
    image_step, row_step, column_step = (
        shuffles.interleave([step.splat(together) for step in steps[n::3]]) for n in range(3)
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


def _emit_rows(module: Module, spec: microkernel.Spec) -> Function:
    """Packs some rows of one panel. Each filter's weights for a pair of terms are put side by side."""
    fn = module.function("pack_rows", "weights rows packed")
    (weights, rows, packed), step, together = fn.args, fn.job.weights_row, 1 + spec.paired
    for row in fn.range(0, rows, together):
        for at in range(0, spec.row_bytes, spec.result.size):
            values = [each.load(spec.result) for each in (weights + row * step + at).stepping(step, together)]
            (packed + row * spec.row_bytes + at * together).store(shuffles.interleave(values))
    return fn


def emit(spec: microkernel.Spec) -> Module:
    module = Module()
    loop, list_pixels = (
        microkernel.emit(module, spec),
        _emit_list(module, INT.times(spec.vector.size // 8), spec.tile.rows - 1),
    )
    pack = _emit_rows(module, spec)
    for part, read, packed in () if spec.streamed else panels.each_packing(module, spec):
        start, job = part * ROWS_A_TASK, part.fn.job
        rows = (job.weights_rows - start).min(ROWS_A_TASK)
        part.fn.call(pack, read + start * job.weights_row, rows, packed + start * spec.row_bytes)
    width, itemsize = spec.tile.filters, spec.vector.scalar.size
    group_channels, group_filters = spec.packed or (0, 1)

    fn = blocks.task(module, hot=spec.packed is not None)  # narrow groups leave little else to do
    job, frame, weights, scratch = fn.job, fn.frame, fn.frame.weights, fn.args.scratch
    table, results, totals = scratch + job.table, scratch + job.results, scratch + job.totals
    buffered = job.store.differs(0)
    for block in blocks.each_block(fn):
        first_panel = block.groups.start * job.panels + block.filters.start // width
        for region, inside in regions.each_region(fn, block._replace(filters=blocks.widened(block.filters, width))):
            with fn.when(~inside):
                staging.load(fn, region, scratch)
            steps = [
                inside.select(frame.source_image, job.stage_image),
                inside.select(frame.source_row * job.row_stride, job.stage_row * job.row_pace),
                inside.select(frame.source_column * job.column_stride, job.stage_column * job.column_pace),
                *(
                    buffered.select(job[f"results_{axis}"], frame[f"target_{axis}"])
                    for axis in ("image", "row", "column")
                ),
            ]
            count = fn.call(list_pixels, table, *(span.size for span in region[:3]), *steps)
            offsets = inside.select(frame.terms, job.staged_offsets)
            source = inside.select(blocks.window_of(fn, region), scratch)
            target = buffered.select(results, blocks.target_of(fn, region))
            bias = weights + job.bias + (region.groups.start * job.unit_filters + region.filters.start) * itemsize
            for first in fn.range(0, count, job.burst):
                burst = (table + 16 * first, job.burst.min(count - first))
                panel = fn.variable(weights + first_panel * job.panel_bytes)
                for filter in fn.tiles(region.filters.size.max(width), width):
                    channels = source + filter // group_filters * (group_channels * itemsize)
                    before, after = (
                        (*burst, channels, target + filter * itemsize, offsets, job.terms, job.block_terms),
                        (bias + filter * itemsize, totals),
                    )
                    if spec.streamed:
                        unpacked = panels.unpacked(fn, region.groups.start, region.filters.start + filter, itemsize)
                        for term in fn.range(0, job.terms, job.block_terms):
                            read, rows = unpacked + term * job.weights_row, job.block_terms.min(job.terms - term)
                            fn.call(pack, read, rows, scratch + job.stream)
                            fn.call(loop, *before, scratch + job.stream, *after, term, read + rows * job.weights_row)
                    else:
                        fn.call(loop, *before, panel.value, *after, first_term=0, next_weights=0)
                    panel.value += job.panel_bytes
            with fn.when(buffered):
                blocks.store(fn, region, results, region.filters.size)
    return module


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        assert plan.tile is not None
        geometry, itemsize, tile = problem.geometry, problem.compute.itemsize, plan.tile
        self._problem, self._width = problem, tile.filters
        self._packed = layers.packed_groups(problem)
        total = Extent.of(problem)
        self._channels, terms, block_terms = geometry.channels, geometry.terms, summation.BLOCK_TERMS
        if self._packed:
            total = total._replace(groups=1, filters=geometry.groups * geometry.filters)
            self._channels *= geometry.groups
            terms, block_terms = terms // geometry.channels, block_terms // geometry.channels
        paired = tile.vectors * problem.lanes > tile.filters
        if paired:  # joining the pair is one more rounding
            terms, block_terms = terms // 2, block_terms - 1
        whole = total.filters >= self._width
        in_place = problem.pixels_readable(self._packed is not None) and (whole or not self._packed)
        in_planes = in_place and problem.source.channel != itemsize and geometry.channels > MOST_COLOUR_CHANNELS
        if in_planes:  # each term takes a line of the first-level cache, beside its weights
            block_terms //= 2
        self._block_terms = ceil_div(terms, ceil_div(terms, block_terms))
        sums = microkernel.summing(ceil_div(terms, block_terms))
        traffic = (cost.inputs(problem) + problem.outputs) * itemsize
        is_cold = geometry.channels >= microkernel.PIXELS_AHEAD and traffic > tuning.PREFETCH_FROM_BYTES
        self._spec = microkernel.Spec(
            transfer.vector_type(problem),
            tile,
            sums,
            problem.biased,
            self._packed,
            streamed=plan.streamed,
            short=terms < tuning.SHORT_SUM_TERMS,
            prefetches_pixels=in_place and is_cold and not in_planes,
        )
        self._stages = problem.padded or not in_place
        self._writes_in_place = whole and problem.pixels_writable
        block = self._block(total, plan)
        self._lay_out(block)
        if self._scratch > SCRATCH_BYTES:  # such memory has no room for the list of terms
            in_place, self._stages = False, True
            self._lay_out(block)

        resident = geometry.terms * block.filters * itemsize <= tuning.L1_WEIGHTS_BYTES or self._packed
        parts = ceil_div(geometry.terms, ROWS_A_TASK)
        packing = panels.Panels(problem, total.groups, total.filters, self._width, geometry.terms, parts, plan.streamed)
        stored = min(total.filters, block.filters)
        channels = range(0, 1 if self._packed else geometry.channels, 1 + paired)
        bound = jit.compiled(emit, self._spec, problem.machine).bind(
            {
                **blocks.settings(problem, total, block),
                "least_rows": 1,
                "least_columns": 1,
                **self._stage.settings(problem, needed=self._stages),
                "staged_offsets": self._staged_offsets(channels),
                **packing.settings,
                **self._places,
                "store": 0 if self._writes_in_place else transfer.storer(problem, self._results, stored),
                "results_image": self._results_image,
                "results_row": self._results.row,
                "results_column": self._results.column,
                "weights_rows": geometry.terms,
                "terms": terms,
                "block_terms": self._block_terms,
                "burst": 2 * tile.rows if resident and packing.count > 1 and not plan.streamed else 1 << 30,
            }
        )
        grid = blocks.grid(problem, total, block)
        if in_place:
            down, across = (range(0, axis.span, axis.dilation) for axis in (geometry.rows, geometry.columns))
            positions = (
                Positions("source_row", down),
                Positions("source_column", across),
                Positions("source_channel", channels),
            )
            grid = blocks.grid(problem, total, block, (1, 1), positions)
        self.load = packing.loader(
            bound, pool.Tasks(bound, "task", total.blocks(block), plan.cycles, self._scratch, grid)
        )

    def _block(self, total: Extent, plan: Plan) -> Extent:
        columns = min(total.columns, MOST_PIXELS)
        rows = min(total.rows, MOST_PIXELS // columns)
        wanted = Extent(MOST_PIXELS // (rows * columns), rows, columns, 1, total.filters)
        least = Extent(1, 1, 1, 1, round_up(total.filters, self._width) if self._packed else self._width)
        fewest = FEWEST_PIXELS * (2 if self._problem.weights_bytes > tuning.NEAR_WEIGHTS_BYTES else 1)

        def too_large(block: Extent) -> bool:
            self._lay_out(block)
            pixels = block.images * block.rows * block.columns
            slow = self._scratch > tuning.LAYER_BLOCK_BYTES or blocks.too_long(total, block, plan.cycles)
            return self._scratch > SCRATCH_BYTES or (slow and pixels >= 2 * fewest)

        if plan.streamed:  # a panel is packed again for each block of pixels, so the filters are shared out first
            wanted = blocks.shrunk(
                total, wanted, least, ["filters"], lambda it: blocks.too_long(total, it, plan.cycles)
            )
        block = blocks.shrunk(total, wanted, least, ["images", "rows", "columns", "filters"], too_large)
        return blocks.shrunk(total, block, least, ["filters"], lambda it: blocks.too_long(total, it, plan.cycles))

    def _lay_out(self, block: Extent) -> None:
        geometry, itemsize = self._problem.geometry, self._problem.compute.itemsize
        rows = staging.Strips.along(geometry.rows, block.rows, geometry.rows.stride > geometry.rows.taps)
        columns = staging.Strips.along(geometry.columns, block.columns, geometry.columns.stride > geometry.columns.taps)
        pixel = (
            max(self._channels, self._width * geometry.channels // geometry.filters if self._packed else 0) * itemsize
        )
        pixel = blocks.pitch(pixel) if pixel % 1024 == 0 else pixel
        buffer = transfer.Buffer(blocks.pitch(columns.length * pixel), pixel, itemsize, True)
        self._stage = staging.Stage(rows, columns, buffer, self._channels)
        result = (
            blocks.pitch(block.filters * itemsize) if block.filters * itemsize % 1024 == 0 else block.filters * itemsize
        )
        self._results = transfer.Buffer(block.columns * result, result, itemsize, True)
        self._results_image = block.rows * self._results.row
        pixels = block.images * block.rows * block.columns + self._spec.tile.rows
        sizes = {
            "table": 16 * (pixels + microkernel.PIXELS_AHEAD),
            "stream": self._spec.streamed * self._block_terms * self._width * itemsize,
            "totals": self._spec.totals_bytes * pixels,
            "results": 0 if self._writes_in_place else result * pixels,
        }
        self._places, self._scratch = blocks.placed(sizes, after=self._stages * block.images * self._stage.image_bytes)

    def _staged_offsets(self, channels: range) -> Array:
        """The bytes from a staged window's start to each of its terms."""
        stage = self._stage
        pixels = stage.rows.positions[:, None] * stage.buffer.row + stage.columns.positions * stage.buffer.column
        offsets: Array = np.add.outer(
            pixels, np.arange(channels.start, channels.stop, channels.step) * stage.buffer.channel
        )
        return offsets
