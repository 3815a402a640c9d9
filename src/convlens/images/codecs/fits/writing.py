"""Writing FITS: astropy makes the headers, and each piece of pixels has its place behind them."""

import gzip
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from convlens.images import arrays
from convlens.images.codecs.fits import wcs
from convlens.images.codecs.fits.reading import (
    AXES_KEY,
    DISTORTION_TABLES,
    TYPES,
    flip_sign,
    other_sign,
    quietly,
    sign_offset,
    usual_letters,
)
from convlens.images.limits import check_stack_size
from convlens.images.metadata.axes import Axes
from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.nodata import with_nans
from convlens.images.picture import Picture, Pixels, Place, TileWriter, Tiling

_BLOCK = 2880
_BAND_BYTES = 1 << 20  # converted at once, so that a page is not copied whole
# These are written anew, or hold only for the old file or the old pixels.
_NOT_CARRIED = (
    *("BSCALE", "BZERO", "BLANK", "BUNIT", AXES_KEY, "CHECKSUM", "DATASUM", "ZHECKSUM", "ZDATASUM", "NEXTEND"),
    *("DATAMIN", "DATAMAX", "DATAMEAN", "GOODMIN", "GOODMAX", "GOODMEAN", "IRAF-MIN", "IRAF-MAX", "DATAMD5"),
)


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    with _output(file, first, total) as output:
        for index, page in enumerate(chain([first], pages)):
            arrays.check_one_meaning([first, page])
            step = max(1, _BAND_BYTES // page.pixels[0].nbytes)
            for top in range(0, len(page.pixels), step):
                output.put(_encode(index, Place(top, 0), replace(page, pixels=page.pixels[top : top + step])))


@contextmanager
def tile_writer(path: Path, headers: Sequence[Picture], tilings: Sequence[Tiling]) -> Iterator[TileWriter]:
    arrays.check_one_meaning(headers)
    with path.open("w+b") as file, _output(file, headers[0], len(headers), path.parent) as output:
        yield TileWriter([partial(_encode, page) for page in range(len(headers))], output.put)


def _encode(page: int, place: Place, piece: Picture) -> tuple[int, Place, Pixels]:
    """Floats become the measurements themselves, with NaN where they are missing, as FITS expects."""
    pixels, stored = piece.pixels, _stored_type(piece.pixels.dtype)
    if stored.kind == "f":
        pixels = with_nans(pixels, piece.nodata, piece.missing)
        if piece.calibration and not piece.calibration.is_identity:
            scales, offsets = np.transpose(piece.calibration.lines)
            pixels = pixels * scales + offsets
    elif stored.kind != pixels.dtype.kind:
        pixels = flip_sign(pixels.copy())
    return page, place, pixels.astype(stored)


def _stored_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind == "f":
        return np.result_type(dtype, np.float32).newbyteorder(">")
    return (dtype if (dtype.kind == "u") == (dtype.itemsize == 1) else other_sign(dtype)).newbyteorder(">")


@contextmanager
def _output(file: BinaryIO, first: Picture, total: int, folder: Path | None = None) -> Iterator[arrays.FlatArray]:
    """A compressed file is made from a plain one, which grows in `folder`."""
    axes = _ending_in_plane(first.output_axes(total))
    if not first.rgb and "c" not in axes.letters:  # three maps are no colours
        axes = replace(axes, letters=axes.letters.replace("s", "c"))
    if not first.saved_as.endswith((".gz", ".fz")):
        with _plain(file, first, axes) as output:
            yield output
        return
    if first.saved_as.endswith(".fz"):
        check_stack_size(total * first.pixels.size, "a tile-compressed FITS is made in memory, and the result")
    with tempfile.TemporaryFile(dir=folder) as plain:
        with _plain(plain, first, axes) as output:
            yield output
        plain.seek(0)
        if first.saved_as.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                shutil.copyfileobj(plain, packed, 1 << 20)
        else:
            file.write(_tile_compressed(plain))


@contextmanager
def _plain(file: BinaryIO, first: Picture, axes: Axes) -> Iterator[arrays.FlatArray]:
    with quietly():
        before, after = _around_pixels(first, axes)
    file.write(before)
    yield arrays.FlatArray(file, axes, _stored_type(first.pixels.dtype))
    file.write(bytes(-file.seek(0, os.SEEK_END) % _BLOCK) + after)


def _tile_compressed(plain: BinaryIO) -> bytes:
    """Without loss, unlike fpack's default for floats."""
    with quietly(), open(plain.fileno(), "rb", closefd=False) as file:
        units = fits.open(file, do_not_scale_image_data=True)
        place = next(index for index, unit in enumerate(units) if unit.size)
        header = units[place].header
        scaling = {key: header.pop(key) for key in ("BSCALE", "BZERO") if key in header}
        method = "RICE_1" if 0 < header["BITPIX"] < 64 else "GZIP_2"
        image = fits.CompImageHDU(units[place].data, header, compression_type=method, quantize_level=0)
        image.header.update(scaling)
        packed = fits.HDUList([units[0] if place else fits.PrimaryHDU(), image, *units[place + 1 :]])
        packed.writeto(buffer := BytesIO(), output_verify="ignore")
    return buffer.getvalue()


def _ending_in_plane(axes: Axes) -> Axes:
    """The first two axes of FITS are x and y, and they come last in NumPy's order."""
    order = [*(axis for axis in range(len(axes.shape)) if axis not in axes.plane), *axes.plane]
    letters, shape = "".join(axes.letters[axis] for axis in order), tuple(axes.shape[axis] for axis in order)
    return Axes(letters, shape, None, tuple(map(order.index, axes.channels)), axes.pages)


def _around_pixels(first: Picture, axes: Axes) -> tuple[bytes, bytes]:
    """The headers, and the tables that the world coordinates refer to."""
    old, stored = first.fits, _stored_type(first.pixels.dtype)
    cards, moves = _carried(old.text if old else ""), _moves(first, axes)
    if old and first.axes is None and old.is_cube:  # one plane of it, or that plane's maps
        wcs.keep_plane(cards)
    wcs.move(cards, moves)
    bits = next(bits for bits, dtype in TYPES.items() if stored == dtype)
    sizes = [("NAXIS", len(axes.shape)), *((f"NAXIS{n}", size) for n, size in enumerate(axes.shape[::-1], 1))]
    before = ""
    if old and old.primary is not None:
        before = _header([("SIMPLE", True), ("BITPIX", 8), ("NAXIS", 0), ("EXTEND", True)], _carried(old.primary))
        start = [("XTENSION", "IMAGE"), ("BITPIX", bits), *sizes, ("PCOUNT", 0), ("GCOUNT", 1)]
    else:
        start = [("SIMPLE", True), ("BITPIX", bits), *sizes, ("EXTEND", True)]
    start += _about_values(first, stored)
    if axes.letters != usual_letters(cards, axes.shape):
        start.append((AXES_KEY, axes.letters.upper()))
    if not first.bottom_up:
        cards["ROWORDER"] = "TOP-DOWN"
    after = b"".join(_moved_table(table, cards, moves) for table in (old.tables if old else ()))
    return (before + _header(start, cards)).encode("ascii", "replace"), after


def _carried(text: str) -> Any:
    cards = fits.Header.fromstring(text)
    cards.strip()
    for key in _NOT_CARRIED:
        cards.remove(key, ignore_missing=True, remove_all=True)
    return cards


def _header(start: Sequence[tuple[str, Any]], cards: Any) -> str:
    text = "".join(card.image for card in (*fits.Header(start).cards, *cards.cards)) + "END"
    return text + " " * (-len(text) % _BLOCK)


def _moves(picture: Picture, axes: Axes) -> dict[int, wcs.Move]:
    numbers = {letter: len(axes.letters) - place for place, letter in enumerate(axes.letters)}
    moves = {numbers[letter]: wcs.Move.of(*move) for letter, move in picture.moves.items() if letter in numbers}
    return {number: move for number, move in moves.items() if move != wcs.Move()}


def _about_values(picture: Picture, stored: np.dtype[Any]) -> list[tuple[str, Any]]:
    calibration = picture.calibration or Calibration()
    cards: list[tuple[str, Any]] = []
    if stored.kind != "f":
        shift = 0 if stored.kind == picture.pixels.dtype.kind else sign_offset(stored)
        scale, zero = (int(each) if float(each).is_integer() else each for each in calibration.line(0))
        if (scale, zero, shift) != (1, 0, 0):
            cards += [("BSCALE", scale), ("BZERO", zero + scale * shift)]
        if picture.nodata is not None:
            cards.append(("BLANK", int(picture.nodata) - shift))
    if calibration.unit:
        cards.append(("BUNIT", calibration.unit.replace("µ", "u").encode("ascii", "replace").decode()))
    return cards


def _moved_table(data: bytes, cards: Any, moves: dict[int, wcs.Move]) -> bytes:
    units = fits.HDUList.fromstring(fits.PrimaryHDU().header.tostring().encode() + data)
    if not moves or units[1].name not in DISTORTION_TABLES:
        return data
    table = fits.ImageHDU(units[1].data, _carried(units[1].header.tostring()))
    wcs.move_table(table, cards, moves)
    fits.HDUList([fits.PrimaryHDU(), table]).writeto(buffer := BytesIO(), output_verify="ignore")
    return buffer.getvalue()[_BLOCK:]
