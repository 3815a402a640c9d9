"""From a path to pixels, or to one message that names the file and the cause."""

from __future__ import annotations

import logging
import operator
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from convlens.images.formats import FORMATS, SIGNATURE_BYTES, ZARR, Format, format_of_content
from convlens.images.grey import to_grey
from convlens.images.limits import RefusedError
from convlens.images.picture import Pages, Picture, Pixels, Scene
from convlens.images.zarr_folders import is_zarr


def imread(path: str | os.PathLike[str], *, gray: bool = False, page: int | None = None) -> Pixels:
    """Read a PNG, JPEG, TIFF, WebP, BMP, GIF, PGM, PPM or `.npy` file or a Zarr array, whatever its name ends in.

    Parameters
    ----------
    path : str or path
    gray : bool
        Give (H, W) float32: integers scaled to [0, 1] by their type's maximum, floats as stored,
        colour as 0.2125 R + 0.7154 G + 0.0721 B, and transparency laid over white.
    page : int, optional
        The page or frame to read, counted from 0. Without it a file of several pages is refused.

    Returns
    -------
    ndarray, (H, W) or (H, W, C)
        The picture in its stored bit depth, turned upright. A palette is expanded, CMYK becomes RGB, alpha
        is the last channel, and depths under 8 bits run from 0 to 255. Profiles and gamma are not applied.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is no image, is damaged, or has over 500 megapixels.
    """
    picture = read_picture(path, page)
    if not gray:
        return picture.pixels
    try:
        return to_grey(picture)
    except RefusedError as error:
        raise ValueError(f"{path}: {error}; read it without gray=True and pick one") from None


def read_picture(path: str | os.PathLike[str], page: int | None = None) -> Picture:
    with open_pages(path) as pages:
        return pages.read(chosen_page(path, pages.total, page, "page="))


def chosen_page(path: str | os.PathLike[str], total: int, page: int | None, option: str) -> int:
    """`option` is how the user spells the choice of a page."""
    last = total - 1
    if page is None and last > 0:
        raise ValueError(f"{path}: holds {total} pages; pick one with {option}0 to {option}{last}")
    if page is not None and not 0 <= operator.index(page) <= last:
        choices = f"its pages are 0 to {last}" if last else "its only page is 0"
        raise ValueError(f"{path}: has no page {page}; {choices}")
    return page or 0


@contextmanager
def open_pages(path: str | os.PathLike[str]) -> Iterator[Pages]:
    if is_zarr(path):
        yield _pages(path, ZARR, Path(path))
        return
    with open(os.fspath(path), "rb") as file:
        start = file.read(SIGNATURE_BYTES)
        format = format_of_content(start)
        if format is None:
            names = ", ".join(format.name for format in FORMATS)
            cause = f"not an image in a known format ({names})" if start else "the file is empty"
            raise ValueError(f"{path}: {cause}")
        if not file.seekable():
            raise ValueError(f"{path}: is a pipe; save the image to a file first")
        file.seek(0)
        yield _pages(path, format, file)


def _pages(path: str | os.PathLike[str], format: Format, file: Any) -> Pages:
    """The codec's pages, with each failure turned into one message."""
    codec = format.codec
    with _decoding(path, format):
        total, read_page, open_scene = codec.read(file)

    def read(index: int) -> Picture:
        with _decoding(path, format):
            return _not_empty(read_page(index))

    def scene(index: int) -> Scene:
        assert open_scene is not None
        with _decoding(path, format):
            opened = open_scene(index)
            _not_empty(opened.outline)

        def read_region(rows: slice, columns: slice) -> Picture:
            with _decoding(path, format):
                return opened.read(rows, columns)

        return opened._replace(read=read_region)

    return Pages(total, read, scene if open_scene else None)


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
    for logger in loggers:
        logger.addHandler(damage)
    try:
        yield
        if damage.messages:
            raise EOFError(damage.messages[0])
    except RefusedError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError as error:
        raise MemoryError(f"{path}: there is not enough memory to read it") from error
    except Exception as error:  # on a damaged file, decoders raise nearly every built-in type
        raise ValueError(f"{path}: the {format.name} file is truncated or damaged ({error})") from error
    finally:
        for logger in loggers:
            logger.removeHandler(damage)
