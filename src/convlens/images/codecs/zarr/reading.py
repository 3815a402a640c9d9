"""Reading a Zarr array, with what its group declares about it."""

from itertools import product
from pathlib import Path
from typing import Any

from convlens.geometry import ceil_div
from convlens.images import arrays
from convlens.images.codecs.zarr import attributes, cf, datasets
from convlens.images.codecs.zarr.groups import Found, find_array
from convlens.images.picture import Pixels, Resolution, StoredArray
from convlens.images.zarr_folders import is_zarr


def read(folder: Path) -> StoredArray:
    found = find_array(folder)
    array, given = found.array, found.array.attrs.asdict()
    arrays.check_array(array.shape, array.dtype)
    encoding = cf.Encoding.of(given, array.dtype, _declared_fill(found))
    metadata = attributes.metadata_of(given, encoding, found.declared, array.shape)
    names = {name.lower() for name in found.declared.names} if found.declared else set()
    if found.is_ome or names & {"lat", "latitude"}:
        metadata["measured"] = True
    if found.is_ome:
        metadata |= found.ome
        metadata.setdefault("resolution", Resolution.of_scales(metadata["scales"]))
    elif found.declared:
        metadata["coordinates"] = datasets.coordinates_of(found.folder, found.declared.names, given)
    has_every_chunk = attributes.is_ours(given) and array.metadata.zarr_format == 3 and not array.shards

    def part(index: tuple[Any, ...]) -> Pixels:
        if has_every_chunk:
            _check_chunks(found, index)
        return encoding.decoded(array[index])

    return StoredArray(
        array.shape, encoding.dtype, part, found.declared, metadata, array.chunks, bool(array.compressors)
    )


def _declared_fill(found: Found) -> float | None:
    """In Zarr 2, xarray's `_FillValue` is the array's fill value. Elsewhere that is only what unwritten chunks hold."""
    array = found.array
    if array.metadata.zarr_format != 2 or "_ARRAY_DIMENSIONS" not in array.attrs or found.is_ome:
        return None
    if array.fill_value is None or array.dtype.kind == "b":
        return None
    fill: float = array.fill_value.item()
    # Zero is Zarr's default, so it counts only where more than the axes' names points to xarray.
    group = found.folder.resolve().parent
    has_coordinates = any(is_zarr(group / str(name)) for name in array.attrs["_ARRAY_DIMENSIONS"])
    from_xarray = has_coordinates or (group / ".zmetadata").is_file() or cf.declares_measurements(array.attrs.asdict())
    return fill if fill != 0 or from_xarray else None


def _check_chunks(found: Found, index: tuple[Any, ...]) -> None:
    """Zarr would read a lost chunk as the fill value."""
    array, spans = found.array, arrays.spans_of(index, found.array.shape)
    touched = [
        range(span.start // size, ceil_div(span.stop, size)) for span, size in zip(spans, array.chunks, strict=True)
    ]
    for place in product(*touched):
        if not (found.folder / (key := array.metadata.encode_chunk_key(place))).is_file():
            raise EOFError(f"its chunk {key} is missing; if another program dropped it, delete the attribute convlens")
