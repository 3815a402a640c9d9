"""Plans for layers: the register tiles and the cycles of the GEMM, the depthwise loop and Winograd's method."""

from __future__ import annotations

from typing import NamedTuple

from convlens.cpu.planning import cost, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import LONGEST_RUN, Tile
from convlens.geometry import ceil_div, round_up
from convlens.plan.problem import KEPT_BYTES


class Choice(NamedTuple):
    tile: Tile
    cycles: float  # for one vector of outputs, with its share of a part tile


def packed_groups(problem: CpuProblem) -> tuple[int, int] | None:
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


def depthwise_rows(problem: CpuProblem) -> int:
    """The kernel rows that the depthwise loop takes at a time: all, if their weights stay in registers."""
    return problem.geometry.rows.taps if problem.geometry.terms <= 9 else 1


def depthwise(problem: CpuProblem) -> Choice | None:
    """The depthwise loop's tile, whose vectors are columns, if the arrays can be used as they lie."""
    geometry, source, itemsize = problem.geometry, problem.source, problem.compute.itemsize
    rows, columns = geometry.rows, geometry.columns
    in_place = (problem.reads, source.dtype, source.channel) == ("pixels", problem.compute, itemsize)
    # The sum is one block, and the table of a window's pixels is small.
    small = geometry.terms < 128 and all(axis.span <= 128 and axis.stride <= 4 for axis in (rows, columns))
    single = geometry.channels == geometry.filters == 1 and geometry.groups >= problem.lanes
    if not (single and small and in_place and problem.pixels_writable) or columns.taps > LONGEST_RUN:
        return None
    has_32_registers, together = problem.machine.registers >= 32, depthwise_rows(problem)
    if together > 1:
        # Memory sets the pace. A tall tile gains only where rows overlap, and spread over the cache's sets.
        height, width = 4 if has_32_registers and rows.stride == 1 and source.column % 2048 else 2, 2
    else:
        height, width = 1 + has_32_registers, min((8, 7, 6), key=lambda width: round_up(columns.out, width))
    height, width = min(height, problem.smallest[0]), min(width, problem.smallest[1])
    cells = min(height * together, rows.reach(height) - rows.span + together) * min(
        width * columns.taps, columns.reach(width)
    )
    loads = (cells * (1 + problem.machine.vector_bytes / 64) + together * columns.taps) * rows.taps / together
    return Choice(Tile(1, height, width), max(geometry.terms, loads / (height * width)) / 2 + 2)


def pairs_terms(problem: CpuProblem) -> bool:
    """With one vector of filters every multiply-add needs a load, unless a load brings two channels."""
    geometry, source = problem.geometry, problem.source
    adjacent = source.channel == source.dtype.itemsize or not problem.pixels_readable(False)
    has_32_registers = problem.machine.registers >= 32 and problem.compute.itemsize == 4
    single = geometry.filters <= problem.lanes and packed_groups(problem) is None
    return single and has_32_registers and adjacent and geometry.channels % 2 == 0


def microkernel(
    problem: CpuProblem, filters: int, packed: tuple[int, int] | None = None, paired: bool = False, pixels: int = 0
) -> Choice:
    """The GEMM microkernel's tile, and the cycles for one term. A few `pixels` shape the tile."""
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
                step = max(height * width, 1.4 * loads, 2 * tuning.FMA_LATENCY) / 2 + 0.1 * loads
            waste = round_up(vectors, width) * problem.lanes / filters
            choices.append(Choice(Tile(1, height, width), (step + 0.3) / (height * width) * waste))
    return min(choices, key=lambda choice: choice.cycles * round_up(pixels or 1, choice.tile.rows if pixels else 1))


def _pixel_copies(problem: CpuProblem, channels: int, filters: int, load: bool, store: bool) -> float:
    geometry, source, target = problem.geometry, problem.source, problem.target
    dense = source.column == channels * source.channel  # then a row is one long run
    run = channels * geometry.columns.size if dense else channels
    loads = cost.inputs(problem) * cost.copy(problem, source, source.channel, run, source.column, geometry.columns.size)
    stores = problem.outputs * cost.copy(problem, target, target.channel, filters, target.column, geometry.columns.out)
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
    geometry, packed = problem.geometry, packed_groups(problem)
    if choice := depthwise(problem):
        vectors = problem.outputs / geometry.groups * ceil_div(geometry.groups, problem.lanes)
        cycles = (
            cost.overlapping(vectors * choice.cycles, cost.memory(problem), 0.2) + tuning.TASK_START * geometry.batch
        )
        return Plan("layer", cycles + cost.packing(problem), choice.tile, engine="depthwise")
    together = geometry.groups if packed else 1
    pixels, paired = geometry.batch * geometry.rows.out * geometry.columns.out, pairs_terms(problem)
    streamed = _streams(problem, pixels, tuning.STREAMED_PIXELS) and not (packed or paired)
    tile, cycles = microkernel(problem, geometry.filters * together, packed, paired, pixels * streamed)
    cycles *= problem.outputs / problem.lanes * (geometry.terms + 4) * round_up(pixels, tile.rows) / pixels
    load = not problem.pixels_readable(packed is not None)
    store = not problem.pixels_writable or geometry.filters * together < problem.lanes * tile.vectors
    copies = _pixel_copies(problem, geometry.channels * together, geometry.filters * together, load, store)
    weights = geometry.terms * _panels(problem, together, tile)
    tables = (3 * pixels + tuning.TASK_START) * geometry.groups / together
    cycles = cost.overlapping(cycles, cost.memory(problem), 0.5)
    cycles += copies + tables + (tuning.STREAMED_BYTE if streamed else 2 * tuning.MEMORY_BYTE) * weights
    return Plan("layer", cycles, tile, memory=2 * weights, streamed=streamed)


def winograd(problem: CpuProblem) -> Plan:
    geometry, lanes = problem.geometry, problem.lanes
    count = geometry.batch * ceil_div(geometry.rows.out, 2) * ceil_div(geometry.columns.out, 2)
    streamed = _streams(problem, count, tuning.STREAMED_TILES)
    tile, cycles = microkernel(problem, geometry.filters, pixels=count * streamed)
    count = round_up(count, tile.rows) * geometry.groups
    products = 16 * cycles * geometry.filters / lanes * (1.1 * geometry.channels + 4)
    transforms = 60 * ceil_div(geometry.channels, lanes) + 40 * ceil_div(geometry.filters, lanes)
    copies = _pixel_copies(problem, geometry.channels, geometry.filters, True, True)
    weights = 16 * geometry.channels * _panels(problem, 1, tile)
    packing = (tuning.STREAMED_BYTE if streamed else 3 * tuning.MEMORY_BYTE) * weights
    cycles = count * (products + transforms) + copies + cost.memory(problem) + packing
    return Plan("winograd", cycles, tile, memory=2 * weights, streamed=streamed)


def layer_at_least(problem: CpuProblem) -> float:
    geometry = problem.geometry
    idle = max(1, problem.lanes / (geometry.filters * geometry.groups))  # a vector holds filters
    return cost.direct_at_least(problem) * idle


def winograd_at_least(problem: CpuProblem) -> float:
    return layer_at_least(problem) * 4 / 9


def methods(problem: CpuProblem) -> list[str]:
    """Those of this module that are worth costing."""
    if problem.shared:  # the channels already fill the direct method's vectors
        return []
    return ["layer"] if winograd_refusal(problem) else ["layer", "winograd"]


def winograd_refusal(problem: CpuProblem) -> str:
    """What Winograd's method needs and this problem lacks, if anything."""
    axes = problem.geometry.rows, problem.geometry.columns
    suits = all((axis.taps, axis.stride, axis.dilation) == (3, 1, 1) for axis in axes)
    return "" if suits else "a 3x3 kernel, stride 1 and no dilation"


def why(problem: CpuProblem, plan: Plan) -> str:
    if plan.method == "layer":
        return "there are enough filters to fill vectors, which then need no padding along the rows"
    return (
        f"a 3x3 kernel over {problem.geometry.channels} channels repays transforms that leave 4 "
        "multiply-adds in place of 9"
    )
