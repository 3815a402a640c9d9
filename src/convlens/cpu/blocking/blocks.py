"""Cuts the result into blocks, one a task."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Operand, Value
from convlens.geometry import ceil_div, round_up
from convlens.plan.problem import Problem

# A task is short enough for Ctrl-C, and for threads to finish together; small calls still get a few each.
LONGEST_TASK = 1_500_000
SHORTEST_TASK = 20_000
FEWEST_TASKS = 24


class Extent(NamedTuple):
    """A size along each axis of the result."""

    images: int
    rows: int
    columns: int
    groups: int
    filters: int

    @classmethod
    def of(cls, problem: Problem) -> Extent:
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
    return cycles / total.blocks(block) > min(LONGEST_TASK, max(SHORTEST_TASK, cycles / FEWEST_TASKS))


def settings(problem: Problem, total: Extent, block: Extent) -> jit.Settings:
    named: dict[str, int] = {}
    for axis, size, part in zip(Extent._fields, total, block, strict=True):
        named |= {f"all_{axis}": size, f"block_{axis}": part, f"blocks_{axis}": ceil_div(size, part)}
    for side, layout in (("source", problem.source), ("target", problem.target)):
        named |= {f"{side}_{axis}": getattr(layout, axis) for axis in ("image", "row", "column", "channel")}
    for name, along in (("row", problem.geometry.rows), ("column", problem.geometry.columns)):
        named |= {f"{name}_stride": along.stride, f"{name}_before": along.before}
    return named | {"channels": problem.geometry.channels, "filters": problem.geometry.filters}


def placed(sizes: dict[str, int], after: int) -> tuple[dict[str, int], int]:
    """An offset in the scratch memory for each buffer, on a cache line, and the bytes that all take."""
    offsets = {}
    for name, size in sizes.items():
        offsets[name] = round_up(after, 64)
        after = offsets[name] + size
    return offsets, after


def task(module: Module, name: str = "task", hot: bool = False) -> Function:
    """A function of `(source, target, weights, scratch, first, last)`, as the pool calls it."""
    return module.function(name, 6, hot)


def each_block(fn: Function) -> Iterator[Block]:
    return map(block_at, fn.range(*fn.arguments[4:]))


def block_at(index: Value) -> Block:
    job, spans = index.fn.job, list[Span]()
    for axis in reversed(Extent._fields):
        blocks, size = job[f"blocks_{axis}"], job[f"block_{axis}"]
        start = index % blocks * size
        spans.insert(0, Span(start, size.min(job[f"all_{axis}"] - start)))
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
        fn.arguments[0] + block.images.start * job.source_image + block.groups.start * job.channels * job.source_channel
    )


def window_of(fn: Function, block: Block) -> Value:
    """The address of an interior block's first pixel."""
    job = fn.job
    row = block.rows.start * job.row_stride - job.row_before
    column = block.columns.start * job.column_stride - job.column_before
    return source_of(fn, block) + row * job.source_row + column * job.source_column


def target_of(fn: Function, block: Block) -> Value:
    job = fn.job
    channel = block.groups.start * job.filters + block.filters.start
    pixel = block.rows.start * job.target_row + block.columns.start * job.target_column
    return fn.arguments[1] + block.images.start * job.target_image + pixel + channel * job.target_channel


def store(fn: Function, block: Block, results: Value, channels: Value) -> None:
    """Hand a block of buffered results, `job.results_image` bytes an image, to the job's storer."""
    for image in fn.range(0, block.images.size):
        target = target_of(fn, block) + image * fn.job.target_image
        held = results + image * fn.job.results_image
        fn.result.value |= transfer.call(fn.job.store, target, held, block.rows.size, block.columns.size, channels)


def pitch(size: int) -> int:
    """At least `size` bytes, in an odd number of cache lines, so that rows spread over the cache's sets."""
    return (ceil_div(size, 64) | 1) * 64
