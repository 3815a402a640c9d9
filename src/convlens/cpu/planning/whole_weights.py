"""Finds whether weights are small whole numbers over a power of two, so that 8-bit pixels sum exactly in 16 bits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.plan.factors import Factors
from convlens.plan.problem import Array, DType

_MOST_BITS = 8
# The most that a filter's weights of one sign may add up to, with room for the half that rounds the sum.
_ROOM = {np.dtype(np.uint16): 256, np.dtype(np.int16): 128}


class Whole(NamedTuple):
    compute: DType
    shift: int  # the weights are the given ones times 2 to this power
    weights: Array
    factors: Factors | None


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


def whole(weights: Array | None, split: Factors | None) -> Whole | None:
    """Of dense `weights`, their `split`, or both."""
    if weights is None:
        assert split is not None
        if split.down.size * split.across.size > _ROOM[np.dtype(np.uint16)]:
            return None
        weights = np.outer(split.down, split.across)[..., None, None]
    if not (weights.item(0) * 2.0**_MOST_BITS).is_integer() or (shift := _bits(weights)) is None:
        return None
    weights = weights * 2.0**shift
    sizes, totals = np.abs(weights).sum(axis=(0, 1, 2)), weights.sum(axis=(0, 1, 2))
    compute = np.dtype(np.int16 if weights.min() < 0 else np.uint16)
    if (sizes + np.abs(totals)).max() > 2 * _ROOM[compute]:
        return None
    return Whole(
        compute, shift, weights.astype(compute), _factors(weights, compute) if split and split.rank == 1 else None
    )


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
