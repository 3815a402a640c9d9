"""GIF, through Pillow."""

import io
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.GifImagePlugin import GifImageFile

from convlens.images.codecs.pillow import encoded, frames_of, gathered, opened
from convlens.images.limits import RefusedError
from convlens.images.picture import Pages, Picture, Pixels

_CLEAR_AFTER_FRAME = 2
_PLACES = np.array([1 << 16, 1 << 8, 1], np.int32)
# The packet is not cut into blocks. Wherever a decoder lands in the bytes after it, they lead to the end.
_XMP_START, _XMP_END = b"!\xff\x0bXMP DataXMP", bytes([1, *range(255, -1, -1), 0])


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
    frames = frames_of(image, plays=1 if repeats is None else repeats and repeats + 1, xmp=_xmp(stream.getvalue()))
    # A GIF does not count its frames, and Pillow takes the end of the file for the end of them.
    if stream.ran_out:
        raise EOFError("it stops before its end marker, so frames may be lost")
    return frames


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    image, options = gathered(first, pages, total, partial(_indexed, quality=quality))
    if first.alpha:
        options |= {"transparency": 0, "disposal": _CLEAR_AFTER_FRAME}
    if total > 1 and first.plays != 1:
        options["loop"] = max(0, first.plays - 1)
    data = encoded(image, "GIF", optimize=False, **options)
    if first.xmp:
        file.writelines([b"GIF89a", data[6:-1], _XMP_START, first.xmp, _XMP_END, data[-1:]])
    else:
        file.write(data)


def _xmp(data: bytes) -> bytes | None:
    packet, end, _ = data.partition(_XMP_START)[2].partition(_XMP_END[:4])
    return packet if end else None


def _indexed(picture: Picture, quality: int | None) -> Image.Image:
    """The picture with a palette: of exactly its colours, or with a `quality` of that share of 256.

    With alpha, index 0 is the transparent one.
    """
    planes, room = picture.planes, max(3, round(2.56 * (quality or 100))) - picture.alpha
    if planes.shape[2] == 1:
        return Image.fromarray(planes[..., 0])
    colours = np.broadcast_to(planes[..., : picture.bands], (*planes.shape[:2], 3))
    if picture.alpha:
        if quality is None and not np.isin(planes[..., -1], (0, 255)).all():
            raise RefusedError("GIF cannot hold partial transparency")
        is_shown = planes[..., -1] >= 128
        colours = colours[is_shown][np.newaxis]
    palette, indices = _palette(np.ascontiguousarray(colours), room, is_exact=quality is None)
    if picture.alpha:
        # Pillow compares frames by colour, so the transparent entry needs one that nothing else has.
        palette = np.append(np.setdiff1d(np.arange(257), palette)[0], palette)
        shown, indices = indices[0] + 1, np.zeros(planes.shape[:2], np.uint8)
        indices[is_shown] = shown
    image = Image.fromarray(indices)
    image.putpalette((palette[:, None] >> (16, 8, 0)).astype(np.uint8).tobytes())
    return image


def _palette(colours: Pixels, room: int, *, is_exact: bool) -> tuple[Pixels, Pixels]:
    """At most `room` colours as 0xRRGGBB, and for each pixel the index of its own, or of a near one."""
    if colours.size == 0 or Image.fromarray(colours).getcolors(room) or is_exact:
        palette, indices = np.unique(colours @ _PLACES, return_inverse=True)
        if len(palette) > room:
            raise RefusedError(f"GIF cannot hold {len(palette) + 256 - room} colours, only 256")
        return palette, indices.reshape(colours.shape[:2]).astype(np.uint8)
    # No dithering: its noise would hide what a kernel did, and flicker from frame to frame.
    image = Image.fromarray(colours).quantize(room, Image.Quantize.MEDIANCUT)
    return np.reshape(image.getpalette() or (), (-1, 3))[:room] @ _PLACES, np.asarray(image)
