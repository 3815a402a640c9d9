"""The gradient of a layer's filters: the GEMM microkernel with its roles exchanged.

The kernel's terms take the place of pixels, the outputs are what is summed over, and the gradient is the panel.
A task sums one block of outputs for one part of the filters, and the blocks are then added in a fixed order.
"""

from __future__ import annotations

import math

import numpy as np

from convlens.cpu.blocking import blocks, staging, transfer
from convlens.cpu.blocking.blocks import Extent
from convlens.cpu.compiler import jit, summation
from convlens.cpu.compiler.ir import FRAME, Function, Module, Record
from convlens.cpu.layer import microkernel
from convlens.cpu.planning import layers, tuning
from convlens.cpu.planning.machine import Machine
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.cpu.runtime import pool
from convlens.cpu.runtime.launch import Grid
from convlens.geometry import Axis, Geometry, ceil_div
from convlens.plan.problem import Array, Dimensions, Layout, Problem

MOST_CHANNELS = 64
# The roundings that a sum may take between its blocks of terms are shared: half in a task, half between tasks.
PLAIN_BLOCKS = summation.PLAIN_BLOCKS // 2
MOST_PIXELS = PLAIN_BLOCKS * summation.BLOCK_TERMS
PARTIAL_BYTES, MOST_PARTIALS = 4 << 20, 256
# The gradient is a second source, so it has a frame of its own, in the place of the weights.
_GRAD_FRAME = (*FRAME, "first_block")


def _emit_windows(module: Module) -> Function:
    """Lists where each output's window starts. A part block repeats its last ones, under a gradient of zero."""
    fn = module.function("windows", "table images rows columns")
    job, (table, *sizes) = fn.job, fn.args
    steps = (job.stage_image, job.stage_row * job.row_pace, job.stage_column * job.column_pace)
    entry = fn.variable(table)
    for image in fn.range(0, job.block_images):
        for row in fn.range(0, job.block_rows):
            start = image.min(sizes[0] - 1) * steps[0] + row.min(sizes[1] - 1) * steps[1]
            for column in fn.range(0, job.block_columns):
                entry.value.store(start + column.min(sizes[2] - 1) * steps[2])
                entry.value += 8
    return fn


def emit(spec: microkernel.Spec) -> Module:
    module = Module()
    loop, list_windows = microkernel.emit(module, spec), _emit_windows(module)
    clear = module.function("clear", "start stop")
    for address in clear.range(clear.args.start, clear.args.stop, spec.vector.size):
        address.store(clear.value(0, spec.vector))

    fn = blocks.task(module)
    job, partials, (scratch, first, last) = fn.job, fn.frame.target, fn.args
    of_grad = Record(fn.frame.weights, _GRAD_FRAME)
    panel, windows = scratch + job.panel, scratch + job.windows
    for task in fn.range(first, last):
        slot, part = task // job.part_count, job.parts + task % job.part_count * 24
        channel, filter, place = ((part + 8 * n).load() for n in range(3))
        index = of_grad.first_block + slot
        with fn.when(index < job.block_count):
            images, rows, columns, _, _ = block = blocks.block_at(index, job)
            with fn.when((images.size * rows.size * columns.size * job.panel_filters).differs(job.panel_cells)):
                fn.call(clear, panel, panel + job.panel_cells * spec.vector.scalar.size)
            with fn.when(job.spare_lanes.differs(0)):  # stale bytes may be subnormal, which is slow
                fn.call(clear, scratch, panel)
            staging.load(fn, block._replace(groups=block.groups._replace(start=channel)), scratch)
            for image in fn.range(0, images.size):
                grad = of_grad.source + (images.start + image) * of_grad.source_image + filter * of_grad.source_channel
                transfer.call(
                    job.load_grad,
                    grad,
                    panel + image * job.panel_image,
                    *rows,
                    *columns,
                    job.panel_filters,
                    frame=of_grad.address,
                )
            fn.call(list_windows, windows, images.size, rows.size, columns.size)
            target = partials + slot * job.partial_bytes + place
            terms = windows, job.terms, job.block_terms
            fn.call(loop, job.table, job.count, scratch, target, *terms, panel, 0, scratch + job.totals, 0, 0)
    return module


class FilterGradient:
    def __init__(self, exact: Problem, dimensions: Dimensions, grad: Layout, machine: Machine) -> None:
        """`exact` is the class of that one call. The target in its `dimensions` is the gradient."""
        problem = CpuProblem(exact, machine)
        geometry, itemsize = problem.geometry, problem.compute.itemsize
        self._problem = problem
        packed = layers.packed_groups(problem) if geometry.channels == 1 else None
        self._units = 1 if packed else geometry.groups
        self._filters = geometry.groups * geometry.filters // self._units
        tile = layers.microkernel(problem, self._filters, packed).tile
        self._width = tile.filters
        self._padded = max(self._filters, self._width)
        self._shape = (geometry.rows.taps, geometry.columns.taps, geometry.channels, self._units, self._padded)
        # A part is `_chunk` channels of the filters, for which `_staged` channels of the input are held.
        self._chunk = blocks.balanced(geometry.channels, MOST_CHANNELS)
        self._staged = self._width // geometry.filters if packed else self._chunk
        self._count = geometry.rows.taps * geometry.columns.taps * self._chunk
        self._tile = tile._replace(rows=blocks.balanced(self._count, tile.rows))
        parts = self._parts(packed is not None)

        total = Extent.of(problem)._replace(groups=1, filters=1)
        cycles = math.prod(total) * len(parts) * (self._count * tile.vectors / 2 + 8)
        block = self._block(total, cycles, len(parts))
        self._lay_out(block)
        pixels, self._blocks = math.prod(block), total.blocks(block)
        partial_bytes = math.prod(self._shape) * itemsize
        self._at_once = blocks.balanced(self._blocks, min(MOST_PARTIALS, PARTIAL_BYTES // partial_bytes))
        sums = ceil_div(pixels, summation.BLOCK_TERMS)
        spec = microkernel.Spec(transfer.vector_type(problem), self._tile, microkernel.summing(sums), False, packed)

        outputs = Geometry(geometry.batch, Axis(total.rows, 1), Axis(total.columns, 1))
        of_grad = CpuProblem(exact._replace(geometry=outputs, padded=False, source=grad), machine)
        panel = transfer.Buffer(block.columns * self._width * itemsize, self._width * itemsize, itemsize, True)
        panel_filters = min(self._filters, self._width)
        bound = jit.compiled(emit, spec, problem.machine).bind(
            {
                **blocks.settings(problem, total, block),
                **{f"all_{axis}": size for axis, size in total._asdict().items()},
                **{
                    f"blocks_{axis}": count
                    for axis, count in zip(Extent._fields, map(ceil_div, total, block), strict=True)
                },
                **self._stage.settings(problem),
                **self._places,
                "channels": 1,  # so that a block's group is its first channel
                "parts": parts,
                "part_count": len(parts),
                "block_count": self._blocks,
                "partial_bytes": partial_bytes,
                "spare_lanes": self._stage.channels < self._staged,
                "load_grad": transfer.loader(of_grad, panel, panel_filters),
                "panel_image": block.rows * panel.row,
                "panel_filters": panel_filters,
                "panel_cells": pixels * self._width,
                "table": self._table(),
                "count": self._count,
                "terms": pixels,
                "block_terms": ceil_div(pixels, sums),
            }
        )
        grid = Grid(self._at_once * len(parts), borders=geometry.borders)
        share = self._at_once / self._blocks
        self._tasks = pool.Tasks(bound, "task", self._at_once * len(parts), cycles * share, self._scratch, grid)
        self._dimensions = dimensions._replace(all_images=1, all_rows=1, all_columns=1).packed()
        strides = {
            f"source_{axis}": getattr(dimensions, f"target_{axis}") for axis in ("image", "row", "column", "channel")
        }
        self._grad_frame = (
            dict.fromkeys(_GRAD_FRAME, 0) | strides | {"row_size": total.rows, "column_size": total.columns}
        )

    def run(self, source: Array, grad: Array) -> Array:
        """(kernel rows, kernel columns, channels, groups * filters)."""
        compute = self._problem.compute
        partials = np.empty((self._at_once, *self._shape), compute)
        summed_in = compute if self._blocks <= PLAIN_BLOCKS else np.float64
        with np.errstate(all="ignore"):
            for first in range(0, self._blocks, self._at_once):
                frame = self._grad_frame | {"source": jit.address(grad), "first_block": first}
                self._tasks.run(np.array(list(frame.values()), np.int64), self._dimensions, source, partials)
                if self._blocks == 1:
                    total = partials[0]
                elif first == 0:
                    total = partials.sum(axis=0, dtype=summed_in)
                else:
                    total += partials[: self._blocks - first].sum(axis=0, dtype=summed_in)
            return np.ascontiguousarray(total[..., : self._filters], compute).reshape(*self._shape[:3], -1)

    def _parts(self, packed: bool) -> Array:
        """Each part's first channel of the input, first channel of the gradient, and place in the result."""
        geometry = self._problem.geometry

        def starts(count: int, size: int) -> Array:
            return np.minimum(np.arange(0, count, size), count - size)

        unit, channel, filter = np.meshgrid(
            np.arange(self._units), starts(geometry.channels, self._chunk), starts(self._padded, self._width)
        )
        read = filter // geometry.filters if packed else unit * geometry.channels + channel
        place = ((channel * self._units + unit) * self._padded + filter) * self._problem.compute.itemsize
        return np.stack([read, unit * self._filters + filter, place], axis=-1).reshape(-1, 3).astype(np.int64)

    def _block(self, total: Extent, cycles: float, parts: int) -> Extent:
        columns = min(total.columns, MOST_PIXELS)
        rows = min(total.rows, MOST_PIXELS // columns)

        def too_large(block: Extent) -> bool:
            self._lay_out(block)
            slow = self._scratch > tuning.GRADIENT_BLOCK_BYTES or blocks.too_long(
                total._replace(filters=parts), block, cycles
            )
            return self._scratch > SCRATCH_BYTES or (slow and math.prod(block) >= 2 * tuning.FEWEST_GRADIENT_PIXELS)

        wanted = Extent(MOST_PIXELS // (rows * columns), rows, columns, 1, 1)
        return blocks.shrunk(total, wanted, Extent(1, 1, 1, 1, 1), ["images", "rows", "columns"], too_large)

    def _lay_out(self, block: Extent) -> None:
        geometry, itemsize = self._problem.geometry, self._problem.compute.itemsize
        rows = staging.Strips.along(geometry.rows, block.rows, geometry.rows.stride > geometry.rows.taps)
        columns = staging.Strips.along(geometry.columns, block.columns, geometry.columns.stride > geometry.columns.taps)
        pixel = self._staged * itemsize
        pixel = blocks.pitch(pixel) if pixel % 128 == 0 else pixel
        buffer = transfer.Buffer(columns.length * pixel, pixel, itemsize, True)
        self._stage = staging.Stage(rows, columns, buffer, min(self._staged, geometry.groups * geometry.channels))
        pixels, line = math.prod(block), self._width * itemsize
        totals = (self._count + self._tile.rows) * line if pixels > summation.BLOCK_TERMS else 0
        sizes = {"panel": pixels * line, "totals": totals, "windows": 8 * pixels}
        self._places, self._scratch = blocks.placed(sizes, after=block.images * self._stage.image_bytes)

    def _table(self) -> Array:
        """Each term's offset in a window and in the result. A part tile repeats the last."""
        stage, itemsize = self._stage, self._problem.compute.itemsize
        row, column, channel = np.indices((*self._shape[:2], self._chunk)).reshape(3, -1)
        reads = stage.rows.positions[row] * stage.buffer.row + stage.columns.positions[column] * stage.buffer.column
        term = (row * self._shape[1] + column) * self._shape[2] + channel
        table = np.stack([reads + channel * itemsize, term * self._units * self._padded * itemsize], axis=-1)
        return np.pad(table.astype(np.int64), ((0, self._tile.rows), (0, 0)), "edge")
