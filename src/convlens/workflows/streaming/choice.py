"""Whether a file is worked through in pieces, or read whole."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from convlens.errors import Argument, InputError
from convlens.images.picture import Pages, Picture

# Any camera's photo stays under these, so its TIFF is one that every viewer opens.
MOST_PIXELS_WHOLE = 64_000_000
MOST_BYTES_WHOLE = 400_000_000
# Of the output pages that a 3-D kernel makes at once. More gain no speed.
SLAB_BYTES = 16 << 20


def needs_pieces(source: Path, pages: Pages, headers: Iterable[Picture], *, on_cluster: bool) -> bool:
    """`headers`, of the input's pages and their results, are asked for only if the format has pieces."""
    if pages.raster is None:
        if on_cluster:
            needs = " needs a TIFF, FITS, Zarr or .npy input, which can be read in pieces"
            raise InputError(f"{source}: ", Argument("scheduler"), needs)
        return False
    return on_cluster or any(map(_is_large, headers))


def slab_depth(page_bytes: int, span: int, volumes: int) -> int:
    """How many whole pages of a volume to make at once, with that many `volumes` under way; 0 if none fits."""
    # Input and output of a page that is read whole take as much.
    room = 2 * MOST_BYTES_WHOLE // (volumes * page_bytes) - span
    return max(0, min(room, max(span, SLAB_BYTES // page_bytes)))


def _is_large(header: Picture) -> bool:
    height, width = header.pixels.shape[:2]
    return height * width > MOST_PIXELS_WHOLE or header.pixels.nbytes > MOST_BYTES_WHOLE
