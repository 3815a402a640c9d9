"""Chooses the FFT's tile sizes, and how to cut a kernel, its channels or a bank that would not fit one tile."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from typing import NamedTuple

from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import CACHE_LINE, FFT_DOUBLING, SCRATCH_BYTES, THIN_FROM_RATIO, THIN_FROM_TAPS
from convlens.geometry import Axis, ceil_div

RADICES = {
    16: (4, 4),
    32: (8, 4),
    48: (4, 3, 4),
    64: (8, 8),
    96: (8, 3, 4),
    128: (8, 4, 4),
    192: (8, 3, 8),
    256: (8, 4, 8),
    384: (8, 4, 3, 4),
    512: (8, 8, 8),
    768: (8, 4, 3, 8),
    1024: (8, 4, 4, 8),
}
SPECTRA_BYTES = 4 << 20
LARGEST_PLANE = 2 << 20
# Columns of tiles start on a cache line, if that costs no more than this share of their outputs.
_ALIGNED, _SPARED_TO_ALIGN = 16, 0.04
_WORTH_COSTING = 1.3  # times the fewest points
LONGEST_IN_VOLUME = 256  # points
MOST_CHANNELS = 64  # summed one by one in the frequency domain


class Cut(NamedTuple):
    """Along one axis: the tile's size, the most taps in a piece of the kernel, and the outputs of a tile."""

    size: int
    taps: int
    outputs: int
    pieces: int
    tiles: float  # on average, over the sizes of the class


class Tiling(NamedTuple):
    rows: Cut
    columns: Cut
    channels: int  # in a piece
    filters: int  # in a pass
    depth: Cut | None = None  # if the transform also runs through the planes of a volume


@functools.lru_cache(256)
def radices(size: int) -> tuple[int, ...]:
    """For a multiple of 4 that has no prime factor over 5."""
    if size in RADICES:
        return RADICES[size]
    if size in (4, 8):
        return (size,)
    odd = next((prime for prime in (5, 3) if size % prime == 0), None)
    radix = odd or (8 if (size.bit_length() - 1) % 3 == 0 else 4)
    return (*radices(size // radix), radix)


def butterfly_cycles(points: int) -> float:
    """For each vector of a transform of so many points, along any number of axes. The radices hardly matter."""
    return FFT_DOUBLING * math.log2(points)


def is_thin(kernel: tuple[int, ...]) -> bool:
    """Whether a tile would mostly hold padding beside this kernel, or only a short piece of it."""
    return max(kernel) >= THIN_FROM_TAPS and max(kernel) ** 2 >= THIN_FROM_RATIO * math.prod(kernel)


def pieces(axis: Axis, taps: int) -> list[range]:
    return [phase[start : start + taps] for phase in axis.phases for start in range(0, len(phase), taps)]


def least_overlap(axis: Axis) -> float:
    """About the fewest points that are transformed for each output, in the tiles that stay near the cache."""
    taps = ceil_div(axis.taps, axis.stride)
    return 1 + taps / min(256, max(axis.out, 32))


@functools.lru_cache(256)
def _each_cut(axis: Axis, smallest: int, per_point: int) -> list[Cut]:
    """For each size, the cut that transforms the fewest points. A point holds `per_point` pixels: 2 along a row.

    Under a dilation, a tile holds every `axis.spacing`-th output, to which the kernel has no gaps.
    """
    lengths, apart = Counter(map(len, axis.phases)), min(axis.spacing, axis.out)
    longest = max(lengths)
    samples = [ceil_div(smallest + (axis.out - smallest) * eighths // 8, apart) for eighths in (1, 3, 5, 7)]

    def cut(size: int, most: int) -> Cut:
        taps = ceil_div(longest, ceil_div(longest, most))
        count = sum([ceil_div(length, taps) * phases for length, phases in lengths.items()])
        outputs = size - taps + 1
        if per_point > 1 and outputs % _ALIGNED <= outputs * _SPARED_TO_ALIGN:
            outputs -= outputs % _ALIGNED
        return Cut(size, taps, outputs, count, apart * sum([-(-each // outputs) for each in samples]) / len(samples))

    def best(size: int) -> Cut:
        if longest <= size // 2:
            return cut(size, longest)
        return min(
            cut(size, min(longest, size)),
            cut(size, size // 2),
            key=lambda each: (each.pieces * each.tiles, each.pieces),
        )

    return [best(size * per_point) for size in RADICES]


@functools.lru_cache(256)
def _cuts(axis: Axis, smallest: int, per_point: int) -> list[Cut]:
    """Those that are worth costing for a plane."""
    cuts = _each_cut(axis, smallest, per_point)
    points = [cut.size * cut.pieces * cut.tiles for cut in cuts]
    most = _WORTH_COSTING * min([count for cut, count in zip(cuts, points, strict=True) if cut.size <= 256 * per_point])
    leanest = min(cuts, key=lambda cut: cut.size * cut.pieces)  # for when the spectra of the others do not fit
    return [cut for cut, count in zip(cuts, points, strict=True) if cut is leanest or count <= most]


def tilings(problem: CpuProblem) -> list[Tiling]:
    """The tilings that are worth costing, each within a thread's scratch memory."""
    geometry, found = problem.geometry, []
    down, across = _cuts(geometry.rows, problem.smallest[0], 1), _cuts(geometry.columns, problem.smallest[1], 2)
    for rows, columns in itertools.product(down, across):
        plane = rows.size * columns.size * problem.compute.itemsize
        if plane > LARGEST_PLANE:
            continue
        # Half a plane holds the keys; a channel takes two planes, and a filter one.
        planes = math.floor((SCRATCH_BYTES - (256 << 10)) / (plane + 64 * rows.size) - 0.5)
        channels = ceil_div(geometry.channels, ceil_div(geometry.channels, min(MOST_CHANNELS, (planes - 1) // 2)))
        spectra = plane * rows.pieces * columns.pieces * geometry.channels
        filters = max(1, min(geometry.filters, planes - 2 * channels, SPECTRA_BYTES // spectra))
        found.append(Tiling(rows, columns, channels, ceil_div(geometry.filters, ceil_div(geometry.filters, filters))))
    return found


def volume_buffers(problem: CpuProblem, rows: Cut, columns: Cut, depth: Cut) -> dict[str, int]:
    """The bytes of each of a thread's buffers. A pitch adds up to two cache lines."""
    line, spare = columns.size // 2 * problem.compute.itemsize, 2 * CACHE_LINE
    return {
        "planes": depth.size * rows.size * (2 * line + spare),
        "bands": depth.size * (2 * line * problem.lanes + spare),
        "keys": (depth.size * rows.outputs + rows.size) * line + spare,
        "results": depth.outputs * rows.outputs * (2 * line + spare),
    }


def volume_tilings(problem: CpuProblem) -> list[Tiling]:
    """The tilings over three axes that fit a thread's scratch memory."""
    geometry = problem.geometry
    axes = geometry.rows, geometry.columns, Axis.of_outputs(geometry.batch, geometry.channels, 1, 1)
    count = sum([size <= LONGEST_IN_VOLUME for size in RADICES])
    sides = [
        [cut for cut in cuts[:count] if cut.pieces <= 2 * cuts[-1].pieces + 2]
        for cuts in map(_each_cut, axes, (*problem.smallest, geometry.batch), (1, 2, 1))
    ]
    return [
        Tiling(rows, columns, depth.taps, 1, depth)
        for rows, columns, depth in itertools.product(*sides)
        if sum(volume_buffers(problem, rows, columns, depth).values()) <= SCRATCH_BYTES
    ]
