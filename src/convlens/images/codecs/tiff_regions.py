"""A rectangle of a TIFF page, from the tiles or strips that it touches."""

from copy import copy
from itertools import product
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from convlens.geometry import ceil_div
from convlens.images.picture import Pixels


def decodable(page: Any) -> Any:
    if page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.SEPARATE:
        # Each plane is a grey JPEG, which tifffile would otherwise ask libjpeg to read as colour.
        page = copy(page)
        page.photometric = PHOTOMETRIC.MINISBLACK
    return page


def grain(page: Any) -> tuple[int, int]:
    """The rows and columns that can only be decoded together."""
    if page.is_final:
        return 1, 1
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)


def samples(page: Any, depth: int, rows: slice, columns: slice) -> Pixels:
    """(separate planes, rows, columns, interleaved samples) of the plane `depth` of a page."""
    if page.is_final:
        return _mapped(page, depth, rows, columns)
    page, (height, width), thickness = decodable(page), grain(page), max(page.tiledepth, 1)
    counts = (page.shaped[0], *map(ceil_div, page.shaped[1:4], (thickness, height, width)))
    region = np.empty((counts[0], rows.stop - rows.start, columns.stop - columns.start, page.shaped[4]), page.dtype)
    for plane, down, across in product(range(counts[0]), _touched(rows, height), _touched(columns, width)):
        segment = _decoded(page, int(np.ravel_multi_index((plane, depth // thickness, down, across), counts)))
        from_rows, to_rows = _shared(rows, down * height, height)
        from_columns, to_columns = _shared(columns, across * width, width)
        # A sparse file leaves out the tiles that hold no data.
        part = page.nodata if segment is None else segment[depth % thickness, from_rows, from_columns]
        region[plane, to_rows, to_columns] = part
    return region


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
    return page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]


def _touched(wanted: slice, size: int) -> range:
    return range(wanted.start // size, ceil_div(wanted.stop, size))


def _shared(wanted: slice, start: int, size: int) -> tuple[slice, slice]:
    """Where a segment and the wanted stretch overlap, counted from the start of each."""
    first, last = max(wanted.start, start), min(wanted.stop, start + size)
    return slice(first - start, last - start), slice(first - wanted.start, last - wanted.start)
