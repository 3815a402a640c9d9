"""Chooses the FFT's tile sizes, and how to cut a kernel, its channels or a bank that would not fit one tile."""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.geometry import Axis, ceil_div

RADICES = {
    16: (4, 4),
    32: (8, 4),
    48: (4, 3, 4),
    64: (8, 8),
    96: (8, 3, 4),
    128: (4, 4, 8),
    192: (8, 3, 8),
    256: (8, 4, 8),
    384: (4, 4, 3, 8),
    512: (8, 8, 8),
    768: (8, 4, 3, 8),
    1024: (8, 4, 4, 8),
}
SPECTRA_BYTES = 4 << 20
LARGEST_PLANE = 2 << 20
MOST_CHANNELS = 64  # summed one by one in the frequency domain


class Cut(NamedTuple):
    """Along one axis: the tile's size, the most taps in a piece of the kernel, and the outputs of a tile."""

    size: int
    taps: int
    outputs: int
    pieces: int
    tiles: int


class Tiling(NamedTuple):
    rows: Cut
    columns: Cut
    channels: int  # in a piece
    filters: int  # in a pass


def pieces(axis: Axis, taps: int) -> list[range]:
    return [phase[start : start + taps] for phase in axis.phases for start in range(0, len(phase), taps)]


def least_overlap(axis: Axis) -> float:
    """About the fewest points that are transformed for each output, in the tiles that stay near the cache."""
    taps = ceil_div(axis.taps, axis.stride)
    return 1 + taps / min(256, max(axis.out, 32))


@functools.lru_cache(256)
def _cuts(axis: Axis, together: int) -> list[Cut]:
    """For each size, the cut that transforms the fewest points. Tiles come `together` at a time.

    Under a dilation, a tile holds every `axis.spacing`-th output, to which the kernel has no gaps.
    """
    phases, cuts = axis.phases, []
    longest, apart = len(phases[0]), min(axis.spacing, axis.out)
    outputs = ceil_div(axis.out, apart)
    for size in RADICES:
        options = []
        for most in {min(longest, size), min(longest, size // 2)}:
            taps = ceil_div(longest, ceil_div(longest, most))
            tiles = ceil_div(outputs, together * (size - taps + 1))
            count = sum(ceil_div(len(phase), taps) for phase in phases)
            options.append(Cut(size, taps, size - taps + 1, count, tiles * apart))
        cuts.append(min(options, key=lambda cut: (cut.pieces * cut.tiles, cut.pieces)))
    fewest = min(cut.size * cut.pieces * cut.tiles for cut in cuts if cut.size <= 256)
    leanest = min(cuts, key=lambda cut: cut.size * cut.pieces)  # for when the spectra of the others do not fit
    return [cut for cut in cuts if cut is leanest or cut.size * cut.pieces * cut.tiles <= 1.6 * fewest]


def tilings(problem: CpuProblem) -> list[Tiling]:
    """The tilings that are worth costing, each within a thread's scratch memory."""
    geometry, found = problem.geometry, []
    for rows, columns in itertools.product(_cuts(geometry.rows, 1), _cuts(geometry.columns, 2)):
        plane = 2 * rows.size * columns.size * problem.compute.itemsize
        if plane > LARGEST_PLANE:
            continue
        # Half a plane holds the keys; a channel takes two planes, and a filter one.
        planes = math.floor((SCRATCH_BYTES - (256 << 10)) / (plane + 64 * rows.size) - 0.5)
        channels = ceil_div(geometry.channels, ceil_div(geometry.channels, min(MOST_CHANNELS, (planes - 1) // 2)))
        spectra = plane * rows.pieces * columns.pieces * geometry.channels
        filters = max(1, min(geometry.filters, planes - 2 * channels, SPECTRA_BYTES // spectra))
        found.append(Tiling(rows, columns, channels, ceil_div(geometry.filters, ceil_div(geometry.filters, filters))))
    return found
