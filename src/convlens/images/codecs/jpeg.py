"""JPEG. Pillow reads the headers, simplejpeg decodes and reports libjpeg's warnings, and imagecodecs encodes."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile, jpeg_factory

from convlens.images.limits import RefusedError, check_size
from convlens.images.metadata.exif import UNITS, block_of, with_exif
from convlens.images.picture import Pages, Picture, Pixels, Resolution

DEFAULT_QUALITY = 95
_FULL_CHROMA_FROM_QUALITY = 90
_END_OF_IMAGE = b"\xff\xd9"
_JFIF, _EXIF, _PROFILE = 0xFFE0, 0xFFE1, 0xFFE2
_JFIF_END = 20
_EXIF_NAME, _XMP_NAME = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_SEGMENT = 65533  # bytes
_PROFILE_PART = 65519  # the room in one segment
_COLOUR_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}
_AUXILIARY = re.compile(rb"iso:ts:21496|hdr-gain-map|HDRGainMap|AuxiliaryImageType")
# libjpeg's warnings that it has made up pixels, and that it has passed over some bytes.
_LOST_PIXELS = re.compile(r"premature end|bad \w+ code|instead of RST|inconsistent progression", re.IGNORECASE)
_STRAY_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
# Cameras leave a few before a restart marker or the end. More are a picture's own: the decoder has lost step.
_MOST_STRAY_AT_RESTART, _MOST_STRAY_BYTES = 2, 128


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
        if "Multi-Frame" in kind or ((image.size, image.mode) == first and not _is_auxiliary(image)):
            starts.append(image.offset)
    return starts


def _is_auxiliary(image: Any) -> bool:
    """A gain map or a depth map may be as large as the photo, but says what it is."""
    return any(_AUXILIARY.search(body) for _, body in image.applist)


def _decode(data: bytes) -> Picture:
    stream = io.BytesIO(data)
    image = JpegImageFile(stream)
    check_size(image.height, image.width)
    pixels = _checked_pixels(data, image.mode, stream.tell())
    profile = None if image.mode == "CMYK" else image.info.get("icc_profile")
    x, y = image.info.get("jfif_density", (0, 0))
    unit = UNITS.get(image.info.get("jfif_unit", 0) + 1)  # JFIF counts its units from 0, EXIF from 1
    resolution = Resolution(x, y, unit) if x and y and unit else None
    picture = Picture.of_colours(pixels, profile=profile, resolution=resolution, xmp=image.info.get("xmp"))
    return with_exif(picture, image.info.get("exif"))


def _checked_pixels(data: bytes, mode: str, scan: int) -> Pixels:
    """libjpeg paints lost pixels grey, with only a warning. `scan` is where the headers and their thumbnail end."""
    has_end = data.rfind(_END_OF_IMAGE, scan) >= 0
    if not has_end:  # as phones save panoramas
        data += _END_OF_IMAGE
    try:
        pixels = simplejpeg.decode_jpeg(data, _COLOUR_SPACES[mode], strict=True)
    except ValueError as error:
        stray, body = _STRAY_BYTES.search(str(error)), data[: data.find(_END_OF_IMAGE, scan)]
        if _LOST_PIXELS.search(str(error)) or (stray and _are_pixels(int(stray[1]), stray[2], body, has_end)):
            raise
    else:
        return _unchecked_pixels(data, mode) if mode == "CMYK" else pixels[..., 0] if mode == "L" else pixels
    # Only the first warning is reported, and a worse one may follow it.
    if stray and stray[2] == "d9":
        # Zeros decode as pixels too, so those that fill out a stopped download must go.
        length = min(len(body) - int(stray[1]), len(body.rstrip(b"\0")) + _MOST_STRAY_BYTES)
        return _checked_pixels(body[:length], mode, scan)
    # A decoder that runs out of data shows it by reading whatever comes next.
    pixels = _unchecked_pixels(data, mode)
    if not np.array_equal(pixels, _unchecked_pixels(body + b"\xa5\x5a" * 64 + data[len(body) :], mode)):
        raise EOFError("its data ends before its last pixel")
    return pixels


def _are_pixels(count: int, marker: str, body: bytes, has_end: bool) -> bool:
    """Whether the bytes that libjpeg passed over before a marker are the picture's own."""
    if "d0" <= marker <= "d7":
        return count > _MOST_STRAY_AT_RESTART
    if count <= _MOST_STRAY_BYTES or not has_end:
        return False
    if marker == "d9":  # padding compresses, and a picture's data does not
        return len(zlib.compress(body[-count:])) > 0.8 * count
    try:
        simplejpeg.decode_jpeg_header(body, strict=True)
    except ValueError:
        return False  # they lie among the headers
    return True


def _unchecked_pixels(data: bytes, mode: str) -> Pixels:
    if mode == "CMYK":
        return np.array(JpegImageFile(io.BytesIO(data)).convert("RGB"))
    return imagecodecs.jpeg8_decode(data)


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    picture = next(pages)
    quality = quality or DEFAULT_QUALITY
    subsampling = "444" if quality >= _FULL_CHROMA_FROM_QUALITY else "420"
    pixels = picture.c_ordered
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
    if block := block_of(picture, needs_resolution=not in_jfif, room=_SEGMENT - len(_EXIF_NAME)):
        yield _EXIF, _EXIF_NAME + block
    if picture.xmp:
        yield _EXIF, _XMP_NAME + picture.xmp
    profile = picture.profile or b""
    starts = range(0, len(profile), _PROFILE_PART)
    if len(starts) > 255:
        raise RefusedError("JPEG cannot hold a colour profile of over 16 MB")
    for number, start in enumerate(starts, 1):
        yield (
            _PROFILE,
            b"ICC_PROFILE\0" + bytes([number, len(starts)]) + profile[start : start + _PROFILE_PART],
        )
