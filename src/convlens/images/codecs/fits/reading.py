"""Reading FITS: which of its units (HDUs) are images, and what their headers declare."""

import gzip
import io
import math
import os
import shutil
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from convlens.images.file_objects import is_on_disk, mapped
from convlens.images.limits import RefusedError
from convlens.images.metadata.axes import Declared
from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.nodata import fits as can_hold
from convlens.images.picture import FitsHeader, Images, Pixels, StoredArray

AXES_KEY = "AXESNAME"  # a letter for each axis, the slowest first, where they are not the usual ones
TYPES = {8: ">u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
DISTORTION_TABLES = ("WCSDVARR", "D2IMARR")
_warnings_lock = threading.RLock()


@contextmanager
def quietly() -> Iterator[None]:
    """astropy warns of each card that it repairs, and real headers have many."""
    with _warnings_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="astropy")
        yield


def read(file: BinaryIO) -> Images:
    is_packed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    if is_packed:
        file = _unpacked(file)
    with quietly():
        # A real file is mapped, so that a few compressed tiles are read without all the others.
        units = list(fits.open(file, mode="readonly", do_not_scale_image_data=True, memmap=is_on_disk(file)))
        images = [unit for unit in units if _is_image(unit)]
    _check_end(file, units[-1])
    if not images:
        raise RefusedError("holds no image of two or more axes, only tables, spectra or headers")
    return Images(len(images), lambda index: _array(file, units, images[index]), in_pieces=not is_packed)


def _check_end(file: BinaryIO, last: Any) -> None:
    """astropy only warns of a unit that is cut, and the loss of an image would change what a page's number means."""
    place = last.fileinfo()
    # Some writers leave out the padding of the last block, which holds no pixel.
    is_plain = last.is_image and not isinstance(last, fits.CompImageHDU)
    if file.seek(0, io.SEEK_END) < place["datLoc"] + (last.size if is_plain else place["datSpan"] - 2879):
        raise EOFError("its data run past the end of the file")
    file.seek(place["datLoc"] + place["datSpan"])
    if file.read(8) == b"XTENSION":
        raise EOFError("the header of an extension cannot be read")


def _unpacked(file: BinaryIO) -> BinaryIO:
    """On disk, since a cube may be larger than the memory. It goes when the last of its readers does."""
    with tempfile.TemporaryFile() as temporary, gzip.open(file) as packed:
        shutil.copyfileobj(packed, temporary, 1 << 20)
        temporary.flush()
        unpacked = _Unpacked(os.dup(temporary.fileno()))
    unpacked.seek(0)
    return unpacked


class _Unpacked(io.FileIO):
    def __del__(self) -> None:
        self.close()


def _is_image(unit: Any) -> bool:
    is_image = unit.is_image and not isinstance(unit, fits.GroupsHDU) and unit.name not in DISTORTION_TABLES
    return bool(is_image and len(unit.shape) >= 2 and math.prod(unit.shape))


def _array(file: BinaryIO, units: list[Any], unit: Any) -> StoredArray:
    header, shape, is_tiled = unit.header, tuple(unit.shape), isinstance(unit, fits.CompImageHDU)
    stored, place = np.dtype(TYPES[header["BITPIX"]]), unit.fileinfo()
    scale, zero = float(header.get("BSCALE", 1)), float(header.get("BZERO", 0))
    dtype = other_sign(stored) if stored.kind != "f" and (scale, zero) == (1, sign_offset(stored)) else stored
    shift = 0 if dtype == stored else sign_offset(stored)
    blank = header.get("BLANK") if stored.kind != "f" else None

    def part(index: tuple[Any, ...]) -> Pixels:
        values = unit.section[index] if is_tiled else mapped(file, stored, place["datLoc"], shape)[index]
        pixels = np.array(values, stored.newbyteorder("="))
        return flip_sign(pixels) if shift else pixels

    name = str(header.get("BUNIT", "")).strip() or None
    line = (1.0, 0.0) if shift else (scale, zero)
    with quietly():
        metadata = {
            "measured": True,
            "calibration": Calibration((line,), name),
            "nodata": blank + shift if isinstance(blank, int) and can_hold(blank, stored) else None,
            "bottom_up": str(header.get("ROWORDER", "")).strip().upper() != "TOP-DOWN",
            "fits": _kept(file, units, unit),
        }
    declared = Declared.lettered(_letters(header, shape))
    if "s" in declared.letters:
        metadata["rgb"] = shape[declared.letters.index("s")] == 3
    chunks = tuple(map(int, unit.tile_shape)) if is_tiled else None
    return StoredArray(shape, dtype, part, declared, metadata, chunks, is_tiled)


def sign_offset(stored: np.dtype[Any]) -> int:
    """FITS has only unsigned bytes and longer signed integers. With this as BZERO, they stand for the other kind."""
    return -128 if stored.itemsize == 1 else 1 << 8 * stored.itemsize - 1


def other_sign(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"{'i' if dtype.kind == 'u' else 'u'}{dtype.itemsize}")


def flip_sign(pixels: Pixels) -> Pixels:
    """Native integers, which are overwritten, with `sign_offset` added or taken away."""
    unsigned = pixels.view(f"u{pixels.itemsize}")
    unsigned ^= unsigned.dtype.type(1 << 8 * pixels.itemsize - 1)
    return pixels.view(other_sign(pixels.dtype))


def _letters(header: Any, shape: tuple[int, ...]) -> str:
    own = str(header.get(AXES_KEY, "")).lower()
    if len(own) == len(shape) and own.endswith("yx") and set(own[:-2]) <= set("tzcsq"):
        return own
    return usual_letters(header, shape)


def usual_letters(header: Any, shape: tuple[int, ...]) -> str:
    """The first axis after the sky's two is z, but a radio cube may have its polarisations or a single plane there."""
    numbers = [n for n in range(3, len(shape) + 1) if str(header.get(f"CTYPE{n}", "")).strip().upper() != "STOKES"]
    z = next((n for n in numbers if shape[-n] > 1), numbers[0] if numbers else None)
    return "".join("z" if n == z else "q" for n in range(len(shape), 2, -1)) + "yx"


def _kept(file: BinaryIO, units: list[Any], unit: Any) -> FitsHeader:
    # fpack moves a primary image into an extension, and marks it as having been the primary one.
    is_primary = unit is units[0] or "SIMPLE" in unit.header
    text = _text(unit)
    header = fits.Header.fromstring(text)
    named = {str(value) for key, value in header.items() if key.startswith("PS")}
    versions = {
        ("WCSDVARR" if key.startswith("DP") else "D2IMARR", int(value))
        for key, value in header.items()
        if key.endswith(".EXTVER")
    }
    tables = (
        each for each in units[1:] if (each.name, each.ver) in versions or (each.name in named and not each.is_image)
    )
    return FitsHeader(
        text,
        None if is_primary else _text(units[0]),
        tuple(map(partial(_bytes, file), tables)),
        len(unit.shape) > 2,
    )


def _text(unit: Any) -> str:
    cards = []
    for card in unit.header.cards:
        with suppress(fits.VerifyError, ValueError):  # one that cannot be repaired is left out
            card.verify("silentfix+exception")
            cards.append(card.image)
    return "".join(cards)


def _bytes(file: BinaryIO, unit: Any) -> bytes:
    place = unit.fileinfo()
    file.seek(place["hdrLoc"])
    return file.read(place["datLoc"] + place["datSpan"] - place["hdrLoc"])
