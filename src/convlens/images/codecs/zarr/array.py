"""Zarr arrays: a folder of chunks, which any number of processes can fill at once."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import zarr
from zarr.codecs import BloscCodec

from convlens.geometry import ceil_div
from convlens.images import arrays
from convlens.images.codecs.zarr import attributes, cf
from convlens.images.codecs.zarr.groups import Found, find_array
from convlens.images.metadata.axes import Axes
from convlens.images.picture import Picture, Pixels, Place, StoredArray, TileWriter, Tiling, largest_tile
from convlens.images.zarr_folders import is_zarr

_CHUNK_SIDE = 512
_WRITERS = 4
# Even a chunk of zeros is stored, so that a reader can tell it from one that has been lost.
_EVERY_CHUNK: Any = {"write_empty_chunks": True}


def read(folder: Path) -> StoredArray:
    found = find_array(folder)
    array, given = found.array, found.array.attrs.asdict()
    arrays.check_array(array.shape, array.dtype)
    encoding = cf.Encoding.of(given, array.dtype, _declared_fill(found))
    metadata = attributes.metadata_of(given, encoding, found.declared, array.shape)
    names = {name.lower() for name in found.declared.names} if found.declared else set()
    if found.is_ome or names & {"lat", "latitude"}:
        metadata["measured"] = True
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
    array, touched = found.array, []
    for at, size, chunk in zip(index, array.shape, array.chunks, strict=True):
        span = range(size)[at] if isinstance(at, slice) else range(at, at + 1)
        touched.append(range(span.start // chunk, ceil_div(span.stop, chunk)))
    for place in product(*touched):
        if not (found.folder / (key := array.metadata.encode_chunk_key(place))).is_file():
            raise EOFError(f"its chunk {key} is missing; if another program dropped it, delete the attribute convlens")


def write(folder: Path, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    axes, chunk = first.output_axes(total), largest_tile(len(first.pixels), first.pixels.shape[1], _CHUNK_SIDE)
    # Zarr writes in the background. After Ctrl-C the pool waits for that, so nothing lands in a removed folder.
    with ThreadPoolExecutor(_WRITERS) as pool:
        pool.submit(_create, folder, first, axes, chunk).result()
        for index, page in enumerate(chain([first], pages)):
            arrays.check_one_meaning([first, page])
            places = [Place(top, 0) for top in range(0, len(page.pixels), chunk[0])]
            bands = [Picture(page.pixels[place.top : place.top + chunk[0]]) for place in places]
            list(pool.map(partial(_store, folder, axes, index), places, bands))


@contextmanager
def tile_writer(folder: Path, headers: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[TileWriter]:
    arrays.check_one_meaning(headers)
    axes = headers[0].output_axes(len(headers))
    # The pieces of every page must consist of whole chunks. Tiles are powers of two, so the smallest will do.
    _create(folder, headers[0], axes, (min(each.shape[0] for each in tilings), min(each.shape[1] for each in tilings)))
    yield TileWriter([partial(_store, folder, axes, page) for page in range(len(headers))], lambda stored: None)
    for leftover in list(folder.rglob("*.partial")):  # of a worker that was killed
        leftover.unlink(missing_ok=True)


def _create(folder: Path, first: Picture, axes: Axes, chunk: tuple[int, int]) -> None:
    most = dict(zip(axes.plane, chunk, strict=True)) | dict.fromkeys(axes.stack, 1)
    zarr.create_array(
        folder,
        shape=axes.shape,
        dtype=first.pixels.dtype,
        chunks=tuple(min(size, most.get(axis, size)) for axis, size in enumerate(axes.shape)),
        compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
        fill_value=first.nodata or 0,
        dimension_names=axes.spelled,
        attributes=attributes.attributes_of(first),
    )


def _store(folder: Path, axes: Axes, page: int, place: Place, piece: Picture) -> None:
    """One chunk a call: given several, Zarr goes on writing the rest after one has failed."""
    # Opening the array anew shows that this process sees the folder, and that the job still stands.
    array: Any = zarr.open_array(folder, mode="r+")
    array, (height, width) = array.with_config(_EVERY_CHUNK), (array.chunks[axis] for axis in axes.plane)
    for top, left in product(range(0, len(piece.pixels), height), range(0, piece.pixels.shape[1], width)):
        chunk = Picture(piece.pixels[top : top + height, left : left + width])
        array[axes.index(page, *Place(place.top + top, place.left + left).window(chunk))] = axes.block_of(chunk.pixels)
