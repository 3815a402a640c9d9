"""A real kernel over a real array: one problem for the engine, or passes where a kernel of many axes is separable."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from convlens.cpu.dispatch import Estimate
from convlens.ops.nd import passes
from convlens.ops.nd.source import Source
from convlens.ops.nd.stage import Stage
from convlens.ops.nd.weights import Weights
from convlens.ops.shapes import Form, Shape
from convlens.plan import factors
from convlens.plan.problem import DOUBLE, Array, DType

_Bound: TypeAlias = Stage | passes.Passes | passes.TwoRounds
# Factors are scaled before they are cast, which could take float32 out of range beyond this.
_EXTREME = 1e30


class RealFilter:
    """A `Filter` into any target."""

    def __init__(self, source: Source, weights: Weights, compute: DType, method: str) -> None:
        self.source, self._sliding, self._method = source, source.sliding, method
        self._given = self._weights = weights if method in ("auto", "lowrank") else weights.dense
        if len(self._sliding) > 2 and method in ("auto", "lowrank"):
            self._weights = weights.factored(compute.itemsize) or weights
        self.compute = DOUBLE if self._weights.are_factors and not self._suits(compute) else compute
        self._bound: dict[Form, _Bound] = {}

    def _suits(self, compute: DType) -> bool:
        """Whether passes in that type keep the error bound, beside a quarter of it for factors that were found."""
        weights, taps = self._weights, [self._weights.shape[axis] for axis in self._sliding]
        if compute == DOUBLE or not 1 / _EXTREME < (weights.magnitude or 1) < _EXTREME:
            return compute == DOUBLE
        return len(taps) < 3 or factors.rounding_of_passes(taps, 4) <= 0.75 * factors.TOLERANCE[4]

    def into(self, target: Form) -> _Bound:
        return self._bound.get(target) or self._bound.setdefault(target, self._into(target))

    @np.errstate(all="ignore")
    def _into(self, target: Form) -> _Bound:
        source, weights, plane = self.source, self._weights, self._sliding[:2]
        if not weights.are_factors:
            return Stage(source, weights, plane, target, self.compute, self._method)
        if len(self._sliding) > 2:
            return passes.planned(source, weights, target, self.compute)
        return passes.in_one_plane(source, weights, plane, target, self.compute, self._method)

    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        return self.into((target.shape, target.strides, target.dtype))(source, target, firsts)

    def estimate(self, target: Form) -> Estimate:
        bound, taps = self.into(target), [taps for taps in self._weights.shape if taps > 1]
        if isinstance(bound, Stage) and not (self._weights.are_factors and len(taps) > 1):
            return bound.estimate()
        why = f"1-D passes take {sum(taps)} multiply-adds an output in place of {math.prod(taps)}"
        return Estimate("lowrank", f"the weights are separable: {why}", {"lowrank": bound.cycles()})

    def errs_in_proportion(self, target: Form) -> bool:
        """Whether the error shrinks with the weights in play."""
        bound, given = self.into(target), self._given
        if given.has_negative:
            return False
        if isinstance(bound, Stage):
            return bound.errs_in_proportion()
        return given.are_factors or factors.matches_each_weight(
            self._weights.dense.parts[0], given.parts[0], self.compute
        )
