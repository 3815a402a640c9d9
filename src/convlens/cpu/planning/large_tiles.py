"""Sizes for the large FFT, in which all threads share one tile. That takes long, so each call gets sizes of its own."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from convlens.cpu.planning import fourier, tuning
from convlens.cpu.planning.problem import CpuProblem
from convlens.geometry import ceil_div, round_up

# The spectra may take this much, and this many times the weights.
SPARE_BYTES, WEIGHTS_MULTIPLE = 12 << 20, 8
# What a thread's rows or lines take beyond this counts as spectra.
SCRATCH_BYTES = 2 << 20
# The longest transforms through the planes, down and across. They nearly fill a thread's scratch memory.
LONGEST = (3 << 13, 3 << 13, 1 << 16)

_SMOOTH = sorted(2**a * 3**b * 5**c for a in range(13) for b in range(4) for c in range(3))
# Planes, rows and columns come in multiples of these. Half a row is a whole number of the widest vectors.
_UNITS = (4, 4, 32)
_TILE_COUNTS = sorted({round(2 ** (n / 2)) for n in range(62)})


class Window(NamedTuple):
    """Along one axis, a tile's outputs, and those of its cells that may not be zero."""

    start: int
    outputs: int
    first: int  # counted from `start`
    cells: int


class Side(NamedTuple):
    """One axis of a call. The cells of the padded image before `first`, and from `stop` on, are zero."""

    outputs: int = 1
    taps: int = 1
    first: int = 0
    stop: int = 1

    def without_zeros(self) -> Side:
        return self._replace(first=0, stop=self.outputs + self.taps - 1)

    def trimmed(self) -> tuple[int, Side]:
        """Without the taps that meet only zeros: how many of them come first, and what is left."""
        skipped = min(max(0, self.first - self.outputs + 1), self.taps - 1)
        taps = max(1, min(self.taps, self.stop) - skipped)
        return skipped, Side(self.outputs, taps, self.first - skipped, self.stop - skipped)

    def windows(self, most: int) -> list[Window]:
        found = []
        for start in range(0, self.outputs, most):
            outputs = min(most, self.outputs - start)
            span = outputs + self.taps - 1
            first = min(max(0, self.first - start), span - 1)
            found.append(Window(start, outputs, first, max(1, min(span, self.stop - start) - first)))
        return found


class Cut(NamedTuple):
    size: int
    outputs: int
    tiles: int
    cells: int  # the most that a tile loads


class Layout(NamedTuple):
    cuts: tuple[Cut, ...]  # through the planes, down and across
    memory: int
    cycles: float  # for each image
    kernel_cycles: float


def suit(problem: CpuProblem) -> bool:
    geometry = problem.geometry
    axes, depth = (geometry.rows, geometry.columns), geometry.channels if problem.is_volume else 1
    taps = [depth, *(axis.taps for axis in axes)]
    is_dense = all(axis.stride == axis.dilation == 1 for axis in axes)
    return (
        is_dense
        and math.prod(taps) >= tuning.LARGE_FFT_FROM_TERMS
        and all(3 * each <= 2 * most for each, most in zip(taps, LONGEST, strict=True))
    )


def at_least(problem: CpuProblem) -> float:
    """Cycles with no overlap at all, which spares most plans the search for sizes."""
    backward = (
        problem.outputs
        / 2
        / problem.lanes
        * (tuning.LARGE_FFT_ROW + 3 * tuning.LARGE_FFT_LINE + fourier.butterfly_cycles(1 << 20))
    )
    return backward + 8 * tuning.LARGE_FFT_STEP


def fills_with_zero(problem: CpuProblem) -> bool:
    if math.isnan(problem.fill):
        return problem.reads != "pixels"
    return problem.fill == 0 and problem.reads != "presence"


def sides_of_class(problem: CpuProblem) -> Iterator[tuple[Side, Side]]:
    """A problem does not know its padding. So each axis comes as if that kept the size, and as if it spared nothing."""
    geometry = problem.geometry
    depth = (geometry.batch, geometry.channels) if problem.is_volume else (1, 1)
    axes = depth, *((axis.out, axis.taps) for axis in (geometry.rows, geometry.columns))
    for (outputs, taps), border in zip(axes, (geometry.borders[0], *geometry.borders), strict=True):
        side = Side(outputs, taps, taps // 2, taps // 2 + outputs)
        has_zeros = problem.padded and border == "constant" and fills_with_zero(problem)
        yield side.trimmed()[1] if has_zeros else side.without_zeros(), side.without_zeros()


def _cuts(side: Side, unit: int, longest: int) -> list[Cut]:
    """From the fewest tiles on. A transform wraps around, so the zeros at its two ends may be the same cells."""
    cuts: dict[int, Cut] = {}
    for tiles in _TILE_COUNTS:
        outputs = ceil_div(side.outputs, tiles)
        # Of many tiles, some lie inside the image.
        windows = side.windows(outputs) if tiles <= 3 else [Window(0, outputs, 0, outputs + side.taps - 1)]
        ends = [max(each.first + each.cells, each.outputs + side.taps - 1 - each.first) for each in windows]
        if (least := max(*ends, side.taps, outputs)) <= longest:
            size = unit * _SMOOTH[bisect.bisect_left(_SMOOTH, ceil_div(least, unit))]
            cells = max([each.cells for each in windows])
            cuts.setdefault(size, Cut(size, outputs, ceil_div(side.outputs, outputs), cells))
        if outputs <= max(side.taps // 8, 2 * unit):
            break
    return list(cuts.values())


def held_rows(rows: int, lanes: int) -> int:
    """The last band of rows is written whole, and an odd number of points spreads planes over the cache's sets."""
    return rows + lanes + 1 | 1


def _costed(
    sides: tuple[Side, ...], cuts: tuple[Cut, ...], channels: int, filters: int, lanes: int, spare: int
) -> Layout:
    """Memory is counted in values. So many of a thread's scratch memory are `spare`."""
    (depth, rows, columns), (kernel_depth, kernel_rows, _) = cuts, (side.taps for side in sides)
    strips, row = columns.size / 2 / lanes, fourier.butterfly_cycles(columns.size // 2) + tuning.LARGE_FFT_ROW
    down, through = (cut.size * (fourier.butterfly_cycles(cut.size) + tuning.LARGE_FFT_LINE) for cut in (rows, depth))
    loaded, stored = round_up(rows.cells, lanes) * row, round_up(rows.outputs, lanes) * row
    if depth.size > 1:
        held = (max(depth.cells, depth.outputs) + kernel_depth) * held_rows(rows.size, lanes)
        each = depth.cells * (loaded + down) + 3 * rows.size * through + depth.outputs * (down + stored)
        kernel, steps = kernel_depth * (kernel_rows * row + down), 7
    else:
        held = channels * held_rows(max(rows.cells, rows.outputs), lanes)
        held += channels * filters * held_rows(kernel_rows, lanes) + (filters > 1) * held_rows(rows.outputs, lanes)
        each = channels * loaded + filters * ((2 * channels + 1) * down + stored)
        kernel, steps = channels * filters * kernel_rows * row, 3 + 2 * filters
    cycles = depth.tiles * rows.tiles * columns.tiles * (strips * each + steps * tuning.LARGE_FFT_STEP)
    line = depth.size if depth.size > 1 else rows.size
    scratch = 2 * lanes * max(columns.size, (2 + (channels > 1)) * line)
    return Layout(
        cuts,
        held * columns.size + max(0, scratch - spare),
        cycles,
        strips * kernel + 3 * filters * tuning.LARGE_FFT_STEP,
    )


@functools.lru_cache(64)
def _layout(
    sides: tuple[Side, ...], is_volume: bool, channels: int, filters: int, lanes: int, spare: int, most: int
) -> Layout:
    choices = list(map(_cuts, sides, _UNITS, LONGEST))
    choices[0] = choices[0] if is_volume else [Cut(1, 1, 1, 1)]
    layouts = [_costed(sides, cuts, channels, filters, lanes, spare) for cuts in itertools.product(*choices)]
    return min(layouts, key=lambda each: (max(each.memory, most), each.cycles + each.kernel_cycles))


def layout(problem: CpuProblem, sides: tuple[Side, ...]) -> Layout:
    """The quickest that keeps the memory rule, or else the smallest."""
    geometry, itemsize = problem.geometry, problem.compute.itemsize
    most = (SPARE_BYTES + WEIGHTS_MULTIPLE * problem.weights_bytes) // itemsize
    found = _layout(
        sides, problem.is_volume, geometry.channels, geometry.filters, problem.lanes, SCRATCH_BYTES // itemsize, most
    )
    return found._replace(memory=found.memory * itemsize)
