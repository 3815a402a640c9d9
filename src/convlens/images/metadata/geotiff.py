"""A position on the map in GeoTIFF's terms, wherever it came from, and how a convolution moves it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from convlens.geometry import Axis

PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, KEYS, CAMERA_MODEL = 33550, 33922, 34264, 34735, 50844
_NUMBERS, _TEXTS = 34736, 34737  # which the keys refer to
TAG_TYPES = {
    **dict.fromkeys((PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, CAMERA_MODEL), "d"),
    KEYS: "H",
    _NUMBERS: "d",
    _TEXTS: "s",
}
_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2
_MODEL_KEY, _PROJECTED, _GEOGRAPHIC, _USER_DEFINED = 1024, 1, 2, 32767
_GEOGRAPHIC_KEY, _PROJECTED_KEY, _CITATION_KEY = 2048, 3072, 3073
_WKT_MARK = "ESRI PE String = "
_EPSG = re.compile(r'(?:AUTHORITY|ID)\["EPSG", ?"?(\d+)"?\]\s*\]$')  # of the whole system


@dataclass(frozen=True)
class GeoTags:
    """The values of the tags in `TAG_TYPES` that a page has."""

    values: dict[int, Any]

    @property
    def is_placed(self) -> bool:
        return TIE_POINTS in self.values or TRANSFORMATION in self.values

    @property
    def fits_sidecars(self) -> bool:
        """Whether a world file and an `.aux.xml` can say all of this."""
        has_system = self._key(_MODEL_KEY) is not None
        return self.is_placed and CAMERA_MODEL not in self.values and (bool(self.system) or not has_system)

    @property
    def points(self) -> list[list[float]]:
        """Column, row, 0, x, y and z of each tie point, counted from the first pixel's corner."""
        points = np.array(self.values.get(TIE_POINTS, ()), float).reshape(-1, 6)
        points[:, :2] += 0.5 * self._counts_from_centres()
        return list(points.tolist())

    @property
    def transform(self) -> list[float] | None:
        """As GDAL gives it: x of the first pixel's corner, x's step along a row and down a column, and then y's."""
        if PIXEL_SCALE in self.values and len(self.points) == 1:
            (column, row, _, x, y, _), (width, height) = self.points[0], self.values[PIXEL_SCALE][:2]
            return [float(each) for each in (x - column * width, width, 0, y + row * height, 0, -height)]
        if TRANSFORMATION not in self.values:
            return None
        (a, b, _, x, d, e, _, y), half = map(float, self.values[TRANSFORMATION][:8]), 0.5 * self._counts_from_centres()
        return [x - half * (a + b), a, b, y - half * (d + e), d, e]

    @property
    def system(self) -> str | None:
        """The coordinate system as a text that GDAL reads, unless only the keys can describe it."""
        citation = self.values.get(_TEXTS, b"").decode(errors="replace").partition(_WKT_MARK)[2]
        if citation:
            return str(citation.partition("|")[0])
        code = self._key(_PROJECTED_KEY if self._key(_MODEL_KEY) == _PROJECTED else _GEOGRAPHIC_KEY)
        return f"EPSG:{code}" if code and code < _USER_DEFINED else None

    def with_transform(self, transform: Sequence[float]) -> GeoTags:
        (x, a, b, y, d, e), half = transform, 0.5 * self._counts_from_centres()
        x, y = x + half * (a + b), y + half * (d + e)
        if b == d == 0 and a > 0 > e:
            return self._placed({PIXEL_SCALE: (a, -e, 0.0), TIE_POINTS: (0.0, 0.0, 0.0, x, y, 0.0)})
        return self._placed({TRANSFORMATION: (a, b, 0, x, d, e, 0, y, 0, 0, 0, 0, 0, 0, 0, 1)})

    def with_points(self, numbers: Sequence[float]) -> GeoTags:
        """`numbers` are those of `points`, end to end."""
        points = np.reshape(numbers, (-1, 6))
        points[:, :2] -= 0.5 * self._counts_from_centres()
        return self._placed({TIE_POINTS: tuple(points.ravel().tolist())})

    def with_system(self, text: str) -> GeoTags:
        """`text` is WKT, or a name such as EPSG:4326. Without a code, it is cited as ArcGIS does and GDAL reads."""
        keys, texts = {_RASTER_TYPE_KEY: (0, 1, self._key(_RASTER_TYPE_KEY) or 1)}, {}
        named, is_geographic = _EPSG.search(text := text.strip()), text.startswith(("GEOG", "GEOD"))
        code = int(named[1]) if named and not text.startswith(("COMP", "BOUND")) else _USER_DEFINED
        if code < _USER_DEFINED:
            model, key = (_GEOGRAPHIC, _GEOGRAPHIC_KEY) if is_geographic else (_PROJECTED, _PROJECTED_KEY)
            keys |= {_MODEL_KEY: (0, 1, model), key: (0, 1, code)}
        else:
            cited = f"{_WKT_MARK}{text.replace('|', ' ')}|".encode()
            keys |= {_MODEL_KEY: (0, 1, _USER_DEFINED), _CITATION_KEY: (_TEXTS, len(cited), 0)}
            texts = {_TEXTS: cited + b"\0"}
        directory = (1, 1, 0, len(keys), *(number for key in sorted(keys) for number in (key, *keys[key])))
        kept = {code: value for code, value in self.values.items() if code not in (_NUMBERS, _TEXTS)}
        return GeoTags(kept | {KEYS: directory} | texts)

    def _placed(self, tags: dict[int, Any]) -> GeoTags:
        old = (PIXEL_SCALE, TIE_POINTS, TRANSFORMATION)
        return GeoTags({code: value for code, value in self.values.items() if code not in old} | tags)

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
        return self._key(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT

    def _key(self, key: int) -> int | None:
        keys = self.values.get(KEYS, ())
        return dict(zip(keys[4::4], keys[7::4], strict=False)).get(key)
