"""What `.npy` and Zarr share: an array of numbers as pages, and pages as one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.images.limits import RefusedError
from convlens.images.picture import Picture, Pixels


def check_array(shape: tuple[int, ...], dtype: np.dtype[Any], *, named_axes: bool = False) -> None:
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        raise RefusedError(f"holds {dtype} values; a picture holds integers or floats of up to 64 bits")
    if 0 in shape or not (named_axes or len(shape) in (2, 3, 4)):
        raise RefusedError(f"has the shape {shape}; a picture is (H, W) or (H, W, C), a stack (N, H, W, C)")


def picture_of(pixels: Pixels) -> Picture:
    if pixels.dtype.kind == "b":
        pixels = pixels * np.uint8(255)
    return Picture(pixels, rgb=pixels.shape[2:] == (3,))


def shape_of(first: Picture, total: int) -> tuple[int, ...]:
    return first.pixels.shape if total == 1 else (total, *first.pixels.shape)


def check_alike(pages: Sequence[Picture]) -> None:
    if len({(page.pixels.shape, page.pixels.dtype) for page in pages}) > 1:
        raise RefusedError("one array cannot hold pages of different shapes or types")
