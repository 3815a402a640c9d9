"""Whether a file is worked through in pieces, or read whole."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from convlens.errors import Argument, InputError
from convlens.images.picture import Pages, Picture

# Any camera's photo stays under these, so its TIFF is one that every viewer opens.
MOST_PIXELS_WHOLE = 64_000_000
MOST_BYTES_WHOLE = 400_000_000


def needs_pieces(source: Path, pages: Pages, headers: Iterable[Picture], *, on_cluster: bool) -> bool:
    """`headers`, of the input's pages and their results, are asked for only if the format has pieces."""
    if pages.raster is None:
        if on_cluster:
            needs = " needs a TIFF, Zarr or .npy input, which can be read in pieces"
            raise InputError(f"{source}: ", Argument("scheduler"), needs)
        return False
    return on_cluster or any(map(_is_large, headers))


def _is_large(header: Picture) -> bool:
    height, width = header.pixels.shape[:2]
    return height * width > MOST_PIXELS_WHOLE or header.pixels.nbytes > MOST_BYTES_WHOLE
