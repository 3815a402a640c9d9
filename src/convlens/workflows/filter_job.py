"""One file through a filter: whole if it is small, and else piece by piece."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from convlens.errors import Argument, InputError, Message, about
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
    from convlens.workflows.volumes import Slab, Volumes

_ENGINE = "convlens.ops.convolution"
READ_AHEAD_BYTES = 64 << 20
_FLOAT_PLANES_BYTES = 12  # a pixel, for the channel that is being filtered in floats


class FilterJob(NamedTuple):
    apply: Filter
    axes: AxesRequest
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
        self.axes = job.axes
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
        # A file that has no pieces is in memory as a whole anyway.
        inputs = [raster(index).header if raster else pages.read(index) for index in range(pages.total)]
        with about(self._source):
            if self.axes.page is not None and pages.total == 1:
                raise InputError(
                    Argument("page", self.axes.page), " picks one plane, and a 3-D kernel needs a stack; leave it out"
                )
            volumes = Volumes(inputs, pages.series, job.apply)
        headers = [self._result(volumes.input_header(page), job.apply.header) for page in range(volumes.total)]
        with about(self._source):
            headers = list(map(volumes.on_depth, range(volumes.total), headers))
        page_bytes = max(each.pixels.nbytes for each in (*inputs, *headers))
        depth = slab_depth(page_bytes, volumes.span, volumes.most_open)
        is_large = needs_pieces(self._source, pages, (*inputs, *headers), on_cluster=job.client is not None)
        if is_large or (raster and not depth):
            from convlens.workflows.streaming.jobs import filter_volumes

            rasters, output = list(pages.rasters()), self._in_pieces(headers)
            return filter_volumes(self._source, self.axes, rasters, volumes, job.apply, *output, numbers=self._numbers)

        def read(numbers: list[int]) -> list[Picture]:
            return _read_while_importing(pages, numbers) if raster else [inputs[number] for number in numbers]

        self._resources.reserve((volumes.most_open + 1) * (2 * depth + volumes.span) * page_bytes)
        self._write_slabs(volumes, read, max(depth, 1), headers)

    def _write_slabs(
        self, volumes: Volumes, read: Callable[[list[int]], list[Picture]], depth: int, headers: list[Picture]
    ) -> None:
        from convlens.workflows.strips import in_strips

        job = self._job
        with about(self._source):
            for each in headers:
                check_result_size(each)

        def filtered(slab: Slab, pictures: Sequence[Picture]) -> list[Block]:
            with about(self._source), self._resources.filtering() as threads:
                return in_strips(job.apply, pictures, partial(slab.filtered, job.apply, self._numbers), threads)

        def results() -> Iterator[Picture]:
            for page, block in enumerate(volumes.blocks(read, depth, filtered)):
                yield block.as_page(headers[page])
                if page + 1 < volumes.total:
                    self._resources.progress((page + 1) / volumes.total)

        write_pages(self._target, results(), volumes.total, job.quality, in_folder=job.in_folder)

    def write_whole(self, pages: Pages) -> None:
        write_pages(
            self._target, self._filtered_pages(pages), pages.total, self._job.quality, in_folder=self._job.in_folder
        )

    def _filtered_pages(self, pages: Pages) -> Iterator[Picture]:
        waiting: list[Picture] = []
        for index in range(pages.total):
            if index:
                self._resources.progress(index / pages.total)
            if not waiting:
                waiting = self._read_from(pages, index)[::-1]
            yield self._filtered(waiting.pop(), pages.total)

    def _read_from(self, pages: Pages, index: int) -> list[Picture]:
        """That page, and the next ones if they share its chunks."""
        count = 1
        if pages.raster:
            header = pages.raster(index).header
            count = max(1, READ_AHEAD_BYTES // header.pixels.nbytes) if pages.together else 1
            self._reserve_for(header, pages.total)
            self._resources.reserve(count * header.pixels.nbytes)
        return _read_while_importing(pages, range(pages.total)[index : index + count])

    def _filtered(self, picture: Picture, total: int) -> Picture:
        self._reserve_for(picture, total)
        with self._resources.filtering() as threads:
            return self._result(picture, partial(self._job.apply, threads=threads))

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


def _read(pages: Pages, numbers: Sequence[int]) -> list[Picture]:
    return pages.together(numbers, slice(None), slice(None)) if pages.together else list(map(pages.read, numbers))


def _read_while_importing(pages: Pages, numbers: Sequence[int]) -> list[Picture]:
    """Decoders release the GIL, so a process's first page is decoded while the engine is imported."""
    if _ENGINE in sys.modules:
        return _read(pages, numbers)
    # A failure to import is raised again, in the calling thread, by the first convolution.
    importing = threading.Thread(target=import_module, args=[_ENGINE], name="convlens import")
    importing.start()
    try:
        return _read(pages, numbers)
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
