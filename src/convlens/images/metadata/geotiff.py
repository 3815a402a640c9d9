"""A GeoTIFF's position on the map, and how a convolution moves it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from convlens.geometry import Axis

PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEYS, CAMERA_MODEL = 33550, 33922, 34264, 34735, 50844
TAG_TYPES = {
    **dict.fromkeys((PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, CAMERA_MODEL), "d"),
    KEYS: "H",
    34736: "d",  # the numbers that the keys refer to
    34737: "s",  # and the text
}
_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2


@dataclass(frozen=True)
class GeoTags:
    """The values of the tags in `TAG_TYPES` that a page has."""

    values: dict[int, Any]

    def on_grid(self, rows: Axis, columns: Axis) -> GeoTags:
        """The tags that put each output of a convolution at the centre of its window."""
        step = np.array([columns.stride, rows.stride])
        first_edge = np.array([columns.first_edge, rows.first_edge])
        first_centre = first_edge + (step - 1) / 2
        # An output's raster coordinates u are the input's shift + step * u.
        shift = first_centre if self._counts_from_centres() else first_edge
        moved = {}
        if PIXEL_SCALE in self.values:
            moved[PIXEL_SCALE] = np.array(self.values[PIXEL_SCALE], float)
            moved[PIXEL_SCALE][:2] *= step
        if TIE_POINTS in self.values:
            points = moved[TIE_POINTS] = np.array(self.values[TIE_POINTS], float).reshape(-1, 6)
            if PIXEL_SCALE in self.values and len(points) == 1:
                # Many readers take a lone tie point for the corner, so it keeps its place in the raster.
                pixel = np.array(self.values[PIXEL_SCALE][:2]) * (1, -1)
                points[:, 3:5] += (shift + (step - 1) * points[:, :2]) * pixel
            else:
                points[:, :2] = (points[:, :2] - shift) / step
        if TRANSFORMATION in self.values:
            matrix = moved[TRANSFORMATION] = np.array(self.values[TRANSFORMATION], float).reshape(4, 4)
            matrix[:, 3] += matrix[:, :2] @ shift
            matrix[:, :2] *= step
        if CAMERA_MODEL in self.values:
            # Rational polynomials: offsets and scales come as (line, sample), counted from pixel centres.
            model = moved[CAMERA_MODEL] = np.array(self.values[CAMERA_MODEL], float)
            model[2:4] = (model[2:4] - first_centre[::-1]) / step[::-1]
            model[7:9] /= step[::-1]
        return replace(self, values=self.values | {code: tuple(moved[code].flat) for code in moved})

    def _counts_from_centres(self) -> bool:
        keys = self.values.get(KEYS, ())
        return (_RASTER_TYPE_KEY, _PIXEL_IS_POINT) in zip(keys[4::4], keys[7::4], strict=False)
