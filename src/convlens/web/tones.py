"""A picture of any type as the 8-bit colours that the page paints."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.figures.shading import MISSING_COLOUR, finite_range, scale_for
from convlens.images.metadata.nodata import with_nans
from convlens.images.metadata.profiles import profile_of
from convlens.images.overview import step_for
from convlens.images.picture import Picture, Pixels, full_scale
from convlens.images.srgb import to_srgb
from convlens.ops.convolution import filter2d

_SAMPLED_SIDE = 320
_BLOCK_PIXELS = 1 << 16
_CHEQUER_SIDE, _CHEQUER_GREYS = 8, np.array([204, 255], np.float32)  # under transparent pixels
_MISSING = tuple(bytes.fromhex(MISSING_COLOUR[1:]))


class Tones(NamedTuple):
    """The stored values that are shown as black and as white."""

    black: float
    white: float
    is_stretched: bool = False


def tones_of(picture: Picture) -> Tones:
    """A plain picture's own. Measurements have none, and are stretched over their range."""
    dtype = picture.pixels.dtype
    if dtype.kind == "u" and (not picture.measured or dtype == np.uint8):
        return Tones(0, 2**picture.bits - 1 if picture.bits else full_scale(dtype))
    skip = step_for(picture.pixels.shape, _SAMPLED_SIDE)
    sample = _values(picture.through(lambda each: each[::skip, ::skip]))
    low, high = finite_range(sample) or (0, 1)
    if dtype.kind == "f" and not picture.measured and 0 <= low <= high <= 1:
        return Tones(0, 1)
    scale = scale_for(sample, low, high, may_centre=False)
    return Tones(scale.low, scale.high, is_stretched=True)


def colours(picture: Picture, tones: Tones, step: int = 1) -> Pixels:
    """(H, W, 1) or (H, W, 3), as the means of blocks of `step` pixels a side."""
    height, width, channels = picture.planes.shape
    is_plain = picture.nodata is None and picture.missing is None and not picture.white_is_zero
    if is_plain and picture.pixels.dtype == np.uint8 and tones.white == 255 and channels == picture.bands <= 3:
        shown = picture.planes
    else:
        shown = np.empty((height, width, 3), np.uint8)
        rows = max(1, _BLOCK_PIXELS // width)
        for top in range(0, height, rows):
            shown[top : top + rows] = _block_colours(picture, slice(top, top + rows), tones, _CHEQUER_SIDE * step)
    if step > 1:
        box, padding = np.full((step, step), step**-2.0), ((0, -height % step), (0, -width % step))
        shown = filter2d(shown, box, strides=step, padding=padding, border="edge", dtype=np.uint8, channel_axis=-1)
    profile = profile_of(picture) if picture.rgb and not tones.is_stretched else None
    return to_srgb(shown, profile) if profile else shown


def _values(picture: Picture) -> Pixels:
    """The grey or the colours, with NaN where they are missing."""
    bands = [with_nans(picture.planes[..., band], picture.nodata, picture.missing) for band in range(picture.bands)[:3]]
    return np.stack(bands, axis=2, dtype=np.result_type(picture.pixels.dtype, np.float32))


@np.errstate(over="ignore", invalid="ignore")
def _block_colours(picture: Picture, rows: slice, tones: Tones, chequer_side: int) -> Pixels:
    block = picture.through(lambda each: each[rows])
    levels = ((_values(block) - tones.black) / (tones.white - tones.black) * 255).clip(0, 255)
    if picture.white_is_zero:
        levels = 255 - levels
    if picture.alpha:
        opacity = (block.planes[..., -1:] / np.float32(full_scale(block.pixels.dtype))).clip(0, 1)
        down, across = np.ogrid[rows.start : rows.start + len(levels), : levels.shape[1]]
        ground = _CHEQUER_GREYS[(down // chequer_side + across // chequer_side) % 2][..., np.newaxis]
        levels = ground + opacity * (levels - ground)
    is_missing = np.isnan(levels)
    return np.where(is_missing.any(axis=2, keepdims=True), _MISSING, levels + 0.5) if is_missing.any() else levels + 0.5
