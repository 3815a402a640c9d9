"""What `explain` returns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from convlens.ops.call import Call
from convlens.plan.problem import Array, DType


@dataclass(frozen=True)
class Explanation:
    """The plan for a call. Printing it gives a short report."""

    output_shape: tuple[int, ...]
    dtype: DType
    computing_type: DType
    padding: tuple[tuple[int, int], tuple[int, int]]
    """((top, bottom), (left, right))"""
    border: str
    method: str
    why: str
    multiply_adds: int
    """Of the plain sum, whatever the method."""
    cost: float
    """The cost model's estimate, in cycles of one core."""
    costs: dict[str, float]
    """The same for every method that was in the running."""

    @classmethod
    def of(cls, call: Call, weights: Array) -> Explanation:
        dispatcher, geometry = call.of_class.dispatcher, call.geometry
        with np.errstate(all="ignore"):
            plan, _ = dispatcher.choose(call.signature.canonical(weights))
        share = geometry.outputs / dispatcher.problem.outputs  # plans are for the largest size of a class
        return cls(
            output_shape=call.shape,
            dtype=call.signature.dtype,
            computing_type=call.signature.compute,
            padding=((geometry.rows.before, geometry.rows.after), (geometry.columns.before, geometry.columns.after)),
            border=geometry.border,
            method=plan.method,
            why=dispatcher.planner.why(plan),
            multiply_adds=geometry.outputs * geometry.terms,
            cost=plan.cycles * share,
            costs={each.method: each.cycles * share for each in (plan, *dispatcher.planner.rivals(plan))},
        )

    def __str__(self) -> str:
        (top, bottom), (left, right) = self.padding
        pads = f"top {top}, bottom {bottom}, left {left}, right {right}; border {self.border}"
        costs = ", ".join(f"{method} {cycles:,.0f}" for method, cycles in self.costs.items())
        return (
            f"output   {self.output_shape} {self.dtype}, computed in {self.computing_type}\n"
            f"padding  {pads if top or bottom or left or right else 'none'}\n"
            f"method   {self.method}\n"
            f"why      {self.why}\n"
            f"cost     {self.multiply_adds:,} multiply-adds as a plain sum; estimated cycles: {costs}"
        )
