"""A separable kernel of more than two axes: 1-D passes, fused through buffers that stay in the cache.

For each box of outputs, the engine filters the planes of its window along two axes. Each further axis is one pass.
"""

from __future__ import annotations

import math

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.planning import tuning
from convlens.geometry import ceil_div
from convlens.ops.nd.source import Slide, Source, box_shape, each_box
from convlens.ops.nd.stage import Stage
from convlens.ops.nd.weights import Weights
from convlens.ops.shapes import Form, Shape
from convlens.plan.problem import Array, DType

_Step = tuple[Stage, Shape, Shape]  # with the shape and strides of what it writes


def in_one_plane(
    source: Source, weights: Weights, plane: list[int], target: Form, compute: DType, method: str
) -> Stage:
    """Factors that have taps along `plane` alone."""
    if sum(taps > 1 for taps in weights.shape) == 2:
        return Stage(source, weights, plane, target, compute, "lowrank")
    is_box = method == "direct" and weights.is_box  # its own passes round less than a direct sum
    return Stage(source, weights.dense, plane, target, compute, "lowrank" if is_box else method)


def _spread_strides(shape: list[int], order: list[int], leading: list[int], itemsize: int) -> Shape:
    """Dense, but that the planes which a pass reads together spread over the cache's sets."""
    strides, step = [0] * len(shape), itemsize
    for axis in order:
        strides[axis] = step = step + tuning.CACHE_LINE if axis in leading and step % 1024 == 0 else step
        step *= shape[axis]
    return tuple(strides)


def _bytes(shape: Shape, strides: Shape) -> int:
    return max(size * stride for size, stride in zip(shape, strides, strict=True))


def planned(source: Source, weights: Weights, plane: list[int], target: Form, compute: DType) -> Passes | TwoRounds:
    leading = source.sliding[len(plane) :]
    kernels = weights.passes((tuple(plane), *((axis,) for axis in leading)))
    fused = Passes(source, kernels, plane, target, compute)
    sizes = [source.slides[axis].size for axis in leading]
    holds_planes = target[2] == compute and sizes == [target[0][axis] for axis in leading]
    if not holds_planes or fused.halo_share <= tuning.MOST_HALO_SHARE:
        return fused
    in_two = TwoRounds(source, kernels, plane, target)
    return in_two if in_two.is_safe else fused


class Passes:
    """A `Filter` into targets of one form. `kernels` are that of the `plane`, and one for each further axis."""

    def __init__(self, source: Source, kernels: list[Weights], plane: list[int], target: Form, compute: DType) -> None:
        self._source, self._target, self._compute, self._order = source, target, compute, source.order
        self._kernels, self._plane = kernels, plane
        self._leading = [axis for axis in source.sliding if axis not in plane]
        values = tuning.PASS_BUFFER_BYTES // compute.itemsize // min(2, len(self._leading))
        halos = dict.fromkeys(plane[1:], tuning.ROW_HALO_COST) if plane else dict.fromkeys(self._leading, 1e9)
        self.box = box_shape(source, target[0], lambda box: math.prod(self._window(box)) <= values, halos)
        self._steps: dict[tuple[Shape, tuple[Slide, ...]], list[_Step]] = {}

    @property
    def halo_share(self) -> float:
        """How much more the first pass reads because the result is cut into boxes."""
        cut = zip(self._source.slides, self.box, self._target[0], strict=True)
        return (
            math.prod(
                [1 + max(0, slide.reach(0)) / (size * slide.stride) for slide, size, total in cut if size < total]
            )
            - 1
        )

    def _held(self, slide: Slide, outputs: int) -> tuple[int, int]:
        """How many planes the buffer holds along a leading axis, and their step; 0 if it holds the whole axis."""
        cells, step = (slide.taps, slide.dilation) if outputs == 1 else (slide.reach(outputs), 1)
        return (slide.size, 0) if slide.size <= cells else (cells, step)

    def _window(self, box: list[int] | Shape) -> list[int]:
        slides = self._source.slides
        return [self._held(slides[axis], size)[0] if axis in self._leading else size for axis, size in enumerate(box)]

    def _gathering(self, box: Shape, firsts: Shape) -> tuple[tuple[Slide, ...], Shape, list[Shape]]:
        """The slides of the first step and where it starts, and then where each later one does."""
        slides, own, later = list(self._source.slides), list(firsts), []
        for axis in self._leading:
            slide, first = slides[axis], firsts[axis]
            cells, step = self._held(slide, box[axis])
            inside = not step or (first >= 0 and first + (cells - 1) * step < slide.size)
            slides[axis] = Slide(slide.size, 1, step or 1, 1, None if inside else slide.border)
            own[axis] = first if step else 0
            later.append(tuple([first - own[axis] if n == axis else 0 for n in range(len(box))]))
        return tuple(slides), tuple(own), later

    def _steps_for(self, box: Shape, slides: tuple[Slide, ...]) -> list[_Step]:
        source, compute, shape = self._source, self._compute, self._window(box)
        strides = _spread_strides(shape, self._order, self._leading, compute.itemsize)
        form = tuple(shape), strides, compute
        first = in_one_plane(source._replace(slides=slides), self._kernels[0], self._plane, form, compute, "direct")
        steps, fill = [(first, *form[:2])], _as_read(source.fill, source.reads)
        for axis, earlier, kernel in zip(self._leading, self._kernels, self._kernels[1:], strict=False):
            slide, fill = source.slides[axis], fill * earlier.total
            if step := self._held(slide, box[axis])[1]:
                slide = Slide(shape[axis], slide.taps, slide.stride, slide.dilation // step)
            along = tuple([slide if n == axis else Slide(size) for n, size in enumerate(shape)])
            held = Source(compute, form[1], along, fill if slide.border == "constant" else 0.0)
            shape[axis] = box[axis]
            form = tuple(shape), _spread_strides(shape, self._order, self._leading, compute.itemsize), compute
            form = (box, *self._target[1:]) if axis == self._leading[-1] else form
            steps.append((in_one_plane(held, kernel, [axis], form, compute, "direct"), *form[:2]))
        return steps

    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        memories, found = [np.empty(0, np.uint8)] * 2, 0
        for part, own in each_box(self._source, target, firsts, self.box):
            slides, start, later = self._gathering(part.shape, own)
            key = part.shape, slides
            *inner, (last, _, _) = self._steps.get(key) or self._steps.setdefault(key, self._steps_for(*key))
            pixels = source
            for number, (stage, shape, strides) in enumerate(inner):
                if len(memories[number % 2]) < (size := _bytes(shape, strides)):
                    memories[number % 2] = dispatch.aligned(size)
                buffer = np.ndarray(shape, self._compute, memories[number % 2], 0, strides)
                stage(pixels, buffer, start)
                pixels, start = buffer, later[number]
            found |= last(pixels, part, start)
        return found

    def cycles(self) -> float:
        steps = self._steps_for(self.box, self._gathering(self.box, (0,) * len(self.box))[0])
        return sum(stage.cycles() for stage, _, _ in steps) * math.prod(map(ceil_div, self._target[0], self.box))


class TwoRounds:
    """Where boxes would be mostly halo: all planes go to the target first, and the other passes then run there."""

    def __init__(self, source: Source, kernels: list[Weights], plane: list[int], target: Form) -> None:
        shape, strides, compute = target
        self._in_plane = [axis in plane or slide.is_plain for axis, slide in enumerate(source.slides)]
        first, second = (
            tuple(
                [
                    slide if own == wanted else Slide(size)
                    for slide, own, size in zip(source.slides, self._in_plane, shape, strict=True)
                ]
            )
            for wanted in (True, False)
        )
        self._planes = in_one_plane(source._replace(slides=first), kernels[0], plane, target, compute, "direct")
        held = Source(compute, strides, second, _as_read(source.fill, source.reads) * kernels[0].total)
        leading, copying = source.sliding[len(plane) :], Weights((np.ones(1),) * len(shape))
        self._others = Passes(
            held, [copying, *(kernels[1 + leading.index(axis)] for axis in held.sliding)], [], target, compute
        )
        # No box may read what another has written.
        self.is_safe = all(self._others.box[axis] == shape[axis] for axis in leading)

    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        starts = list(zip(firsts, self._in_plane, strict=True))
        self._planes(source, target, tuple([first * own for first, own in starts]))
        return self._others(target, target, tuple([first * (not own) for first, own in starts]))

    def cycles(self) -> float:
        return self._planes.cycles() + self._others.cycles()


def _as_read(fill: float, reads: str) -> float:
    if reads == "pixels":
        return fill
    return 0.0 if math.isnan(fill) else fill if reads == "known" else 1.0
