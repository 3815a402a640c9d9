"""All the pages of a file as the one array that it declares."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from convlens.errors import Argument
from convlens.images.limits import RefusedError, check_stack_size
from convlens.images.metadata.axes import Axes
from convlens.images.picture import Pages, Picture, Pixels

_ALL = slice(None)


def whole_stack(pages: Pages, convert: Callable[[Picture], Pixels], *, drops_channels: bool) -> Pixels:
    """`convert` gives a page's pixels. If it masks any, the result is a masked array."""
    stack = hidden = None
    for index in range(pages.total):
        page = pages.read(index)
        pixels = convert(page)
        if stack is None:
            axes, shape = page.output_axes(pages.total), pixels.shape
            if drops_channels:
                axes = _without_channels(axes)
            if pages.total == 1:
                return axes.block_of(pixels).reshape(axes.shape)
            check_stack_size(math.prod(axes.shape))
            if pages.flat and axes.pages is None and pixels is page.pixels and axes.plane[1] == len(axes.shape) - 1:
                return pages.flat().reshape(axes.shape)
            stack = np.empty(axes.shape, pixels.dtype)
        if (pixels.shape, pixels.dtype) != (shape, stack.dtype):
            raise RefusedError(
                "its pages differ in shape or type, so they make no one array; read each with ", Argument("page", 0)
            )
        place = axes.index(index, _ALL, _ALL)
        stack[place] = axes.block_of(np.asarray(pixels))
        if np.ma.is_masked(pixels):
            hidden = np.zeros(axes.shape, bool) if hidden is None else hidden
            hidden[place] = axes.block_of(np.ma.getmaskarray(pixels))
    assert stack is not None
    return stack if hidden is None else np.ma.masked_array(stack, hidden)


def _without_channels(axes: Axes) -> Axes:
    kept = [axis for axis in range(len(axes.shape)) if axis not in axes.channels]
    letters, shape = "".join(axes.letters[axis] for axis in kept), tuple(axes.shape[axis] for axis in kept)
    return replace(axes, letters=letters, shape=shape, names=None, channels=())
