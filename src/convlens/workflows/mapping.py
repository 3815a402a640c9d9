"""Picture in, feature maps out: what `convlens maps` does around `conv`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from convlens.errors import Argument, InputError
from convlens.geometry import Axis
from convlens.images.grey import to_grey
from convlens.images.limits import RefusedError
from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.nodata import fits, stored
from convlens.images.picture import Picture, Pixels, full_scale
from convlens.ops.convolution import conv
from convlens.workflows.sliding import Sliding

Units: TypeAlias = Literal["stored", "scaled"]


def grey_of(picture: Picture, channel: int | None, nodata: float | None, units: Units | None = None) -> Picture:
    """Grey, or one channel, with NaN where pixels are missing, and with the metadata that maps keep.

    Without `units`, signed integers stay as stored: they are heights or differences, and have no white.
    """
    if nodata is not None:
        picture = replace(picture, nodata=nodata)
    as_stored = picture.pixels.dtype.kind == "i" if units is None else units == "stored"
    try:
        grey = to_grey(picture, channel, as_stored=as_stored)
    except RefusedError as error:
        raise InputError(*error.args, *(("; pick one with ", Argument("channel")) if channel is None else ())) from None
    # The end of float64's range, a common marker, is beyond the maps' float32.
    marker = picture.nodata if picture.nodata is None or fits(picture.nodata, grey.dtype) else np.nan
    calibration = _calibration_of_grey(picture, channel, 1 if as_stored else full_scale(picture.pixels.dtype))
    return picture.derived(grey, nodata=marker, calibration=calibration)


def _calibration_of_grey(picture: Picture, channel: int | None, white: float) -> Calibration | None:
    calibration = picture.calibration
    if calibration is None or not calibration.is_linear or channel == picture.bands:
        return None
    if channel is None and len(calibration.lines) > 1:
        return None
    scale, offset = calibration.line(channel or 0)
    return Calibration(((scale * white, offset),), calibration.unit)


def input_of(
    picture: Picture, channels: int, channel: int | None = None, nodata: float | None = None, units: Units | None = None
) -> Picture:
    """What a bank over that many `channels` reads: as `grey_of` for one, and else (H, W, C) on the same scale.

    Three are red, green and blue, laid over white. Grey, or the one `channel`, stands for all three.
    """
    if channels == 1:
        return grey_of(picture, channel, nodata, units)
    if channels == 3 and (picture.bands == 1 or channel is not None):
        grey = grey_of(picture, channel, nodata, units)
        return replace(grey, pixels=np.repeat(grey.planes, 3, axis=2), rgb=True)
    if channels == 3 and picture.bands != 3 and not picture.rgb:
        raise InputError(
            f"has {picture.bands} channels that are not colours, where 3 are needed; pick one with ",
            Argument("channel"),
        )
    if channels != 3 and (picture.bands != channels or channel is not None):
        raise InputError(
            f"gives {1 if channel is not None else picture.bands} of the {channels} channels that the kernels read; "
            "for a network's inner layer use ",
            Argument("model"),
            " and ",
            Argument("layer"),
            ", and if the weights are not (F, C, kh, kw), ",
            Argument("order"),
        )
    alone = ([band, -1] if picture.alpha else [band] for band in range(channels))
    planes = [
        grey_of(replace(picture, pixels=picture.planes[..., each], rgb=False), None, nodata, units) for each in alone
    ]
    return replace(planes[0], pixels=np.dstack([plane.pixels for plane in planes]), rgb=channels == 3)


def header_of(grey: Picture, grid: tuple[Axis, Axis], banks: Sequence[Pixels], *, bare: bool = False) -> Picture:
    """The shape, type and metadata of the maps of `banks`, for a picture with the metadata of `grey`.

    A `bare` array has no place for a no-data value, so it keeps NaN.
    """
    gains = [math.fsum(weights.flat) for bank in banks for weights in bank] if grey.calibration else []
    sample = replace(
        grey.on_grid(*grid),
        pixels=np.empty((0, 0, sum(map(len, banks))), grey.pixels.dtype),
        rgb=False,
        nodata=None if bare else grey.nodata,
        calibration=grey.calibration
        and Calibration.of_bands([grey.calibration.after(gain).line(0) for gain in gains], grey.calibration.unit),
    )
    return sample.header(grid[0].out, grid[1].out)


def in_float32_range(bank: Pixels) -> Pixels:
    """`bank`, if its weights neither overflow nor vanish. Maps are float32, so `conv`'s advice of float64 is no use."""
    limits = np.finfo(np.float32)
    for largest in np.abs(bank).reshape(len(bank), -1).max(axis=1).tolist():
        if largest and not float(limits.tiny) <= largest <= float(limits.max):
            raise ValueError(f"a kernel's largest weight, {largest:g}, is out of float32's range; rescale the weights")
    return bank


def maps_of(bank: Pixels, source: Picture, sliding: Sliding) -> Picture:
    """One channel a kernel, with NaN where outputs are missing. `source` is from `input_of`.

    A one-channel bank reads the grey of a colour `source`, so that banks of both kinds can share one.
    """
    grid = sliding.grid(source.pixels.shape, bank.shape[1:])
    pixels = to_grey(source) if source.rgb and bank.ndim == 3 else source.pixels
    return replace(source.on_grid(*grid), pixels=conv(pixels, bank, **sliding.arguments), rgb=False)


def numbers_of(results: list[Picture], header: Picture) -> Picture:
    """Maps of one size, which are overwritten, as one picture with the metadata and the no-data value of `header`."""
    maps = Picture.joined(results, axis=2).pixels
    return replace(header, pixels=maps if header.nodata is None else stored(maps, maps.dtype, header.nodata))
