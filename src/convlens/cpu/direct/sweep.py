"""Emits the image loop: vectors run along the row, and a tile of filters x rows x vectors stays in registers.

Taps come in runs whose inputs overlap, so each vector of pixels is loaded once for every tap, row and filter of the
tile that needs it. A table gives each run's offset, which is all that the loop knows of channels, dilation and
strides. A schedule says how many runs of each length follow, so one loop serves kernels of many sizes.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import convert, epilogue, jit, shuffles, signs, summation
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value, Variable
from convlens.cpu.planning import tuning
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.planning.tiles import ANY_LENGTH, Sweep, Tile
from convlens.cpu.planning.tuning import CACHE_LINE, SWEEP_PREFETCH
from convlens.geometry import ceil_div
from convlens.plan.problem import Array, DType

# For each vector of pixels, by its row and its first value: the sums that it goes into, each with a weight's number.
_Readers: TypeAlias = dict[tuple[int, int], list[tuple[int, int]]]
PARAMETERS = "source row_step offsets weights target target_row target_filter rows cells filters negative top"


class Spec(NamedTuple):
    vector: Type
    tile: Tile
    lengths: tuple[int, ...]  # of the runs that it can take
    spacing: int  # values from tap to tap along a run; 0 if the run goes down the rows
    compensated: bool
    biased: bool
    source: DType
    target: DType
    reports_sign: bool = False
    listed: bool = False  # `source`, `row_step` and `offsets` lead through a table of the rows' addresses
    picks: tuple[int, int] = (1, 1)  # under a stride: the pixels from one output to the next, and a pixel's values
    signed: bool = False  # of integer sums


def bound(
    problem: CpuProblem,
    plan: Sweep,
    block_terms: int,
    source: DType,
    target: DType,
    biased: bool,
    reports_sign: bool = False,
    listed: bool = False,
) -> jit.Bound:
    """The loop with its schedule: steps of so many runs of one length, each step at most one block of the sum."""
    picks = (plan.stride, problem.interleaved) if plan.stride > 1 else (1, 1)
    terms, runs = sum(taps * count for taps, count in plan.counts), sum(count for _, count in plan.counts)
    is_blocked, steps = terms > block_terms, list[int]()
    for taps, count in plan.counts:
        most = max(1, block_terms // taps) if is_blocked else count
        steps += (taps, most) * (count // most) + ((taps, count % most) if count % most else ())
    compensated = is_blocked and len(steps) // 2 > summation.PLAIN_BLOCKS
    loop = transfer.vector_type(problem), plan.tile, plan.lengths, plan.spacing, compensated, biased
    spec = Spec(*loop, source, target, reports_sign, listed, picks, signed=problem.compute.kind == "i")
    schedule: jit.Settings = {
        "steps": np.array(steps, np.int64),
        "step_bytes": 8 * len(steps),
        "is_blocked": is_blocked,
    }
    rows, repeats = problem.geometry.rows, runs // len(plan.runs)
    last = rows.taps - (len(rows.phases) if rows.spacing == plan.apart else 1)
    phases = [(8 * (repeats * (n + 1) - 1), len(run) - 1) for n, run in enumerate(plan.runs) if run[-1] >= last]
    ends: jit.Settings = {
        "terms": terms,
        "phases": np.array(phases, np.int64),
        "phase_bytes": 16 * len(phases),
        "short_row": tuning.SHORT_ROW_BYTES,
    }
    return jit.compiled(emit, spec, problem.machine).bind({**schedule, **ends})


def call(loop: Value, **operands: Operand) -> Value:
    """Emit a call of a `bound` loop that is a setting of the job."""
    operands = {"negative": 0, "top": 0} | operands
    return transfer.call(loop, *(operands[name] for name in PARAMETERS.split()))


def pack(terms: Array, bias: Array | None, tile: Tile) -> Array:
    """(units, terms, filters) weights in reading order, as one row a unit: tile by tile, each with its bias."""
    units, _, filters = terms.shape
    if bias is not None:
        terms = np.concatenate([terms, bias.reshape(units, 1, filters)], axis=1)
    if filters == tile.filters:
        return np.ascontiguousarray(terms).reshape(units, -1)
    whole = filters - filters % tile.filters
    tiles = [terms[..., :whole].reshape(*terms.shape[:2], -1, tile.filters).transpose(0, 2, 1, 3)]
    tiles += [terms[:, None, :, -tile.filters :]] if whole < filters else []
    packed = np.empty((units, ceil_div(filters, tile.filters), terms.shape[1], tile.filters), terms.dtype)
    return np.concatenate(tiles, axis=1, out=packed).reshape(units, -1)


def emit(spec: Spec) -> Module:
    """`rows`, `cells` and `filters` are no smaller than the tile.

    Integer sums take each filter's shift in place of a bias. If it `reports_sign`, it makes the integer at `negative`
    nonzero if a sum is negative. Under a `spacing` of less than a vector, it reads up to a vector past a row's end.
    """
    module = Module()
    fn = module.function("entry", PARAMETERS)
    args, tile, vector = fn.args, spec.tile, spec.vector
    job, itemsize = fn.job, vector.scalar.size
    read, written = spec.source.itemsize, spec.target.itemsize
    lowest = signs.Lowest(fn, vector) if spec.reports_sign else None
    # Along a short row the next tile down comes soon enough.
    row_bytes, pace = fn.frame.source_row if spec.listed else args.row_step, spec.picks[0] * read
    is_short = row_bytes.intrinsic("smax", -row_bytes) <= job.short_row
    below, ahead = is_short.select(args.row_step * tile.rows, 0), is_short.select(0, SWEEP_PREFETCH)

    def prefetch(pixels: Value, along: Value) -> None:
        """The rows that the tile above did not read start with the last tap of each phase."""
        for phase in fn.range(job.phases, job.phases + job.phase_bytes, 16, at_least_once=True):
            first = pixels + (args.offsets + phase.load()).load() + args.row_step * (phase + 8).load()
            for row in first.stepping(args.row_step, tile.rows):
                start = (row.load() if spec.listed else row) + along
                for at in range(0, tile.vectors * vector.lanes * pace, CACHE_LINE):
                    (start + at).prefetch()

    for y in fn.tiles(args.rows, tile.rows):
        weights = fn.variable(args.weights)
        for first_filter in fn.tiles(args.filters, tile.filters):
            pixels = args.source + y * args.row_step
            line = args.target + first_filter * args.target_filter + y * args.target_row
            biases = weights.value + job.terms * (tile.filters * itemsize)
            for x in fn.tiles(args.cells, tile.vectors * vector.lanes):
                if not spec.spacing:
                    prefetch(pixels + below, x * pace + ahead)
                sums = _TileSums(fn, spec, x * pace).of(pixels, weights.value)
                if lowest:
                    lowest.add(sums)
                places = [
                    row + column * vector.lanes * written
                    for corner in (line + x * written).stepping(args.target_filter, tile.filters)
                    for row in corner.stepping(args.target_row, tile.rows)
                    for column in range(tile.vectors)
                ]
                if spec.spacing:  # the pass across reads from the cache, and would wait only for its stores
                    for place in places[:: max(1, CACHE_LINE // (vector.lanes * written))]:
                        (place + SWEEP_PREFETCH).prefetch()
                own = [(biases + filter * itemsize).broadcast(vector) for filter in range(tile.filters * spec.biased)]
                own = [bias for bias in own for _ in range(tile.rows * tile.vectors)]
                epilogue.store(sums, places, own, spec.target, signed=spec.signed)
            weights.value = biases + spec.biased * tile.filters * itemsize
    if lowest:
        args.negative.store(lowest.negative())
    return module


class _TileSums:
    """Emits the sums of one tile, which lies `along` bytes into its rows."""

    def __init__(self, fn: Function, spec: Spec, along: Value) -> None:
        self._fn, self._spec, self._along = fn, spec, along
        self._places = list(itertools.product(*map(range, spec.tile)))
        self._sums: list[Variable] = [fn.variable(0, spec.vector) for _ in self._places]
        self._tap_bytes = spec.tile.filters * spec.vector.scalar.size

    def of(self, pixels: Value, first_weight: Value) -> list[Value]:
        fn, spec = self._fn, self._spec
        pixels = pixels if spec.listed else pixels + self._along
        totals = summation.Totals(fn, spec.vector, len(self._sums), spec.compensated)
        table, weights, steps = fn.variable(fn.args.offsets), fn.variable(first_weight), fn.job.steps
        is_blocked = fn.job.is_blocked.differs(0)
        with fn.when(is_blocked):
            totals.clear()
        for step in fn.range(steps, steps + fn.job.step_bytes, 16, at_least_once=True):
            taps, end = step.load(), table.value + 8 * (step + 8).load()
            for length in fn.cases(taps, spec.lengths):
                for entry in fn.range(table.value, end, 8, at_least_once=True):
                    if length == ANY_LENGTH:
                        self._add_any_run(pixels + entry.load(), weights.value, taps)
                    else:
                        self._add(self._run(length), pixels + entry.load(), weights.value)
                    weights.value += (taps if length == ANY_LENGTH else length) * self._tap_bytes
            table.value = end
            with fn.when(is_blocked):
                totals.absorb(self._sums)
        with fn.when(is_blocked):
            for each, total in zip(self._sums, totals.values(), strict=True):
                each.value = total
        return [each.value for each in self._sums]

    def _run(self, length: int) -> _Readers:
        return self._readers((row, tap) for row in range(self._spec.tile.rows) for tap in range(length))

    def _readers(self, rows_and_taps: Iterable[tuple[int, int]]) -> _Readers:
        spec, readers = self._spec, defaultdict(list)
        for (row, tap), (index, (filter, own_row, column)) in itertools.product(rows_and_taps, enumerate(self._places)):
            if own_row == row:
                at = column * spec.vector.lanes
                met = (row, at + tap * spec.spacing) if spec.spacing else (row + tap, at)
                readers[met].append((index, tap * spec.tile.filters + filter))
        return readers

    def _add_any_run(self, pixels: Value, weights: Value, taps: Value) -> None:
        """A run down the rows, of at least one tap less than the tile has rows.

        Its first and last rows of pixels serve only some of the tile's rows. Each row between serves them all.
        """
        fn, height, step = self._fn, self._spec.tile.rows, self._fn.args.row_step
        self._add(
            self._readers((row, tap) for row in range(height) for tap in range(height - 1 - row)), pixels, weights
        )
        line, end = fn.variable(pixels + step * (height - 1)), weights + taps * self._tap_bytes
        for weight in fn.range(weights + (height - 1) * self._tap_bytes, end, self._tap_bytes):
            self._add(self._readers((row, -row) for row in range(height)), line.value, weight)
            line.value += step
        self._add(self._readers((row, tap) for row in range(height) for tap in range(-row, 0)), line.value, end)

    def _load(self, line: Value, at: int) -> Value:
        """The stored pixels for a vector of outputs, from that one on."""
        (stride, values), source, vector = self._spec.picks, self._spec.source, self._spec.vector
        if stride == 1:
            return (line + at * source.itemsize).load(convert.stored_type(source, vector.lanes))
        wanted = [n // values * stride * values + n % values for n in range(at, at + vector.lanes)]
        return shuffles.picked(line, convert.stored_type(source, vector.size // source.itemsize), wanted)

    def _add(self, readers: _Readers, pixels: Value, weights: Value) -> None:
        spec, vector, lanes = self._spec, self._spec.vector, self._spec.vector.lanes
        running = [each.value for each in self._sums]
        broadcast: dict[int, Value] = {}
        for row, reads in itertools.groupby(sorted(readers), lambda met: met[0]):
            pixels = pixels + self._fn.args.row_step if row else pixels
            line, loaded = pixels.load() + self._along if spec.listed else pixels, dict[int, Value]()

            def whole(at: int) -> Value:
                if at not in loaded:
                    loaded[at] = convert.decode(self._load(line, at), spec.source, vector)
                return loaded[at]

            for _, at in reads:
                # Two loads and a shift cost less than one more load that straddles two cache lines.
                shift = at % lanes
                inputs = whole(at - shift)
                if shift:
                    inputs = inputs.shuffle(range(shift, shift + lanes), whole(at - shift + lanes))
                for index, weight in readers[row, at]:
                    if weight not in broadcast:
                        broadcast[weight] = (weights + weight * vector.scalar.size).broadcast(vector)
                    running[index] = inputs.times_plus(broadcast[weight], running[index])
        for each, value in zip(self._sums, running, strict=True):
            each.value = value
