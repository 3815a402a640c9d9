"""`nan="interpolate"`: the sum over the known pixels, divided by the weight that fell on them.

Where little weight is left, that division magnifies errors. So each block is tried in cheap ways first,
and is done again more precisely if any of its outputs has too little weight for the way that was used.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple, TypeAlias

import numpy as np

from convlens.cpu.dispatch import Dispatcher
from convlens.geometry import Axis
from convlens.plan import factors
from convlens.plan.problem import Array, Dimensions, DType, Layout, Problem, Run, size_class, stride_class

BLOCK_VALUES = 1 << 18
DOUBLE = np.dtype(np.float64)
_Sizes: TypeAlias = tuple[tuple[int, int], tuple[int, int]]  # the size classes of a block's rows and columns
# Each attempt keeps packed weights, so those of a larger kernel are made anew for each block.
_MOST_WEIGHTS_KEPT = 1 << 14


class _Trust(NamedTuple):
    """The shares of the weight that a way of summing can be trusted with."""

    enough: float  # from here up, the quotient is accurate
    noise: float  # a share of 0 may come out as this much


# By the bytes of the type. Where errors shrink with the weights in play, only underflow limits a sum.
_PROPORTIONAL = {4: _Trust(1e-12, 1e-30), 8: _Trust(0, 0)}
# Elsewhere the error follows the whole weight, so half of it must be left, unless the type has digits to spare.
_ABSOLUTE = {4: _Trust(0.5, 1e-4), 8: _Trust(0.5, 1e-12)}
_WITH_SPARE_DIGITS = _Trust(1e-7, 1e-12)


class _Attempt(NamedTuple):
    """Both sums of a block."""

    presence: Run
    known: Run
    enough: float
    nothing: float  # under this share, no weight is left


def _errs_in_proportion(method: str, split: factors.Factors | None, weights: Array) -> bool:
    """Whether the error shrinks with the weights in play."""
    if split is None:
        return method in ("direct", "layer")
    kernel = weights[:, :, 0, 0]
    error = np.abs(np.einsum("ry,rx->yx", split.down[0], split.across[0]) - kernel)
    allowed = factors.TOLERANCE[weights.itemsize] / 8 * kernel + np.finfo(weights.dtype).smallest_subnormal
    return bool(split.down.min() >= 0 and split.across.min() >= 0 and (error <= allowed).all())


class Interpolation:
    def __init__(self, problem: Problem, method: str, weights: Array) -> None:
        """`weights` are float64."""
        geometry, self._problem = problem.geometry, problem
        self._total = float(weights.sum())
        self._weights = weights / self._total
        self._smallest = float(self._weights.min(where=self._weights > 0, initial=1))
        self._ways = list(dict.fromkeys([(problem.compute, method), (DOUBLE, method), (DOUBLE, "direct")]))
        pixels = max(1, BLOCK_VALUES // geometry.groups)
        width = min(geometry.columns.out, max(math.isqrt(pixels), pixels // geometry.rows.out))
        self._block = min(geometry.rows.out, pixels // width), width
        self._is_interleaved = geometry.groups > 1 and problem.source.channel == problem.source.dtype.itemsize
        self._attempt = functools.lru_cache(32 if weights.size <= _MOST_WEIGHTS_KEPT else 0)(self._make_attempt)
        self._storer = functools.lru_cache(8)(self._make_storer)

    def _buffers(self, memory: Array, compute: DType, rows: int, columns: int) -> Array:
        """The sums and the known weight, each (rows, columns, channels), ordered as the source is."""
        groups = self._problem.geometry.groups
        values = memory.view(compute)[: 2 * groups * rows * columns]
        if self._is_interleaved:
            return values.reshape(2, rows, columns, groups)
        return values.reshape(2, groups, rows, columns).transpose(0, 2, 3, 1)

    def _of_block(self, sizes: _Sizes, rows: Axis, columns: Axis) -> Problem:
        """The problem of blocks in that size class, under the windows of those axes."""
        down, across = (
            Axis.of_outputs(largest, axis.taps, axis.stride, axis.dilation)
            for (_, largest), axis in zip(sizes, (rows, columns), strict=True)
        )
        geometry = self._problem.geometry._replace(rows=down, columns=across)
        return self._problem._replace(geometry=geometry, smallest=(sizes[0][0], sizes[1][0]))

    def _make_attempt(self, sizes: _Sizes, layout: Layout, method: str) -> _Attempt:
        geometry, compute = self._problem.geometry, layout.dtype
        block = self._of_block(sizes, geometry.rows, geometry.columns)._replace(target=layout, compute=compute)
        presence, known = (Dispatcher(block._replace(reads=reads), method) for reads in ("presence", "known"))
        weights = self._weights.astype(compute)
        plan, split = presence.choose(weights)
        if _errs_in_proportion(plan.method, split, weights):
            trust = _PROPORTIONAL[compute.itemsize]
        else:
            trust = _ABSOLUTE[compute.itemsize] if compute == self._problem.compute else _WITH_SPARE_DIGITS
        # Half the smallest weight tells nothing from something, if it stands clear of the noise.
        nothing = self._smallest / 2 if self._smallest > trust.noise else 0
        return _Attempt(presence.load(weights), known.load(weights), trust.enough, nothing)

    def _make_storer(self, sizes: _Sizes, layout: Layout) -> Run:
        """A 1x1 kernel brings back the weights' sum, and stores in the result's type and order."""
        block = self._of_block(sizes, Axis(1, 1), Axis(1, 1))._replace(
            padded=False, source=layout, compute=layout.dtype
        )
        return Dispatcher(block, "direct").load(np.full((1, 1, 1, 1), self._total, layout.dtype))

    @np.errstate(all="ignore")
    def __call__(self, dimensions: bytes, source: Array, target: Array) -> int:
        geometry, whole, (height, width) = self._problem.geometry, Dimensions.unpacked(dimensions), self._block
        memory, found = np.empty(2 * geometry.groups * height * width, DOUBLE), 0
        for y, x in itertools.product(range(0, whole.all_rows, height), range(0, whole.all_columns, width)):
            rows, columns = min(height, whole.all_rows - y), min(width, whole.all_columns - x)
            block = whole._replace(all_rows=rows, all_columns=columns)
            sizes = size_class(rows, False), size_class(columns, False)
            top, left = whole.row_before - y * geometry.rows.stride, whole.column_before - x * geometry.columns.stride
            for compute, method in self._ways:
                sums, known = self._buffers(memory, compute, rows, columns)
                row, column, channel = sums.strides
                classes = (stride_class(each, geometry.groups, compute.itemsize) for each in (column, channel))
                layout = Layout(compute, *classes)
                reading = block._replace(
                    row_before=top, column_before=left, target_row=row, target_column=column, target_channel=channel
                )
                attempt = self._attempt(sizes, layout, method)
                attempt.presence(reading.packed(), source, known)
                if known.min() >= attempt.enough:
                    break
                empty = known < attempt.nothing
                if (empty | (known >= attempt.enough)).all():
                    np.copyto(known, np.nan, where=empty)
                    break
            attempt.known(reading.packed(), source, sums)
            sums /= known
            writing = block._replace(
                row_size=rows,
                column_size=columns,
                row_before=0,
                column_before=0,
                source_row=row,
                source_column=column,
                source_channel=channel,
                target_offset=y * whole.target_row + x * whole.target_column,
            )
            found |= self._storer(sizes, layout)(writing.packed(), sums, target)
        return found
