"""Winograd's method: tiles of 2x2 outputs, whose products are up to 16 sums through the GEMM microkernel.

Each output is formed from its own window's pixels alone, so NaN, outliers and zeros stay as local as
in the direct sum.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks, staging, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import epilogue, jit, shuffles, signs
from convlens.cpu.compiler.ir import Function, Module, Record, Value
from convlens.cpu.layer import microkernel, panels, transforms
from convlens.cpu.layer.transforms import PART_BYTES, Shape
from convlens.cpu.planning import layers, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div, round_up
from convlens.plan.problem import Array

# The transforms magnify rounding errors, so blocks are half as long as the direct sum's.
BLOCK_TERMS = 64
_PLANE = ("number", "terms", "block_terms", "weights", "table")
_RESULTS = "results image_step row_step column_step"


class Spec(NamedTuple):
    loop: microkernel.Spec
    shapes: tuple[Shape, ...]  # of the kernel's pieces; the last is the largest both ways
    lanes: tuple[int, ...]  # of the vectors that transform the pixels under each
    biased: bool


def _each_tile(fn: Function, buffer: Value, *steps: Value) -> Iterator[tuple[Value, Value, Value, Value]]:
    """Each 2x2 tile's number, its corner in the buffer, and whether its second row and second column exist.

    The `steps` go from one image, row and column of outputs to the next.
    """
    images, rows, columns = fn.args.images, fn.args.rows, fn.args.columns
    number = fn.variable(0)
    for image in fn.range(0, images):
        for y in fn.range(0, rows, 2):
            line = buffer + image * steps[0] + y * steps[1]
            for x in fn.range(0, columns, 2):
                yield number.value, line + x * steps[2], y + 1 < rows, x + 1 < columns
                number.value += 1


def _each_result(fn: Function) -> Iterator[tuple[Value, list[Value], Value]]:
    """Each tile's number, its four places, and whether it is whole. A missing output has an earlier one's place."""
    args = fn.args
    for number, corner, tall, wide in _each_tile(fn, args.results, args.image_step, args.row_step, args.column_step):
        below, beside = corner + tall.select(args.row_step, 0), wide.select(args.column_step, 0)
        yield number, [corner, corner + beside, below, below + beside], tall & wide


def _emit_list(module: Module, spec: Spec) -> Function:
    """Writes the count and the microkernel's table of the tiles that need some planes.

    The last plane along an axis serves only a tile's second output, which an odd size leaves out.
    """
    fn = module.function("list", "images rows columns table last_row last_column")
    table, zero = fn.args.table, fn.value(0)
    entry, listed = fn.variable(table + 16), fn.variable(0)

    def add(number: Value) -> None:
        entry.value.store(number * fn.job.inputs_tile)
        (entry.value + 8).store(number * spec.loop.row_bytes)
        entry.value += 16

    for number, _, tall, wide in _each_tile(fn, zero, zero, zero, zero):
        with fn.when((tall | fn.args.last_row.equals(0)) & (wide | fn.args.last_column.equals(0))):
            add(number)
            listed.value = number
    table.store((entry.value - table - 16) >> 4)
    for _ in fn.range(1, spec.loop.tile.rows):  # a part tile repeats its last entry
        add(listed.value)
    return fn


def _emit_inputs(module: Module, spec: Spec) -> Function:
    """Fills the planes of inputs. What it writes past a part's end is overwritten."""
    fn = module.function("inputs", "images rows columns window inputs")
    job = fn.job
    row, column = job.stage_row * job.row_stride, job.stage_column * job.column_stride
    for number, corner, _, _ in _each_tile(fn, fn.args.window, job.stage_image, row, column):
        line = fn.args.inputs + number * job.inputs_tile
        for part in map(transforms.part_at, fn.range(job.parts, job.parts_end, PART_BYTES)):
            start, size = corner + part.pixel, part.terms * spec.loop.vector.scalar.size
            for shape in transforms.each_shape(fn, part, spec.shapes):
                vector = spec.loop.vector.times(spec.lanes[spec.shapes.index(shape)])
                for at in fn.range(0, size, vector.size, at_least_once=True):
                    pixels = [
                        [pixel.load(vector) for pixel in first.stepping(column, shape[1] + 1)]
                        for first in (start + at).stepping(row, shape[0] + 1)
                    ]
                    for plane, value in zip(transforms.planes(shape), transforms.pixels(pixels), strict=True):
                        (line + at + part[f"input_{plane}"]).store(value)
    return fn


def _emit_weights(module: Module, spec: Spec) -> Function:
    """Packs one part of one panel."""
    fn, loop = module.function("weights", "part weights packed"), spec.loop
    job, part, vector, together = fn.job, transforms.part_at(fn.args.part), loop.result, 1 + loop.paired
    step, down, across = job.weights_row, job.tap_down, job.tap_across
    for shape in transforms.each_shape(fn, part, spec.shapes):
        for term in fn.range(0, part.terms, together):
            read, write = fn.args.weights + part.weight + term * step, fn.args.packed + term * loop.row_bytes
            for at in fn.range(0, loop.row_bytes, vector.size):
                taps = [
                    [
                        shuffles.interleave([each.load(vector) for each in tap.stepping(step, together)])
                        for tap in first.stepping(across, shape[1])
                    ]
                    for first in (read + at).stepping(down, shape[0])
                ]
                for plane, value in zip(transforms.planes(shape), transforms.weights(taps), strict=True):
                    (write + at * together + part[f"packed_{plane}"]).store(value)
    return fn


def _emit_outputs(module: Module, spec: Spec) -> Function:
    """The results of one panel of filters; nonzero if a sum is negative."""
    fn = module.function("outputs", f"images rows columns products bias {_RESULTS}")
    vector, width, shape, plane = spec.loop.result, spec.loop.row_bytes, spec.shapes[-1], fn.job.products_plane
    lowest = signs.Lowest(fn, vector)
    for number, places, whole in _each_result(fn):
        for at in fn.range(0, width, vector.size):
            lines = (fn.args.products + number * width + at).stepping(plane, len(transforms.planes(shape)))
            sums = transforms.outputs([line.load(vector) for line in lines], shape)
            biases = [(fn.args.bias + at).load(vector)] * 4 if spec.biased else None
            scale = 1 / (transforms.PIXEL_SCALE * transforms.WEIGHT_SCALE)
            epilogue.store(sums[::-1], [place + at for place in places[::-1]], biases, scale=scale)
            with fn.when(whole):
                lowest.add(sums)
            with fn.when(~whole):
                lowest.add(sums[:1])
                for n in (1, 2):
                    with fn.when(places[n].differs(places[0])):
                        lowest.add([sums[n]])
    fn.result.value = lowest.negative()
    return fn


def _emit_clamp(module: Module, spec: Spec) -> Function:
    """Lifts the negative sums of filters with no negative weight."""
    fn = module.function("clamp", f"images rows columns weights bias {_RESULTS}")
    job, vector, weights, bias = fn.job, spec.loop.result, fn.args.weights, fn.args.bias
    step, every_lane = job.weights_row, (1 << vector.lanes) - 1
    for at in fn.range(0, spec.loop.row_bytes, vector.size):
        lowest, term = fn.variable(0, vector), fn.variable(0)

        def undecided() -> Value:
            return (lowest.value < 0).lane_bits().differs(every_lane)

        # Learned filters all show a negative weight within a few terms.
        with fn.repeat_while(lambda: undecided() & (term.value < job.terms)):
            lowest.value = (weights + term.value * step + at).load(vector).min(lowest.value)
            term.value += 1
        with fn.when(undecided()):
            none = (bias + at).load(vector) if spec.biased else fn.value(0, vector)
            floor = (lowest.value < 0).select(-math.inf, none)
            for _, places, _ in _each_result(fn):
                for place in places:
                    (place + at).store((place + at).load(vector).at_least(floor))
    return fn


def emit(spec: Spec) -> Module:
    module, streamed = Module(), spec.loop.streamed
    loop, to_inputs, pack = microkernel.emit(module, spec.loop), _emit_inputs(module, spec), _emit_weights(module, spec)
    list_tiles = _emit_list(module, spec)
    to_outputs, clamp = _emit_outputs(module, spec), _emit_clamp(module, spec)
    width, itemsize = spec.loop.tile.filters, spec.loop.vector.scalar.size
    if not streamed:
        for part, read, packed in panels.each_packing(module, spec.loop):
            part.fn.call(pack, part.fn.job.parts + part * PART_BYTES, read, packed)

    fn = blocks.task(module)
    job, frame, weights, scratch = fn.job, fn.frame, fn.frame.weights, fn.args.scratch
    inputs, products, totals, results = (scratch + job[n] for n in ("inputs", "products", "totals", "results"))
    tables, buffered = scratch + job.tables, job.store.differs(0)
    steps = [buffered.select(job[f"results_{axis}"], frame[f"target_{axis}"]) for axis in ("image", "row", "column")]
    odd = fn.variable(0)  # 2 if the block has an odd number of rows, plus 1 if it has of columns

    def each_plane() -> Iterator[tuple[Value, Record, tuple[Value, ...]]]:
        for n in fn.range(0, len(transforms.planes(spec.shapes[-1]))):
            plane = Record(job.planes + n * (8 * len(_PLANE)), _PLANE)
            source, target = inputs + plane.number * job.inputs_plane, products + n * job.products_plane
            table = tables + (plane.table & odd.value) * job.table_bytes
            yield n, plane, (table + 16, table.load(), source, target, job.offsets, plane.terms)

    def stream(panel: Value) -> None:
        """Packs each part as it is needed. Each of its planes' sums prefetches one tap of the next part."""
        for part in map(transforms.part_at, fn.range(job.parts, job.parts_end, PART_BYTES)):
            fn.call(pack, part.address, panel, scratch + job.stream)
            following = transforms.part_at((part.address + PART_BYTES).min(job.parts_end - PART_BYTES))
            tap = fn.variable(0)
            for n, plane, sums in each_plane():
                first = (part.place("first_0") + 8 * plane.number).load()
                with fn.when(first >= 0):
                    packed = scratch + job.stream + plane.number * job.stream_plane
                    coming = panel + following.weight + tap.value // 3 * job.tap_down + tap.value % 3 * job.tap_across
                    fn.call(loop, *sums, part.terms, packed, 0, totals + n * job.totals_plane, first, coming)
                    tap.value = (tap.value + 1).min(8)

    for block in blocks.each_block(fn):
        first_panel = block.groups.start * job.panels + block.filters.start // width
        block = block._replace(filters=blocks.widened(block.filters, width))
        bias = weights + job.bias + (block.groups.start * job.unit_filters + block.filters.start) * itemsize
        sizes = [span.size for span in block[:3]]
        negative = staging.load(fn, block, scratch)
        fn.call(to_inputs, *sizes, scratch, inputs)
        odd.value = (block.rows.size & 1) * 2 + (block.columns.size & 1)
        for n in fn.range(0, odd.value + 1):
            fn.call(list_tiles, *sizes, tables + n * job.table_bytes, n >> 1, n & 1)
        target = buffered.select(results, blocks.target_of(fn, block))
        panel = fn.variable(weights + first_panel * job.panel_bytes)
        for filter in fn.tiles(block.filters.size.max(width), width):
            unpacked = panels.unpacked(fn, block.groups.start, block.filters.start + filter, itemsize)
            if streamed:
                stream(unpacked)
            else:
                for _, plane, sums in each_plane():
                    fn.call(loop, *sums, plane.block_terms, panel.value + plane.weights, 0, totals, 0, 0)
            panel.value += job.panel_bytes
            finish = bias + filter * itemsize, target + filter * itemsize, *steps
            with fn.when(fn.call(to_outputs, *sizes, products, *finish).differs(0) & negative.equals(0)):
                fn.call(clamp, *sizes, unpacked, *finish)
        with fn.when(buffered):
            blocks.store(fn, block, results, block.filters.size)
    return module


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        assert plan.tile is not None
        geometry, itemsize, tile = problem.geometry, problem.compute.itemsize, plan.tile
        self._problem, self._width = problem, tile.filters
        self._parts = parts = transforms.Parts(problem, BLOCK_TERMS)
        self._most_terms = int(parts.plane_terms[0])
        sums = parts.count if plan.streamed else ceil_div(self._most_terms, BLOCK_TERMS)
        is_large = problem.weights_bytes > tuning.PREFETCH_FROM_BYTES and not plan.streamed
        self._loop = loop = microkernel.Spec(
            transfer.vector_type(problem),
            tile,
            microkernel.summing(sums),
            False,
            prefetches_weights=is_large,
            streamed=plan.streamed,
        )
        total = Extent.of(problem)
        block = self._block(total, plan)
        self._lay_out(block)
        rows = int(parts.plane_terms.sum())
        packing = panels.Panels(problem, total.groups, total.filters, self._width, rows, parts.count, plan.streamed)
        weights_row, places = packing.settings["weights_row"], self._places
        table = parts.table(
            self._stage.buffer.row, places["inputs_plane"], weights_row, loop.row_bytes, places["stream_plane"]
        )
        stored = min(total.filters, block.filters)
        bound = jit.compiled(emit, Spec(loop, parts.shapes, parts.lanes, problem.biased), problem.machine).bind(
            {
                **blocks.settings(problem, total, block),
                **self._stage.settings(problem),
                **packing.settings,
                **places,
                "store": 0 if self._writes_in_place else transfer.storer(problem, self._results, stored),
                "results_image": block.rows * self._results.row,
                "results_row": self._results.row,
                "results_column": self._results.column,
                "parts": table,
                "parts_end": jit.address(table) + table.nbytes,
                "planes": self._planes(),
                "tap_down": geometry.rows.stride * geometry.columns.taps * geometry.channels * weights_row,
                "tap_across": geometry.columns.stride * geometry.channels * weights_row,
                "offsets": np.arange(0, self._most_terms, 1 + loop.paired, dtype=np.int64) * itemsize,
                "terms": geometry.terms,
            }
        )
        tasks = pool.Tasks(
            bound, "task", total.blocks(block), plan.cycles, self._scratch, blocks.grid(problem, total, block)
        )
        self.load = packing.loader(bound, tasks)

    def _planes(self) -> Array:
        """An entry of `_PLANE` for each plane in use. The microkernel counts a pair of terms as one."""
        parts, loop, entries = self._parts, self._loop, []
        for number in transforms.planes(parts.shapes[-1]):
            terms = int(parts.plane_terms[number])
            sums, terms = ceil_div(terms, BLOCK_TERMS), terms >> loop.paired
            weights, table = parts.plane_starts[number] * loop.row_bytes, 2 * (number // 4 == 3) + (number % 4 == 3)
            entries.append((number, terms, ceil_div(terms, sums), weights, table))
        return np.array(entries, np.int64)

    def _block(self, total: Extent, plan: Plan) -> Extent:
        images, rows, columns, filters = layers.winograd_block(self._problem, plan)
        block, least = Extent(images, rows, columns, 1, filters), Extent(1, 2, 2, 1, self._width)

        def too_large(block: Extent) -> bool:
            self._lay_out(block)
            return self._scratch > SCRATCH_BYTES

        order = ["images", "rows", "columns", "filters"]
        return blocks.shrunk(total, block, least, order, too_large) if too_large(block) else block

    def _lay_out(self, block: Extent) -> None:
        geometry, itemsize, loop = self._problem.geometry, self._problem.compute.itemsize, self._loop
        rows = staging.Strips.along(geometry.rows, block.rows, False)
        columns = staging.Strips.along(geometry.columns, block.columns, False)
        pixel, result = geometry.channels * itemsize, blocks.pitch(block.filters * itemsize)
        buffer = transfer.Buffer(blocks.pitch(columns.length * pixel), pixel, itemsize, True, reports_sign=True)
        self._stage = staging.Stage(rows, columns, buffer, geometry.channels)
        # A last block with less than a panel of filters steps back into another task's, whose results are in flux.
        last = geometry.filters % block.filters or block.filters
        self._writes_in_place = last >= self._width and self._problem.pixels_writable
        self._results = transfer.Buffer(block.columns * result, result, itemsize, True)
        self._tiles = round_up(block.images * block.rows * block.columns // 4, loop.tile.rows)
        spill = loop.vector.size if pixel % loop.vector.size else 0  # a part's last vector may be a part one
        line = blocks.pitch(self._most_terms * itemsize + spill)
        inputs, products = blocks.pitch(self._tiles * line), blocks.pitch(self._tiles * loop.row_bytes)
        totals, stream = self._tiles * loop.totals_bytes, loop.streamed * blocks.pitch(BLOCK_TERMS * loop.row_bytes)
        table = 16 * (block.images * block.rows * block.columns // 4 + loop.tile.rows)
        sizes = {
            "tables": 4 * table,
            "stream": 16 * stream,
            "inputs": 16 * inputs,
            "products": 16 * products,
            "totals": totals * (16 if loop.streamed else 1),
            "results": 0 if self._writes_in_place else block.images * block.rows * self._results.row,
        }
        self._places, self._scratch = blocks.placed(sizes, after=block.images * self._stage.image_bytes + spill)
        self._places |= {
            "table_bytes": table,
            "inputs_tile": line,
            "inputs_plane": inputs,
            "products_plane": products,
            "totals_plane": totals,
            "stream_plane": stream,
        }
