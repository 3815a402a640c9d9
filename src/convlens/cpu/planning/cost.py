"""The cost model: each method's cycles on one core, from the problem alone. No clock is ever read."""

from __future__ import annotations

from typing import NamedTuple

from convlens.cpu.planning import fourier, tiles, tuning
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import Sweep, Tile
from convlens.geometry import ceil_div
from convlens.plan.problem import KEPT_BYTES, Layout


class Plan(NamedTuple):
    method: str
    cycles: float
    tile: Tile | None = None
    sweeps: tuple[Sweep, ...] = ()
    converts: bool = False  # the loop reads integer pixels as they are stored
    in_place: bool = False  # and the source's rows where they lie
    rank: int = 0
    special: tuple[str, str] = ("", "")  # the passes down and across, where they are `tiles.SPECIAL_PASSES`
    floored: bool = False  # the terms have mixed signs, so the sign rule needs a check
    tiling: fourier.Tiling | None = None
    memory: int = 0  # bytes of packed weights or spectra, where they can outgrow the weights
    streamed: bool = False  # each task packs the weights that it needs, straight from the caller's array
    engine: str = ""  # where a method has a special one


def inputs(problem: CpuProblem) -> int:
    geometry = problem.geometry
    rows, columns = (min(axis.reach(axis.out), axis.out * axis.taps) for axis in (geometry.rows, geometry.columns))
    return geometry.batch * geometry.groups * geometry.channels * rows * columns


def memory(problem: CpuProblem) -> float:
    sizes = problem.source.dtype.itemsize, problem.target.dtype.itemsize
    traffic = inputs(problem) * sizes[0] + problem.outputs * sizes[1]
    return traffic * (tuning.MEMORY_BYTE if traffic > tuning.LAST_CACHE_BYTES else tuning.CACHED_BYTE)


def packing(problem: CpuProblem) -> float:
    return tuning.PACKED_BYTE * problem.weights_bytes if problem.weights_bytes > KEPT_BYTES else 0


def overlapping(arithmetic: float, memory: float, shown: float) -> float:
    """The longer of the two, and the share of the shorter that the loop cannot hide behind it."""
    return max(arithmetic, memory) + shown * min(arithmetic, memory)


def copy(problem: CpuProblem, layout: Layout, step: int, length: int, other_step: int, others: int) -> float:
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


def _cuts_edges(problem: CpuProblem, tile: Tile) -> bool:
    """Whether the image loop reads the interior in place, and buffers only the edges."""
    columns = problem.geometry.columns
    vectors = max(tuning.NARROWEST_CUT_VECTORS, tuning.NARROWEST_CUT_TILES * tile.vectors)
    is_wide = columns.out * problem.interleaved > vectors * problem.lanes
    return not problem.padded or (is_wide and columns.out > tuning.NARROWEST_CUT_KERNELS * columns.taps)


def _row_copies(problem: CpuProblem, in_place: bool, picks: bool) -> float:
    geometry, source, target, interleaved = problem.geometry, problem.source, problem.target, problem.interleaved
    width, stride = geometry.columns.out * interleaved, 1 if picks else geometry.columns.stride
    cycles = 0.0
    if not in_place:
        by_pixel = interleaved > 4 and source.column * stride != interleaved * source.channel
        step, length = (source.channel, interleaved) if by_pixel else (source.column * stride // interleaved, width)
        cycles += inputs(problem) * copy(problem, source, step, length, source.channel, geometry.channels)
    if not problem.rows_writable:
        step = target.channel if interleaved > 1 else target.column
        cycles += problem.outputs * copy(problem, target, step, width, target.channel, geometry.filters)
    return cycles + tuning.TASK_START * geometry.batch * geometry.groups / interleaved


def _vectors(problem: CpuProblem) -> float:
    """Vectors of outputs, counting the part vector that ends a row."""
    columns = problem.geometry.columns.out if tiles.largest_tile(problem)[1] else 1
    width = columns * problem.interleaved
    return problem.outputs / width * ceil_div(width, problem.lanes)


def _reading(problem: CpuProblem, sweep: Sweep, columns: int, filters: int, stride: int) -> tuple[bool, bool]:
    """Whether a loop converts integer pixels as it loads them, and whether it can then read them in place.

    A pixel that is loaded often is better converted once, into a buffer.
    """
    rows = problem.geometry.rows.taps + (sweep.tile.rows - 1) * len(sweep.runs)
    loads = rows / sweep.tile.rows * columns * ceil_div(filters, sweep.tile.filters) / stride
    is_seldom = loads <= tuning.MOST_CONVERSIONS or problem.compute.kind != "f"
    as_rows = problem.rows_readable and stride == problem.geometry.columns.stride
    converts = as_rows and is_seldom and problem.rows_convertible
    return converts, converts or (as_rows and problem.source.dtype == problem.compute)


def direct_at_least(problem: CpuProblem) -> float:
    return problem.outputs / problem.lanes * problem.geometry.terms / 2


def direct(problem: CpuProblem) -> Plan:
    geometry, plans = problem.geometry, []
    for stride in tiles.strides(problem):
        sweep = tiles.down(problem, geometry.columns.taps * geometry.channels, geometry.filters, stride)
        converts, in_place = _reading(problem, sweep, geometry.columns.taps, geometry.filters, stride)
        in_place &= _cuts_edges(problem, sweep.tile) and geometry.terms <= tuning.MOST_OFFSETS
        cycles = overlapping(_vectors(problem) * sweep.cycles, memory(problem), 0.2 if stride == 1 else 0.8)
        cycles += _row_copies(problem, in_place, stride > 1) + packing(problem)
        plans.append(Plan("direct", cycles, sweeps=(sweep,), converts=converts, in_place=in_place))
    return min(plans, key=lambda plan: plan.cycles)


def passes_at_least(problem: CpuProblem) -> int:
    """The multiply-adds that each term of a low-rank split costs an output, counting its way through the buffer."""
    return problem.geometry.rows.taps * problem.geometry.channels + problem.geometry.columns.taps + 4


def _pads_its_sums(problem: CpuProblem, vectors: int) -> bool:
    """Whether every block, which is at least `vectors` wide, can make its padding as `listing` does."""
    columns, narrowest = problem.geometry.columns, ceil_div(vectors * problem.lanes, problem.interleaved)
    # One window of an even span lacks the last pixel that it reflects, and taps far apart lie in strips.
    is_wide = narrowest >= max(columns.dilation, 1 + (problem.padded and columns.span % 2 == 0))
    return is_wide and problem.pads_locally and not (problem.shows_fill and problem.fill != 0)


def lowrank(problem: CpuProblem, rank: int, floored: bool, special: tuple[str, str]) -> Plan:
    geometry, columns, plans = problem.geometry, problem.geometry.columns, []
    own_down, own_across = (tiles.SPECIAL_PASSES[name](problem) if name else None for name in special)
    down = own_down or tiles.down(problem, geometry.channels, rank)
    # Under a tall kernel the rows that the pass down reads no longer stay in the second-level cache.
    cold = 1 + min(1, max(0, geometry.rows.taps - 32) / 200)
    for stride in tiles.strides(problem):
        across = own_across or tiles.across(problem, rank, down.tile, stride)
        columns_read = 0 if own_down else stride  # a box loads a pixel just twice
        converts, in_place = _reading(problem, down, columns_read, rank * geometry.filters, stride)
        in_place &= _pads_its_sums(problem, max(down.tile.vectors, across.tile.vectors))
        width = max(1024, (8 if own_down else 2) * columns.taps)
        width = min(columns.out, width if in_place else min(width, tiles.widest_block(problem)))
        wider = min(columns.reach(width) / width, columns.taps * stride)
        wider = stride if in_place and problem.padded and width == columns.out else wider  # no halo is summed
        cycles = _vectors(problem) * (rank * (down.cycles + 1) * wider * cold + across.cycles)
        cycles = overlapping(cycles, memory(problem), 0.25) + _row_copies(problem, in_place, stride > 1)
        plan = Plan("lowrank", cycles + packing(problem), sweeps=(down, across), converts=converts, in_place=in_place)
        plans.append(plan._replace(rank=rank, floored=floored, special=special))
    return min(plans, key=lambda plan: plan.cycles)


def byte_blur(problem: CpuProblem) -> Plan:
    sweep = tiles.byte_blur(problem)
    assert sweep is not None
    in_place = _cuts_edges(problem, sweep.tile)
    cycles = overlapping(_vectors(problem) * sweep.cycles, memory(problem), 0.2) + _row_copies(problem, in_place, False)
    return Plan("lowrank", cycles, sweeps=(sweep,), converts=True, in_place=in_place, rank=1, engine="byte blur")


def fits(problem: CpuProblem, plan: Plan) -> bool:
    """Whether the plan keeps the memory rule: what a thread's scratch leaves, and a multiple of the weights."""
    return plan.memory <= (5 << 20 if plan.tiling else 12 << 20) + 10 * problem.weights_bytes
