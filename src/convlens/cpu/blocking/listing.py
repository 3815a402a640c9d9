"""Lists the address of each row of a block's window, so that a pass down reads even its padding in place.

The padding of the columns is then made from the pass's own sums. So it must show only the window's own columns, or a
fill of 0: the sums of any other fill depend on the weights.
"""

from __future__ import annotations

from convlens.cpu.blocking import transfer
from convlens.cpu.compiler.ir import Function, Module, Type

# A wider pixel is copied in pieces of this many bytes.
WIDEST_PIXEL = 32


def emit_list(module: Module) -> Function:
    """The `table` gets an address for each row and channel of a whole block's stage, from `pixels` in row 0.

    Rows of a constant border are `job.zeros`.
    """
    fn = module.function("list", "table pixels first_output")
    job, frame, (table, pixels, first_output) = fn.job, fn.frame, fn.args
    for strip in fn.range(0, job.row_strip_count):
        first, extra, position = ((job.row_strips + 24 * strip + 8 * n).load() for n in range(3))
        done, total = fn.variable(0), job.block_rows + extra
        with fn.repeat_while(lambda: done.value < total):
            rows = transfer.stretch(fn, "row", first_output * job.row_stride + first, done.value, total)
            for channel in fn.range(0, job.channels):
                for n in fn.range(0, rows.cells):
                    row = pixels + channel * frame.source_channel + (rows.pixel + n * rows.step) * frame.source_row
                    entry = (position + done.value + n) * job.channels + channel
                    (table + 8 * entry).store(rows.filled.select(job.zeros, row))
            done.value += rows.cells
    return fn


def emit_pad(module: Module, piece: int) -> Function:
    """Fills the padding of `rows` rows of sums, which stand for `cells` padded columns from `first` on.

    They already hold the image's columns from `low` to `high`.
    """
    fn = module.function("pad", "sums rows first cells low high")
    job, (sums, rows, first, cells, low, high) = fn.job, fn.args
    pixel, line, done = job.pixel, job.line, fn.variable(0)
    origin = sums + (fn.frame.column_before - first) * pixel
    inside = fn.frame.column_before + low - first
    with fn.repeat_while(lambda: done.value < cells):
        with fn.when(done.value.equals(inside)):
            done.value += high - low
        with fn.when(done.value < cells):
            shown = transfer.stretch(fn, "column", first, done.value, (done.value < inside).select(inside, cells))
            step, start = shown.filled.select(0, shown.step * pixel), sums + done.value * pixel
            for row in fn.range(0, rows):
                source = fn.variable(shown.filled.select(job.zeros, origin + shown.pixel * pixel + row * line))
                for target in fn.range(start + row * line, start + row * line + shown.cells * pixel, pixel, True):
                    for at in fn.tiles(pixel, piece) if piece == WIDEST_PIXEL else [0]:
                        (target + at).store((source.value + at).load(Type(False, 16, piece // 2)))
                    source.value += step
            done.value += shown.cells
    return fn
