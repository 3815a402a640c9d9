"""From a file or an array to the grey plane that a model takes."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from convlens.images.grey import to_grey
from convlens.images.limits import RefusedError
from convlens.images.picture import Picture, full_scale
from convlens.images.reading import open_pages
from convlens.ops.arguments import as_pixels
from convlens.plan.problem import Array

# Content that is lighter than this would hardly show over white.
LIGHT = 0.75


def read_plane(path: Path) -> Array:
    with open_pages(path) as pages:
        if pages.total > 1:
            raise ValueError(f"{path}: holds {pages.total} pages, and a model takes one picture a file")
        picture = pages.read(0)
    try:
        return plane_of(picture)
    except (ValueError, RefusedError) as error:
        raise ValueError(f"{path}: {error}") from None


def plane_of(picture: Picture) -> Array:
    """Transparent pixels are composited over white, or over black if the opaque ones are light."""
    grey = as_plane(to_grey(picture))
    if picture.alpha:
        clear = 1 - np.clip(to_grey(picture, picture.bands), 0, 1)
        if (grey - clear).sum() > LIGHT * (1 - clear).sum():
            grey -= clear
    return grey


def as_plane(picture: ArrayLike) -> Array:
    """Float32 with white at 1. Integers are scaled by their type's maximum, as `imread(gray=True)` does."""
    array = as_pixels(picture, "picture")
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "biuf":
        raise ValueError(f"a model takes grey pictures of shape (H, W), not {array.dtype} of shape {array.shape}")
    with np.errstate(over="ignore"):
        plane: Array = (array if array.dtype.kind in "bf" else array / full_scale(array.dtype)).astype(np.float32)
    if array.dtype.kind == "f" and not np.isfinite(plane).all():
        raise ValueError("the picture has missing or infinite pixels, which a model cannot take")
    return plane
