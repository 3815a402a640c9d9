"""A float32 plane at another size."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Plane = NDArray[np.float32]


def resized(plane: Plane, height: int, width: int) -> Plane:
    """(H, W) or (H, W, C) stretched to that size: bilinear, and averaged where it shrinks."""
    if plane.ndim == 3:
        return np.dstack([resized(each, height, width) for each in np.moveaxis(plane, 2, 0)])
    return np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR))
