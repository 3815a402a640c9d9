"""Cuts the result into blocks, one a task."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Operand, Record, Value
from convlens.cpu.planning import tuning
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime.launch import Along, Grid, Positions
from convlens.geometry import ceil_div, round_up


class Extent(NamedTuple):
    """A size along each axis of the result."""

    images: int
    rows: int
    columns: int
    groups: int
    filters: int

    @classmethod
    def of(cls, problem: CpuProblem) -> Extent:
        geometry = problem.geometry
        return cls(geometry.batch, geometry.rows.out, geometry.columns.out, geometry.groups, geometry.filters)

    def blocks(self, block: Extent) -> int:
        return math.prod(map(ceil_div, self, block))


class Span(NamedTuple):
    start: Value
    size: Value


class Block(NamedTuple):
    images: Span
    rows: Span
    columns: Span
    groups: Span
    filters: Span


def balanced(total: int, most: int, unit: int = 1) -> int:
    """The size, in whole units, of the fewest equal blocks of about `most` that cover `total`."""
    return round_up(ceil_div(total, ceil_div(total, max(most, unit))), unit)


def shrunk(
    total: Extent, wanted: Extent, least: Extent, order: list[str], too_large: Callable[[Extent], bool]
) -> Extent:
    """`wanted`, balanced, and halved along the axes in `order`, in turn, while it is `too_large`."""
    block = Extent(*map(balanced, total, wanted, least))
    for axis in map(Extent._fields.index, order):
        while block[axis] > least[axis] and too_large(block):
            half = balanced(total[axis], block[axis] // 2, least[axis])
            block = block._replace(**{Extent._fields[axis]: half})
    return block


def too_long(total: Extent, block: Extent, cycles: float) -> bool:
    if cycles < 2 * tuning.CYCLES_PER_THREAD:  # one thread does it all
        return False
    longest = min(tuning.LONGEST_TASK, max(tuning.SHORTEST_TASK, cycles / tuning.FEWEST_TASKS))
    return cycles / total.blocks(block) > longest


def settings(problem: CpuProblem, total: Extent, block: Extent) -> jit.Settings:
    geometry = problem.geometry
    return {
        "block_images": block.images,
        "block_rows": block.rows,
        "block_columns": block.columns,
        "block_groups": block.groups,
        "block_filters": block.filters,
        "all_groups": total.groups,
        "all_filters": total.filters,
        "blocks_groups": ceil_div(total.groups, block.groups),
        "blocks_filters": ceil_div(total.filters, block.filters),
        "row_stride": geometry.rows.stride,
        "column_stride": geometry.columns.stride,
        "channels": geometry.channels,
        "filters": geometry.filters,
    }


def grid(
    problem: CpuProblem,
    total: Extent,
    block: Extent,
    thinnest: tuple[int, int] = (0, 0),
    terms: tuple[Positions, ...] = (),
) -> Grid:
    """With the `thinnest` rows and columns that a region may have, the interior is read in place, at `terms`."""
    rows, columns = problem.geometry.rows, problem.geometry.columns
    return Grid(
        ceil_div(total.groups, block.groups) * ceil_div(total.filters, block.filters),
        block.images,
        Along(block.rows, 1, thinnest[0], rows.stride, rows.span),
        Along(block.columns, 1, thinnest[1], columns.stride, columns.span),
        problem.geometry.borders,
        terms,
    )


def placed(sizes: dict[str, int], after: int) -> tuple[dict[str, int], int]:
    """An offset in the scratch memory for each buffer, on a cache line, and the bytes that all take."""
    offsets = {}
    for name, size in sizes.items():
        offsets[name] = round_up(after, 64)
        after = offsets[name] + size
    return offsets, after


def task(module: Module, name: str = "task", hot: bool = False) -> Function:
    """A function as the pool calls it, for the tasks from `first` to `last`."""
    return module.function(name, "scratch first last", hot)


def each_block(fn: Function) -> Iterator[Block]:
    return map(block_at, fn.range(fn.args.first, fn.args.last))


def block_at(index: Value, sizes: Record | None = None) -> Block:
    """`sizes` holds the images, rows and columns, and their numbers of blocks, in place of the frame."""
    fn, spans = index.fn, list[Span]()
    for axis in reversed(Extent._fields):
        counts = fn.job if axis in ("groups", "filters") else sizes or fn.frame
        blocks, size = counts[f"blocks_{axis}"], fn.job[f"block_{axis}"]
        start = index % blocks * size
        spans.insert(0, Span(start, size.min(counts[f"all_{axis}"] - start)))
        index //= blocks
    return Block(*spans)


def widened(span: Span, least: Operand) -> Span:
    """The last filters or groups with some before them, if they are too few for a tile."""
    stop = span.start + span.size
    start = span.start.min(stop - least).max(0)
    return Span(start, stop - start)


def source_of(fn: Function, block: Block) -> Value:
    """The address of the first channel of the block's group, in its first image."""
    job = fn.job
    return (
        fn.frame.source
        + block.images.start * fn.frame.source_image
        + block.groups.start * job.channels * fn.frame.source_channel
    )


def window_of(fn: Function, block: Block) -> Value:
    """The address of an interior block's first pixel."""
    job = fn.job
    row = block.rows.start * job.row_stride - fn.frame.row_before
    column = block.columns.start * job.column_stride - fn.frame.column_before
    return source_of(fn, block) + row * fn.frame.source_row + column * fn.frame.source_column


def target_of(fn: Function, block: Block) -> Value:
    job = fn.job
    channel = block.groups.start * job.filters + block.filters.start
    pixel = block.rows.start * fn.frame.target_row + block.columns.start * fn.frame.target_column
    return fn.frame.target + block.images.start * fn.frame.target_image + pixel + channel * fn.frame.target_channel


def store(fn: Function, block: Block, results: Value, channels: Value) -> None:
    """Hand a block of buffered results, `job.results_image` bytes an image, to the job's storer."""
    for image in fn.range(0, block.images.size):
        target = target_of(fn, block) + image * fn.frame.target_image
        held = results + image * fn.job.results_image
        fn.result.value |= transfer.call(fn.job.store, target, held, block.rows.size, block.columns.size, channels)


def pitch(size: int) -> int:
    """At least `size` bytes, in an odd number of cache lines, so that rows spread over the cache's sets."""
    return (ceil_div(size, 64) | 1) * 64
