"""The gradient of a layer's input: each output spread back over its window, by stride-1 convolutions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convlens.geometry import Axis, Geometry, border_index, ceil_div
from convlens.ops.convolution import conv2d
from convlens.plan.problem import Array

# The gradients of padded cells are computed for as many images at a time as fit in this.
PADDING_BYTES = 4 << 20


class Piece(NamedTuple):
    """Along one axis, cells that the same taps visit. They are a convolution of the outputs with those taps."""

    cells: range  # counted from the image's first pixel
    inside: bool
    taps: Array  # last first
    outputs: slice
    padding: tuple[int, int]
    dilation: int


@functools.lru_cache(64)
def _pieces(axis: Axis, with_padding: bool) -> tuple[Piece, ...]:
    # Taps whose visits do not overlap go alone, so that the gaps between them cost nothing.
    groups = axis.phases if axis.spacing < axis.out else [range(tap, tap + 1) for tap in range(axis.taps)]
    return tuple(piece for taps in groups for piece in _cut(axis, taps) if piece.inside or with_padding)


def _cut(axis: Axis, taps: range) -> Iterator[Piece]:
    """The cells that `taps` visit, cut at the image's two ends."""
    origin, lead = taps.start * axis.dilation - axis.before, (len(taps) - 1) * axis.spacing
    count = axis.out + lead
    ends = [min(max(ceil_div(end - origin, axis.stride), 0), count) for end in (0, axis.size)]
    for part, (start, stop) in enumerate(itertools.pairwise([0, *ends, count])):
        if start < stop:
            yield Piece(
                range(origin + start * axis.stride, origin + stop * axis.stride, axis.stride),
                part == 1,
                np.array(taps[::-1]),
                slice(max(0, start - lead), stop),
                (max(0, lead - start), max(0, stop - axis.out)),
                axis.spacing if lead else 1,
            )


def spread(geometry: Geometry, filters: Array, grad: Array, result: Array) -> None:
    """Fill `result`. It and `grad` are NHWC views, and `filters` are as they met the input."""
    # From here on the filters lead from a group's outputs to its inputs.
    grouped = filters.reshape(*filters.shape[:3], geometry.groups, geometry.filters)
    backward = grouped.transpose(0, 1, 4, 3, 2).reshape(*filters.shape[:2], geometry.filters, -1)
    rows, columns = map(_pieces, (geometry.rows, geometry.columns), [each != "constant" for each in geometry.borders])
    pairs = list(itertools.product(rows, columns))
    inner = [(down, across) for down, across in pairs if down.inside and across.inside]
    if sum(len(down.cells) * len(across.cells) for down, across in inner) < result.shape[1] * result.shape[2]:
        result[...] = 0  # some pixels are in no window

    def convolve(images: Array, down: Piece, across: Piece, out: Array | None) -> Array:
        return conv2d(
            images[:, down.outputs, across.outputs],
            backward if backward.shape[:2] == (1, 1) else backward[down.taps[:, None], across.taps],
            padding=(down.padding, across.padding),
            dilations=(down.dilation, across.dilation),
            dtype=result.dtype,
            out=out,
        )

    for down, across in inner:
        convolve(grad, down, across, result[:, _sliced(down.cells), _sliced(across.cells)])
    for down, across in pairs:
        if not (down.inside and across.inside):
            image_bytes = len(down.cells) * len(across.cells) * result.shape[3] * result.itemsize
            for first in range(0, len(grad), step := max(1, PADDING_BYTES // image_bytes)):
                values = convolve(grad[first : first + step], down, across, None)
                _add_to_sources(result[first : first + step], values, geometry, down, across)


def _sliced(cells: range) -> slice:
    return slice(cells.start, cells.stop, cells.step)


@np.errstate(all="ignore")
def _add_to_sources(result: Array, values: Array, geometry: Geometry, down: Piece, across: Piece) -> None:
    """Add the gradients of padded cells to the source pixels that the border mode maps them to."""
    pixels = []
    for position, axis, piece in ((1, geometry.rows, down), (2, geometry.columns, across)):
        shown = border_index(np.array(piece.cells), axis.size, geometry.borders[position - 1])
        order = np.argsort(shown, kind="stable")
        distinct, starts = np.unique(shown[order], return_index=True)
        if len(distinct) < len(shown):
            values, shown = np.add.reduceat(values.take(order, position), starts, position, np.float64), distinct
        pixels.append(shown)
    result[:, pixels[0][:, None], pixels[1]] += values
