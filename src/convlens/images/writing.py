"""From pixels to a file that holds all of them, or to a refusal that names a format that can."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlens.errors import prefixed
from convlens.images import arrays
from convlens.images.formats import NPY, PNG, TIFF, ZARR, Format, format_of_name
from convlens.images.limits import RefusedError, check_size
from convlens.images.metadata import profiles
from convlens.images.metadata.axes import AxesRequest
from convlens.images.picture import Canvas, Picture, Place, StoredArray, Tiling
from convlens.images.zarr_folders import check_replaceable
from convlens.ops.arguments import as_pixels
from convlens.outputs import remove_abandoned, replacing, replacing_folder

_WRITTEN_IN_PIECES = (TIFF, NPY, ZARR)


def imwrite(
    path: str | os.PathLike[str],
    image: ArrayLike,
    *,
    axes: str | None = None,
    alpha: bool | None = None,
    quality: int | None = None,
) -> None:
    """Write `image` in the format that `path` ends in. The file is replaced whole or not at all.

    Nothing is scaled or converted to fit: a format that cannot hold the image is refused.

    Parameters
    ----------
    path : str or path
        Ends in .png, .jpg, .tif, .webp, .bmp, .gif, .pgm, .ppm, .npy or .zarr.
    image : array, (H, W) or (H, W, C), or any shape with `axes`
        Booleans are written as 0 and 255.
    axes : str, optional
        A letter for each axis, such as "zyx" or "tcyx". TIFF and Zarr record them. Without it, the last of three
        axes must have at most 4 channels, or be the shortest.
    alpha : bool, optional
        Whether the last channel is opacity. By default it is for 2 or 4 channels of uint8, and in a PNG of uint16.
    quality : int, optional
        From 1 to 100, for JPEG (95 by default) and WebP (lossless by default).
    """
    pixels = as_pixels(image, "image", as_rgb=True)
    if pixels.dtype.kind not in "buif" or pixels.dtype.itemsize > 8:
        raise TypeError(f"image must hold integers or floats of up to 64 bits, not {pixels.dtype}")
    if not isinstance(axes, str | None):
        raise TypeError(f'axes must be a text with a letter for each axis, such as "zyx", not {axes!r}')
    if pixels.size == 0 or pixels.ndim < 2 or (axes is None and pixels.ndim > 3):
        raise ValueError(
            f"image must be (H, W) or (H, W, C), or a stack with axes=, and not empty, but its shape is {pixels.shape}"
        )
    format = format_of_name(Path(path))
    try:
        pages = arrays.pages_of(
            StoredArray(pixels.shape, pixels.dtype, pixels.__getitem__), AxesRequest(axes, as_stored=True)
        )
    except RefusedError as error:
        raise prefixed("image", error) from None
    (layout,), first = pages.series, next(pages.scenes()).outline
    channels = first.planes.shape[2]
    are_colours = "".join(layout.letters[axis] for axis in layout.channels) == "s" or format.dtypes is not None
    if alpha is None:
        # Four channels of 16 bits are mostly a microscope's, but in a PNG they can only be colours and alpha.
        alpha = are_colours and channels in (2, 4) and (first.pixels.dtype == np.uint8 or format is PNG)
    if alpha and channels == 1:
        raise ValueError("alpha=True needs a channel besides alpha, but the image has only one")
    rgb = channels - alpha == 3 and (are_colours or alpha or first.rgb)
    whole = slice(None)
    pictures = (replace(each.read(whole, whole), rgb=rgb, alpha=alpha, axes=layout) for each in pages.scenes())
    write_pages(Path(path), pictures, pages.total, quality)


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
            able = next(
                (each for each in (PNG, TIFF) if each is not format and not each.cannot_hold(page, total)), ZARR
            )
            _check_held(format, page, total)
            yield _with_profile(page, format)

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
    if format not in _WRITTEN_IN_PIECES:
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
    with (
        _suggesting(path, option, lambda: TIFF),
        _replacing(path, format) as temporary,
        format.codec.canvas(temporary, [_with_profile(each, format) for each in outlines], tilings) as canvas,
    ):
        yield canvas._replace(encoders=[partial(_encode_if_held, path, total, each) for each in canvas.encoders])


def _with_profile(page: Picture, format: Format) -> Picture:
    """A profile stands in for a PNG's gamma in the formats that have none."""
    has_own = format in (PNG, ZARR) or not page.png_colour_chunks
    return page if has_own else replace(page, profile=profiles.profile_of(page))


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
