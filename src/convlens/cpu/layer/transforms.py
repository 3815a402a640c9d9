"""Winograd's transforms for two outputs along each axis, from pieces of a kernel that have up to three taps.

Along an axis, products fall into four planes, and the outputs are `m0 + m1 + m2` and `m1 - m2 - m3`. Three taps use
all four, two taps leave out plane 2, and one tap uses only 0 and 3. So a kernel's pieces add up within the planes, as
its channels do, before one transform of the outputs. Only plane 0 sees a piece's first pixel, and only plane 3 its
last, so each output is formed from its own window alone.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler.ir import Function, Record, Value
from convlens.cpu.planning import layers
from convlens.cpu.planning.problem import CpuProblem
from convlens.plan.problem import Array

Shape: TypeAlias = tuple[int, int]  # a piece's taps down and across
# Exact factors that keep sums of the largest finite pixels from overflowing.
PIXEL_SCALE, WEIGHT_SCALE = 1 / 4, 1 / 16
_PLANES = {1: (0, 3), 2: (0, 1, 3), 3: (0, 1, 2, 3)}
_FIELDS = ("shape", "terms", "pixel", "weight")
_PER_PLANE = ("first", "input", "packed")
_ENTRY = (*_FIELDS, *(f"{name}_{plane}" for name in _PER_PLANE for plane in range(16)))
PART_BYTES = 8 * len(_ENTRY)


def planes(shape: Shape) -> list[int]:
    """Those of the 4x4 that a piece adds to."""
    return [4 * row + column for row in _PLANES[shape[0]] for column in _PLANES[shape[1]]]


def _both_ways(values: list[list[Value]], transform: Callable[[list[Value]], list[Value]]) -> list[Value]:
    columns = [transform(list(column)) for column in zip(*map(transform, values), strict=True)]
    return [value for row in zip(*columns, strict=True) for value in row]


def _pixels(d: list[Value]) -> list[Value]:
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
    return [d[0] - d[1], d[1], d[1] - d[2]] if len(d) == 3 else d


def _weights(g: list[Value]) -> list[Value]:
    if len(g) == 3:
        ends = g[0] + g[2]
        return [g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]]
    return [g[0], g[0] + g[1], g[1]] if len(g) == 2 else [g[0], -g[0]]


def _outputs(m: list[Value]) -> list[Value]:
    first, *middle, last = m
    if not middle:
        return [first, -last]
    return [functools.reduce(operator.add, middle, first), functools.reduce(operator.sub, [*middle, last])]


def pixels(values: list[list[Value]]) -> list[Value]:
    """From the pixels that a piece meets under a 2x2 tile to its planes."""
    return _both_ways([[value * PIXEL_SCALE for value in row] for row in values], _pixels)


def weights(taps: list[list[Value]]) -> list[Value]:
    return _both_ways([[tap * WEIGHT_SCALE for tap in row] for row in taps], _weights)


def outputs(products: list[Value], shape: Shape) -> list[Value]:
    """The tile's four sums, still scaled, from the planes of the kernel's largest piece."""
    across = shape[1] + 1
    return _both_ways([products[start : start + across] for start in range(0, len(products), across)], _outputs)


def part_at(address: Value) -> Record:
    return Record(address, _ENTRY)


def each_shape(fn: Function, part: Record, shapes: tuple[Shape, ...]) -> Iterator[Shape]:
    """Writes the body for each shape that the part may have."""
    return (shapes[n] for n in fn.cases(part.shape, range(len(shapes))))


class Parts:
    """A kernel as a list of parts: runs of up to `most` terms, whose pixels and weights lie side by side.

    A run goes through the channels, and on through those neighbouring phases of a stride that have as many taps.
    """

    def __init__(self, problem: CpuProblem, most: int) -> None:
        geometry, self._problem = problem.geometry, problem
        down, across = layers.pieces(geometry.rows), layers.pieces(geometry.columns)
        self.shapes = tuple(sorted({(high.taps, wide.taps) for high in down for wide in across}))
        rows = np.array(
            [(first + phase, piece.taps) for piece in down for first in piece.firsts for phase in range(piece.phases)]
        )
        runs = []
        for piece in across:
            terms = piece.phases * geometry.channels
            size = blocks.balanced(terms, most, problem.lanes)
            runs += [
                (first * geometry.channels + start, piece.taps, min(size, terms - start))
                for first in piece.firsts
                for start in range(0, terms, size)
            ]
        self._row, high = rows.repeat(len(runs), axis=0).T
        self._start, wide, self._terms = np.tile(runs, (len(rows), 1)).T
        self._shape = np.searchsorted([4 * a + b for a, b in self.shapes], 4 * high + wide)
        # A short run takes a narrow vector, whose stores straddle fewer cache lines.
        longest = [max([terms for _, taps, terms in runs if taps == shape[1]]) for shape in self.shapes]
        self.lanes = tuple([min(problem.lanes, max(4, 1 << (terms - 1).bit_length())) for terms in longest])
        added = np.array([[n in planes(shape) for n in range(16)] for shape in self.shapes])[self._shape]
        counts = added * self._terms[:, None]
        self._firsts = np.where(added, counts.cumsum(axis=0) - counts, -1)
        self.count = len(counts)
        self.plane_terms: Array = counts.sum(axis=0)
        self.plane_starts = self.plane_terms.cumsum() - self.plane_terms

    def table(self, stage_row: int, inputs_plane: int, weights_row: int, packed_row: int, stream_plane: int) -> Array:
        """An entry for each part. With a `stream_plane`, each is packed on its own, into planes that far apart."""
        geometry, itemsize, plane = self._problem.geometry, self._problem.compute.itemsize, np.arange(16)
        pixel = self._row * stage_row + self._start * itemsize
        weight = (self._row * geometry.columns.taps * geometry.channels + self._start) * weights_row
        inputs = plane * inputs_plane + self._firsts * itemsize
        packed = (self.plane_starts + self._firsts) * packed_row
        if stream_plane:
            packed[:] = plane * stream_plane
        return np.column_stack([self._shape, self._terms, pixel, weight, self._firsts, inputs, packed]).astype(np.int64)
