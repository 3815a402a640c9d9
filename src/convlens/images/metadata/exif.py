"""Orientation and resolution, which EXIF and TIFF record in the same tags."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from convlens.images.picture import Picture, Pixels, Resolution

ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 274, 282, 283, 296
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


def with_exif(picture: Picture, block: bytes | None) -> Picture:
    """`picture` turned as its EXIF block says, and with that block's resolution if it has no other."""
    if not block:
        return picture
    from PIL.Image import Exif

    exif = Exif()
    try:
        exif.load(block)
    except (SyntaxError, struct.error):
        return picture  # as viewers do: the pixels are sound
    if picture.resolution is None:
        picture = replace(picture, resolution=resolution_of(exif))
    return upright(picture, exif.get(ORIENTATION))


def exif_of_resolution(dpi: tuple[float, float]) -> bytes:
    from PIL.Image import Exif

    exif = Exif()
    exif.update({X_RESOLUTION: dpi[0], Y_RESOLUTION: dpi[1], RESOLUTION_UNIT: 2})
    return exif.tobytes()


def upright(picture: Picture, orientation: Any) -> Picture:
    if orientation not in _TURNS:
        return picture
    transposed, down, across = _TURNS[orientation]

    def turned(values: Pixels) -> Pixels:
        return np.ascontiguousarray((values.swapaxes(0, 1) if transposed else values)[::down, ::across])

    resolution = picture.resolution
    if transposed and resolution:
        resolution = Resolution(resolution.y, resolution.x, resolution.unit)
    return replace(picture.through(turned), resolution=resolution)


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
