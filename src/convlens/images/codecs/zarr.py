"""Zarr arrays: a folder of chunks, which any number of processes can fill at once."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from convlens.images.codecs import arrays, zarr_attributes
from convlens.images.limits import RefusedError
from convlens.images.picture import Canvas, Pages, Picture, Place, Scene, Tiling

_CHUNK = (512, 512)
_WRITERS = 4
_CHANNEL_NAMES = ("c", "channel", "band")
# Even a chunk of zeros is stored, so that a reader can tell it from one that has been lost.
_EVERY_CHUNK: Any = {"write_empty_chunks": True}


def read(folder: Path) -> Pages:
    array = zarr.open(folder, mode="r")
    if not isinstance(array, zarr.Array):
        example = next((name for name, each in array.members(max_depth=1) if isinstance(each, zarr.Array)), "0")
        raise RefusedError(f"is a group of Zarr arrays; name one of them, as in {folder / example}")
    named = _named_axes(array)
    arrays.check_array(array.shape, array.dtype, named_axes=named is not None)
    axes = named or {2: "yx", 3: "yxc", 4: "nyxc"}[array.ndim]
    stack = [size for size, axis in zip(array.shape, axes, strict=True) if axis == "n"]
    order = [axes.replace("n", "").index(axis) for axis in "yxc" if axis in axes]
    facts = zarr_attributes.facts_of(array.attrs.asdict())

    def picture(pixels: Any) -> Picture:
        return replace(arrays.picture_of(np.ascontiguousarray(pixels, array.dtype.newbyteorder("="))), **facts)

    def region(index: int, rows: slice, columns: slice) -> Picture:
        page, part = map(int, np.unravel_index(index, stack)), {"y": rows, "x": columns, "c": slice(None)}
        return picture(np.transpose(array[tuple(next(page) if axis == "n" else part[axis] for axis in axes)], order))

    def scene(index: int) -> Scene:
        height, width, *channels = (array.shape[axes.index(axis)] for axis in "yxc" if axis in axes)
        outline = picture(np.zeros((1, 1, *channels))).outline(height, width)
        grain = array.chunks[axes.index("y")], array.chunks[axes.index("x")]
        return Scene(outline, partial(region, index), grain, compressed=bool(array.compressors))

    return Pages(math.prod(stack), lambda index: scene(index).whole(), scene)


def _named_axes(array: Any) -> str | None:
    """A letter an axis, if the array names its rows and columns: y, x, c for channels, and n for pages."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ()
    lower = [str(name).lower() for name in names]
    axes = "".join(name if name in ("y", "x") else "c" if name in _CHANNEL_NAMES else "n" for name in lower)
    return axes if len(axes) == array.ndim and axes.count("y") == axes.count("x") == 1 >= axes.count("c") else None


def write(folder: Path, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    # Zarr writes in the background. After Ctrl-C the pool waits for that, so nothing lands in a removed folder.
    with ThreadPoolExecutor(_WRITERS) as pool:
        pool.submit(_create, folder, first, total, _CHUNK).result()
        for index, page in enumerate(chain([first], pages)):
            arrays.check_alike([first, page])
            places = [Place(top, 0) for top in range(0, len(page.pixels), _CHUNK[0])]
            bands = [Picture(page.pixels[place.top : place.top + _CHUNK[0]]) for place in places]
            list(pool.map(partial(_store, folder, (index,) * (total > 1)), places, bands))


@contextmanager
def canvas(folder: Path, outlines: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[Canvas]:
    arrays.check_alike(outlines)
    total = len(outlines)
    # The pieces of every page must consist of whole chunks. Tiles are powers of two, so the smallest will do.
    _create(
        folder, outlines[0], total, (min(each.shape[0] for each in tilings), min(each.shape[1] for each in tilings))
    )
    yield Canvas([partial(_store, folder, (page,) * (total > 1)) for page in range(total)], lambda stored: None)
    for leftover in list(folder.rglob("*.partial")):  # of a worker that was killed
        leftover.unlink(missing_ok=True)


def _create(folder: Path, first: Picture, total: int, chunk: tuple[int, int]) -> None:
    pixels, is_stack = first.pixels, total > 1
    zarr.create_array(
        folder,
        shape=arrays.shape_of(first, total),
        dtype=pixels.dtype,
        chunks=(1,) * is_stack + tuple(map(min, chunk, pixels.shape)) + pixels.shape[2:],
        compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
        fill_value=first.nodata or 0,
        dimension_names=("page",) * is_stack + ("y", "x", "channel")[: pixels.ndim],
        attributes=zarr_attributes.attributes_of(first),
    )


def _store(folder: Path, page: tuple[int, ...], place: Place, piece: Picture) -> None:
    """One chunk a call: given several, Zarr goes on writing the rest after one has failed."""
    # Opening the array anew shows that this process sees the folder, and that the job still stands.
    array: Any = zarr.open_array(folder, mode="r+")
    array, (height, width) = array.with_config(_EVERY_CHUNK), array.chunks[len(page) :][:2]
    for top, left in product(range(0, len(piece.pixels), height), range(0, piece.pixels.shape[1], width)):
        chunk = Picture(piece.pixels[top : top + height, left : left + width])
        array[*page, *Place(place.top + top, place.left + left).window(chunk)] = chunk.pixels
