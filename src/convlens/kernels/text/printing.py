"""Weights as short text for people to read."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

_LARGEST_DENOMINATOR = 1000


def weight_texts(weights: NDArray[np.float64], digits: int) -> NDArray[np.str_]:
    """Each of a few weights as a whole number or a fraction where that is exact, or else as a decimal.

    Decimals share the number of places that gives the largest weight `digits` significant digits.
    """
    values = weights.ravel().tolist()
    largest = max(map(abs, values))
    if largest and not 1e-4 <= largest < 1e7:
        texts = [f"{value:.{digits}g}" for value in values]
    else:
        places = max(0, digits - 1 - math.floor(math.log10(largest or 1)))
        exact = _exact_places(weights, most=max(places, 3))
        fractions = _as_fractions(values) if exact is None else []
        places = places if exact is None else exact
        texts = fractions or [f"{value:z.{places}f}" if value else "0" for value in values]
    return np.array(texts).reshape(weights.shape)


def _exact_places(weights: NDArray[np.float64], most: int) -> int | None:
    fits = (n for n in range(most + 1) if np.allclose(weights.round(n), weights, rtol=1e-12, atol=0))
    return next(fits, None)


def _as_fractions(values: list[float]) -> list[str]:
    """Over their common denominator, as textbooks print them; empty if they have no small one."""
    common = math.lcm(*(Fraction(v).limit_denominator(_LARGEST_DENOMINATOR).denominator for v in values))
    if common > _LARGEST_DENOMINATOR or not all(math.isclose(v * common, round(v * common)) for v in values):
        return []
    return [f"{round(value * common)}/{common}" if value else "0" for value in values]
