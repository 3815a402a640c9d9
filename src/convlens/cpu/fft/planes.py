"""Emits 2-D transforms of a plane, which holds one real tile.

A row is twice `job.width` real values, and padding to `job.row` bytes. Its halves are taken for the real and imaginary
parts of complex points. A spectrum is kept in bands: a vector's worth of rows, turned so that the transform runs across
vectors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from convlens.cpu.compiler import shuffles
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value
from convlens.cpu.fft import butterflies, lookahead
from convlens.cpu.fft.butterflies import Complex, Extras


class Planes:
    def __init__(self, module: Module, vector: Type, extras: Extras) -> None:
        """If it `looks_ahead`, a function that transforms needs its `scratch`, with both queues started."""
        self._vector, self._itemsize, self._extras = vector, vector.scalar.size, extras
        self._transforms = [butterflies.emit(module, vector, backward, extras) for backward in (False, True)]
        self._transpose = self._emit_transpose(module)
        if extras.looks_ahead:
            self._start_queue = lookahead.emit_start(module)

    def look_ahead(self, fn: Function, backward: bool, box: Sequence[Operand] = (0,) * 4, pace: Operand = 0) -> None:
        """The transforms of that direction now prefetch a `box`: an address, a step between rows, bytes, and rows."""
        fn.call(self._start_queue, lookahead.queue_of(fn.args.scratch, backward), *box, pace)

    def _emit_transpose(self, module: Module) -> Function:
        """Transposes a row of squares; each side is (address, step in a square, between squares, to `imag`)."""
        fn = module.function(
            "transpose", "source source_step source_next source_imag target target_step target_next target_imag"
        )
        source, source_step, source_next, source_imag, target, target_step, target_next, target_imag = fn.args
        lanes = self._vector.lanes
        for square in fn.range(0, fn.job.width // lanes):
            for part in fn.range(0, 2):
                read = (source + square * source_next + part * source_imag).opaque()
                write = (target + square * target_next + part * target_imag).opaque()
                rows = []
                for _ in range(lanes):
                    rows.append(read.load(self._vector))
                    read = (read + source_step).opaque()
                for column in shuffles.transpose(rows):
                    write.store(column)
                    write = (write + target_step).opaque()
        return fn

    def imag(self, fn: Function) -> Value:
        return fn.job.width * self._itemsize

    def each_column(self, fn: Function, columns: Value) -> Iterator[Value]:
        """The offset of each complex vector that has, in one half or the other, some of the first `columns` columns."""
        return fn.range(0, columns.min(fn.job.width) * self._itemsize, self._vector.size)

    def each_band(self, fn: Function, plane: Value) -> Iterator[tuple[Value, Value]]:
        """Each band's rows in the plane, and its offset in a spectrum."""
        for y in fn.range(0, fn.job.height, self._vector.lanes):
            yield plane + y * fn.job.row, y * fn.job.width * (2 * self._itemsize)

    def _transform(self, fn: Function, backward: bool, *operands: Operand, factors: Sequence[Operand] = (0, 0)) -> None:
        queue = [lookahead.queue_of(fn.args.scratch, backward)] if self._extras.looks_ahead else []
        fn.call(
            self._transforms[backward], *operands, *queue, *(factors if backward and self._extras.multiplies else ())
        )

    def transform_column(self, fn: Function, column: Value, backward: bool = False) -> None:
        self._transform(fn, backward, column, fn.job.row, self.imag(fn), fn.job.down)

    def transform_through(self, fn: Function, point: Value, backward: bool = False) -> None:
        """Along the depth of a volume: the same point of one band of each plane, `job.band_pitch` bytes apart."""
        self._transform(fn, backward, point, fn.job.band_pitch, self._vector.size, fn.job.through)

    def transform_line(self, fn: Function, line: Value, table: Value, backward: bool = False) -> None:
        """Of points that follow each other, as in a band."""
        self._transform(fn, backward, line, 2 * self._vector.size, self._vector.size, table)

    def turn_band(self, fn: Function, band: Value, strips: Value, backward: bool = False) -> None:
        """Turns each square of a band into points of one strip, `job.strip` bytes past the last; or back."""
        size = self._vector.size
        sides = self._sides(fn, band, band)[1], [strips, 2 * size, fn.job.strip, size]
        fn.call(self._transpose, *sides[backward], *sides[not backward])

    def _sides(self, fn: Function, rows: Value, band: Value) -> tuple[list[Value | int], list[Value | int]]:
        size = self._vector.size
        return [rows, fn.job.row, size, self.imag(fn)], [band, 2 * size, 2 * size * self._vector.lanes, size]

    def to_band(self, fn: Function, rows: Value, band: Value) -> None:
        plane_side, band_side = self._sides(fn, rows, band)
        fn.call(self._transpose, *plane_side, *band_side)
        self.transform_line(fn, band, fn.job.across)

    def from_band(self, fn: Function, band: Value, rows: Value, factors: Sequence[Operand] = (0, 0)) -> None:
        """With `factors`, the bands of pixels and of a kernel, it starts from their product."""
        plane_side, band_side = self._sides(fn, rows, band)
        self._transform(fn, True, band, 2 * self._vector.size, self._vector.size, fn.job.across, factors=factors)
        fn.call(self._transpose, *band_side, *plane_side)

    def correlate(self, fn: Function, band: Value, pixels: Value, kernel: Value, add: bool) -> None:
        """Set `band` to, or `add` to it, the pixels' spectrum times the conjugate of the kernel's."""
        for at in self.each_point(fn):
            self.correlate_point(band + at, pixels + at, kernel + at, add)

    def each_point(self, fn: Function) -> Iterator[Value]:
        """The offset of each complex vector in a band."""
        return fn.range(0, fn.job.width * (2 * self._vector.size), 2 * self._vector.size)

    def correlate_point(self, point: Value, pixels: Value, kernel: Value, add: bool = False) -> None:
        weight = self.read(kernel)
        product = self.read(pixels).times(Complex(weight.real, -weight.imag))
        self.write(point, product.plus(self.read(point)) if add else product)

    def read(self, point: Value) -> Complex:
        return Complex(point.load(self._vector), (point + self._vector.size).load(self._vector))

    def write(self, point: Value, value: Complex) -> None:
        point.store(value.real)
        (point + self._vector.size).store(value.imag)
