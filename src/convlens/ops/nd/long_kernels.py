"""A kernel's long axis as a matrix, so that the FFT can run it.

Cut into rows of `width` taps, the kernel meets a signal whose overlapping rows start `width` cells apart. The few
taps that fill no whole row are summed directly, since zeros in their place would widen the window for a NaN.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from convlens.geometry import ceil_div
from convlens.ops.nd.source import Slide, Source, box_shape, dense_strides, each_box
from convlens.ops.nd.stage import Stage
from convlens.ops.nd.weights import Weights
from convlens.ops.shapes import Form, Shape
from convlens.plan.problem import Array, DType

# A box's cells fit the first. Under a kernel of nearly that size, its outputs may fill the second.
BUFFER_BYTES, LARGE_BUFFER_BYTES = 2 << 20, 3 << 20
# From so many taps and outputs on, on no more lines than this, only a box has a cheaper way.
SURE_FROM, MOST_SURE_LINES = 4096, 8
# A cell of halo is transformed, where a short run is only copied.
_HALO_WEIGHT = 256
_Item = TypeVar("_Item")


def _with(items: Sequence[_Item], axis: int, item: _Item) -> tuple[_Item, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


def surely_wins(weights: Weights, axis: int, target: Shape) -> bool:
    """Spares a long 1-D kernel the costing of its other ways, which takes a third as long as the convolution."""
    taps = weights.shape[axis]
    is_long = min(taps, target[axis]) >= SURE_FROM and math.prod(target) <= MOST_SURE_LINES * target[axis]
    return is_long and taps == math.prod(weights.shape) and not weights.is_box


class _Steps(NamedTuple):
    """For a box of one shape. Buffers hold its lines one after another."""

    cells: int
    outputs: int
    gather: Stage
    matrix: Stage
    rest: Stage | None
    store: Stage


class AsMatrix:
    """A `Filter` into targets of one form. The kernel is long along `axis`, and has no stride or dilation."""

    def __init__(self, source: Source, weights: Weights, axis: int, target: Form, compute: DType) -> None:
        self._source, self._axis, self._target, self._compute = source, axis, target, compute
        # The two parts of complex pixels lie along a last axis that the weights lack.
        kernel, taps = weights.parts[0].reshape([slide.taps for slide in source.slides]), weights.shape[axis]
        side = math.isqrt(taps)
        width = min(range(side // 2, side + 1), key=lambda width: (ceil_div(taps % width, 8), -width))
        self._taps, self._width, self._whole = taps, width, taps - taps % width
        whole, rest = np.split(kernel, [self._whole], axis)
        in_rows = whole.reshape(*kernel.shape[:axis], -1, width, *kernel.shape[axis + 1 :])
        self._matrix, self._rest = Weights(np.moveaxis(in_rows, axis + 1, -1)), Weights(rest)
        self._one = Weights(np.ones((1,) * kernel.ndim))
        outputs = max(min(4 * taps, LARGE_BUFFER_BYTES // compute.itemsize), 2 * taps)
        most = max(BUFFER_BYTES // compute.itemsize, (outputs + taps) * (2 * kernel.size // taps - 1))
        self._box = box_shape(source, target[0], lambda box: math.prod(self._reach(box)) <= most, {axis: _HALO_WEIGHT})
        self._known: dict[tuple[Shape, range], _Steps] = {}

    def _reach(self, box: Sequence[int]) -> Shape:
        return tuple([size + slide.taps - 1 for size, slide in zip(box, self._source.slides, strict=True)])

    def _rows(self, outputs: int, first: int | None = None) -> range:
        """The signal's rows for a box whose first window starts at pixel `first`, without those that are all zeros."""
        source, width, slide = self._source, self._width, self._source.slides[self._axis]
        count = ceil_div(outputs, width) + self._whole // width  # the last is for the taps that fill no row
        if first is None or slide.border != "constant" or source.fill != 0 or source.reads == "presence":
            return range(count)
        start = min(max(0, -first // width - 1), count - 1)
        return range(start, max(start + 1, min(count, ceil_div(slide.size - first, width))))

    def _steps(self, box: Shape, live: range) -> _Steps:
        if (box, live) not in self._known:
            self._known[box, live] = self._make_steps(box, live)
        return self._known[box, live]

    def _make_steps(self, box: Shape, live: range) -> _Steps:
        source, axis, compute, width = self._source, self._axis, self._compute, self._width
        item, border = compute.itemsize, None if live == self._rows(box[axis]) else "constant"
        rows, order = ceil_div(box[axis], width), [axis, *(other for other in source.order if other != axis)]

        def buffer(shape: Sequence[int], length: int) -> Form:
            own = _with(shape, axis, length)
            return own, dense_strides(own, order, item), compute

        cells, sums = buffer(self._reach(box), (len(live) + 1) * width - 1), buffer(box, rows * width)
        # The last row may reach past every window, and so past the array.
        copying = [slide._replace(taps=1) for slide in source.slides]
        copying[axis] = Slide(copying[axis].size, border=copying[axis].border or "edge")
        inside = [Slide(size, slide.taps) for size, slide in zip(cells[0], source.slides, strict=True)]
        rest = Slide(cells[0][axis], self._taps - self._whole, border=border)
        # The rows take the long axis's place, and their cells lie along a new last one.
        down, across = Slide(len(live), self._whole // width, border=border), Slide(2 * width - 1, width)
        as_rows = Source(compute, (*_with(cells[1], axis, width * item), item), (*_with(inside, axis, down), across))
        in_rows = (*_with(box, axis, rows), width), (*_with(sums[1], axis, width * item), item), compute
        as_lines = Source(compute, cells[1], _with(inside, axis, rest))
        summed = Source(compute, sums[1], tuple(map(Slide, box)))
        return _Steps(
            math.prod(cells[0]),
            math.prod(sums[0]),
            Stage(source._replace(slides=tuple(copying)), self._one, [axis], cells, compute, "direct"),
            Stage(as_rows, self._matrix, [axis, len(box)], in_rows, compute, "fft"),
            Stage(as_lines, self._rest, [axis], sums, compute, "direct") if rest.taps else None,
            Stage(summed, self._one, [], (box, *self._target[1:]), compute, "direct"),
        )

    @np.errstate(all="ignore")
    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        found, axis, origin = 0, self._axis, (0,) * len(firsts)
        for part, own in each_box(self._source, target, firsts, self._box):
            live = self._rows(part.shape[axis], own[axis])
            steps, skipped = self._steps(part.shape, live), live.start * self._width
            cells, sums = np.empty(steps.cells, self._compute), np.empty(steps.outputs, self._compute)
            steps.gather(source, cells, _with(own, axis, own[axis] + skipped))
            steps.matrix(cells, sums, (*_with(origin, axis, -live.start), 0))
            if steps.rest:
                steps.rest(cells, rest := np.empty_like(sums), _with(origin, axis, self._whole - skipped))
                sums += rest
            found |= steps.store(sums, part, origin)
        return found

    @property
    def why(self) -> str:
        return f"{self._taps} taps are cheaper as a product of spectra, in rows of {self._width}"

    def cycles(self) -> float:
        steps = self._steps(self._box, self._rows(self._box[self._axis]))
        cycles = sum(stage.cycles() for stage in steps if isinstance(stage, Stage))
        return cycles * math.prod(map(ceil_div, self._target[0], self._box))
