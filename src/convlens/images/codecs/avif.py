"""AVIF, which is only read. Pillow gives the metadata and animations, and imagecodecs keeps a still's 10 or 12 bits.

Neither tells the depth, the colour codes or the crop, so those properties are read here.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs
from PIL.AvifImagePlugin import AvifImageFile

from convlens.images.codecs.pillow import frames_of, opened
from convlens.images.limits import RefusedError, check_size
from convlens.images.metadata import profiles
from convlens.images.metadata.exif import with_exif
from convlens.images.picture import Pages, Picture, Pixels


def read(file: BinaryIO) -> Pages:
    data = file.read()
    image, properties = opened(AvifImageFile, io.BytesIO(data)), _primary_properties(memoryview(data))
    profile, bits = image.info.get("icc_profile"), _depth(properties)

    def described(picture: Picture) -> Picture:
        return (
            profiles.with_codes(picture, *struct.unpack_from(">HH", nclx))
            if (nclx := properties.get(b"nclx"))
            else picture
        )

    def still(index: int) -> Picture:
        check_size(image.height, image.width)
        pixels = _cropped(imagecodecs.avif_decode(data, numthreads=0), properties.get(b"clap"))
        picture = Picture.of_lossy(pixels, bits, profile=profile, xmp=image.info.get("xmp"))
        return with_exif(described(picture), image.info.get("exif"))  # Pillow puts the file's rotation there

    if not getattr(image, "is_animated", False):
        return Pages(1, still)
    if bits > 8:
        raise RefusedError(f"an animated AVIF of {bits} bits is not supported; export its frames, as with ffmpeg")
    frames = frames_of(image, profile=profile)
    return frames._replace(read=lambda index: described(frames.read(index)))


def _depth(properties: dict[bytes, memoryview]) -> int:
    if b"pixi" in properties:
        return properties[b"pixi"][5]
    flags = properties[b"av1C"][2] if b"av1C" in properties else 0
    return 12 if flags & 0x20 else 10 if flags & 0x40 else 8


def _cropped(pixels: Pixels, aperture: memoryview | None) -> Pixels:
    """The clean aperture is four fractions: its width and height, and how far its centre is from the picture's."""
    if aperture is None:
        return pixels
    numbers = struct.unpack(">8i", aperture)
    width, height, right, down = (top / bottom for top, bottom in zip(numbers[::2], numbers[1::2], strict=True))
    top, left = max(0, int((len(pixels) - height) / 2 + down)), max(0, int((pixels.shape[1] - width) / 2 + right))
    return pixels[top : top + round(height), left : left + round(width)].copy()


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(data) >= 8:
        (size, kind), start = struct.unpack_from(">I4s", data), 8
        if size == 1:
            size, start = int.from_bytes(data[8:16]), 16
        yield kind, data[start : size or None]
        data = data[max(size, start) if size else len(data) :]


def _primary_properties(data: memoryview) -> dict[bytes, memoryview]:
    """By the box's name, or for a colour box by its kind."""
    meta = dict(_boxes(dict(_boxes(data)).get(b"meta", data[:0])[4:]))
    if b"pitm" not in meta:
        return {}
    tables = dict(_boxes(meta[b"iprp"]))
    every, links = list(_boxes(tables[b"ipco"])), io.BytesIO(tables[b"ipma"])
    version, flags, count = struct.unpack(">B2xBI", links.read(8))
    width = 2 if flags & 1 else 1
    for _ in range(count):
        item = int.from_bytes(links.read(4 if version else 2))
        # The top bit of a number says whether the property is essential.
        numbers = [int.from_bytes(links.read(width)) % (1 << 8 * width - 1) for _ in range(links.read(1)[0])]
        if item == int.from_bytes(meta[b"pitm"][4:]):
            own = (every[number - 1] for number in numbers if number)
            return dict((bytes(body[:4]), body[4:]) if kind == b"colr" else (kind, body) for kind, body in own)
    return {}
