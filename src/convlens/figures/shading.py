"""Numbers as colours: the scale for a map, and a large map at the size of its panel."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap
from numpy.typing import NDArray

from convlens.images.overview import Overview, step_for

MISSING_COLOUR = "#8fd19e"  # green, which no scale holds
SIGNED = colormaps["RdBu_r"].with_extremes(bad=MISSING_COLOUR)
UNSIGNED = colormaps["gray"].with_extremes(bad=MISSING_COLOUR)
STRENGTH = colormaps["magma"].with_extremes(bad=MISSING_COLOUR)  # tells small tiles apart better than grey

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


def as_colours(weights: NDArray[Any]) -> NDArray[np.float64]:
    """A kernel over red, green and blue as the patch that excites it most. Zero is mid-grey."""
    weights = np.nan_to_num(weights, nan=0, posinf=0, neginf=0).astype(np.float64)
    colours: NDArray[np.float64] = 0.5 + weights / (2 * np.abs(weights).max() or 1)
    return colours


def reduced(values: NDArray[Any], longest: int, *, keep_peaks: bool) -> NDArray[Any]:
    """`values` in blocks, so that no side is over `longest`: their means, or their values farthest from zero."""
    overview = Overview.of(values, step_for(values.shape, longest))
    return overview.peaks() if keep_peaks else overview.means()
