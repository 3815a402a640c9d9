"""From pixels to a file that holds all of them, or to a refusal that names a format that can."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from convlens.images.formats import PNG, TIFF, format_of_name
from convlens.images.limits import RefusedError
from convlens.images.picture import Picture
from convlens.outputs import replacing


def imwrite(
    path: str | os.PathLike[str], image: ArrayLike, *, alpha: bool | None = None, quality: int | None = None
) -> None:
    """Write `image` in the format that `path` ends in. The file is replaced whole or not at all.

    Nothing is scaled or converted to fit: a format that cannot hold the image is refused.

    Parameters
    ----------
    path : str or path
        Ends in .png, .jpg, .tif, .webp, .bmp, .gif, .pgm, .ppm or .npy.
    image : array, (H, W) or (H, W, C)
        Booleans are written as 0 and 255.
    alpha : bool, optional
        Whether the last channel is opacity. By default it is for uint8 and uint16 with 2 or 4 channels.
    quality : int, optional
        From 1 to 100, for JPEG (95 by default) and WebP (lossless by default).
    """
    if isinstance(image, np.ma.MaskedArray):
        raise TypeError("image is a masked array, and a file has no mask; pass image.filled(value)")
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif" or pixels.dtype.itemsize > 8:
        raise TypeError(f"image must hold integers or floats of up to 64 bits, not {pixels.dtype}")
    if pixels.ndim not in (2, 3) or pixels.size == 0:
        raise ValueError(f"image must be (H, W) or (H, W, C) and not empty, but its shape is {pixels.shape}")
    if pixels.dtype.kind == "b":
        pixels = pixels * np.uint8(255)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    channels = np.atleast_3d(pixels).shape[2]
    if alpha is None:
        alpha = channels in (2, 4) and pixels.dtype.name in ("uint8", "uint16")
    if alpha and channels == 1:
        raise ValueError("alpha=True needs a channel besides alpha, but the image has only one")
    write_pages(Path(path), [Picture(pixels, rgb=channels - alpha == 3, alpha=alpha)], quality=quality)


def write_pages(
    path: Path, pages: Iterable[Picture], total: int = 1, quality: int | None = None, option: str = "write ."
) -> None:
    """Write `total` pages, which are asked for one at a time and only once `path` has proved writable.

    `option` is how the user spells the choice of another format.
    """
    format = format_of_name(path)
    if quality is not None and quality not in range(1, 101):
        raise ValueError(f"quality must be a whole number from 1 to 100, not {quality!r}")
    able = TIFF

    def held() -> Iterator[Picture]:
        nonlocal able
        for page in pages:
            able = TIFF if format is PNG or PNG.cannot_hold(page, total) else PNG
            if lost := format.cannot_hold(page, total):
                raise RefusedError(f"{format.name} cannot hold {lost}")
            yield page

    try:
        with replacing(path) as temporary, temporary.open("w+b") as file:
            format.codec.write(file, held(), total, quality)
    except RefusedError as error:
        raise ValueError(f"{path}: {error}; {option}{able.suffixes[0][1:]} instead") from None
