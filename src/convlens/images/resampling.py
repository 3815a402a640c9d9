"""A float32 plane, or a part of one, at another size."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Plane = NDArray[np.float32]


class Region(NamedTuple):
    """A rectangle, in pixels from the top left corner."""

    x: float  # of the centre
    y: float
    width: float
    height: float
    angle: float = 0.0  # radians, clockwise


def resized(plane: Plane, height: int, width: int, share: float = 1.0) -> Plane:
    """(H, W) or (H, W, C) stretched to that size: bilinear, and averaged where it shrinks.

    With a `share`, only that much of each side, around the centre.
    """
    if plane.ndim == 3:
        return np.dstack([resized(each, height, width, share) for each in np.moveaxis(plane, 2, 0)])
    left, top, right, bottom = (side * (1 + sign * share) / 2 for sign in (-1, 1) for side in plane.shape[::-1])
    return np.asarray(
        Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR, (left, top, right, bottom))
    )


def cut(plane: Plane, region: Region, height: int, width: int) -> Plane:
    """The `region`, turned upright and stretched to that size. Outside the plane, its edge is repeated."""
    if plane.ndim == 3:
        return np.dstack([cut(each, region, height, width) for each in np.moveaxis(plane, 2, 0)])
    reach = math.ceil(math.hypot(region.width, region.height) / 2) + 2
    rows, columns = (np.arange(-reach, reach) + int(middle) for middle in (region.y, region.x))
    around = Image.fromarray(plane.take(rows, 0, mode="clip").take(columns, 1, mode="clip"))
    factor = max(1, int(min(region.width / width, region.height / height) / 2))  # turning costs by the pixel
    x, y = (region.x - columns[0]) / factor, (region.y - rows[0]) / factor
    upright = around.reduce(factor).rotate(math.degrees(region.angle), Image.Resampling.BILINEAR, center=(x, y))
    across, down = region.width / factor / 2, region.height / factor / 2
    return np.asarray(
        upright.resize((width, height), Image.Resampling.BILINEAR, (x - across, y - down, x + across, y + down))
    )
