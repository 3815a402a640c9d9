"""The cost model: each method's cycles on one core, from the problem alone. No clock is ever read."""

from __future__ import annotations

from typing import NamedTuple

from convlens.cpu.planning import fourier, tiles
from convlens.cpu.planning.tiles import Tile
from convlens.geometry import ceil_div, round_up
from convlens.plan.problem import KEPT_BYTES, Layout, Problem

CACHED, MEMORY = 0.06, 0.17  # a byte read or written, within the last-level cache and beyond it
CACHE_BYTES = 24 << 20
COPY = 3.0  # a vector through a thread's buffer
SHUFFLED = 8.0  # the same, when its lanes have to change places
PICKED = 4.5  # each vector that one is picked out of
SINGLE = 1.2  # a value on its own
RUN = 6.0  # starting a row, or a pixel, of such a copy
MOST_CONVERSIONS = 12
TASK = 500.0
PACK = 2.0  # a byte of weights that NumPy has to put in order
STREAM = 0.1  # a byte of weights that a task packs for itself
STREAMED_PIXELS, STREAMED_TILES = 512, 64
PYTHON = 100_000.0  # a further step in Python

FFT_STAGE = 4.5  # a vector of complex points through one radix
FFT_TURN = 17.0  # and through the transposition and the tile's ends
FFT_PRODUCT = 7.0  # and times a kernel's spectrum
FFT_LEVELS = 50.0  # and through the search and sums that a kernel in pieces needs
FFT_CACHED = 256 << 10  # a larger plane leaves the second-level cache


class Plan(NamedTuple):
    method: str
    cycles: float
    tiles: tuple[Tile, ...] = ()
    converts: bool = False  # the loop reads integer pixels as they are stored
    rank: int = 0
    folded: bool = False  # the pass across adds symmetric pairs first
    floored: bool = False  # the terms have mixed signs, so the sign rule needs a check
    tiling: fourier.Tiling | None = None
    memory: int = 0  # bytes of packed weights or spectra, where they can outgrow the weights
    streamed: bool = False  # each task packs the weights that it needs, straight from the caller's array
    engine: str = ""  # where a method has a special one


def _inputs(problem: Problem) -> int:
    geometry = problem.geometry
    rows, columns = (min(axis.reach(axis.out), axis.out * axis.taps) for axis in (geometry.rows, geometry.columns))
    return geometry.batch * geometry.groups * geometry.channels * rows * columns


def _memory(problem: Problem) -> float:
    sizes = problem.source.dtype.itemsize, problem.target.dtype.itemsize
    traffic = _inputs(problem) * sizes[0] + problem.geometry.outputs * sizes[1]
    return traffic * (MEMORY if traffic > CACHE_BYTES else CACHED)


def _packing(problem: Problem) -> float:
    return PACK * problem.weights_bytes if problem.weights_bytes > KEPT_BYTES else 0


def _overlapping(arithmetic: float, memory: float, shown: float) -> float:
    """The longer of the two, and the share of the shorter that the loop cannot hide behind it."""
    return max(arithmetic, memory) + shown * min(arithmetic, memory)


def _copy(problem: Problem, layout: Layout, step: int, length: int, other_step: int, others: int) -> float:
    """A value's way between an array and a buffer, whose runs are `length` values `step` bytes apart."""
    item = layout.dtype.itemsize
    if step == item and length >= 4:
        return COPY / min(problem.lanes, length) + RUN / length
    if length >= 4 and other_step == item and (others >= 4 or step == others * item):
        return SHUFFLED / min(problem.lanes, length) + RUN / length
    if length >= 4 and abs(step) <= 8 * item:
        return (COPY + PICKED * abs(step) / item) / min(problem.lanes, length) + RUN / length
    return SINGLE + RUN / length


def _row_copies(problem: Problem, converts: bool) -> float:
    geometry, source, target, woven = problem.geometry, problem.source, problem.target, problem.interleaved
    width, stride = geometry.columns.out * woven, geometry.columns.stride
    cycles = 0.0
    in_place = problem.rows_readable and (converts or source.dtype == problem.compute)
    if not in_place or (geometry.padded and width < 512):
        by_pixel = woven > 4 and source.column * stride != woven * source.channel
        step, length = (source.channel, woven) if by_pixel else (source.column * stride // woven, width)
        cycles += _inputs(problem) * _copy(problem, source, step, length, source.channel, geometry.channels)
    if not problem.rows_writable:
        step = target.channel if woven > 1 else target.column
        cycles += geometry.outputs * _copy(problem, target, step, width, target.channel, geometry.filters)
    return cycles + TASK * geometry.batch * geometry.groups / woven


def _vectors(problem: Problem) -> float:
    """Vectors of outputs, counting the part vector that ends a row."""
    columns = problem.geometry.columns.out if tiles.largest_tile(problem)[1] else 1
    width = columns * problem.interleaved
    return problem.geometry.outputs / width * ceil_div(width, problem.lanes)


def _converts(problem: Problem, runs: list[range], columns: int, filters: int, tile: Tile) -> bool:
    """Whether a pixel is loaded seldom enough to convert it each time, and not once into a buffer."""
    loads = sum(tile.rows + len(run) - 1 for run in runs) / tile.rows * columns * ceil_div(filters, tile.filters)
    return problem.rows_convertible and loads <= MOST_CONVERSIONS


def direct(problem: Problem) -> Plan:
    geometry = problem.geometry
    runs, repeats = tiles.row_runs(geometry.rows), geometry.columns.taps * geometry.channels
    tile, cycles = tiles.sweep(problem, runs, repeats, geometry.filters)
    converts = _converts(problem, runs, geometry.columns.taps, geometry.filters, tile)
    cycles = _overlapping(_vectors(problem) * cycles, _memory(problem), 0.2) + _row_copies(problem, converts)
    return Plan("direct", cycles + _packing(problem), (tile,), converts)


def lowrank(problem: Problem, rank: int, symmetric: bool, floored: bool = False) -> Plan:
    geometry, columns = problem.geometry, problem.geometry.columns
    down = tiles.sweep(problem, tiles.row_runs(geometry.rows), geometry.channels, rank)
    runs, apart = tiles.column_runs(problem)
    folded = tiles.fold(problem, rank) if symmetric else None
    across = folded or tiles.sweep(problem, runs, rank, 1, apart, down.tile.rows)
    width = min(columns.out, max(1024, 2 * columns.taps), tiles.widest_block(problem))
    # Under a tall kernel the rows that the pass down reads no longer stay in the second-level cache.
    cold = 1 + min(1, geometry.rows.taps / 512)
    wider = min(columns.reach(width) / width, columns.taps)
    cycles = _vectors(problem) * (rank * (down.cycles + 1) * wider * cold + across.cycles)
    converts = _converts(problem, tiles.row_runs(geometry.rows), 1, rank * geometry.filters, down.tile)
    cycles = _overlapping(cycles, _memory(problem), 0.7) + _row_copies(problem, converts) + _packing(problem)
    return Plan("lowrank", cycles, (down.tile, across.tile), converts, rank, folded is not None, floored)


def _pixel_copies(problem: Problem, channels: int, filters: int, load: bool, store: bool) -> float:
    geometry, source, target = problem.geometry, problem.source, problem.target
    dense = source.column == channels * source.channel  # then a row is one long run
    run = channels * geometry.columns.size if dense else channels
    loads = _inputs(problem) * _copy(problem, source, source.channel, run, source.column, geometry.columns.size)
    stores = geometry.outputs * _copy(problem, target, target.channel, filters, target.column, geometry.columns.out)
    planar = target.channel != target.dtype.itemsize  # then each store goes to another plane
    return loads * load + stores * store * (1.5 if planar else 1)


def _panels(problem: Problem, together: int, tile: Tile) -> int:
    """The bytes of one term's weights, in whole panels, with `together` groups sharing vectors."""
    filters = round_up(problem.geometry.filters * together, tile.vectors * problem.lanes)
    return filters * problem.geometry.groups // together * problem.compute.itemsize


def _streams(problem: Problem, uses: int, most: int) -> bool:
    """Weights that are too large to keep, and seldom used, do not repay a packed copy."""
    return problem.weights_bytes > KEPT_BYTES and uses <= most


def layer(problem: Problem) -> Plan:
    geometry, packed = problem.geometry, tiles.packed_groups(problem)
    if choice := tiles.depthwise(problem):
        vectors = geometry.outputs / geometry.groups * ceil_div(geometry.groups, problem.lanes)
        cycles = _overlapping(vectors * choice.cycles, _memory(problem), 0.2) + TASK * geometry.batch
        return Plan("layer", cycles + _packing(problem), (choice.tile,), engine="depthwise")
    together = geometry.groups if packed else 1
    pixels, paired = geometry.batch * geometry.rows.out * geometry.columns.out, tiles.pairs_terms(problem)
    streamed = _streams(problem, pixels, STREAMED_PIXELS) and not (packed or paired)
    tile, cycles = tiles.multiply(problem, geometry.filters * together, packed, paired, pixels * streamed)
    cycles *= geometry.outputs / problem.lanes * (geometry.terms + 4) * round_up(pixels, tile.rows) / pixels
    load = not problem.pixels_readable(packed is not None)
    store = not problem.pixels_writable or geometry.filters * together < problem.lanes * tile.vectors
    copies = _pixel_copies(problem, geometry.channels * together, geometry.filters * together, load, store)
    weights = geometry.terms * _panels(problem, together, tile)
    tables = (3 * pixels + TASK) * geometry.groups / together
    cycles = _overlapping(cycles, _memory(problem), 0.5)
    cycles += copies + tables + (STREAM if streamed else 2 * MEMORY) * weights
    return Plan("layer", cycles, (tile,), memory=2 * weights, streamed=streamed)


def winograd(problem: Problem) -> Plan:
    geometry, lanes = problem.geometry, problem.lanes
    count = geometry.batch * ceil_div(geometry.rows.out, 2) * ceil_div(geometry.columns.out, 2)
    streamed = _streams(problem, count, STREAMED_TILES)
    tile, cycles = tiles.multiply(problem, geometry.filters, pixels=count * streamed)
    count = round_up(count, tile.rows) * geometry.groups
    products = 16 * cycles * geometry.filters / lanes * (1.1 * geometry.channels + 4)
    transforms = 60 * ceil_div(geometry.channels, lanes) + 40 * ceil_div(geometry.filters, lanes)
    copies = _pixel_copies(problem, geometry.channels, geometry.filters, True, True)
    weights = 16 * geometry.channels * _panels(problem, 1, tile)
    packing = (STREAM if streamed else 3 * MEMORY) * weights
    cycles = count * (products + transforms) + copies + _memory(problem) + packing
    return Plan("winograd", cycles, (tile,), memory=2 * weights, streamed=streamed)


def fft_at_least(problem: Problem) -> float:
    """Under this many cycles, the search for a tiling can be skipped."""
    return PYTHON + _memory(problem) + problem.geometry.outputs / (2 * problem.lanes) * (4 * FFT_STAGE + FFT_TURN)


def fft_tiled(problem: Problem, tiling: fourier.Tiling) -> Plan:
    geometry, (rows, columns, _, _) = problem.geometry, tiling
    points = rows.size * columns.size / problem.lanes
    stages = len(fourier.RADICES[rows.size]) + len(fourier.RADICES[columns.size])
    plane = 2 * points * problem.machine.vector_bytes
    transform = points * (stages * FFT_STAGE + FFT_TURN) * max(1, plane / FFT_CACHED) ** 0.15 + TASK
    passes, kernel_pieces = ceil_div(geometry.filters, tiling.filters), rows.pieces * columns.pieces
    pieces = kernel_pieces * ceil_div(geometry.channels, tiling.channels)
    forward, spectra = (
        kernel_pieces * geometry.channels * passes,
        kernel_pieces * geometry.channels * geometry.filters,
    )
    block = (forward + pieces * geometry.filters) * transform + points * (FFT_PRODUCT * spectra + 3 * COPY * forward)
    block += points * FFT_LEVELS * pieces * geometry.filters if pieces > 1 else 0
    blocks = geometry.batch * geometry.groups * rows.tiles * columns.tiles
    units = 1 if problem.shared else geometry.groups
    source, target = problem.source, problem.target
    spacing = geometry.columns.spacing
    step = source.column * geometry.columns.stride * spacing
    copies = _inputs(problem) * passes * _copy(problem, source, step, columns.size, source.channel, tiling.channels)
    stores = _copy(problem, target, target.column * spacing, columns.outputs, 0, 0)
    copies += geometry.outputs * (stores if target.column * spacing == target.dtype.itemsize else max(stores, SINGLE))
    copies *= max(1, min(spacing, 16) / 3)  # each phase of a dilation visits the same cache lines again
    cycles = blocks * block + units * (spectra * transform + passes * PYTHON) + copies + _memory(problem)
    memory = int(plane) * pieces * tiling.channels * tiling.filters
    return Plan("fft", cycles + 2 * _packing(problem), tiling=tiling, memory=memory)


def fft(problem: Problem) -> Plan:
    plans = [fft_tiled(problem, tiling) for tiling in fourier.tilings(problem)]
    return min(plans, key=lambda plan: (0 if fits(problem, plan) else plan.memory, plan.cycles))


def fits(problem: Problem, plan: Plan) -> bool:
    """Whether the plan keeps the memory rule: what a thread's scratch leaves, and a multiple of the weights."""
    return plan.memory <= (5 << 20 if plan.tiling else 12 << 20) + 10 * problem.weights_bytes
