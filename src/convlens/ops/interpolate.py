"""`nan="interpolate"`: the sum over the known pixels, divided by the weight that fell on them.

Where little weight is left, that division magnifies errors. So each block is tried in cheap ways first,
and is done again more precisely if any of its outputs has too little weight for the way that was used.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from convlens.cpu.dispatch import Dispatcher, Run, address
from convlens.geometry import Axis, Geometry
from convlens.plan import factors
from convlens.plan.problem import Array, DType, Layout, Problem

BLOCK_VALUES = 1 << 18
DOUBLE = np.dtype(np.float64)


def check(weights: Array) -> None:
    if weights.min() < 0 or not weights.any():
        raise ValueError(
            f'nan="interpolate" needs a kernel with no negative weight and a positive sum, but its weights run from '
            f'{weights.min():g} to {weights.max():g}; use a smoothing kernel, or nan="propagate"'
        )


class _Way(NamedTuple):
    """Both sums of a block, and the shares of the weight that they can be trusted with."""

    presence: Run
    known: Run
    enough: float  # from here up, the quotient is accurate
    nothing: float  # under this, no weight is left


def _part(axis: Axis, first: int, count: int) -> tuple[Axis, int]:
    """The axis of `count` outputs from `first` on, and its first pixel. Interior parts are all alike."""
    reach, before = axis.reach(min(count, axis.out - first)), axis.before - first * axis.stride
    after = reach - before - axis.size
    if before <= 0 and after <= 0:
        return dataclasses.replace(axis, size=reach, before=0, after=0), -before
    return dataclasses.replace(axis, before=before, after=after), 0  # a negative pad skips pixels


def _errs_in_proportion(method: str, split: factors.Factors | None, weights: Array) -> bool:
    """Whether the error shrinks with the weights in play."""
    if split is None:
        return method in ("direct", "layer")
    kernel = weights[:, :, 0, 0]
    error = np.abs(np.einsum("yr,xr->yx", split.down[0], split.across[0]) - kernel)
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
        # Each way keeps packed weights, so those of a giant kernel are made anew for each block.
        self._way = functools.lru_cache(32 if weights.size <= 1 << 14 else 0)(self._make_way)
        self._storer = functools.lru_cache(8)(self._make_storer)

    def _buffers(self, memory: Array, compute: DType) -> Array:
        """The sums and the known weight, each (rows, columns, channels), ordered as the source is."""
        groups = self._problem.geometry.groups
        values = memory.view(compute)[: 2 * groups * math.prod(self._block)]
        if self._problem.interleaved > 1:
            return values.reshape(2, *self._block, groups)
        return values.reshape(2, groups, *self._block).transpose(0, 2, 3, 1)

    def _make_way(self, part: Geometry, layout: Layout, method: str) -> _Way:
        block = dataclasses.replace(self._problem, geometry=part, target=layout, compute=layout.dtype)
        weights, single = self._weights.astype(layout.dtype), layout.dtype.itemsize == 4
        presence, known = (Dispatcher(dataclasses.replace(block, reads=n), method) for n in ("presence", "known"))
        plan, split = presence.planner.choose(weights)
        if _errs_in_proportion(plan.method, split, weights):  # then only underflow limits it
            enough, noise = (1e-12, 1e-30) if single else (0, 0)
        else:
            enough, noise = 0.5 if layout.dtype == self._problem.compute else 1e-7, 1e-4 if single else 1e-12
        return _Way(presence.load(weights), known.load(weights), enough, self._smallest / 2 * (self._smallest > noise))

    def _make_storer(self, rows: int, columns: int, layout: Layout) -> Run:
        """A 1x1 kernel brings back the weights' sum, and stores in the result's type and order."""
        part = dataclasses.replace(self._problem.geometry, rows=Axis(rows, 1), columns=Axis(columns, 1))
        block = dataclasses.replace(self._problem, geometry=part, source=layout, compute=layout.dtype)
        return Dispatcher(block, "direct").load(np.full((1, 1, 1, 1), self._total, layout.dtype))

    @np.errstate(all="ignore")
    def __call__(self, source: int, target: int) -> int:
        problem, geometry, (height, width) = self._problem, self._problem.geometry, self._block
        memory, found = np.empty(2 * geometry.groups * height * width, DOUBLE), 0
        for y, x in itertools.product(range(0, geometry.rows.out, height), range(0, geometry.columns.out, width)):
            (rows, top), (columns, left) = _part(geometry.rows, y, height), _part(geometry.columns, x, width)
            part = dataclasses.replace(geometry, rows=rows, columns=columns)
            pixels = source + top * problem.source.row + left * problem.source.column
            for compute, method in self._ways:
                sums, known = self._buffers(memory, compute)[:, : rows.out, : columns.out]
                layout = Layout(compute, 0, *sums.strides)
                way = self._way(part, layout, method)
                way.presence(pixels, address(known))
                if known.min() >= way.enough:
                    break
                empty = known < way.nothing
                if (empty | (known >= way.enough)).all():
                    np.copyto(known, np.nan, where=empty)
                    break
            way.known(pixels, address(sums))
            sums /= known
            corner = target + y * problem.target.row + x * problem.target.column
            found |= self._storer(rows.out, columns.out, layout)(address(sums), corner)
        return found
