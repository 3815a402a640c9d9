"""A real kernel over a real array: one problem for the engine, or passes where a kernel of many axes is separable."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from convlens.cpu.dispatch import Estimate
from convlens.cpu.planning import fourier, tuning
from convlens.ops.nd import passes
from convlens.ops.nd.long_kernels import AsMatrix, surely_wins
from convlens.ops.nd.source import SHORT_AXIS, Source
from convlens.ops.nd.stage import Stage
from convlens.ops.nd.weights import Weights
from convlens.ops.shapes import Form, Shape
from convlens.plan import factors
from convlens.plan.problem import DOUBLE, Array, DType

_Bound: TypeAlias = Stage | passes.Passes | passes.TwoRounds | AsMatrix
# The engine's pair of passes holds a whole window in a thread's buffer. Larger ones run one pass at a time.
LARGEST_PLANE = 1 << 17
# Factors are scaled before they are cast, which could take float32 out of range beyond this.
_EXTREME = 1e30


def _is_batch_of_patches(source: Source, plane: list[int]) -> bool:
    """Whether the planes are so small that the batch makes better columns for the engine."""
    slides = [source.slides[axis] for axis in plane]
    batch = max([slide.size for slide in source.slides if slide.is_plain], default=1)
    return batch >= tuning.FEWEST_PATCHES and all(
        each.size <= tuning.WIDEST_PATCH and each.taps < SHORT_AXIS for each in slides
    )


class RealFilter:
    """A `Filter` into any target."""

    def __init__(self, source: Source, weights: Weights, compute: DType, method: str) -> None:
        self._source, self._sliding, self._method = source, source.sliding, method
        self._given = self._weights = weights if method in ("auto", "lowrank") else weights.dense
        if len(self._sliding) > 2 and method in ("auto", "lowrank"):
            self._weights = weights.factored(compute.itemsize) or weights
        self._plane = self._sliding[:2]
        if len(self._sliding) > 2 and not self._weights.are_factors:
            longest = max(self._sliding[1:], key=weights.shape.__getitem__)
            # An FFT holds every plane of a deep kernel at the size of its tile's.
            if weights.shape[longest] >= max(tuning.DEEP_FROM_TAPS, 2 * weights.shape[self._plane[1]]):
                self._plane[1] = longest
        is_giant = self._weights.are_factors and math.prod([weights.shape[n] for n in self._plane]) > LARGEST_PLANE
        if is_giant or (method in ("auto", "direct") and _is_batch_of_patches(source, self._plane)):
            del self._plane[1:]
        self.compute = DOUBLE if self._weights.are_factors and not self._suits(compute) else compute
        self._bound: dict[Form, _Bound] = {}

    def _suits(self, compute: DType) -> bool:
        """Whether passes in that type keep the error bound. Factors that were found have used a quarter of it."""
        weights, taps = self._weights, [self._weights.shape[axis] for axis in self._sliding]
        if compute == DOUBLE or not 1 / _EXTREME < (weights.magnitude or 1) < _EXTREME:
            return compute == DOUBLE
        paired = 2 if len(self._plane) == 2 else 0
        allowed = factors.TOLERANCE[4] * (1 if self._given.are_factors else 0.75)
        return factors.rounding_of_passes(taps[:paired], taps[paired:], 4) <= allowed

    def into(self, target: Form) -> _Bound:
        return self._bound.get(target) or self._bound.setdefault(target, self._into(target))

    @np.errstate(all="ignore")
    def _into(self, target: Form) -> _Bound:
        source, weights, plane = self._source, self._weights, self._plane
        taps, is_line = max(weights.shape), len(self._sliding) == 1
        is_long = (
            taps >= tuning.LONG_FROM_TAPS if is_line else not weights.are_factors and fourier.is_thin(weights.shape)
        )
        if is_long and all(source.slides[axis][2:4] == (1, 1) for axis in self._sliding):
            return self._long(weights.shape.index(taps), target)
        if not weights.are_factors:
            return Stage(source, weights, plane, target, self.compute, self._method)
        if len(self._sliding) > len(plane):
            return passes.planned(source, weights, plane, target, self.compute)
        return passes.in_one_plane(source, weights, plane, target, self.compute, self._method)

    def _long(self, axis: int, target: Form) -> Stage | AsMatrix:
        source, weights, method = self._source, self._weights.dense, self._method
        if method in ("auto", "fft") and surely_wins(weights, axis, target[0]):
            return AsMatrix(source, weights, axis, target, self.compute)
        stage = Stage(source, weights, self._plane, target, self.compute, "auto" if method == "fft" else method)
        if method not in ("auto", "fft") or stage.estimate().method == "fft" == method:
            return stage
        matrix = AsMatrix(source, weights, axis, target, self.compute)
        return stage if method == "auto" and stage.cycles() <= matrix.cycles() else matrix

    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        return self.into((target.shape, target.strides, target.dtype))(source, target, firsts)

    def estimate(self, target: Form) -> Estimate:
        bound, taps = self.into(target), [taps for taps in self._weights.shape if taps > 1]
        if isinstance(bound, AsMatrix):
            return Estimate("fft", bound.why, {"fft": bound.cycles()})
        if isinstance(bound, Stage) and not (self._weights.are_factors and len(taps) > 1):
            return bound.estimate()
        why = f"1-D passes take {sum(taps)} multiply-adds an output in place of {math.prod(taps)}"
        return Estimate("lowrank", f"the weights are separable: {why}", {"lowrank": bound.cycles()})

    def errs_in_proportion(self, target: Form) -> bool:
        """Whether the error shrinks with the weights in play."""
        bound, given = self.into(target), self._given
        if given.has_negative or isinstance(bound, AsMatrix):
            return False
        if isinstance(bound, Stage):
            return bound.errs_in_proportion()
        return given.are_factors or factors.matches_each_weight(
            self._weights.dense.parts[0], given.parts[0], self.compute
        )
