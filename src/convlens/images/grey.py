"""One float32 plane from a picture."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from convlens.images.limits import RefusedError
from convlens.images.metadata.axes import check_channel
from convlens.images.metadata.nodata import with_nans
from convlens.images.picture import Picture, Pixels, full_scale

LUMINANCE = (0.2125, 0.7154, 0.0721)
BLOCK_PIXELS = 1 << 16  # the float64 working copy of a block stays in the cache


def to_grey(picture: Picture, channel: int | None = None, *, as_stored: bool = False) -> NDArray[np.float32]:
    """The luminance laid over white, or one `channel` as it is, with NaN where pixels are missing.

    White is 1, or with `as_stored` the type's own.
    """
    planes, alpha, nodata = picture.planes, picture.alpha, picture.nodata
    height, width, channels = planes.shape
    if channel is not None:
        check_channel(channel, channels)
        if channel == picture.bands:
            nodata = None  # alpha is never missing
        planes, alpha = planes[..., channel : channel + 1], False
    elif picture.bands not in (1, 3) and not picture.rgb:
        raise RefusedError(f"has {channels} channels that are not colours, so it has no grey")

    grey = np.empty((height, width), np.float32)
    step = max(1, BLOCK_PIXELS // width)
    with np.errstate(over="ignore", invalid="ignore"):
        for top in range(0, height, step):
            grey[top : top + step] = _grey_block(planes[top : top + step], alpha, nodata, as_stored)
    if picture.missing is not None:
        grey[picture.missing] = np.nan
    if channel != picture.bands and (transparent := picture.missing_by_alpha) is not None:
        grey[transparent] = np.nan
    return grey


def _grey_block(planes: Pixels, alpha: bool, nodata: float | None, as_stored: bool) -> Pixels:
    white = full_scale(planes.dtype)
    weights = LUMINANCE if planes.shape[2] >= 3 else (1.0,)
    grey = np.zeros(planes.shape[:2])
    for index, weight in enumerate(weights):
        grey += np.float64(weight) * with_nans(planes[..., index], nodata)
    if alpha:
        opacity = np.clip(planes[..., -1] / white, 0, 1)
        grey = grey * opacity + (1 - opacity) * white
    return grey if as_stored else grey / white
