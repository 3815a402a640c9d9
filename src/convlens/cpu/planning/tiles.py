"""Register tiles: the shape that does the most multiply-adds a load, within the machine's registers.

Costs are in cycles of a core that starts two multiply-adds and two aligned loads a cycle.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

from convlens.cpu.planning.machine import Machine
from convlens.geometry import Axis, ceil_div, round_up
from convlens.plan.problem import SCRATCH_BYTES, Problem

LONGEST_RUN = 16
LARGEST_SIDE = 8  # of the image loop's tile
# With so few terms, the largest tile's window fits a buffer at any stride.
FEW_TERMS = 2048
# A giant kernel's buffer may outgrow the scratch memory by this many of its windows.
STAGED_WINDOWS = 3
LATENCY = 4
FETCH = 2.5  # a line from the second-level cache


class Tile(NamedTuple):
    filters: int
    rows: int
    vectors: int


class Choice(NamedTuple):
    tile: Tile
    cycles: float  # for one vector of outputs, with its share of a part tile


def _cut(groups: list[range], longest: int) -> list[range]:
    runs = []
    for taps in groups:
        length = ceil_div(len(taps), ceil_div(len(taps), longest))
        runs += [taps[start : start + length] for start in range(0, len(taps), length)]
    return sorted(runs, key=len, reverse=True)


def row_runs(axis: Axis) -> list[range]:
    """Runs of kernel rows in which the next tap reads what the next output row reads; longest first."""
    return _cut(axis.phases, LONGEST_RUN if axis.spacing == 1 else 1)


def column_runs(problem: Problem) -> tuple[list[range], int]:
    """Runs of kernel columns that lie whole vectors apart, and that distance."""
    axis, common = problem.geometry.columns, math.gcd(problem.lanes, problem.interleaved)
    period, apart = problem.lanes // common, problem.interleaved // common
    if axis.spacing > 1 or apart > 4:
        return _cut(axis.phases, 1), 1
    return _cut([taps[first::period] for taps in axis.phases for first in range(min(period, len(taps)))], 4), apart


def count_runs(runs: list[range], repeats: int) -> tuple[tuple[int, int], ...]:
    return tuple((taps, len(list(same)) * repeats) for taps, same in itertools.groupby(runs, len))


def _staged(axis: Axis, outputs: int) -> int:
    """The cells that a buffer holds for a run of outputs, with each phase of the stride in a strip of its own."""
    phases = min(axis.taps, axis.stride // math.gcd(axis.stride, axis.dilation))
    return phases * outputs + (axis.taps - phases) * min(axis.spacing, outputs)


def largest_tile(problem: Problem) -> tuple[int, int]:
    """The most rows and vectors of outputs whose window fits a buffer. 0 vectors stands for one output at a time.

    Under a wide stride or dilation, each output of a tile adds a whole window.
    """
    geometry, rows, vectors = problem.geometry, LARGEST_SIDE, LARGEST_SIDE
    if geometry.terms <= FEW_TERMS:
        return rows, vectors
    woven = problem.interleaved
    pixel = woven * problem.compute.itemsize
    room = SCRATCH_BYTES * 7 // 8 + STAGED_WINDOWS * geometry.terms * pixel

    def size(rows: int, vectors: int) -> int:
        line = _staged(geometry.columns, max(1, ceil_div(vectors * problem.lanes, woven))) * pixel
        return _staged(geometry.rows, rows) * geometry.channels * round_up(line, 64)

    while size(rows, vectors) > room and rows * vectors > 1:
        halves = [(rows // 2, vectors), (rows, vectors // 2)]
        rows, vectors = min((half for half in halves if all(half)), key=lambda half: size(*half))
    spread = geometry.columns.stride > 1 or geometry.columns.dilation >= problem.lanes
    return (1, 0) if spread and size(rows, vectors) > max(room, 2 * size(1, 0)) else (rows, vectors)


def sweep(problem: Problem, runs: list[range], repeats: int, filters: int, apart: int = 0, rows: int = 0) -> Choice:
    """The image loop's tile. With `rows`, it must divide that many."""
    geometry = problem.geometry
    lengths = count_runs(runs, repeats)
    # Only small images shape the tile, so that all others share one compiled loop.
    height, width = geometry.rows.out, ceil_div(geometry.columns.out * problem.interleaved, problem.lanes)
    height, width = rows or (height if height < 32 else 0), width if width < 16 else 0
    window = (geometry.rows.taps, geometry.channels)
    return _sweep(problem.machine, lengths, filters, apart, height, width, bool(rows), window, largest_tile(problem))


@functools.lru_cache(256)
def _sweep(
    machine: Machine,
    runs: tuple[tuple[int, int], ...],
    filters: int,
    apart: int,
    height: int,
    width: int,
    exact: bool,
    window: tuple[int, int],
    largest: tuple[int, int],
) -> Choice:
    unaligned = 1 + machine.vector_bytes / 64  # the share of loads that straddle two cache lines counts twice
    fetched, choices = machine.vector_bytes / 64, []
    sides = ([side for side in (1, 2, 3, 4, 6, LARGEST_SIDE) if side <= max(1, most)] for most in largest)
    for tile in map(Tile._make, itertools.product(range(1, min(filters, 8) + 1), *sides)):
        sums = math.prod(tile)
        weights = tile.filters * min(runs[0][0], ceil_div(tile.vectors, apart) if apart else tile.rows)
        # More than 16 sums gain nothing where rows are shared, and leave too few registers for loads in flight.
        crowded = sums > 16 and tile.filters == 1
        if crowded or sums + weights + 1 > machine.registers or (exact and height % tile.rows):
            continue
        cycles = 8 + 1.5 * sums
        for taps, count in runs:
            if apart:
                inputs = tile.rows * (tile.vectors + (taps - 1) * min(apart, tile.vectors))
            else:
                inputs = (tile.rows + taps - 1) * tile.vectors
            arithmetic, loads = sums * taps / 2, (inputs * unaligned + tile.filters * taps) / 2
            cycles += count * (max(arithmetic, loads, LATENCY * taps) + 0.2 * loads + 1)
        if not apart:  # each row of the window comes up from the second-level cache once a tile
            cycles += FETCH * fetched * (tile.rows + window[0] - 1) * window[1] * tile.vectors
        for size, part in zip((filters, height, width), tile, strict=True):
            cycles *= round_up(size, part) / size if size else 1
        choices.append(Choice(tile, cycles / sums))
    return min(choices, key=lambda choice: choice.cycles)


def widest_block(problem: Problem) -> int:
    """The most columns of outputs whose window, for a quarter of the kernel's height in rows, fits a buffer."""
    geometry = problem.geometry
    column = (geometry.rows.taps * 5 // 4 + 8) * geometry.channels * problem.interleaved * problem.compute.itemsize
    return max(1, (SCRATCH_BYTES * 7 // 8 // column - geometry.columns.taps) // len(geometry.columns.phases))


def fold(problem: Problem, rank: int) -> Choice | None:
    """The folded pass across, where it wins: 512-bit vectors, and a row of taps that stays in registers."""
    axis, lanes = problem.geometry.columns, problem.lanes
    short = 3 <= axis.taps <= 25 and rank * axis.taps <= 50 and axis.taps * problem.interleaved <= 5 * lanes
    if not (short and axis.stride == axis.dilation == 1 and problem.machine.vector_bytes == 64):
        return None
    return Choice(Tile(1, 1, min(4, ceil_div(axis.out * problem.interleaved, lanes))), 1 + 0.75 * rank * axis.taps)


def packed_groups(problem: Problem) -> tuple[int, int] | None:
    """A group's channels and filters, if groups are so narrow that one vector should span several."""
    geometry = problem.geometry
    narrow = geometry.filters < problem.lanes and problem.lanes % geometry.filters == 0
    if (
        geometry.groups > 1
        and narrow
        and geometry.channels in (1, 2, 4, 8)
        and geometry.channels <= 2 * geometry.filters
    ):
        return geometry.channels, geometry.filters
    return None


def depthwise_rows(problem: Problem) -> int:
    """The kernel rows that the depthwise loop takes at a time: all, if their weights stay in registers."""
    return problem.geometry.rows.taps if problem.geometry.terms <= 9 else 1


def depthwise(problem: Problem) -> Choice | None:
    """The depthwise loop's tile, whose vectors are columns, if the arrays can be used as they lie."""
    geometry, source, cell = problem.geometry, problem.source, problem.compute.itemsize
    rows, columns = geometry.rows, geometry.columns
    in_place = (problem.reads, source.dtype, source.channel) == ("pixels", problem.compute, cell)
    # The sum is one block, and the table of a window's pixels is small.
    small = geometry.terms < 128 and all(axis.span <= 128 and axis.stride <= 4 for axis in (rows, columns))
    single = geometry.channels == geometry.filters == 1 and geometry.groups >= problem.lanes
    if not (single and small and in_place and problem.pixels_writable) or columns.taps > LONGEST_RUN:
        return None
    roomy, together = problem.machine.registers >= 32, depthwise_rows(problem)
    if together > 1:
        # Memory sets the pace. A tall tile gains only where rows overlap, and spread over the cache's sets.
        height, width = 4 if roomy and rows.stride == 1 and source.column % 2048 else 2, 2
    else:
        height, width = 1 + roomy, min((8, 7, 6), key=lambda width: round_up(columns.out, width))
    height, width = min(height, rows.out), min(width, columns.out)
    cells = min(height * together, rows.reach(height) - rows.span + together) * min(
        width * columns.taps, columns.reach(width)
    )
    loads = (cells * (1 + problem.machine.vector_bytes / 64) + together * columns.taps) * rows.taps / together
    return Choice(Tile(1, height, width), max(geometry.terms, loads / (height * width)) / 2 + 2)


def pairs_terms(problem: Problem) -> bool:
    """With one vector of filters every multiply-add needs a load, unless a load brings two channels."""
    geometry, source = problem.geometry, problem.source
    adjacent = source.channel == source.dtype.itemsize or not problem.pixels_readable(False)
    roomy = problem.machine.registers >= 32 and problem.compute.itemsize == 4
    single = geometry.filters <= problem.lanes and packed_groups(problem) is None
    return single and roomy and adjacent and geometry.channels % 2 == 0


def multiply(
    problem: Problem, filters: int, packed: tuple[int, int] | None = None, paired: bool = False, pixels: int = 0
) -> Choice:
    """The layer loop's tile, and the cycles for one term. A few `pixels` shape the tile."""
    vectors, choices = ceil_div(filters, problem.lanes), []
    for width in range(1, min(vectors, 4) + 1):
        # Each pixel needs an address register too, and x86 has few.
        if packed:
            tallest = min(8 if packed == (1, 1) else 4, (problem.machine.registers - 2) // (width + 1))
        else:
            tallest = min(10, (problem.machine.registers - width - 1) // width)
        for height in range(tallest, 0 if pixels else tallest - 1, -1):
            if packed:
                step = height * width * (0.75 if packed != (1, 1) else 0.5) + width / 2
            else:
                loads = height / (1 + paired) + width
                step = max(height * width, 1.4 * loads, 2 * LATENCY) / 2 + 0.1 * loads
            waste = round_up(vectors, width) * problem.lanes / filters
            choices.append(Choice(Tile(1, height, width), (step + 0.3) / (height * width) * waste))
    return min(choices, key=lambda choice: choice.cycles * round_up(pixels or 1, choice.tile.rows if pixels else 1))
