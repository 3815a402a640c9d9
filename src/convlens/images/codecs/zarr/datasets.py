"""A CF array with its coordinates, as the group that xarray opens as a dataset."""

import json
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from convlens.geometry import Axis
from convlens.images.codecs.zarr import attributes, cf
from convlens.images.metadata.axes import Axes
from convlens.images.metadata.geotiff import GeoTags
from convlens.images.metadata.nodata import with_nans
from convlens.images.picture import Coordinates, Picture
from convlens.images.zarr_folders import OWN_KEY, is_zarr
from convlens.ops.labelled import coordinates as placing

_REFERENCES = ("coordinates", "grid_mapping")
_BAND_VALUES = 1 << 20  # of a coordinate that are copied at once
_OF_OLD_GRID = ("bounds", "actual_range", "res", "resolution", "gcps", "rpcs")


def coordinates_of(folder: Path, dimensions: tuple[str, ...], given: dict[str, Any]) -> Coordinates | None:
    """None for an array that neither has coordinates nor follows CF, and for a plain array that convlens wrote."""
    folder = folder.resolve()
    group = folder.parent if is_zarr(folder.parent) else None
    has_coordinates = group is not None and any(is_zarr(group / name) for name in dimensions)
    if not has_coordinates and (isinstance(given.get(OWN_KEY), dict) or not cf.declares_measurements(given)):
        return None
    references = {key: given[key] for key in _REFERENCES if isinstance(given.get(key), str)}
    return Coordinates(group, folder.name if group else folder.stem, dimensions, references)


def create(folder: Path, first: Picture, axes: Axes) -> dict[str, Any]:
    """Make the group and its coordinates. Returns the attributes of the array that is still to be made in it."""
    assert first.coordinates is not None
    group, name, dimensions, references = first.coordinates
    source: Any = zarr.open_group(group, mode="r") if group else None
    shared = source.attrs.asdict() if source is not None else {}
    references = references | {"coordinates": f"{references.get('coordinates', '')} {shared.pop('coordinates', '')}"}
    moves = {
        dimensions[axes.letters.index(letter)]: move for letter, move in first.moves.items() if letter in axes.letters
    }
    sizes = dict(zip(dimensions, axes.shape, strict=True))
    wanted, members = [*dimensions, *" ".join(references.values()).replace(":", " ").split()], [name]
    target = zarr.open_group(folder, mode="a")
    for each in wanted:  # it grows by the bounds of those that are copied
        if each in members or source is None or each not in source.array_keys():
            continue
        array = source[each]
        own = _dimensions(array)
        is_bounds = any(source[other].attrs.get("bounds") == each for other in members[1:])
        if len(own) == array.ndim and (is_bounds or set(own) <= sizes.keys()):
            grids = {
                dim: _grid(size, sizes[dim], *moves[dim])
                for dim, size in zip(own, array.shape, strict=True)
                if dim in moves
            }
            grids = {dim: grid for dim, grid in grids.items() if placing.has_moved(grid)}
            if (copied := _copy(array, each, own, grids, target, first)) is not None:
                members.append(each)
                wanted += [copied["bounds"]] if isinstance(copied.get("bounds"), str) else []
    target.attrs.update(shared | attributes.of_group(members))
    own_attributes = attributes.attributes_of(first)
    own_attributes[OWN_KEY] = json.dumps(own_attributes[OWN_KEY])  # netCDF has no nested attributes
    for key, text in references.items():
        if kept := [word for word in dict.fromkeys(text.split()) if word.rstrip(":") in members[1:]]:
            own_attributes[key] = " ".join(kept)
    return own_attributes


def finish(folder: Path) -> None:
    """xarray warns of a group without consolidated metadata, and Zarr that its version 3 has yet to specify those."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata|.*does not have a Zarr V3 specification")
        zarr.consolidate_metadata(folder)


def _grid(size: int, outputs: int, stride: int, corner: float) -> Axis:
    """A kernel's axis whose outputs lie where those of the whole chain of kernels do."""
    taps, before = stride + bool(corner % 1), -math.floor(corner)
    return Axis(size, taps, stride, 1, before, (outputs - 1) * stride + taps - before - size)


def _dimensions(array: Any) -> tuple[str, ...]:
    return tuple(getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ())


def _copy(
    array: Any, name: str, dimensions: tuple[str, ...], grids: Mapping[str, Axis], target: Any, first: Picture
) -> dict[str, Any] | None:
    """One coordinate at the outputs' centres, and its attributes. None if its labels lie on no line."""
    given = {key: value for key, value in array.attrs.asdict().items() if key != "_ARRAY_DIMENSIONS"}
    is_number, dtype = array.dtype.kind in "iuf", array.dtype
    fill = (
        array.fill_value.item()
        if is_number and array.metadata.zarr_format == 2 and array.fill_value is not None
        else None
    )
    nodata = cf.Encoding.of(given, dtype, fill).nodata if is_number else None
    if not all(map(placing.as_slice, grids.values())):
        if not is_number or min(grid.size for grid in grids.values()) < 2:
            return None
        dtype = dtype if dtype.kind == "f" else np.dtype(float)
        given = {key: value for key, value in given.items() if key not in ("_FillValue", "missing_value")}
    elif nodata is not None:
        given["_FillValue"] = cf.fill_attribute(nodata, dtype)
    if grids:
        given = {key: value for key, value in given.items() if key not in _OF_OLD_GRID}
    if isinstance(transform := given.get("GeoTransform"), str):
        geo = GeoTags({}).with_transform([float(word) for word in transform.replace(",", " ").split()])
        moved = geo.on_grid(*(_grid(1, 1, *first.moves[letter]) for letter in "yx")).transform
        given["GeoTransform"] = " ".join(map(repr, moved or ()))
    shape = tuple(grids[dim].out if dim in grids else size for dim, size in zip(dimensions, array.shape, strict=True))
    band = max(1, _BAND_VALUES // max(1, math.prod(array.shape[1:])))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*does not have a Zarr V3 specification")  # of texts, which xarray reads
        chunks = tuple(max(1, min(size, most)) for size, most in zip(shape, (band, *shape[1:]), strict=False))
        kind = str if dtype.kind in "OT" else dtype
        copy = target.create_array(
            name, shape=shape, dtype=kind, chunks=chunks, dimension_names=dimensions, attributes=given
        )
    if not shape:
        copy[()] = array[()]
    for start in range(0, shape[0] if shape else 0, band):
        rows = range(start, min(start + band, shape[0]))
        copy[rows.start : rows.stop] = _band(
            array, rows, [grids.get(dim) for dim in dimensions], nodata, placing.is_longitude(name, given)
        )
    return given


def _band(array: Any, rows: range, grids: list[Axis | None], nodata: float | None, wraps: bool) -> Any:
    """Those rows of a moved coordinate, from the few that they need."""
    picks = [placing.as_slice(grid) if grid else slice(None) for grid in grids]
    if picks[0] and all(picks):
        own = range(array.shape[0])[picks[0]][rows.start : rows.stop]
        return array[(slice(own.start, own.stop, own.step), *picks[1:])]
    low, high = rows.start, rows.stop
    if down := grids[0]:
        corner = down.first_edge + rows.start * down.stride
        low = min(max(math.floor(corner) - 1, 0), down.size - 2)
        high = max(min(math.ceil(corner) + len(rows) * down.stride + 1, down.size), low + 2)
        grids = [_grid(high - low, len(rows), down.stride, corner - low), *grids[1:]]
    values = with_nans(array[low:high], nodata).astype(float)
    for number, grid in enumerate(grids):
        values = placing.along(values, number, grid, wraps) if grid else values
    return values
