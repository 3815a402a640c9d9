"""Moves what ties pixels to a map, as rioxarray keeps it: an affine transform, or ground control points."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from convlens.geometry import Axis
from convlens.ops.axis_names import letters_of

_UNMOVED = Axis(1, 1)


def move(result: Any, moved: Mapping[Hashable, Axis]) -> None:
    """Rewrite the attributes of `result` and of its coordinates, which it shares with no other array."""
    rows, columns = (moved.get(dim, _UNMOVED) for dim in _map_dims(result))
    if rows is columns is _UNMOVED:
        return
    for attributes in (result.attrs, *(each.attrs for each in result.coords.variables.values())):
        attributes.pop("rpcs", None)
        for key, rewrite in (("GeoTransform", _gdal_transform), ("gcps", _control_points)):
            if key in attributes:
                try:
                    attributes[key] = rewrite(attributes[key], rows, columns)
                except (ValueError, TypeError, KeyError):  # in a form that is not known, so it would be left stale
                    del attributes[key]
    given = result.attrs.get("transform")
    if hasattr(given, "to_gdal"):  # an `affine.Affine`
        result.attrs["transform"] = type(given)(*_affine(tuple(given), rows, columns))
    elif getattr(given, "ndim", isinstance(given, tuple | list)) == 1 and len(given) in (6, 9):
        result.attrs["transform"] = (*_affine(given, rows, columns), *given[6:])


def _gdal_transform(given: Any, rows: Axis, columns: Axis) -> str:
    c, a, b, f, d, e = map(float, given.replace(",", " ").split() if isinstance(given, str) else given)
    a, b, c, d, e, f = _affine((a, b, c, d, e, f), rows, columns)
    return " ".join(map(repr, (c, a, b, f, d, e)))


def _control_points(geojson: str, rows: Axis, columns: Axis) -> str:
    points = json.loads(geojson)
    for point in points["features"]:
        for key, axis in (("row", rows), ("col", columns)):
            point["properties"][key] = (point["properties"][key] - axis.first_edge) / axis.stride
    return json.dumps(points)


def _affine(transform: Sequence[float], rows: Axis, columns: Axis) -> tuple[float, ...]:
    """x = a * column + b * row + c and y = d * column + e * row + f, from the first pixel's outer corner."""
    moved: list[float] = []
    for by_column, by_row, origin in (map(float, transform[:3]), map(float, transform[3:6])):
        corner = origin + by_column * columns.first_edge + by_row * rows.first_edge
        moved += [by_column * columns.stride, by_row * rows.stride, corner]
    return tuple(moved)


def _map_dims(array: Any) -> tuple[Hashable, Hashable]:
    """The dimensions of a map's rows and columns: by CF's `axis`, by name, or else the last two."""
    found: dict[str, Hashable] = dict(zip(letters_of(array.dims), array.dims, strict=True))
    found |= {str(array[dim].attrs.get("axis")).lower(): dim for dim in array.dims if dim in array.coords}
    if "x" in found or "y" in found:
        return found.get("y"), found.get("x")
    return (None, *array.dims)[-2], array.dims[-1]
