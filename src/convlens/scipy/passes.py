"""One call of the engine, with its result in C order as SciPy's are."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convlens.ops.nd import call
from convlens.ops.signature import Options
from convlens.plan.problem import Array, DType
from convlens.plan.separable import Separable

# SciPy's ndimage sums in float64. Up to this many pixels that costs only microseconds, so we do too.
MOST_PIXELS_IN_DOUBLE = 1 << 14
# Integers under whole weights are exact while sum|w| * max|x| is below this.
EXACT_BELOW = 1 << 40

Pads = tuple[tuple[int, int], ...]


def options(axes: tuple[int, ...], pads: Pads, border: Any, fill: complex, dtype: DType, **others: Any) -> Options:
    return Options(axes, pads, border, 1, 1, fill, False, dtype, "auto", "propagate")._replace(**others)


class Pass(NamedTuple):
    kernel: Array | Separable
    options: Options
    in_double: bool = False

    def run(self, array: Array, out: Array | None = None) -> Array:
        kernel, settings, in_double = self
        if out is None and not array.flags.c_contiguous:
            out = np.empty(self.result_shape(array), settings.dtype)
        return call.run(array, kernel, out, settings, in_double or array.size <= MOST_PIXELS_IN_DOUBLE)

    def prepared(self, array: Array) -> call.Call:
        """The call that `run` makes for a small array in C order."""
        return call.prepare((array.shape, array.strides, array.dtype), self.kernel, None, self.options, True)

    def result_shape(self, array: Array) -> list[int]:
        shape = list(array.shape)
        for axis, taps, pads in zip(self.options.axes, self.kernel.shape, self.options.padding, strict=True):
            shape[axis] += sum(pads) + 1 - taps
        return shape

    def but(self, kernel: Array | Separable | None = None, **changes: Any) -> Pass:
        return Pass(self.kernel if kernel is None else kernel, self.options._replace(**changes), self.in_double)


def stored(values: Array, dtype: DType, out: Array | None) -> Array:
    """A new array of sums as the result, rounded and clamped by the engine's rule."""
    if out is None and values.dtype == dtype:
        return values
    return Pass(np.ones(1), options((values.ndim - 1,), ((0, 0),), "constant", 0, dtype)).run(values, out)


def magnitude(integers: Array) -> int:
    return max(int(integers.max()), -int(integers.min()))
