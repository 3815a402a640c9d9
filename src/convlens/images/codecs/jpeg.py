"""JPEG. Pillow reads the headers. imagecodecs does the pixels, as it needs no copy to or from an array."""

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile, jpeg_factory

from convlens.images.exif import UNITS, exif_of_resolution, with_exif
from convlens.images.limits import RefusedError, check_size
from convlens.images.picture import Pages, Picture, Resolution

DEFAULT_QUALITY = 95
_FULL_CHROMA_FROM_QUALITY = 90
_END_OF_IMAGE = b"\xff\xd9"
_JFIF, _EXIF, _PROFILE = 0xFFE0, 0xFFE1, 0xFFE2
_JFIF_END = 20
_PROFILE_PART = 65519  # the room in one segment


def read(file: BinaryIO) -> Pages:
    data = file.read()
    starts = _page_starts(jpeg_factory(io.BytesIO(data)))
    return Pages(len(starts), lambda index: _decode(data[starts[index] :]))


def _page_starts(image: Any) -> list[int]:
    """Cameras append previews, depth maps and gain maps. Only further views of the scene are pages."""
    starts, first = [0], (image.size, image.mode)
    for index in range(1, getattr(image, "n_frames", 1)):
        kind = image.mpinfo[0xB002][index]["Attribute"]["MPType"]
        if "Thumbnail" in kind:
            continue
        try:
            image.seek(index)
        except (ValueError, SyntaxError, OSError):
            if "Multi-Frame" in kind:
                raise
            break  # editors drop the extras and leave their index behind
        if "Multi-Frame" in kind or (image.size, image.mode) == first:
            starts.append(image.offset)
    return starts


def _decode(data: bytes) -> Picture:
    stream = io.BytesIO(data)
    image = JpegImageFile(stream)
    check_size(image.height, image.width)
    # libjpeg would paint the missing part grey. The search starts after the headers and their thumbnail.
    if data.find(_END_OF_IMAGE, stream.tell()) < 0:
        raise EOFError("it stops before its end marker")
    if image.mode == "CMYK":
        pixels, profile = np.array(image.convert("RGB")), None
    else:
        pixels, profile = imagecodecs.jpeg8_decode(data), image.info.get("icc_profile")
    x, y = image.info.get("jfif_density", (0, 0))
    unit = UNITS.get(image.info.get("jfif_unit", 0) + 1)  # JFIF counts its units from 0, EXIF from 1
    resolution = Resolution(x, y, unit) if x and y and unit else None
    picture = Picture.of_colours(pixels, profile=profile, resolution=resolution)
    return with_exif(picture, image.info.get("exif"))


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    picture = next(pages)
    quality = quality or DEFAULT_QUALITY
    subsampling = "444" if quality >= _FULL_CHROMA_FROM_QUALITY else "420"
    pixels = np.ascontiguousarray(picture.pixels)
    data = memoryview(imagecodecs.jpeg8_encode(pixels, quality, subsampling=subsampling, optimize=False))
    file.write(data[:2])
    for marker, body in _describing_segments(picture):
        file.write(struct.pack(">HH", marker, len(body) + 2) + body)
    file.write(data[_JFIF_END:])


def _describing_segments(picture: Picture) -> Iterator[tuple[int, bytes]]:
    """What takes the place of libjpeg's own JFIF segment."""
    dpi = picture.resolution and picture.resolution.dpi
    in_jfif = dpi is not None and 1 <= min(dpi) <= max(dpi) <= 0xFFFF  # a microscope's is too fine for it
    density = (1, round(dpi[0]), round(dpi[1])) if dpi and in_jfif else (0, 1, 1)
    yield _JFIF, b"JFIF\0\1\1" + struct.pack(">BHHxx", *density)
    if dpi and not in_jfif:
        yield _EXIF, exif_of_resolution(dpi)
    profile = picture.profile or b""
    starts = range(0, len(profile), _PROFILE_PART)
    if len(starts) > 255:
        raise RefusedError("JPEG cannot hold a colour profile of over 16 MB")
    for number, start in enumerate(starts, 1):
        yield (
            _PROFILE,
            b"ICC_PROFILE\0" + bytes([number, len(starts)]) + profile[start : start + _PROFILE_PART],
        )
