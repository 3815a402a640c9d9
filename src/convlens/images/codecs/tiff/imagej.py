"""The lines of `key=value` that describe the pages of a TIFF from ImageJ."""

import math
from dataclasses import replace

from convlens.images.metadata.calibration import Calibration
from convlens.images.picture import Picture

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


def description(text: str, picture: Picture) -> bytes:
    """`text` with the calibration and the origin of `picture`."""
    given = entries(text)
    for key in ("min", "max"):  # the display range belongs to the old pixels
        given.pop(key, None)
    if picture.calibration:
        given["c1"], given["c0"] = (repr(float(number)) for number in picture.calibration.line(0))
    for key, corner, stride in zip(("yorigin", "xorigin"), picture.corner, picture.strides, strict=True):
        # Under `inverty` an origin of 0 means the bottom row, wherever that is.
        if key in given or (corner and not (key == "yorigin" and given.get("inverty") == "true")):
            given[key] = repr((float(given.get(key, 0)) - corner) / stride)
    return "".join(f"{key}={value}\n" for key, value in given.items()).encode()
