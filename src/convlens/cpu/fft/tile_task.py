"""Emits the FFT method's task: one block of outputs, as one tile, for a set of filters.

It works in `levels`, and sums a few outputs plainly where they would need many more of those.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convlens.cpu.blocking import blocks, transfer
from convlens.cpu.compiler import epilogue
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value
from convlens.cpu.fft import fallback, levels
from convlens.cpu.fft.butterflies import Extras
from convlens.cpu.fft.magnitudes import Magnitudes
from convlens.cpu.fft.planes import Planes
from convlens.cpu.planning import tuning


class Piece(NamedTuple):
    """A part of the kernel that is transformed on its own, as a row of the job's table."""

    row: Value
    rows: Value
    column: Value
    columns: Value
    channel: Value
    channels: Value

    @classmethod
    def numbered(cls, number: Value) -> Piece:
        return cls(*((number.fn.job.pieces + 48 * number + 8 * n).load() for n in range(6)))


def _emit_spectra(module: Module, vector: Type, planes: Planes, clear: Function) -> None:
    """The task that turns kernels into spectra."""
    load = levels.emit_load_weights(module, vector, planes, clear)
    fn = blocks.task(module, "spectra")
    job, weights, (plane, first, last) = fn.job, fn.frame.weights, fn.args
    planes.look_ahead(fn, backward=False)
    for index in fn.range(first, last):
        scale = weights + job.numbers + index // job.piece_channels % job.all_filters * (2 * vector.scalar.size)
        kernel = weights + job.kernels + index * job.kernel_bytes + vector.size
        fn.call(load, plane, kernel, scale, job.height * job.width)
        for rows, offset in planes.each_band(fn, plane):
            planes.to_band(fn, rows, weights + index * job.spectrum + offset)


def _emit_level(module: Module, vector: Type, planes: Planes, sizes: Magnitudes) -> Function:
    """Filters the loaded planes, and stores; or, given a `ceiling`, adds a level and returns its floor."""
    fn = module.function("level", "scratch spectra finish channels rows columns ceiling negative target")
    scratch, spectra, finish, channels, rows, columns, ceiling, negative, target = fn.args
    job, itemsize = fn.job, vector.scalar.size
    band, inputs, keys, results = (scratch + job[name] for name in ("band", "inputs", "keys", "results"))
    level = levels.Level(vector, planes, sizes, ceiling)
    # One channel and one filter need no stored spectrum: each band goes there and back while in cache.
    fused = (channels * job.all_filters).equals(1)

    for channel in fn.range(0, channels):
        level.forward(plane := scratch + channel * job.plane)
        with fn.when(~fused):
            for lines, offset in planes.each_band(fn, plane):
                planes.to_band(fn, lines, inputs + channel * job.spectrum + offset)
    floor = level.floor(finish + 2 * itemsize * job.all_filters)
    fn.result.value = level.is_partial.select(floor, 0)

    # The sign rule: a filter's floor holds if no pixel of this level is negative.
    floors, unsigned = finish + (2 * job.all_filters + 1) * itemsize, (negative | level.lowest.negative()).equals(0)
    for filter in fn.range(0, job.all_filters):
        first = target + filter * fn.frame.target_channel
        planes.look_ahead(
            fn, True, (first, fn.frame.target_row, columns * fn.frame.target_column, rows), job.target_pace
        )
        for lines, offset in planes.each_band(fn, scratch):
            with fn.when(fused):
                planes.to_band(fn, lines, band)
            kernel = spectra + filter * job.piece_channels * job.spectrum + offset
            with fn.when(channels > 1):
                planes.correlate(fn, band, inputs + offset, kernel, add=False)
                for step in fn.range(job.spectrum, channels * job.spectrum, job.spectrum):
                    planes.correlate(fn, band, inputs + offset + step, kernel + step, add=True)
            planes.from_band(fn, band, lines, (fused.select(band, inputs + offset), (channels > 1).select(0, kernel)))

        clamps = unsigned & (floors + filter * itemsize).load(vector.scalar).equals(0)
        own, kept = finish + 2 * filter * itemsize, results + filter * job.plane
        level.backward(scratch, (rows, columns), own, clamps, kept, keys, floor)
        with fn.when(~level.is_partial):
            levels.store(scratch, rows, columns, first)
    return fn


def _emit_add_bias(module: Module, vector: Type, planes: Planes) -> Function:
    fn = module.function("add_bias", "kept address rows columns")
    kept, address, rows, columns = fn.args
    bias = address.broadcast(vector)
    with fn.when(bias.lane(0).differs(0)):
        for at in planes.each_column(fn, columns):
            for offset, _ in levels.each_vector(fn, vector, rows, at):
                epilogue.store([(kept + offset).load(vector)], [kept + offset], [bias])
    return fn


def _next_window(fn: Function, index: Value) -> tuple[Value, ...]:
    """The pixels of the task that most likely follows. Tasks whose channels lie side by side each take a share."""
    job, frame, block = fn.job, fn.frame, blocks.block_at(index + fn.job.sharers)
    size = (block.columns.size + job.piece_columns - 1) * frame.source_column
    rows = (block.rows.size + job.piece_rows - 2) // job.sharers + 1
    return blocks.window_of(fn, block) + index % job.sharers * rows * frame.source_row, frame.source_row, size, rows


def _each_block(fn: Function, planes: Planes) -> Iterator[blocks.Block]:
    """Blocks whose outputs lie `job.row_apart` and `job.column_apart` apart; neighbours take turns at the phases."""
    for index in fn.range(fn.args.first, fn.args.last):
        planes.look_ahead(fn, False, _next_window(fn, index), fn.job.source_pace)
        block, spans = blocks.block_at(index), []
        for name, span in (("row", block.rows), ("column", block.columns)):
            apart, size = fn.job[f"{name}_apart"], fn.job[f"block_{name}s"]
            number = span.start // size
            start = number % apart + number // apart * size * apart
            spans.append(blocks.Span(start, size.min((fn.frame[f"all_{name}s"] - start + apart - 1) // apart)))
        with fn.when((spans[0].size > 0) & (spans[1].size > 0)):
            yield block._replace(rows=spans[0], columns=spans[1])


def emit(vector: Type) -> Module:
    module = Module()
    planes, sizes, clear = (
        Planes(module, vector, Extras(looks_ahead=True, multiplies=True)),
        Magnitudes(module, vector),
        levels.emit_clear(module, vector),
    )
    _emit_spectra(module, vector, planes, clear)
    level, start = _emit_level(module, vector, planes, sizes), levels.emit_start(module, vector, planes, sizes)
    sum_directly, add_bias = fallback.emit(module, vector, sizes), _emit_add_bias(module, vector, planes)

    fn = blocks.task(module)
    job, itemsize, weights, scratch = fn.job, vector.scalar.size, fn.frame.weights, fn.args.scratch
    keys, keys_row, finish = scratch + job.keys, job.width * itemsize, weights + job.numbers
    for block in _each_block(fn, planes):
        rows, columns, target = block.rows.size, block.columns.size, blocks.target_of(fn, block)
        stored = fn.variable(0)
        for number in fn.range(0, job.piece_count):
            piece = Piece.numbered(number)
            height, width = rows + piece.rows - 1, columns + piece.columns - 1
            first_kernel = number * job.all_filters * job.piece_channels

            def load() -> Value:
                """Nonzero if a pixel is negative."""
                for channel in fn.range(0, piece.channels):
                    fn.call(clear, scratch + channel * job.plane, height, width)
                image = blocks.source_of(fn, block) + piece.channel * fn.frame.source_channel
                row = block.rows.start * job.row_stride + piece.row
                column = block.columns.start * job.column_stride + piece.column
                return transfer.call(job.load, image, scratch, row, height, column, width, piece.channels)

            def measure(together: Value) -> tuple[Value, Value]:
                """The top key, and how many rows of keys there are, each key the largest across its window."""
                top = fn.call(sizes.measure, scratch, piece.channels, height, together, keys)
                count = (height + together - 1) // together
                fn.call(sizes.slide, keys, count * keys_row, piece.columns, sizes.key.size)
                return top, count

            def filter(ceiling: Operand, negative: Operand = 0) -> Value:
                spectra = weights + first_kernel * job.spectrum
                window = (piece.channels, rows, columns)
                return fn.call(level, scratch, spectra, finish, *window, ceiling, negative, target)

            def try_fallback(ceiling: Value) -> Value:
                further = (ceiling - fn.call(sizes.lowest, keys, rows, columns, 1, ceiling + 1)) // sizes.reach
                budget = (
                    (further + 1)
                    * (job.all_filters + piece.channels)
                    * job.spectrum
                    // vector.size
                    * tuning.FFT_LEVEL_BUDGET
                )
                kernels = weights + job.kernels + first_kernel * job.kernel_bytes
                window = (piece.channels, rows, columns, piece.rows, piece.columns)
                return fn.call(sum_directly, scratch, kernels, finish, *window, ceiling, budget).differs(0)

            negative = load()
            with fn.when(job.piece_count.equals(1)):
                # Every window holds one whole band of half its height, so such bands bound it from below.
                top, count = measure((piece.rows + 1) >> 1)
                low = fn.call(sizes.lowest, keys, count, columns, 0, sizes.infinite)
                with fn.when(levels.is_one_level(sizes, top, low)):
                    fn.result.value |= filter(0, negative)
                    stored.value = 1

            with fn.when(stored.value.equals(0)):
                measure(fn.value(1))
                fn.call(sizes.slide, keys, height * keys_row, piece.rows, keys_row)
                for each in fn.range(0, job.all_filters):
                    kept = scratch + job.results + each * job.plane
                    fn.call(start, kept, keys, rows, columns, number.equals(0).select(1, 0))
                ceiling = fn.variable(fn.call(sizes.highest, keys, rows, columns, 0, sizes.infinite))
                with fn.repeat_while(lambda: ceiling.value > 0):
                    ceiling.value = fn.call(sizes.highest, keys, rows, columns, 0, filter(ceiling.value))
                    with fn.when(ceiling.value > 0):
                        load()
                        ceiling.value = try_fallback(ceiling.value).select(0, ceiling.value)

        with fn.when(stored.value.equals(0)):
            for each in fn.range(0, job.all_filters):
                kept = scratch + job.results + each * job.plane
                fn.call(add_bias, kept, finish + (2 * each + 1) * itemsize, rows, columns)
                levels.store(kept, rows, columns, target + each * fn.frame.target_channel)
    return module
