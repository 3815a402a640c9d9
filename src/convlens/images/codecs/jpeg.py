"""JPEG. Pillow reads the headers and writes; imagecodecs decodes straight into an array, in half the time."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile, jpeg_factory

from convlens.images.codecs.pillow import encoded, to_pillow
from convlens.images.exif import UNITS, exif_of_resolution, with_exif
from convlens.images.limits import check_size
from convlens.images.picture import Pages, Picture, Resolution

DEFAULT_QUALITY = 95
_FULL_CHROMA_FROM_QUALITY = 90
_END_OF_IMAGE = b"\xff\xd9"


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
    options: dict[str, Any] = {
        "quality": quality,
        "subsampling": "4:4:4" if quality >= _FULL_CHROMA_FROM_QUALITY else "4:2:0",
        "icc_profile": picture.profile,
    }
    if dpi := picture.resolution and picture.resolution.dpi:
        if max(dpi) <= 0xFFFF:
            options["dpi"] = dpi
        else:  # a microscope's resolution does not fit the JFIF header
            options["exif"] = exif_of_resolution(dpi)
    file.write(encoded(to_pillow(picture), "JPEG", **options))
