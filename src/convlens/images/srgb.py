"""Colours under an ICC profile, such as a phone's Display P3, as the sRGB that a screen is sent."""

from __future__ import annotations

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from convlens.images.metadata.profiles import changes_colours
from convlens.images.picture import Pixels


def to_srgb(colours: Pixels, profile: bytes) -> Pixels:
    """For 8-bit (H, W, 3). A profile that cannot be applied changes nothing, as in a viewer."""
    transform = _transform(profile)
    return np.asarray(transform.apply(Image.fromarray(colours))) if transform else colours


@lru_cache(maxsize=4)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    if not changes_colours(profile, rgb=True):
        return None
    return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "RGB", "RGB")
