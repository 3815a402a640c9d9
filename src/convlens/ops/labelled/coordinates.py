"""The coordinates of a result: each output has the labels of its window's centre."""

from __future__ import annotations

import re
import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from convlens.geometry import Axis
from convlens.ops.labelled import conventions

_LONGITUDE = re.compile(r"(^|[^a-z])[xr]?lon(g|gitude)?s?($|[^a-z])")  # also nav_lon, XLONG, lon_rho
_DEGREES_EAST = re.compile(r"degrees?[_ ]?e(ast)?")
_SPACINGS = ("res", "resolution")


def first_centre(axis: Axis) -> float:
    """The position of the first output, where pixel n is at n."""
    return axis.first_edge + (axis.stride - 1) / 2


def has_moved(axis: Axis) -> bool:
    return (first_centre(axis), axis.stride, axis.out) != (0, 1, axis.size)


def without_spacing(attributes: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in attributes.items() if key not in _SPACINGS}


def of_result(array: Any, moved: Mapping[Hashable, Axis]) -> Any:
    """A new Dataset of coordinates alone. `moved` holds the dimensions whose outputs are not at their pixels."""
    slices = {dim: found for dim, axis in moved.items() if (found := as_slice(axis))}
    between = {dim: axis for dim, axis in moved.items() if dim not in slices}
    labels = array.coords.to_dataset().isel(slices, missing_dims="ignore").copy()
    old = {name: variable for name, variable in labels.variables.items() if between.keys() & variable.dims}
    # The levels of a MultiIndex lie along no line.
    levels = {name for dim in between if dim in labels.indexes for name in labels.indexes[dim].names if name != dim}
    new = {name: _placed(name, variable, between) for name, variable in old.items() if name not in levels}
    labels = labels.drop_vars(old).assign_coords({name: each for name, each in new.items() if each is not None})
    for variable in labels.variables.values():
        if axes := [moved[dim] for dim in variable.dims if dim in moved]:
            kept = {key: value for key, value in variable.attrs.items() if key not in ("bounds", "actual_range")}
            variable.attrs = without_spacing(kept) if any(axis.stride > 1 for axis in axes) else kept
    return labels


def as_slice(axis: Axis) -> slice | None:
    """The pixels at the outputs' centres, if there is one at each."""
    first = first_centre(axis)
    last = first + (axis.out - 1) * axis.stride
    return slice(int(first), int(last) + 1, axis.stride) if first % 1 == 0 and first >= 0 and last < axis.size else None


def _placed(name: Hashable, variable: Any, between: Mapping[Hashable, Axis]) -> Any:
    """The variable at the outputs' centres, or None if its labels lie on no line."""
    zone = getattr(variable.dtype, "tz", None)
    if not zone and not isinstance(variable.dtype, np.dtype):
        return None
    values = variable.to_index().tz_convert(None).to_numpy() if zone else variable.data
    attributes = variable.attrs
    missing = conventions.Missing.declared_by(variable, values.dtype)
    if missing and missing.markers:
        values = np.where(np.isin(values, missing.markers), np.nan, values)
        attributes = conventions.still_true(attributes)
    for number, dim in enumerate(variable.dims):
        if dim in between and values is not None:
            values = along(values, number, between[dim], is_longitude(name, attributes))
    if values is None:
        return None
    if zone:
        values = sys.modules["pandas"].DatetimeIndex(values, tz="UTC").tz_convert(zone)
    return sys.modules["xarray"].Variable(variable.dims, values, attributes)


def is_longitude(name: Hashable, attributes: Mapping[Any, Any]) -> bool:
    units = str(attributes.get("units", "degrees")).lower()
    names = f"{name} {attributes.get('standard_name', '')}".lower()
    return bool(_DEGREES_EAST.fullmatch(units) or (units.startswith(("deg", "°")) and _LONGITUDE.search(names)))


def along(values: Any, number: int, axis: Axis, wraps: bool) -> Any:
    """Interpolate and extend along one axis of a NumPy or Dask array."""
    if axis.size < 2:
        return None
    centres = first_centre(axis) + axis.stride * np.arange(axis.out)
    nearest = np.floor(centres).clip(0, axis.size - 1).astype(np.intp)
    beside = np.where(nearest == axis.size - 1, nearest - 1, nearest + 1)
    share = ((centres - nearest) * (beside - nearest)).reshape(-1, *[1] * (values.ndim - number - 1))
    start, end = (values[(slice(None),) * number + (index,)] for index in (nearest, beside))
    if values.dtype.kind in "mM":
        return _times(start, end, share)
    if values.dtype.kind in "iuf":
        return _numbers(start, end, share, wraps)
    if isinstance(values, np.ndarray) and all(hasattr(each, "calendar") for each in values.flat):  # cftime's dates
        return start + (end - start) * share
    return None


def _numbers(start: Any, end: Any, share: Any, wraps: bool) -> Any:
    """`share` of the way from `start` to `end`. Integers keep their type if every result fits it."""
    dtype = start.dtype
    wide = np.float64 if dtype.kind == "f" else np.int64
    with np.errstate(invalid="ignore"):
        step = end.astype(wide) - start.astype(wide)
        change = step * share
        if wraps:  # the short way round, and back into the range that the two labels use
            turns = np.round(step / 360)
            west = np.where(np.minimum(start, end) < 0, -180, 0)
            wrapped = (start + (step - 360 * turns) * share - west) % 360 + west
            change = np.where(turns != 0, wrapped - start, change)
        change = np.where(share == 0, 0, change)  # even beside a NaN
    placed = start + change
    if dtype.kind == "f":
        return placed.astype(dtype)
    if isinstance(placed, np.ndarray) and not (change % 1).any() and _fit(placed, dtype):
        return (start.astype(np.int64) + change.astype(np.int64)).astype(dtype)
    return placed


def _times(start: Any, end: Any, share: Any) -> Any:
    dtype = start.dtype
    finer = {"s": "ms", "ms": "us"}.get(np.datetime_data(dtype)[0])
    if finer and (share % 1).any():  # half a step may need it
        start, end = (each.astype(f"{dtype.kind}8[{finer}]") for each in (start, end))
    step = end - start
    if isinstance(start, np.ndarray):
        counts = start.astype(np.int64) + step.astype(np.int64) * share
        if not _fit(counts[~np.isnat(step)], np.dtype(np.int64)):
            return None
    placed = np.where(share == 0, start, start + step * share)
    if isinstance(placed, np.ndarray) and np.array_equal(placed.astype(dtype), placed, equal_nan=True):
        return placed.astype(dtype)
    return placed


def _fit(values: Any, dtype: np.dtype[Any]) -> bool:
    return bool(((values >= np.iinfo(dtype).min) & (values < np.iinfo(dtype).max + 1.0)).all())
