"""The attributes of the CF conventions, as xarray stores them in Zarr: missing pixels, packing and units."""

import json
import math
import struct
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.nodata import fits
from convlens.images.picture import Picture, Pixels

_PACKING = ("scale_factor", "add_offset", "units")
_MISSING = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max")
_SIGNS_OF_CF = (*_PACKING, *_MISSING, "standard_name", "long_name", "grid_mapping")
# These are written anew, describe the old pixels, or point to arrays that an output does not have.
_NOT_CARRIED = (
    *(*_PACKING, *_MISSING, "_Unsigned", "_ARRAY_DIMENSIONS", "actual_range"),
    *("coordinates", "grid_mapping", "ancillary_variables", "cell_measures"),
)


@dataclass(frozen=True)
class Encoding:
    """How an array stores its measurements. Every pixel that it calls missing is read as `nodata`, or as NaN."""

    dtype: np.dtype[Any]
    calibration: Calibration | None
    markers: tuple[float, ...]
    valid: tuple[float, float] | None

    @classmethod
    def of(cls, attributes: dict[str, Any], stored: np.dtype[Any], fill: float | None) -> "Encoding":
        """`fill` is the array's own fill value, where that marks missing pixels."""
        is_unsigned = stored.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true"
        dtype = np.dtype(stored.str.replace("i", "u")) if is_unsigned else stored

        def numbers(value: Any) -> list[float]:
            if isinstance(value, str) and len(words := value.replace(",", " ").split()) > 1:
                value = [json.loads(word) for word in words]
            found = [_number(each) for each in (value if isinstance(value, list) else [value]) if each is not None]
            return [each + 256**dtype.itemsize if is_unsigned and each < 0 else each for each in found]

        calibration = None
        if any(key in attributes for key in _PACKING):
            line = (_number(attributes.get("scale_factor", 1)), _number(attributes.get("add_offset", 0)))
            calibration = Calibration((line,), str(attributes["units"]) if "units" in attributes else None)
        markers = [*numbers(attributes.get("_FillValue", fill)), *numbers(attributes.get("missing_value"))]
        ends = numbers(
            attributes.get("valid_range") or [attributes.get("valid_min", "-inf"), attributes.get("valid_max", "inf")]
        )
        if calibration and dtype.kind != "f" and any(isinstance(end, float) and math.isfinite(end) for end in ends):
            scale, offset = calibration.line(0)  # a limit in floats is a measurement, and no stored integer
            ends = sorted((end - offset) / scale for end in ends)
        valid = (ends[0], ends[1]) if len(ends) == 2 and any(map(math.isfinite, ends)) else None
        return cls(dtype, calibration, tuple(each for each in dict.fromkeys(markers) if fits(each, dtype)), valid)

    @property
    def nodata(self) -> float | None:
        if self.markers:
            return self.markers[0]
        if self.valid is None or self.dtype.kind not in "iu":
            return None
        limits = np.iinfo(self.dtype)
        return next((end for end in (limits.min, limits.max) if not self.valid[0] <= end <= self.valid[1]), None)

    def decoded(self, stored: Pixels) -> Pixels:
        pixels = stored.view(self.dtype)
        marker = np.nan if self.nodata is None and self.dtype.kind == "f" else self.nodata
        if marker is None or (len(self.markers) < 2 and self.valid is None):
            return pixels
        missing = np.isin(pixels, np.array(self.markers, self.dtype))
        if self.valid:
            missing |= (pixels < self.valid[0]) | (pixels > self.valid[1])
        return np.where(missing, self.dtype.type(marker), pixels)


def declares_measurements(attributes: dict[str, Any]) -> bool:
    return any(key in attributes for key in _SIGNS_OF_CF)


def carried(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if key not in _NOT_CARRIED}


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


def _number(value: Any) -> float:
    """In Zarr 3 xarray writes a float as the Base64 of its 8 bytes, since JSON has no NaN."""
    if isinstance(value, list):  # netCDF's attributes are arrays, also of one number
        (value,) = value
    if isinstance(value, str):
        return float(struct.unpack("<d", b64decode(value))[0] if value.endswith("=") else value)
    return value if isinstance(value, int) else float(value)
