"""The lines of `key=value` that describe the pages of a TIFF from ImageJ."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from convlens.images.metadata.calibration import Calibration
from convlens.images.metadata.scales import Channel, Scales, Step
from convlens.images.picture import Picture, Resolution

_STACK_KEYS = {"T": "frames", "Z": "slices", "C": "channels"}
_STRAIGHT_LINE, _NO_FUNCTION = "0", "20"


def entries(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.splitlines())
    return {key: value for key, equals, value in pairs if equals}


def stack_axes(text: str, total: int) -> dict[str, int]:
    """The letter and size of each axis along which `total` pages follow each other."""
    given = entries(text)
    order = given.get("order", "czt").upper().removeprefix("XY")[::-1]  # of the fastest axis last
    if sorted(order) != sorted(_STACK_KEYS):
        return {}
    sizes = {letter: int(size) for letter in order if (size := given.get(_STACK_KEYS[letter], "")).isdecimal()}
    return {letter: size for letter, size in sizes.items() if size > 1} if math.prod(sizes.values()) == total else {}


def calibration(text: str) -> Calibration | None:
    given = entries(text)
    if (function := given.get("cf", _NO_FUNCTION).strip()) == _NO_FUNCTION:
        return None
    found = Calibration(unit=given.get("vunit"), of_imagej=True)
    if function != _STRAIGHT_LINE or given.get("zeroclip", "").lower() == "true":
        return replace(found, is_linear=False)
    return replace(found, lines=((float(given.get("c1", 1)), float(given.get("c0", 0))),))


def scales(text: str, resolution: Resolution | None, tables: Sequence[Any]) -> Scales:
    """The resolution is in pixels to the description's unit, and the origins are in pixels."""
    given, steps = entries(text), {}
    sizes = {"x": 1 / resolution.x, "y": 1 / resolution.y} if resolution and "unit" in given else {}
    with suppress(ValueError):
        sizes |= {"z": abs(float(given.get("spacing", 1)))} if "unit" in given or "spacing" in given else {}
        for letter, size in sizes.items():
            unit = given.get(f"{letter}unit", given.get("unit"))
            steps[letter] = Step.spelled(size or 1, unit, -float(given.get(f"{letter}origin", 0)) * size + 0.0)
        if interval := float(given.get("finterval", 0)):
            steps["t"] = Step.spelled(interval, given.get("tunit", "sec"))
    return Scales(steps, tuple(Channel(colour=bytes(table[:, -1]).hex().upper()) for table in tables))


def description(text: str, picture: Picture, total: int) -> bytes:
    """`text` with the calibration and the origin of `picture`, for `total` pages."""
    given = entries(text)
    if picture.z_size is not None:
        _describe_depth(given, picture, total)
    for key in ("min", "max"):  # the display range belongs to the old pixels
        given.pop(key, None)
    if picture.calibration:
        given["c1"], given["c0"] = (repr(float(number)) for number in picture.calibration.line(0))
    for key, corner, stride in zip(("yorigin", "xorigin"), picture.corner, picture.strides, strict=True):
        # Under `inverty` an origin of 0 means the bottom row, wherever that is.
        if key in given or (corner and not (key == "yorigin" and given.get("inverty") == "true")):
            given[key] = repr((float(given.get(key, 0)) - corner) / stride)
    return "".join(f"{key}={value}\n" for key, value in given.items()).encode()


def _describe_depth(given: dict[str, str], picture: Picture, total: int) -> None:
    sizes = {key: int(given[key]) for key in ("slices", "frames", "channels") if given.get(key, "").isdecimal()}
    if math.prod(sizes.values()) != total:
        for key, size in sizes.items():  # a user may have called another axis z
            if math.prod(sizes.values()) // size * (picture.z_size or 1) == total:
                given[key] = str(picture.z_size)
                break
    given["images"] = str(total)
    if picture.z_stride > 1:
        given["spacing"] = repr(float(given.get("spacing", 1)) * picture.z_stride)
    if "zorigin" in given or picture.z_corner:
        given["zorigin"] = repr((float(given.get("zorigin", 0)) - picture.z_corner) / picture.z_stride)
