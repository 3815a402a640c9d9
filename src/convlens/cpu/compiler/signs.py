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
    """It returns nonzero if a pixel is negative, in the rows whose addresses lie from `table` to `end`."""
    fn = module.function("scan", "table end cells")
    table, end, cells = fn.args
    for entry in fn.range(table, end, 8):
        for x in fn.tiles(cells, vector.lanes):
            stored = (entry.load() + x * dtype.itemsize).load(convert.stored_type(dtype, vector.lanes))
            convert.report_negative(convert.decode(stored, dtype, vector))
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
