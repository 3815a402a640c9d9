"""What an `ndimage` call computes: a sum or a norm of terms, each one a chain of passes."""

from __future__ import annotations

import cmath
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlens.ops.nd.call import Call
from convlens.ops.shapes import Shape
from convlens.plan.problem import Array, DType
from convlens.plan.separable import Separable
from convlens.scipy import nonfinite, timing
from convlens.scipy.adapters import NeedsScipy, Plan
from convlens.scipy.chains import differences_first
from convlens.scipy.passes import EXACT_BELOW, MOST_PIXELS_IN_DOUBLE, Pass, magnitude, stored


class Recipe(NamedTuple):
    """A call's work, whatever its types. With no terms, the result is a copy."""

    terms: Sequence[Sequence[Pass]]
    is_sum: bool = False  # of several filters in SciPy, though they may be one term here
    is_norm: bool = False  # the root of the terms' summed squares, in place of their sum
    skips_zeros: bool = False  # zero weights are outside the window
    promotes: bool = False  # a real `output` type becomes complex if the result is, and is not refused
    is_running_sum: bool = False  # in SciPy, where a NaN then spoils the rest of its line


def _weights(step: Pass) -> Sequence[Array]:
    return step.kernel.factors if isinstance(step.kernel, Separable) else [step.kernel]


def _has_zeros(weights: Array) -> bool:
    return not (weights.real.all() and (weights.dtype.kind != "c" or weights.imag.all()))


def _copied(array: Array, dtype: DType, out: Array | None) -> Array:
    out = np.empty(array.shape, dtype) if out is None else out
    out[...] = array
    return out


class Filter(Plan):
    """A recipe for an input type and a result type. Its operands are the input, and the output array or None."""

    def __init__(self, recipe: Recipe, source: DType, dtype: DType, promoted: bool) -> None:
        self.recipe, self._source, self.dtype, self.promoted = recipe, source, dtype, promoted
        self._sums = np.result_type(source, dtype, np.float32)
        self._terms = [[step.but(dtype=self._sums) for step in term] for term in recipe.terms]
        steps = list(itertools.chain(*recipe.terms))
        weights = [each for step in steps for each in _weights(step)]
        self.weight_count = sum(each.size for each in weights)
        self._has_finite_fill = all(cmath.isfinite(step.options.fill) for step in steps)
        self._has_infinite_fill = any(cmath.isinf(step.options.fill) for step in steps)
        self._has_holes = recipe.skips_zeros and any(map(_has_zeros, weights))
        self._suits_engine = all(np.isfinite(each).all() for each in weights) and (
            self._has_finite_fill or not self._has_holes
        )
        self._is_supported = all(each.char not in "egGOSUVMm" for each in (source, dtype)) and (
            dtype.kind != "c" or any(each.kind == "c" for each in (source, *(each.dtype for each in weights)))
        )
        self._is_whole = (
            dtype.kind in "biu"
            and source.kind in "biu"
            and not recipe.is_norm
            and all(float(step.options.fill).is_integer() for step in steps)
            and all(np.isfinite(each).all() and (each == np.rint(each)).all() for each in weights)
        )
        self._sizes = {axis: n for step in steps for axis, n in zip(step.options.axes, step.kernel.shape, strict=True)}
        self._is_long_box = recipe.is_running_sum and max(self._sizes.values(), default=0) > timing.LONGEST_QUICK_BOX
        is_chain = len(recipe.terms) == 1 and not recipe.is_norm and dtype.kind != "b" and self._suits_engine
        self._ends_in_a_pass = is_chain and not self._has_holes
        # Most calls are one pass from the input into the result.
        self._only = steps[0].but(dtype=dtype) if is_chain and len(steps) == 1 and self._is_supported else None
        # On a small array, finding the engine's call again takes a quarter of the time.
        self._latest: tuple[tuple[Shape, Shape], Call] | None = None

    def run(self, array: Array, out: Array | None) -> Array:
        if self._only and array.ndim and (not self._has_holes or nonfinite.surely_finite(array)):
            latest = self._latest
            if out is None and latest and latest[0] == (array.shape, array.strides):
                return latest[1].run(array, None)
            if array.size:
                if out is None and array.size <= MOST_PIXELS_IN_DOUBLE and array.flags.c_contiguous:
                    self._latest = (array.shape, array.strides), self._only.prepared(array)
                return self._only.run(array, out)
        if not self._terms or not array.size:
            return _copied(array, self.dtype, out)
        if not self._is_supported:
            raise RuntimeError(
                f"filtering {array.dtype} into {self.dtype} is not supported; use integers, float32, float64 or their "
                "complex types, and a complex output only for a complex input or weights"
            )
        if not array.ndim:
            result = self.run(array[None], None if out is None else out[None])
            return result.reshape(()) if out is None else out
        if self._ends_in_a_pass:
            *earlier, last = self._terms[0]
            return last.but(dtype=self.dtype).run(functools.reduce(self._filtered, earlier, array), out)
        if self.dtype.kind != "b":
            return stored(self._combined(array), self.dtype, out)
        if not self._is_whole or self.recipe.is_sum:
            raise NeedsScipy("a bool result of this filter needs SciPy; pass output=float, and then compare")
        lowest_byte = np.rint(self._combined(array)) % 256  # is what SciPy stores
        return _copied(lowest_byte, self.dtype, out)

    def _combined(self, array: Array) -> Array:
        total = None
        with np.errstate(invalid="ignore", over="ignore"):
            for term in self._terms:
                values = functools.reduce(self._filtered, term, array)
                if self.recipe.is_norm:
                    values *= values
                total = values if total is None else np.add(total, values, out=total)
            assert total is not None
            return np.sqrt(total, out=total) if self.recipe.is_norm else total

    def _filtered(self, array: Array, step: Pass) -> Array:
        if self._suits_engine and (not self._has_holes or nonfinite.surely_finite(array)):
            return step.run(array)
        return nonfinite.correlate(array, step, skips_zeros=self.recipe.skips_zeros)

    def replacing_scipy(self, array: Array, out: Array | None) -> Plan | None:
        if not self._terms or (self._is_long_box and not timing.box(array, self._sizes).is_close_or_won):
            return None
        return self._closer if self._agrees(array, out) else None

    @functools.cached_property
    def _closer(self) -> Filter:
        """Code that was written for SciPy relies on more than the error bound, and magnifies what differs.

        So this filter sums in float64 as SciPy does, and its slope of a flat area is exactly zero.
        """
        if self.dtype.kind not in "fc":
            return self
        terms = [
            [each._replace(in_double=True) for step in term for each in differences_first(step)]
            for term in self.recipe.terms
        ]
        return Filter(self.recipe._replace(terms=terms), self._source, self.dtype, self.promoted)

    def yields_to_scipy(self, array: Array, out: Array | None) -> bool:
        return self._is_long_box and timing.box(array, self._sizes).is_far_behind and self._agrees(array, out)

    def _agrees(self, array: Array, out: Array | None) -> bool:
        """Whether the result is SciPy's, within the error bound."""
        rereads = self.recipe.is_sum or self.recipe.is_norm or self.dtype.kind == "c"
        if rereads and out is not None and np.may_share_memory(array, out):
            return False  # SciPy's later terms read what its first one wrote
        if self.dtype.kind in "fc":
            if self.recipe.is_running_sum:
                return self._has_finite_fill and nonfinite.surely_finite(array)
            return not (self._has_infinite_fill or nonfinite.has_infinity(array))
        return self._is_whole and self.dtype.kind != "b" and self._fits(array)

    def _fits(self, array: Array) -> bool:
        """Whether no sum, and so no partial one, can leave the integer result's range or be inexact."""
        steps = list(itertools.chain(*self._terms))
        weights, fills = [each for step in steps for each in _weights(step)], [step.options.fill for step in steps]
        if self.dtype.kind == "u" and min(array.min(), *fills, *(each.min() for each in weights)) < 0:
            return False
        gain = math.prod(max(1.0, float(np.abs(each).sum())) for each in weights) * len(self._terms)
        return bool(gain * max(magnitude(array), *map(abs, fills)) <= min(np.iinfo(self.dtype).max, EXACT_BELOW - 1))
