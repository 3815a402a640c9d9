"""A real kernel with one axis for each of an array's, its 1-D factors if it has any, and its packed forms."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.cpu.dispatch import Dispatcher
from convlens.cpu.planning import tuning
from convlens.ops.shapes import Shape
from convlens.plan import factors
from convlens.plan.problem import Array, Problem, Run

CACHED_PROBLEMS, KEPT_PACKINGS = 256, 16

dispatcher_of = functools.lru_cache(CACHED_PROBLEMS)(Dispatcher)


class Weights:
    """`values` is the dense kernel, or one float64 factor for each axis."""

    def __init__(self, values: Array | tuple[Array, ...]) -> None:
        self.values, self.are_factors = values, isinstance(values, tuple)
        self.parts = values if isinstance(values, tuple) else (values,)
        self.shape: Shape = tuple(map(len, values)) if isinstance(values, tuple) else values.shape
        self._packed: dict[tuple[Problem, str, Shape], Run] = {}
        self._passes: dict[tuple[Shape, ...], list[Weights]] = {}
        self._found: dict[int, Weights | None] = {}

    @functools.cached_property
    def total(self) -> float:
        return math.prod([float(part.sum(dtype=np.float64)) for part in self.parts])

    @functools.cached_property
    def magnitude(self) -> float:
        """sum|w|"""
        return math.prod([float(np.abs(part).sum(dtype=np.float64)) for part in self.parts])

    @functools.cached_property
    def largest(self) -> float:
        """It is 0 only if every weight is, even where a product of factors underflows."""
        sizes = [float(np.abs(part).max()) for part in self.parts]
        return max(math.prod(sizes), math.ulp(0)) if all(sizes) else 0

    @property
    def smallest(self) -> float:
        """The least size of a weight that is not zero."""
        return math.prod([float(np.abs(part).min(where=part != 0, initial=np.inf)) for part in self.parts])

    @functools.cached_property
    def has_negative(self) -> bool:
        return any(part.min() < 0 for part in self.parts)

    @functools.cached_property
    def is_box(self) -> bool:
        """Whether it has equal weights, and enough for passes of their own."""
        (dense,) = self.dense.parts
        return dense.size >= tuning.FEWEST_BOX_ROWS and bool((dense == dense.item(0)).all())

    def absolute(self) -> Weights:
        return Weights(tuple(map(np.abs, self.parts)) if self.are_factors else np.abs(self.parts[0]))

    def over(self, divisor: float) -> Weights:
        first, *others = self.parts
        first = np.divide(first, divisor, dtype=np.float64)
        return Weights((first, *others) if self.are_factors else first)

    @functools.cached_property
    def dense(self) -> Weights:
        return Weights(functools.reduce(np.multiply.outer, self.parts)) if self.are_factors else self

    def factored(self, itemsize: int) -> Weights | None:
        """The same kernel as factors, if that saves time and leaves most of the allowed error to the passes."""
        if self.are_factors:
            return self
        if itemsize not in self._found:
            self._found[itemsize] = self._factored(factors.TOLERANCE[itemsize] / 4)
        return self._found[itemsize]

    def _factored(self, tolerance: float) -> Weights | None:
        (dense,) = self.parts
        if dense.size < tuning.FEWEST_TERMS_SPLIT or not 0 < self.magnitude < math.inf:
            return None
        pivot: Any = np.unravel_index(np.abs(dense).argmax(), dense.shape)
        lines = [dense[(*pivot[:n], slice(None), *pivot[n + 1 :])].astype(np.float64) for n in range(dense.ndim)]
        found = (lines[0], *(line / float(dense[pivot]) for line in lines[1:]))
        for planes in (slice(len(dense) // 3, len(dense) // 3 + 1), slice(None)):  # one rules out most kernels
            product = functools.reduce(np.multiply.outer, (found[0][planes], *found[1:]))
            if not np.abs(product - dense[planes]).sum() <= tolerance * self.magnitude:
                return None
        return Weights(found)

    def passes(self, groups: tuple[Shape, ...]) -> list[Weights]:
        """Of factors: one kernel for each group of axes. All but the last shrink their input, so none overflows."""
        if groups not in self._passes:
            scaled, one = list(self.parts), np.ones(1)
            *earlier, last = (axis for group in groups for axis in group)
            for axis, part in enumerate(self.parts):
                if axis != last:
                    # A power of two keeps whole weights exact.
                    gain = np.ldexp(2.0, np.frexp(np.abs(part).sum())[1]) if axis in earlier else part[0]
                    scaled[axis], scaled[last] = part / gain if axis in earlier else one, scaled[last] * gain
            self._passes[groups] = [
                Weights(tuple([part if axis in group else one for axis, part in enumerate(scaled)])) for group in groups
            ]
        return self._passes[groups]

    def for_engine(self, problem: Problem, roles: Sequence[int]) -> Array | factors.Factors:
        """`roles` are the axes of the problem's rows, columns and channels, as far as it has any."""
        geometry = problem.geometry
        if self.are_factors:
            parts = self.passes((tuple(roles),))[0].parts
            return factors.Factors(np.concatenate([parts[axis] for axis in roles])[None, None], geometry.rows.taps)
        (dense,) = self.parts
        ordered = dense.transpose(*roles, *(axis for axis in range(dense.ndim) if axis not in roles))
        return ordered.astype(problem.compute, copy=False).reshape(geometry.rows.taps, geometry.columns.taps, -1, 1)

    def packed(self, problem: Problem, method: str, roles: Shape) -> Run:
        run = self._packed.get((problem, method, roles))
        if run is None:
            if len(self._packed) >= KEPT_PACKINGS:
                self._packed.clear()
            run = dispatcher_of(problem, method).load(self.for_engine(problem, roles))
            self._packed[problem, method, roles] = run
        return run
