"""The one table of file formats: how each is recognised, and what it can hold."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, cast

from convlens.extras import require_extra
from convlens.images import foreign
from convlens.images.metadata import profiles
from convlens.images.metadata.calibration import Calibration
from convlens.images.picture import Images, Pages, Picture, StoredArray, TileWriter, Tiling


class Codec(Protocol):
    """What each module of `convlens.images.codecs` defines. A `file` is open, or for Zarr is a folder's path."""

    def read(self, file: Any) -> Pages | StoredArray | Images: ...

    def write(self, file: Any, pages: Iterator[Picture], total: int, quality: int | None) -> None: ...

    def tile_writer(
        self, path: Path, headers: Sequence[Picture], tilings: Sequence[Tiling]
    ) -> AbstractContextManager[TileWriter]:
        """Only for the formats that are written in pieces."""


class Format(NamedTuple):
    name: str
    module: str
    signature: bytes  # a pattern for the file's first bytes
    suffixes: tuple[str, ...]
    dtypes: tuple[str, ...] | None = ("uint8",)  # None is any
    bands: tuple[int, ...] | None = (1, 3)  # channels other than alpha; None is any
    alpha: bool = False
    pages: Literal["one", "animation", "stack"] = "one"
    longest_side: int = 2**31 - 1
    profiles: tuple[int, ...] = ()  # the numbers of bands for which it holds a colour profile
    holds_nodata: bool = False  # it can declare a no-data value
    written_as: str | None = None  # for a format that is only read, the suffix that its outputs get in a folder
    xmp_room: float = math.inf  # in bytes

    @property
    def codec(self) -> Codec:
        """Imported on first use, and with it the library that does the work."""
        if self is ZARR:
            require_extra("dask", "Zarr")
        if self is FITS:
            require_extra("fits", "FITS")
        return cast(Codec, import_module(f"convlens.images.codecs.{self.module}"))

    @property
    def has_sidecars(self) -> bool:
        """Whether GDAL looks for a world file and an `.aux.xml` beside such a file."""
        return self.dtypes is not None or self is TIFF

    def cannot_hold(self, picture: Picture, total: int) -> str | None:
        """What this format would lose of `total` pages like `picture`, if anything."""
        if self.dtypes is not None and picture.pixels.dtype.name not in self.dtypes:
            return f"{picture.pixels.dtype.name} pixels"
        if picture.bits and self.dtypes is not None:
            return f"{picture.bits}-bit pixels"
        if self.bands is not None and picture.bands not in self.bands:
            return {1: "a grey picture", 3: "colour"}.get(picture.bands, f"{picture.bands} channels")
        if picture.alpha and not self.alpha:
            return "transparency"
        is_animation = picture.duration is not None
        if total > 1 and self.pages != "stack" and not (self.pages == "animation" and is_animation):
            return f"{total} {'frames' if is_animation else 'pages'}"
        if max(picture.pixels.shape[:2]) > self.longest_side:
            return f"a side of over {self.longest_side} pixels"
        return None if self is NPY else self._meaning_lost(picture)  # .npy is asked for as bare numbers

    def _meaning_lost(self, picture: Picture) -> str | None:
        if self is FITS and picture.geo:
            return "a map position"
        if self is FITS and picture.calibration and not _fits_one_line(picture.calibration, picture.pixels.dtype.kind):
            return "the calibration of the values"
        if self in (ZARR, FITS):  # NaN or a no-data value stands in for a mask
            unmarked = picture.nodata is None and picture.pixels.dtype.kind != "f"
            return _mask_lost(picture) if unmarked else None
        if self is not PNG and profiles.needs_cicp(picture):
            return "HDR or another colour space that needs a PNG's cICP chunk"
        if self is TIFF:
            return None
        if picture.geo and not picture.geo.fits_sidecars:
            return "a map position"
        if picture.nodata is not None:
            return "a no-data value"
        if lost := _mask_lost(picture):
            return lost
        if picture.calibration and not picture.calibration.is_identity:
            return "the calibration of the values"
        profile = None if picture.bands in self.profiles else profiles.profile_of(picture)
        if profile and profiles.changes_colours(profile, picture.rgb):
            return "the colour profile" if picture.profile else "the gamma and primaries"
        return None


def _fits_one_line(calibration: Calibration, kind: str) -> bool:
    """Floats are written as measurements, so each band may have a line of its own."""
    return calibration.is_linear and (len(calibration.lines) == 1 or kind == "f")


def _mask_lost(picture: Picture) -> str | None:
    return "a mask of missing pixels" if picture.missing is not None and picture.missing.any() else None


_8_OR_16 = ("uint8", "uint16")

# fmt: off
PNG = Format("PNG", "png", rb"\x89PNG\r\n\x1a\n", (".png", ".apng"), _8_OR_16,
             alpha=True, pages="animation", longest_side=1_000_000, profiles=(1, 3))
TIFF = Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff", ".ome.tif", ".ome.tiff"),
              dtypes=None, bands=None, alpha=True, pages="stack", holds_nodata=True)
NPY = Format("NumPy", "npy", rb"\x93NUMPY", (".npy",), dtypes=None, bands=None, alpha=True, pages="stack")
ZARR = Format("Zarr", "zarr", rb"(?!)", (".zarr", ".ome.zarr"), dtypes=None, bands=None, alpha=True, pages="stack",
              holds_nodata=True)  # a folder
FITS = Format("FITS", "fits", rb"SIMPLE  =",
              (".fits", ".fit", ".fts", ".fits.gz", ".fit.gz", ".fts.gz", ".fits.fz", ".fit.fz", ".fz"),
              dtypes=None, bands=None, pages="stack", holds_nodata=True)
GIF = Format("GIF", "gif", rb"GIF8[79]a", (".gif",), alpha=True, pages="animation", longest_side=65535)
FORMATS = (
    PNG,
    Format("JPEG", "jpeg", rb"\xff\xd8\xff", (".jpg", ".jpeg", ".jpe", ".jfif"),
           longest_side=65500, profiles=(1, 3), xmp_room=65504),
    TIFF,
    Format("WebP", "webp", rb"RIFF....WEBP", (".webp",),
           alpha=True, pages="animation", longest_side=16383, profiles=(3,)),
    Format("BMP", "bmp", rb"BM.{12}.\0\0\0", (".bmp",)),
    GIF,
    Format("PGM", "netpbm", rb"P[1245][\s#]", (".pgm",), _8_OR_16, bands=(1,)),
    Format("PPM", "netpbm", rb"P[36][\s#]", (".ppm", ".pnm"), _8_OR_16),
    FITS,
    NPY,
    ZARR,
    # A file of either kind may give the brand of their common container first, and its own among the others.
    Format("AVIF", "avif", rb".{4}ftyp(m[is]f1.{4}(.{4}){0,5})?avi[fs]", (".avif", ".avifs"), written_as=".jpg"),
    Format("HEIC", "heic", rb".{4}ftyp(he[iv][cxms]|m[is]f1)", (".heic", ".heif", ".hif"), written_as=".jpg"),
)
# fmt: on
SIGNATURE_BYTES = foreign.START_BYTES
_READ = {suffix: format for format in FORMATS for suffix in format.suffixes}
BY_SUFFIX = {suffix: format for suffix, format in _READ.items() if not format.written_as}  # those that are written
_WRITTEN = [format for format in FORMATS if not format.written_as]


def format_of_content(start: bytes) -> Format | None:
    if re.match(FITS.signature, foreign.unpacked_start(start)):
        return FITS
    return next((format for format in FORMATS if re.match(format.signature, start, re.DOTALL)), None)


def suffix_called(word: object) -> str:
    """A written suffix, which may be given without its dot."""
    suffix = "." + str(word).lower().lstrip(".")
    if suffix not in BY_SUFFIX:
        words = ", ".join(format.suffixes[0][1:] for format in _WRITTEN)
        raise ValueError(f"format must be one of {words}, not {word!r}")
    return suffix


def format_called(word: object) -> Format:
    return BY_SUFFIX[suffix_called(word)]


def format_of_name(path: Path) -> Format:
    """The format that is written under that name."""
    if (suffix := suffix_of(path).lower()) not in BY_SUFFIX:
        suffixes = ", ".join(format.suffixes[0] for format in _WRITTEN)
        cause = f"{_READ[suffix].name} is read, but not written; " if suffix in _READ else ""
        raise ValueError(f"{path}: {cause}the name must end in one of {suffixes}")
    return BY_SUFFIX[suffix]


def suffix_of(path: Path) -> str:
    """Like `path.suffix`, but with both parts of one such as `.ome.tif`."""
    double = "".join(path.suffixes[-2:])
    return double if double.lower() in BY_SUFFIX else path.suffix


def is_picture_name(path: Path) -> bool:
    """Whether the suffix is that of a format that is read."""
    return suffix_of(path).lower() in _READ


def output_name(source: Path, suffix: str | None = None) -> str:
    """The name of a source's output in a folder: its own, with `suffix` if one is given."""
    if not is_picture_name(source):  # a name that says no format gets the one that holds anything
        return source.name + (suffix or ".tif")
    own = suffix_of(source)
    if suffix and own.lower().startswith(".ome") and not suffix.lower().startswith(".ome"):
        own = source.suffix  # a.ome.tif becomes a.ome.zarr under the suffix .zarr too
    return source.name.removesuffix(own) + (suffix or _READ[own.lower()].written_as or own)
