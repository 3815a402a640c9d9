"""The FFT's cycles on one core, and its cheapest tiling."""

from __future__ import annotations

import functools

from convlens.cpu.planning import cost, fourier, large_tiles, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.geometry import ceil_div


def _transform(problem: CpuProblem, points: int) -> float:
    return fourier.butterfly_cycles(points) + tuning.FFT_TRANSPOSE * problem.machine.vector_bytes


def _memory_once(problem: CpuProblem) -> float:
    """`cost.memory` counts each plane of a volume once for every plane of the kernel."""
    return cost.memory(problem) / (problem.geometry.channels + 1) * 2 if problem.is_volume else cost.memory(problem)


def at_least(problem: CpuProblem) -> float:
    geometry, vectors = problem.geometry, problem.outputs / problem.lanes
    # A point holds two pixels. A bank shares the forward ones, and a filter's channels the backward one.
    channels = min(2, geometry.channels) if problem.is_volume else geometry.channels  # neighbours share the planes
    transforms = 1 + channels / geometry.filters
    points = fourier.least_overlap(geometry.rows) * fourier.least_overlap(geometry.columns)
    each = transforms * _transform(problem, 64 * 64) + tuning.FFT_PRODUCT * channels
    cycles = vectors / 2 * points * (each + 3 * tuning.COPIED_VECTOR) + 2 * vectors * tuning.COPIED_VECTOR
    return tuning.PYTHON_STEP / _typical_share(problem) + tuning.FFT_MEMORY_SHOWN * _memory_once(problem) + cycles


def _typical_share(problem: CpuProblem) -> float:
    """The outputs of a typical call, as a share of the class's largest."""
    geometry = problem.geometry
    return (1 + problem.smallest[0] / geometry.rows.out) * (1 + problem.smallest[1] / geometry.columns.out) / 4


def _fft_transforms(problem: CpuProblem, tiling: fourier.Tiling, passes: int) -> float:
    geometry, rows, columns = problem.geometry, tiling.rows, tiling.columns
    points = rows.size * columns.size / 2 / problem.lanes
    plane, band = (2 * count * problem.machine.vector_bytes for count in (points, columns.size // 2))
    uncached: float = max(1, plane / tuning.FFT_PLANE_BYTES) ** 0.19 * max(1, band / tuning.FFT_BAND_BYTES) ** 0.13
    uncached **= problem.machine.vector_bytes / tuning.CACHE_LINE  # narrower vectors ask less of the caches
    transform = points * _transform(problem, rows.size * columns.size // 2) * uncached + tuning.TASK_START
    planes = rows.pieces * columns.pieces * geometry.channels
    pieces = rows.pieces * columns.pieces * ceil_div(geometry.channels, tiling.channels)
    forward, backward, spectra = planes * passes, pieces * geometry.filters, planes * geometry.filters
    is_near = plane * planes * tiling.filters <= tuning.FFT_NEAR_SPECTRA_BYTES
    between = (tuning.FFT_PRODUCT if is_near else tuning.FFT_FAR_PRODUCT) * spectra + 3 * tuning.COPIED_VECTOR * forward
    between += tuning.FFT_LEVELS * backward if pieces > 1 else 0
    blocks, units = (
        geometry.batch * geometry.groups * rows.tiles * columns.tiles,
        1 if problem.shared else geometry.groups,
    )
    each_block = (forward + backward) * transform + points * between
    if problem.outputs * problem.compute.itemsize >= tuning.LOOKAHEAD_FROM_BYTES:
        each_block += tuning.FFT_FAR_ROW * (forward * rows.size + backward * rows.outputs)
    each_unit = spectra * transform + passes * tuning.PYTHON_STEP
    # That is for a typical size of the class, and the other methods are costed at the largest.
    return float(blocks * each_block + units * each_unit) / _typical_share(problem)


def _fft_copies(problem: CpuProblem, columns: fourier.Cut, channels: int, passes: int) -> float:
    source, target, axis = problem.source, problem.target, problem.geometry.columns
    load = cost.copy(
        problem, source, source.column * axis.stride * axis.spacing, columns.size, source.channel, channels
    )
    store = cost.copy(problem, target, target.column * axis.spacing, columns.outputs, 0, 0)
    if target.column * axis.spacing != target.dtype.itemsize:
        store = max(store, tuning.SINGLE_VALUE)
    revisits = max(1, min(axis.spacing, 16) / 3)  # each phase of a dilation visits the same cache lines again
    return (cost.inputs(problem) * passes * load + problem.outputs * store) * revisits


def _volume_fft(problem: CpuProblem, tiling: fourier.Tiling) -> Plan:
    rows, columns, _, _, depth = tiling
    assert depth is not None
    points, pieces = rows.size * columns.size // 2 * depth.size, rows.pieces * columns.pieces * depth.pieces
    bands = columns.size * depth.size * problem.machine.vector_bytes
    uncached: float = max(1, bands / tuning.FFT_PLANE_BYTES) ** 0.15
    transform = _transform(problem, points) * uncached + tuning.FFT_PLANES
    between = tuning.FFT_FAR_PRODUCT + 6 * tuning.COPIED_VECTOR + (tuning.FFT_LEVELS if pieces > 1 else 0)
    each = rows.tiles * columns.tiles * depth.tiles * (2 * transform + between) + 2 * transform
    cycles = (pieces * points / problem.lanes * each + 2 * tuning.PYTHON_STEP) / _typical_share(problem)
    cycles += _memory_once(problem) + 2 * cost.packing(problem)
    return Plan("fft", cycles, tiling=tiling, memory=2 * points * pieces * problem.compute.itemsize)


def _large_fft(problem: CpuProblem) -> Plan:
    geometry, source, target = problem.geometry, problem.source, problem.target
    typical, worst = zip(*large_tiles.sides_of_class(problem), strict=True)
    layout, memory = large_tiles.layout(problem, typical), large_tiles.layout(problem, worst).memory
    columns, images = layout.cuts[2], geometry.groups * (1 if problem.is_volume else geometry.batch)
    cycles = images * layout.cycles + layout.kernel_cycles * (1 if problem.shared else geometry.groups)
    cycles += problem.outputs * cost.copy(problem, target, target.column, columns.outputs, 0, 0)
    cycles += 2 * problem.outputs * cost.copy(problem, source, source.column, columns.size, 0, 0)
    return Plan("fft", cycles + _memory_once(problem), memory=memory, engine="large fft")


def _in_own_tiles(problem: CpuProblem) -> list[Plan]:
    """The plans in which each thread has tiles of its own."""
    fixed = tuning.FFT_MEMORY_SHOWN * cost.memory(problem) + 2 * cost.packing(problem)
    copies = functools.cache(functools.partial(_fft_copies, problem))

    def planned(tiling: fourier.Tiling) -> Plan:
        rows, columns, channels, filters, _ = tiling
        passes = ceil_div(problem.geometry.filters, filters)
        cycles = _fft_transforms(problem, tiling, passes) + copies(columns, channels, passes) + fixed
        pieces = rows.pieces * columns.pieces * ceil_div(problem.geometry.channels, channels)
        spectra = rows.size * columns.size * problem.compute.itemsize * pieces * channels * filters
        return Plan("fft", cycles, tiling=tiling, memory=spectra)

    plans = list(map(planned, fourier.tilings(problem)))
    if problem.is_volume:
        plans += [_volume_fft(problem, tiling) for tiling in fourier.volume_tilings(problem)]
    return plans


def for_many_levels(problem: CpuProblem, large: Plan) -> Plan | None:
    """The plan, if any, that beats a `large` one on an image that spans many decades. Its levels are local."""
    most = tuning.LARGE_FFT_MANY_LEVELS * large.cycles
    plans = [plan for plan in _in_own_tiles(problem) if cost.fits(problem, plan) and plan.cycles < most]
    return min(plans, key=lambda plan: plan.cycles, default=None)


def fft(problem: CpuProblem) -> Plan:
    plans = _in_own_tiles(problem)

    def rank(plan: Plan) -> tuple[int, float]:
        return 0 if cost.fits(problem, plan) else plan.memory, plan.cycles

    if large_tiles.suit(problem) and (not plans or min(map(rank, plans)) > (0, large_tiles.at_least(problem))):
        plans.append(_large_fft(problem))
    return min(plans, key=rank)


def why(problem: CpuProblem, plan: Plan) -> str:
    geometry = problem.geometry
    kernel = f"{geometry.channels}x" * problem.indirect + f"{geometry.rows.taps}x{geometry.columns.taps}"
    tiles = "large tiles that all threads share"  # their sizes are chosen as the call runs
    if tiling := plan.tiling:
        tiles = "tiles of " + "x".join(str(cut.size) for cut in (tiling.depth, tiling.rows, tiling.columns) if cut)
    return f"a {kernel} kernel is cheaper as a product of spectra, in {tiles}"
