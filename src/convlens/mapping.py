"""Picture in, feature maps out: what `convlens maps` does around `conv`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from convlens.geometry import Axis
from convlens.images.grey import to_grey
from convlens.images.limits import RefusedError
from convlens.images.nodata import fits, stored
from convlens.images.picture import Picture, Pixels
from convlens.ops import conv
from convlens.sliding import Sliding


def grey_of(picture: Picture, channel: int | None, nodata: float | None) -> Picture:
    """Grey, or one channel, with NaN where pixels are missing, and with the facts that maps keep."""
    if nodata is not None:
        picture = replace(picture, nodata=nodata)
    try:
        grey = to_grey(picture, channel, nans=True)
    except RefusedError as error:
        raise ValueError(f"{error}; pick one with --channel") from None
    # The end of float64's range, a common marker, is beyond the maps' float32.
    marker = picture.nodata if picture.nodata is None or fits(picture.nodata, grey.dtype) else np.nan
    return Picture(grey, nodata=marker, resolution=picture.resolution, geo=picture.geo)


def outline_of(grey: Picture, grid: tuple[Axis, Axis], count: int) -> Picture:
    """All that `count` maps on that grid hold but their values, for a picture with the facts of `grey`."""
    sample = replace(grey.on_grid(*grid), pixels=np.empty((0, 0, count), grey.pixels.dtype))
    return sample.outline(grid[0].out, grid[1].out)


def maps_of(bank: Pixels, grey: Picture, sliding: Sliding) -> Picture:
    """One channel a kernel, with NaN where outputs are missing."""
    grid = sliding.grid(grey.pixels.shape, bank.shape[1:])
    return replace(grey.on_grid(*grid), pixels=conv(grey.pixels, bank, **sliding.arguments))


def numbers_of(results: list[Picture]) -> Picture:
    """Maps of one size, which are overwritten, as one picture with its no-data value in place of NaN."""
    maps = Picture.joined(results, axis=2)
    return maps if maps.nodata is None else replace(maps, pixels=stored(maps.pixels, maps.pixels.dtype, maps.nodata))
