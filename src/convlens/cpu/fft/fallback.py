"""Emits the direct fallback: plain sums for an FFT tile's last outputs, when that is cheaper than many more levels.

The wings of a star can span forty decades, yet few windows hold nothing brighter, and most of what they
hold is zero. So a patch of outputs, `ROWS` vectors tall, visits only the pixels that can matter to it. It finds
them in a table of stacks: `STACK` pixels above one another, which share their loads of weights.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from convlens.cpu.compiler.ir import INT, Function, Module, Type, Value
from convlens.cpu.fft.magnitudes import Magnitudes
from convlens.cpu.planning import tuning

ROWS, STACK = 8, 4
# The rows of zeros that a kernel needs above and below it, for a stack that is partly outside a window.
KERNEL_GAP = ROWS + STACK - 2
SCAN = 64  # stacks at a time, one for each bit of an integer
SAMPLED = 3  # the cost is reckoned from every third row of patches
# Faint pixels are summed at this power of two times their size: subnormal numbers are slow, and round coarsely.
LIFT, LIFTED_UNDER = 48, 30


class Patch(NamedTuple):
    y: Value
    x: Value
    rows: Value  # a bit for each row, and each lane, that has an output left
    lanes: Value
    faintest: Value  # lane by lane, the key of the faintest pixel that matters
    brightest: Value  # and, for all lanes, that of the brightest


def _lowest_bit(bits: Value) -> Value:
    return bits.fn.declared("llvm.cttz.i64", INT, bits, bits.fn.value(1, Type(False, 1)))


def _bit_length(bits: Value) -> Value:
    return 64 - bits.fn.declared("llvm.ctlz.i64", INT, bits, bits.fn.value(1, Type(False, 1)))


def _faintest_by_column(faintest: Value, taps: Value) -> Callable[[Value], Value]:
    """For a scan from a column of the patch's window on: the faintest key that matters to a lane that sees it.

    The first columns are seen only by the first lanes, and the last by the last.
    """
    fn, lanes, key = faintest.fn, faintest.type.lanes, faintest.type.scalar.size
    up_to = onward = faintest
    for step in (1 << n for n in range(lanes.bit_length() - 1)):
        up_to = up_to.intrinsic("smin", up_to.shuffle([max(lane - step, 0) for lane in range(lanes)]))
        onward = onward.intrinsic("smin", onward.shuffle([min(lane + step, lanes - 1) for lane in range(lanes)]))
    table, of_all = fn.stack((2 * lanes + 2 * SCAN) * key), onward.lane(0).splat(SCAN)
    after = table + (lanes + SCAN) * key
    for place, keys in ((table, up_to), (table + lanes * key, of_all), (after, onward), (after + lanes * key, of_all)):
        place.store(keys)

    def scan(column: Value) -> Value:
        left, right = table + column.min(lanes) * key, after + (column - taps + 1).max(-SCAN) * key
        return left.load(of_all.type).intrinsic("smax", right.load(of_all.type))

    return scan


def emit(module: Module, vector: Type, sizes: Magnitudes) -> Function:
    """Adds every output up to the `ceiling` to the results and returns 1, unless that takes over `budget` cycles.

    Kernel rows have a vector of zeros on each side.
    """
    fn = module.function(
        "fallback", "scratch kernels finish channels rows columns piece_rows piece_columns ceiling budget"
    )
    scratch, kernels, finish, channels, rows, columns, piece_rows, piece_columns, ceiling, budget = fn.args
    job, itemsize, lanes, words = fn.job, vector.scalar.size, vector.lanes, vector.integers()
    row, width, line, key = job.row, 2 * job.width, job.kernel_row, sizes.key.size
    keys, results, tables = (scratch + job[name] for name in ("keys", "results", "inputs"))
    stacks = (rows + piece_rows + (STACK - 2)) // STACK
    plane, spectrum, filters = job.plane, job.spectrum, job.all_filters

    def table(channel: Value, stack: Value, x: Value) -> tuple[Value, Value]:
        """The key of a stack's largest pixel, and of its smallest that is not zero."""
        largest = tables + channel * spectrum + (stack * width * 2 + x) * key
        return largest, largest + width * key

    def each_stack_vector() -> Iterator[tuple[tuple[Value, Value], list[Value]]]:
        for channel in fn.range(0, channels):
            for stack in fn.range(0, stacks):
                for x in fn.range(0, width, lanes):
                    top = scratch + channel * plane + stack * STACK * row + x * itemsize
                    yield table(channel, stack, x), [top + row * n for n in range(STACK)]

    def left(y: Value, x: Value) -> Value:
        """The keys of a vector of outputs, and 0 for those that are done."""
        found = sizes.at(keys + (y * width + x) * key)
        inside = fn.lane_numbers(words) < sizes.word(columns - x)
        return (inside & (found <= sizes.word(ceiling))).select(found, 0)

    def each_patch(every: int = 1) -> Iterator[Patch]:
        for y in fn.range(0, rows, every * ROWS):
            for x in fn.range(0, columns, lanes):
                found = [left((y + n).min(rows - 1), x) for n in range(ROWS)]
                high = sizes.largest(found)
                with fn.when((in_lanes := high.differs(0).lane_bits()).differs(0)):
                    in_rows = fn.value(0)
                    for n, each in enumerate(found):
                        in_rows |= each.differs(0).lane_bits().intrinsic("umin", 1) << n
                    faintest = (sizes.smallest(found) - sizes.negligible).intrinsic("smax", 1)
                    brightest = high.reduce("smax").cast("zext", INT)
                    yield Patch(y, x, in_rows, in_lanes, faintest, brightest)

    def each_scan(patch: Patch) -> Iterator[tuple[Value, Value, Value, Value]]:
        """A channel, a row and a column, and a bit for each stack from there on that matters."""
        top, bottom = patch.y + _lowest_bit(patch.rows), (patch.y + _bit_length(patch.rows)).min(rows) + piece_rows - 1
        start, stop = patch.x + _lowest_bit(patch.lanes), patch.x + _bit_length(patch.lanes) + piece_columns - 1
        high = patch.brightest.cast("trunc", sizes.key).splat(SCAN)
        faintest = _faintest_by_column(patch.faintest.cast("trunc", sizes.key.times(lanes)), piece_columns)
        for channel in fn.range(0, channels):
            for x in fn.range(start, stop, SCAN):
                inside, low = fn.value(-1) >> (SCAN - (stop - x)).max(0), faintest(x - patch.x)
                for y in fn.range(top & -STACK, bottom, STACK):
                    places = table(channel, y >> (STACK.bit_length() - 1), x)
                    largest, smallest = (place.load(low.type) for place in places)
                    yield channel, y, x, ((largest >= low) & (smallest <= high)).lane_bits() & inside

    for places, pixels in each_stack_vector():
        found = [sizes.of_pixels(pixel) for pixel in pixels]
        for place, extreme in zip(places, (sizes.largest(found), sizes.smallest(found)), strict=True):
            place.store(extreme.cast("trunc", sizes.key.times(lanes)))

    cycles = fn.variable(0)
    for patch in each_patch(SAMPLED):
        cycles.value += tuning.FALLBACK_PATCH
        for _, _, _, bits in each_scan(patch):
            cycles.value += bits.intrinsic("ctpop") * tuning.FALLBACK_STACK + tuning.FALLBACK_SCAN
        with fn.when(cycles.value * filters * rows.min(SAMPLED * ROWS) > budget * rows.min(ROWS)):
            fn.finish()

    lifted = fn.variable((ceiling < sizes.key_of_power(LIFTED_UNDER)).select(1, 0))
    for filter in fn.range(0, filters):  # a filter with a scale has weights that leave no room
        lifted.value = ((finish + filter * (2 * itemsize)).load(vector.scalar) > 1).select(0, lifted.value)
    lift, drop = (lifted.value.differs(0).select(fn.value(2.0**n, vector), 1) for n in (LIFT, -LIFT))
    for _, pixels in each_stack_vector():
        for pixel in pixels:
            pixel.store(sizes.at_most(pixel, ceiling).select(pixel.load(vector), 0) * lift)

    totals = fn.stack(ROWS * vector.size)
    for patch in each_patch():
        for filter in fn.range(0, filters):
            for n in range(ROWS):
                (totals + n * vector.size).store(fn.value(0, vector))
            for channel, y, x, bits in each_scan(patch):
                with fn.when(bits.differs(0)):
                    # Lanes hold the outputs from right to left, so that their weights lie from left to right.
                    kernel = (filter * job.piece_channels + channel) * job.kernel_bytes
                    weights = kernels + kernel + (y - patch.y - (ROWS - 1)) * line + (x - patch.x + 1) * itemsize
                    first = scratch + channel * plane + y * row + x * itemsize
                    _add_stacks(fn, vector, bits, (first, row), (weights, line), totals)
            for y in fn.range(patch.y, (patch.y + ROWS).min(rows)):
                total = (totals + (y - patch.y) * vector.size).load(vector).shuffle(range(lanes)[::-1])
                kept = results + filter * plane + y * row + patch.x * itemsize
                kept.store(kept.load(vector) + left(y, patch.x).differs(0).select(total, 0) * drop)
    fn.result.value = 1
    return fn


def _add_stacks(
    fn: Function, vector: Type, bits: Value, pixels: tuple[Value, Value], weights: tuple[Value, Value], totals: Value
) -> None:
    """Adds a scan's stacks to the patch's totals. Pixels and weights are each an address and a row's bytes."""
    sums, rest = [fn.variable(0, vector) for _ in range(ROWS)], fn.variable(bits)
    with fn.repeat_while(lambda: rest.value.differs(0)):
        at = _lowest_bit(rest.value) * vector.scalar.size
        rest.value &= rest.value - 1
        stack = [(pixels[0] + at + pixels[1] * n).broadcast(vector) for n in range(STACK)]
        for down in range(ROWS + STACK - 1):
            weight = (weights[0] + at + weights[1] * down).load(vector)
            for n, pixel in enumerate(stack):
                if 0 <= (output := n + ROWS - 1 - down) < ROWS:
                    sums[output].value = pixel.times_plus(weight, sums[output].value)
    for n, each in enumerate(sums):
        total = totals + n * vector.size
        total.store(total.load(vector) + each.value)
