"""A picture at another size."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def resized(planes: NDArray[np.float32], height: int, width: int) -> NDArray[np.float32]:
    """(H, W, C) stretched to that size: bilinear, and averaged where it shrinks."""
    each = (Image.fromarray(planes[..., channel]) for channel in range(planes.shape[2]))
    return np.dstack([np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in each])
