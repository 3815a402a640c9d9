"""TIFF, through tifffile: which pages count, and the tags that travel with them."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain, repeat
from typing import Any, BinaryIO

import numpy as np
import tifffile

from convlens.images import exif
from convlens.images.codecs import tiff_regions, tiff_stacks
from convlens.images.codecs.tiff_colours import interpreted
from convlens.images.gdal import GdalNotes
from convlens.images.geotiff import TAG_TYPES, GeoTags
from convlens.images.limits import RefusedError, check_size
from convlens.images.picture import Pages, Picture, Pixels, Resolution, Scene, Tiling

_GDAL_NOTES, _NODATA = 42112, 42113
_SLIDE_SCANNERS = {"svs", "ndpi", "qpi", "scn", "bif", "philips"}
_CLASSIC_TIFF_BYTES = 2**32 - 2**28  # leaves room for tags, and for data that grows when compressed


def read(file: BinaryIO) -> Pages:
    # These three kinds name other files, which tifffile would open and take pixels from. Their own pages still read.
    tiff = tifffile.TiffFile(file, is_ome=False, is_mmstack=False, is_ndtiff=False)
    pages, masks = _full_size_pages(tiff)
    # ImageJ's large stacks, and MetaMorph's, have tags for the first plane only, and the rest behind it.
    if len(pages) == 1 and tiff.flags & {"imagej", "shaped", "stk"} and tiff.series[0].is_truncated:
        return _planes_behind(tiff, pages[0])
    starts = [0, *accumulate(page.imagedepth for page in pages)]  # a page may be a volume of planes

    @lru_cache(maxsize=1)
    def volume(number: int) -> Pixels:
        _check_whole(pages[number], tiff.filehandle.size)
        return _samples(pages[number])

    def plane(index: int) -> Picture:
        number = bisect(starts, index) - 1
        page, depth = pages[number], index - starts[number]
        missing = _missing(masks[number], tiff.filehandle.size) if number in masks else None
        picture = _picture(tiff, page, volume(number)[:, depth], missing)
        return picture if depth else _with_notes(picture, page, same_pages=len(pages) == len(tiff.pages))

    def scene(index: int) -> Scene:
        number = bisect(starts, index) - 1
        same_pages = len(pages) == len(tiff.pages)
        return _scene(tiff, pages[number], index - starts[number], masks.get(number), same_pages=same_pages)

    return Pages(starts[-1], plane, scene)


def _full_size_pages(tiff: tifffile.TiffFile) -> tuple[list[Any], dict[int, Any]]:
    """The pages, and by page number the masks that some have."""
    if tiff.flags & _SLIDE_SCANNERS:  # their pyramid levels and labels are not marked as such
        return [page.aspage() for page in tiff.series[0].pages if page is not None], {}
    every = [tiff.pages[index].aspage() for index in range(len(tiff.pages))]
    if not every:
        raise EOFError("it has no page")
    full_size: list[Any] = []
    masks: dict[int, Any] = {}
    for page in every:
        if not (page.is_reduced or page.is_mask):
            full_size.append(page)
        elif page.is_mask and full_size and page.shaped[1:4] == full_size[-1].shaped[1:4]:
            masks.setdefault(len(full_size) - 1, page)
    if not full_size and every[0].subifds:
        raise RefusedError("its pages are only previews, as in a camera's raw file; export it as TIFF or PNG")
    return full_size or every[:1], masks


def _missing(mask: Any, file_size: int) -> Pixels:
    _check_whole(mask, file_size)
    return np.logical_not(_samples(mask)[0, 0, ..., 0])


def _planes_behind(tiff: tifffile.TiffFile, page: Any) -> Pages:
    def plane(index: int) -> Picture:
        _check_whole(page, tiff.filehandle.size)
        tiff.filehandle.seek(page.dataoffsets[0] + index * page.nbytes)
        samples = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
        picture = _picture(tiff, page, samples.reshape(page.shaped)[:, 0])
        return picture if index else _with_notes(picture, page, same_pages=True)

    return Pages(tiff.series[0].size // page.size, plane, lambda index: _scene(tiff, page, index, same_pages=True))


def _scene(tiff: tifffile.TiffFile, page: Any, depth: int, mask: Any = None, *, same_pages: bool) -> Scene:
    for each in (page,) if mask is None else (page, mask):
        _check(each, tiff.filehandle.size)
        check_size(*tiff_regions.grain(each), each.samplesperpixel, "a strip, which is decoded whole,")
    zeros = np.zeros((page.shaped[0], 1, 1, page.shaped[4]), page.dtype)
    sample = _picture(tiff, page, zeros, None if mask is None else np.zeros((1, 1), bool))
    orientation, nodata = _orientation(page), _nodata(page)
    size = exif.upright_size((page.imagelength, page.imagewidth), orientation)
    outline = sample.outline(*size)

    def region(rows: slice, columns: slice) -> Picture:
        window = exif.as_stored(rows, columns, size, orientation)
        missing = None if mask is None else np.logical_not(tiff_regions.samples(mask, 0, *window)[0, ..., 0])
        raw = Picture(_planes(tiff_regions.samples(page, depth, *window)), nodata=nodata, missing=missing)
        part = exif.upright(interpreted(raw, page), orientation)
        return replace(sample, pixels=part.pixels, missing=part.missing)

    return Scene(
        outline if depth else _with_notes(outline, page, same_pages=same_pages),
        region,
        exif.upright_size(tiff_regions.grain(page), orientation),
        compressed=page.compression != tifffile.COMPRESSION.NONE,
    )


def _check_whole(page: Any, file_size: int) -> None:
    check_size(page.imagelength, page.imagewidth, page.samplesperpixel * page.imagedepth)
    _check(page, file_size)


def _check(page: Any, file_size: int) -> None:
    check_size(page.tilelength, page.tilewidth, page.samplesperpixel, "a tile")
    if page.dtype is None or page.dtype.kind not in "buif":
        kind = "complex" if page.dtype is not None else f"{page.bitspersample}-bit"
        raise RefusedError(f"its {kind} samples are not supported")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise RefusedError(f"its compression ({page.compression!r}) is not supported")
    # Some decompressors fill in for data that is missing.
    ends = (start + count for start, count in zip(page.dataoffsets, page.databytecounts, strict=False))
    if page.compression != tifffile.COMPRESSION.NONE and max(ends, default=0) > file_size:
        raise EOFError("its pixels run past the end of the file")


def _samples(page: Any) -> Pixels:
    return np.asarray(tiff_regions.decodable(page).asarray(squeeze=False))


def _planes(samples: Pixels) -> Pixels:
    """`samples` is (separate planes, H, W, interleaved samples), and one of the outer two is 1."""
    return np.moveaxis(samples, 0, 2).reshape(*samples.shape[1:3], -1)


def _picture(tiff: tifffile.TiffFile, page: Any, samples: Pixels, missing: Pixels | None = None) -> Picture:
    planes = _planes(samples)
    picture = interpreted(Picture(planes, nodata=_nodata(page), missing=missing, profile=page.iccprofile), page)
    codes = (exif.X_RESOLUTION, exif.Y_RESOLUTION, exif.RESOLUTION_UNIT)
    tagged = exif.resolution_of({code: page.tags[code].value for code in codes if code in page.tags})
    geo = {code: _tag_values(tiff, page.tags[code]) for code in TAG_TYPES if code in page.tags}
    gdal, first = page.tags.valueof(_GDAL_NOTES), tiff.pages.first
    picture = replace(
        picture,
        resolution=(tiff_stacks.ome_resolution(first.description) if first.is_ome else None) or tagged,
        planar=len(samples) > 1,
        gdal=GdalNotes.parse(gdal, same_bands=picture.planes.shape == planes.shape) if gdal else None,
        geo=GeoTags(geo) if geo else None,
    )
    return exif.upright(picture, _orientation(page))


def _orientation(page: Any) -> Any:
    """A map position refers to the rows and columns as they are stored."""
    return None if any(code in page.tags for code in TAG_TYPES) else page.tags.valueof(exif.ORIENTATION)


def _with_notes(picture: Picture, page: Any, *, same_pages: bool) -> Picture:
    same_layout = same_pages and picture.planes.shape == (page.imagelength, page.imagewidth, page.samplesperpixel)
    return replace(picture, stack=tiff_stacks.read_notes(page, same_layout=same_layout))


def _tag_values(tiff: tifffile.TiffFile, tag: Any) -> Any:
    if TAG_TYPES[tag.code] != "s":
        return tuple(np.ravel(tag.value).tolist())
    # Byte for byte, since the keys point into this text.
    tiff.filehandle.seek(tag.valueoffset)
    return tiff.filehandle.read(tag.count)


def _nodata(page: Any) -> float | None:
    text = str(page.tags.valueof(_NODATA, "")).replace(",", ".")
    for number in (int, float):  # a float cannot hold every 64-bit integer
        with suppress(ValueError):
            return number(text)
    return None


def write(file: BinaryIO, pages: Iterator[Picture], total: int, quality: int | None) -> None:
    first = next(pages)
    is_big = total * first.pixels.nbytes > _CLASSIC_TIFF_BYTES
    _write(file, first, zip(chain([first], pages), repeat(None)), is_alone=total == 1, is_big=is_big)


def write_tiled_tags(file: BinaryIO, outlines: Sequence[Picture], tilings: Sequence[Tiling]) -> None:
    """A BigTIFF with every tag of those pages, and tiles that are all empty."""
    _write(file, outlines[0], zip(outlines, tilings, strict=True), is_alone=len(outlines) == 1, is_big=True)


def _write(
    file: BinaryIO, first: Picture, pages: Iterator[tuple[Picture, Tiling | None]], *, is_alone: bool, is_big: bool
) -> None:
    written = []
    with tifffile.TiffWriter(file, bigtiff=is_big) as tiff:
        for page, tiling in pages:
            _write_page(tiff, page, tiling, is_alone=is_alone)
            written.append(tiff_stacks.Written(page.pixels.shape, page.pixels.dtype.name, page.strides))
    if first.stack and first.stack.dialect == "ome" and (xml := tiff_stacks.ome_description(first.stack.text, written)):
        file.seek(0)
        tifffile.tiffcomment(file, xml)


def _write_page(tiff: tifffile.TiffWriter, page: Picture, tiling: Tiling | None, *, is_alone: bool) -> None:
    # tifffile's own description brings (H, W, 1) back with its last axis.
    keeps_axis = is_alone and page.pixels.shape[2:] == (1,) and page.missing is None
    if page.planes.shape[2] > 1:
        samples = np.moveaxis(page.pixels, 2, 0) if page.planar else page.pixels
    else:
        samples = page.pixels if keeps_axis else page.planes[..., 0]
    tiff.write(
        **_data_options(samples, tiling),
        iccprofile=page.profile,
        description=tiff_stacks.description(page),
        metadata={} if keeps_axis else None,
        software="convlens",
        extratags=[*_map_tags(page), *tiff_stacks.imagej_tags(page, tiff.tiff.byteorder)],
        **_storage_options(page, tiling),
        **_channel_options(page),
        **_resolution_options(page.resolution),
    )
    if page.missing is not None:
        known = _data_options(page.missing if tiling else ~page.missing, tiling)
        tiff.write(**known, photometric="mask", subfiletype=tifffile.FILETYPE.MASK, compression="zlib", metadata=None)


def _data_options(samples: Pixels, tiling: Tiling | None) -> dict[str, Any]:
    if tiling is None:
        return {"data": samples}
    return {"data": repeat(b""), "shape": samples.shape, "dtype": samples.dtype, "tile": tiling.shape}


def _storage_options(picture: Picture, tiling: Tiling | None) -> dict[str, Any]:
    if picture.bits:  # tifffile packs or compresses, but not both
        return {"bitspersample": picture.bits}
    return {"compression": "zlib", "compressionargs": {"level": 1}} if tiling is None or tiling.compressed else {}


def _channel_options(picture: Picture) -> dict[str, Any]:
    photometric = "rgb" if picture.rgb else "miniswhite" if picture.white_is_zero else "minisblack"
    if picture.planes.shape[2] == 1:
        return {"photometric": photometric}
    extras = ["unspecified"] * (picture.bands - (3 if picture.rgb else 1)) + ["unassalpha"] * picture.alpha
    return {
        "photometric": photometric,
        "planarconfig": "separate" if picture.planar else "contig",
        "extrasamples": extras,
    }


def _resolution_options(resolution: Resolution | None) -> dict[str, Any]:
    if resolution is None:
        return {}
    unit = {"inch": "INCH", "cm": "CENTIMETER", None: "NONE"}[resolution.unit]
    return {"resolution": (resolution.x, resolution.y), "resolutionunit": unit}


def _map_tags(picture: Picture) -> list[Any]:
    geo = picture.geo.values if picture.geo else {}
    tags = [(code, TAG_TYPES[code], len(value), value, False) for code, value in geo.items()]
    if picture.nodata is not None:
        tags.append((_NODATA, "s", 0, str(picture.nodata).removesuffix(".0"), False))
    if picture.gdal:
        tags.append((_GDAL_NOTES, "s", 0, picture.gdal.encoded(), False))
    return tags
