"""A kernel as a sum of columns times rows, and how closely such a split must match it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlens.geometry import ceil_div
from convlens.plan.problem import Array, DType

# Terms that a 1-D pass adds up before it starts afresh; short, because the errors of two passes add.
BLOCK_TERMS = 32
# The accuracy rule's bound, and the unit of rounding, by the bytes of the computing type.
TOLERANCE = {4: 1e-5, 8: 1e-13}
_MOST_PROBED = 64
_MOST_DIRECT_ROUNDINGS = 160
_ROUNDOFF = {4: 2.0**-24, 8: 2.0**-53}


class Factors(NamedTuple):
    terms: Array  # (filters, rank, kernel rows * channels + kernel columns): each term's column, and then its row
    height: int
    floors: Array | None = None  # if terms of mixed signs stand for a filter that has no negative weight

    @property
    def rank(self) -> int:
        return self.terms.shape[1]  # type: ignore[no-any-return]

    @property
    def down(self) -> Array:
        return self.terms[..., : self.height]

    @property
    def across(self) -> Array:
        return self.terms[..., self.height :]

    @property
    def is_symmetric(self) -> bool:
        """Along the rows."""
        return self.across.tobytes() == self.across[..., ::-1].tobytes()


def is_flat(factors: Array) -> bool:
    """Whether each has equal taps, of which there are two or more. The first test spares most kernels the second."""
    return factors.item(0, 0, -1) == factors.item(0, 0, -2) and bool((factors == factors[..., -1:]).all())


def floors(weights: Array) -> Array:
    """Each filter's lowest sum over pixels that are not negative: 0, or -inf if it has a negative weight."""
    return np.where(weights.min(axis=(0, 1, 2)) < 0, -np.inf, 0)


def may_have_rank_one(weights: Array) -> bool:
    """False if one 2x2 minor of the first filter already rules it out. That spares a small dense kernel the search."""
    if weights[..., 0].size > _MOST_PROBED:
        return True
    rows = weights[:, :, 0, 0].tolist()
    allowed = TOLERANCE[weights.itemsize] * sum([abs(weight) for weight in weights[..., 0].ravel().tolist()])
    (a, b), (c, d) = ((row[0], row[len(row) // 2]) for row in (rows[0], rows[len(rows) // 2]))
    return not abs(a * d - b * c) > 2 * allowed * (max(abs(a), abs(b), abs(c), abs(d)) + allowed)


def rounding_share(height: int, width: int, rank: int, itemsize: int) -> float:
    """What both passes may lose to rounding, as a share of the terms' sizes. A running sum is half its final size."""
    return ((_roundings(height) + _roundings(rank * width)) / 2 + 4) * _ROUNDOFF[itemsize]


def rounding_of_passes(pair: Sequence[int], others: Sequence[int], itemsize: int) -> float:
    """The same for a `pair` of passes, if there is one, and a direct sum along each of the `others`, by their taps."""
    direct = sum([min(taps, _MOST_DIRECT_ROUNDINGS) / 2 + 1 for taps in others]) * _ROUNDOFF[itemsize]
    return direct + (rounding_share(pair[0], pair[1], 1, itemsize) if pair else 0)


def matches_each_weight(terms: Array, weights: Array, compute: DType) -> bool:
    """Whether a split is accurate for each weight of its own, however small. No weight may be negative."""
    allowed = TOLERANCE[compute.itemsize] / 8 * weights + np.finfo(compute).smallest_subnormal
    return bool((np.abs(terms - weights) <= allowed).all())


def _roundings(terms: int) -> int:
    """How many roundings a term can meet on its way through a blocked sum."""
    return terms if terms <= BLOCK_TERMS else BLOCK_TERMS + min(32, ceil_div(2 * terms, BLOCK_TERMS))


def matrices(weights: Array) -> Array:
    """A float64 copy, (filters, kernel rows, channels, kernel columns)."""
    return weights.transpose(3, 0, 2, 1).astype(np.float64, order="C")


def by_columns(weights: Array) -> Factors:
    """The exact split that every kernel has: one term for each column."""
    _, width, _, filters = weights.shape
    down = matrices(weights).reshape(filters, -1, width).transpose(0, 2, 1)
    return Factors(np.concatenate([down, np.broadcast_to(np.eye(width), (filters, width, width))], 2), down.shape[2])
