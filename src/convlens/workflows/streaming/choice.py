"""Whether a file is worked through in pieces, or read whole."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from convlens import extras
from convlens.images.limits import RefusedError, check_size
from convlens.images.picture import Pages, Picture

# Any camera's photo stays under these, so it needs no Dask, and its TIFF is one that every viewer opens.
MOST_PIXELS_WHOLE = 64_000_000
MOST_BYTES_WHOLE = 400_000_000


def needs_pieces(source: Path, pages: Pages, outlines: Iterable[Picture], *, on_cluster: bool) -> bool:
    """`outlines`, of the input's pages and their results, are asked for only if the format has pieces."""
    if pages.scene is None:
        if on_cluster:
            raise ValueError(f"{source}: --scheduler needs a TIFF, Zarr or .npy input, which can be read in pieces")
        return False
    if on_cluster:
        return True
    large = [each for each in outlines if _is_large(each)]
    if not large or extras.has_extra("dask"):
        return bool(large)
    try:
        for outline in large:
            check_size(*outline.planes.shape)
    except RefusedError:
        extras.require_extra("dask", f"{source}: an image of this size")
    return False


def _is_large(outline: Picture) -> bool:
    height, width = outline.pixels.shape[:2]
    return height * width > MOST_PIXELS_WHOLE or outline.pixels.nbytes > MOST_BYTES_WHOLE
