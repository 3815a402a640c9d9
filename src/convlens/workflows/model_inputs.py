"""From a file or an array to the pixels that a model gets."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convlens.errors import Argument, InputError, about
from convlens.images.formats import PNG
from convlens.images.in_memory import pages_in_memory
from convlens.images.metadata.axes import AxesRequest
from convlens.images.picture import Picture, Pixels
from convlens.images.reading import chosen_page, open_pages
from convlens.unicode import plain_signs
from convlens.workflows import options
from convlens.workflows.mapping import input_of

MEAN, STD = Argument("mean"), Argument("std")
_IMAGENET = {MEAN: (0.485, 0.456, 0.406), STD: (0.229, 0.224, 0.225)}


class ModelInput(NamedTuple):
    picture: Picture
    path: Path | None
    channel: int | None
    nodata: float | None

    @classmethod
    def read(cls, image: Any, page: Any, channel: Any, nodata: Any, axes: str | None, channels: int) -> ModelInput:
        """`channels` is what the model reads, which settles an array's last axis where that matches."""
        page, channel = options.whole_number("page", page), options.whole_number("channel", channel)
        nodata, request = options.number("nodata", nodata), AxesRequest(axes, channels, page=page)
        if isinstance(image, str | os.PathLike):
            with open_pages(image, request) as pages:
                index, channel = chosen_page(image, pages, page, channel)
                return cls(pages.read(index), Path(image), channel, nodata)
        pages = pages_in_memory(image, request, None if channels in (1, 3) else False, PNG)
        index, channel = chosen_page("image", pages, page, channel)
        picture = pages.read(index)
        if picture.pixels.dtype == np.int64:  # as from a list of whole numbers, which would all scale to black
            raise ValueError("image: int64 has no white; pass uint8, uint16, or floats from 0 to 1")
        return cls(picture, None, channel, nodata)

    def planes(self, height: int, width: int, channels: int) -> Pixels:
        """The whole picture as (height, width, channels), with white at 1."""
        with about(self.path or "image"):
            if channels not in (1, 3) and (channels != self.picture.bands or self.channel is not None):
                raise ValueError(f"does not give the {channels} channels that the model reads")
            planes = input_of(self.picture, channels, self.channel, self.nodata, "scaled").planes
            if not np.isfinite(planes).all():  # a ReLU or a pooling may turn NaN into a number that looks sound
                raise ValueError("has missing or infinite pixels, which a model cannot take; fill them first")
        if planes.shape[:2] == (height, width):
            return planes
        from convlens.images.resampling import resized

        return resized(planes, height, width)


def standardised(planes: Pixels, mean: Any, std: Any) -> Pixels:
    means = _per_channel(MEAN, 0 if mean is None else mean, planes.shape[2])
    deviations = _per_channel(STD, 1 if std is None else std, planes.shape[2])
    if min(deviations) <= 0:
        raise InputError(STD, f" must be over 0, not {std!r}")
    if max(means) > 1 >= planes.max():
        raise InputError(MEAN, " is for pixels from 0 to 1; divide it and ", STD, " by 255")
    pixels: Pixels = (planes - np.array(means, np.float32)) / np.array(deviations, np.float32)
    return pixels


def _per_channel(argument: Argument, value: Any, channels: int) -> tuple[float, ...]:
    try:
        if not isinstance(value, str):
            numbers = tuple(map(float, np.ravel(value)))
        elif options.normalised(value) == "imagenet":
            numbers = _IMAGENET[argument]
        else:
            numbers = tuple(map(float, plain_signs(value).strip("[]() ").replace(",", " ").split()))
    except (ValueError, TypeError):
        numbers = ()
    if len(numbers) not in (1, channels) or not all(map(math.isfinite, numbers)):
        more = {1: ", as the model reads one channel", 3: ", R,G,B or imagenet"}.get(channels, f" or {channels}")
        raise InputError(argument, f" must be one number{more}, not {value!r}")
    return numbers
