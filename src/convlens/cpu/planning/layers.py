"""Plans for layers: the register tiles and the cycles of the GEMM, the depthwise loop and Winograd's method."""

from __future__ import annotations

import math
from typing import NamedTuple

from convlens.cpu.planning import cost, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import LONGEST_RUN, Tile
from convlens.geometry import Axis, ceil_div, round_up
from convlens.plan.problem import KEPT_BYTES


class Piece(NamedTuple):
    """Up to three taps a stride apart, in each of some neighbouring phases. It repeats, from each of its `firsts`."""

    firsts: range
    taps: int
    phases: int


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


def _can_pair(problem: CpuProblem, staged: bool) -> bool:
    """Whether a load can bring two channels."""
    geometry, source = problem.geometry, problem.source
    adjacent = staged or source.channel == source.dtype.itemsize or not problem.pixels_readable(False)
    has_32_registers = problem.machine.registers >= 32 and problem.compute.itemsize == 4
    return has_32_registers and adjacent and geometry.channels % 2 == 0


def microkernel(
    problem: CpuProblem, filters: int, packed: tuple[int, int] | None = None, may_pair: bool = False, pixels: int = 0
) -> Choice:
    """The GEMM microkernel's tile, and the cycles for one term. A few `pixels` shape the tile.

    Pairs of terms halve the loads of pixels under few filters, and fill the lanes that half a vector of them leaves.
    """
    lanes, registers, choices = problem.lanes, problem.machine.registers, []
    for together in (1, 2) if may_pair else (1,):
        vectors = ceil_div(filters * together, lanes)
        for width in range(1, min(vectors, 4 if packed else len(tuning.TALLEST_TILES)) + 1):
            panel = width * lanes // together
            if packed:
                tallest = min(8 if packed == (1, 1) else 4, (registers - 2) // (width + 1))
            else:
                tallest = min(tuning.TALLEST_TILES[width - 1], registers // 2, (registers - width - 1) // width)
            for height in range(tallest, 0 if pixels else tallest - 1, -1):
                if packed:
                    step = height * width * (0.75 if packed != (1, 1) else 0.5) + width / 2
                else:
                    loads = height + width
                    step = max(height * width, 1.4 * loads, 2 * tuning.FMA_LATENCY) / 2 + 0.1 * loads
                waste = round_up(filters, panel) / filters * (tuning.JOINED_PAIRS if together > 1 else 1)
                choices.append(Choice(Tile(panel, height, width), (step + 0.3) / (height * width) * waste))
    return min(choices, key=lambda choice: choice.cycles * round_up(pixels or 1, choice.tile.rows if pixels else 1))


def _pixel_copies(problem: CpuProblem, channels: int, filters: int, load: bool, store: bool) -> float:
    geometry, source, target = problem.geometry, problem.source, problem.target
    dense = source.column == channels * source.channel  # then a row is one long run
    run = channels * geometry.columns.size if dense else channels
    loads = cost.inputs(problem) * cost.copy(problem, source, source.channel, run, source.column, geometry.columns.size)
    if source.column == source.dtype.itemsize and 1 < channels < 4:  # a few planes are interleaved a vector at a time
        loads = cost.inputs(problem) * tuning.SHUFFLED_VECTOR / problem.lanes
    stores = problem.outputs * cost.copy(problem, target, target.channel, filters, target.column, geometry.columns.out)
    planar = target.channel != target.dtype.itemsize  # then each store goes to another plane
    return loads * load + stores * store * (1.5 if planar else 1)


def _panels(problem: CpuProblem, together: int, tile: Tile) -> int:
    """The bytes of one term's weights, in whole panels, with `together` groups sharing vectors."""
    filters = round_up(problem.geometry.filters * together, tile.filters)
    return filters * problem.geometry.groups // together * problem.compute.itemsize


def _streams(problem: CpuProblem, uses: int, most: int) -> bool:
    """Weights that are too large to keep, and seldom used, do not repay a packed copy."""
    return problem.weights_bytes > KEPT_BYTES and uses <= most


def layer(problem: CpuProblem) -> Plan:
    geometry, packed = problem.geometry, packed_groups(problem)
    if choice := depthwise(problem):
        vectors = problem.outputs / geometry.groups * ceil_div(geometry.groups, problem.lanes)
        cycles = cost.overlapping(vectors * choice.cycles, cost.memory(problem), 0.2)
        cycles += tuning.TASK_START * geometry.batch
        return Plan("layer", cycles + cost.packing(problem), choice.tile, engine="depthwise")
    together = geometry.groups if packed else 1
    pixels = geometry.batch * geometry.rows.out * geometry.columns.out
    may_pair = not packed and _can_pair(problem, staged=False)
    needs_pairs = may_pair and geometry.filters <= problem.lanes
    streamed = _streams(problem, pixels, tuning.STREAMED_PIXELS) and not (packed or needs_pairs)
    may_pair &= not streamed
    tile, cycles = microkernel(problem, geometry.filters * together, packed, may_pair, pixels * streamed)
    cycles *= problem.outputs / problem.lanes * (geometry.terms + 4) * round_up(pixels, tile.rows) / pixels
    load = not problem.pixels_readable(packed is not None)
    store = not problem.pixels_writable or geometry.filters * together < tile.filters
    copies = _pixel_copies(problem, geometry.channels * together, geometry.filters * together, load, store)
    weights = geometry.terms * _panels(problem, together, tile)
    tables = (3 * pixels + tuning.TASK_START) * geometry.groups / together
    cycles = cost.overlapping(cycles, cost.memory(problem), 0.5)
    cycles += copies + tables + (tuning.STREAMED_BYTE if streamed else 2 * tuning.MEMORY_BYTE) * weights
    return Plan("layer", cycles, tile, memory=2 * weights, streamed=streamed)


def pieces(axis: Axis) -> list[Piece]:
    """The kernel, split by the phases of its stride and then into threes (Huang et al., "DWM", 2020)."""
    whole = axis.taps - axis.taps % (3 * axis.stride)
    taps, longer = divmod(axis.taps - whole, axis.stride)
    found = [
        Piece(range(0, whole, 3 * axis.stride), 3, axis.stride),
        Piece(range(whole, whole + 1), taps + 1, longer),
        Piece(range(whole + longer, whole + longer + 1), taps, axis.stride - longer),
    ]
    return [piece for piece in found if all(piece)]


def _count(axis: Axis) -> int:
    """Its pieces, in all phases. For two outputs, each takes one multiplication more than it has taps."""
    return sum([len(piece.firsts) * piece.phases for piece in pieces(axis)])


def _tiles(problem: CpuProblem) -> tuple[int, int, int]:
    """Winograd's, along the images, the rows and the columns."""
    geometry = problem.geometry
    return geometry.batch, ceil_div(geometry.rows.out, 2), ceil_div(geometry.columns.out, 2)


def _winograd_terms(problem: CpuProblem) -> int:
    """The multiplications for one tile of one filter."""
    rows, columns = problem.geometry.rows, problem.geometry.columns
    return (rows.taps + _count(rows)) * (columns.taps + _count(columns)) * problem.geometry.channels


def _winograd_inputs(problem: CpuProblem) -> float:
    """The cycles that transform one tile's pixels. Along a row, neighbouring phases share vectors."""
    geometry, down = problem.geometry, _count(problem.geometry.rows)
    cycles = 0.0
    for firsts, taps, phases in pieces(geometry.columns):
        vectors = (geometry.rows.taps + down) * (taps + 1) * ceil_div(phases * geometry.channels, problem.lanes)
        cycles += len(firsts) * (tuning.WINOGRAD_INPUT * vectors + tuning.WINOGRAD_PIECE * down)
    return cycles


def winograd_block(problem: CpuProblem, plan: Plan) -> tuple[int, int, int, int]:
    """The images, rows, columns and filters of the cheapest block."""
    assert plan.tile is not None
    geometry, (width, height, _), itemsize = problem.geometry, plan.tile, problem.compute.itemsize
    total, terms, panels = _tiles(problem), _winograd_terms(problem), ceil_div(geometry.filters, width)
    tiles, weights = math.prod(total), terms * panels * width * itemsize
    sums, inputs = weights / problem.machine.vector_bytes / 2, _winograd_inputs(problem)
    byte = tuning.FAR_WEIGHTS_BYTE if weights > tuning.NEAR_WEIGHTS_BYTES else tuning.NEAR_WEIGHTS_BYTE
    fetch = weights * (tuning.STREAMED_BYTE if plan.streamed else byte)
    held = (terms + 16 * width) * itemsize
    in_planes = problem.source.channel != problem.source.dtype.itemsize
    pixel = (2 * tuning.SHUFFLED_VECTOR if in_planes else tuning.COPIED_VECTOR) * geometry.channels / problem.lanes

    def cycles(block: tuple[int, int, int, int]) -> float:
        images, down, across, shares = block
        size, count = images * down * across, math.prod(map(ceil_div, total, block))
        whole = (total[0] // images) * (total[1] // down) * (total[2] // across)
        idle = whole * (-size % height) + (count - whole) * (height - 1) / 2
        window = geometry.rows.reach(2 * down) * (geometry.columns.reach(2 * across) * pixel + 4 * tuning.RUN_START)
        uncached = 1 + min(1, size * held / tuning.WINOGRAD_BLOCK_BYTES)
        loading = tiles * inputs * uncached + count * (images * window + 2 * tuning.TASK_START)
        tasks = count * shares * geometry.groups
        return (
            ((tiles + idle) * sums + count * fetch + shares * loading) * (round_up(tasks, 2) + tuning.LAST_TASK) / tasks
        )

    # Channels that lie in planes are copied in squares of a vector's length, which the last block must hold too.
    planar = any(layout.channel != layout.dtype.itemsize for layout in (problem.source, problem.target))
    most, blocks = tuning.WINOGRAD_MOST_TILES, list[tuple[int, int, int, int]]()
    widths = {ceil_div(total[2], ceil_div(total[2], size)) for size in range(1, most + 1)}
    wide = {size for size in widths if 2 * (total[2] % size or size) > problem.lanes}
    for across in sorted((wide or {max(widths)}) if planar else widths):
        for down in range(1, min(total[1], most // across) + 1):
            stacked = min(total[0], most // (down * across)) if (down, across) == total[1:] else 1
            blocks += [(images, down, across, 1) for images in range(1, stacked + 1)]
    if tiles * geometry.groups < 8 * most:  # too few blocks for the threads, so the filters may be shared out too
        blocks += [(*block[:3], shares) for shares in (2, 4, 8) if shares <= panels for block in blocks]
    images, down, across, shares = min(blocks, key=cycles)
    return images, 2 * down, 2 * across, ceil_div(panels, shares) * width


def winograd(problem: CpuProblem) -> Plan:
    geometry, lanes, itemsize = problem.geometry, problem.lanes, problem.compute.itemsize
    axes, count, terms = (geometry.rows, geometry.columns), math.prod(_tiles(problem)), _winograd_terms(problem)
    is_heavy = terms * geometry.filters * itemsize > tuning.HEAVY_WEIGHTS_BYTES
    streamed = _streams(problem, count, tuning.HEAVY_STREAMED_TILES if is_heavy else tuning.STREAMED_TILES)
    streamed &= geometry.channels >= tuning.FEWEST_STREAMED_CHANNELS
    blocks, may_pair = ceil_div(count, tuning.WINOGRAD_MOST_TILES), _can_pair(problem, staged=True) and not streamed
    tile, cycles = microkernel(problem, geometry.filters, None, may_pair, count if streamed and blocks == 1 else 0)

    # A tile that an odd size cuts short leaves out about a quarter of its products along that axis.
    needed = math.prod([1 - axis.out % 2 / (2 * axis.out + 2) for axis in axes])
    products = cycles * geometry.filters / lanes * terms * needed * round_up(count, tile.rows) / count
    planes = math.prod([min(3, ceil_div(axis.taps, axis.stride)) + 1 for axis in axes])
    vectors = round_up(geometry.filters, tile.filters) / math.gcd(lanes, tile.filters)
    cycles = (
        count * geometry.groups * (products + _winograd_inputs(problem) + tuning.WINOGRAD_PRODUCT * planes * vectors)
    )
    store = not problem.pixels_writable or geometry.filters < tile.filters
    cycles += _pixel_copies(problem, geometry.channels, geometry.filters, True, store) + cost.memory(problem) / 2
    weights = terms * _panels(problem, 1, tile)
    cycles += weights * (tuning.STREAMED_BYTE * blocks if streamed else 2 * tuning.MEMORY_BYTE)
    cycles += 2 * tuning.TASK_START * geometry.batch * geometry.groups

    # Under a giant kernel, the 16 planes of inputs of even the smallest block outgrow a thread's scratch.
    inputs = 16 * tile.rows * math.prod(map(_count, axes)) * geometry.channels * itemsize
    memory = 2 * weights + (inputs if inputs > tuning.SCRATCH_BYTES else 0)
    return Plan("winograd", cycles, tile, memory=memory, streamed=streamed)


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
    suits = all(axis.dilation == 1 and axis.stride <= axis.taps for axis in axes)
    return "" if suits else "no dilation, and no stride that is longer than the kernel"


def why(problem: CpuProblem, plan: Plan) -> str:
    if plan.method == "layer":
        return "there are enough filters to fill vectors, which then need no padding along the rows"
    geometry = problem.geometry
    each = _winograd_terms(problem) / 4
    return f"Winograd's transforms leave {each:g} multiply-adds an output in place of {geometry.terms}"
