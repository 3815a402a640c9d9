"""Writing Zarr: a folder of chunks, which any number of processes can fill at once.

The output is an OME-Zarr if its name says so, a group if it has CF coordinates, and otherwise a plain array.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from convlens.images import arrays, pyramids
from convlens.images.codecs.zarr import attributes, datasets, ome
from convlens.images.metadata.axes import Axes
from convlens.images.metadata.nodata import with_nans
from convlens.images.picture import Picture, Place, TileWriter, Tiling, largest_tile
from convlens.images.zarr_folders import is_zarr

_CHUNK_SIDE = 512
_WRITERS = 4
_MOST_SAMPLED = 16  # pages of a channel, for the range of its values
# Even a chunk of zeros is stored, so that a reader can tell it from one that has been lost.
_EVERY_CHUNK: Any = {"write_empty_chunks": True}


class _Array(NamedTuple):
    folder: Path
    axes: Axes

    def create(self, page: Picture, chunk: tuple[int, int], given: dict[str, Any], *, by_channel: bool = False) -> None:
        axes = self.axes
        most = dict(zip(axes.plane, chunk, strict=True)) | dict.fromkeys(axes.stack + axes.channels * by_channel, 1)
        zarr.create_array(
            self.folder,
            shape=axes.shape,
            dtype=page.pixels.dtype,
            chunks=tuple(min(size, most.get(axis, size)) for axis, size in enumerate(axes.shape)),
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            fill_value=page.nodata or 0,
            dimension_names=axes.spelled,
            attributes=given,
        )

    def open(self) -> Any:
        return zarr.open_array(self.folder, mode="r+").with_config(_EVERY_CHUNK)

    def store(self, page: int, place: Place, piece: Picture, array: Any = None) -> None:
        """One chunk a call: given several, Zarr goes on writing the rest after one has failed."""
        # Opening the array anew shows that this process sees the folder, and that the job still stands.
        array = self.open() if array is None else array
        spans = arrays.spans_of(self.axes.index(page, *place.window(piece)), array.shape)
        block = self.axes.block_of(piece.pixels).reshape([len(span) for span in spans])
        for corner in product(*map(range, [0] * block.ndim, block.shape, array.chunks)):
            window = tuple(slice(start, start + size) for start, size in zip(corner, array.chunks, strict=True))
            array[tuple(slice(span[part].start, span[part].stop) for span, part in zip(spans, window, strict=True))] = (
                block[window]
            )


def write(folder: Path, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    chunk = largest_tile(len(first.pixels), first.pixels.shape[1], _CHUNK_SIDE)
    # Zarr writes in the background. After Ctrl-C the pool waits for that, so nothing lands in a removed folder.
    with ExitStack() as stack, ThreadPoolExecutor(_WRITERS) as pool:
        homes = pool.submit(stack.enter_context, _output(folder, first, total, chunk)).result()
        opened = cache(_Array.open)
        for index, page in enumerate(chain([first], pages)):
            arrays.check_one_meaning([first, page])
            places = [Place(top, 0) for top in range(0, len(page.pixels), chunk[0])]
            bands = [Picture(page.pixels[place.top : place.top + chunk[0]]) for place in places]
            list(pool.map(partial(homes[index].store, index, array=opened(homes[index])), places, bands))


@contextmanager
def tile_writer(folder: Path, headers: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[TileWriter]:
    arrays.check_one_meaning(headers)
    # The pieces of every page must consist of whole chunks. Tiles are powers of two, so the smallest will do.
    chunk = min(each.shape[0] for each in tilings), min(each.shape[1] for each in tilings)
    with _output(folder, headers[0], len(headers), chunk) as homes:
        yield TileWriter([partial(home.store, page) for page, home in enumerate(homes)], lambda stored: None)
        for leftover in list(folder.rglob("*.partial")):  # of a worker that was killed
            leftover.unlink(missing_ok=True)


def _output(folder: Path, first: Picture, total: int, chunk: tuple[int, int]) -> AbstractContextManager[list[_Array]]:
    """Gives the array of each page. The rest of the output is made once those are filled."""
    return (_ome_images if first.saved_as == ".ome.zarr" else _one_array)(
        folder, first, first.output_axes(total), chunk
    )


@contextmanager
def _one_array(folder: Path, first: Picture, axes: Axes, chunk: tuple[int, int]) -> Iterator[list[_Array]]:
    known = first.coordinates
    # An output in a group is one more of its arrays, and a single page has left its other dimensions behind.
    if known is None or is_zarr(folder.parent) or first.axes is None or len(known.dimensions) != len(axes.shape):
        (array := _Array(folder, axes)).create(first, chunk, attributes.attributes_of(first))
        yield [array] * axes.total
        return
    array = _Array(folder / known.name, replace(axes, names=known.dimensions))
    array.create(first, chunk, datasets.create(folder, first, axes))
    yield [array] * axes.total
    datasets.finish(folder)


@contextmanager
def _ome_images(folder: Path, first: Picture, axes: Axes, chunk: tuple[int, int]) -> Iterator[list[_Array]]:
    """Several series are groups 0, 1 and so on, as bioformats2raw writes them."""
    images, sample = ome.images_of(axes), replace(first.header(*first.pixels.shape[:2]), missing=None)
    headers = [sample, *pyramids.headers(sample)]
    groups = [folder] if len(images) == 1 else [folder / str(number) for number in range(len(images))]
    levels = [
        [_Array(group / str(level), image.for_pages(each.pixels.shape)) for level, each in enumerate(headers)]
        for group, image in zip(groups, images, strict=True)
    ]
    for own in levels:
        for array, header in zip(own, headers, strict=True):
            array.create(header, chunk, attributes.attributes_of(header), by_channel=True)
    of_page = {page: own for own in levels for page in own[0].axes.page_numbers}
    yield [of_page[page][0] for page in range(axes.total)]

    opened = {array.folder: array.open() for own in levels for array in own}

    def read(page: int, level: int, rows: slice, columns: slice) -> Picture:
        array = of_page[page][level]
        return replace(sample, pixels=array.axes.pixels_of(opened[array.folder][array.axes.index(page, rows, columns)]))

    def store(page: int, level: int, place: Place, piece: Picture) -> None:
        of_page[page][level].store(page, place, piece, opened[of_page[page][level].folder])

    pyramids.fill([headers] * axes.total, [chunk] * axes.total, read, store)
    for group, image, own in zip(groups, images, levels, strict=True):
        ranges = _ranges(opened[own[-1].folder], image.letters, first.nodata)
        zarr.create_group(group, attributes={"ome": ome.attributes_of(first, image, len(own), ranges)})
    paths = [each for each in (*groups, *opened) if each != folder]
    marks: dict[str, Any] = attributes.of_group([each.relative_to(folder).as_posix() for each in paths])
    if len(images) > 1:
        marks["ome"] = {"version": ome.VERSION, "bioformats2raw.layout": 3}
    zarr.open_group(folder, mode="a").attrs.update(marks)


def _ranges(smallest: Any, letters: str, nodata: float | None) -> list[tuple[float, float]]:
    """Of each channel, from some slices of the pyramid's smallest level at the first time."""
    sizes = dict(zip(letters, smallest.shape, strict=True))
    picks = {"t": 0, "z": slice(None, None, -(-sizes.get("z", 1) // _MOST_SAMPLED))}
    indices = (
        [(picks | {"c": channel}).get(letter, slice(None)) for letter in letters]
        for channel in range(sizes.get("c", 1))
    )
    return [ome.range_of(with_nans(np.asarray(smallest[tuple(index)]), nodata)) for index in indices]
