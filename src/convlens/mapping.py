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


def input_of(picture: Picture, channels: int, channel: int | None = None, nodata: float | None = None) -> Picture:
    """What a bank over that many `channels` reads: as `grey_of` for one, and else (H, W, C) on the same scale.

    Three are red, green and blue, laid over white. Grey, or the one `channel`, stands for all three.
    """
    if channels == 1:
        return grey_of(picture, channel, nodata)
    if channels == 3 and (picture.bands == 1 or channel is not None):
        grey = grey_of(picture, channel, nodata)
        return replace(grey, pixels=np.repeat(grey.planes, 3, axis=2), rgb=True)
    if channels == 3 and picture.bands != 3 and not picture.rgb:
        raise ValueError(
            f"has {picture.bands} channels that are not colours, where 3 are needed; pick one with --channel"
        )
    if channels != 3 and (picture.bands != channels or channel is not None):
        raise ValueError(
            f"gives {1 if channel is not None else picture.bands} of the {channels} channels that the kernels read; "
            "for a network's inner layer use --model and --layer, and if the weights are not (F, C, kh, kw), --order"
        )
    alone = ([band, -1] if picture.alpha else [band] for band in range(channels))
    planes = [grey_of(replace(picture, pixels=picture.planes[..., each], rgb=False), None, nodata) for each in alone]
    return replace(planes[0], pixels=np.dstack([plane.pixels for plane in planes]), rgb=channels == 3)


def outline_of(grey: Picture, grid: tuple[Axis, Axis], count: int) -> Picture:
    """All that `count` maps on that grid hold but their values, for a picture with the facts of `grey`."""
    sample = replace(grey.on_grid(*grid), pixels=np.empty((0, 0, count), grey.pixels.dtype), rgb=False)
    return sample.outline(grid[0].out, grid[1].out)


def maps_of(bank: Pixels, source: Picture, sliding: Sliding) -> Picture:
    """One channel a kernel, with NaN where outputs are missing. `source` is from `input_of`.

    A one-channel bank reads the grey of a colour `source`, so that banks of both kinds can share one.
    """
    grid = sliding.grid(source.pixels.shape, bank.shape[1:])
    pixels = to_grey(source) if source.rgb and bank.ndim == 3 else source.pixels
    return replace(source.on_grid(*grid), pixels=conv(pixels, bank, **sliding.arguments), rgb=False)


def numbers_of(results: list[Picture]) -> Picture:
    """Maps of one size, which are overwritten, as one picture with its no-data value in place of NaN."""
    maps = Picture.joined(results, axis=2)
    return maps if maps.nodata is None else replace(maps, pixels=stored(maps.pixels, maps.pixels.dtype, maps.nodata))
