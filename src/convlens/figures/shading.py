"""Numbers as colours: the scale for a map, and a large map at the size of its panel."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap
from numpy.typing import NDArray

MISSING_COLOUR = "#8fd19e"  # green, which neither scale holds
SIGNED = colormaps["RdBu_r"].with_extremes(bad=MISSING_COLOUR)
UNSIGNED = colormaps["gray"].with_extremes(bad=MISSING_COLOUR)

_OUTLYING = 0.005  # the share of pixels that may lie past an end, so that a few do not wash out the rest
_ROUNDING = 1e-5  # a sign this small beside the other is the arithmetic's


class Scale(NamedTuple):
    colours: Colormap
    low: float
    high: float
    past: Literal["neither", "min", "max", "both"]  # the ends that some values lie beyond


def finite_range(values: NDArray[Any]) -> tuple[float, float] | None:
    finite = np.isfinite(values)
    if not finite.any():
        return None
    numbers = values if finite.all() else values[finite]
    return float(numbers.min()), float(numbers.max())


def scale_for(shown: NDArray[Any], low: float, high: float, *, may_centre: bool = True) -> Scale:
    """Centred on zero where the values, which run from `low` to `high`, have both signs; else grey."""
    numbers = shown[np.isfinite(shown)]
    if not numbers.size:
        return Scale(UNSIGNED, 0, 1, "neither")
    bottom = float(np.quantile(numbers, _OUTLYING, method="lower"))
    top = float(np.quantile(numbers, 1 - _OUTLYING, method="higher"))
    if top - bottom <= _ROUNDING * max(top, -bottom):  # all but a few values are alike: those few are the map
        bottom, top = low, high
    reach = max(top, -bottom)
    if may_centre and min(-low, high) > _ROUNDING * reach:
        colours, bottom, top = SIGNED, -reach, reach
    elif top - bottom <= _ROUNDING * reach:  # flat, so there is no detail to magnify
        colours, bottom, top = UNSIGNED, min(0, 2 * low), max(0, 2 * high) if reach else 1
    else:
        colours = UNSIGNED
    below, above = low < bottom, high > top
    return Scale(colours, bottom, top, "both" if below and above else "min" if below else "max" if above else "neither")


def reduced(values: NDArray[Any], longest: int, *, keep_peaks: bool) -> NDArray[np.float64]:
    """`values` in blocks, so that no side is over `longest`. A block with no finite value is NaN.

    A block gives its mean, or with `keep_peaks` its value farthest from zero: the mean of a thin edge's two
    signs is nothing.
    """
    down, across = (-(-side // longest) for side in values.shape[:2])
    step = max(down, across)
    if step == 1:
        return np.where(np.isfinite(values), values, np.nan).astype(np.float64)
    starts = np.arange(0, values.shape[1], step)
    rows = []
    for top in range(0, len(values), step):
        strip = values[top : top + step]
        finite = np.isfinite(strip)
        numbers = np.where(finite, strip, 0).astype(np.float64)
        counts = np.add.reduceat(finite.sum(axis=0), starts)
        if keep_peaks:
            high = np.maximum.reduceat(numbers.max(axis=0), starts)
            low = np.minimum.reduceat(numbers.min(axis=0), starts)
            row = np.where(high >= -low, high, low)
        else:
            row = np.add.reduceat(numbers.sum(axis=0), starts) / np.maximum(counts, 1)
        rows.append(np.where(counts, row, np.nan))
    return np.array(rows)
