"""Winograd's F(2x2, 3x3): 16 products for four outputs in place of 36, through the GEMM microkernel.

Each output is formed from its own window's pixels alone, so NaN, outliers and zeros stay as local as
in the direct sum.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from convlens.cpu.blocking import blocks, staging, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import epilogue, jit, signs
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.layer import microkernel, panels
from convlens.cpu.planning import tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div, round_up

# The transforms magnify rounding errors, so blocks are half as long as the direct sum's.
BLOCK_TERMS = 64
FEWEST_TILES, MOST_TILES = tuning.WINOGRAD_TILES
# Exact factors that keep sums of the largest finite pixels from overflowing.
PIXEL_SCALE, WEIGHT_SCALE = 1 / 4, 1 / 16


def _both_ways(values: list[Value], side: int, transform: Callable[[list[Value]], list[Value]]) -> list[Value]:
    rows = [transform(values[start : start + side]) for start in range(0, len(values), side)]
    columns = [transform(list(column)) for column in zip(*rows, strict=True)]
    return [value for row in zip(*columns, strict=True) for value in row]


def _pixels(d: list[Value]) -> list[Value]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _weights(g: list[Value]) -> list[Value]:
    ends = g[0] + g[2]
    return [g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]]


def _outputs(m: list[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _transform_weights(taps: list[Value]) -> list[Value]:
    return _both_ways([tap * WEIGHT_SCALE for tap in taps], 3, _weights)


def _each_tile(fn: Function, buffer: Value, name: str) -> Iterator[tuple[Value, Value, list[Value]]]:
    """Each 2x2 tile's number, its corner in the buffer whose steps have that `name`, and which outputs exist."""
    images, rows, columns = fn.args.images, fn.args.rows, fn.args.columns
    number = fn.variable(0)
    for image in fn.range(0, images):
        for y in fn.range(0, rows, 2):
            line = buffer + image * fn.job[f"{name}_image"] + y * fn.job[f"{name}_row"]
            for x in fn.range(0, columns, 2):
                exist = [(y + n // 2 < rows) & (x + n % 2 < columns) for n in range(4)]
                yield number.value, line + x * fn.job[f"{name}_column"], exist
                number.value += 1
    fn.result.value = number.value


def _emit_inputs(module: Module, vector: Type) -> Function:
    """Fills 16 planes of inputs, and returns the number of tiles."""
    fn = module.function("inputs", "images rows columns window inputs")
    job, window, inputs = fn.job, fn.args.window, fn.args.inputs
    row, column, plane = job.stage_row, job.stage_column, job.inputs_plane
    for number, corner, _ in _each_tile(fn, window, "stage"):
        for at in fn.range(0, job.channels * vector.scalar.size, vector.size):
            pixels = [(corner + at + row * y + column * x).load(vector) for y in range(4) for x in range(4)]
            line = inputs + number * column + at
            for value in _both_ways([pixel * PIXEL_SCALE for pixel in pixels], 4, _pixels):
                line.store(value)
                line += plane
    return fn


def _emit_outputs(module: Module, vector: Type, vectors: int, biased: bool) -> Function:
    """The results of one panel of filters; nonzero if a sum is negative."""
    fn = module.function("outputs", "images rows columns products bias results")
    job, products, bias, results = fn.job, fn.args.products, fn.args.bias, fn.args.results
    row, column, plane = job.results_row, job.results_column, job.products_plane
    lowest = signs.Lowest(fn, vector)
    for number, corner, exist in _each_tile(fn, results, "results"):
        for at in fn.range(0, vectors * vector.size, vector.size):
            line = products + number * (vectors * vector.size) + at
            sums = _both_ways([(line + plane * n).load(vector) for n in range(16)], 4, _outputs)
            biases = [(bias + at).load(vector)] if biased else None
            for n, value in enumerate(sums):
                place = corner + at + row * (n // 2) + column * (n % 2)
                epilogue.store([value], [place], biases, scale=1 / (PIXEL_SCALE * WEIGHT_SCALE))
                with fn.when(exist[n]):
                    lowest.add([value])
    fn.result.value = lowest.negative()
    return fn


def _emit_clamp(module: Module, vector: Type, vectors: int, biased: bool) -> Function:
    """Lifts the negative sums of filters with no negative weight."""
    fn = module.function("clamp", "images rows columns weights bias results")
    job, weights, bias, results = fn.job, fn.args.weights, fn.args.bias, fn.args.results
    step, every_lane = job.weights_row, (1 << vector.lanes) - 1
    for at in fn.range(0, vectors * vector.size, vector.size):
        lowest, term = fn.variable(0, vector), fn.variable(0)

        def undecided() -> Value:
            return (lowest.value < 0).lane_bits().differs(every_lane)

        # Learned filters all show a negative weight within a few terms.
        with fn.repeat_while(lambda: undecided() & (term.value < 9 * job.channels)):
            some = [(weights + (term.value + n) * step + at).load(vector) for n in range(9)]
            lowest.value = functools.reduce(Value.min, some).min(lowest.value)
            term.value += 9
        with fn.when(undecided()):
            floor = (lowest.value < 0).select(-math.inf, (bias + at).load(vector) if biased else fn.value(0, vector))
            for _, corner, _ in _each_tile(fn, results + at, "results"):
                for n in range(4):
                    place = corner + job.results_row * (n // 2) + job.results_column * (n % 2)
                    place.store(place.load(vector).at_least(floor))
    return fn


def emit(specs: tuple[microkernel.Spec, bool]) -> Module:
    spec, biased = specs
    module, vector = Module(), spec.vector
    loop, to_inputs = microkernel.emit(module, spec), _emit_inputs(module, vector)
    to_outputs = _emit_outputs(module, vector, spec.tile.vectors, biased)
    clamp = _emit_clamp(module, vector, spec.tile.vectors, biased)
    if spec.streamed:
        stream = panels.Stream(module, vector, spec.tile.vectors, 9, _transform_weights)
    else:
        panels.emit_pack(module, vector, spec.tile.vectors, 9, _transform_weights)
    width, itemsize = spec.tile.vectors * vector.lanes, vector.scalar.size

    fn = blocks.task(module)
    job, weights, scratch = fn.job, fn.frame.weights, fn.args.scratch
    inputs, products, totals, results = (scratch + job[n] for n in ("inputs", "products", "totals", "results"))

    def each_plane(count: Value) -> Iterator[tuple[Value, tuple[Value, ...]]]:
        for n in fn.range(0, 16):
            yield n, (job.table, count, inputs + n * job.inputs_plane, products + n * job.products_plane, job.offsets)

    for block in blocks.each_block(fn):
        first_panel = block.groups.start * job.panels + block.filters.start // width
        block = block._replace(filters=blocks.widened(block.filters, width))
        bias = weights + job.bias + (block.groups.start * job.unit_filters + block.filters.start) * itemsize
        sizes = [span.size for span in block[:3]]
        negative = staging.load(fn, block, scratch)
        count = fn.call(to_inputs, *sizes, scratch, inputs)
        panel = fn.variable(weights + first_panel * job.panel_bytes)
        for filter in fn.tiles(block.filters.size.max(width), width):
            if spec.streamed:
                for term, packed, coming in stream.each_block(fn, block.groups.start, block.filters.start + filter):
                    for n, pixels in each_plane(count):
                        tap = coming + n.min(8) * job.channels * job.weights_row
                        fn.call(
                            loop, *pixels, packed + n * job.stream_plane, 0, totals + n * job.totals_plane, term, tap
                        )
            else:
                for n, pixels in each_plane(count):
                    fn.call(loop, *pixels, panel.value + n * job.channels * (width * itemsize), 0, totals, 0, 0)
            panel.value += job.panel_bytes
            finish = bias + filter * itemsize, results + filter * itemsize
            with fn.when(fn.call(to_outputs, *sizes, products, *finish).differs(0) & negative.equals(0)):
                fn.call(
                    clamp,
                    *sizes,
                    panels.unpacked(fn, block.groups.start, block.filters.start + filter, itemsize),
                    *finish,
                )
        blocks.store(fn, block, results, block.filters.size)
    return module


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        assert plan.tile is not None
        geometry, itemsize, tile = problem.geometry, problem.compute.itemsize, plan.tile
        self._problem, self._width = problem, tile.vectors * problem.lanes
        sums = ceil_div(geometry.channels, BLOCK_TERMS)
        self._block_terms = ceil_div(geometry.channels, sums)
        is_large = problem.weights_bytes > tuning.PREFETCH_FROM_BYTES and not plan.streamed
        self._loop = microkernel.Spec(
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
        packing = panels.Panels(problem, total.groups, total.filters, self._width, geometry.channels, 16, plan.streamed)
        steps = np.array([self._stage.buffer.column, self._width * itemsize], np.int64)
        bound = jit.compiled(emit, (self._loop, problem.biased), problem.machine).bind(
            {
                **blocks.settings(problem, total, block),
                **self._stage.settings(problem),
                **packing.settings,
                **self._places,
                "store": transfer.storer(problem, self._results, min(total.filters, block.filters)),
                "results_image": block.rows * self._results.row,
                "results_row": self._results.row,
                "results_column": self._results.column,
                "table": np.arange(self._tiles)[:, None] * steps,
                "offsets": np.arange(geometry.channels, dtype=np.int64) * itemsize,
                "terms": geometry.channels,
                "block_terms": self._block_terms,
            }
        )
        tasks = pool.Tasks(
            bound, "task", total.blocks(block), plan.cycles, self._scratch, blocks.grid(problem, total, block)
        )
        self.load = packing.loader(bound, tasks)

    def _block(self, total: Extent, plan: Plan) -> Extent:
        across = min(ceil_div(total.columns, 2), MOST_TILES // 2)
        down = min(ceil_div(total.rows, 2), MOST_TILES // across)
        wanted = Extent(MOST_TILES // (down * across), 2 * down, 2 * across, 1, total.filters)
        least = Extent(1, 2, 2, 1, self._width)

        def too_large(block: Extent) -> bool:
            self._lay_out(block)
            # Streamed weights are transformed again for each block, which costs more than leaving the cache.
            can_shrink = block.images * block.rows * block.columns >= 8 * FEWEST_TILES and not plan.streamed
            return self._scratch > (tuning.WINOGRAD_BLOCK_BYTES if can_shrink else SCRATCH_BYTES)

        block = blocks.shrunk(total, wanted, least, ["images", "rows", "columns", "filters"], too_large)
        return blocks.shrunk(total, block, least, ["filters"], lambda it: total.blocks(it) < 8)

    def _lay_out(self, block: Extent) -> None:
        geometry, itemsize = self._problem.geometry, self._problem.compute.itemsize
        rows = staging.Strips.along(geometry.rows, block.rows, False)
        columns = staging.Strips.along(geometry.columns, block.columns, False)
        pixel, result = blocks.pitch(geometry.channels * itemsize), blocks.pitch(block.filters * itemsize)
        buffer = transfer.Buffer(blocks.pitch(columns.length * pixel), pixel, itemsize, True, reports_sign=True)
        self._stage = staging.Stage(rows, columns, buffer, geometry.channels)
        self._results = transfer.Buffer(block.columns * result, result, itemsize, True)
        self._tiles = round_up(block.images * block.rows * block.columns // 4, self._loop.tile.rows)
        inputs, products = blocks.pitch(self._tiles * pixel), blocks.pitch(self._tiles * self._width * itemsize)
        streamed, totals = self._loop.streamed, self._tiles * self._loop.totals_bytes
        stream = blocks.pitch(self._block_terms * self._width * itemsize)
        sizes = {
            "stream": streamed * 16 * stream,
            "inputs": 16 * inputs,
            "products": 16 * products,
            "totals": totals * (16 if streamed else 1),
            "results": block.images * block.rows * self._results.row,
        }
        self._places, self._scratch = blocks.placed(sizes, after=block.images * self._stage.image_bytes)
        self._places |= {
            "inputs_plane": inputs,
            "products_plane": products,
            "totals_plane": totals,
            "stream_plane": stream,
        }
