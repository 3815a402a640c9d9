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

BUFFER_BYTES = 2 << 20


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
        self._width = min(range(side // 2, side + 1), key=lambda width: (len(taps) % width // 8, -width))
        self._taps, self._whole = len(taps), len(taps) - len(taps) % self._width
        self._matrix = Weights(taps[: self._whole].reshape(1, -1, self._width))
        self._rest, self._one = Weights(taps[None, self._whole :]), Weights(np.ones((1,) * len(source.slides)))
        most = max(BUFFER_BYTES // compute.itemsize, 2 * len(taps))
        self._box = box_shape(
            source, target[0], lambda box: math.prod(box) // box[axis] * (box[axis] + len(taps)) <= most, {}
        )
        self._known: dict[Shape, _Steps] = {}

    def _steps(self, box: Shape) -> _Steps:
        source, axis, compute, width, item = (
            self._source,
            self._axis,
            self._compute,
            self._width,
            self._compute.itemsize,
        )
        lines, rows, height = math.prod(box) // box[axis], ceil_div(box[axis], width), self._whole // width
        outputs, order = rows * width, [axis, *(other for other in source.order if other != axis)]
        cells = outputs + self._taps - 1

        def along(length: int) -> Form:
            shape = (*box[:axis], length, *box[axis + 1 :])
            return shape, dense_strides(shape, order, item), compute

        # The last row may reach past every window, and so past the array.
        copying = Slide(source.slides[axis].size, border=source.slides[axis].border or "edge")
        padded = source._replace(slides=(*source.slides[:axis], copying, *source.slides[axis + 1 :]))
        slides = Slide(lines), Slide(rows + height - 1, height), Slide(2 * width - 1, width)
        as_rows = Source(compute, (cells * item, width * item, item), slides)
        as_lines = Source(compute, (cells * item, item), (Slide(lines), Slide(cells, self._taps - self._whole)))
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
        found = 0
        for part, own in each_box(self._source, target, firsts, self._box):
            steps = self._known.get(part.shape) or self._known.setdefault(part.shape, self._steps(part.shape))
            cells, sums = np.empty(steps.cells, self._compute), np.empty(steps.outputs, self._compute)
            steps.gather(source, cells, own)
            steps.matrix(cells, sums, (0, 0, 0))
            if steps.rest:
                steps.rest(cells, rest := np.empty_like(sums), (0, self._whole))
                sums += rest
            found |= steps.store(sums, part, (0,) * len(own))
        return found

    @property
    def why(self) -> str:
        return f"{self._taps} taps are cheaper as a product of spectra, in rows of {self._width}"

    def cycles(self) -> float:
        cycles = sum(stage.cycles() for stage in self._steps(self._box) if isinstance(stage, Stage))
        return cycles * math.prod(map(ceil_div, self._target[0], self._box))
