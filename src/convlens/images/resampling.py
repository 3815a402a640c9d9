"""A float32 plane at another size, or under an affine map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Plane = NDArray[np.float32]


def resized(plane: Plane, height: int, width: int) -> Plane:
    """Bilinear, with a window that widens as the plane shrinks."""
    return np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR))


def warped(plane: Plane, mapping: Sequence[float]) -> Plane:
    """With `mapping` (a, b, c, d, e, f), the point (x, y) shows (ax + by + c, dx + ey + f), or 0 outside."""
    picture = Image.fromarray(plane)
    return np.asarray(picture.transform(picture.size, Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR))
