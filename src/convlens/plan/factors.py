"""Finds a kernel's rank, and splits it into columns and rows within the accuracy rule."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.geometry import ceil_div
from convlens.plan.problem import Array

# Terms that a 1-D pass adds up before it starts afresh; short, because the errors of two passes add.
BLOCK_TERMS = 32
TOLERANCE = {4: 1e-5, 8: 1e-13}


class Factors(NamedTuple):
    down: Array  # (filters, kernel rows * channels, rank)
    across: Array  # (filters, kernel columns, rank)
    floors: Array | None = None  # if terms of mixed signs stand for a filter that has no negative weight

    @property
    def rank(self) -> int:
        return int(self.down.shape[2])

    @property
    def symmetric(self) -> bool:
        return np.array_equal(self.across, self.across[:, ::-1])


def floors(weights: Array) -> Array:
    """Each filter's lowest sum over pixels that are not negative: 0, or -inf if it has a negative weight."""
    return np.where(weights.min(axis=(0, 1, 2)) < 0, -np.inf, 0)


def _matrices(weights: Array) -> Array:
    rows, columns, channels, filters = weights.shape
    return np.array(weights.transpose(3, 0, 2, 1), np.float64, order="C").reshape(filters, rows * channels, columns)


def _roundings(terms: int) -> int:
    """How many roundings a term can meet on its way through a blocked sum."""
    return terms if terms <= BLOCK_TERMS else BLOCK_TERMS + min(32, ceil_div(2 * terms, BLOCK_TERMS))


def _common_unit(columns: Array, pivots: Array) -> Array:
    """The greatest common divisor of each column's weights, with which integer kernels split exactly."""
    shifts = 24 - np.frexp(pivots)[1][:, None]
    divisors = np.gcd.reduce(np.ldexp(columns, shifts).astype(np.int64), axis=1, keepdims=True)
    units: Array = np.ldexp(np.maximum(divisors, 1), -shifts)
    return units


@np.errstate(all="ignore")
def split(weights: Array, most: int) -> Factors | None:
    """The fewest terms, up to `most`, that give every filter; by elimination with full pivoting."""
    if weights.shape[3] > 1 and split(weights[..., :1], most) is None:  # a dense bank fails at its first filter
        return None
    rest = _matrices(weights)
    filters, height, width = rest.shape
    each, size = np.arange(filters), np.abs(rest).reshape(filters, -1)
    allowed = TOLERANCE[weights.itemsize] * size.sum(axis=1)
    downs, acrosses, magnitude = [], [], np.zeros(filters)
    for rank in range(1, min(most, height, width) + 1):
        row, column = np.divmod(size.argmax(axis=1), width)
        pivot = rest[each, row, column]
        unit = _common_unit(rest[each, :, column], pivot)
        down, across = (
            rest[each, :, column] / unit,
            rest[each, row] / (np.where(pivot == 0, 1, pivot)[:, None] / unit),
        )
        rest -= down[:, :, None] * across[:, None, :]
        # A first pass of gain 1/2 or less cannot overflow; a power of two keeps integer kernels exact.
        gain = np.ldexp(2.0, np.frexp(np.abs(down).sum(axis=1))[1])[:, None]
        downs.append(down / gain)
        acrosses.append(across * gain)
        magnitude += np.abs(down).sum(axis=1) * np.abs(across).sum(axis=1)
        size = np.abs(rest).reshape(filters, -1)
        residual = size.sum(axis=1)
        if (residual <= allowed / 2).all():
            # Terms that cancel magnify rounding. A running sum is, on average, half its final size.
            roundings = (_roundings(height) + _roundings(rank * width)) / 2 + 4
            rounding = magnitude * (roundings * float(np.finfo(weights.dtype).eps) / 2)
            found = Factors(np.stack(downs, axis=2), np.stack(acrosses, axis=2))
            fits = np.abs(found.across).max() <= np.finfo(weights.dtype).max
            if not (fits and (residual + rounding <= allowed).all()):
                return None
            # The first term has the weights' own signs, so one term alone keeps the sign rule.
            return found._replace(floors=lowest) if rank > 1 and (lowest := floors(weights)).max() == 0 else found
    return None


def by_columns(weights: Array) -> Factors:
    """The exact split that every kernel has: one term for each column."""
    matrices = _matrices(weights)
    filters, _, width = matrices.shape
    return Factors(matrices, np.broadcast_to(np.eye(width), (filters, width, width)))
