"""What `explain` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from convlens.plan.problem import DType

if TYPE_CHECKING:
    from convlens.cpu.dispatch import Estimate
    from convlens.geometry import Axis


@dataclass(frozen=True)
class Explanation:
    """The plan for a call. Printing it gives a short report."""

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
        return cls(shape, *types, padding, border, method, why, multiply_adds, costs[method], costs)

    def __str__(self) -> str:
        pads = ", ".join(map(str, self.padding))
        if len(self.padding) == 2:
            (top, bottom), (left, right) = self.padding
            pads = f"top {top}, bottom {bottom}, left {left}, right {right}"
        border = self.border if isinstance(self.border, str) else ", ".join(self.border)
        costs = ", ".join(f"{method} {cycles:,.0f}" for method, cycles in self.costs.items())
        return (
            f"output   {self.output_shape} {self.dtype}, computed in {self.computing_type}\n"
            f"padding  {f'{pads}; border {border}' if any(map(any, self.padding)) else 'none'}\n"
            f"method   {self.method}\n"
            f"why      {self.why}\n"
            f"cost     {self.multiply_adds:,} multiply-adds as a plain sum; estimated cycles: {costs}"
        )
