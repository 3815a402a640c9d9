"""GIF, through Pillow."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.GifImagePlugin import GifImageFile

from convlens.images.codecs.pillow import encoded, frames_of, gathered, opened
from convlens.images.limits import RefusedError
from convlens.images.picture import Pages, Picture

_CLEAR_AFTER_FRAME = 2


class _WatchedEnd(io.BytesIO):
    ran_out = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.ran_out |= bool(size and not data)
        return data


def read(file: BinaryIO) -> Pages:
    stream = _WatchedEnd(file.read())
    image = opened(GifImageFile, stream)
    repeats = image.info.get("loop")
    frames = frames_of(image, plays=1 if repeats is None else repeats and repeats + 1)
    # A GIF does not count its frames, and Pillow takes the end of the file for the end of them.
    if stream.ran_out:
        raise EOFError("it stops before its end marker, so frames may be lost")
    return frames


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    image, options = gathered(first, pages, total, _indexed)
    if first.alpha:
        options |= {"transparency": 0, "disposal": _CLEAR_AFTER_FRAME}
    if total > 1 and first.plays != 1:
        options["loop"] = max(0, first.plays - 1)
    file.write(encoded(image, "GIF", optimize=False, **options))


def _indexed(picture: Picture) -> Image.Image:
    """The picture with a palette of exactly its colours. With alpha, index 0 is the transparent one."""
    planes = picture.planes
    if planes.shape[2] == 1:
        return Image.fromarray(planes[..., 0])
    colours = np.broadcast_to(planes[..., : picture.bands], (*planes.shape[:2], 3))
    codes = colours @ np.array([1 << 16, 1 << 8, 1], np.int32)
    if picture.alpha:
        if not np.isin(planes[..., -1], (0, 255)).all():
            raise RefusedError("GIF cannot hold partial transparency")
        codes[planes[..., -1] == 0] = -1
    palette = np.union1d(codes, [-1]) if picture.alpha else np.unique(codes)
    if len(palette) > 256:
        raise RefusedError(f"GIF cannot hold {len(palette)} colours, only 256")
    image = Image.fromarray(np.searchsorted(palette, codes).astype(np.uint8))
    if picture.alpha:
        # Pillow compares frames by colour, so the transparent entry needs one that nothing else has.
        palette[0] = np.setdiff1d(np.arange(257), palette)[0]
    image.putpalette((palette[:, None] >> (16, 8, 0)).astype(np.uint8).tobytes())
    return image
