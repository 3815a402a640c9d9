"""Finds whether weights are small whole numbers over a power of two, so that 8-bit pixels sum exactly in 16 bits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.plan.factors import Factors
from convlens.plan.problem import Array, DType

_MOST_BITS, _MOST_TERMS = 8, 256


class Whole(NamedTuple):
    compute: DType
    shift: int  # the weights are the given ones times 2 to this power
    weights: Array
    factors: Factors | None

    @property
    def is_blur(self) -> bool:
        """Whether it is separable and symmetric, and no result exceeds the largest pixel."""
        is_symmetric = self.weights.tobytes() == self.weights[::-1].tobytes() == self.weights[:, ::-1].tobytes()
        return bool(
            self.factors and is_symmetric and self.compute.kind == "u" and self.weights.sum() <= 1 << self.shift
        )


def _bits(values: Array) -> int | None:
    """The fewest binary places that hold all of them."""
    scaled = values * 2.0**_MOST_BITS
    if not np.abs(scaled).max() <= 1 << 16:
        return None
    whole = scaled.astype(np.int32)
    if not (whole == scaled).all():
        return None
    ones = int(np.bitwise_or.reduce(whole, None)) | 1 << _MOST_BITS
    return _MOST_BITS + 1 - (ones & -ones).bit_length()


def whole(weights: Array | Factors) -> Whole | None:
    if isinstance(weights, Factors):
        if weights.down.size * weights.across.size > _MOST_TERMS:
            return None
        weights = np.outer(weights.down, weights.across)[..., None, None]
    if weights[..., 0].size > _MOST_TERMS:
        return None
    probes = weights.item(0), weights.item(weights.size // 2)  # they spare most kernels the search
    if any(each * 2.0**_MOST_BITS % 1 for each in probes) or (shift := _bits(weights)) is None:
        return None
    weights = weights * 2.0**shift
    sizes, totals = np.abs(weights).sum(axis=(0, 1, 2)), weights.sum(axis=(0, 1, 2))
    compute = np.dtype(np.int16 if weights.min() < 0 else np.uint16)
    # The largest sum has 255 under all weights of one sign, and needs room for the half that rounds it.
    if (255 * (sizes + np.abs(totals)).max() + 2**shift) / 2 > np.iinfo(compute).max:
        return None
    return Whole(compute, shift, weights.astype(compute), _factors(weights, compute))


def _factors(weights: Array, compute: DType) -> Factors | None:
    """Each filter's column and row, if they are exact. The row has no common divisor, so the column is whole too."""
    matrices = weights.astype(np.int64).transpose(3, 0, 2, 1).reshape(weights.shape[3], -1, weights.shape[1])
    terms = []
    for matrix in matrices:
        y, x = divmod(int(np.abs(matrix).argmax()), matrix.shape[1])
        across = matrix[y] // max(1, np.gcd.reduce(matrix[y]))
        down = matrix[:, x] // (across[x] or 1)
        if not np.array_equal(np.outer(down, across), matrix):
            return None
        terms.append(np.concatenate([down, across]))
    return Factors(np.array(terms, compute)[:, None], matrices.shape[1])
