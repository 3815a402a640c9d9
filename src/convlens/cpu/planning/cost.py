"""The cost model: each method's cycles on one core, from the problem alone. No clock is ever read."""

from __future__ import annotations

import functools
from typing import NamedTuple

from convlens.cpu.planning import fourier, tiles, tuning
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Sweep, Tile
from convlens.geometry import ceil_div, round_up
from convlens.plan.problem import KEPT_BYTES, Layout


class Plan(NamedTuple):
    method: str
    cycles: float
    tile: Tile | None = None
    sweeps: tuple[Sweep, ...] = ()
    converts: bool = False  # the loop reads integer pixels as they are stored
    rank: int = 0
    special: str = ""  # the pass across, if it is one of `tiles.SPECIAL_PASSES`
    floored: bool = False  # the terms have mixed signs, so the sign rule needs a check
    tiling: fourier.Tiling | None = None
    memory: int = 0  # bytes of packed weights or spectra, where they can outgrow the weights
    streamed: bool = False  # each task packs the weights that it needs, straight from the caller's array
    engine: str = ""  # where a method has a special one


def _inputs(problem: CpuProblem) -> int:
    geometry = problem.geometry
    rows, columns = (min(axis.reach(axis.out), axis.out * axis.taps) for axis in (geometry.rows, geometry.columns))
    return geometry.batch * geometry.groups * geometry.channels * rows * columns


def _memory(problem: CpuProblem) -> float:
    sizes = problem.source.dtype.itemsize, problem.target.dtype.itemsize
    traffic = _inputs(problem) * sizes[0] + problem.outputs * sizes[1]
    return traffic * (tuning.MEMORY_BYTE if traffic > tuning.LAST_CACHE_BYTES else tuning.CACHED_BYTE)


def _packing(problem: CpuProblem) -> float:
    return tuning.PACKED_BYTE * problem.weights_bytes if problem.weights_bytes > KEPT_BYTES else 0


def _overlapping(arithmetic: float, memory: float, shown: float) -> float:
    """The longer of the two, and the share of the shorter that the loop cannot hide behind it."""
    return max(arithmetic, memory) + shown * min(arithmetic, memory)


def _copy(problem: CpuProblem, layout: Layout, step: int, length: int, other_step: int, others: int) -> float:
    """A value's way between an array and a buffer, whose runs are `length` values `step` bytes apart."""
    item = layout.dtype.itemsize
    if step == item and length >= 4:
        return tuning.COPIED_VECTOR / min(problem.lanes, length) + tuning.RUN_START / length
    if length >= 4 and other_step == item and (others >= 4 or step == others * item):
        return tuning.SHUFFLED_VECTOR / min(problem.lanes, length) + tuning.RUN_START / length
    if length >= 4 and abs(step) <= 8 * item:
        return (tuning.COPIED_VECTOR + tuning.PICKED_VECTOR * abs(step) / item) / min(
            problem.lanes, length
        ) + tuning.RUN_START / length
    return tuning.SINGLE_VALUE + tuning.RUN_START / length


def cuts_edges(problem: CpuProblem) -> bool:
    """Whether the image loop reads the interior in place, and buffers only the edges."""
    columns = problem.geometry.columns
    is_wide = columns.out * problem.interleaved > tuning.NARROWEST_CUT_VECTORS * problem.lanes
    return not problem.padded or (is_wide and columns.out > tuning.NARROWEST_CUT_KERNELS * columns.taps)


def _row_copies(problem: CpuProblem, converts: bool) -> float:
    geometry, source, target, interleaved = problem.geometry, problem.source, problem.target, problem.interleaved
    width, stride = geometry.columns.out * interleaved, geometry.columns.stride
    cycles = 0.0
    in_place = problem.rows_readable and (converts or source.dtype == problem.compute)
    if not in_place or not cuts_edges(problem):
        by_pixel = interleaved > 4 and source.column * stride != interleaved * source.channel
        step, length = (source.channel, interleaved) if by_pixel else (source.column * stride // interleaved, width)
        cycles += _inputs(problem) * _copy(problem, source, step, length, source.channel, geometry.channels)
    if not problem.rows_writable:
        step = target.channel if interleaved > 1 else target.column
        cycles += problem.outputs * _copy(problem, target, step, width, target.channel, geometry.filters)
    return cycles + tuning.TASK_START * geometry.batch * geometry.groups / interleaved


def _vectors(problem: CpuProblem) -> float:
    """Vectors of outputs, counting the part vector that ends a row."""
    columns = problem.geometry.columns.out if tiles.largest_tile(problem)[1] else 1
    width = columns * problem.interleaved
    return problem.outputs / width * ceil_div(width, problem.lanes)


def _converts(problem: CpuProblem, sweep: Sweep, columns: int, filters: int) -> bool:
    """Whether a pixel is loaded seldom enough to convert it each time, and not once into a buffer."""
    rows = problem.geometry.rows.taps + (sweep.tile.rows - 1) * len(sweep.runs)
    loads = rows / sweep.tile.rows * columns * ceil_div(filters, sweep.tile.filters)
    return loads <= tuning.MOST_CONVERSIONS and problem.rows_convertible


def direct(problem: CpuProblem) -> Plan:
    geometry = problem.geometry
    sweep = tiles.down(problem, geometry.columns.taps * geometry.channels, geometry.filters)
    converts = _converts(problem, sweep, geometry.columns.taps, geometry.filters)
    cycles = _overlapping(_vectors(problem) * sweep.cycles, _memory(problem), 0.2) + _row_copies(problem, converts)
    return Plan("direct", cycles + _packing(problem), sweeps=(sweep,), converts=converts)


def passes_at_least(problem: CpuProblem) -> int:
    """The multiply-adds that each term of a low-rank split costs an output, counting its way through the buffer."""
    return problem.geometry.rows.taps * problem.geometry.channels + problem.geometry.columns.taps + 4


def lowrank(problem: CpuProblem, rank: int, floored: bool, special: str) -> Plan:
    geometry, columns = problem.geometry, problem.geometry.columns
    down = tiles.down(problem, geometry.channels, rank)
    across = (tiles.SPECIAL_PASSES[special](problem) if special else None) or tiles.across(problem, rank, down.tile)
    width = min(columns.out, max(1024, 2 * columns.taps), tiles.widest_block(problem))
    # Under a tall kernel the rows that the pass down reads no longer stay in the second-level cache.
    cold = 1 + min(1, geometry.rows.taps / 200)
    wider = min(columns.reach(width) / width, columns.taps)
    cycles = _vectors(problem) * (rank * (down.cycles + 1) * wider * cold + across.cycles)
    converts = _converts(problem, down, 1, rank * geometry.filters)
    cycles = _overlapping(cycles, _memory(problem), 0.7) + _row_copies(problem, converts) + _packing(problem)
    return Plan(
        "lowrank", cycles, sweeps=(down, across), converts=converts, rank=rank, floored=floored, special=special
    )


def _pixel_copies(problem: CpuProblem, channels: int, filters: int, load: bool, store: bool) -> float:
    geometry, source, target = problem.geometry, problem.source, problem.target
    dense = source.column == channels * source.channel  # then a row is one long run
    run = channels * geometry.columns.size if dense else channels
    loads = _inputs(problem) * _copy(problem, source, source.channel, run, source.column, geometry.columns.size)
    stores = problem.outputs * _copy(problem, target, target.channel, filters, target.column, geometry.columns.out)
    planar = target.channel != target.dtype.itemsize  # then each store goes to another plane
    return loads * load + stores * store * (1.5 if planar else 1)


def _panels(problem: CpuProblem, together: int, tile: Tile) -> int:
    """The bytes of one term's weights, in whole panels, with `together` groups sharing vectors."""
    filters = round_up(problem.geometry.filters * together, tile.vectors * problem.lanes)
    return filters * problem.geometry.groups // together * problem.compute.itemsize


def _streams(problem: CpuProblem, uses: int, most: int) -> bool:
    """Weights that are too large to keep, and seldom used, do not repay a packed copy."""
    return problem.weights_bytes > KEPT_BYTES and uses <= most


def layer(problem: CpuProblem) -> Plan:
    geometry, packed = problem.geometry, tiles.packed_groups(problem)
    if choice := tiles.depthwise(problem):
        vectors = problem.outputs / geometry.groups * ceil_div(geometry.groups, problem.lanes)
        cycles = _overlapping(vectors * choice.cycles, _memory(problem), 0.2) + tuning.TASK_START * geometry.batch
        return Plan("layer", cycles + _packing(problem), choice.tile, engine="depthwise")
    together = geometry.groups if packed else 1
    pixels, paired = geometry.batch * geometry.rows.out * geometry.columns.out, tiles.pairs_terms(problem)
    streamed = _streams(problem, pixels, tuning.STREAMED_PIXELS) and not (packed or paired)
    tile, cycles = tiles.microkernel(problem, geometry.filters * together, packed, paired, pixels * streamed)
    cycles *= problem.outputs / problem.lanes * (geometry.terms + 4) * round_up(pixels, tile.rows) / pixels
    load = not problem.pixels_readable(packed is not None)
    store = not problem.pixels_writable or geometry.filters * together < problem.lanes * tile.vectors
    copies = _pixel_copies(problem, geometry.channels * together, geometry.filters * together, load, store)
    weights = geometry.terms * _panels(problem, together, tile)
    tables = (3 * pixels + tuning.TASK_START) * geometry.groups / together
    cycles = _overlapping(cycles, _memory(problem), 0.5)
    cycles += copies + tables + (tuning.STREAMED_BYTE if streamed else 2 * tuning.MEMORY_BYTE) * weights
    return Plan("layer", cycles, tile, memory=2 * weights, streamed=streamed)


def winograd(problem: CpuProblem) -> Plan:
    geometry, lanes = problem.geometry, problem.lanes
    count = geometry.batch * ceil_div(geometry.rows.out, 2) * ceil_div(geometry.columns.out, 2)
    streamed = _streams(problem, count, tuning.STREAMED_TILES)
    tile, cycles = tiles.microkernel(problem, geometry.filters, pixels=count * streamed)
    count = round_up(count, tile.rows) * geometry.groups
    products = 16 * cycles * geometry.filters / lanes * (1.1 * geometry.channels + 4)
    transforms = 60 * ceil_div(geometry.channels, lanes) + 40 * ceil_div(geometry.filters, lanes)
    copies = _pixel_copies(problem, geometry.channels, geometry.filters, True, True)
    weights = 16 * geometry.channels * _panels(problem, 1, tile)
    packing = (tuning.STREAMED_BYTE if streamed else 3 * tuning.MEMORY_BYTE) * weights
    cycles = count * (products + transforms) + copies + _memory(problem) + packing
    return Plan("winograd", cycles, tile, memory=2 * weights, streamed=streamed)


def at_least(problem: CpuProblem, method: str) -> float:
    """A quick, low estimate, which spares most plans the search for their tiles."""
    geometry, vectors = problem.geometry, problem.outputs / problem.lanes
    if method == "direct":
        return vectors * geometry.terms / 2
    if method != "fft":  # a vector holds filters, and Winograd leaves 4 of 9 multiply-adds
        idle = max(1, problem.lanes / (geometry.filters * geometry.groups))
        return vectors * geometry.terms / 2 * idle * (4 / 9 if method == "winograd" else 1)
    # Two tiles share a transform. A bank shares the forward ones, and a filter's channels the backward one.
    channels = min(2, geometry.channels) if problem.is_volume else geometry.channels  # neighbours share the planes
    transforms = 1 + channels / geometry.filters
    points = fourier.least_overlap(geometry.rows) * fourier.least_overlap(geometry.columns)
    each = transforms * (5 * tuning.FFT_STAGE + tuning.FFT_TRANSPOSE) + tuning.FFT_PRODUCT * channels
    cycles = vectors / 2 * points * (each + 3 * tuning.COPIED_VECTOR) + 2 * vectors * tuning.COPIED_VECTOR
    return tuning.PYTHON_STEP / _typical_share(problem) + _memory(problem) + cycles


def _typical_share(problem: CpuProblem) -> float:
    """The outputs of a typical call, as a share of the class's largest."""
    geometry = problem.geometry
    return (1 + problem.smallest[0] / geometry.rows.out) * (1 + problem.smallest[1] / geometry.columns.out) / 4


def _fft_transforms(problem: CpuProblem, tiling: fourier.Tiling, passes: int) -> float:
    geometry, rows, columns = problem.geometry, tiling.rows, tiling.columns
    points = rows.size * columns.size / problem.lanes
    stages = len(fourier.RADICES[rows.size]) + len(fourier.RADICES[columns.size])
    uncached: float = max(1, 2 * points * problem.machine.vector_bytes / tuning.FFT_PLANE_BYTES) ** 0.15
    band = 2 * columns.size * problem.machine.vector_bytes
    uncached *= max(1, band / tuning.FFT_BAND_BYTES) ** 0.4
    transform = points * (stages * tuning.FFT_STAGE + tuning.FFT_TRANSPOSE) * uncached + tuning.TASK_START
    planes = rows.pieces * columns.pieces * geometry.channels
    pieces = rows.pieces * columns.pieces * ceil_div(geometry.channels, tiling.channels)
    forward, backward, spectra = planes * passes, pieces * geometry.filters, planes * geometry.filters
    between = tuning.FFT_PRODUCT * spectra + 3 * tuning.COPIED_VECTOR * forward
    between += tuning.FFT_LEVELS * backward if pieces > 1 else 0
    blocks, units = (
        geometry.batch * geometry.groups * rows.tiles * columns.tiles,
        1 if problem.shared else geometry.groups,
    )
    each_block = (forward + backward) * transform + points * between
    each_unit = spectra * transform + passes * tuning.PYTHON_STEP
    # That is for a typical size of the class, and the other methods are costed at the largest.
    return float(blocks * each_block + units * each_unit) / _typical_share(problem)


def _fft_copies(problem: CpuProblem, columns: fourier.Cut, channels: int, passes: int) -> float:
    source, target, axis = problem.source, problem.target, problem.geometry.columns
    load = _copy(problem, source, source.column * axis.stride * axis.spacing, columns.size, source.channel, channels)
    store = _copy(problem, target, target.column * axis.spacing, columns.outputs, 0, 0)
    if target.column * axis.spacing != target.dtype.itemsize:
        store = max(store, tuning.SINGLE_VALUE)
    revisits = max(1, min(axis.spacing, 16) / 3)  # each phase of a dilation visits the same cache lines again
    return (_inputs(problem) * passes * load + problem.outputs * store) * revisits


def _volume_fft(problem: CpuProblem, tiling: fourier.Tiling, fixed: float) -> Plan:
    rows, columns, _, _, depth = tiling
    assert depth is not None
    points, pieces = rows.size * columns.size * depth.size, rows.pieces * columns.pieces * depth.pieces
    stages = sum([len(fourier.RADICES[cut.size]) for cut in (rows, columns, depth)])
    bands = 2 * columns.size * depth.size * problem.machine.vector_bytes
    uncached: float = max(1, bands / tuning.FFT_PLANE_BYTES) ** 0.15
    transform = (stages * tuning.FFT_STAGE + tuning.FFT_TRANSPOSE) * uncached + tuning.FFT_PLANES
    between = tuning.FFT_PRODUCT + 6 * tuning.COPIED_VECTOR + (tuning.FFT_LEVELS if pieces > 1 else 0)
    each = rows.tiles * columns.tiles * depth.tiles * (2 * transform + between) + 2 * transform
    cycles = (pieces * points / problem.lanes * each + 2 * tuning.PYTHON_STEP) / _typical_share(problem)
    return Plan("fft", cycles + fixed, tiling=tiling, memory=2 * points * pieces * problem.compute.itemsize)


def fft(problem: CpuProblem) -> Plan:
    fixed, copies = _memory(problem) + 2 * _packing(problem), functools.cache(functools.partial(_fft_copies, problem))

    def planned(tiling: fourier.Tiling) -> Plan:
        rows, columns, channels, filters, _ = tiling
        passes = ceil_div(problem.geometry.filters, filters)
        cycles = _fft_transforms(problem, tiling, passes) + copies(columns, channels, passes) + fixed
        pieces = rows.pieces * columns.pieces * ceil_div(problem.geometry.channels, channels)
        spectra = 2 * rows.size * columns.size * problem.compute.itemsize * pieces * channels * filters
        return Plan("fft", cycles, tiling=tiling, memory=spectra)

    plans = list(map(planned, fourier.tilings(problem)))
    if problem.is_volume:
        plans += [_volume_fft(problem, tiling, fixed) for tiling in fourier.volume_tilings(problem)]
    return min(plans, key=lambda plan: (0 if fits(problem, plan) else plan.memory, plan.cycles))


def fits(problem: CpuProblem, plan: Plan) -> bool:
    """Whether the plan keeps the memory rule: what a thread's scratch leaves, and a multiple of the weights."""
    return plan.memory <= (5 << 20 if plan.tiling else 12 << 20) + 10 * problem.weights_bytes
