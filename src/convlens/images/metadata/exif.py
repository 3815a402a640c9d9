"""EXIF, which shares its tags with TIFF: orientation, resolution, and what is kept about a photo.

Only known kinds of tags are kept, so nothing that shows the picture is: no thumbnail, and no maker's notes.
"""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, BinaryIO, Literal

import numpy as np

from convlens.images.metadata import ifd
from convlens.images.metadata.embedded import may_hold_picture
from convlens.images.metadata.ifd import Tag
from convlens.images.picture import ExifTags, Picture, Pixels, Resolution

DESCRIPTION, ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT, SOFTWARE = 270, 274, 282, 283, 296, 305
PHOTO, GPS, _INTEROPERABILITY = 34665, 34853, 40965  # each leads to a directory
# Names, dates, ratings, copyright, and the title and keywords of Windows.
CREDITS = frozenset((269, DESCRIPTION, 271, 272, SOFTWARE, 306, 315, 316, 18246, 18249, 33432, *range(40091, 40096)))
_ABOUT_PIXELS = (ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT)
_CHROMA_PLACE, _WIDTH, _HEIGHT, _USER_COMMENT = 531, 40962, 40963, 37510
_PIXEL_PITCH = (41486, 41487)  # across and down the sensor
# The maker's notes, the old compression, the subject's place in the old pixels, and padding.
_NOT_KEPT = (37500, 37122, 37396, 41492, 59932, 59933)
_LONGEST_BINARY = 64  # bytes; anything longer that is no text could be a picture
_TEXTS = (_USER_COMMENT, *range(40091, 40096))
UNITS: dict[int, Literal["inch", "cm"]] = {2: "inch", 3: "cm"}

# For each orientation: whether rows and columns trade places, then the direction of each.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def with_exif(picture: Picture, block: bytes | None, *, is_upright: bool = False) -> Picture:
    """`picture` with the tags of an EXIF block, turned as that says, and with its resolution if it has no other."""
    block = (block or b"").removeprefix(b"Exif\0\0").removeprefix(b"Exif\0\0")
    if len(block) < 8 or block[:2] not in (b"II", b"MM"):
        return picture
    file, layout = io.BytesIO(block), ifd.Layout("<" if block[:2] == b"II" else ">")
    (start,) = layout.structs[2].unpack(block[4:8])
    own = {code: tag.value for code, tag in ifd.read(file, start, layout, _ABOUT_PIXELS.__contains__).items()}
    picture = replace(picture, exif=kept_tags(file, start, layout), resolution=picture.resolution or resolution_of(own))
    return picture if is_upright else upright(picture, own.get(ORIENTATION))


def kept_tags(file: BinaryIO, start: int, layout: ifd.Layout) -> ExifTags | None:
    """Of the main directory at `start`, and of those that it leads to."""

    def directory(start: int, is_wanted: Any, inner: Mapping[int, Any]) -> ExifTags:
        tags: ExifTags = ifd.read(file, start, layout, lambda code: code in inner or is_wanted(code))
        for code in inner.keys() & tags.keys():
            place = tags[code].value
            tags[code] = directory(place, *inner[code]) if isinstance(place, int) else {}
        return {code: tag for code, tag in tags.items() if tag and (code in inner or _is_harmless(code, tag))}

    # The numbers below these are TIFF's own, and some of them are offsets into the old file.
    photo: Any = (
        lambda code: code > 33432 and code not in (*_NOT_KEPT, PHOTO, GPS),
        {_INTEROPERABILITY: ((1, 2).__contains__, {})},
    )
    return directory(start, CREDITS.__contains__, {PHOTO: photo, GPS: (lambda code: code < 256, {})}) or None


def _is_harmless(code: int, tag: Tag) -> bool:
    if tag.type in (ifd.ASCII, ifd.UTF8) or code in _TEXTS:
        return not may_hold_picture(tag.data.replace(b"\0", b""))
    return tag.type < 13 and len(tag.data) <= _LONGEST_BINARY


def tags_of(picture: Picture) -> ExifTags:
    """The picture's tags, with the sizes that it now has."""
    tags = dict(picture.exif or {})
    if PHOTO in tags:
        height, width = picture.pixels.shape[:2]
        photo = tags[PHOTO] = tags[PHOTO] | {_WIDTH: Tag.of(ifd.LONG, width), _HEIGHT: Tag.of(ifd.LONG, height)}
        for code, stride in zip(_PIXEL_PITCH, picture.strides[::-1], strict=True):
            if stride > 1 and code in photo and (pitch := _positive(photo.pop(code).value)):
                photo[code] = _rational(pitch / stride)
    return tags


def block_of(picture: Picture, *, needs_resolution: bool = False, room: float = math.inf) -> bytes | None:
    """An EXIF block for the picture, if it has tags, or a resolution that its format has no other place for."""
    tags, dpi = tags_of(picture), picture.resolution and picture.resolution.dpi
    if not tags and not (dpi and needs_resolution):
        return None
    tags[ORIENTATION] = tags[_CHROMA_PLACE] = Tag.of(ifd.SHORT, 1)  # EXIF requires the second: centred
    if dpi:
        tags |= {
            X_RESOLUTION: _rational(dpi[0]),
            Y_RESOLUTION: _rational(dpi[1]),
            RESOLUTION_UNIT: Tag.of(ifd.SHORT, 2),
        }
    while len(block := b"II*\0\x08\0\0\0" + ifd.encoded(tags, 8, ifd.Layout())) > room:
        tags = _shorter(tags)
    return block


def _shorter(tags: ExifTags) -> ExifTags:
    """Without the longest value."""
    longest = max(tags, key=lambda code: len(ifd.encoded({code: tags[code]}, 0, ifd.Layout())))
    if isinstance(tags[longest], dict) and len(tags[longest]) > 1:
        return tags | {longest: _shorter(tags[longest])}
    return {code: tag for code, tag in tags.items() if code != longest}


def _rational(number: float) -> Tag:
    most = 2**32 - 1
    below = 1 if number % 1 == 0 else 10 ** max(0, min(9, math.floor(math.log10(most / number))))
    return Tag.of(ifd.RATIONAL, min(round(number * below), most), below)


def upright(picture: Picture, orientation: Any) -> Picture:
    if orientation not in _TURNS:
        return picture
    transposed, down, across = _TURNS[orientation]

    def turned(values: Pixels) -> Pixels:
        return np.ascontiguousarray((values.swapaxes(0, 1) if transposed else values)[::down, ::across])

    resolution = picture.resolution
    if transposed and resolution:
        resolution = Resolution(resolution.y, resolution.x, resolution.unit)
    return replace(picture.through(turned), resolution=resolution, orientation=orientation)


def as_it_was_stored(picture: Picture) -> Picture:
    """The reverse of `upright`."""
    return replace(upright(picture, {6: 8, 8: 6}.get(picture.orientation, picture.orientation)), orientation=1)


def upright_size(size: tuple[int, int], orientation: Any) -> tuple[int, int]:
    return size[::-1] if orientation in _TURNS and _TURNS[orientation][0] else size


def as_stored(rows: slice, columns: slice, size: tuple[int, int], orientation: Any) -> tuple[slice, slice]:
    """Where the file holds a rectangle of the upright picture, which has that `size`."""
    transposed, *directions = _TURNS.get(orientation, (False, 1, 1))
    rows, columns = (
        part if direction > 0 else slice(length - part.stop, length - part.start)
        for part, direction, length in zip((rows, columns), directions, size, strict=True)
    )
    return (columns, rows) if transposed else (rows, columns)


def resolution_of(tags: Mapping[int, Any]) -> Resolution | None:
    x, y = (_positive(tags.get(code)) for code in (X_RESOLUTION, Y_RESOLUTION))
    return Resolution(x, y, UNITS.get(tags.get(RESOLUTION_UNIT, 2))) if x and y else None


def _positive(value: Any) -> float | None:
    """A number, or a (numerator, denominator) pair, if it is a usable resolution."""
    try:
        number = value[0] / value[1] if isinstance(value, tuple) else float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return float(number) if 0 < number < math.inf else None
