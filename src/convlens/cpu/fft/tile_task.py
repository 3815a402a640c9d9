"""Emits the FFT method's task: one block of outputs, as two tiles side by side, for a set of filters.

An FFT's rounding error follows the largest pixel of its tile. A tile whose windows differ too much in size
is therefore done in levels: each leaves out the pixels above its ceiling, and supplies only the outputs
whose window's largest pixel is near that ceiling. Windows with NaN or infinity, or only zeros, need none,
and a few outputs that would need many more are summed plainly.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from convlens.cpu.blocking import blocks, transfer
from convlens.cpu.compiler import epilogue, signs
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value
from convlens.cpu.fft import butterflies, fallback
from convlens.cpu.fft.magnitudes import Magnitudes
from convlens.cpu.fft.planes import Planes
from convlens.cpu.planning import tuning

# Between these powers of two, a tile needs no scaling against overflow or underflow.
MODERATE = 50


class Spec(NamedTuple):
    vector: Type
    stages: tuple[butterflies.Stage, ...]


class Piece(NamedTuple):
    """A part of the kernel that is transformed on its own, as a row of the job's table."""

    row: Value
    rows: Value
    column: Value
    columns: Value
    channel: Value
    channels: Value


def _each_vector(fn: Function, vector: Type, rows: Value, at: Value) -> Iterator[tuple[Value, int, Value]]:
    """Down a column of vectors: the offset in a plane, which tile it is, and the offset among the keys."""
    row, width = fn.job.row, fn.job.width * vector.scalar.size
    for y in fn.range(0, rows):
        for part in (0, 1):
            yield y * row + at + width * part, part, y * width + at


def _emit_clear(module: Module, vector: Type) -> Function:
    """Zeroes all but that corner of both tiles, and up to a vector inside it."""
    fn = module.function("clear", "plane rows columns")
    plane, rows, columns = fn.args
    itemsize, row = vector.scalar.size, fn.job.row
    width, inner = fn.job.width * itemsize, columns // vector.lanes * vector.size
    for y in fn.range(0, fn.job.height):
        for at in fn.range((y < rows).select(inner, 0), width, vector.size):
            for part in (0, 1):
                (plane + y * row + at + width * part).store(fn.value(0, vector))
    return fn


def _emit_spectra(module: Module, vector: Type, planes: Planes, clear: Function) -> None:
    """The task that turns kernels into spectra, which also carry the backward transform's 1 / points."""
    fn = blocks.task(module, "spectra", hot=True)
    job, itemsize, weights, (plane, first, last) = fn.job, vector.scalar.size, fn.frame.weights, fn.args
    points = (job.height * job.width).cast("sitofp", vector.scalar).splat(vector.lanes)
    for index in fn.range(first, last):
        fn.call(clear, plane, 0, 0)
        scale = (weights + job.numbers + index // job.piece_channels % job.all_filters * (2 * itemsize)).broadcast(
            vector
        )
        kernel = weights + job.kernels + index * job.kernel_bytes + vector.size
        for at in planes.each_column(fn, job.piece_columns):
            for y in fn.range(0, job.piece_rows):
                (plane + y * job.row + at).store((kernel + y * job.kernel_row + at).load(vector) / scale / points)
            planes.transform_column(fn, plane + at)
        for rows, offset in planes.each_band(fn, plane):
            planes.to_band(fn, rows, weights + index * job.spectrum + offset)


def _emit_level(module: Module, vector: Type, planes: Planes, sizes: Magnitudes) -> Function:
    """Filters the loaded planes, and stores; or, given a `ceiling`, adds a level and returns its floor."""
    fn = module.function("level", "scratch spectra finish channels rows columns ceiling negative left right")
    scratch, spectra, finish, channels, rows, columns, ceiling, negative, left, right = fn.args
    job, itemsize = fn.job, vector.scalar.size
    band, inputs, keys, results = (scratch + job[name] for name in ("band", "inputs", "keys", "results"))
    levelled, (shrink, restore) = ceiling > 0, sizes.scales(ceiling)
    # One channel and one filter need no stored spectrum: each band goes there and back while in cache.
    fused = (channels * job.all_filters).equals(1)

    mass, lowest = fn.variable(0, vector), signs.Lowest(fn, vector)
    for channel in fn.range(0, channels):
        plane = scratch + channel * job.plane
        for at in planes.each_column(fn, job.width):
            with fn.when(levelled):
                for offset, _, _ in _each_vector(fn, vector, job.height, at):
                    pixels = sizes.in_level(plane + offset, ceiling).select((plane + offset).load(vector), 0) * shrink
                    (plane + offset).store(pixels)
                    lowest.add([pixels])
                    mass.value += pixels.intrinsic("fabs")
            planes.transform_column(fn, plane + at)
        with fn.when(~fused):
            for lines, offset in planes.each_band(fn, plane):
                planes.to_band(fn, lines, inputs + channel * job.spectrum + offset)

    # Rounding errors follow the largest output, which in a sparse tile is far below what the ceiling allows.
    largest = mass.value.total() * (finish + 2 * itemsize * job.all_filters).load(vector.scalar) * restore.lane(0)
    floor = sizes.floor(ceiling, largest)
    fn.result.value = levelled.select(floor, 0)

    # The sign rule: a filter's floor holds if no pixel of this level is negative.
    floors, unsigned = finish + (2 * job.all_filters + 1) * itemsize, (negative | lowest.negative()).equals(0)
    for filter in fn.range(0, job.all_filters):
        for lines, offset in planes.each_band(fn, scratch):
            with fn.when(fused):
                planes.to_band(fn, lines, band)
            kernel = spectra + filter * job.piece_channels * job.spectrum + offset
            planes.correlate(fn, band, fused.select(band, inputs + offset), kernel, add=False)
            for step in fn.range(job.spectrum, channels * job.spectrum, job.spectrum):
                planes.correlate(fn, band, inputs + offset + step, kernel + step, add=True)
            planes.from_band(fn, band, lines)

        scale, bias = ((finish + (2 * filter + n) * itemsize).broadcast(vector) for n in (0, 1))
        clamps = unsigned & (floors + filter * itemsize).load(vector.scalar).equals(0)
        for at in planes.each_column(fn, columns):
            planes.transform_column(fn, scratch + at, backward=True)
            with fn.when(clamps):
                for offset, _, _ in _each_vector(fn, vector, rows, at):
                    (scratch + offset).store((scratch + offset).load(vector).at_least(0))
            with fn.when(~levelled & (scale.lane(0).differs(1) | bias.lane(0).differs(0))):
                for offset, _, _ in _each_vector(fn, vector, rows, at):
                    epilogue.store([(scratch + offset).load(vector)], [scratch + offset], [bias], scale=scale)
            with fn.when(levelled):
                kept, factor = results + filter * job.plane, scale * restore
                for offset, part, key in _each_vector(fn, vector, rows, at):
                    supplied = sizes.between(keys + key, part, floor, ceiling)
                    values = supplied.select((scratch + offset).load(vector) * factor, 0)
                    (kept + offset).store((kept + offset).load(vector) + values)
        with fn.when(~levelled):
            _store(fn, planes, scratch, filter, rows, columns, (left, right))
    return fn


def _store(
    fn: Function, planes: Planes, plane: Value, filter: Value, rows: Value, columns: Value, targets: tuple[Value, Value]
) -> None:
    for target, tile in zip(targets, (plane, plane + planes.imag(fn)), strict=True):
        fn.result.value |= transfer.call(
            fn.job.store, target + filter * fn.frame.target_channel, tile, rows, columns, 1
        )


def _emit_start(module: Module, vector: Type, planes: Planes, sizes: Magnitudes) -> Function:
    """Readies the results for a piece's levels: zero if it is the `first`, and NaN for spoiled windows."""
    fn = module.function("start", "scratch rows columns first")
    scratch, rows, columns, first = fn.args
    job, spoiled = fn.job, (fn.value(sizes.infinite), fn.value(sizes.infinite + sizes.octave))
    keys, fresh = scratch + job.keys, first.differs(0)
    for filter in fn.range(0, job.all_filters):
        kept = scratch + job.results + filter * job.plane
        for at in planes.each_column(fn, columns):
            for offset, part, key in _each_vector(fn, vector, rows, at):
                start = fresh.select(0, (kept + offset).load(vector))
                (kept + offset).store(sizes.between(keys + key, part, *spoiled).select(math.nan, start))
    return fn


def _emit_add_bias(module: Module, vector: Type, planes: Planes) -> Function:
    fn = module.function("add_bias", "kept address rows columns")
    kept, address, rows, columns = fn.args
    bias = address.broadcast(vector)
    with fn.when(bias.lane(0).differs(0)):
        for at in planes.each_column(fn, columns):
            for offset, _, _ in _each_vector(fn, vector, rows, at):
                epilogue.store([(kept + offset).load(vector)], [kept + offset], [bias])
    return fn


def _each_block(fn: Function) -> Iterator[blocks.Block]:
    """Blocks whose outputs lie `job.row_apart` and `job.column_apart` apart; neighbours take turns at the phases."""
    for block in blocks.each_block(fn):
        spans = []
        for name, span in (("row", block.rows), ("column", block.columns)):
            apart, size = fn.job[f"{name}_apart"], fn.job[f"block_{name}s"]
            number = span.start // size
            start = number % apart + number // apart * size * apart
            spans.append(blocks.Span(start, size.min((fn.frame[f"all_{name}s"] - start + apart - 1) // apart)))
        with fn.when((spans[0].size > 0) & (spans[1].size > 0)):
            yield block._replace(rows=spans[0], columns=spans[1])


def emit(spec: Spec) -> Module:
    module, vector = Module(), spec.vector
    planes, sizes, clear = Planes(module, vector, spec.stages), Magnitudes(module, vector), _emit_clear(module, vector)
    _emit_spectra(module, vector, planes, clear)
    level, start = _emit_level(module, vector, planes, sizes), _emit_start(module, vector, planes, sizes)
    sum_directly, add_bias = fallback.emit(module, vector, sizes), _emit_add_bias(module, vector, planes)

    fn = blocks.task(module)
    job, itemsize, weights, scratch = fn.job, vector.scalar.size, fn.frame.weights, fn.args.scratch
    keys, keys_row, finish = scratch + job.keys, job.width * itemsize, weights + job.numbers
    for block in _each_block(fn):
        rows, columns = block.rows.size, (block.columns.size + 1) >> 1
        second = (block.columns.size - columns) * job.column_apart  # the tiles share a column if the width is odd
        targets = (blocks.target_of(fn, block), blocks.target_of(fn, block) + second * fn.frame.target_column)
        stored = fn.variable(0)
        for number in fn.range(0, job.piece_count):
            piece = Piece(*((job.pieces + 48 * number + 8 * n).load() for n in range(6)))
            height, width = rows + piece.rows - 1, columns + piece.columns - 1
            first_kernel = number * job.all_filters * job.piece_channels

            def load() -> Value:
                """Nonzero if a pixel is negative."""
                negative = fn.value(0)
                for channel in fn.range(0, piece.channels):
                    fn.call(clear, scratch + channel * job.plane, height, width)
                image = blocks.source_of(fn, block) + piece.channel * fn.frame.source_channel
                row = block.rows.start * job.row_stride + piece.row
                for part in (0, 1):
                    column = (block.columns.start + second * part) * job.column_stride + piece.column
                    tile = scratch + planes.imag(fn) * part
                    negative |= transfer.call(job.load, image, tile, row, height, column, width, piece.channels)
                return negative

            def measure(together: Value) -> tuple[Value, Value]:
                """The top key, and how many rows of keys there are, each key the largest across its window."""
                top = fn.call(sizes.measure, scratch, piece.channels, height, together, keys)
                count = (height + together - 1) // together
                fn.call(sizes.slide, keys, count * keys_row, piece.columns, itemsize)
                return top, count

            def filter(ceiling: Operand, negative: Operand = 0) -> Value:
                spectra = weights + first_kernel * job.spectrum
                window = (piece.channels, rows, columns)
                return fn.call(level, scratch, spectra, finish, *window, ceiling, negative, *targets)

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
                even = low >= (top - sizes.reach).max(sizes.key_of_power(-MODERATE))
                with fn.when(top.equals(0) | (even & (top < sizes.key_of_power(MODERATE)))):
                    fn.result.value |= filter(0, negative)
                    stored.value = 1

            with fn.when(stored.value.equals(0)):
                measure(fn.value(1))
                fn.call(sizes.slide, keys, height * keys_row, piece.rows, keys_row)
                fn.call(start, scratch, rows, columns, number.equals(0).select(1, 0))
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
                _store(fn, planes, kept, each, rows, columns, targets)
    return module
