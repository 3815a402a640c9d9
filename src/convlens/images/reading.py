"""From a path to pixels, or to one message that names the file and the cause."""

from __future__ import annotations

import logging
import operator
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Literal, cast

import numpy as np

from convlens.errors import Argument, InputError, about, prefixed
from convlens.images import arrays, foreign, sidecars
from convlens.images.file_objects import Source, check_binary, first_bytes, is_path, name_of, path_of, rewound
from convlens.images.formats import FORMATS, TIFF, ZARR, Format, format_of_content
from convlens.images.grey import to_grey
from convlens.images.limits import RefusedError
from convlens.images.metadata.axes import Axes, AxesRequest
from convlens.images.metadata.nodata import with_nans
from convlens.images.picture import Images, Pages, Picture, Pixels, Raster, StoredArray
from convlens.images.whole_stacks import whole_stack
from convlens.images.zarr_folders import is_zarr

_AS_DECLARED = AxesRequest()
_handlers_lock = threading.Lock()


def imread(
    path: Source, *, gray: bool = False, page: int | Literal["all"] | None = None, axes: str | None = None
) -> Pixels:
    """Read a PNG, JPEG, TIFF, WebP, HEIC, AVIF, BMP, GIF, PGM, PPM, FITS, `.npy` or Zarr file, whatever its name.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is read from its current position, and stays open. It need not be seekable.
    gray : bool
        Give (H, W) float32: integers scaled to [0, 1] by their type's maximum, floats as stored,
        colour as 0.2125 R + 0.7154 G + 0.0721 B, transparency laid over white, and missing pixels as NaN.
    page : int or "all", optional
        The page or frame to read, counted from 0, or "all" for the whole stack in the shape that its file
        declares. Without it a file of several pages is refused. In a FITS of several images it picks an image.
    axes : str, optional
        A letter for each axis of a file that does not name them, such as "zyx" or "yxc".

    Returns
    -------
    ndarray, (H, W) or (H, W, C)
        The picture in its stored bit depth, turned upright. A palette is expanded, CMYK becomes RGB, alpha
        is the last channel, and depths under 8 bits run from 0 to 255. Profiles and gamma are not applied.
        If the file holds a mask that hides any pixel, this is a masked array. FITS is read as astropy reads it.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is no image, is damaged, or has over 500 megapixels.
    """
    convert = _as_grey if gray else _with_mask
    if isinstance(page, str) and page != "all":
        raise ValueError(f'page must be a number or "all", not {page!r}')
    try:
        number = None if isinstance(page, str) or page is None else operator.index(page)
        with open_pages(path, AxesRequest(axes, whole=page == "all" and not gray, page=number)) as pages:
            if page == "all" or (pages.is_picked and pages.total > 1):
                return whole_stack(pages, convert, drops_channels=gray)
            return convert(pages.read(chosen_page(name_of(path), pages, number)[0]))
    except RefusedError as error:
        raise prefixed(name_of(path), error) from None


def physical(picture: Picture) -> Picture:
    """A FITS image as its readers give it: scaled by BSCALE and BZERO, and with NaN for BLANK."""
    scale, offset = picture.calibration.line(0) if picture.calibration else (1, 0)
    if picture.fits is None or (picture.nodata is None and (scale, offset) == (1, 0)):
        return picture
    floats = np.result_type(picture.pixels.dtype, np.float32)
    values = with_nans(picture.pixels, picture.nodata) * np.float64(scale) + offset
    return replace(picture, pixels=values.astype(floats, copy=False), nodata=None, calibration=None)


def _with_mask(picture: Picture) -> Pixels:
    picture = physical(picture)
    if picture.missing is None or not picture.missing.any():
        return picture.pixels
    hidden = np.broadcast_to(np.atleast_3d(picture.missing), picture.planes.shape)
    return np.ma.masked_array(picture.pixels, hidden.reshape(picture.pixels.shape).copy())


def _as_grey(picture: Picture) -> Pixels:
    try:
        return to_grey(physical(picture))
    except RefusedError as error:
        raise RefusedError(f"{error}; read it without gray=True and pick one") from None


def read_picture(path: Source, page: int | None = None, axes: AxesRequest = _AS_DECLARED) -> Picture:
    with open_pages(path, axes._replace(page=page)) as pages:
        return pages.read(chosen_page(name_of(path), pages, page)[0])


def chosen_page(
    path: str | os.PathLike[str], pages: Pages, page: int | None, channel: int | None = None
) -> tuple[int, int | None]:
    """The page's number in the file, and the channel that is still to be picked from it.

    Where channels are pages of their own, as in a hyperstack, `page` counts the pages of that `channel`.
    """
    numbers: Sequence[int] = range(pages.total)
    if pages.is_picked and pages.total > 1:
        if channel is None or not 0 <= channel < pages.total:
            choices = (Argument("channel", 0), " to ", Argument("channel", pages.total - 1))
            raise InputError(f"{path}: its image {page} is a cube of {pages.total} planes; pick one with ", *choices)
        return channel, None
    if pages.is_picked:
        return 0, channel
    what = "pages"
    if channel is not None:
        try:
            of_series = [axes.pages_of_channel(channel) for axes in pages.series]
        except RefusedError as error:
            raise prefixed(path, error) from None
        if any(of_series):
            numbers, what = [number for each in of_series for number in each or ()], f"pages of channel {channel}"
            channel = None
    last = len(numbers) - 1
    if page is None and last > 0:
        choices = (Argument("page", 0), " to ", Argument("page", last))
        raise InputError(f"{path}: holds {len(numbers)} {what}; pick one with ", *choices)
    with about(path):
        return numbers[_checked(page or 0, len(numbers), what)], channel


@contextmanager
def open_pages(path: Source, axes: AxesRequest = _AS_DECLARED) -> Iterator[Pages]:
    if not isinstance(axes.letters, str | None):
        raise TypeError(f'axes must be a text with a letter for each axis, such as "zyx", not {axes.letters!r}')
    name = name_of(path)
    if not is_path(path):
        check_binary(path, "read")
        yield _pages_of_file(name, cast(BinaryIO, path), axes)
    elif is_zarr(name):
        yield _pages(name, ZARR, Path(name), axes)
    else:
        with open(os.fspath(cast(str, path)), "rb") as file:
            pages = _pages_of_file(name, file, axes)
            # Work in pieces opens the path again, which a named pipe does not allow.
            yield pages if file.seekable() else pages._replace(raster=None)


def _pages_of_file(name: str, file: BinaryIO, axes: AxesRequest) -> Pages:
    start = first_bytes(file, foreign.START_BYTES)
    format = format_of_content(start)
    # What a gzip file holds says more than gzip does, as with .nii.gz.
    causes = (foreign.refusal(each, like_tiff=format is TIFF) for each in (foreign.unpacked_start(start), start))
    if format in (None, TIFF) and (cause := next(filter(None, causes), None)):
        raise ValueError(f"{name}: {cause}")
    if format is None:
        names = ", ".join(format.name for format in FORMATS)
        cause = f"not an image in a known format ({names})" if start else "the file is empty"
        raise ValueError(f"{name}: {cause}")
    return _pages(name, format, rewound(file, start), axes)


def _pages(path: str | os.PathLike[str], format: Format, file: Any, request: AxesRequest) -> Pages:
    """The codec's pages, with their axes, and with each failure turned into one message."""
    codec = format.codec
    with _decoding(path, format):
        pages = _arranged(codec.read(file), request)
        if format.has_sidecars and format is not TIFF and (own := path_of(file)):
            pages = sidecars.applied(own, pages)
        if request.alone and request.page is not None and not pages.is_picked:
            pages = _alone(pages, _checked(request.page, pages.total, "pages"))
    axes = Axes.joined(pages.series)

    def read(index: int) -> Picture:
        with _decoding(path, format):
            return replace(_not_empty(pages.read(index)), axes=axes)

    def raster(index: int) -> Raster:
        assert pages.raster is not None
        with _decoding(path, format):
            opened = pages.raster(index)
            _not_empty(opened.header)

        def read_region(rows: slice, columns: slice) -> Picture:
            with _decoding(path, format):
                return opened.read(rows, columns)

        return opened._replace(header=replace(opened.header, axes=axes), read=read_region)

    def together(numbers: Sequence[int], rows: slice, columns: slice) -> list[Picture]:
        assert pages.together is not None
        with _decoding(path, format):
            return [replace(each, axes=axes) for each in pages.together(numbers, rows, columns)]

    def flat() -> Pixels:
        assert pages.flat is not None
        with _decoding(path, format):
            return pages.flat()

    return pages._replace(
        read=read, raster=pages.raster and raster, together=pages.together and together, flat=pages.flat and flat
    )


def _alone(pages: Pages, page: int) -> Pages:
    """One page, without what describes the stack that it came from."""

    def bare(picture: Picture) -> Picture:
        return replace(picture, stack=None, duration=None)

    def raster(index: int) -> Raster:
        assert pages.raster is not None
        opened = pages.raster(page)
        return opened._replace(header=bare(opened.header))

    return Pages(1, lambda index: bare(pages.read(page)), raster if pages.raster else None, is_picked=True)


def _checked(page: int, total: int, what: str) -> int:
    if not 0 <= operator.index(page) < total:
        raise RefusedError(
            f"has no page {page}; " + (f"its {what} are 0 to {total - 1}" if total > 1 else "its only page is 0")
        )
    return page


def _arranged(opened: Pages | StoredArray | Images, request: AxesRequest) -> Pages:
    if isinstance(opened, Images):
        is_picked = opened.total > 1 and request.page is not None
        index = _checked(request.page or 0, opened.total, "images") if is_picked else 0
        pages = arrays.pages_of(opened.open(index), request)._replace(is_picked=is_picked)
        return pages if opened.in_pieces else pages._replace(raster=None)
    if isinstance(opened, StoredArray):
        return arrays.pages_of(opened, request)
    if request.letters is None:
        return opened
    axes = Axes.joined(opened.series)
    if axes is None:
        first = opened.raster(0).header if opened.raster else opened.read(0)
        axes = Axes.plain(first.pixels.shape, opened.total)
    # tifffile tags any 3 or 4 channels as colours, so its array is read without the tags.
    if relabelled := axes.relabelled(request.letters, "s" if opened.array else "cs"):
        return opened._replace(series=(relabelled,))
    if opened.array is None:
        raise axes.contradicted_by(request.letters)
    return arrays.pages_of(opened.array(), request)


def _not_empty(picture: Picture) -> Picture:
    if picture.pixels.size == 0:
        raise RefusedError(f"holds no pixels: its shape is {picture.pixels.shape}")
    return picture


class _LoggedDamage(logging.Handler):
    """Keeps the decoders' remarks off the terminal, and collects those that mean lost data.

    tifffile only logs a page or tag that lies past the end of the file, and reads on without it.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.thread = threading.get_ident()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.thread == self.thread and ("offset" in message or "corrupted" in message):
            self.messages.append(message.rpartition("> ")[2].rstrip("')"))


@contextmanager
def _decoding(path: str | os.PathLike[str], format: Format) -> Iterator[None]:
    damage = _LoggedDamage()
    loggers = [logging.getLogger(name) for name in ("tifffile", "imagecodecs")]
    # Each list is replaced and not changed, since a thread that is logging through it would skip a handler.
    with _handlers_lock:
        for logger in loggers:
            logger.handlers = [*logger.handlers, damage]
    try:
        with np.errstate(all="ignore"):  # tifffile divides by the zeros in some tags
            yield
        if damage.messages:
            raise EOFError(damage.messages[0])
    except RefusedError as error:
        raise prefixed(path, error) from None
    except MemoryError as error:
        raise MemoryError(f"{path}: there is not enough memory to read it") from error
    except Exception as error:  # on a damaged file, decoders raise nearly every built-in type
        cause = " ".join(str(error).split())
        raise ValueError(f"{path}: the {format.name} file is truncated or damaged ({cause})") from error
    finally:
        with _handlers_lock:
            for logger in loggers:
                logger.handlers = [handler for handler in logger.handlers if handler is not damage]
