"""Emits checks for the sign rule: where terms have mixed signs, rounding can take a sum of zero below zero."""

from __future__ import annotations

from convlens.cpu.compiler import convert
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.plan.problem import DType


class Lowest:
    """The lowest of a loop's values, lane by lane. NaN does not count."""

    def __init__(self, fn: Function, vector: Type) -> None:
        self._lowest = fn.variable(0, vector)

    def add(self, values: list[Value]) -> None:
        for value in values:
            self._lowest.value = value.min(self._lowest.value)

    def negative(self) -> Value:
        """A bit for each lane that has gone below zero."""
        return (self._lowest.value < 0).lane_bits()


def emit_scan(module: Module, vector: Type, dtype: DType) -> Function:
    """It returns nonzero if a pixel under those rows of outputs is negative.

    The windows of the rows just before `clean` are known to hold none.
    """
    fn = module.function("scan", "source row_step clean first stop cells")
    job, (source, row_step, clean, first, stop, cells) = fn.job, fn.args
    read = convert.stored_type(dtype, vector.lanes)
    for strip in fn.range(0, job.row_strip_count):
        top, extra = ((job.row_strips + 24 * strip + 8 * n).load() for n in range(2))
        for channel in fn.range(0, job.channels):
            for row in fn.range(first.max(clean + extra), stop + extra):
                line = source + top * fn.frame.source_row + channel * fn.frame.source_channel + row * row_step
                for x in fn.tiles(cells, vector.lanes):
                    convert.report_negative(convert.decode((line + x * dtype.itemsize).load(read), dtype, vector))
                with fn.when(fn.result.value.differs(0)):
                    fn.finish()
    return fn


def emit_clamp(module: Module, vector: Type, dtype: DType) -> Function:
    """Lifts stored results to the number at `address`."""
    fn = module.function("clamp", "target target_row rows cells address")
    target, target_row, rows, cells, address = fn.args
    stored, floor = convert.stored_type(dtype, vector.lanes), address.broadcast(vector)
    for row in fn.range(0, rows):
        for x in fn.tiles(cells, vector.lanes):
            place = target + row * target_row + x * dtype.itemsize
            place.store(convert.encode(convert.decode(place.load(stored), dtype, vector).at_least(floor), dtype))
    return fn
