"""A strided array with a window that slides along it, and the boxes in which its result is computed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from convlens.geometry import Axis, ceil_div
from convlens.ops.shapes import Shape
from convlens.plan.problem import Array, DType

# From a source, a target, and the pixel at which the target's first window starts, to nonzero if NaN met an integer.
Filter: TypeAlias = Callable[[Array, Array, Shape], int]

# A shorter axis cannot fill a vector, so it does not become the engine's columns.
SHORT_AXIS = 8
# Starting a run of neighbouring values costs as much as this many of them.
_RUN_START = 512


class Slide(NamedTuple):
    """One axis. It has no `border` if no window leaves the array."""

    size: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    border: str | None = None
    pads_locally: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether each output simply belongs to one pixel, as along a batch."""
        return self.taps == 1 and self.border is None

    def reach(self, outputs: int) -> int:
        return Axis(*self[:4]).reach(outputs)


class Source(NamedTuple):
    dtype: DType
    strides: Shape
    slides: tuple[Slide, ...]
    fill: float = 0.0
    reads: str = "pixels"

    @classmethod
    def plain(cls, array: Array) -> Source:
        return cls(array.dtype, array.strides, tuple(map(Slide, array.shape)))

    @property
    def order(self) -> list[int]:
        """The axes, from the one whose pixels lie nearest in memory."""
        steps = [abs(step) if slide.size > 1 else 0 for step, slide in zip(self.strides, self.slides, strict=True)]
        # An axis with no step of its own stays where it is.
        moving = iter(sorted((axis for axis in reversed(range(len(steps))) if steps[axis]), key=steps.__getitem__))
        return [next(moving) if steps[axis] else axis for axis in reversed(range(len(steps)))]

    @property
    def sliding(self) -> list[int]:
        """The axes that are not plain, from the one that suits the engine's columns best."""
        slides = self.slides
        return sorted(
            (axis for axis in self.order if not slides[axis].is_plain), key=lambda n: slides[n].size < SHORT_AXIS
        )


def dense_strides(shape: Sequence[int], order: Sequence[int], itemsize: int) -> Shape:
    strides = [0] * len(shape)
    for axis in order:
        strides[axis] = itemsize
        itemsize *= shape[axis]
    return tuple(strides)


def box_shape(source: Source, shape: Shape, fits: Callable[[list[int]], bool], halo_weights: dict[int, float]) -> Shape:
    """Halves a result's `shape` until it `fits`, always where that adds the least work on halos and short runs."""
    box, overheads, run = list(shape), [0.0] * len(shape), 1
    for axis in source.order:
        slide = source.slides[axis]
        overheads[axis] = halo_weights.get(axis, 1) * max(0, slide.reach(0)) / slide.stride + _RUN_START / run
        run *= shape[axis]
    while math.prod(box) > 1 and not fits(box):
        # A whole axis has no overhead yet, so its first cut adds twice as much.
        added = {n: overheads[n] / size * (1 + (size == shape[n])) for n, size in enumerate(box) if size > 1}
        axis = min(added, key=added.__getitem__)
        box[axis] = ceil_div(box[axis], 2)
    return tuple(box)


def each_box(source: Source, target: Array, firsts: Shape, box: Shape) -> Iterator[tuple[Array, Shape]]:
    """Each part of the target, with the pixel at which its first window starts."""
    along = [
        [(slice(start, start + size), first + start * slide.stride) for start in range(0, total, size)]
        for total, size, first, slide in zip(target.shape, box, firsts, source.slides, strict=True)
    ]
    for parts in itertools.product(*along):
        index, own = zip(*parts, strict=True)
        yield target[index], own
