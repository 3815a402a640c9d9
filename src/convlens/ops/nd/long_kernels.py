"""A long 1-D kernel as a matrix, so that the 2-D FFT can run it.

Cut into rows of `width` taps, the kernel meets a signal whose overlapping rows start `width` cells apart. The few
taps that fill no whole row are summed directly, since zeros in their place would widen the window for a NaN.
"""

from __future__ import annotations

import math
from typing import NamedTuple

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


def surely_wins(weights: Weights, axis: int, target: Shape) -> bool:
    """Spares a long kernel the costing of its other ways, which takes a third as long as the convolution."""
    taps = weights.parts[0].ravel()
    is_long = min(len(taps), target[axis]) >= SURE_FROM and math.prod(target) <= MOST_SURE_LINES * target[axis]
    return is_long and bool((taps != taps[0]).any())


class _Steps(NamedTuple):
    """For a box of one shape. Buffers hold its lines one after another."""

    cells: int
    outputs: int
    gather: Stage
    matrix: Stage
    rest: Stage | None
    store: Stage


class AsMatrix:
    """A `Filter` into targets of one form. The kernel slides along `axis` alone, with no stride or dilation."""

    def __init__(self, source: Source, weights: Weights, axis: int, target: Form, compute: DType) -> None:
        self._source, self._axis, self._target, self._compute = source, axis, target, compute
        taps = weights.parts[0].ravel()
        side = math.isqrt(len(taps))
        self._width = min(range(side // 2, side + 1), key=lambda width: (ceil_div(len(taps) % width, 8), -width))
        self._taps, self._whole = len(taps), len(taps) - len(taps) % self._width
        self._matrix = Weights(taps[: self._whole].reshape(1, -1, self._width))
        self._rest, self._one = Weights(taps[None, self._whole :]), Weights(np.ones((1,) * len(source.slides)))
        outputs = max(min(4 * len(taps), LARGE_BUFFER_BYTES // compute.itemsize), 2 * len(taps))
        most = max(BUFFER_BYTES // compute.itemsize, outputs + len(taps))
        self._box = box_shape(
            source, target[0], lambda box: math.prod(box) // box[axis] * (box[axis] + len(taps)) <= most, {}
        )
        self._known: dict[tuple[Shape, range], _Steps] = {}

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
        lines, rows, height = math.prod(box) // box[axis], ceil_div(box[axis], width), self._whole // width
        outputs, order = rows * width, [axis, *(other for other in source.order if other != axis)]
        cells = (len(live) + 1) * width - 1

        def along(length: int) -> Form:
            shape = (*box[:axis], length, *box[axis + 1 :])
            return shape, dense_strides(shape, order, item), compute

        # The last row may reach past every window, and so past the array.
        copying = Slide(source.slides[axis].size, border=source.slides[axis].border or "edge")
        padded = source._replace(slides=(*source.slides[:axis], copying, *source.slides[axis + 1 :]))
        slides = Slide(lines), Slide(len(live), height, border=border), Slide(2 * width - 1, width)
        as_rows = Source(compute, (cells * item, width * item, item), slides)
        as_lines = Source(
            compute, (cells * item, item), (Slide(lines), Slide(cells, self._taps - self._whole, border=border))
        )
        sums = Source(compute, along(outputs)[1], tuple(map(Slide, box)))
        in_rows, in_lines = (
            (shape, dense_strides(shape, range(len(shape))[::-1], item), compute)
            for shape in ((lines, rows, width), (lines, outputs))
        )
        return _Steps(
            lines * cells,
            lines * outputs,
            Stage(padded, self._one, [axis], along(cells), compute, "direct"),
            Stage(as_rows, self._matrix, [1, 2], in_rows, compute, "fft"),
            Stage(as_lines, self._rest, [1], in_lines, compute, "direct") if self._whole < self._taps else None,
            Stage(sums, self._one, [], (box, *self._target[1:]), compute, "direct"),
        )

    @np.errstate(all="ignore")
    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        found, axis = 0, self._axis
        for part, own in each_box(self._source, target, firsts, self._box):
            live = self._rows(part.shape[axis], own[axis])
            steps, skipped = self._steps(part.shape, live), live.start * self._width
            cells, sums = np.empty(steps.cells, self._compute), np.empty(steps.outputs, self._compute)
            steps.gather(source, cells, (*own[:axis], own[axis] + skipped, *own[axis + 1 :]))
            steps.matrix(cells, sums, (0, -live.start, 0))
            if steps.rest:
                steps.rest(cells, rest := np.empty_like(sums), (0, self._whole - skipped))
                sums += rest
            found |= steps.store(sums, part, (0,) * len(own))
        return found

    @property
    def why(self) -> str:
        return f"{self._taps} taps are cheaper as a product of spectra, in rows of {self._width}"

    def cycles(self) -> float:
        steps = self._steps(self._box, self._rows(self._box[self._axis]))
        cycles = sum(stage.cycles() for stage in steps if isinstance(stage, Stage))
        return cycles * math.prod(map(ceil_div, self._target[0], self._box))
