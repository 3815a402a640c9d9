"""Emits the copy of a box of values between a user's array, of any type and strides, and a thread's buffer.

A box is rows of runs. A run is contiguous in the buffer: a row's pixels, or a pixel's channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from convlens.cpu.compiler import convert, shuffles
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.planning.tuning import CACHE_LINE, COPY_PREFETCH_ROWS
from convlens.plan.problem import DType

# Past this many values from one to the next, a run is not worth picking out of whole vectors.
WIDEST_PICK = 8


class Copy(NamedTuple):
    """What a copy is specialised to. A box that its fast `path` does not fit goes value by value."""

    dtype: DType
    vector: Type
    storing: bool
    path: str
    size: int = 0
    length: int = 0
    reads: str = "pixels"
    nontemporal: bool = False  # whole cache lines of a dense run are stored without being fetched first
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
                return cls(dtype, vector, storing, "interleave", step)
        if not storing and run_step == item and 1 < length < 4:
            return cls(dtype, vector, storing, "planes", length)
        side = min(runs, length, vector.lanes)
        if run_step == item and side >= min(4, vector.lanes):
            return cls(dtype, vector, storing, "transpose", 1 << (side.bit_length() - 1))
        if value_step == -item:
            return cls(dtype, vector, storing, "mirror")
        return cls(dtype, vector, storing, "scatter" if storing else "single")


def emit(module: Module, spec: Copy) -> Function:
    """It returns nonzero for NaN in an integer, or if it `reports_sign` for a negative pixel."""
    fn = module.function("copy", "array buffer rows runs length row_step run_step value_step")
    box = _Box(fn, spec)
    if spec.nontemporal:
        box.nontemporal()
    if spec.path != "single":
        getattr(box, spec.path)()
    box.single()
    return fn


class _Box:
    """Each path is a method, which emits a loop that copies the box and returns, if the box fits that path."""

    def __init__(self, fn: Function, spec: Copy) -> None:
        self._fn, self._spec, args = fn, spec, fn.args
        self._item, self._held_item, self._lanes = spec.dtype.itemsize, spec.vector.scalar.size, spec.vector.lanes
        self._run_step, self._value_step, self._buffer_run = args.run_step, args.value_step, fn.job.buffer_run
        self._buffer_row = fn.job.buffer_row
        # Runs that follow each other on both sides are one run.
        joined = args.run_step.equals(args.length * args.value_step) & self._buffer_run.equals(
            args.length * self._held_item
        )
        self._runs, self._length = joined.select(1, args.runs), joined.select(args.runs * args.length, args.length)

    def single(self) -> None:
        """Any box, value by value."""
        for stored, held in self._each_run():
            for at in self._fn.range(0, self._length):
                self._move(stored + at * self._value_step, held + at * self._held_item, 0)

    def dense(self) -> None:
        for width in sorted({self._lanes, min(4, self._lanes)}, reverse=True):
            with self._path(self._value_step.equals(self._item) & (self._length >= width)):
                for stored, held in self._each_run():
                    ahead = stored + self._fn.args.row_step * COPY_PREFETCH_ROWS
                    for at in self._fn.tiles(self._length, width):
                        (ahead + at * self._item).prefetch()
                        self._move(stored + at * self._item, held + at * self._held_item, width)

    def nontemporal(self) -> None:
        """Long dense runs, whose whole cache lines are stored without being fetched first."""
        fn, vector, item, ahead = self._fn, self._spec.vector, self._item, self._fn.args.row_step * COPY_PREFETCH_ROWS
        aligned = ((fn.args.array | fn.args.row_step | self._run_step) & (item - 1)).equals(0)
        with self._path(self._value_step.equals(item) & (self._length * item >= 16 * CACHE_LINE) & aligned):
            for stored, held in self._each_run():
                end = stored + self._length * item
                # The ends, with a line of room, go through the cache: no line should be written both ways.
                start, stop = (stored + (2 * CACHE_LINE - 1)) & -CACHE_LINE, (end - CACHE_LINE) & -CACHE_LINE
                for low, high in ((stored, start), (stop, end)):
                    (low + ahead).prefetch()
                    (high - 1 + ahead).prefetch()
                    for at in fn.tiles(high - low, vector.size):
                        self._move(low + at, held + (low - stored) + at, self._lanes)
                for at in fn.range(start, stop, vector.size):
                    at.store_past_cache((held + (at - stored)).load(vector))
            fn.fence()

    def mirror(self) -> None:
        """Runs that go backwards."""
        lanes = self._lanes
        with self._path(self._value_step.equals(-self._item) & (self._length >= lanes)):
            for stored, held in self._each_run():
                for at in self._fn.tiles(self._length, lanes):
                    self._move(
                        stored - (at + (lanes - 1)) * self._item, held + at * self._held_item, lanes, range(lanes)[::-1]
                    )

    def pick(self) -> None:
        """Loads every `size`-th value."""
        size, lanes = self._spec.size, self._lanes
        with self._path(self._value_step.equals(size * self._item) & (self._length > lanes)):
            last = self._length - 1  # on its own, because whole vectors would read past it
            for stored, held in self._each_run():
                for at in self._fn.tiles(last, lanes):
                    wide = self._read(stored + at * (size * self._item), size * lanes)
                    (held + at * self._held_item).store(self._decode(wide.shuffle(range(0, size * lanes, size))))
                self._move(stored + last * self._value_step, held + last * self._held_item, 0)

    def pixels(self) -> None:
        """Loads every few pixels of a colour image, which lie `size` values apart."""
        size, length, lanes = self._spec.size, self._spec.length, self._lanes
        fits = (
            self._value_step.equals(self._item) & self._run_step.equals(size * self._item) & self._length.equals(length)
        )
        wanted = [run * size + n for run in range(lanes) for n in range(length)]
        with self._path(fits & self._buffer_run.equals(length * self._held_item) & (self._runs > lanes)):
            last = self._runs - 1
            for stored, held in self._each_row():
                for run in self._fn.tiles(last, lanes):
                    wide = self._read(stored + run * (size * self._item), size * lanes)
                    (held + run * (length * self._held_item)).store(self._decode(wide.shuffle(wanted)))
                self._move(stored + last * self._run_step, held + last * self._buffer_run, length)

    def interleave(self) -> None:
        """Stores `size` planes as one row of pixels."""
        size, item = self._spec.size, self._item
        fits = self._value_step.equals(size * item) & self._run_step.equals(item) & self._runs.equals(size)
        with self._path(fits & (self._length >= self._lanes)):
            for stored, held in self._each_row():
                for at in self._fn.tiles(self._length, self._lanes):
                    planes = (held + at * self._held_item).stepping(self._buffer_run, size)
                    encoded = [self._encode(plane.load(self._spec.vector)) for plane in planes]
                    (stored + at * (size * item)).store(shuffles.interleave(encoded))

    def planes(self) -> None:
        """Loads `size` planes as one row of pixels."""
        size, item, pixel = self._spec.size, self._item, self._spec.size * self._held_item
        fits = self._run_step.equals(item) & self._length.equals(size) & self._buffer_run.equals(pixel)
        with self._path(fits & (self._runs >= self._lanes)):
            for stored, held in self._each_row():
                for run in self._fn.tiles(self._runs, self._lanes):
                    planes = (stored + run * item).stepping(self._value_step, size)
                    decoded = [self._decode(self._read(plane, self._lanes)) for plane in planes]
                    (held + run * pixel).store(shuffles.interleave(decoded))

    def transpose(self) -> None:
        """Squares of `size` values, where the array's runs lie side by side."""
        side, fn = self._spec.size, self._fn
        with self._path(self._run_step.equals(self._item) & (self._runs >= side) & (self._length >= side)):
            for stored, held in self._each_row():
                for run in fn.tiles(self._runs, side):
                    for at in fn.tiles(self._length, side):
                        in_array = (stored + run * self._item + at * self._value_step).stepping(self._value_step, side)
                        in_buffer = (held + run * self._buffer_run + at * self._held_item).stepping(
                            self._buffer_run, side
                        )
                        self._move_square(in_array, in_buffer, side)
                        # A square touches too many streams for the CPU to follow.
                        ahead = stored + fn.args.row_step + (run + side - 1) * self._item + at * self._value_step
                        for line in ahead.stepping(self._value_step, side):
                            line.prefetch(level=2)

    def scatter(self) -> None:
        """Stores values that lie far apart, converting several at once."""
        width = min(8, self._lanes)
        with self._path(self._length >= width):
            for stored, held in self._each_run():
                for at in self._fn.tiles(self._length, width):
                    bits = self._encode((held + at * self._held_item).load(self._spec.vector.times(width)))
                    for lane, each in enumerate((stored + at * self._value_step).stepping(self._value_step, width)):
                        each.store(bits.lane(lane))

    @contextmanager
    def _path(self, fits: Value) -> Iterator[None]:
        with self._fn.when(fits):
            yield
            self._fn.finish()

    def _each_row(self) -> Iterator[tuple[Value, Value]]:
        args = self._fn.args
        for row in self._fn.range(0, args.rows):
            yield args.array + row * args.row_step, args.buffer + row * self._buffer_row

    def _each_run(self) -> Iterator[tuple[Value, Value]]:
        for stored, held in self._each_row():
            for run in self._fn.range(0, self._runs):
                yield stored + run * self._run_step, held + run * self._buffer_run

    def _read(self, stored: Value, width: int) -> Value:
        return stored.load(convert.stored_type(self._spec.dtype, width))

    def _decode(self, bits: Value) -> Value:
        spec = self._spec
        if spec.vector.floating:  # else the buffer holds the pixels as they are stored
            bits = convert.interpret(convert.decode(bits, spec.dtype, spec.vector), spec.reads)
        if spec.reports_sign:
            convert.report_negative(bits)
        return bits

    def _encode(self, number: Value) -> Value:
        convert.report_nan([number], self._spec.dtype)
        return convert.encode(number, self._spec.dtype)

    def _move(self, stored: Value, held: Value, width: int, order: range | None = None) -> None:
        if self._spec.storing:
            values = held.load(self._spec.vector.times(width))
            stored.store(self._encode(values.shuffle(order) if order else values))
        else:
            values = self._decode(self._read(stored, width))
            held.store(values.shuffle(order) if order else values)

    def _move_square(self, in_array: Iterator[Value], in_buffer: Iterator[Value], side: int) -> None:
        if self._spec.storing:
            square = [each.load(self._spec.vector.times(side)) for each in in_buffer]
            for each, values in zip(in_array, shuffles.transpose(square), strict=True):
                each.store(self._encode(values))
        else:
            square = [self._decode(self._read(each, side)) for each in in_array]
            for each, values in zip(in_buffer, shuffles.transpose(square), strict=True):
                each.store(values)
