"""Emits the steps of the large FFT, in which all threads share one tile.

Between the steps the tile lies in strips: a vector of neighbouring frequencies, for each row of each plane.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convlens.cpu.blocking import blocks, transfer
from convlens.cpu.compiler import signs
from convlens.cpu.compiler.ir import INT, Function, Module, Type, Value
from convlens.cpu.fft.butterflies import Extras
from convlens.cpu.fft.planes import Planes

_MARKED = 16  # pixels at a time, which fill whole bytes of marks


class _Band(NamedTuple):
    """A vector's worth of rows of one plane."""

    number: Value
    plane: Value
    row: Value
    rows: Value

    @classmethod
    def each(cls, fn: Function, lanes: int) -> Iterator[_Band]:
        for index in fn.range(fn.args.first, fn.args.last):
            row = index % fn.job.bands * lanes
            yield cls(index, index // fn.job.bands, row, (fn.job.rows - row).min(lanes))

    def marks(self) -> Value:
        job = self.row.fn.job
        return job.marks + self.plane * job.marks_plane + self.row * job.marks_row


class _Emitter:
    def __init__(self, module: Module, vector: Type) -> None:
        self._module, self._vector, self._itemsize, self._point = module, vector, vector.scalar.size, 2 * vector.size
        self._planes, self._zero = Planes(module, vector, Extras(fives=True)), self._emit_zero()
        self._emit_rows_in()
        self._emit_columns()
        self._emit_lines()
        self._emit_rows_out()

    def _number(self, fn: Function, name: str) -> Value:
        """A setting that holds a float's bits, in every lane."""
        return (
            fn.job[name]
            .cast("trunc", self._vector.integers().scalar)
            .cast("bitcast", self._vector.scalar)
            .splat(self._vector.lanes)
        )

    def _strips(self, band: _Band) -> Value:
        job = band.row.fn.job
        return job.strips + band.plane * job.plane + band.row * self._point

    def _each_vector(self, fn: Function, first: Value) -> Iterator[Value]:
        """The places that hold `job.columns` columns from the `first` on, in each of the function's rows."""
        (corner, rows), pitch, size = fn.args, fn.job.row, self._vector.size
        start, stop = first * self._itemsize & -size, (first + fn.job.columns) * self._itemsize
        for row in fn.range(corner, corner + rows * pitch, pitch):
            yield from fn.range(row + start, row + stop, size)

    def _emit_zero(self) -> Function:
        fn = self._module.function("zero", "start stop")
        for at in fn.range(fn.args.start, fn.args.stop, self._vector.size):
            at.store(fn.value(0, self._vector))
        return fn

    def _emit_survey(self) -> Function:
        """Marks each pixel of at least `job.floor`, and returns the largest of the others. Both are a float's bits."""
        fn = self._module.function("survey", "pixels rows marks")
        job, (pixels, rows, marks), words = fn.job, fn.args, self._vector.integers().times(_MARKED)
        floor, largest = job.floor.cast("trunc", words.scalar).splat(_MARKED), fn.variable(0, words)
        start, stop = job.first_column // _MARKED, (job.first_column + job.columns + (_MARKED - 1)) // _MARKED
        for y in fn.range(0, rows):
            row, line = pixels + y * job.row, marks + y * job.marks_row
            for x in fn.range(start, stop):
                sizes = (row + x * words.size).load(words) & ((1 << (words.bits - 1)) - 1)
                (line + x * (_MARKED // 8)).store((marked := sizes >= floor).cast("bitcast", Type(False, _MARKED)))
                largest.value = largest.value.intrinsic("smax", marked.select(0, sizes))
        fn.result.value = largest.value.reduce("smax").cast("zext", INT)
        return fn

    def _emit_select(self) -> Function:
        """Keeps the level's pixels, and scales them. It returns nonzero if one is negative."""
        fn = self._module.function("select", "pixels rows")
        faintest, ceiling, scale = (self._number(fn, name) for name in ("faintest", "ceiling", "scale"))
        lowest = signs.Lowest(fn, self._vector)
        for place in self._each_vector(fn, fn.job.first_column):
            size = (pixels := place.load(self._vector)).intrinsic("fabs")
            lowest.add([kept := ((size >= faintest) & (size <= ceiling)).select(pixels, 0)])
            place.store(kept * scale)
        fn.result.value = lowest.negative()
        return fn

    def _emit_rows_in(self) -> None:
        """Loads bands of rows. With `job.marks` it surveys them, and with `job.strips` it transforms them across."""
        survey, select = self._emit_survey(), self._emit_select()
        fn = blocks.task(self._module, "rows_in")
        job, scratch, itemsize = fn.job, fn.args.scratch, self._itemsize
        start, stop = job.first_column * itemsize, (job.first_column + job.columns) * itemsize
        for band in _Band.each(fn, self._vector.lanes):
            for row in fn.range(scratch, scratch + band.rows * job.row, job.row):
                fn.call(self._zero, row, row + start)
                fn.call(self._zero, row + (stop & -self._vector.size), row + 2 * self._planes.imag(fn))
            image = fn.frame.source + band.plane * fn.frame.source_channel
            transfer.call(job.load, image, scratch + start, job.top + band.row, band.rows, job.left, job.columns, 1)
            with fn.when(job.marks.differs(0)):
                (job.largest + 8 * band.number).store(fn.call(survey, scratch, band.rows, band.marks()))
            with fn.when(job.strips.differs(0)):
                fn.result.value |= fn.call(select, scratch, band.rows)
                self._planes.to_band(fn, scratch, scratch + job.band)
                self._planes.turn_band(fn, scratch + job.band, self._strips(band))

    def _emit_columns(self) -> None:
        """Transforms each strip of each plane of a volume down, or back, in place."""
        fn = blocks.task(self._module, "columns")
        job, point = fn.job, self._point
        for index in fn.range(fn.args.first, fn.args.last):
            line = job.strips + index // job.planes * job.strip + index % job.planes * job.plane
            with fn.when(job.rows > 0):
                fn.call(self._zero, line, line + job.first_row * point)
                fn.call(self._zero, line + (job.first_row + job.rows) * point, line + job.height * point)
                self._planes.transform_line(fn, line, job.down)
            with fn.when(job.rows.equals(0)):
                self._planes.transform_line(fn, line, job.down, backward=True)

    def _emit_move(self) -> Function:
        fn = self._module.function("move", "source source_step target target_step count")
        source, source_step, target, target_step, count = fn.args
        for n in fn.range(0, count):
            place = source + n * source_step
            for part in (0, 1):  # through a volume, the next line but one starts here
                (place + (2 * self._point + part * self._vector.size)).prefetch(2)
            self._planes.write(target + n * target_step, self._planes.read(place))
        return fn

    def _emit_lines(self) -> None:
        """Along the last axis: transforms pixels and kernel, sums their products over the channels, and goes back."""
        planes, point, move = self._planes, self._point, self._emit_move()
        multiply = self._module.function("multiply", "sums pixels kernel add")
        sums, pixels, kernel, adds = multiply.args
        for add in multiply.cases(adds, (0, 1)):
            for at in multiply.range(0, multiply.job.length * point, point):
                planes.correlate_point(sums + at, pixels + at, kernel + at, bool(add))

        fn = blocks.task(self._module, "lines")
        job, pixels = fn.job, fn.args.scratch
        kernel, sums = pixels + job.kernel_line, pixels + job.sums_line

        def forward(line: Value, source: Value, first: Value, count: Value) -> None:
            fn.call(self._zero, line, line + first * point)
            fn.call(move, source, job.step, line + first * point, point, count)
            fn.call(self._zero, line + (first + count) * point, line + job.length * point)
            planes.transform_line(fn, line, job.along)

        for index in fn.range(fn.args.first, fn.args.last):
            strip, start = index // job.runs, index % job.runs * job.run
            for at in fn.range(start * point, (start + job.run).min(job.lines) * point, point):
                for channel in fn.range(0, job.channels):
                    forward(pixels, job.strips + strip * job.strip + channel * job.plane + at, job.first, job.cells)
                    weights = job.kernel + strip * job.kernel_strip + channel * job.kernel_plane + at
                    forward(kernel, weights, fn.value(0), job.taps)
                    fn.call(multiply, sums, pixels, kernel, channel.min(1))
                planes.transform_line(fn, sums, job.along, backward=True)
                fn.call(move, sums, point, job.sums + strip * job.sums_strip + at, job.step, job.outputs)

    def _emit_finish(self) -> Function:
        """Gives sums their scale, floor and bias. With no `job.strips`, each sum is `job.blank`."""
        fn = self._module.function("finish", "sums rows")
        scale, again, least, bias, blank = (
            self._number(fn, name) for name in ("scale", "scale_again", "least", "bias", "blank")
        )
        is_blank = fn.job.strips.equals(0).splat(self._vector.lanes)
        for place in self._each_vector(fn, fn.value(0)):
            place.store(is_blank.select(blank, place.load(self._vector).at_least(least) * scale * again) + bias)
        return fn

    def _emit_find(self) -> Function:
        """The first column from `start` on whose mark differs from `flip`'s bits, or else the end of the row."""
        fn = self._module.function("find", "marks start flip")
        marks, start, flip = fn.args
        x = fn.variable(start)
        with fn.repeat_while(lambda: x.value < fn.job.columns):
            word = (marks + (x.value >> 6) * 8).load()
            bits = flip.equals(0).select(word, ~word) >> (x.value & 63)
            with fn.when(bits.differs(0)):
                skipped = fn.declared("llvm.cttz.i64", INT, bits, fn.value(1, Type(False, 1)))
                fn.result.value = (x.value + skipped).min(fn.job.columns)
                fn.finish()
            x.value = (x.value | 63) + 1
        fn.result.value = fn.job.columns
        return fn

    def _emit_rows_out(self) -> None:
        """Transforms bands of rows back, and stores them; with `job.marks`, only the outputs that are marked."""
        finish, find = self._emit_finish(), self._emit_find()
        fn = blocks.task(self._module, "rows_out")
        job, frame, scratch = fn.job, fn.frame, fn.args.scratch
        for band in _Band.each(fn, self._vector.lanes):
            target = frame.target + band.plane * frame.target_image + band.row * frame.target_row
            marked_rows = job.marks.equals(0).select(0, band.rows)
            nearest = fn.variable(job.marks.equals(0).select(0, job.columns))
            for y in fn.range(0, marked_rows):
                nearest.value = nearest.value.min(fn.call(find, band.marks() + y * job.marks_row, 0, 0))
            with fn.when(nearest.value < job.columns):
                with fn.when(job.strips.differs(0)):
                    self._planes.turn_band(fn, scratch + job.band, self._strips(band), backward=True)
                    self._planes.from_band(fn, scratch + job.band, scratch)
                fn.call(finish, scratch, band.rows)
                with fn.when(job.marks.equals(0)):
                    fn.result.value |= transfer.call(job.store, target, scratch, band.rows, job.columns, 1)
                for y in fn.range(0, marked_rows):
                    marks = band.marks() + y * job.marks_row
                    x = fn.variable(fn.call(find, marks, 0, 0))
                    with fn.repeat_while(lambda: x.value < job.columns):
                        stop, held = fn.call(find, marks, x.value, 1), scratch + y * job.row + x.value * self._itemsize
                        place = target + y * frame.target_row + x.value * frame.target_column
                        fn.result.value |= transfer.call(job.store, place, held, 1, stop - x.value, 1)
                        x.value = fn.call(find, marks, stop, 0)


def emit(vector: Type) -> Module:
    module = Module()
    _Emitter(module, vector)
    return module
