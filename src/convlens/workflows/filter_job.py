"""One file through a filter: whole if it is small, and else piece by piece."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from convlens.errors import Message, about
from convlens.images.formats import NPY, Format, format_of_name
from convlens.images.metadata.axes import AxesRequest
from convlens.images.old_sidecars import refuse_old_sidecars
from convlens.images.picture import Pages, Picture
from convlens.images.reading import open_pages
from convlens.images.writing import open_tile_writer, write_pages
from convlens.workflows.batch import Resources
from convlens.workflows.filtering import Block, Filter, check_result_size
from convlens.workflows.notes import calibration_note, viewing_note
from convlens.workflows.streaming.choice import needs_pieces, slab_depth
from convlens.workflows.streaming.running import run_jobs

if TYPE_CHECKING:
    from convlens.workflows.streaming.jobs import OpenWriter, Run
    from convlens.workflows.volumes import Slab

_ENGINE = "convlens.ops.convolution"
_SLAB_COPIES = 5  # beside its pages, a slab is held stacked and, for some kernels, twice in floats
_FLOAT_PLANES_BYTES = 12  # a pixel, for the channel that is being filtered in floats


class FilterJob(NamedTuple):
    apply: Filter
    axes: str | None
    quality: int | None
    strip: bool
    in_folder: bool
    client: Any  # of a Dask cluster, or None

    def run(self, source: Path, target: Path, resources: Resources) -> tuple[Message, ...]:
        """Returns the notes on the output's values."""
        refuse_old_sidecars(target)
        file = _File(self, source, target, resources)
        with resources.reserving_for_decoders(), open_pages(source, file.axes) as pages:
            if self.apply.is_3d:
                file.write_volumes(pages)
            elif needs_pieces(source, pages, file.headers(pages), on_cluster=self.client is not None):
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

        rasters, apply = list(pages.rasters()), self._job.apply
        headers = [self._result(raster.header, apply.header) for raster in rasters]
        filter_pages(self._source, self.axes, rasters, apply, *self._in_pieces(headers), numbers=self._numbers)

    def _in_pieces(self, headers: list[Picture]) -> tuple[OpenWriter, Run]:
        job = self._job
        self._resources.reserve(sys.maxsize)  # it fills every core by itself
        writer = partial(open_tile_writer, self._target, headers, quality=job.quality, in_folder=job.in_folder)
        return writer, partial(run_jobs, job.client, self._resources.progress)

    def write_volumes(self, pages: Pages) -> None:
        from convlens.workflows.volumes import Volumes

        job, raster = self._job, pages.raster
        read: Callable[[int], Picture] = partial(_read_while_importing, pages)
        if raster is None:  # such a file is in memory as a whole anyway
            read = cache(read)
        inputs = [raster(index).header if raster else read(index) for index in range(pages.total)]
        with about(self._source):
            volumes = Volumes(inputs, pages.series, job.apply)
        headers = [self._result(volumes.input_header(page), job.apply.header) for page in range(volumes.total)]
        with about(self._source):
            headers = list(map(volumes.on_depth, range(volumes.total), headers))
        page_bytes = max(each.pixels.nbytes for each in (*inputs, *headers))
        span, at_once = volumes.span, volumes.most_open
        depth = slab_depth(page_bytes, span, at_once)
        on_cluster = job.client is not None
        if needs_pieces(self._source, pages, (*inputs, *headers), on_cluster=on_cluster) or (raster and not depth):
            from convlens.workflows.streaming.jobs import filter_volumes

            rasters, output = list(pages.rasters()), self._in_pieces(headers)
            return filter_volumes(self._source, self.axes, rasters, volumes, job.apply, *output, numbers=self._numbers)
        depth = max(depth, 1)
        self._resources.reserve((at_once + _SLAB_COPIES) * (depth + span) * page_bytes)

        def results() -> Iterator[Picture]:
            for page, block in enumerate(volumes.blocks(read, depth, filtered)):
                yield block.as_page(headers[page])
                if page + 1 < volumes.total:
                    self._resources.progress((page + 1) / volumes.total)

        def filtered(slab: Slab, pictures: Sequence[Picture]) -> list[Block]:
            with about(self._source), self._resources.filtering():
                return slab.filtered(job.apply, self._numbers, pictures, ())

        for each in headers:
            with about(self._source):
                check_result_size(each)
        write_pages(self._target, results(), volumes.total, job.quality, in_folder=job.in_folder)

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
        result = result.stripped() if self._job.strip else result
        # A no-data value that the input did not declare is not lost by an output that cannot.
        return result if self._format.holds_nodata or picture.nodata is not None else replace(result, nodata=None)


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
