"""The attributes of the CF conventions, as xarray stores them in Zarr: missing pixels, packing and units."""

import math
import struct
from base64 import b64decode, b64encode
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from convlens.images.metadata.calibration import Calibration
from convlens.images.picture import Picture, Pixels
from convlens.ops.labelled import conventions

_PACKING = ("scale_factor", "add_offset", "units")
_MISSING = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")
_SIGNS_OF_CF = (*_PACKING, *_MISSING, "standard_name", "long_name", "grid_mapping")
# These are written anew, or point to arrays that an output does not have.
_NOT_CARRIED = (*_PACKING, "_ARRAY_DIMENSIONS", "coordinates", "grid_mapping", "ancillary_variables", "cell_measures")


@dataclass(frozen=True)
class Encoding:
    """How an array stores its measurements. Every pixel that it calls missing is read as `nodata`, or as NaN."""

    dtype: np.dtype[Any]
    calibration: Calibration | None
    missing: conventions.Missing | None
    nodata: float | None

    @classmethod
    def of(cls, attributes: dict[str, Any], stored: np.dtype[Any], fill: float | None) -> "Encoding":
        """`fill` is the array's own fill value, where that marks missing pixels."""
        given = {"_FillValue": fill} | attributes
        given |= {key: _unpacked(given[key]) for key in _MISSING if key in given}
        variable = SimpleNamespace(attrs=given, encoding={}, dtype=stored, data=np.empty(0, stored))  # as in xarray
        dtype = conventions.pixels(variable).dtype
        missing = conventions.Missing.declared_by(variable, dtype)
        calibration = None
        if any(key in given for key in _PACKING):
            unit = "".join(filter(str.isprintable, str(given["units"]))) if "units" in given else None
            calibration = Calibration((conventions.packing(given),), unit)
        fills_with_nan = dtype.kind == "f" and str(given["_FillValue"]).lower() == "nan"
        return cls(dtype, calibration, missing, math.nan if fills_with_nan else _marker(missing, dtype))

    def decoded(self, stored: Pixels) -> Pixels:
        pixels = stored.view(self.dtype)
        marker = np.nan if self.nodata is None and self.dtype.kind == "f" else self.nodata
        if marker is None or self.missing is None or self.missing == conventions.Missing((marker,)):
            return pixels
        return np.asarray(np.ma.filled(self.missing.masked(pixels), marker))


def _marker(missing: conventions.Missing | None, dtype: np.dtype[Any]) -> float | None:
    """The first one declared, or else an integer outside the valid range."""
    if missing is None or (not missing.markers and dtype.kind == "f"):
        return None
    if missing.markers:
        first: float = missing.markers[0].item()
        return first
    limits = np.iinfo(dtype)
    return next((end for end in (limits.min, limits.max) if not missing.least <= end <= missing.most), None)


def declares_measurements(attributes: dict[str, Any]) -> bool:
    return any(key in attributes for key in _SIGNS_OF_CF)


def carried(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in conventions.still_true(attributes).items() if key not in _NOT_CARRIED}


def attributes_of(picture: Picture) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    if (calibration := picture.calibration) and calibration.unit:
        attributes["units"] = calibration.unit
    if calibration and len(calibration.lines) == 1 and not calibration.is_identity:
        attributes["scale_factor"], attributes["add_offset"] = map(float, calibration.line(0))
    if picture.nodata is not None:
        attributes["_FillValue"] = fill_attribute(picture.nodata, picture.pixels.dtype)
    return attributes


def fill_attribute(value: float, dtype: np.dtype[Any]) -> str | int:
    return b64encode(struct.pack("<d", value)).decode() if dtype.kind == "f" else int(value)


def _unpacked(value: Any) -> Any:
    """In Zarr 3 xarray writes a float as the Base64 of its 8 bytes, since JSON has no NaN."""
    if isinstance(value, list):
        return list(map(_unpacked, value))
    return struct.unpack("<d", b64decode(value))[0] if isinstance(value, str) and value.endswith("=") else value
