"""From pixels to a file that holds all of them, or to a refusal that names a format that can."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import ArrayLike

from convlens.errors import Argument, InputError
from convlens.images.file_objects import Source, check_binary, is_path, name_of, write_all
from convlens.images.formats import (
    BY_SUFFIX,
    GIF,
    PNG,
    TIFF,
    ZARR,
    Format,
    format_of_name,
    suffix_called,
    suffix_of,
)
from convlens.images.in_memory import pages_in_memory
from convlens.images.limits import RefusedError, check_size
from convlens.images.metadata import profiles
from convlens.images.metadata.axes import AxesRequest
from convlens.images.old_sidecars import refuse_old_sidecars, replacing_position
from convlens.images.picture import Picture, Place, TileWriter, Tiling
from convlens.images.zarr_folders import check_replaceable
from convlens.outputs import remove_abandoned, replacing, replacing_folder


def imwrite(
    path: Source,
    image: ArrayLike,
    *,
    format: str | None = None,
    axes: str | None = None,
    alpha: bool | None = None,
    quality: int | None = None,
) -> None:
    """Write `image` in the format that `path` ends in. The file is replaced whole or not at all.

    Nothing is scaled or converted to fit: a format that cannot hold the image is refused.

    Parameters
    ----------
    path : str, path or binary file object
        Ends in .png, .jpg, .tif, .webp, .bmp, .gif, .pgm, .ppm, .fits, .npy or .zarr. A file object gets the whole
        file at its current position, and stays open. It need not be seekable.
    image : array, (H, W) or (H, W, C), or any shape with `axes`
        Booleans are written as 0 and 255.
    format : str, optional
        For a file object: a suffix such as "png". By default the one that the object's `name` ends in.
    axes : str, optional
        A letter for each axis, such as "zyx" or "tcyx". TIFF and Zarr record them. Without it, the last of three
        axes must have at most 4 channels, or be the shortest.
    alpha : bool, optional
        Whether the last channel is opacity. By default it is for 2 or 4 channels of uint8, and in a PNG of uint16.
    quality : int, optional
        From 1 to 100, for JPEG (95 by default) and WebP (lossless by default). For GIF, the share of 256
        colours to quantise to; by default a picture with more colours is refused.
    """
    target, file = Path(name_of(path)), None if is_path(path) else cast(BinaryIO, path)
    if file is not None:
        check_binary(file, "write")
        if format is None and suffix_of(target).lower() not in BY_SUFFIX:
            raise ValueError(f'{target}: has no name that says a format; give one, as in format="png"')
    suffix = _suffix(target) if format is None else suffix_called(format)
    chosen = BY_SUFFIX[suffix]
    if file is None and chosen is not format_of_name(target):
        raise ValueError(f"{target}: the name contradicts format={format!r}; leave format out")
    pages = pages_in_memory(image, AxesRequest(axes, as_stored=True), alpha, chosen)
    first = pages.read(0)
    if chosen.dtypes and pages.total == 1 and (dtype := first.pixels.dtype).kind == "f":
        raise ValueError(
            f'{target}: {chosen.name} cannot hold {dtype} pixels; pass dtype="uint8" to the call that made them '
            "(multiply its input by 255 if white is 1), or write .tif to keep the floats"
        )
    suffix = _suffix(target) if file is None else suffix
    with _writer(target, suffix, pages.total, quality, file is not None, file, keeps_world_file=True) as write:
        write(chain([first], map(pages.read, range(1, pages.total))))


def write_pages(
    path: Path, pages: Iterable[Picture], total: int = 1, quality: int | None = None, *, in_folder: bool = False
) -> None:
    """Write `total` pages, which are asked for one at a time and only once `path` has proved writable.

    `in_folder` says that the user named only the folder, so that a refusal suggests a format and not a file name.
    """
    with _writer(path, _suffix(path), total, _for_results(format_of_name(path), quality), in_folder) as write:
        write(pages)


@contextmanager
def _writer(
    path: Path,
    suffix: str,
    total: int,
    quality: int | None,
    in_folder: bool,
    stream: BinaryIO | None = None,
    *,
    keeps_world_file: bool = False,
) -> Iterator[Callable[[Iterable[Picture]], None]]:
    """Yield the function that writes the pages, once `path` has proved writable. A `stream` takes its place.

    A bare array has no position, so its caller may be keeping a world file beside it.
    """
    format = BY_SUFFIX[suffix]
    if quality is not None and quality not in range(1, 101):
        raise ValueError(f"quality must be a whole number from 1 to 100, not {quality!r}")
    able = TIFF

    def held(pages: Iterable[Picture]) -> Iterator[Picture]:
        nonlocal able
        for index, page in enumerate(pages):
            page = _as_written(page, suffix)
            able = next(
                (each for each in (PNG, TIFF) if each is not format and not each.cannot_hold(page, total)), ZARR
            )
            _check_held(format, page, total)
            if stream is None and not index:
                sidecars.enter_context(replacing_position(path, format, page.geo, keeps_world_file=keeps_world_file))
            yield page

    codec = format.codec
    with ExitStack() as sidecars, _suggesting(path, in_folder, lambda: able), _opened(path, format, stream) as file:
        yield lambda pages: codec.write(file, held(pages), total, quality)


@contextmanager
def _opened(path: Path, format: Format, stream: BinaryIO | None) -> Iterator[Any]:
    """What a codec writes to. Nothing reaches `path` or `stream` unless all of it does."""
    if stream is None:
        with _replacing(path, format) as new, nullcontext(new) if format is ZARR else new.open("w+b") as file:
            yield file
    elif format is ZARR:
        raise RefusedError("Zarr is a folder, which a file object cannot hold")
    else:
        yield (buffer := io.BytesIO())
        write_all(stream, buffer.getvalue())


@contextmanager
def open_tile_writer(
    path: Path,
    headers: Sequence[Picture],
    tilings: Sequence[Tiling],
    quality: int | None = None,
    *,
    in_folder: bool = False,
) -> Iterator[TileWriter]:
    """Write pages like `headers` in pieces. The output appears if the block ends without an error."""
    format, total = format_of_name(path), len(headers)
    if format.pages != "stack":
        with _suggesting(path, in_folder, lambda: TIFF):
            for header in headers:
                _check_held(format, replace(header, missing=None), total)
                height, width, channels = header.planes.shape
                check_size(height, width, channels, f"a {format.name} file is made in memory, and the result")
        pages = [header.through(np.array) for header in headers]
        with _writer(path, _suffix(path), total, _for_results(format, quality), in_folder) as write:
            yield TileWriter([partial(_as_it_is, page) for page in range(total)], partial(_paste, pages))
            write(pages)
        return
    remove_abandoned(path)  # they may be as large as this one
    with (
        _suggesting(path, in_folder, lambda: TIFF),
        replacing_position(path, format, headers[0].geo),
        _replacing(path, format) as temporary,
        format.codec.tile_writer(temporary, [_as_written(each, _suffix(path)) for each in headers], tilings) as writer,
    ):
        yield writer._replace(encoders=[partial(_encode_if_held, path, total, each) for each in writer.encoders])


def _for_results(format: Format, quality: int | None) -> int | None:
    """A filter makes new colours, so its GIF is quantised again, as its JPEG is compressed again."""
    return 100 if format is GIF and quality is None else quality


def _suffix(path: Path) -> str:
    format_of_name(path)
    return suffix_of(path).lower()


def _as_written(page: Picture, suffix: str) -> Picture:
    """The page as a codec gets it."""
    page, format = replace(page, saved_as=suffix), BY_SUFFIX[suffix]
    if page.bottom_up and format.dtypes:  # a picture is for looking at, while an array keeps its indices
        page = replace(page.through(np.flipud), bottom_up=False)
    if page.png_colour_chunks and format is not PNG and (format is TIFF or page.bands in format.profiles):
        page = replace(page, profile=profiles.profile_of(page))  # it stands in for the gamma
    if page.lossy_bits and page.pixels.dtype == np.uint16 and format.dtypes == ("uint8",):
        if codes := profiles.hdr_codes(page):
            from convlens.images.tone_mapping import tone_mapped

            page = tone_mapped(page, *codes)
        page = replace(page, pixels=np.rint(np.arange(65536) / 257).astype(np.uint8)[page.pixels])
    if page.xmp:
        from convlens.images.metadata import xmp

        page = replace(page, xmp=xmp.for_output(page.xmp, len(page.pixels), page.pixels.shape[1], format.xmp_room))
    return page


def _check_held(format: Format, picture: Picture, total: int) -> None:
    if lost := format.cannot_hold(picture, total):
        raise RefusedError(f"{format.name} cannot hold {lost}")


def _encode_if_held(
    path: Path, total: int, encode: Callable[[Place, Picture], Any], place: Place, piece: Picture
) -> Any:
    _check_held(format_of_name(path), piece, total)  # whether a mask hides anything shows only in the pieces
    return encode(place, piece)


def _as_it_is(page: int, place: Place, piece: Picture) -> tuple[int, Place, Picture]:
    return page, place, piece


def _paste(pages: list[Picture], placed: tuple[int, Place, Picture]) -> None:
    index, place, piece = placed
    pages[index].pixels[place.window(piece)] = piece.pixels
    if (missing := pages[index].missing) is not None:
        missing[place.window(piece)] = piece.missing


def _replacing(path: Path, format: Format) -> AbstractContextManager[Path]:
    refuse_old_sidecars(path)
    return replacing_folder(path, check_replaceable) if format is ZARR else replacing(path)


@contextmanager
def _suggesting(path: Path, in_folder: bool, able: Callable[[], Format]) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        suffix = able().suffixes[0]
        advice = ("use ", Argument("format", suffix[1:])) if in_folder else (f"write {suffix}",)
        raise InputError(f"{path}: ", *error.args, "; ", *advice, " instead") from None
