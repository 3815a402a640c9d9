"""A caller's array as pages, as if it were a file."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from convlens.errors import prefixed
from convlens.images import arrays
from convlens.images.formats import FITS, PNG, TIFF, Format
from convlens.images.limits import RefusedError
from convlens.images.metadata.axes import AxesRequest
from convlens.images.picture import Pages, Picture, StoredArray
from convlens.ops.arguments import as_pixels


def pages_in_memory(image: ArrayLike, axes: AxesRequest, alpha: bool | None = None, format: Format = TIFF) -> Pages:
    """Without `alpha`, the last channel is opacity where it usually is in a file of that `format`."""
    pixels = as_pixels(image, "image", as_rgb=True)
    if pixels.dtype.kind not in "buif" or pixels.dtype.itemsize > 8:
        raise TypeError(f"image must hold integers or floats of up to 64 bits, not {pixels.dtype}")
    if not isinstance(axes.letters, str | None):
        raise TypeError(f'axes must be a text with a letter for each axis, such as "zyx", not {axes.letters!r}')
    if pixels.size == 0 or pixels.ndim < 2 or (axes.letters is None and pixels.ndim > 3):
        raise ValueError(
            f"image must be (H, W) or (H, W, C), or a stack with axes=, and not empty, but its shape is {pixels.shape}"
        )
    try:
        pages = arrays.pages_of(StoredArray(pixels.shape, pixels.dtype, pixels.__getitem__), axes)
    except RefusedError as error:
        raise prefixed("image", error) from None
    (layout,), first = pages.series, next(pages.rasters()).header
    channels = first.planes.shape[2]
    are_colours = "".join(layout.letters[axis] for axis in layout.channels) == "s" or format.dtypes is not None
    if alpha is None:
        # Four channels of 16 bits are mostly a microscope's, but in a PNG they can only be colours and alpha.
        alpha = (
            are_colours
            and format is not FITS
            and channels in (2, 4)
            and (first.pixels.dtype == np.uint8 or format is PNG)
        )
    if alpha and channels == 1:
        raise ValueError("alpha=True needs a channel besides alpha, but the image has only one")
    rgb = channels - alpha == 3 and (are_colours or alpha or first.rgb)

    def read(index: int) -> Picture:
        assert pages.raster is not None
        return replace(
            pages.raster(index).read(slice(None), slice(None)),
            rgb=rgb,
            alpha=alpha,
            axes=layout,
            bottom_up=format is FITS,
        )

    return Pages(pages.total, read, series=pages.series)
