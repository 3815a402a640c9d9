"""How each public call's arrays map onto one problem: a batch of images, and groups of filters."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from convlens.geometry import Axis, ends_in_channels
from convlens.ops import arguments
from convlens.ops.axis_names import letters_of
from convlens.plan.problem import DType

Shape = tuple[int, ...]
Form: TypeAlias = tuple[Shape, Shape, DType]  # an array's shape, strides and type
_WITH_CHANNELS = ("cyx", "ycx", "yxc")


class Arrangement(NamedTuple):
    image_axes: str  # a letter an axis: n for images, y, x, and c for channels
    result_axes: str
    weights_axes: str  # y, x, c, and f for filters
    shared: bool = False  # one kernel for each channel on its own

    @property
    def spatial(self) -> slice | None:
        """Where TensorFlow's four-element lists hold the rows and columns."""
        return slice(self.image_axes.index("y"), self.image_axes.index("x") + 1) if "n" in self.image_axes else None

    def transposed(self) -> Arrangement:
        swap = str.maketrans("xy", "yx")
        image, result, weights = (axes.translate(swap) for axes in self[:3])
        return Arrangement(image, result, weights, self.shared)


@functools.cache
def reordering(source: str, target: str) -> Callable[[Shape], Shape]:
    """From a number for each axis of `source`, and then one for any other, to one for each axis of `target`."""
    return operator.itemgetter(*map(source.find, target))


def sizes(shape: Shape, axes: str, missing: int = 1) -> dict[str, int]:
    return dict.fromkeys("nyxcf", missing) | dict(zip(axes, shape, strict=True))


def image_axes(image: Shape, channel_axis: Any) -> str:
    if len(image) not in (2, 3):
        hint = "conv2d takes batches, and filternd any axes" if len(image) > 3 else "for one row, pass [row]"
        raise ValueError(f"image must be (H, W) or (H, W, C), not of shape {image}; {hint}")
    if channel_axis == "auto":
        if len(image) == 3 and not ends_in_channels(image):
            raise ValueError(
                f"image of shape {image} may be a stack of planes; pass channel_axis=0 for planes along its first "
                "axis, or channel_axis=-1 if its last axis holds channels"
            )
        return "yxc"[: len(image)]
    if isinstance(channel_axis, bool) or not isinstance(channel_axis, numbers.Integral):
        if channel_axis is None and len(image) == 2:
            return "yx"
        raise TypeError(f"channel_axis must be the number of an axis, not {channel_axis!r}")
    if not -3 <= int(channel_axis) < 3:
        raise ValueError(f"channel_axis must be from -3 to 2, not {channel_axis}")
    return "yx" if len(image) == 2 else _WITH_CHANNELS[int(channel_axis)]


def named_channel_axis(image: Any) -> int | str:
    """The axis that is neither y nor x, if `image` names its three axes as an xarray does."""
    names = getattr(image, "dims", None)
    letters = letters_of(names) if isinstance(names, tuple) and len(names) == 3 else ""
    if letters.count("y") == letters.count("x") == 1:
        return next(axis for axis, letter in enumerate(letters) if letter not in "yx")
    return "auto"


def conv(image: Shape, bank: Shape, channel_axis: Any) -> Arrangement:
    axes = image_axes(image, channel_axis)
    if axes == "yx":
        if not 1 <= len(bank) <= 3:
            raise ValueError(f"for an (H, W) image, bank must be (kh, kw) or (F, kh, kw), not of shape {bank}")
        return Arrangement(axes, "yxc", "fyx"[-len(bank) :])
    channels = image[axes.index("c")]
    if len(bank) != 4:
        raise ValueError(
            f"image of shape {image} has {channels} channels, so bank must be (F, kh, kw, {channels}), not of shape "
            f"{bank}; use a grey image, or filter2d to filter each channel on its own"
        )
    if bank[3] != channels:
        raise ValueError(
            f"image of shape {image} has {channels} channels, but bank of shape {bank} has {bank[3]}; "
            f"bank must be (F, kh, kw, {channels}), and channel_axis says where the image's channels are"
        )
    return Arrangement(axes, axes, "fyxc")


_SHARED = {
    (axes, len(kernel)): Arrangement(axes, axes, kernel, shared=True)
    for axes in ("yx", *_WITH_CHANNELS)
    for kernel in ("x", "yx")
}


def filter2d(image: Shape, kernel: Shape, channel_axis: Any) -> Arrangement:
    axes = image_axes(image, channel_axis)
    if not 1 <= len(kernel) <= 2:
        raise ValueError(
            f"kernel must be (kh, kw), not of shape {kernel}; use conv for a bank, or filternd for a volume"
        )
    return _SHARED[axes, len(kernel)]


def filternd(array: Shape, kernel: Shape, axes: Any, name: str) -> Shape:
    """The array's axis for each of the kernel's."""
    check_not_empty((name, "kernel"), array, kernel)
    if axes is None:
        if not 1 <= len(kernel) <= len(array):
            raise ValueError(
                f"kernel of shape {kernel} has {len(kernel)} axes, but {name} of shape {array} has {len(array)}; "
                "a kernel needs one axis for each that it slides along"
            )
        return tuple(range(len(array) - len(kernel), len(array)))
    given = axes if isinstance(axes, tuple) else (axes,)
    for axis in given:
        if isinstance(axis, bool) or not isinstance(axis, numbers.Integral):
            raise TypeError(f"axes takes the numbers of axes, or names for an xarray, not {axis!r}")
        if not -len(array) <= int(axis) < len(array):
            raise ValueError(f"axes={axes!r} names axis {axis}, which {name} of shape {array} does not have")
    own = tuple([int(axis) % len(array) for axis in given])
    if len(set(own)) < len(own):
        raise ValueError(f"axes={axes!r} names an axis twice")
    if len(own) != len(kernel) or not own:
        raise ValueError(f"kernel of shape {kernel} has {len(kernel)} axes, but axes={axes!r} names {len(own)}")
    return own


def plane(array: Shape, kernel: Shape, axes: Any) -> Arrangement:
    """`filternd` of a 2-D array along its rows and columns."""
    return _SHARED["yx", 2]


def check_not_empty(names: tuple[str, str], image: Shape, weights: Shape) -> None:
    for name, shape in zip(names, (image, weights), strict=True):
        if 0 in shape:
            raise ValueError(f"{name} is empty, with shape {shape}; every axis needs at least one value")


def does_not_fit(names: tuple[str, str], axes: Sequence[Axis], padding: Any) -> ValueError:
    spans, padded = (
        "x".join(map(str, each)) for each in zip(*((a.span, a.before + a.size + a.after) for a in axes), strict=True)
    )
    return ValueError(
        f"{names[1]} spans {spans}, which does not fit {names[0]}'s {padded} with padding={padding!r}; "
        'use a smaller kernel, or padding="same" or "full"'
    )


def conv2d(input: Shape, filters: Shape, data_format: Any) -> Arrangement:
    data_format = arguments.choice("NHWC" if data_format is None else data_format, "data_format", ("NHWC", "NCHW"))
    if len(input) != 4:
        raise ValueError(f"input must have 4 axes, {data_format}, not shape {input}; conv takes a single image")
    if len(filters) != 4:
        raise ValueError(f"filters must be (kh, kw, C / groups, F), not of shape {filters}")
    axes = "nyxc" if data_format == "NHWC" else "ncyx"
    channels = input[axes.index("c")]
    if channels % filters[2]:
        raise ValueError(
            f"input of shape {input} has {channels} channels as {data_format}, which is not a multiple of the "
            f"{filters[2]} in filters of shape {filters}; check data_format, and that filters is "
            "(kh, kw, C / groups, F)"
        )
    if filters[3] % (channels // filters[2]):
        raise ValueError(
            f"input's {channels} channels make {channels // filters[2]} groups of {filters[2]}, which cannot share "
            f"{filters[3]} filters equally; filters, of shape {filters}, must be (kh, kw, C / groups, F)"
        )
    return Arrangement(axes, axes, "yxcf")


Arrange: TypeAlias = Callable[[Shape, Shape, Any], Arrangement]
# What each call names its image and its weights.
NAMES: dict[Arrange, tuple[str, str]] = {
    conv: ("image", "bank"),
    filter2d: ("image", "kernel"),
    plane: ("array", "kernel"),
    conv2d: ("input", "filters"),
}
