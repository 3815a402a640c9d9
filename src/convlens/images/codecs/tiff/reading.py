"""Reading TIFF, through tifffile: which pages count, and the tags that travel with them."""

import math
import os
from bisect import bisect
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate, takewhile
from typing import Any, BinaryIO

import numpy as np
import tifffile

from convlens.images.codecs.tiff import imagej, photo_tags, regions, sidecars, stacks
from convlens.images.codecs.tiff.colours import interpreted
from convlens.images.file_objects import path_of
from convlens.images.foreign import CAMERA_RAW
from convlens.images.limits import RefusedError, check_size
from convlens.images.metadata import exif
from convlens.images.metadata.gdal import NODATA_TAG, NOTES_TAG, GdalNotes
from convlens.images.metadata.geotiff import TAG_TYPES, GeoTags
from convlens.images.metadata.nodata import are_one_value, masked
from convlens.images.picture import Pages, Picture, Pixels, Raster, Resolution, StoredArray
from convlens.images.sidecars import Sidecars

_SLIDE_SCANNERS = {"svs", "ndpi", "qpi", "scn", "bif", "philips"}
_PLACES = (273, 279, 324, 325, 330)  # of strips, tiles and smaller levels
_STACK_TAGS = (270, 305, 306, 50838, 50839)  # the description, the writer, the date, and ImageJ's extras
# Size, type, storage and resolution.
_PLAIN_TAGS = frozenset((254, 256, 257, 258, 259, 262, 277, 278, 282, 283, 284, 296, 305, 317, 322, 323, 339))


def read(file: BinaryIO) -> Pages | StoredArray:
    # These three kinds name other files, which tifffile would open and take pixels from. Their own pages still read.
    path = path_of(file)
    tiff = tifffile.TiffFile(
        file, name=os.path.basename(path or "unnamed.tif"), is_ome=False, is_mmstack=False, is_ndtiff=False
    )
    if len(tiff.pages) and photo_tags.is_camera_raw(tiff.pages.first):
        raise RefusedError(CAMERA_RAW)
    is_one_run = _is_one_run(tiff)
    pages, masks = ([tiff.pages.first] * len(tiff.pages), {}) if is_one_run else _full_size_pages(tiff)
    # ImageJ's large stacks, and MetaMorph's, have tags for the first plane only, and the rest behind it.
    is_truncated = len(pages) == 1 and tiff.flags & {"imagej", "shaped", "stk"} and tiff.series[0].is_truncated
    if len(pages) == 1 and not masks and path and (mask := sidecars.mask_page(path, pages[0])):
        masks = {0: mask}
    reader = _Reader(tiff, pages, masks, Sidecars.beside(path))
    if is_one_run or is_truncated:
        planes = reader.planes_behind(len(pages) if is_one_run else tiff.series[0].size // pages[0].size)
    else:
        planes = reader.planes()
    series, shaped = stacks.read_series(pages, planes.total), stacks.Shaped.of(pages[0])
    if shaped is None or math.prod(shaped.shape) != planes.total * pages[0].size // pages[0].imagedepth:
        return planes._replace(series=series)
    if not shaped.fits(pages[0]):
        return reader.array(shaped)
    return planes._replace(series=series, array=partial(reader.array, shaped))


def _is_one_run(tiff: tifffile.TiffFile) -> bool:
    """Whether the file is a described stack of plain grey planes that lie end to end, so that one page tells of all.

    In a long stack, reading each page's tags would take longer than reading its pixels.
    """
    if len(tiff.pages) < 2 or not tiff.filehandle.is_file:
        return False
    first = tiff.pages.first
    is_described = first.is_ome or first.imagej_description or first.shaped_description
    if not (is_described and first.is_final and _is_plain_grey(first)):
        return False
    last = tiff.pages[-1].aspage()
    is_in_place = last.dataoffsets[:1] == (first.dataoffsets[0] + (len(tiff.pages) - 1) * first.nbytes,)
    own = _describing_tags(first, _STACK_TAGS)
    return is_in_place and own is not None and own == _describing_tags(last, _STACK_TAGS)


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
        raise RefusedError(CAMERA_RAW)  # its pages are only previews
    return full_size or every[:1], masks


class _Reader:
    def __init__(self, tiff: tifffile.TiffFile, pages: list[Any], masks: dict[int, Any], beside: Sidecars) -> None:
        self._tiff, self._pages, self._masks, self._beside = tiff, pages, masks, beside
        self._starts = [0, *accumulate(page.imagedepth for page in pages)]  # a page may be a volume of planes
        first = tiff.pages.first
        # A microscope's file holds intensities, and a colour map only says how to show them.
        described = imagej.entries(first.imagej_description or "")
        self._measured = stacks.declares_measurements(first) or bool(tiff.flags & {"stk", "lsm"})
        self._intensities = self._measured and described.get("8bitcolor") != "true"
        self._calibration = imagej.calibration(first.imagej_description or "") or beside.calibration(
            first.samplesperpixel
        )
        self._scales = stacks.scales(first, _resolution(first))
        self._resolution = Resolution.of_scales(self._scales) if first.is_ome or "svs" in tiff.flags else None
        self._pyramid = _smaller_levels(tiff, pages[0], beside)

    def planes(self) -> Pages:
        @lru_cache(maxsize=1)
        def volume(number: int) -> tuple[Pixels, Pixels | None]:
            _check_whole(self._pages[number])
            return regions.whole(self._pages[number], self._nodata(self._pages[number]))

        @cache
        def second() -> Picture:
            return self._sample(self._pages[1])

        def plane(index: int) -> Picture:
            number = bisect(self._starts, index) - 1
            page, depth, mask = self._pages[number], index - self._starts[number], self._masks.get(number)
            samples, missing = volume(number)
            if mask is not None:
                _check_whole(mask)
                missing = _hidden(regions.whole(mask, None)[0][:, 0])
            if missing is None and self._is_like_second(page):
                return replace(second(), pixels=samples[0, 0, :, :, 0])
            picture = self._picture(page, samples[:, depth], missing)
            return picture if depth else self._with_notes(picture, page)

        def raster(index: int) -> Raster:
            number = bisect(self._starts, index) - 1
            return self._raster(self._pages[number], index - self._starts[number], self._masks.get(number))

        return Pages(self._starts[-1], plane, raster)

    def _is_like_second(self, page: Any) -> bool:
        """Whether a page is plain grey with the second page's tags. In a long stack, reading those takes most time."""
        if page is self._pages[0] or not _is_plain_grey(page) or self._beside.aux is not None:
            return False
        own = _describing_tags(page)
        return own is not None and own == self._tags_of_second

    @cached_property
    def _tags_of_second(self) -> list[Any] | None:
        return _describing_tags(self._pages[1])

    def planes_behind(self, total: int) -> Pages:
        """Planes that follow the first page's own, and share its tags."""
        page, file = self._pages[0], self._tiff.filehandle
        if page.dataoffsets[0] + total * page.nbytes > file.size:
            raise EOFError("its pixels run past the end of the file")
        is_plain = _is_plain_grey(page) and self._beside.aux is None and _describing_tags(page, _STACK_TAGS) is not None

        @cache
        def sample() -> Picture:
            _check_whole(page)
            return self._sample(page)

        def run(start: int, count: int) -> Pixels:
            sample()
            file.seek(page.dataoffsets[0] + start * page.nbytes)
            return np.asarray(file.read_array(self._tiff.byteorder + page.dtype.char, count * page.size))

        def plane(index: int) -> Picture:
            samples = run(index, 1).reshape(page.shaped)[:, 0]
            picture = replace(sample(), pixels=samples[0, ..., 0]) if is_plain else self._picture(page, samples)
            return picture if index else self._with_notes(picture, page)

        return Pages(total, plane, partial(self._raster, page), flat=partial(run, 0, total) if is_plain else None)

    def array(self, shaped: stacks.Shaped) -> StoredArray:
        """The array that tifffile was given. Its pages may cut across the rows or columns, so it is read whole."""
        first = self._pages[0]
        check_size(shaped.shape[0], math.prod(shaped.shape[1:]), what="the array, which is read whole,")
        for page in self._pages:
            _check(page)
        sample = self._sample(first)
        metadata: dict[str, Any] = {
            "nodata": self._nodata(first),
            "measured": sample.measured,
            "calibration": sample.calibration,
        }
        if shaped.declared is None or shaped.declared.plane == (shaped.row_axis, shaped.row_axis + 1):
            metadata["resolution"] = sample.resolution
        values = cache(lambda: self._tiff.series[0].asarray().reshape(shaped.shape))
        return StoredArray(
            shaped.shape,
            first.dtype,
            lambda index: values()[index],
            shaped.declared,
            metadata,
            shaped.shape,
            is_view=True,
        )

    def _nodata(self, page: Any) -> float | None:
        """The no-data value, if all bands have the same."""
        values = self._nodata_by_band(page)
        return values[0] if are_one_value(values) else None

    def _nodata_by_band(self, page: Any) -> list[float | None]:
        has_alpha = any(kind != tifffile.EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples)
        return self._beside.nodata(max(1, page.samplesperpixel - has_alpha), str(page.tags.valueof(NODATA_TAG, "")))

    def _masked(self, raw: Picture, page: Any, gdal: GdalNotes | None) -> Picture:
        colour = self._beside.missing_colour or (gdal.missing_colour if gdal else None)
        return masked(raw, self._nodata_by_band(page), colour)

    def _sample(self, page: Any, *, is_masked: bool = False) -> Picture:
        """One pixel with the page's metadata."""
        zeros = np.zeros((page.shaped[0], 1, 1, page.shaped[4]), page.dtype)
        return self._picture(page, zeros, np.zeros((1, 1), bool) if is_masked else None)

    def _raster(self, page: Any, depth: int, mask: Any = None) -> Raster:
        for each in (page,) if mask is None else (page, mask):
            _check(each)
            check_size(*regions.block_shape(each), each.samplesperpixel, "a strip, which is decoded whole,")
        orientation, nodata = self._orientation(page), self._nodata(page)
        sample = self._sample(page, is_masked=mask is not None or regions.needs_mask(page, nodata))
        size = exif.upright_size((page.imagelength, page.imagewidth), orientation)
        header = sample.header(*size)

        def region(rows: slice, columns: slice) -> Picture:
            window = exif.as_stored(rows, columns, size, orientation)
            samples, missing = regions.samples(page, depth, *window, nodata)
            if mask is not None:
                missing = _hidden(regions.samples(mask, 0, *window, None)[0])
            raw = self._masked(Picture(_planes(samples), nodata=nodata, missing=missing), page, sample.gdal)
            part = exif.upright(interpreted(raw, page, intensities=self._intensities), orientation)
            return replace(sample, pixels=part.pixels, missing=part.missing)

        return Raster(
            header if depth else self._with_notes(header, page),
            region,
            exif.upright_size(regions.block_shape(page), orientation),
            compressed=page.compression != tifffile.COMPRESSION.NONE,
        )

    def _picture(self, page: Any, samples: Pixels, missing: Pixels | None = None) -> Picture:
        planes, xml = _planes(samples), page.tags.valueof(NOTES_TAG)
        raw = Picture(planes, nodata=self._nodata(page), missing=missing, profile=page.iccprofile)
        raw = self._masked(raw, page, GdalNotes.parse(xml, same_bands=False) if xml else None)
        picture = interpreted(raw, page, intensities=self._intensities)
        same_bands = picture.planes.shape == planes.shape
        gdal = GdalNotes.parse(xml, same_bands=same_bands) if xml else None
        tags = {code: _tag_values(self._tiff, page.tags[code]) for code in TAG_TYPES if code in page.tags}
        geo = self._beside.position(GeoTags(tags) if tags else None)
        has_nodata = picture.nodata is not None or not are_one_value(self._nodata_by_band(page))
        picture = replace(
            picture,
            measured=self._measured or has_nodata or bool(geo or gdal or self._calibration),
            calibration=(self._calibration if same_bands else None) or (gdal or GdalNotes()).calibration(picture.bands),
            resolution=self._resolution or _resolution(page),
            scales=self._scales,
            pyramid=self._pyramid,
            planar=len(samples) > 1,
            gdal=gdal,
            geo=geo,
        )
        return exif.upright(picture, self._orientation(page))

    def _with_notes(self, picture: Picture, page: Any) -> Picture:
        same_pages = len(self._pages) == len(self._tiff.pages)
        same_layout = same_pages and picture.planes.shape == (page.imagelength, page.imagewidth, page.samplesperpixel)
        notes = stacks.read_notes(page, same_layout=same_layout)
        return replace(picture, stack=notes, **(photo_tags.read(page) if page is self._pages[0] else {}))

    def _orientation(self, page: Any) -> Any:
        """A map position refers to the rows and columns as they are stored."""
        is_placed = any(code in page.tags for code in TAG_TYPES) or self._beside.position()
        return None if is_placed else page.tags.valueof(exif.ORIENTATION)


def _is_plain_grey(page: Any) -> bool:
    """Whether a page's samples are its pixels."""
    if page.photometric != tifffile.PHOTOMETRIC.MINISBLACK or page.size != math.prod(page.shaped[2:4]):
        return False
    return page.dtype is not None and page.dtype.kind in "uif" and page.bitspersample == 8 * page.dtype.itemsize


def _describing_tags(page: Any, ignored: tuple[int, ...] = ()) -> list[Any] | None:
    """None if it has any but the plain ones."""
    tags = [tag for tag in page.tags if tag.code not in (*_PLACES, *ignored)]
    return [(tag.code, tag.value) for tag in tags] if all(tag.code in _PLAIN_TAGS for tag in tags) else None


def _resolution(page: Any) -> Resolution | None:
    codes = (exif.X_RESOLUTION, exif.Y_RESOLUTION, exif.RESOLUTION_UNIT)
    return exif.resolution_of({code: page.tags[code].value for code in codes if code in page.tags})


def _smaller_levels(tiff: tifffile.TiffFile, first: Any, beside: Sidecars) -> int:
    """Of the first page's pyramid. A smaller page beside one in strips is only a thumbnail, unless it is a map's."""
    if tiff.flags & _SLIDE_SCANNERS:
        return len(tiff.series[0].levels) - 1
    if first.subifds:
        return len(first.subifds) if first.is_tiled or first.is_ome else 0
    following = (tiff.pages[index].aspage() for index in range(1, len(tiff.pages)))
    smaller = [page for page in takewhile(lambda page: page.is_reduced or page.is_mask, following) if page.is_reduced]
    is_pyramid = first.is_tiled or first.is_geotiff or any(page.is_tiled for page in smaller)
    return len({page.shaped[2:4] for page in smaller}) * is_pyramid or int(beside.has_overviews)


def _hidden(mask: Pixels) -> Pixels:
    """Where any band of a mask's samples is 0."""
    return np.logical_not(mask.all(axis=(0, 3)))


def _check_whole(page: Any) -> None:
    check_size(page.imagelength, page.imagewidth, page.samplesperpixel * page.imagedepth)
    _check(page)


def _check(page: Any) -> None:
    check_size(page.tilelength, page.tilewidth, page.samplesperpixel, "a tile")
    if page.dtype is None or page.dtype.kind not in "buif":
        kind = "complex" if page.dtype is not None else f"{page.bitspersample}-bit"
        raise RefusedError(f"its {kind} samples are not supported")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise RefusedError(f"its compression ({page.compression!r}) is not supported")
    regions.check_segments(page)


def _planes(samples: Pixels) -> Pixels:
    """`samples` is (separate planes, H, W, interleaved samples), and one of the outer two is 1."""
    return np.moveaxis(samples, 0, 2).reshape(*samples.shape[1:3], -1)


def _tag_values(tiff: tifffile.TiffFile, tag: Any) -> Any:
    if TAG_TYPES[tag.code] != "s":
        return tuple(np.ravel(tag.value).tolist())
    # Byte for byte, since the keys point into this text.
    tiff.filehandle.seek(tag.valueoffset)
    return tiff.filehandle.read(tag.count)
