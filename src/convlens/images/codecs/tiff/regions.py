"""The samples of a TIFF page: all of them, or a rectangle from the tiles or strips that it touches."""

import math
from copy import copy
from itertools import product
from typing import Any

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from convlens.geometry import ceil_div
from convlens.images.metadata.nodata import fits
from convlens.images.picture import Pixels


def _decodable(page: Any) -> Any:
    if page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.SEPARATE:
        # Each plane is a grey JPEG, which tifffile would otherwise ask libjpeg to read as colour.
        page = copy(page)
        page.photometric = PHOTOMETRIC.MINISBLACK
    return page


def block_shape(page: Any) -> tuple[int, int]:
    """The rows and columns that can only be decoded together."""
    if _is_mappable(page):
        return 1, 1
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)


def check_segments(page: Any) -> None:
    """tifffile and some decompressors would fill in for pixels that are lost."""
    offsets, counts = np.array(page.dataoffsets, float), np.array(page.databytecounts, float)
    if min(len(offsets), len(counts)) < math.prod(page.chunked):
        raise EOFError("it lists too few tiles or strips")
    offsets, counts = offsets[: len(counts)], counts[: len(offsets)]
    if page.compression == COMPRESSION.NONE and not page.is_tiled and not page.is_subsampled:
        # Writers overstate the last strip's length. What counts is that its rows are there.
        bits = np.mean(page.bitspersample) * page.shaped[4] * page.imagewidth
        tops = np.resize(np.arange(0, page.imagelength, page.rowsperstrip), len(counts))
        needed = np.minimum(page.imagelength - tops, page.rowsperstrip) * math.ceil(bits / 8)
        if len(counts) > 1 and ((counts > 0) & (counts < needed)).any():
            raise EOFError("a strip is shorter than its rows")
        counts = np.where(counts > 0, needed, 0)
    if (offsets + counts)[counts > 0].max(initial=0) > page.parent.filehandle.size:
        raise EOFError("its pixels run past the end of the file")


def needs_mask(page: Any, nodata: float | None) -> bool:
    """Whether LERC may hide pixels for which the page has no value."""
    return bool(page.compression == COMPRESSION.LERC and _marker(page, nodata) is None)


def whole(page: Any, nodata: float | None) -> tuple[Pixels, Pixels | None]:
    """(separate planes, depth, rows, columns, interleaved samples), and a mask if `needs_mask` and any is hidden."""
    if page.compression != COMPRESSION.LERC and all(page.databytecounts) and all(page.dataoffsets):
        return np.asarray(_decodable(page).asarray(squeeze=False)), None
    everything = slice(0, page.imagelength), slice(0, page.imagewidth)
    planes, masks = zip(*(samples(page, depth, *everything, nodata) for depth in range(page.imagedepth)), strict=True)
    missing = np.any(masks, axis=0) if needs_mask(page, nodata) else None
    return np.stack(planes, axis=1), missing if missing is not None and missing.any() else None


def samples(page: Any, depth: int, rows: slice, columns: slice, nodata: float | None) -> tuple[Pixels, Pixels | None]:
    """(separate planes, rows, columns, interleaved samples) of the plane `depth`, and a mask if `needs_mask`."""
    if _is_mappable(page):
        return _mapped(page, depth, rows, columns), None
    page, (height, width), thickness = _decodable(page), block_shape(page), max(page.tiledepth, 1)
    counts = (page.shaped[0], *map(ceil_div, page.shaped[1:4], (thickness, height, width)))
    region = np.empty((counts[0], rows.stop - rows.start, columns.stop - columns.start, page.shaped[4]), page.dtype)
    missing = np.zeros(region.shape[1:3], bool) if needs_mask(page, nodata) else None
    for plane, down, across in product(range(counts[0]), _touched(rows, height), _touched(columns, width)):
        segment = _decoded(page, int(np.ravel_multi_index((plane, depth // thickness, down, across), counts)))
        from_rows, to_rows = _shared(rows, down * height, height)
        from_columns, to_columns = _shared(columns, across * width, width)
        if segment is None:  # GDAL leaves out a tile of no-data pixels, or of zeros where it has no such value
            region[plane, to_rows, to_columns] = nodata if nodata is not None and fits(nodata, page.dtype) else 0
            continue
        part = segment[depth % thickness, from_rows, from_columns]
        if isinstance(part, np.ma.MaskedArray):
            if missing is not None:
                missing[to_rows, to_columns] |= np.ma.getmaskarray(part).any(axis=2)
            part = part.filled(_marker(page, nodata) or 0)
        region[plane, to_rows, to_columns] = part
    return region, missing


def _is_mappable(page: Any) -> bool:
    return bool(page.is_final and page.parent.filehandle.is_file)


def _marker(page: Any, nodata: float | None) -> float | None:
    if nodata is not None and fits(nodata, page.dtype):
        return nodata
    return math.nan if page.dtype.kind == "f" else None


def _mapped(page: Any, depth: int, rows: slice, columns: slice) -> Pixels:
    """The map lasts for one read, or its pages would add up in the process's memory."""
    # A depth beyond the page's own is in a stack whose planes follow its only page.
    behind, depth = divmod(depth, page.imagedepth)
    offset = page.dataoffsets[0] + behind * page.nbytes
    stored = page.parent.filehandle.memmap_array(page.parent.byteorder + page.dtype.char, page.shaped, offset)
    return np.array(stored[:, depth, rows, columns], page.dtype)


def _decoded(page: Any, index: int) -> Any:
    file, data = page.parent.filehandle, None
    if page.dataoffsets[index] and page.databytecounts[index]:
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index])
    segment = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
    if data is None or page.compression != COMPRESSION.LERC:
        return segment
    # tifffile drops LERC's mask of valid pixels, and takes bands with a mask each for interleaved samples.
    values, valid = imagecodecs.lerc_decode(data, masks=True)
    if valid is None or valid.all():
        return segment
    if valid.size > math.prod(segment.shape[1:3]):
        segment = np.moveaxis(values.reshape(-1, *segment.shape[1:3]), 0, 2)[np.newaxis]
    valid = np.moveaxis(valid.reshape(-1, *segment.shape[1:3]), 0, 2)
    return np.ma.masked_array(segment, np.broadcast_to(~valid, segment.shape))


def _touched(wanted: slice, size: int) -> range:
    return range(wanted.start // size, ceil_div(wanted.stop, size))


def _shared(wanted: slice, start: int, size: int) -> tuple[slice, slice]:
    """Where a segment and the wanted stretch overlap, counted from the start of each."""
    first, last = max(wanted.start, start), min(wanted.stop, start + size)
    return slice(first - start, last - start), slice(first - wanted.start, last - wanted.start)
