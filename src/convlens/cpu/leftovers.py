"""Emits the plain sums for an FFT tile's last outputs, when that is cheaper than many more levels.

The wings of a star can span forty decades, yet few windows hold nothing brighter, and most of what they
hold is zero. So for each column of vectors, a table gives the nearest rows that are not all zero.
"""

from __future__ import annotations

from collections.abc import Iterator

from convlens.cpu.ir import Function, Module, Type, Value
from convlens.cpu.magnitudes import Magnitudes

# Cycles to start an output, to start one of its columns of vectors, and for each vector in those.
OUTPUT, COLUMN, VECTOR = 15, 8, 2


def emit(module: Module, vector: Type, sizes: Magnitudes) -> Function:
    """`(scratch, kernels, channels, rows, columns, piece_rows, piece_columns, ceiling, budget)`.

    It adds every output up to the `ceiling` to the results and returns 1, or, if that would take more
    cycles than the `budget`, returns 0. Kernel rows have a vector of zeros on each side.
    """
    fn = module.function("leftovers", 9)
    scratch, kernels, channels, rows, columns, piece_rows, piece_columns, ceiling, budget = fn.arguments
    job, cell, size = fn.job, vector.scalar.size, vector.size
    row, width, height = job.row, job.width * cell, rows + piece_rows - 1
    keys, results, tables = (scratch + job[name] for name in ("keys", "results", "inputs"))

    def entry(channel: Value, y: Value, at: Value) -> Value:
        """Two numbers: the first row from `y` on with a pixel left in this column, and the last up to `y`."""
        return tables + channel * job.spectrum + y * width * 2 + at

    for channel in fn.range(0, channels):
        for at in fn.range(0, width * 2, size):
            last, first = fn.variable(-1), fn.variable(height)
            for y in fn.range(0, height):
                place = scratch + channel * job.plane + y * row + at
                pixels = sizes.at_most(place, ceiling).select(place.load(vector), 0)
                place.store(pixels)
                last.value = pixels.differs(0).lane_bits().differs(0).select(y, last.value)
                (entry(channel, y, at) + 8).store(last.value)
            for back in fn.range(0, height):
                y = height - 1 - back
                first.value = (entry(channel, y, at) + 8).load().equals(y).select(y, first.value)
                entry(channel, y, at).store(first.value)

    def each_vector_left() -> Iterator[tuple[Value, Value, Value]]:
        """Its row, its offset in the row, and a bit for each of its outputs that is left."""
        for y in fn.range(0, rows):
            for x in fn.range(0, columns, vector.lanes):
                inside = (fn.value(1) << (columns - x).min(vector.lanes)) - 1
                low, high = (
                    sizes.between(keys + y * width + x * cell, n, fn.value(1), ceiling).lane_bits() for n in (0, 1)
                )
                with fn.when(((low | high) & inside).differs(0)):
                    for part in fn.range(0, 2):
                        yield y, x * cell + part * width, part.equals(0).select(low, high) & inside

    def each_column(y: Value, at: Value) -> Iterator[tuple[Value, Value, Value, Value]]:
        """In the window at that offset: each channel and column of vectors, and its rows that matter."""
        for channel in fn.range(0, channels):
            for column in fn.range(at & -size, at + piece_columns * cell, size):
                stop = (entry(channel, y + piece_rows - 1, column) + 8).load() + 1
                yield channel, column, entry(channel, y, column).load(), stop

    cycles = fn.variable(0)
    for y, at, left in each_vector_left():
        outputs = left.intrinsic("ctpop") * job.all_filters
        cycles.value += outputs * OUTPUT
        for _, _, start, stop in each_column(y, at):
            cycles.value += outputs * (COLUMN + VECTOR * (stop - start).max(0))
        with fn.when(cycles.value > budget):
            fn.finish()

    line = job.kernel_row
    for y, first_at, left in each_vector_left():
        lanes = fn.variable(left)
        with fn.repeat_while(lambda: lanes.value.differs(0)):
            at = first_at + ((lanes.value - 1) & ~lanes.value).intrinsic("ctpop") * cell
            lanes.value &= lanes.value - 1
            for filter in fn.range(0, job.all_filters):
                total = fn.variable(0, vector)
                for channel, column, start, stop in each_column(y, at):
                    kernel_row = (filter * job.piece_channels + channel) * job.piece_rows - y
                    weights, pixels = (
                        kernels + kernel_row * line + size + column - at,
                        scratch + channel * job.plane + column,
                    )
                    sum = fn.variable(0, vector)
                    for n in fn.range(start, stop):
                        sum.value = (
                            (pixels + n * row).load(vector).times_plus((weights + n * line).load(vector), sum.value)
                        )
                    total.value += sum.value
                kept = results + filter * job.plane + y * row + at
                kept.store(kept.load(vector.scalar) + total.value.total())
    fn.result.value = 1
    return fn
