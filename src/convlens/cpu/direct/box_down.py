"""Emits the low-rank pass down for equal taps, at a cost that does not grow with their number.

A tile's windows are a head, a middle that they share, and a tail. The middle is made of the tails of earlier tiles,
which wait in a queue. The queue holds sums of its older part from each entry to that part's end, and one sum of its
newer part. Nothing is ever subtracted, so a NaN or an outlier leaves with the last window that holds it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import convert, jit
from convlens.cpu.compiler.ir import Module, Type, Value
from convlens.cpu.direct import sweep
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Sweep, Tile
from convlens.cpu.planning.tuning import CACHE_LINE, SWEEP_PREFETCH
from convlens.plan.problem import DType


class Spec(NamedTuple):
    vector: Type
    tile: Tile
    source: DType


def _middle(problem: CpuProblem, plan: Sweep) -> tuple[int, int]:
    """The tails that it holds, and the rows before them."""
    return divmod(problem.geometry.rows.taps - plan.tile.rows - 1, plan.tile.rows)


def queue_rows(problem: CpuProblem, plan: Sweep) -> int:
    """Rows of the buffer. The sum of the newer part takes two, since it is in float64."""
    return _middle(problem, plan)[0] + 2


def bound(problem: CpuProblem, plan: Sweep, source: DType, queue: int, pitch: int) -> jit.Bound:
    """The queue starts `queue` bytes past the target, in rows of `pitch` bytes."""
    tails, loose = _middle(problem, plan)
    spec = Spec(transfer.vector_type(problem), plan.tile, source)
    return jit.compiled(emit, spec, problem.machine).bind(
        {"tails": tails, "loose": loose, "queue": queue, "pitch": pitch}
    )


def emit(spec: Spec) -> Module:
    """It takes the operands of a sweep of listed rows, for one tile of rows. The tiles of a block come in order."""
    module = Module()
    fn = module.function("entry", sweep.PARAMETERS)
    job, args, vector, (_, height, vectors) = fn.job, fn.args, spec.vector, spec.tile
    weight, double, size = args.weights.broadcast(vector), vector.floats(64), vectors * vector.lanes
    read, itemsize, zero = spec.source.itemsize, vector.scalar.size, fn.value(0, vector)
    tails, pitch, target_row = job.tails, job.pitch, args.target_row
    newer = (args.target + job.queue) & -CACHE_LINE
    queue, middle = newer + 2 * pitch, args.source + 8 * (height + job.loose)
    # A last tile that steps back starts afresh.
    turn = (args.top % height).equals(0).select(args.top // height, 0)

    def each_tile() -> Iterator[tuple[Value, list[Value]]]:
        """The bytes along the source, and each vector's place in the queue, which a tile that steps back keeps."""
        for start in fn.range(0, args.cells, size, at_least_once=True):
            yield start.min(args.cells - size), [start + n * vector.lanes for n in range(vectors)]

    def plus(sums: list[Value], entry: Value, x: Value, is_new: bool = False) -> list[Value]:
        row = entry.load() + x * read
        if is_new:
            for at in range(0, size * read, CACHE_LINE):
                (row + (at + SWEEP_PREFETCH)).prefetch()
        stored = [
            (row + n * vector.lanes * read).load(convert.stored_type(spec.source, vector.lanes)) for n in range(vectors)
        ]
        return [
            convert.decode(bits, spec.source, vector).times_plus(weight, each)
            for bits, each in zip(stored, sums, strict=True)
        ]

    with fn.when(turn.equals(0)):
        for tail in fn.range(0, tails):
            for x, places in each_tile():
                sums = [zero] * vectors
                for row in range(height):
                    sums = plus(sums, middle + 8 * (tail * height + row), x, is_new=True)
                for place, total in zip(places, sums, strict=True):
                    (queue + tail * pitch + place * itemsize).store(total)

    oldest = queue + turn % tails * pitch
    with fn.when(oldest.equals(queue)):  # the older part is used up, and the newer takes its place
        for _, places in each_tile():
            totals = [fn.variable(0, double) for _ in places]
            for back in fn.range(1, tails + 1, at_least_once=True):
                for place, running in zip(places, totals, strict=True):
                    entry = queue + (tails - back) * pitch + place * itemsize
                    running.value += entry.load(vector).cast("fpext", double)
                    entry.store(running.value.cast("fptrunc", vector))
            for place in places:
                (newer + place * 8).store(fn.value(0, double))

    last = middle + tails * (8 * height)
    for x, places in each_tile():
        later = [(newer + place * 8).load(double) for place in places]
        shared = [
            fn.variable((oldest + place * itemsize).load(vector) + each.cast("fptrunc", vector))
            for place, each in zip(places, later, strict=True)
        ]
        for entry in fn.range(args.source + 8 * height, middle, 8):
            for held, value in zip(shared, plus([each.value for each in shared], entry, x), strict=True):
                held.value = value
        heads, tail_sums = [[each.value for each in shared]], [zero] * vectors
        for row in reversed(range(height)):
            heads.insert(0, plus(heads[0], args.source + 8 * row, x, is_new=True))
        for row, line in enumerate((args.target + x * itemsize).stepping(target_row, height)):
            tail_sums = plus(tail_sums, last + 8 * row, x, is_new=True)
            for n in range(vectors):
                (line + n * vector.size).store(heads[row][n] + tail_sums[n])
        for place, total, each in zip(places, tail_sums, later, strict=True):
            (oldest + place * itemsize).store(total)
            (newer + place * 8).store(each + total.cast("fpext", double))
    return module
