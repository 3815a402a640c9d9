"""Integer pixels under whole weights give the exact sum in an integer result. This finds the way that does."""

from __future__ import annotations

import math

import numpy as np

from convlens.plan.problem import DOUBLE, Array, DType

# Under this sum|w| * max|x|, float32's error bound is less than a half.
_ROUNDS_TRUE = 45_000
# Under this, so is every partial sum exact. For a few terms, the plain sum is then faster than float64.
_WHOLE_IN_FLOAT32, _MOST_SUMMED_PLAINLY = 1 << 24, 49


def applies(source: DType, result: DType, compute: DType) -> bool:
    """float64 is exact under 2^40 by its own error bound."""
    return source.kind in "biu" and result.kind in "iu" and compute != DOUBLE


def are_whole(weights: Array | tuple[Array, ...]) -> bool:
    """Factors may be whole only as a product, and then so is its largest weight."""
    if isinstance(weights, tuple):
        return math.prod([float(np.abs(factor).max()) for factor in weights]) % 1 == 0
    return weights.dtype.kind != "f" or (
        float(weights.max(initial=0)).is_integer() and bool((weights == np.rint(weights)).all())
    )


def largest_pixel(source: DType, fill: float) -> float:
    return max(1 if source.kind == "b" else np.iinfo(source).max + 1, abs(fill))


def way(bound: float, terms: int, compute: DType, method: str) -> tuple[DType, str]:
    """The computing type and the method for sums of `terms` whole products, whose sizes add up to at most `bound`."""
    if bound < _ROUNDS_TRUE or (bound < _WHOLE_IN_FLOAT32 and method in ("direct", "layer")):
        return compute, method
    if bound < _WHOLE_IN_FLOAT32 and method == "auto" and terms <= _MOST_SUMMED_PLAINLY:
        return compute, "direct"
    return DOUBLE, method
