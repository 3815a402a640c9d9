"""A full-size map as a small picture of levels, on the scale that the figures use. The page adds the colours."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convlens.figures.shading import SIGNED, UNSIGNED, Scale, scale_for
from convlens.images.overview import Overview, step_for
from convlens.images.picture import Pixels

# The longest side of a panel, of one of a pair, of a thumbnail, and of one of very many.
LARGE, MEDIUM, SMALL, THUMBNAIL = 960, 720, 240, 160
_TOP_LEVEL, _MISSING_LEVEL = 254, 255
_SAMPLED_SIDE = 160  # enough for the percentiles of a scale


class Reduced(NamedTuple):
    """A value for each block of a map, the whole map's finite range, and the scale to show it on."""

    values: Pixels
    low: float
    high: float
    scale: Scale


def reduced(plane: Pixels | Overview, longest: int, scale: Scale | None = None) -> Reduced:
    """As in a figure: a block's value farthest from zero where both signs show, and else its mean."""
    overview = plane if isinstance(plane, Overview) else Overview.of(plane, step_for(plane.shape, longest))
    low, high = overview.finite_range or (0, 0)
    values = overview.means() if scale else overview.shown()
    skip = step_for(values.shape, _SAMPLED_SIDE)
    return Reduced(values, low, high, scale or scale_for(values[::skip, ::skip], low, high))


def brightness_scale(planes: Pixels) -> Scale:
    """Black to white for a picture, stretched only if its values are not between 0 and 1."""
    skip = step_for(planes.shape[1:], _SAMPLED_SIDE)
    sample = planes[:, ::skip, ::skip]
    sample = sample[np.isfinite(sample)]
    if not sample.size or (sample.min() >= 0 and 0.25 <= sample.max() <= 1):
        return Scale(UNSIGNED, 0, 1, "neither")
    return scale_for(sample, float(sample.min()), float(sample.max()), may_centre=False)


def layer_scale(values: Pixels, share: float = 0.995) -> Scale:
    """One colour scale for a whole layer, so that weak maps look weak. It holds that `share` of the values."""
    # After a ReLU, most values are 0 and a few are far above the rest.
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    reach = float(np.quantile(sizes, share, method="higher")) if sizes.size else 1
    return Scale(SIGNED, -reach, reach, "neither") if (values < 0).any() else Scale(UNSIGNED, 0, reach, "neither")


@np.errstate(over="ignore", invalid="ignore")
def levels(values: Pixels, scale: Scale) -> Pixels:
    shares = (values - scale.low) / (scale.high - scale.low)
    shares *= _TOP_LEVEL
    shares += 0.5
    result: Pixels = shares.clip(0, _TOP_LEVEL, out=shares).astype(np.uint8)
    result[~np.isfinite(values)] = _MISSING_LEVEL
    return result


def shaded(plane: Pixels | Overview, longest: int, scale: Scale | None = None) -> dict[str, Any]:
    values, low, high, scale = reduced(plane, longest, scale)
    return {"levels": levels(values, scale), "size": plane.shape, "range": (low, high), "scale": described(scale)}


def as_channels(shown: list[dict[str, Any]]) -> dict[str, Any]:
    """The `shaded` planes of one picture, which share a scale, with their levels as (C, H, W)."""
    return shown[0] | {"levels": np.stack([each["levels"] for each in shown]), "range": None}


def described(scale: Scale) -> dict[str, Any]:
    return {"low": scale.low, "high": scale.high, "signed": scale.colours is SIGNED}
