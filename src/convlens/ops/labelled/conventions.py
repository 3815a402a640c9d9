"""The attributes that say what an array's numbers mean, in the CF conventions and in rioxarray."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from convlens.plan.problem import Array, DType

_MARKERS = ("_FillValue", "missing_value", "fill_value", "nodata")
_LIMITS = ("valid_range", "valid_min", "valid_max")
# These are true of the input's values, and not of their sums.
_OUTDATED = (*_MARKERS, *_LIMITS, "_Unsigned", "actual_range", "flag_values", "flag_masks", "flag_meanings")


class Missing(NamedTuple):
    """The values that mark a pixel as missing, and the range outside which it is."""

    markers: tuple[Any, ...]
    least: float = -math.inf
    most: float = math.inf

    @classmethod
    def declared_by(cls, array: Any, dtype: DType) -> Missing | None:
        """`dtype` is that of the array's `pixels`."""
        if dtype.kind not in "iufc":
            return None
        given = (each for key in _MARKERS for each in _numbers(array, key))
        markers = tuple(dtype.type(each) for each in given if holds(dtype, each))
        missing = cls(markers) if dtype.kind == "c" else cls(markers, *_valid_range(array, dtype))
        return None if missing == cls(()) else missing

    def masked(self, pixels: Array) -> Array:
        mask = np.zeros_like(pixels, bool)
        for marker in self.markers:
            mask |= pixels == marker
        if self.least > -math.inf or self.most < math.inf:
            with np.errstate(over="ignore"):  # a limit past the type's range
                mask |= (pixels < self.least) | (pixels > self.most)
        return np.ma.masked_array(pixels, mask)

    def marker_in(self, dtype: DType) -> Any:
        """What a missing output of that type is: NaN, the input's marker, or None if the type holds neither."""
        if dtype.kind in "fc":
            return dtype.type(np.nan)
        return next((dtype.type(each) for each in self.markers if holds(dtype, each.item())), None)


def pixels(array: Any) -> Any:
    """The array's data. netCDF 3 stores unsigned integers as signed ones."""
    data = array.data
    if _is_unsigned(array.attrs) and data.dtype.kind == "i":
        return data.view(data.dtype.str.replace("i", "u"))
    return data


def holds(dtype: DType, value: float) -> bool:
    """Whether a pixel of that type can equal `value`."""
    if dtype.kind in "fc":
        with np.errstate(over="ignore"):
            return math.isinf(value) or bool(np.isfinite(dtype.type(value)))
    return float(value).is_integer() and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def unmasked(result: Any, marker: Any) -> Array:
    """A masked result's own data, with `marker` where it is missing and nowhere else."""
    data: Array = np.ma.getdata(result)
    if data.dtype.kind in "fc":
        return data  # already NaN there
    mask = np.ma.getmaskarray(result)
    if marker is not None:
        data[data == marker] = marker - 1 if marker > 0 else marker + 1
        data[mask] = marker
    elif mask.any():
        raise ValueError(
            f"the result has missing pixels, and {data.dtype} holds neither NaN nor the array's _FillValue; "
            "choose another dtype"
        )
    return data


def still_true(attributes: Mapping[Any, Any]) -> dict[Any, Any]:
    """The attributes that hold for other values of the same quantity."""
    return {
        key: value
        for key, value in attributes.items()
        if key not in _OUTDATED and not str(key).startswith("STATISTICS_")
    }


def of_result(array: Any, gain: complex, dtype: DType, marker: Any) -> tuple[dict[Any, Any], dict[str, Any]]:
    """The attributes and the encoding of sums of pixels, under weights that add up to `gain`."""
    attributes = still_true(array.attrs)
    for key in ("add_offset", "offsets"):
        if key in attributes and gain != 1:  # each pixel brings its share of the offset
            offsets = np.asarray(attributes[key]) * gain + 0.0
            attributes[key] = tuple(offsets.tolist()) if offsets.ndim else offsets
    # The rest of the encoding would pack, round or chunk the result as if it were the input.
    encoding = {key: value for key, value in array.encoding.items() if key == "grid_mapping"}
    if dtype.kind in "iu" and marker is not None:
        attributes |= {key: marker for key in _MARKERS if key in array.attrs}
    elif dtype.kind == "f" and any(key in array.attrs or key in array.encoding for key in _MARKERS):
        encoding["_FillValue"] = dtype.type(np.nan)
    return attributes, encoding


def _valid_range(array: Any, dtype: DType) -> tuple[float, float]:
    """In the units of the array's pixels. xarray leaves these attributes as stored when it decodes the pixels."""
    ends = _numbers(array, "valid_range")
    if len(ends) != 2:
        ends = [*(_numbers(array, "valid_min")[:1] or [-math.inf]), *(_numbers(array, "valid_max")[:1] or [math.inf])]
    types = [np.asarray(array.attrs[key]).dtype for key in _LIMITS if key in array.attrs]
    are_whole = all(isinstance(end, int) or math.isinf(end) for end in ends)
    if _is_packed(array.attrs):
        if dtype.kind != "f" and not are_whole:  # limits in floats are measurements
            scale, offset = packing(array.attrs)
            ends = sorted((end - offset) / scale for end in ends) if scale else ends
            ends = [ends[0] - 0.5, ends[1] + 0.5]
    elif _is_packed(array.encoding):
        scale, offset = packing(array.encoding)
        is_from_integers = np.dtype(array.encoding.get("dtype", int)).kind != "f"
        if are_whole or not is_from_integers:
            ends = sorted(end * scale + offset for end in ends)
        if is_from_integers:  # half a step, so that rounding in the decoding cannot move a pixel past a limit
            ends = [ends[0] - abs(scale) / 2, ends[1] + abs(scale) / 2]
    elif dtype.kind == "f" and "dtype" not in array.encoding and any(t.kind in "iu" and t.itemsize < 8 for t in types):
        return -math.inf, math.inf  # of a file's integers, whose packing was lost in arithmetic
    return ends[0], ends[1]


def _is_packed(attributes: Mapping[Any, Any]) -> bool:
    return "scale_factor" in attributes or "add_offset" in attributes


def packing(attributes: Mapping[Any, Any]) -> tuple[float, float]:
    return float(np.ravel(attributes.get("scale_factor", 1))[0]), float(np.ravel(attributes.get("add_offset", 0))[0])


def _is_unsigned(attributes: Mapping[Any, Any]) -> bool:
    return str(attributes.get("_Unsigned")).lower() == "true"


def _numbers(array: Any, key: str) -> list[float]:
    """The numbers in an attribute. GDAL hands some over as text."""
    value = array.attrs.get(key)
    numbers: list[float] = []
    for each in value.replace(",", " ").split() if isinstance(value, str) else np.ravel(value).tolist():
        with contextlib.suppress(TypeError, ValueError):
            is_whole = isinstance(each, int) or (isinstance(each, str) and each.lstrip("+-").isdigit())
            numbers.append(int(each) if is_whole else float(each))
    stored = np.dtype(array.encoding.get("dtype", array.dtype) if _is_unsigned(array.encoding) else array.dtype)
    if stored.kind == "i" and (_is_unsigned(array.attrs) or _is_unsigned(array.encoding)):
        return [each + 256**stored.itemsize if isinstance(each, int) and each < 0 else each for each in numbers]
    return numbers
