"""Emits the copy of a box of values between a user's array, of any type and strides, and a thread's buffer.

A box is rows of runs. A run is contiguous in the buffer: a row's pixels, or a pixel's channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convlens.cpu.compiler import convert, shuffles
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.plan.problem import DType

# Past this many values from one to the next, a run is not worth picking out of whole vectors.
WIDEST_PICK = 8
# A box's rows are too short for the CPU to see a stream in them, so later ones are asked for early.
ROWS_AHEAD = 4
LINE = 64


class Copy(NamedTuple):
    """What a copy is specialised to. A box that its fast `path` does not fit goes value by value."""

    dtype: DType
    vector: Type
    storing: bool
    path: str
    size: int = 0
    length: int = 0
    reads: str = "pixels"
    past_cache: bool = False  # whole cache lines of a dense run are stored without being fetched first
    reports_sign: bool = False

    @classmethod
    def suiting(
        cls, dtype: DType, vector: Type, storing: bool, runs: int, length: int, run_step: int, value_step: int
    ) -> Copy:
        """The copy for a usual box, given the array's bytes from one run, and one value, to the next."""
        item = dtype.itemsize
        step, crooked = divmod(value_step, item)
        if value_step == item and not storing and length < 5 and length * item < run_step <= 16 * item:
            return cls(dtype, vector, storing, "pixels", run_step // item, length)
        if value_step == item:
            return cls(dtype, vector, storing, "dense")
        if not crooked and 1 < step <= WIDEST_PICK:
            if not storing:
                return cls(dtype, vector, storing, "pick", step)
            if run_step == item and runs == step:
                return cls(dtype, vector, storing, "weave", step)
        side = min(runs, length, vector.lanes)
        if run_step == item and side >= min(4, vector.lanes):
            return cls(dtype, vector, storing, "transpose", 1 << (side.bit_length() - 1))
        if value_step == -item:
            return cls(dtype, vector, storing, "mirror")
        return cls(dtype, vector, storing, "spread" if storing else "single")


def emit(module: Module, spec: Copy) -> Function:
    """`copy(array, buffer, rows, runs, length, row_step, run_step, value_step)`, with the array's steps.

    It returns nonzero if it had to store NaN in an integer, or if it `reports_sign` and loaded a negative pixel.
    """
    fn = module.function("copy", 8)
    array, buffer, rows, runs, length, row_step, run_step, value_step = fn.arguments
    buffer_row, buffer_run = fn.job.buffer_row, fn.job.buffer_run
    item, cell, lanes = spec.dtype.itemsize, spec.vector.scalar.size, spec.vector.lanes
    joined = run_step.equals(length * value_step) & buffer_run.equals(length * cell)
    runs, length = joined.select(1, runs), joined.select(runs * length, length)

    def each_row() -> Iterator[tuple[Value, Value]]:
        for row in fn.range(0, rows):
            yield array + row * row_step, buffer + row * buffer_row

    def each_run() -> Iterator[tuple[Value, Value]]:
        for stored, held in each_row():
            for run in fn.range(0, runs):
                yield stored + run * run_step, held + run * buffer_run

    def read(stored: Value, width: int) -> Value:
        return stored.load(convert.stored_type(spec.dtype, width))

    def decode(bits: Value) -> Value:
        if spec.vector.floating:  # else the buffer holds the pixels as they are stored
            bits = convert.interpret(convert.decode(bits, spec.dtype, spec.vector), spec.reads)
        if spec.reports_sign:
            convert.report_negative(bits)
        return bits

    def encode(number: Value) -> Value:
        convert.report_nan([number], spec.dtype)
        return convert.encode(number, spec.dtype)

    def move(stored: Value, held: Value, width: int, order: range | None = None) -> None:
        values = held.load(spec.vector.times(width)) if spec.storing else decode(read(stored, width))
        values = values.shuffle(order) if order else values
        stored.store(encode(values)) if spec.storing else held.store(values)

    def when(fits: Value) -> Iterator[None]:
        with fn.when(fits):
            yield
            fn.finish()

    if spec.past_cache:
        aligned = ((array | row_step | run_step) & (item - 1)).equals(0)
        for _ in when(value_step.equals(item) & (length * item >= 16 * LINE) & aligned):
            for stored, held in each_run():
                end = stored + length * item
                # The ends, with a line of room, go through the cache: no line should be written both ways.
                start, stop = (stored + (2 * LINE - 1)) & -LINE, (end - LINE) & -LINE
                for low, high in ((stored, start), (stop, end)):
                    (low + row_step * ROWS_AHEAD).prefetch()
                    (high - 1 + row_step * ROWS_AHEAD).prefetch()
                    for at in fn.tiles(high - low, spec.vector.size):
                        move(low + at, held + (low - stored) + at, lanes)
                for at in fn.range(start, stop, spec.vector.size):
                    at.store_past_cache((held + (at - stored)).load(spec.vector))
            fn.fence()
    if spec.path == "dense":
        for width in sorted({lanes, min(4, lanes)}, reverse=True):
            for _ in when(value_step.equals(item) & (length >= width)):
                for stored, held in each_run():
                    ahead = stored + row_step * ROWS_AHEAD
                    for at in fn.tiles(length, width):
                        (ahead + at * item).prefetch()
                        move(stored + at * item, held + at * cell, width)
    elif spec.path == "mirror":
        for _ in when(value_step.equals(-item) & (length >= lanes)):
            for stored, held in each_run():
                for at in fn.tiles(length, lanes):
                    move(stored - (at + (lanes - 1)) * item, held + at * cell, lanes, range(lanes)[::-1])
    elif spec.path == "pick":
        for _ in when(value_step.equals(spec.size * item) & (length > lanes)):
            last = length - 1  # on its own, because whole vectors would read past it
            for stored, held in each_run():
                for at in fn.tiles(last, lanes):
                    wide = read(stored + at * (spec.size * item), spec.size * lanes)
                    (held + at * cell).store(decode(wide.shuffle(range(0, spec.size * lanes, spec.size))))
                move(stored + last * value_step, held + last * cell, 0)
    elif spec.path == "pixels":  # every few pixels of a colour image
        fits = value_step.equals(item) & run_step.equals(spec.size * item) & length.equals(spec.length)
        wanted = [run * spec.size + n for run in range(lanes) for n in range(spec.length)]
        for _ in when(fits & buffer_run.equals(spec.length * cell) & (runs > lanes)):
            last = runs - 1
            for stored, held in each_row():
                for run in fn.tiles(last, lanes):
                    wide = read(stored + run * (spec.size * item), spec.size * lanes)
                    (held + run * (spec.length * cell)).store(decode(wide.shuffle(wanted)))
                move(stored + last * run_step, held + last * buffer_run, spec.length)
    elif spec.path == "weave":
        fits = value_step.equals(spec.size * item) & run_step.equals(item) & runs.equals(spec.size)
        for _ in when(fits & (length >= lanes)):
            for stored, held in each_row():
                for at in fn.tiles(length, lanes):
                    planes = [(held + buffer_run * run + at * cell).load(spec.vector) for run in range(spec.size)]
                    (stored + at * (spec.size * item)).store(shuffles.weave([encode(each) for each in planes]))
    elif spec.path == "transpose":
        side = spec.size
        for _ in when(run_step.equals(item) & (runs >= side) & (length >= side)):
            for stored, held in each_row():
                for run in fn.tiles(runs, side):
                    for at in fn.tiles(length, side):
                        across = _stepping(stored + run * item + at * value_step, value_step, side)
                        along = _stepping(held + run * buffer_run + at * cell, buffer_run, side)
                        if spec.storing:
                            square = [each.load(spec.vector.times(side)) for each in along]
                            for each, values in zip(across, shuffles.transpose(square), strict=True):
                                each.store(encode(values))
                        else:
                            square = [decode(read(each, side)) for each in across]
                            for each, values in zip(along, shuffles.transpose(square), strict=True):
                                each.store(values)
    elif spec.path == "spread":
        width = min(8, lanes)
        for _ in when(length >= width):
            for stored, held in each_run():
                for at in fn.tiles(length, width):
                    bits = encode((held + at * cell).load(spec.vector.times(width)))
                    for lane, each in enumerate(_stepping(stored + at * value_step, value_step, width)):
                        each.store(bits.lane(lane))

    for stored, held in each_run():
        for at in fn.range(0, length):
            move(stored + at * value_step, held + at * cell, 0)
    return fn


def _stepping(address: Value, step: Value, count: int) -> Iterator[Value]:
    for _ in range(count):
        yield address
        address += step
