"""Emits what every FFT task does to one plane on its way in and out.

An FFT's rounding error follows the largest pixel of its tile. A tile whose windows differ too much in size
is therefore done in levels: each leaves out the pixels above its ceiling, and supplies only the outputs
whose window's largest pixel is near that ceiling. Windows with NaN or infinity, or only zeros, need none.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler import epilogue, signs
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.fft.magnitudes import Magnitudes
from convlens.cpu.fft.planes import Planes

# Between these powers of two, a tile needs no scaling against overflow or underflow.
_MODERATE = 50


def each_vector(fn: Function, vector: Type, rows: Value, at: Value) -> Iterator[tuple[Value, Value]]:
    """Down a column of complex vectors: each part's offset in a plane, and among the keys."""
    row, half = fn.job.row, fn.job.width * vector.scalar.size
    for y in fn.range(0, rows):
        for x in (at, at + half):
            yield y * row + x, y * half + (x >> 1)


def is_one_level(sizes: Magnitudes, top: Value, low: Value) -> Value:
    """Whether a tile can be done as it is, given its largest key and a lower bound on its windows' largest."""
    even = low >= (top - sizes.reach).max(sizes.key_of_power(-_MODERATE))
    return top.equals(0) | (even & (top < sizes.key_of_power(_MODERATE)))


def emit_clear(module: Module, vector: Type) -> Function:
    """Zeroes all but that corner of the tile, and up to a vector inside it."""
    fn = module.function("clear", "plane rows columns")
    plane, rows, columns = fn.args
    itemsize, row = vector.scalar.size, fn.job.row
    width, inner = fn.job.width * (2 * itemsize), columns // vector.lanes * vector.size
    for y in fn.range(0, fn.job.height):
        for at in fn.range((y < rows).select(inner, 0), width, vector.size):
            (plane + y * row + at).store(fn.value(0, vector))
    return fn


def emit_load_weights(module: Module, vector: Type, planes: Planes, clear: Function) -> Function:
    """Transforms a plane of weights down its columns. It also carries the backward transform's 1 / `points`."""
    fn = module.function("load_weights", "scratch kernel scale points")
    job, (plane, kernel, address, count) = fn.job, fn.args
    scale, points = address.broadcast(vector), count.cast("sitofp", vector.scalar).splat(vector.lanes)
    fn.call(clear, plane, 0, 0)
    for y in fn.range(0, job.piece_rows):
        for at in fn.range(0, job.piece_columns * vector.scalar.size, vector.size):
            (plane + y * job.row + at).store((kernel + y * job.kernel_row + at).load(vector) / scale / points)
    for at in planes.each_column(fn, job.piece_columns):
        planes.transform_column(fn, plane + at)
    return fn


def emit_start(module: Module, vector: Type, planes: Planes, sizes: Magnitudes) -> Function:
    """Readies a plane of results for a piece's levels: zero if it is the `first`, and NaN for spoiled windows."""
    fn = module.function("start", "kept keys rows columns first")
    kept, keys, rows, columns, first = fn.args
    spoiled, fresh = (fn.value(sizes.infinite), fn.value(sizes.infinite + sizes.octave)), first.differs(0)
    for at in planes.each_column(fn, columns):
        for offset, key in each_vector(fn, vector, rows, at):
            start = fresh.select(0, (kept + offset).load(vector))
            (kept + offset).store(sizes.between(keys + key, *spoiled).select(math.nan, start))
    return fn


def store(plane: Value, rows: Value, columns: Value, target: Value) -> None:
    plane.fn.result.value |= transfer.call(plane.fn.job.store, target, plane, rows, columns, 1)


class Level:
    """One level of a tile, or the whole tile if `ceiling` is 0. All planes go `forward` before any goes `backward`."""

    def __init__(self, vector: Type, planes: Planes, sizes: Magnitudes, ceiling: Value) -> None:
        self._fn = fn = ceiling.fn
        self._vector, self._planes, self._sizes, self._ceiling = vector, planes, sizes, ceiling
        self.is_partial, (self._shrink, self._restore) = ceiling > 0, sizes.scales(ceiling)
        self._mass, self.lowest = fn.variable(0, vector), signs.Lowest(fn, vector)

    def forward(self, plane: Value) -> None:
        """Transforms the level's pixels down the columns."""
        fn, vector = self._fn, self._vector
        for at in self._planes.each_column(fn, fn.job.width):
            with fn.when(self.is_partial):
                for offset, _ in each_vector(fn, vector, fn.job.height, at):
                    taken = self._sizes.in_level(plane + offset, self._ceiling)
                    pixels = taken.select((plane + offset).load(vector), 0) * self._shrink
                    (plane + offset).store(pixels)
                    self.lowest.add([pixels])
                    self._mass.value += pixels.intrinsic("fabs")
            self._planes.transform_column(fn, plane + at)

    def floor(self, share: Value) -> Value:
        """The lowest key that it serves. At `share` is the largest share that a weight has of its filter's sum|w|."""
        # Rounding errors follow the largest output, which in a sparse tile is far below what the ceiling allows.
        largest = self._mass.value.total() * share.load(self._vector.scalar) * self._restore.lane(0)
        return self._sizes.floor(self._ceiling, largest)

    def backward(
        self,
        plane: Value,
        size: tuple[Value, Value],
        finish: Value,
        clamps: Value,
        kept: Value,
        keys: Value,
        floor: Value,
    ) -> None:
        """Transforms the columns back. A partial level adds its outputs to `kept`. At `finish` are scale and bias."""
        fn, vector, (rows, columns) = self._fn, self._vector, size
        scale, bias = ((finish + n * vector.scalar.size).broadcast(vector) for n in (0, 1))
        for at in self._planes.each_column(fn, columns):
            self._planes.transform_column(fn, plane + at, backward=True)
            with fn.when(clamps):
                for offset, _ in each_vector(fn, vector, rows, at):
                    (plane + offset).store((plane + offset).load(vector).at_least(0))
            with fn.when(~self.is_partial & (scale.lane(0).differs(1) | bias.lane(0).differs(0))):
                for offset, _ in each_vector(fn, vector, rows, at):
                    epilogue.store([(plane + offset).load(vector)], [plane + offset], [bias], scale=scale)
            with fn.when(self.is_partial):
                factor = scale * self._restore
                for offset, key in each_vector(fn, vector, rows, at):
                    supplied = self._sizes.between(keys + key, floor, self._ceiling)
                    values = supplied.select((plane + offset).load(vector) * factor, 0)
                    (kept + offset).store((kept + offset).load(vector) + values)
