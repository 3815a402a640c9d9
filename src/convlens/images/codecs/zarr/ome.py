"""The attributes of an OME-Zarr image: those of any version are read, and those of 0.5 are made."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from convlens.images.limits import RefusedError
from convlens.images.metadata.axes import Axes
from convlens.images.metadata.scales import Channel, Scales, Step
from convlens.images.picture import Picture, Pixels

VERSION = "0.5"
_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}  # in the order that OME demands
_RGB = (Channel("red", "FF0000"), Channel("green", "00FF00"), Channel("blue", "0000FF"))
_COLOURS = ("00FF00", "FF00FF", "0000FF", "FF0000", "00FFFF", "FFFF00")  # for channels that have none


def scales_of(image: dict[str, Any], level: int, letters: str, omero: Any) -> Scales:
    """`image` is one of a group's `multiscales`. What is malformed counts as not given, since the pixels are sound."""
    steps, channels = {}, []
    with suppress(KeyError, ValueError, TypeError):
        sizes, origins = np.ones(len(letters)), np.zeros(len(letters))
        for owner in (image["datasets"][level], image):
            for each in owner.get("coordinateTransformations") or ():
                sizes, origins = (
                    sizes * each.get("scale", 1),
                    origins * each.get("scale", 1) + each.get("translation", 0),
                )
        for letter, axis, size, origin in zip(letters, image["axes"], sizes.tolist(), origins.tolist(), strict=True):
            steps[letter] = Step(size, axis.get("unit") if isinstance(axis, dict) else None, origin)
    with suppress(KeyError, TypeError, AttributeError):
        for each in omero["channels"]:
            colour = re.fullmatch("#?([0-9A-F]{6})", str(each.get("color")).upper())
            label = "".join(filter(str.isprintable, str(each.get("label") or "")))  # as XML needs it
            channels.append(Channel(label or None, colour[1] if colour else None))
    return Scales(steps, tuple(channels), image.get("name"))


def images_of(axes: Axes) -> list[Axes]:
    """One array for each series, with its axes in OME's order and its pages under the same numbers."""
    series, letters = axes.as_microscope()
    if "s" in letters.values():
        letters = {axis: letter for axis, letter in letters.items() if letter not in "cs" or axes.shape[axis] > 1}
        letters = {axis: letter.replace("s", "c") for axis, letter in letters.items()}
        if len(set(letters.values())) < len(letters):
            raise RefusedError("OME-Zarr cannot hold both channels and colours")
    order = sorted(letters, key=lambda axis: list(_TYPES).index(letters[axis]))
    stack = [axes.stack.index(axis) for axis in order if axis in axes.stack]
    others = [place for place in range(len(axes.stack)) if place not in stack]
    numbers = np.reshape(axes.page_numbers, axes.stack_shape).transpose(others + stack).reshape(series, -1)
    own, shape = "".join(map(letters.__getitem__, order)), tuple(axes.shape[axis] for axis in order)
    channels = tuple(order.index(axis) for axis in axes.channels if axis in order)
    return [Axes(own, shape, tuple(own), channels, tuple(pages)) for pages in numbers.tolist()]


def attributes_of(first: Picture, axes: Axes, levels: int, ranges: Sequence[tuple[float, float]]) -> dict[str, Any]:
    """`ranges` are the values between which a viewer first shows each channel."""
    steps = {letter: first.step(letter) for letter in axes.letters}
    datasets = []
    for level in range(levels):
        moved = [step.moved(2**level if letter in "yx" else 1) for letter, step in steps.items()]
        scale = {"type": "scale", "scale": [float(step.size) for step in moved]}
        translation = {"type": "translation", "translation": [float(step.origin) for step in moved]}
        datasets.append({"path": str(level), "coordinateTransformations": [scale, translation]})
    described = [
        {"name": letter, "type": _TYPES[letter]} | ({"unit": step.unit} if step.unit else {})
        for letter, step in steps.items()
    ]
    image = {
        "name": (first.scales and first.scales.name) or "image",
        "axes": described,
        "datasets": datasets,
        "type": "mean",
    }
    return {"version": VERSION, "multiscales": [image], "omero": {"channels": _channels(first, ranges)}}


def _channels(first: Picture, ranges: Sequence[tuple[float, float]]) -> list[dict[str, Any]]:
    given, dtype = first.scales.channels if first.scales else (), first.pixels.dtype
    if len(given) != len(ranges):
        given = _RGB if first.rgb else ()
    channels = []
    for index, (start, end) in enumerate(ranges):
        name, colour = given[index] if index < len(given) else Channel()
        is_alpha = first.alpha and index == len(ranges) - 1
        least, most = (start, end) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if first.rgb and dtype == np.uint8:
            start, end = least, most
        channels.append(
            {
                "label": name or ("alpha" if is_alpha else f"channel {index}"),
                "color": colour or (_COLOURS[index % len(_COLOURS)] if len(ranges) > 1 else "FFFFFF"),
                "active": not is_alpha,
                "window": {"min": least, "max": most, "start": start, "end": end},
            }
        )
    return channels


def range_of(values: Pixels) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    start, end = (float(known.min()), float(known.max())) if known.size else (0, 1)
    return start, max(end, math.nextafter(start, math.inf))
