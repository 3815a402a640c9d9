"""NaN and infinity where the engine's rules are not SciPy's: among the weights, and under a zero weight.

The finite values are filtered as usual. Filtered masks then show which sums hold a NaN or infinite product.
"""

from __future__ import annotations

import cmath
from collections.abc import Callable
from typing import Any

import numpy as np

from convlens.plan.problem import Array
from convlens.scipy.passes import Pass

# A BLAS starts threads of its own for a longer dot product.
_LONGEST_DOT = 8192
# The float32 error bound of a count stays under a half.
_MOST_COUNTED_IN_SINGLE = 40_000

Test = Callable[[Any], Any]


def surely_finite(array: Array) -> bool:
    """One quick pass with no copy. Values so large that their sum overflows fail too."""
    if array.dtype.kind not in "fc":
        return True
    return cmath.isfinite(
        np.vdot(array, array) if array.size <= _LONGEST_DOT else np.einsum(array, range(array.ndim), ())
    )


def has_infinity(array: Array) -> bool:
    """The engine may turn one into NaN, where SciPy's direct sums keep it."""
    return not surely_finite(array) and bool(np.isinf(array).any())


def correlate(array: Array, step: Pass, *, skips_zeros: bool = False, skips_padding: bool = False) -> Array:
    """The result of `step` in a float type, with NaN and infinity just where summing the products puts them.

    Zero weights, or the cells of a constant border, can be left out of the sums.
    """
    kernel, fill = np.asarray(step.kernel), step.options.fill

    def real(pixels: Array, weights: Array, fill: float) -> Array:
        dtype = np.finfo(np.result_type(array, step.options.dtype, np.float32)).dtype
        return _correlate_real(pixels, step.but(weights, fill=fill, dtype=dtype), skips_zeros, skips_padding)

    if array.dtype.kind != "c" and kernel.dtype.kind != "c":
        return real(array, kernel, fill)
    result = np.zeros(step.result_shape(array), np.result_type(step.options.dtype, np.complex64))
    with np.errstate(invalid="ignore"):
        result.real = real(array.real, kernel.real, fill.real)
        if kernel.dtype.kind == "c":
            result.imag = real(array.real, kernel.imag, fill.real)
        if array.dtype.kind == "c":
            result.imag += real(array.imag, kernel.real, fill.imag)
        if array.dtype.kind == kernel.dtype.kind:
            result.real -= real(array.imag, kernel.imag, fill.imag)
    return result


def _correlate_real(array: Array, step: Pass, skips_zeros: bool, skips_padding: bool) -> Array:
    kernel, fill = np.asarray(step.kernel), step.options.fill
    result = step.but(_finite(kernel), fill=float(_finite(fill))).run(_finite(array))

    def add(product: float, pixels: Test, weights: Array) -> None:
        """Add `product` to each sum in which one of `weights` meets a pixel that passes the test."""
        if weights.any():
            mask, border = pixels(array), bool(pixels(fill)) and not skips_padding
            if border or mask.any():
                counting = step.but(weights.astype(float), fill=int(border), dtype=np.dtype(np.float32))
                met = counting._replace(in_double=weights.size > _MOST_COUNTED_IN_SINGLE).run(mask) > 0.5
                with np.errstate(invalid="ignore"):
                    np.add(result, product, out=result, where=met)

    add(np.nan, np.isnan, kernel != 0 if skips_zeros else np.ones(kernel.shape, bool))
    add(np.nan, lambda x: np.ones_like(x, bool), np.isnan(kernel))
    add(np.nan, lambda x: x == 0, np.isinf(kernel))
    if not skips_zeros:
        add(np.nan, np.isinf, kernel == 0)
    if np.isinf(fill) or np.isinf(kernel).any() or np.isinf(array).any():
        for weights, sign in ((kernel > 0, np.inf), (kernel < 0, -np.inf)):
            add(sign, np.isposinf, weights)
            add(-sign, np.isneginf, weights)
            add(sign, lambda x: x > 0, weights & np.isinf(kernel))
            add(-sign, lambda x: x < 0, weights & np.isinf(kernel))
    return result


def _finite(values: Any) -> Array:
    return np.where(np.isfinite(values), values, 0)
