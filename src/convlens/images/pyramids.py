"""The smaller copies of a page that a slide or map viewer shows when it is zoomed out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from convlens.geometry import Axis, ceil_div
from convlens.images.metadata.nodata import stored, with_nans
from convlens.images.picture import Picture, Pixels, Place, rounded

_SMALLEST_SIDE = 256  # a level that fits one of a viewer's tiles is the last
_MOST_THREADS = 8
_MEAN = np.full((2, 2), 0.25)


def headers(page: Picture) -> list[Picture]:
    """Of the levels after `page`, each half the size of the one before, and no fewer than its input had."""
    levels = [page]
    while (side := max(levels[-1].pixels.shape[:2])) > _SMALLEST_SIDE or (
        len(levels) <= max(page.pyramid, 1) and side > 1
    ):
        height, width = levels[-1].pixels.shape[:2]
        grid = (Axis(size, 2, 2, after=size % 2) for size in (height, width))
        levels.append(levels[-1].on_grid(*grid).header(ceil_div(height, 2), ceil_div(width, 2)))
    return levels[1:]


def halved(piece: Picture) -> Picture:
    """The mean of each 2 x 2 pixels, less those that are missing, and weighted by alpha."""
    planes, dtype = piece.planes, piece.pixels.dtype
    is_opaque = not piece.alpha or planes[..., -1].min() == planes[..., -1].max() != 0
    if is_opaque and piece.nodata is None and piece.missing is None:
        result, missing = _mean(planes, dtype), None
    else:
        values = np.array(with_nans(planes, piece.nodata, piece.missing), np.result_type(dtype, np.float32))
        if piece.alpha:
            values[..., -1] = planes[..., -1]  # it has no missing value
            weights = np.where(np.isnan(values[..., :-1]), np.nan, values[..., -1:])
            values[..., :-1] *= weights
        means = _mean(values, values.dtype)
        if piece.alpha:
            totals = _mean(weights, weights.dtype)  # of the same pixels as each colour's own mean
            means[..., :-1] /= np.where(totals > 0, totals, 1)
        missing = None if piece.missing is None else np.asarray(np.isnan(means).any(axis=2))
        if piece.nodata is None and dtype.kind != "f":
            np.nan_to_num(means, copy=False)  # the mask alone marks them
        alpha = rounded(means[..., piece.bands :].copy(), dtype)
        result = stored(means, dtype, piece.nodata)
        result[..., piece.bands :] = alpha
    return replace(piece, pixels=result if piece.pixels.ndim == 3 else result[..., 0], missing=missing)


def _mean(planes: Pixels, dtype: np.dtype[np.generic]) -> Pixels:
    from convlens.ops.convolution import filter2d

    padding = tuple((0, size % 2) for size in planes.shape[:2])
    has_gaps = planes.dtype.kind == "f" and np.isnan(planes.min())
    nan = "interpolate" if has_gaps else "propagate"
    return filter2d(planes, _MEAN, strides=2, padding=padding, border="edge", dtype=dtype, nan=nan, channel_axis=-1)


def fill(
    pages: Sequence[Sequence[Picture]],
    tiles: Sequence[tuple[int, int]],
    read: Callable[[int, int, slice, slice], Picture],
    write: Callable[[int, int, Place, Picture], object],
) -> None:
    """Make each level from the one before, a tile at a time. `pages` has the headers of each page's levels.

    `read` and `write` take a page and a level first, and are called from several threads.
    """
    from convlens.cpu import dispatch

    def make_row(page: int, level: int, top: int) -> None:
        (height, width), (down, across) = pages[page][level - 1].pixels.shape[:2], tiles[page]
        for left in range(0, ceil_div(width, 2), across):
            rows, columns = (
                slice(2 * top, min(2 * (top + down), height)),
                slice(2 * left, min(2 * (left + across), width)),
            )
            with dispatch.alone():  # the other rows already fill the cores
                write(page, level, Place(top, left), halved(read(page, level - 1, rows, columns)))

    with ThreadPoolExecutor(min(dispatch.threads(), _MOST_THREADS)) as pool:
        for level in range(1, max(map(len, pages))):
            rows = [
                (page, level, top)
                for page, levels in enumerate(pages)
                if level < len(levels)
                for top in range(0, len(levels[level].pixels), tiles[page][0])
            ]
            list(pool.map(make_row, *zip(*rows, strict=True)))
