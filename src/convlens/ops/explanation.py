"""What `explain` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from convlens.ops.tables import ShownAsTable, Table
from convlens.plan.problem import DType

if TYPE_CHECKING:
    from convlens.cpu.dispatch import Estimate
    from convlens.geometry import Axis

_AXIS_NAMES = {1: ["length"], 2: ["rows", "columns"], 3: ["planes", "rows", "columns"]}


@dataclass(frozen=True, repr=False)
class Explanation(ShownAsTable):
    """The plan for a call. It shows as a short table, which starts with how the result's size comes about."""

    output_shape: tuple[int, ...]
    dtype: DType
    computing_type: DType
    padding: tuple[tuple[int, int], ...]
    """(before, after) for each axis of the kernel; in 2-D, ((top, bottom), (left, right))"""
    border: str | tuple[str, ...]
    method: str
    why: str
    multiply_adds: int
    """Of the plain sum, whatever the method."""
    cost: float
    """The cost model's estimate, in cycles of one core."""
    costs: dict[str, float]
    """The same for every method that was in the running."""
    axes: tuple[Axis, ...]
    """The sizes, stride, dilation and padding along each axis of the kernel."""

    @classmethod
    def made(
        cls,
        shape: tuple[int, ...],
        types: tuple[DType, DType],
        axes: Sequence[Axis],
        borders: tuple[str, ...],
        multiply_adds: int,
        estimate: Estimate,
    ) -> Explanation:
        padding = tuple((axis.before, axis.after) for axis in axes)
        border = borders[0] if len(set(borders)) == 1 else borders
        method, why, costs = estimate
        return cls(shape, *types, padding, border, method, why, multiply_adds, costs[method], costs, tuple(axes))

    def table(self) -> Table:
        names = _AXIS_NAMES.get(len(self.axes)) or [f"axis {index}" for index in range(len(self.axes))]
        is_dilated = any(axis.dilation > 1 for axis in self.axes)
        kernel = "dilation*(kernel - 1) - 1" if is_dilated else "kernel"
        costs = ", ".join(f"{method} {cycles:,.0f}" for method, cycles in self.costs.items())
        rows = [
            *((name, _size_formula(axis, is_dilated)) for name, axis in zip(names, self.axes, strict=True)),
            ("formula", f"(input + padding - {kernel}) // stride + 1"),
            ("output", f"{self.output_shape} {self.dtype}, computed in {self.computing_type}"),
            ("padding", self._padding_text()),
            ("method", self.method),
            ("why", self.why),
            ("cost", f"{self.multiply_adds:,} multiply-adds as a plain sum; estimated cycles: {costs}"),
        ]
        return Table(rows, "<<")

    def _padding_text(self) -> str:
        if not any(map(any, self.padding)):
            return "none"
        pads = ", ".join(map(str, self.padding))
        if len(self.padding) == 2:
            (top, bottom), (left, right) = self.padding
            pads = f"top {top}, bottom {bottom}, left {left}, right {right}"
        return f"{pads}; border {self.border if isinstance(self.border, str) else ', '.join(self.border)}"


def _size_formula(axis: Axis, is_dilated: bool) -> str:
    """In Python's notation, so that a reader can paste it."""
    padding = f"2*{axis.before}" if axis.before == axis.after else f"{axis.before} + {axis.after}"
    kernel = f"{axis.dilation}*({axis.taps} - 1) - 1" if is_dilated else axis.taps
    return f"({axis.size} + {padding} - {kernel}) // {axis.stride} + 1 = {axis.out}"
