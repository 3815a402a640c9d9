"""Numbers as colours: the scale for a map, and a large map at the size of its panel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import CSS4_COLORS, Colormap, to_rgba_array
from numpy.typing import NDArray

from convlens.images.overview import Overview, step_for

INK, FAINT, FRAME = "#1d232b", "#66707c", "#c5cbd3"
MISSING_COLOUR = "#8fd19e"  # green, which no scale holds
SIGNED = colormaps["RdBu_r"].with_extremes(bad=MISSING_COLOUR)
UNSIGNED = colormaps["gray"].with_extremes(bad=MISSING_COLOUR)
STRENGTH = colormaps["magma"].with_extremes(bad=MISSING_COLOUR)  # small tiles are easier to tell apart than in grey

_MISSING_COLOURS = {"pink": "#ff5fd2", "white": "#ffffff", "black": "#000000"}  # where green is taken
_GREENISH = 0.1  # how far a colour's green may exceed its red and blue before it looks green
_LUMA = (0.3, 0.6, 0.1)
_DARK = 0.55  # the luma under which a cell's number is white

OUTLIER_SHARE = 0.005  # clipped at each end of a scale, so that a few extreme pixels do not wash out the rest
ROUNDING = 1e-5  # relative to the largest value: anything smaller is rounding error

Extend = Literal["neither", "min", "max", "both"]  # Matplotlib's names for the clipped ends of a colour bar


class Palette(NamedTuple):
    """A figure's colour maps, and the name of the colour that they give to missing values."""

    signed: Colormap = SIGNED
    unsigned: Colormap = UNSIGNED
    strength: Colormap = STRENGTH
    missing: str = "green"

    @property
    def is_chosen(self) -> bool:
        """Whether the user chose it, so that a key cannot say "red" or "black"."""
        return self.signed is not SIGNED


DEFAULT_PALETTE = Palette()


def palette_of(colours: Colormap | None) -> Palette:
    """`colours` for every scale. Unless it has a colour for missing values, they get one that it does not hold."""
    if colours is None:
        return DEFAULT_PALETTE
    held = colours(np.linspace(0, 1, 256))
    if colours.get_bad()[3]:
        distances = _distances(CSS4_COLORS, colours.get_bad()[np.newaxis])
        missing = min(distances, key=distances.__getitem__)
    elif (held[:, 1] - held[:, [0, 2]].max(axis=1)).max() < _GREENISH:
        missing, colours = "green", colours.with_extremes(bad=MISSING_COLOUR)
    else:
        distances = _distances(_MISSING_COLOURS, held)
        missing = max(distances, key=distances.__getitem__)
        colours = colours.with_extremes(bad=_MISSING_COLOURS[missing])
    return Palette(colours, colours, colours, missing)


def _distances(named: Mapping[str, Any], rgba: NDArray[Any]) -> dict[str, float]:
    """From each named colour to the nearest of `rgba`."""
    differences = to_rgba_array(list(named.values()))[:, np.newaxis, :3] - rgba[:, :3]
    return dict(zip(named, np.linalg.norm(differences, axis=2).min(axis=1), strict=True))


def ink_on(rgba: NDArray[Any]) -> NDArray[np.str_]:
    """The colour for a number in a cell of each of these colours."""
    return np.where(rgba[..., :3] @ _LUMA < _DARK, "white", INK)


class Scale(NamedTuple):
    colours: Colormap
    low: float
    high: float
    extend: Extend


def extend_for(below: bool, above: bool) -> Extend:
    """The ends to mark on a colour bar, if some values lie `below` or `above` it."""
    if below:
        return "both" if above else "min"
    return "max" if above else "neither"


def finite_range(values: NDArray[Any]) -> tuple[float, float] | None:
    finite = np.isfinite(values)
    if not finite.any():
        return None
    numbers = values if finite.all() else values[finite]
    return float(numbers.min()), float(numbers.max())


def largest_magnitude(values: NDArray[Any]) -> float:
    """Of the finite values, or 0 if there are none."""
    return max(map(abs, finite_range(values) or (0,)))


def scale_for(
    shown: NDArray[Any], low: float, high: float, palette: Palette = DEFAULT_PALETTE, *, may_centre: bool = True
) -> Scale:
    """Centred on zero where the values, which run from `low` to `high`, have both signs; else grey."""
    numbers = shown[np.isfinite(shown)]
    if not numbers.size:
        return Scale(palette.unsigned, 0, 1, "neither")
    outliers = int(OUTLIER_SHARE * (numbers.size - 1))
    numbers.sort()  # vectorised, and so quicker than the two selections of `numpy.quantile`
    bottom, top = float(numbers[outliers]), float(numbers[-1 - outliers])
    if top - bottom <= ROUNDING * max(top, -bottom):  # only the outliers differ, so do not clip them
        bottom, top = low, high
    limit = max(top, -bottom)
    if may_centre and min(-low, high) > ROUNDING * limit:
        colours, bottom, top = palette.signed, -limit, limit
    elif top - bottom <= ROUNDING * limit:  # flat, so there is no detail to magnify
        colours, bottom, top = palette.unsigned, min(0, 2 * low), max(0, 2 * high) if limit else 1
    else:
        colours = palette.unsigned
    return Scale(colours, bottom, top, extend_for(low < bottom, high > top))


def as_colours(weights: NDArray[Any]) -> NDArray[np.float64]:
    """A kernel over red, green and blue as the patch that excites it most. Zero is mid-grey."""
    weights = np.nan_to_num(weights, nan=0, posinf=0, neginf=0).astype(np.float64)
    colours: NDArray[np.float64] = 0.5 + weights / (2 * np.abs(weights).max() or 1)
    return colours


def reduced(values: NDArray[Any], longest: int, *, keep_peaks: bool) -> NDArray[Any]:
    """`values` in blocks, so that no side is over `longest`: their means, or their values farthest from zero."""
    overview = Overview.of(values, step_for(values.shape, longest))
    return overview.peaks() if keep_peaks else overview.means()
