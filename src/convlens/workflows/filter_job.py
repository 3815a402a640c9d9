"""One file through a filter: whole if it is small, and else piece by piece."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from convlens.errors import Message, about
from convlens.images.formats import NPY, TIFF, ZARR, Format, format_of_name
from convlens.images.limits import on_size_check
from convlens.images.metadata.axes import AxesRequest
from convlens.images.old_sidecars import refuse_old_sidecars
from convlens.images.picture import Pages, Picture
from convlens.images.reading import open_pages
from convlens.images.writing import open_tile_writer, write_pages
from convlens.images.zarr_folders import is_zarr
from convlens.workflows.filtering import Filter
from convlens.workflows.notes import calibration_note, viewing_note
from convlens.workflows.options import Progress
from convlens.workflows.streaming.choice import needs_pieces
from convlens.workflows.streaming.running import run_jobs

_ENGINE = "convlens.ops.convolution"
# Before a file is decoded only its size may be known. Such formats have at most four channels of 16 bits.
_DECODED_PIXEL_BYTES = 8
_FLOAT_PLANES_BYTES = 12  # a pixel, for the channel that is being filtered in floats


class Resources(NamedTuple):
    """How one file shares the machine with others. By default it has the machine to itself."""

    progress: Progress
    reserve: Callable[[int], None] = lambda size: None  # waits until that many bytes may be taken
    filtering: Callable[[], AbstractContextManager[None]] = nullcontext  # entered for each convolution


class FilterJob(NamedTuple):
    apply: Filter
    axes: str | None
    quality: int | None
    in_folder: bool
    client: Any  # of a Dask cluster, or None

    def run(self, source: Path, target: Path, resources: Resources) -> tuple[Message, ...]:
        """Returns the notes on the output's values."""
        if source.is_dir() and not is_zarr(source):
            raise ValueError(f"{source}: is a folder; name its pictures, as in {source / '*.jpg'}")
        refuse_old_sidecars(target)
        file = _File(self, source, target, resources)
        with (
            on_size_check(lambda pixels, channels: resources.reserve(pixels * max(channels, _DECODED_PIXEL_BYTES))),
            open_pages(source, file.axes) as pages,
        ):
            if needs_pieces(source, pages, file.headers(pages), on_cluster=self.client is not None):
                file.write_pieces(pages)
            else:
                file.write_whole(pages)
        return tuple(file.notes)


class _File:
    def __init__(self, job: FilterJob, source: Path, target: Path, resources: Resources) -> None:
        self._job, self._source, self._target, self._resources = job, source, target, resources
        self._format = format_of_name(target)
        self._numbers = self._format is NPY
        self.axes = AxesRequest(job.axes, as_stored=True)
        self.notes: dict[Message, None] = {}

    def headers(self, pages: Pages) -> Iterator[Picture]:
        """Of each page and of its result."""
        for raster in pages.rasters():
            yield from (raster.header, self._result(raster.header, self._job.apply.header))

    def write_pieces(self, pages: Pages) -> None:
        from convlens.workflows.streaming.jobs import filter_pages

        job, rasters = self._job, list(pages.rasters())
        self._resources.reserve(sys.maxsize)  # it fills every core by itself
        headers = [self._result(raster.header, job.apply.header) for raster in rasters]
        writer = partial(open_tile_writer, self._target, headers, quality=job.quality, in_folder=job.in_folder)
        run = partial(run_jobs, job.client, self._resources.progress)
        filter_pages(self._source, self.axes, rasters, job.apply, writer, run, numbers=self._numbers)

    def write_whole(self, pages: Pages) -> None:
        results = (self._filtered_page(pages, index) for index in range(pages.total))
        write_pages(self._target, results, pages.total, self._job.quality, in_folder=self._job.in_folder)

    def _filtered_page(self, pages: Pages, index: int) -> Picture:
        if index:
            self._resources.progress(index / pages.total)
        if pages.raster:
            self._reserve_for(pages.raster(index).header, pages.total)
        picture = _read_while_importing(pages, index)
        self._reserve_for(picture, pages.total)
        with self._resources.filtering():
            return self._result(picture, self._job.apply)

    def _reserve_for(self, picture: Picture, total: int) -> None:
        result = self._result(picture, self._job.apply.header)
        self._resources.reserve(_working_bytes(picture, result, self._format, total))

    def _result(self, picture: Picture, work: Callable[..., Picture]) -> Picture:
        with about(self._source):
            result = work(picture, numbers=self._numbers)
        if note := _note(self._job.apply, picture, result, numbers=self._numbers):
            self.notes[note] = None
        # A no-data value that the input did not declare is not lost by an output that cannot.
        return result if self._format in (TIFF, ZARR) or picture.nodata is not None else replace(result, nodata=None)


def _read_while_importing(pages: Pages, index: int) -> Picture:
    """Decoders release the GIL, so a process's first page is decoded while the engine is imported."""
    if _ENGINE in sys.modules:
        return pages.read(index)
    # A failure to import is raised again, in the calling thread, by the first convolution.
    importing = threading.Thread(target=import_module, args=[_ENGINE], name="convlens import")
    importing.start()
    try:
        return pages.read(index)
    finally:
        importing.join()


def _working_bytes(picture: Picture, result: Picture, format: Format, total: int) -> int:
    """An estimate: the input, and the result with its encoded form. An animation is encoded from all its frames."""
    frames = total if format.pages == "animation" else 1
    pixels = math.prod(result.pixels.shape[:2])
    return picture.pixels.nbytes + 2 * frames * result.pixels.nbytes + _FLOAT_PLANES_BYTES * int(pixels)


def _note(apply: Filter, picture: Picture, result: Picture, *, numbers: bool) -> Message | None:
    if scale := apply.viewing_scale(picture, numbers=numbers):
        return viewing_note(*scale)
    return calibration_note(result.calibration) if numbers else None
