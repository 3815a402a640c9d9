"""A full-size map as a small picture of levels, on the scale that the figures use. The page adds the colours."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convlens.figures.shading import SIGNED, UNSIGNED, Scale, scale_for
from convlens.images.overview import Overview, step_for
from convlens.images.picture import Pixels

LARGE, MEDIUM, SMALL = 960, 720, 240  # the longest side of a panel, of one of a pair, and of a thumbnail
_TOP_LEVEL, _MISSING_LEVEL = 254, 255
_SAMPLED_SIDE = 160  # enough for the percentiles of a scale


class Reduced(NamedTuple):
    """A value for each block of a map, the whole map's finite range, and the scale to show it on."""

    values: Pixels
    low: float
    high: float
    scale: Scale


@np.errstate(over="ignore", invalid="ignore")
def reduced(plane: Pixels, longest: int, scale: Scale | None = None) -> Reduced:
    """As in a figure: a block's value farthest from zero where both signs show, and else its mean."""
    step = step_for(plane.shape, longest)
    low, high = float(plane.min()), float(plane.max())
    if not np.isfinite([low, high]).all():
        overview = Overview.of(plane, step)
        low, high = overview.finite_range or (0, 0)
        values = overview.peaks() if scale is None and low < 0 < high else overview.means()
    elif scale is None and low < 0 < high:
        highs, lows = _folded(np.maximum, plane, step), _folded(np.minimum, plane, step)
        values = np.where(highs >= -lows, highs, lows)
    else:
        down, across = (np.diff(np.arange(0, side, step), append=side).astype(np.float32) for side in plane.shape)
        values = _folded(np.add, plane, step) / down[:, np.newaxis] / across
    skip = step_for(values.shape, _SAMPLED_SIDE)
    return Reduced(values, low, high, scale or scale_for(values[::skip, ::skip], low, high))


def _folded(combine: np.ufunc, plane: Pixels, step: int) -> Pixels:
    """Blocks of finite values, from whole rows at a time: ten times as quick as an `Overview`."""
    if step == 1:
        return plane
    for _ in range(2):
        folded = plane[::step].copy(order="K")
        for offset in range(1, step):
            rows = plane[offset::step]
            combine(folded[: len(rows)], rows, out=folded[: len(rows)])
        plane = folded.T
    return plane


def brightness_scale(planes: Pixels) -> Scale:
    """Black to white for a picture, stretched only if its values are not between 0 and 1."""
    skip = step_for(planes.shape[1:], _SAMPLED_SIDE)
    sample = planes[:, ::skip, ::skip]
    sample = sample[np.isfinite(sample)]
    if not sample.size or (sample.min() >= 0 and 0.25 <= sample.max() <= 1):
        return Scale(UNSIGNED, 0, 1, "neither")
    return scale_for(sample, float(sample.min()), float(sample.max()), may_centre=False)


@np.errstate(over="ignore", invalid="ignore")
def levels(values: Pixels, scale: Scale) -> Pixels:
    shares = (values - scale.low) / (scale.high - scale.low)
    shares *= _TOP_LEVEL
    shares += 0.5
    result: Pixels = shares.clip(0, _TOP_LEVEL, out=shares).astype(np.uint8)
    result[~np.isfinite(values)] = _MISSING_LEVEL
    return result


def shaded(plane: Pixels, longest: int, scale: Scale | None = None) -> dict[str, Any]:
    values, low, high, scale = reduced(plane, longest, scale)
    return {"levels": levels(values, scale), "size": plane.shape, "range": (low, high), "scale": described(scale)}


def described(scale: Scale) -> dict[str, Any]:
    return {"low": scale.low, "high": scale.high, "signed": scale.colours is SIGNED}
