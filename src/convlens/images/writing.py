"""From pixels to a file that holds all of them, or to a refusal that names a format that can."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlens.images.formats import NPY, PNG, TIFF, ZARR, Format, format_of_name
from convlens.images.limits import RefusedError, check_size
from convlens.images.picture import Canvas, Picture, Place, Tiling
from convlens.images.zarr_folders import check_replaceable
from convlens.outputs import remove_abandoned, replacing, replacing_folder

# The formats that are written in pieces, and the module of `convlens.images.codecs` that has the canvas of each.
CANVASES = {TIFF: "tiff_tiles", NPY: "npy", ZARR: "zarr"}


def imwrite(
    path: str | os.PathLike[str], image: ArrayLike, *, alpha: bool | None = None, quality: int | None = None
) -> None:
    """Write `image` in the format that `path` ends in. The file is replaced whole or not at all.

    Nothing is scaled or converted to fit: a format that cannot hold the image is refused.

    Parameters
    ----------
    path : str or path
        Ends in .png, .jpg, .tif, .webp, .bmp, .gif, .pgm, .ppm, .npy or .zarr.
    image : array, (H, W) or (H, W, C)
        Booleans are written as 0 and 255.
    alpha : bool, optional
        Whether the last channel is opacity. By default it is for uint8 and uint16 with 2 or 4 channels.
    quality : int, optional
        From 1 to 100, for JPEG (95 by default) and WebP (lossless by default).
    """
    if isinstance(image, np.ma.MaskedArray):
        raise TypeError("image is a masked array, and a file has no mask; pass image.filled(value)")
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif" or pixels.dtype.itemsize > 8:
        raise TypeError(f"image must hold integers or floats of up to 64 bits, not {pixels.dtype}")
    if pixels.ndim not in (2, 3) or pixels.size == 0:
        raise ValueError(f"image must be (H, W) or (H, W, C) and not empty, but its shape is {pixels.shape}")
    if pixels.dtype.kind == "b":
        pixels = pixels * np.uint8(255)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    channels = np.atleast_3d(pixels).shape[2]
    if alpha is None:
        alpha = channels in (2, 4) and pixels.dtype.name in ("uint8", "uint16")
    if alpha and channels == 1:
        raise ValueError("alpha=True needs a channel besides alpha, but the image has only one")
    write_pages(Path(path), [Picture(pixels, rgb=channels - alpha == 3, alpha=alpha)], quality=quality)


def write_pages(
    path: Path, pages: Iterable[Picture], total: int = 1, quality: int | None = None, option: str = "write ."
) -> None:
    """Write `total` pages, which are asked for one at a time and only once `path` has proved writable.

    `option` is how the user spells the choice of another format.
    """
    with _writer(path, total, quality, option) as write:
        write(pages)


@contextmanager
def _writer(path: Path, total: int, quality: int | None, option: str) -> Iterator[Callable[[Iterable[Picture]], None]]:
    """Yield the function that writes the pages, once `path` has proved writable."""
    format = format_of_name(path)
    if quality is not None and quality not in range(1, 101):
        raise ValueError(f"quality must be a whole number from 1 to 100, not {quality!r}")
    able = TIFF

    def held(pages: Iterable[Picture]) -> Iterator[Picture]:
        nonlocal able
        for page in pages:
            able = TIFF if format is PNG or PNG.cannot_hold(page, total) else PNG
            _check_held(format, page, total)
            yield page

    codec = format.codec
    with (
        _suggesting(path, option, lambda: able),
        _replacing(path, format) as temporary,
        nullcontext(temporary) if format is ZARR else temporary.open("w+b") as file,
    ):
        yield lambda pages: codec.write(file, held(pages), total, quality)


@contextmanager
def open_canvas(
    path: Path,
    outlines: Sequence[Picture],
    tilings: Sequence[Tiling],
    quality: int | None = None,
    option: str = "write .",
) -> Iterator[Canvas]:
    """Write pages like `outlines` in pieces. The output appears if the block ends without an error."""
    format, total = format_of_name(path), len(outlines)
    if format not in CANVASES:
        with _suggesting(path, option, lambda: TIFF):
            for outline in outlines:
                _check_held(format, replace(outline, missing=None), total)
                height, width, channels = outline.planes.shape
                check_size(height, width, channels, f"a {format.name} file is made in memory, and the result")
        pages = [outline.through(np.array) for outline in outlines]
        with _writer(path, total, quality, option) as write:
            yield Canvas([partial(_as_it_is, page) for page in range(total)], partial(_paste, pages))
            write(pages)
        return
    remove_abandoned(path)  # they may be as large as this one
    open_own = import_module(f"convlens.images.codecs.{CANVASES[format]}").canvas
    with (
        _suggesting(path, option, lambda: TIFF),
        _replacing(path, format) as temporary,
        open_own(temporary, outlines, tilings) as canvas,
    ):
        yield canvas._replace(encoders=[partial(_encode_if_held, path, total, each) for each in canvas.encoders])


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
    return replacing_folder(path, check_replaceable) if format is ZARR else replacing(path)


@contextmanager
def _suggesting(path: Path, option: str, able: Callable[[], Format]) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise ValueError(f"{path}: {error}; {option}{able().suffixes[0][1:]} instead") from None
