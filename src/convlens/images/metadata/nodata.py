"""A file's no-data value, to NaN and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from convlens.errors import Argument, InputError
from convlens.images.picture import Picture, Pixels, rounded


def fits(nodata: float, dtype: np.dtype[Any]) -> bool:
    """Whether a pixel of type `dtype` can have the value `nodata`."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return not math.isfinite(nodata) or bool(np.isfinite(dtype.type(nodata)))
    return float(nodata).is_integer() and np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max


def with_nans(pixels: Pixels, nodata: float | None, missing: Pixels | None = None) -> Pixels:
    """`pixels` with NaN in place of `nodata` and where `missing` is set; the same array if that is nowhere."""
    if nodata is not None and fits(nodata, pixels.dtype):
        marked = pixels == pixels.dtype.type(nodata)
        if pixels.dtype == np.float32 and abs(nodata) >= 3.4028e38:
            # Files often declare the end of the range to six digits only.
            marked |= pixels == math.copysign(np.finfo(np.float32).max, nodata)
        missing = marked if missing is None else marked | missing
    if missing is None or not missing.any():
        return pixels
    values = pixels.astype(np.result_type(pixels.dtype, np.float32))
    values[missing] = np.nan
    return values


def are_one_value(values: Sequence[float | None]) -> bool:
    return len({"nan" if value != value else value for value in values}) == 1


def masked(picture: Picture, by_band: Sequence[float | None], colour: Sequence[float] | None) -> Picture:
    """`picture` with a mask for what no single no-data value can mark: a value for each band, or a colour."""
    planes, masks = picture.planes, [] if picture.missing is None else [picture.missing]
    if colour and len(colour) == planes.shape[2]:
        masks.append((planes == colour).all(axis=2))
    if not are_one_value(by_band):
        masks += [np.isnan(with_nans(planes[..., band], value)) for band, value in enumerate(by_band)]
    return replace(picture, missing=reduce(np.logical_or, masks)) if masks else picture


def stored(values: Pixels, dtype: np.dtype[Any], nodata: float | None) -> Pixels:
    """Floats, which are overwritten, as `dtype` with `nodata` in place of NaN.

    A true result that lands on `nodata` moves to the next value, or it would read as missing.
    """
    missing = np.isnan(values)
    if nodata is None or not fits(nodata, dtype):
        if missing.any() and (dtype.kind != "f" or nodata is not None):
            marker = "NaN" if nodata is None else f"the no-data value {nodata:g}"
            raise InputError(
                f"the result has missing pixels, and {dtype} cannot hold {marker}; choose another ",
                Argument("dtype"),
                " or ",
                Argument("nodata"),
            )
        return rounded(values, dtype)
    values[missing] = 0
    pixels = rounded(values, dtype)
    marker_value = dtype.type(nodata)
    pixels[pixels == marker_value] = _neighbour(marker_value, dtype)
    pixels[missing] = marker_value
    return pixels


def _neighbour(value: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return np.nextafter(value, dtype.type(0 if value else 1))
    return value - 1 if value > 0 else value + 1
