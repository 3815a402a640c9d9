"""Writing TIFF, through tifffile."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, BinaryIO

import numpy as np
import tifffile

from convlens.images import arrays, pyramids
from convlens.images.codecs.tiff import ome, photo_tags, stacks
from convlens.images.limits import RefusedError
from convlens.images.metadata.axes import Axes
from convlens.images.metadata.gdal import NODATA_TAG, NOTES_TAG, GdalNotes
from convlens.images.metadata.geotiff import TAG_TYPES
from convlens.images.picture import Picture, Pixels, Resolution, Tiling

_CLASSIC_TIFF_BYTES = 2**32 - 2**28  # leaves room for tags, and for data that grows when compressed
_COLOUR_MAP = 320
_SMALLEST_TILE, _TILE, _SMALLEST_STRIP = 16, (256, 256), 64 << 10
_REDUCED = tifffile.FILETYPE.REDUCEDIMAGE


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    pages = for_viewers(pages, total)
    first = next(pages)
    is_big = total * first.pixels.nbytes * (1.4 if first.pyramid else 1) > _CLASSIC_TIFF_BYTES
    _write(file, first, zip(chain([first], pages), repeat(None)), total, is_big=is_big)


def write_tiled_tags(file: BinaryIO, headers: Sequence[Picture], tilings: Sequence[Tiling]) -> None:
    """A BigTIFF with every tag of those pages, and tiles or strips that are all empty."""
    _write(file, headers[0], zip(headers, tilings, strict=True), len(headers), is_big=True)


def _is_thin(page: Picture) -> bool:
    """Whether tiles would be mostly padding."""
    return min(page.pixels.shape[:2]) < _SMALLEST_TILE and not page.bits  # tifffile leaves no room for packed bits


def has_strips(page: Picture) -> bool:
    """Whether, written in pieces, the page is one plain strip for each plane.

    tifffile takes plain pages that are smaller than their tags for one block, and reads other bytes.
    """
    return _is_thin(page) and page.pixels.nbytes >= _SMALLEST_STRIP


def for_viewers(pages: Iterator[Picture], total: int) -> Iterator[Picture]:
    """Viewers find the pyramid of a stack only in an OME-TIFF, and that of one page best with no description at all."""
    first = next(pages)
    axes, changes = first.output_axes(total), dict[str, Any]()
    if first.pyramid and not is_ome(first) and not (first.stack and first.stack.dialect == "imagej"):
        if total == 1 and set(axes.letters) <= set("yxs") and (first.geo or first.gdal or not first.measured):
            changes = {"stack": None, "axes": None}
        elif "q" not in axes.letters and min(axes.shape) > 1 and not first.geo:  # OME would change those axes
            with suppress(RefusedError):
                ome.made(first, axes, splits=splits_channels(replace(first, saved_as=".ome.tif")))
                changes = {"saved_as": ".ome.tif"}
    return (replace(page, **changes) if changes else page for page in chain([first], pages))


def is_ome(first: Picture) -> bool:
    return first.saved_as.startswith(".ome") or bool(first.stack and first.stack.dialect == "ome")


def splits_channels(first: Picture) -> bool:
    """In an OME-TIFF, each channel that is no colour is a page of its own."""
    is_made = is_ome(first) and not (first.stack and first.stack.dialect == "ome")
    return is_made and not first.rgb and not first.alpha and first.planes.shape[2] > 1


def nests_levels(first: Picture, total: int) -> bool:
    """Whether a pyramid lies below each page, as OME has it, and not behind the only page, as maps and slides do."""
    return total > 1 or is_ome(first)


def levels_of(page: Picture, first: Picture, total: int) -> list[Picture]:
    """The headers of the page's smaller levels."""
    has_no_place = page.missing is not None and nests_levels(first, total)
    return pyramids.headers(page) if page.pyramid and not _is_thin(page) and not has_no_place else []


def _write(
    file: BinaryIO, first: Picture, pages: Iterator[tuple[Picture, Tiling | None]], total: int, *, is_big: bool
) -> None:
    """With a tiling, a page's tiles are left empty."""
    written: list[ome.Written] = []
    axes = first.output_axes(total)
    splits, nests = splits_channels(first), nests_levels(first, total)
    with tifffile.TiffWriter(file, bigtiff=is_big) as tiff:
        for page, tiling in pages:
            if page.saved_as.startswith(".ome") and not (first.stack and first.stack.dialect == "ome"):
                arrays.check_alike([first, page])
                page = replace(page, stack=None)
                text = None if written else ome.made(page, axes, splits=splits)
            else:
                text = stacks.description(page, None if written else axes, total)
            for each in _channels(page) if splits else _in_stored_order(page, axes, tiling):
                levels = levels_of(each, first, total)
                tiles = {"tile": _TILE} if levels and tiling is None else {}
                options = tiles | ({"subifds": len(levels)} if levels and nests else {})
                _write_page(
                    tiff,
                    replace(each, exif=None, xmp=None) if written else each,
                    tiling,
                    text,
                    options,
                    is_alone=total == 1,
                )
                written.append(ome.Written.of(each))
                for level in levels:
                    each = level if tiling else pyramids.halved(each)
                    bare = replace(
                        each.stripped(), stack=None, geo=None, gdal=None, calibration=None, resolution=level.resolution
                    )
                    own = stacks.level_description(text, page, level)
                    _write_page(tiff, bare, tiling, own, tiles | {"subfiletype": _REDUCED}, is_alone=False)
                text = None
    photo_tags.append_directories(file, first)
    if first.stack and first.stack.dialect == "ome" and (xml := ome.description(first.stack.text, written)):
        file.seek(0)
        tifffile.tiffcomment(file, xml)


def _channels(page: Picture) -> list[Picture]:
    return [replace(page, pixels=plane, planar=False) for plane in np.moveaxis(page.pixels, 2, 0)]


def _in_stored_order(page: Picture, axes: Axes, tiling: Tiling | None) -> list[Picture]:
    """An array that does not end in y, x and channels keeps its order: as in tifffile, its last two axes make pages."""
    rows, columns = axes.plane
    if columns == rows + 1 and len(axes.channels) < 2:
        return [page]
    if tiling:
        raise ValueError(f"a tiled TIFF cannot hold the axes {', '.join(axes.spelled)} in that order; write .zarr")
    block = axes.block_of(page.pixels)
    bare = replace(page, rgb=False, alpha=False, resolution=None, pyramid=0)
    return [replace(bare, pixels=plane) for plane in block.reshape(-1, *block.shape[-2:])]


def _write_page(
    tiff: tifffile.TiffWriter,
    page: Picture,
    tiling: Tiling | None,
    description: bytes | None,
    options: dict[str, Any],
    *,
    is_alone: bool,
) -> None:
    # tifffile's own description brings (H, W, 1) back with its last axis.
    keeps_axis = is_alone and page.pixels.shape[2:] == (1,) and page.missing is None and not description
    if page.planes.shape[2] > 1:
        samples = np.moveaxis(page.pixels, 2, 0) if page.planar else page.pixels
    else:
        samples = page.pixels if keeps_axis else page.planes[..., 0]
    if tiling and has_strips(page) and "subfiletype" not in options:
        storage: dict[str, Any] = {"shape": samples.shape, "dtype": samples.dtype}
    else:
        storage = _data_options(samples, page, tiling) | _storage_options(page, tiling)
    tiff.write(
        **storage,
        **options,
        iccprofile=page.profile,
        description=description or (None if keeps_axis else photo_tags.caption(page)),
        metadata={} if keeps_axis else None,
        software="convlens",
        extratags=[
            *photo_tags.extra_tags(page),
            *_map_tags(page),
            *_table_tags(page),
            *stacks.imagej_tags(page, tiff.tiff.byteorder),
        ],
        **_channel_options(page),
        **_resolution_options(page.resolution),
    )
    if page.missing is not None:
        known = _data_options(page.missing if tiling else ~page.missing, page, tiling)
        known |= options | {"subfiletype": tifffile.FILETYPE.MASK | options.get("subfiletype", 0)}
        tiff.write(**known, photometric="mask", compression="zlib", metadata=None)


def _data_options(samples: Pixels, page: Picture, tiling: Tiling | None) -> dict[str, Any]:
    if tiling is None:
        return {"data": samples}
    if page.pixels.shape[:2] == tiling.shape:  # tifffile would go on taking empty tiles until it had that many bytes
        return {"data": samples, "tile": tiling.shape}
    return {"data": repeat(b""), "shape": samples.shape, "dtype": samples.dtype, "tile": tiling.shape}


def _storage_options(picture: Picture, tiling: Tiling | None) -> dict[str, Any]:
    if picture.bits:  # tifffile packs or compresses, but not both
        return {"bitspersample": picture.bits}
    if tiling and not tiling.compressed:
        return {}
    return {"compression": "zlib", "compressionargs": {"level": 1}, "predictor": has_predictor(picture)}


def has_predictor(picture: Picture) -> bool:
    """Differences along a row halve a colour photo's size, and are quicker to compress."""
    return picture.rgb and picture.pixels.dtype == np.uint8


def _channel_options(picture: Picture) -> dict[str, Any]:
    photometric = "rgb" if picture.rgb else "miniswhite" if picture.white_is_zero else "minisblack"
    if _has_palette(picture):
        return {"photometric": "palette", "colormap": np.array(picture.display_table, np.uint16).reshape(3, 256)}
    if picture.planes.shape[2] == 1:
        return {"photometric": photometric}
    extras = ["unspecified"] * (picture.bands - (3 if picture.rgb else 1)) + ["unassalpha"] * picture.alpha
    return {
        "photometric": photometric,
        "planarconfig": "separate" if picture.planar else "contig",
        "extrasamples": extras,
    }


def _has_palette(picture: Picture) -> bool:
    """As ImageJ stores the table of 8-bit intensities. The description tells those from indices into colours."""
    return picture.display_table is not None and picture.pixels.dtype == np.uint8


def _table_tags(picture: Picture) -> list[Any]:
    table = picture.display_table
    return [(_COLOUR_MAP, "H", len(table), table, False)] if table and not _has_palette(picture) else []


def _resolution_options(resolution: Resolution | None) -> dict[str, Any]:
    if resolution is None:
        return {}
    unit = {"inch": "INCH", "cm": "CENTIMETER", None: "NONE"}[resolution.unit]
    return {"resolution": (resolution.x, resolution.y), "resolutionunit": unit}


def _map_tags(picture: Picture) -> list[Any]:
    geo = picture.geo.values if picture.geo else {}
    tags = [(code, TAG_TYPES[code], len(value), value, False) for code, value in geo.items()]
    if picture.nodata is not None:
        tags.append((NODATA_TAG, "s", 0, str(picture.nodata).removesuffix(".0"), False))
    calibration = None if picture.calibration and picture.calibration.of_imagej else picture.calibration
    if (notes := (picture.gdal or GdalNotes()).with_calibration(calibration, picture.bands)).items:
        tags.append((NOTES_TAG, "s", 0, notes.encoded(), False))
    return tags
