"""Register tiles: the shape that does the most multiply-adds a load, within the machine's registers.

Costs are in cycles of a core that starts two multiply-adds and two aligned loads a cycle.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

from convlens.cpu.planning import tuning
from convlens.cpu.planning.machine import Machine
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.geometry import Axis, ceil_div, round_up
from convlens.plan.factors import BLOCK_TERMS

LONGEST_RUN = 16
LARGEST_SIDE = 8  # of the image loop's tile
# With so few terms, the largest tile's window fits a buffer at any stride.
FEW_TERMS = 2048
# A giant kernel's buffer may outgrow the scratch memory by this many of its windows.
STAGED_WINDOWS = 3
# In place of a run's length, for the loop that takes any length from one less than the tallest tile on.
ANY_LENGTH = 0
_WIDEST_PICK, _MOST_APART = 64, 8
# More would lose too much to rounding, even in float64.
_MOST_BOX_ROWS = 4096
# The loop across has a body for each length up to this, and those make up a row of any number of taps.
_LONGEST_ACROSS = 3
# A loop that serves many sizes has the tile that is best for these runs.
_TYPICAL_DOWN = ((7, 7),)


class Tile(NamedTuple):
    filters: int
    rows: int
    vectors: int


class Sweep(NamedTuple):
    """One pass of the image loop."""

    tile: Tile
    cycles: float  # for one vector of outputs, with its share of a part tile
    runs: list[range]  # of taps, longest first
    counts: tuple[tuple[int, int], ...]  # each length, and how many runs have it, over all channels and other taps
    lengths: tuple[int, ...]  # that the loop is compiled for
    spacing: int = 0  # values from tap to tap along a run; 0 if runs go down the rows
    apart: int = 1  # under a dilation, the rows from one of a tile's rows to the next
    stride: int = 1  # of the columns, if the loop picks its pixels out of whole rows


def _cut(groups: list[range], longest: int) -> list[range]:
    runs = []
    for taps in groups:
        length = ceil_div(len(taps), ceil_div(len(taps), longest))
        runs += [taps[start : start + length] for start in range(0, len(taps), length)]
    return sorted(runs, key=len, reverse=True)


def _counts(runs: list[range], repeats: int) -> tuple[tuple[int, int], ...]:
    return tuple([(taps, len(list(same)) * repeats) for taps, same in itertools.groupby(runs, len)])


def _staged(axis: Axis, outputs: int) -> int:
    """The cells that a buffer holds for a run of outputs, with each phase of the stride in a strip of its own."""
    phases = min(axis.taps, axis.stride // math.gcd(axis.stride, axis.dilation))
    return phases * outputs + (axis.taps - phases) * min(axis.spacing, outputs)


def largest_tile(problem: CpuProblem) -> tuple[int, int]:
    """The most rows and vectors of outputs whose window fits a buffer. 0 vectors stands for one output at a time.

    Under a wide stride or dilation, each output of a tile adds a whole window.
    """
    geometry, rows, vectors = problem.geometry, LARGEST_SIDE, LARGEST_SIDE
    if geometry.terms <= FEW_TERMS:
        return rows, vectors
    interleaved = problem.interleaved
    pixel = interleaved * problem.compute.itemsize
    room = SCRATCH_BYTES * 7 // 8 + STAGED_WINDOWS * geometry.terms * pixel

    def size(rows: int, vectors: int) -> int:
        line = _staged(geometry.columns, max(1, ceil_div(vectors * problem.lanes, interleaved))) * pixel
        return _staged(geometry.rows, rows) * geometry.channels * round_up(line, 64)

    while size(rows, vectors) > room and rows * vectors > 1:
        halves = [(rows // 2, vectors), (rows, vectors // 2)]
        rows, vectors = min((half for half in halves if all(half)), key=lambda half: size(*half))
    spread = geometry.columns.stride > 1 or geometry.columns.dilation >= problem.lanes
    return (1, 0) if spread and size(rows, vectors) > max(room, 2 * size(1, 0)) else (rows, vectors)


def _fitting(problem: CpuProblem) -> tuple[int, int]:
    """The most rows and vectors of a tile. It fits the smallest result of the class, twice if it is a large tile."""
    rows, vectors = problem.smallest[0], problem.smallest[1] * problem.interleaved // problem.lanes
    most_rows, most_vectors = largest_tile(problem)
    return min(most_rows, rows, max(4, rows // 2)), max(1, min(most_vectors, vectors, max(2, vectors // 2)))


def _fewest_vectors(problem: CpuProblem, stride: int) -> int:
    """A tile that picks its pixels holds a whole number of them."""
    return 1 if stride == 1 else problem.interleaved // math.gcd(problem.interleaved, problem.lanes)


def holds_a_tile(problem: CpuProblem) -> bool:
    """Whether a loop can step through whole rows, and every result of the class is as wide as its narrowest tile."""
    stride = problem.geometry.columns.stride
    is_wide = problem.smallest[1] * problem.interleaved >= problem.lanes * _fewest_vectors(problem, stride)
    return is_wide and largest_tile(problem)[1] > 0 and stride in strides(problem)


def _widths(problem: CpuProblem, most: int, stride: int) -> tuple[int, ...]:
    fewest = _fewest_vectors(problem, stride)
    return tuple([side for side in _sides(most) if side % fewest == 0]) or (fewest,)


def strides(problem: CpuProblem) -> list[int]:
    """How a loop may step along a row: by 1, through a buffer for each phase of a stride, or by the stride itself."""
    axis, geometry = problem.geometry.columns, problem.geometry
    # Where the taps leave gaps, the buffer for an edge holds those too.
    widest = min(_WIDEST_PICK, axis.taps * (4 if geometry.terms <= FEW_TERMS // 4 else 1))
    may_pick = 1 < axis.stride <= widest and axis.dilation == 1 and problem.rows_readable
    fits = may_pick and _fewest_vectors(problem, axis.stride) <= min(largest_tile(problem)[1], 5)
    picked = [axis.stride] if fits else []
    return picked if axis.stride > 1 and problem.compute.kind != "f" else [1, *picked]


def down(problem: CpuProblem, repeats: int, filters: int, stride: int = 1) -> Sweep:
    """Runs of kernel rows in which the next tap reads what the next output row reads, each of them `repeats` times."""
    axis, machine = problem.geometry.rows, problem.machine
    is_usual = filters == stride == axis.stride == 1
    longest = BLOCK_TERMS if is_usual else LONGEST_RUN  # the usual loop's long runs are not unrolled
    (rows, vectors), fitting = _fitting(problem), problem.smallest[0] // axis.spacing
    is_shared = axis.taps > 1 and axis.spacing <= _MOST_APART and fitting > 1 and problem.geometry.terms <= FEW_TERMS
    apart = axis.spacing if is_shared else 1
    runs, rows = _cut(axis.phases, longest if axis.spacing == apart else 1), min(rows, fitting) if is_shared else rows
    counts = _counts(runs, repeats)
    window_rows, lengths = axis.taps * problem.geometry.channels, tuple([taps for taps, _ in counts])
    widths = _widths(problem, vectors, stride)
    if is_usual and (lengths[0] > 2 or repeats < problem.geometry.columns.taps):  # or a pass across follows
        lengths = (ANY_LENGTH,) if lengths[-1] >= LARGEST_SIDE - 1 else lengths
        tile = _best_tile(machine, _TYPICAL_DOWN, 1, 0, _sides(rows), widths, _TYPICAL_DOWN[0][0])
    else:
        # Each phase of a stride adds rows that stream in from memory at once.
        heights = _sides(min(rows, max(1, tuning.MOST_STREAMS // min(axis.taps, axis.stride))))
        tile = _best_tile(machine, counts, filters, 0, heights, widths, window_rows, stride)
    cycles = _cycles(machine, tile, counts, 0, window_rows, stride) * round_up(filters, tile.filters) / filters
    return Sweep(tile, cycles * _waste(problem, tile), runs, counts, lengths, apart=apart, stride=stride)


def across(problem: CpuProblem, repeats: int, first: Tile, stride: int) -> Sweep:
    """Runs of kernel columns that share their loads. The tile's rows divide those of the `first` pass's."""
    axis, lanes = problem.geometry.columns, problem.lanes
    step = problem.interleaved * axis.spacing  # values from one tap of a phase to the next
    period, most_vectors = lanes // math.gcd(lanes, step), min(_fitting(problem)[1], 4)
    can_shift = problem.machine.vector_bytes == 64 and (_LONGEST_ACROSS - 1) * step <= lanes
    is_long = period * step == lanes and axis.taps > 2 * period
    if stride > 1 or (axis.spacing > 1 and step > lanes) or not largest_tile(problem)[1]:  # taps may lie in many strips
        groups, spacing, longest = axis.phases, lanes, 1
    elif can_shift and not is_long:
        # Only AVX-512 shifts lanes across two vectors in one instruction, and nearly all of its loads straddle lines.
        groups, spacing, longest, most_vectors = axis.phases, step, _LONGEST_ACROSS, first.vectors
    else:  # taps that lie whole vectors apart
        groups = [taps[start::period] for taps in axis.phases for start in range(min(period, len(taps)))]
        spacing = period * step
        longest = _LONGEST_ACROSS if spacing <= 2 * lanes else 1
    runs = [taps[start : start + longest] for taps in groups for start in range(0, len(taps), longest)]
    runs.sort(key=len, reverse=True)
    counts, heights = _counts(runs, repeats), tuple([side for side in _sides(first.rows) if first.rows % side == 0])
    widths = _widths(problem, most_vectors, stride)
    tile = _best_tile(problem.machine, ((longest, 5),), 1, spacing / lanes, heights, widths, 0, stride)
    cycles = _cycles(problem.machine, tile, counts, spacing / lanes, 0, stride) * _waste(problem, tile)
    return Sweep(tile, cycles, runs, counts, tuple(range(longest, 0, -1)), spacing, stride=stride)


def _is_plain(problem: CpuProblem, axis: Axis) -> bool:
    return axis.stride == axis.dilation == 1 and problem.compute.kind == "f"


def fold(problem: CpuProblem) -> Sweep | None:
    """The folded pass across, if it repays its own loop: a large result, AVX-512, and a row that fits the registers."""
    axis, lanes = problem.geometry.columns, problem.lanes
    is_short = 3 <= axis.taps <= tuning.MOST_FOLDED_TAPS and axis.taps * problem.interleaved <= 5 * lanes
    is_large = problem.outputs >= tuning.FOLD_FROM_OUTPUTS and _fitting(problem)[1] >= 4
    if not (is_short and is_large and _is_plain(problem, axis) and problem.machine.vector_bytes == 64):
        return None
    return Sweep(Tile(1, 1, 4), 2 + 0.55 * axis.taps, [range(axis.taps)], ((axis.taps, 1),), (), problem.interleaved)


def box_shifts(problem: CpuProblem) -> tuple[int, ...]:
    """A box's window doubles in registers until its halves lie whole vectors apart, or too far."""
    shifts = (problem.interleaved << level for level in itertools.count())
    return tuple(itertools.takewhile(lambda shift: shift % problem.lanes and shift < 2 * problem.lanes, shifts))


def box_across(problem: CpuProblem) -> Sweep | None:
    """The pass across for equal taps, if there are enough of them, side by side."""
    axis, levels = problem.geometry.columns, len(box_shifts(problem))
    if axis.taps < tuning.FEWEST_BOX_COLUMNS or not _is_plain(problem, axis) or _fitting(problem)[1] < 2:
        return None
    cycles = 4 + 1.3 * levels + 1.5 * (axis.taps >> levels + 2).bit_length()
    return Sweep(Tile(1, 1, 2), cycles, [range(axis.taps)], ((axis.taps, 1),), (), problem.interleaved)


def box_down(problem: CpuProblem) -> Sweep | None:
    """The pass down for equal taps of one filter, if its windows share whole tiles of rows."""
    geometry, axis, (rows, vectors) = problem.geometry, problem.geometry.rows, largest_tile(problem)
    is_single = geometry.channels == geometry.filters == 1 and _is_plain(problem, axis)
    if not (is_single and tuning.FEWEST_BOX_ROWS <= axis.taps <= _MOST_BOX_ROWS and rows == LARGEST_SIDE):
        return None
    tile = Tile(1, LARGEST_SIDE, min(vectors, _fitting(problem)[1], problem.machine.registers // 16))
    return Sweep(tile, 7 * _waste(problem, tile), [range(axis.taps)], ((axis.taps, 1),), ())


def byte_blur(problem: CpuProblem) -> Sweep | None:
    """Both passes at once, for one short filter from bytes to bytes."""
    geometry, (rows, vectors) = problem.geometry, _fitting(problem)
    axes, is_unsigned = (geometry.rows, geometry.columns), problem.compute.kind == problem.target.dtype.kind == "u"
    is_short = all(axis.taps <= 5 and axis.stride == axis.dilation == 1 for axis in axes)
    is_single = geometry.channels == geometry.filters == 1 and (problem.shared or geometry.groups == 1)
    if not (is_short and is_single and is_unsigned and problem.target.dtype.itemsize == 1 and vectors >= 2):
        return None
    tile, taps = Tile(1, _sides(rows)[-1], 2), geometry.rows.taps
    return Sweep(tile, (2 + 0.6 * (taps + geometry.columns.taps)) * _waste(problem, tile), [range(taps)], (), ())


# The passes that suit only some weights, by the names of their modules.
SPECIAL_PASSES = {"byte_blur": byte_blur, "box_down": box_down, "box_across": box_across, "fold": fold}


def _sides(most: int) -> tuple[int, ...]:
    return tuple([side for side in (1, 2, 3, 4, 6, LARGEST_SIDE) if side <= most])


def _waste(problem: CpuProblem, tile: Tile) -> float:
    """A part tile steps back, and does some outputs again."""
    rows, vectors = (
        problem.geometry.rows.out,
        ceil_div(problem.geometry.columns.out * problem.interleaved, problem.lanes),
    )
    return round_up(rows, tile.rows) / rows * round_up(vectors, tile.vectors) / vectors


@functools.lru_cache(256)
def _best_tile(
    machine: Machine,
    counts: tuple[tuple[int, int], ...],
    filters: int,
    apart: float,
    heights: tuple[int, ...],
    widths: tuple[int, ...],
    window_rows: int,
    stride: int = 1,
) -> Tile:
    def fits(tile: Tile) -> bool:
        sums, longest = math.prod(tile), counts[0][0]
        weights = tile.filters * (longest if apart else min(longest, tile.rows))
        inputs = 3 if 0 < apart < 1 else 1
        # More than 16 sums gain nothing where rows are shared, and leave too few registers for loads in flight.
        return sums + weights + inputs <= machine.registers and (sums <= 16 or tile.filters > 1)

    def cycles(tile: Tile) -> float:
        return _cycles(machine, tile, counts, apart, window_rows, stride) * round_up(filters, tile.filters)

    tiles = map(Tile._make, itertools.product(range(1, min(filters, LARGEST_SIDE) + 1), heights, widths))
    return min(filter(fits, tiles), key=cycles)


def _cycles(
    machine: Machine, tile: Tile, counts: tuple[tuple[int, int], ...], apart: float, window_rows: int, stride: int
) -> float:
    """For one vector of outputs. Along a run, taps are `apart` vectors apart, or 0 if it goes down the rows."""
    lines = machine.vector_bytes / tuning.CACHE_LINE  # also the share of loads that straddle two, and count twice
    sums = tile.filters * tile.rows * tile.vectors
    cycles = 8 + 1.5 * sums
    for taps, count in counts:
        arithmetic = sums * taps / 2
        if apart:
            inputs = tile.rows * (tile.vectors + math.ceil((taps - 1) * min(apart, tile.vectors)))
            arithmetic = max(arithmetic, sums * (2 * taps - 1) / 3) if apart < 1 else arithmetic  # with the shifts
        else:
            inputs = (tile.rows + taps - 1) * tile.vectors
        picking = min(stride, 16) * (1 if stride == 1 or machine.vector_bytes == 64 else 2)  # more shuffles
        loads = (inputs * picking * (1 + lines) + tile.filters * taps) / 2
        cycles += count * (max(arithmetic, loads, tuning.FMA_LATENCY * taps) + 0.2 * loads + 1)
    if not apart:  # each row of the window comes up from the second-level cache once a tile
        cycles += tuning.L2_LINE * lines * (tile.rows + window_rows - 1) * tile.vectors * stride
    return cycles / sums


def widest_block(problem: CpuProblem) -> int:
    """The most columns of outputs whose window, for a quarter of the kernel's height in rows, fits a buffer."""
    geometry = problem.geometry
    column = (geometry.rows.taps * 5 // 4 + 8) * geometry.channels * problem.interleaved * problem.compute.itemsize
    return max(1, (SCRATCH_BYTES * 7 // 8 // column - geometry.columns.taps) // len(geometry.columns.phases))
