"""Emits the task of the FFT over three axes: one block of outputs, as one tile, for one kernel.

Each plane is transformed down its columns. Then one band of every plane at a time goes across its rows and through
the planes, meets the kernel's spectrum, and comes back. It works in `levels`, as the task for one plane does.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convlens.cpu.blocking import blocks, transfer
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.fft import levels
from convlens.cpu.fft.butterflies import Complex, Extras
from convlens.cpu.fft.magnitudes import Magnitudes
from convlens.cpu.fft.planes import Planes
from convlens.cpu.fft.tile_task import Piece

_WINDOW = "scratch index number"  # a block, and a piece of the kernel


class _Window(NamedTuple):
    """A block's outputs, and the pixels that a piece of the kernel meets."""

    block: blocks.Block
    piece: Piece
    planes: Value
    rows: Value
    columns: Value

    @classmethod
    def of(cls, fn: Function) -> _Window:
        block = blocks.block_at(fn.args.index)
        sizes = block.images.size, block.rows.size, block.columns.size
        return cls(block, Piece.numbered(fn.args.number), *sizes)

    @property
    def depth(self) -> Value:
        return self.planes + self.piece.channels - 1

    @property
    def height(self) -> Value:
        return self.rows + self.piece.rows - 1

    @property
    def width(self) -> Value:
        return self.columns + self.piece.columns - 1

    def target(self, plane: Value) -> Value:
        return blocks.target_of(plane.fn, self.block) + plane * plane.fn.frame.target_image


class _Emitter:
    def __init__(self, module: Module, vector: Type) -> None:
        self._module, self._vector, self._itemsize = module, vector, vector.scalar.size
        self._planes, self._sizes = Planes(module, vector, Extras()), Magnitudes(module, vector)
        self._clear = levels.emit_clear(module, vector)
        self._load = self._emit_load()
        self._emit_spectra()
        self._emit_task()

    def _each_stack(self, fn: Function, scratch: Value, depth: Value, spectrum: Value) -> Iterator[tuple[Value, Value]]:
        """Transforms one band of `depth` planes at a time across. Yields its rows, and its part of the spectrum."""
        job, planes, zero = fn.job, self._planes, fn.value(0, self._vector)
        for rows, offset in planes.each_band(fn, scratch):
            bands = scratch + job.bands
            for plane in fn.range(0, depth):
                planes.to_band(fn, rows + plane * job.plane, bands + plane * job.band_pitch)
            for plane in fn.range(depth, job.depth):
                for at in planes.each_point(fn):
                    planes.write(bands + plane * job.band_pitch + at, Complex(zero, zero))
            yield rows, spectrum + offset * job.depth

    def _each_point(self, fn: Function, stack: Value, spectrum: Value) -> Iterator[tuple[Value, Value]]:
        """Transforms a stack through the planes, and yields each point with its place in the spectrum."""
        self._planes.transform_through(fn, stack)
        for plane in fn.range(0, fn.job.depth):
            yield stack + plane * fn.job.band_pitch, spectrum + plane * (2 * self._vector.size)

    def _emit_spectra(self) -> None:
        """The task that turns each piece of the kernel into its spectrum."""
        load, planes = levels.emit_load_weights(self._module, self._vector, self._planes, self._clear), self._planes
        fn = blocks.task(self._module, "spectra", hot=True)
        job, weights, (scratch, first, last) = fn.job, fn.frame.weights, fn.args
        for number in fn.range(first, last):
            for plane in fn.range(0, job.piece_channels):
                kernel = weights + job.kernels + (number * job.piece_channels + plane) * job.kernel_bytes
                points = job.depth * job.height * job.width
                fn.call(load, scratch + plane * job.plane, kernel + self._vector.size, weights + job.numbers, points)
            for _, spectrum in self._each_stack(fn, scratch, job.piece_channels, weights + number * job.spectrum):
                for at in planes.each_point(fn):
                    for point, place in self._each_point(fn, scratch + job.bands + at, spectrum + at * job.depth):
                        planes.write(place, planes.read(point))

    def _emit_load(self) -> Function:
        """Loads one plane of the window into `scratch`. It returns nonzero if a pixel is negative."""
        fn = self._module.function("load", f"{_WINDOW} plane", hot=False)
        window, frame, tile = _Window.of(fn), fn.frame, fn.args.scratch
        block, piece = window.block, window.piece
        cell = block.images.start + piece.channel + fn.args.plane
        image = cell.min(frame.all_images - 1)
        listed = frame.source + image * frame.source_image + (cell - image) * frame.source_channel
        fn.call(self._clear, tile, window.height, window.width)
        box = block.rows.start + piece.row, window.height, block.columns.start + piece.column, window.width, 1
        fn.result.value = transfer.call(fn.job.load, listed, tile, *box)
        return fn

    def _emit_level(self) -> Function:
        """With a `ceiling`, it adds that level to the results and returns its floor.

        Without, it stores the whole block, or returns -1 if the block needs levels.
        """
        fn = self._module.function("level", f"{_WINDOW} ceiling")
        job, (scratch, index, number, ceiling), window = fn.job, fn.args, _Window.of(fn)
        planes, sizes, itemsize, piece = self._planes, self._sizes, self._itemsize, window.piece
        level, keys, keys_row = (
            levels.Level(self._vector, planes, sizes, ceiling),
            scratch + job.keys,
            job.width * itemsize,
        )
        # Every window holds one whole band of half its height, so such bands bound it from below.
        together = (piece.rows + 1) >> 1
        count, top, negative = (window.height + together - 1) // together, fn.variable(0), fn.variable(0)
        for plane in fn.range(0, window.depth):
            tile = scratch + plane * job.plane
            negative.value |= fn.call(self._load, tile, index, number, plane)
            with fn.when(~level.is_partial):
                own = keys + plane * count * keys_row
                top.value = top.value.max(fn.call(sizes.measure, tile, 1, window.height, together, own))
                with fn.when(top.value >= sizes.infinite):
                    fn.result.value = -1
                    fn.finish()
            level.forward(tile)
        with fn.when(~level.is_partial):
            for taps, step in ((piece.columns, sizes.key.size), (piece.channels, count * keys_row)):
                fn.call(sizes.slide, keys, window.depth * count * keys_row, taps, step)
            low = fn.call(sizes.lowest, keys, window.planes * count, window.columns, 0, sizes.infinite)
            with fn.when(~levels.is_one_level(sizes, top.value, low)):
                fn.result.value = -1
                fn.finish()

        weights, bands = fn.frame.weights, scratch + job.bands
        for rows, spectrum in self._each_stack(fn, scratch, window.depth, weights + number * job.spectrum):
            for at in planes.each_point(fn):
                for point, place in self._each_point(fn, bands + at, spectrum + at * job.depth):
                    planes.correlate_point(point, point, place)
                planes.transform_through(fn, bands + at, backward=True)
            for plane in fn.range(0, window.planes):
                planes.from_band(fn, bands + plane * job.band_pitch, rows + plane * job.plane)

        finish = weights + job.numbers
        floor = level.floor(finish + 2 * itemsize)
        # The sign rule: the kernel's floor holds if no pixel of this level is negative.
        unsigned = level.is_partial.select(level.lowest.negative(), negative.value).equals(0)
        clamps = unsigned & (finish + 3 * itemsize).load(self._vector.scalar).equals(0)
        for plane in fn.range(0, window.planes):
            tile, size = scratch + plane * job.plane, (window.rows, window.columns)
            level.backward(tile, size, finish, clamps, *self._kept(fn, window, plane), floor)
            with fn.when(~level.is_partial):
                levels.store(tile, *size, window.target(plane))
        fn.result.value = level.is_partial.select(floor, fn.result.value.differs(0).select(1, 0))
        return fn

    def _kept(self, fn: Function, window: _Window, plane: Value) -> tuple[Value, Value]:
        """Where a plane's results and keys are, while the block is done in levels."""
        job, scratch, rows = fn.job, fn.args.scratch, plane * window.rows
        return scratch + job.results + rows * job.row, scratch + job.keys + rows * job.width * self._itemsize

    def _emit_levels(self, level: Function) -> Function:
        """Adds one piece of the kernel to the results, level by level."""
        start, sizes = levels.emit_start(self._module, self._vector, self._planes, self._sizes), self._sizes
        fn = self._module.function("levels", _WINDOW, hot=False)
        (scratch, index, number), window = fn.args, _Window.of(fn)
        piece, keys_row, outputs = window.piece, fn.job.width * self._itemsize, window.planes * window.rows
        for plane in fn.range(0, window.depth):
            keys = self._kept(fn, window, plane)[1]  # the next plane's keys overwrite the rows that are no outputs
            fn.call(self._load, scratch, index, number, plane)
            fn.call(sizes.measure, scratch, 1, window.height, 1, keys)
            for taps, step in ((piece.columns, sizes.key.size), (piece.rows, keys_row)):
                fn.call(sizes.slide, keys, window.height * keys_row, taps, step)
        kept, keys = self._kept(fn, window, fn.value(0))
        fn.call(sizes.slide, keys, window.depth * window.rows * keys_row, piece.channels, window.rows * keys_row)
        fn.call(start, kept, keys, outputs, window.columns, number.equals(0).select(1, 0))
        ceiling = fn.variable(fn.call(sizes.highest, keys, outputs, window.columns, 0, sizes.infinite))
        with fn.repeat_while(lambda: ceiling.value > 0):
            floor = fn.call(level, scratch, index, number, ceiling.value)
            ceiling.value = fn.call(sizes.highest, keys, outputs, window.columns, 0, floor)
        return fn

    def _emit_store_results(self) -> Function:
        fn = self._module.function("store_results", _WINDOW, hot=False)
        window = _Window.of(fn)
        for plane in fn.range(0, window.planes):
            kept = self._kept(fn, window, plane)[0]
            levels.store(kept, window.rows, window.columns, window.target(plane))
        return fn

    def _emit_task(self) -> None:
        level = self._emit_level()
        in_levels, store_results = self._emit_levels(level), self._emit_store_results()
        fn = blocks.task(self._module)
        scratch, first, last = fn.args
        for index in fn.range(first, last):
            found = fn.variable(-1)
            with fn.when(fn.job.piece_count.equals(1)):
                found.value = fn.call(level, scratch, index, 0, 0)
            with fn.when(found.value < 0):
                for number in fn.range(0, fn.job.piece_count):
                    fn.call(in_levels, scratch, index, number)
                found.value = fn.call(store_results, scratch, index, 0)
            fn.result.value |= found.value


def emit(vector: Type) -> Module:
    module = Module()
    _Emitter(module, vector)
    return module
