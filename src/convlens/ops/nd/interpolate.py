"""`nan="interpolate"` and `"preserve"`: the sum over the known pixels, divided by the weight that fell on them.

Where little weight is left, that division magnifies errors. So each box is tried in cheap ways first,
and is done again more precisely if any of its outputs has too little weight for the way that was used.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from convlens.ops.nd.real import RealFilter
from convlens.ops.nd.source import Source, box_shape, dense_strides, each_box
from convlens.ops.nd.weights import Weights
from convlens.ops.shapes import Form, Shape
from convlens.plan.problem import DOUBLE, Array, DType

BLOCK_VALUES = 1 << 18
# Where weights of both signs leave less than this share of their sizes, they cancel.
_CANCELLED = 1e-13


class _Trust(NamedTuple):
    """The shares of the weight that a way of summing can be trusted with."""

    enough: float  # from here up, the quotient is accurate
    noise: float  # a share of 0 may come out as this much


# By the bytes of the type. Where errors shrink with the weights in play, only underflow limits a sum.
_PROPORTIONAL = {4: _Trust(1e-12, 1e-30), 8: _Trust(0, 0)}
# Elsewhere the error follows the whole weight, so half of it must be left, unless the type has digits to spare.
_ABSOLUTE = {4: _Trust(0.5, 1e-4), 8: _Trust(0.5, 1e-12)}
_WITH_SPARE_DIGITS = _Trust(1e-7, 1e-12)


class _Way(NamedTuple):
    presence: RealFilter
    known: RealFilter


class Interpolation:
    """A `Filter`. If it `preserves`, an output whose centre pixel is missing is NaN."""

    def __init__(self, source: Source, weights: Weights, compute: DType, method: str, preserves: bool) -> None:
        self._source, self._order, self._compute, self._preserves = source, source.order, compute, preserves
        self._weights, ones = weights.over(weights.total), (1,) * len(source.slides)
        self._total, self._smallest = Weights(np.full(ones, weights.total)), self._weights.smallest
        self._plainest = "auto" if weights.are_factors and sum(taps > 1 for taps in weights.shape) > 1 else "direct"
        self._ways = list(dict.fromkeys([(compute, method), (DOUBLE, method), (DOUBLE, self._plainest)]))
        centres = tuple(slide._replace(taps=1, dilation=1) for slide in source.slides)
        presence = source._replace(slides=centres, reads="presence")
        self._centre = functools.cache(lambda dtype: RealFilter(presence, Weights(np.ones(ones)), dtype, "direct"))
        self._way, self._trust = functools.cache(self._make_way), functools.cache(self._find_trust)
        self._storer = functools.cache(lambda buffer: RealFilter(buffer, self._total, buffer.dtype, "direct"))

    def _make_way(self, compute: DType, method: str) -> _Way:
        sources = (self._source._replace(reads=reads) for reads in ("presence", "known"))
        return _Way(*(RealFilter(source, self._weights, compute, method) for source in sources))

    @functools.cached_property
    def _sizes(self) -> RealFilter:
        return RealFilter(self._source._replace(reads="presence"), self._weights.absolute(), DOUBLE, self._plainest)

    def _find_trust(self, way: _Way, buffer: Form) -> tuple[float, float]:
        """The share of the weight that is enough, and that under which none is left."""
        compute, magnitude = buffer[2], self._weights.magnitude
        if way.presence.errs_in_proportion(buffer):
            trust = _PROPORTIONAL[compute.itemsize]
        elif compute == self._compute:
            trust = _ABSOLUTE[compute.itemsize]
        else:
            trust = _WITH_SPARE_DIGITS
        # Half the smallest weight tells nothing from something, if it stands clear of the noise and none can cancel.
        stands_clear = self._smallest > trust.noise * magnitude and not self._weights.has_negative
        return trust.enough, self._smallest / 2 if stands_clear else 0

    def _buffers(self, memory: Array, shape: Shape, compute: DType) -> list[Array]:
        """The sums and the known weight, ordered as the source is."""
        strides, size = dense_strides(shape, self._order, compute.itemsize), math.prod(shape) * compute.itemsize
        return [np.ndarray(shape, compute, memory, offset, strides) for offset in (0, size)]

    def _known_weight(self, source: Array, memory: Array, shape: Shape, firsts: Shape) -> tuple[_Way, Array, Array]:
        """The first way that can be trusted, a buffer, and the known weight, which is NaN or 0 where none is left."""
        signed = self._weights.has_negative
        for compute, method in self._ways:
            way, (spare, known) = self._way(compute, method), self._buffers(memory, shape, compute)
            way.presence(source, known, firsts)
            enough, nothing = self._trust(way, (shape, known.strides, compute))
            if known.min() >= enough:
                return way, spare, known
            sizes = np.abs(known, out=spare) if signed else known
            empty = sizes < nothing
            if (empty | (sizes >= enough)).all():
                np.copyto(known, np.nan, where=empty)
                return way, spare, known
        if signed:
            self._sizes(source, spare, firsts)
            spare *= _CANCELLED
            np.copyto(known, np.nan, where=(known <= spare) & (known >= np.negative(spare, out=spare)))
        return way, spare, known

    @np.errstate(all="ignore")
    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        box = box_shape(self._source, target.shape, lambda box: math.prod(box) <= BLOCK_VALUES, {})
        memory, found = np.empty(2 * math.prod(box), DOUBLE), 0
        for part, own in each_box(self._source, target, firsts, box):
            way, sums, known = self._known_weight(source, memory, part.shape, own)
            if self._preserves:
                slides = self._source.slides
                self._centre(sums.dtype)(
                    source,
                    sums,
                    tuple([first + (slide.reach(1) - 1) // 2 for first, slide in zip(own, slides, strict=True)]),
                )
                np.copyto(known, np.nan, where=sums == 0)
            way.known(source, sums, own)
            sums /= known
            # A kernel of one weight brings back the weights' sum, and stores in the result's type and order.
            found |= self._storer(Source.plain(sums))(sums, part, (0,) * len(own))
        return found
