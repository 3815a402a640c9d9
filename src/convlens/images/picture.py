"""A page of an image file: its pixels, and what the file says about them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from convlens.images.limits import check_size
from convlens.images.metadata.axes import Axes, Declared
from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.scales import CENTIMETRES, Scales, Step

if TYPE_CHECKING:
    from convlens.geometry import Axis
    from convlens.images.metadata.gdal import GdalNotes
    from convlens.images.metadata.geotiff import GeoTags

Pixels: TypeAlias = NDArray[Any]
ExifTags: TypeAlias = dict[int, Any]  # by its code, a tag or a further directory


class Resolution(NamedTuple):
    """Pixels to the unit, across and down."""

    x: float
    y: float
    unit: Literal["inch", "cm"] | None

    @classmethod
    def of_scales(cls, scales: Scales | None) -> Resolution | None:
        steps = [scales.steps.get(letter, Step()) for letter in "xy"] if scales else []
        sizes = [step.size * CENTIMETRES.get(step.unit or "", 0) for step in steps]
        return cls(1 / sizes[0], 1 / sizes[1], "cm") if sizes and min(sizes) > 0 else None

    @property
    def dpi(self) -> tuple[float, float] | None:
        if self.unit is None:
            return None
        units_to_the_inch = 2.54 if self.unit == "cm" else 1
        return self.x * units_to_the_inch, self.y * units_to_the_inch


@dataclass(frozen=True, eq=False)
class StackNotes:
    """A TIFF's description of its stack, which the stack's first page carries."""

    dialect: Literal["ome", "imagej", "shaped"]
    text: str
    extras: dict[str, Any] = field(default_factory=dict)


class Coordinates(NamedTuple):
    """Where a CF array's coordinates are. They may be as large as it is, so they are read only to be written."""

    group: Path | None  # None for an array that stands alone
    name: str
    dimensions: tuple[str, ...]
    references: dict[str, str]  # the array's attributes that name other arrays


class FitsHeader(NamedTuple):
    """What a FITS file says about an image, in the input's own pixel coordinates."""

    text: str  # its cards
    primary: str | None  # those of the file's first unit, if the image is an extension
    tables: tuple[bytes, ...]  # the whole units that its world coordinates refer to
    is_cube: bool


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright pixels, (H, W) or (H, W, C)."""

    pixels: Pixels
    rgb: bool = False  # the first three channels are red, green and blue
    alpha: bool = False  # the last channel is opacity, and the colours are not multiplied by it
    bits: int | None = None  # a depth that leaves part of its unsigned type unused, such as 12
    white_is_zero: bool = False  # of floats and of ImageJ's pictures: other integers are inverted when they are read
    display_table: tuple[int, ...] | None = None  # the colours in which a viewer shows intensities, as a TIFF's map
    measured: bool = False  # the file declares measurements, and not a plain picture
    calibration: Calibration | None = None
    nodata: float | None = None
    missing: NDArray[np.bool_] | None = None  # (H, W), from a mask that the file holds beside the pixels
    profile: bytes | None = None
    png_colour_chunks: tuple[tuple[bytes, bytes], ...] = ()
    lossy_bits: int | None = None  # the depth of a lossy photo that has been stretched to 16 bits
    exif: ExifTags | None = None  # without anything that shows the picture
    xmp: bytes | None = None  # as the file holds it; `writing` cleans it before a codec sees it
    orientation: int = 1  # EXIF's code for how the pixels have been turned
    resolution: Resolution | None = None
    strides: tuple[int, int] = (1, 1)  # how many of the file's rows and columns a pixel stands for
    corner: tuple[float, float] = (0, 0)  # where the first pixel starts, in the file's rows and columns
    z_stride: int = 1  # the same two along z
    z_corner: float = 0
    z_size: int | None = None  # the number of slices, after a convolution along z
    scales: Scales | None = None
    coordinates: Coordinates | None = None
    pyramid: int = 0  # how many smaller copies the file holds
    planar: bool = False  # the file holds each channel as a plane of its own
    axes: Axes | None = None  # of the array that this is a page of
    stack: StackNotes | None = None
    attributes: dict[str, Any] | None = None  # a Zarr array's, apart from those that other fields hold
    gdal: GdalNotes | None = None
    geo: GeoTags | None = None
    fits: FitsHeader | None = None
    bottom_up: bool = False  # the first row is shown at the bottom, as in FITS
    saved_as: str = ""  # an output's whole suffix, which tells a codec `.fits.gz` from `.fits`
    duration: float | None = None  # in milliseconds, for a frame of an animation
    plays: int = 0  # how often the animation runs; 0 is for ever

    @classmethod
    def of_colours(cls, pixels: Pixels, **metadata: Any) -> Picture:
        """A picture whose 1 to 4 channels are grey, grey and alpha, RGB, or RGB and alpha."""
        channels = np.atleast_3d(pixels).shape[2]
        return cls(pixels, rgb=channels >= 3, alpha=channels in (2, 4), **metadata)

    @classmethod
    def of_lossy(cls, pixels: Pixels, bits: int, **metadata: Any) -> Picture:
        """`of_colours` for a photo of that depth, whose white becomes its type's."""
        if pixels.dtype != np.uint8 and bits < 16:
            pixels, metadata = stretched(pixels, 2**bits - 1, np.uint16), metadata | {"lossy_bits": bits}
        return cls.of_colours(pixels, **metadata)

    @property
    def planes(self) -> Pixels:
        """The pixels as (H, W, C), also where C is 1."""
        return np.atleast_3d(self.pixels)

    @property
    def c_ordered(self) -> Pixels:
        """The pixels for an encoder. NumPy allows any stride along an axis of one pixel, and imagecodecs does not."""
        return self.pixels.ravel().reshape(self.pixels.shape)

    @property
    def bands(self) -> int:
        """Number of channels other than alpha."""
        return int(self.planes.shape[2]) - self.alpha

    @property
    def missing_by_alpha(self) -> NDArray[np.bool_] | None:
        """The fully transparent pixels of measurements, whose alpha GDAL reads as a mask."""
        return np.equal(self.planes[..., -1], 0) if self.measured and self.alpha else None

    @classmethod
    def joined(cls, parts: Sequence[Picture], axis: int) -> Picture:
        """Neighbouring parts as one picture, with the metadata of the first."""
        if len(parts) == 1:
            return parts[0]
        masks = [part.missing for part in parts if part.missing is not None]
        pixels = np.concatenate([part.pixels for part in parts], axis)
        return replace(parts[0], pixels=pixels, missing=np.concatenate(masks, axis) if masks else None)

    def through(self, change: Callable[[Pixels], Pixels]) -> Picture:
        """This picture with the same change to the rows and columns of its pixels and of its mask."""
        return replace(self, pixels=change(self.pixels), missing=None if self.missing is None else change(self.missing))

    def header(self, height: int, width: int) -> Picture:
        """This picture's type and metadata at another size. Its pixels are all zero and take no memory."""
        return self.through(lambda each: np.broadcast_to(np.zeros((), each.dtype), (height, width, *each.shape[2:])))

    def derived(self, pixels: Pixels, **metadata: Any) -> Picture:
        """Other values at this picture's pixels, such as its grey. They keep only what says where they are."""
        placing = ("resolution", "geo", "measured", "fits", "bottom_up", "pyramid")
        scales = self.scales and replace(self.scales, channels=())
        return Picture(pixels, scales=scales, **{name: getattr(self, name) for name in placing}, **metadata)

    @property
    def moves(self) -> dict[str, tuple[int, float]]:
        """The stride and the corner along each axis that a kernel may slide along."""
        (down, across), (top, left) = self.strides, self.corner
        return {"x": (across, left), "y": (down, top), "z": (self.z_stride, self.z_corner)}

    def step(self, letter: str) -> Step:
        """Of this picture's own samples along an axis."""
        return (self.scales or Scales()).steps.get(letter, Step()).moved(*self.moves.get(letter, (1, 0)))

    def stripped(self) -> Picture:
        """This picture without EXIF and XMP."""
        return replace(self, exif=None, xmp=None, gdal=self.gdal and self.gdal.stripped())

    def output_axes(self, total: int) -> Axes:
        """Of a file that holds `total` pages like this one."""
        if self.axes is None or self.axes.total != total:
            return Axes.plain(self.pixels.shape, total)
        return self.axes.for_pages(self.pixels.shape)

    def on_grid(self, rows: Axis, columns: Axis) -> Picture:
        """This picture with the resolution and map position of a convolution's outputs."""
        resolution = self.resolution and Resolution(
            self.resolution.x / columns.stride, self.resolution.y / rows.stride, self.resolution.unit
        )
        strides = (self.strides[0] * rows.stride, self.strides[1] * columns.stride)
        top, left = (
            corner + stride * axis.first_edge
            for corner, stride, axis in zip(self.corner, self.strides, (rows, columns), strict=True)
        )
        geo = self.geo and self.geo.on_grid(rows, columns)
        return replace(self, resolution=resolution, strides=strides, corner=(top, left), geo=geo)

    def along_z(self, window: Axis) -> Picture:
        """This picture as a slice of a convolution's outputs along z."""
        corner = self.z_corner + self.z_stride * window.first_edge
        return replace(self, z_stride=self.z_stride * window.stride, z_corner=corner, z_size=window.out)


class Raster(NamedTuple):
    """A page that can be read a rectangle at a time."""

    header: Picture
    read: Callable[[slice, slice], Picture]  # rows and columns; only the header has the metadata about position
    block_shape: tuple[int, int] = (1, 1)  # the rows and columns that are decoded together
    compressed: bool = False

    def whole(self) -> Picture:
        height, width, channels = self.header.planes.shape
        check_size(height, width, channels)
        return self.read(slice(0, height), slice(0, width))


class Tiling(NamedTuple):
    """How a page is stored when it is written in pieces."""

    shape: tuple[int, int]
    compressed: bool


def largest_tile(height: int, width: int, side: int) -> tuple[int, int]:
    """`side` x `side`, a power of two, or as many pixels along an image that is narrower or flatter than that."""
    down, across = (min(side, 1 << (size - 1).bit_length()) for size in (height, width))
    return side * side // across, side * side // down


class Place(NamedTuple):
    top: int
    left: int

    def window(self, piece: Picture) -> tuple[slice, slice]:
        height, width = piece.pixels.shape[:2]
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


class TileWriter(NamedTuple):
    """An output that takes pieces of whole tiles in any order.

    A page's encoder runs in any thread or process, perhaps twice for one piece. What it returns goes to
    `put`, once, in the process that opened the writer and in one thread at a time.
    """

    encoders: Sequence[Callable[[Place, Picture], Any]]
    put: Callable[[Any], None]


class StoredArray(NamedTuple):
    """An array of any number of axes in an open file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[tuple[Any, ...]], Pixels]  # takes a number or a slice for each axis
    declared: Declared | None = None
    metadata: Mapping[str, Any] = {}  # fields of each page's picture
    chunks: tuple[int, ...] | None = None
    compressed: bool = False
    is_view: bool = False  # `read` does not copy


class Images(NamedTuple):
    """The images of a file that holds several unrelated ones, such as a FITS with its errors and flags."""

    total: int
    open: Callable[[int], StoredArray]
    in_pieces: bool = True  # whether opening the file again for each piece is cheap


class Pages(NamedTuple):
    """The pages of an open file, each decoded when it is asked for."""

    total: int
    read: Callable[[int], Picture]
    raster: Callable[[int], Raster] | None = None  # if the format can be read in pieces
    series: tuple[Axes, ...] = ()  # the arrays that the pages make up, if the file says so
    array: Callable[[], StoredArray] | None = None  # if other axes than the pages' own may be rows and columns
    is_picked: bool = False  # the request's `page` has chosen these pages
    # The same rows and columns of several pages, if a chunk holds more than one and would be decoded for each.
    together: Callable[[Sequence[int], slice, slice], list[Picture]] | None = None
    flat: Callable[[], Pixels] | None = None  # the pixels of all pages end to end, if one read gives them

    def rasters(self) -> Iterator[Raster]:
        assert self.raster is not None
        return map(self.raster, range(self.total))


def full_scale(dtype: np.dtype[Any]) -> float:
    """The value of white, and of full opacity."""
    return 1 if dtype.kind == "f" else np.iinfo(dtype).max


def stretched(pixels: Pixels, white: int, dtype: type[np.unsignedinteger[Any]]) -> Pixels:
    """Levels from 0 to `white` spread over the whole range of `dtype`."""
    levels = np.rint(np.linspace(0, np.iinfo(dtype).max, white + 1)).astype(dtype)
    return levels[pixels]


def not_premultiplied(colours: Pixels, alpha: Pixels) -> Pixels:
    opacity = alpha / full_scale(alpha.dtype)
    return rounded(colours / np.where(opacity > 0, opacity, 1), colours.dtype)


def rounded(values: Pixels, dtype: np.dtype[Any]) -> Pixels:
    """Floats, which are overwritten, as `dtype`: an integer type rounds half to even and clamps."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(dtype, copy=False)
    if dtype.itemsize > 2:
        values = values.astype(np.float64, copy=False)
    limits = np.iinfo(dtype)
    # The largest 64-bit integer is no float: it would round up, and wrap round.
    top = limits.max if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    return np.rint(values.clip(limits.min, top, out=values), out=values).astype(dtype)
