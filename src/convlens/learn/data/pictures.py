"""From a file or an array to the planes that a model takes."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from convlens.images.grey import LUMINANCE, to_grey
from convlens.images.limits import RefusedError
from convlens.images.picture import Picture, full_scale
from convlens.images.reading import open_pages
from convlens.ops.arguments import as_pixels
from convlens.plan.problem import Array

# Content that is lighter than this would hardly show over white.
LIGHT = 0.75


def read_planes(path: Path, channels: int | None) -> Array:
    with open_pages(path) as pages:
        if pages.total > 1:
            raise ValueError(f"{path}: holds {pages.total} pages, and a model takes one picture a file")
        picture = pages.read(0)
    try:
        return planes_of(picture, channels)
    except (ValueError, RefusedError) as error:
        raise ValueError(f"{path}: {error}") from None


def planes_of(picture: Picture, channels: int | None) -> Array:
    """(H, W, `channels`), or with the picture's own channels.

    Transparent pixels are composited over white, or over black if the opaque ones are light.
    """
    is_colour = picture.bands == 3 or picture.rgb
    if channels == 1 and is_colour:
        planes = as_planes(to_grey(picture))
    else:
        alpha, bands = [-1] if picture.alpha else [], range(3 if is_colour else picture.bands)
        alone = (replace(picture, pixels=picture.planes[..., [band, *alpha]], rgb=False) for band in bands)
        planes = as_planes(np.dstack([to_grey(each) for each in alone]))
    if picture.alpha:
        clear = 1 - np.clip(to_grey(picture, picture.bands), 0, 1)[..., None]
        shades = as_planes(planes, 1) if planes.shape[2] == 3 else planes.mean(axis=2, keepdims=True)
        if (shades - clear).sum() > LIGHT * (1 - clear).sum():
            planes -= clear
    return as_planes(planes, channels)


def check_has_white(picture: ArrayLike) -> None:
    """Refuse wide integers, as from a list of whole numbers, which would all scale to black."""
    array = np.asanyarray(picture)
    if array.dtype.kind in "iu" and array.itemsize > 2:
        raise ValueError(f"{array.dtype} has no white; pass uint8, uint16, or floats from 0 to 1")


def as_planes(picture: ArrayLike, channels: int | None = None) -> Array:
    """Float32 (H, W, C) with white at 1. Integers are scaled by their type's maximum, as `imread(gray=True)` does.

    To get that many `channels`, colour becomes its luminance, and grey stands for all three colours.
    """
    array = as_pixels(picture, "picture")
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "biuf":
        raise ValueError(
            f"a model takes pictures of shape (H, W) or (H, W, C), not {array.dtype} of shape {array.shape}"
        )
    with np.errstate(over="ignore"):
        planes: Array = (array if array.dtype.kind in "bf" else array / full_scale(array.dtype)).astype(np.float32)
    if array.dtype.kind == "f" and not np.isfinite(planes).all():
        raise ValueError("the picture has missing or infinite pixels, which a model cannot take")
    planes = planes.reshape(*array.shape[:2], -1)
    if channels in (None, own := planes.shape[2]):
        return planes
    if (own, channels) == (3, 1):
        return (planes * LUMINANCE).sum(axis=2, keepdims=True).astype(np.float32)  # type: ignore[no-any-return]
    if (own, channels) == (1, 3):
        return planes.repeat(3, axis=2)
    raise ValueError(f"the picture has the shape {array.shape}, and the network takes (H, W, {channels})")
