"""The layer method for one filter a channel, with channels last: vectors run across the channels.

A table holds the address of each pixel of a block's padded window, so nothing is copied for a border. A tile
of rows x columns of sums stays in registers, and each load serves all of them that need it.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import epilogue, jit
from convlens.cpu.compiler.ir import INT, Function, Module, Type, Value
from convlens.cpu.planning import layers, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div, round_up
from convlens.plan.problem import Array, Run

MOST_PIXELS, MOST_COLUMNS, MOST_CELLS = 2048, 256, 1 << 15
FILLED = 1 << 62  # stands for the offset of a row or column that shows the fill


class Along(NamedTuple):
    """One axis of the tile, and the taps that are written out along it."""

    outputs: int
    taps: int
    stride: int
    dilation: int

    def readers(self) -> dict[int, list[tuple[int, int]]]:
        """For each cell that the tile reads, in order, the outputs and taps that meet there."""
        met: dict[int, list[tuple[int, int]]] = {}
        for output, tap in itertools.product(range(self.outputs), range(self.taps)):
            met.setdefault(output * self.stride + tap * self.dilation, []).append((output, tap))
        return dict(sorted(met.items()))


class Spec(NamedTuple):
    vector: Type
    rows: Along
    columns: Along
    passes: int  # over `rows.taps` rows of the kernel each


def _emit_list(module: Module, vector: Type) -> Function:
    """Lists the addresses of a part of the image."""
    fn = module.function("list", "table image offsets row rows column columns fill")
    table, image, offsets, row, rows, column, columns, fill = fn.args
    job, addresses = fn.job, INT.times(vector.size // 8)
    for name, start, count, into in (("column", column, columns, offsets), ("row", row, rows, offsets + job.table_row)):
        done = fn.variable(0)
        with fn.repeat_while(lambda: done.value < count):
            part = transfer.stretch(fn, name, start, done.value, count)
            filled, unit = part.filled, fn.frame[f"source_{name}"]
            for n in fn.range(0, part.cells):
                (into + 8 * (done.value + n)).store(filled.select(FILLED, (part.pixel + n * part.step) * unit))
            done.value += part.cells
    for y in fn.range(0, rows):
        down, line = (offsets + job.table_row + 8 * y).broadcast(addresses), table + y * job.table_row
        for at in fn.range(0, 8 * columns, addresses.size):
            across = (offsets + at).load(addresses)
            shown = down.differs(FILLED) & across.differs(FILLED)
            (line + at).store(shown.select(image.splat(addresses.lanes) + down + across, fill.splat(addresses.lanes)))
    return fn


def _emit_loop(module: Module, spec: Spec) -> Function:
    """`rows` and `columns` are no smaller than the tile."""
    fn = module.function("depthwise", "table packed target rows columns")
    table, packed, target, rows, columns = fn.args
    job, vector, down, across = fn.job, spec.vector, spec.rows, spec.columns
    table_row, target_row, target_column = job.table_row, fn.frame.target_row, fn.frame.target_column
    pixels_ahead, results_ahead = job.ahead * across.stride * fn.frame.source_column, job.ahead * target_column
    places = list(itertools.product(range(down.outputs), range(across.outputs)))
    pass_bytes = down.taps * across.taps * vector.size
    # What no earlier tile, or pass, has read.
    new_rows = list(down.readers())[-down.outputs * down.stride if spec.passes == 1 else -1 :]
    new_columns = list(across.readers())[-across.outputs * across.stride :]

    def add_pass(running: dict[tuple[int, int], Value], cells: Value, at: Value, weights: Value) -> None:
        loaded: dict[int, Value] = {}
        for y, vertical in down.readers().items():
            line = cells + table_row * y
            for x, horizontal in across.readers().items():
                address = (line + 8 * x).load() + at
                if y in new_rows and x in new_columns:
                    (address + pixels_ahead).prefetch()
                pixels = address.load(vector)
                for (row, tap_row), (column, tap_column) in itertools.product(vertical, horizontal):
                    tap = tap_row * across.taps + tap_column
                    if tap not in loaded:
                        loaded[tap] = (weights + tap * vector.size).load(vector)
                    running[row, column] = pixels.times_plus(loaded[tap], running[row, column])

    for y in fn.tiles(rows, down.outputs):
        for x in fn.tiles(columns, across.outputs):
            corner = table + y * down.stride * table_row + x * (8 * across.stride)
            weights = fn.variable(packed)
            for at in fn.tiles(job.pixel_bytes, vector.size):
                sums = {place: fn.variable(0, vector) for place in places}
                for n in fn.range(0, spec.passes):
                    running = {place: each.value for place, each in sums.items()}
                    add_pass(running, corner + n * (down.taps * down.dilation) * table_row, at, weights.value)
                    for place, each in sums.items():
                        each.value = running[place]
                    weights.value += pass_bytes
                bias, line = weights.value.load(vector), target + y * target_row + x * target_column + at
                weights.value += vector.size
                for row in range(down.outputs):
                    result = line
                    for column in range(across.outputs):
                        (result + results_ahead).prefetch()
                        epilogue.store([sums[row, column].value], [result], [bias])
                        result += target_column
                    line += target_row
    return fn


def emit(spec: Spec) -> Module:
    module = Module()
    loop, list_pixels = _emit_loop(module, spec), _emit_list(module, spec.vector)
    fn = blocks.task(module)
    job, weights, table = fn.job, fn.frame.weights, fn.args.scratch
    for block in blocks.each_block(fn):
        rows, columns = (
            blocks.widened(block.rows, spec.rows.outputs),
            blocks.widened(block.columns, spec.columns.outputs),
        )
        block = block._replace(rows=rows, columns=columns)
        window = [
            value
            for span, along, name in ((rows, spec.rows, "row"), (columns, spec.columns, "column"))
            for value in (span.start * along.stride, (span.size - 1) * along.stride + job[f"{name}_span"])
        ]
        for image in fn.range(0, block.images.size):
            source = blocks.source_of(fn, block) + image * fn.frame.source_image
            fn.call(list_pixels, table, source, table + job.offsets, *window, job.fill)
            target = blocks.target_of(fn, block) + image * fn.frame.target_image
            fn.call(loop, table, weights, target, rows.size, columns.size)
    return module


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        assert plan.tile is not None
        geometry, lanes, tile = problem.geometry, problem.lanes, plan.tile
        rows, columns = geometry.rows, geometry.columns
        self._problem = problem
        taps = layers.depthwise_rows(problem)
        spec = Spec(
            transfer.vector_type(problem),
            Along(tile.rows, taps, rows.stride, rows.dilation),
            Along(tile.vectors, columns.taps, columns.stride, columns.dilation),
            rows.taps // taps,
        )
        starts = np.minimum(np.arange(0, geometry.groups, lanes), geometry.groups - lanes)
        self._channels = starts[:, None] + np.arange(lanes)  # the last vector steps back

        total = Extent.of(problem)._replace(groups=1)
        width = min(total.columns, MOST_COLUMNS)
        height = min(total.rows, MOST_PIXELS // width)
        wanted, least = Extent(MOST_PIXELS // (height * width), height, width, 1, 1), Extent(1, *tile[1:], 1, 1)

        def too_large(block: Extent) -> bool:
            cells = rows.reach(block.rows) * columns.reach(block.columns)
            return cells > MOST_CELLS or blocks.too_long(total, block, plan.cycles)

        block = blocks.shrunk(total, wanted, least, ["images", "rows", "columns"], too_large)
        table_row, table_rows = round_up(8 * columns.reach(block.columns), 64), rows.reach(block.rows)
        places, scratch = blocks.placed({"offsets": table_row + 8 * table_rows}, after=table_rows * table_row)
        pixel_bytes = geometry.groups * problem.compute.itemsize
        ahead = round_up(ceil_div(tuning.DEPTHWISE_PREFETCH, pixel_bytes), tile.vectors)
        bound = jit.compiled(emit, spec, problem.machine).bind(
            {
                **blocks.settings(problem, total, block),
                **transfer.borders(problem),
                **places,
                "table_row": table_row,
                "row_span": rows.span,
                "column_span": columns.span,
                "pixel_bytes": pixel_bytes,
                "ahead": ahead,
                "fill": np.full(geometry.groups, problem.fill, problem.compute),
            }
        )
        self._tasks = pool.Tasks(
            bound, "task", total.blocks(block), plan.cycles, scratch, blocks.grid(problem, total, block)
        )

    def load(self, weights: Array, bias: Array | None) -> Run:
        """Each vector of channels has its taps side by side, and then its bias."""
        geometry, compute = self._problem.geometry, self._problem.compute
        terms = np.zeros((geometry.terms + 1, geometry.groups), compute)
        terms[:-1], terms[-1] = weights.reshape(geometry.terms, -1), 0 if bias is None else bias
        packed = jit.aligned(len(terms) * self._channels.size * compute.itemsize)
        packed.view(compute).reshape(len(self._channels), len(terms), -1)[:] = terms[:, self._channels].swapaxes(0, 1)
        return self._tasks.using(packed)
