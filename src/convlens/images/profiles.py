"""Whether a picture would look different without its colour profile."""

import io
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_LEVELS = range(0, 256, 17)
_ROUNDING = 2  # the common sRGB profiles differ by this many levels


def changes_colours(profile: bytes, rgb: bool) -> bool:
    """Viewers take a file without a profile for sRGB, and pass over a profile that they cannot apply."""
    probe = Image.fromarray(np.array([list(product(_LEVELS, repeat=3) if rgb else _LEVELS)], np.uint8))
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), probe.mode, "RGB")
    except ImageCms.PyCMSError:
        return False
    return bool(np.abs(np.array(transform.apply(probe), int) - np.array(probe.convert("RGB"))).max() > _ROUNDING)
