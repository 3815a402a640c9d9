"""Complex pixels and weights, as real convolutions of their parts."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable

import numpy as np

from convlens.ops.nd.source import Filter, Slide, Source, box_shape, dense_strides, each_box
from convlens.ops.nd.weights import Weights
from convlens.ops.shapes import Shape
from convlens.plan.problem import Array, DType

BLOCK_VALUES = 1 << 17


def part_type(dtype: DType) -> DType:
    return np.empty(0, dtype).real.dtype


def terms_of(values: Array | tuple[Array, ...]) -> list[tuple[complex, Weights]]:
    """Real kernels, each with its coefficient, that add up to a kernel that is dense or given by factors."""
    is_dense = not isinstance(values, tuple)
    parts = [
        [(1, each.real), (1j, each.imag)] if each.dtype.kind == "c" and each.imag.any() else [(1, each.real)]
        for each in (values if isinstance(values, tuple) else (values,))
    ]
    terms = [zip(*term, strict=True) for term in itertools.product(*parts)]
    return [(functools.reduce(operator.mul, units), Weights(own[0] if is_dense else own)) for units, own in terms]


def of_both_parts(source: Source, fill: complex, make: Callable[[Source], Filter]) -> Filter:
    """A real kernel over complex pixels."""
    part = part_type(source.dtype)
    if fill.real != fill.imag:
        real, imag = (make(source._replace(dtype=part, fill=value)) for value in (fill.real, fill.imag))
        return lambda pixels, target, firsts: (
            real(pixels.real, target.real, firsts) | imag(pixels.imag, target.imag, firsts)
        )

    def paired(array: Array) -> Array:
        return array[..., None].view(part_type(array.dtype))

    both = make(Source(part, (*source.strides, part.itemsize), (*source.slides, Slide(2)), fill.real))
    return lambda pixels, target, firsts: both(paired(pixels), paired(target), (*firsts, 0))


class Sum:
    """A `Filter` that adds up real kernels' results, each of type `term`, into a complex target."""

    def __init__(self, source: Source, terms: list[tuple[complex, Filter]], term: DType, weights: int) -> None:
        self._most = max(BLOCK_VALUES, 4 * weights)  # a box much smaller than its kernel is mostly halo
        self._source, self._order, self._terms, self._term = source, source.order, terms, term

    @np.errstate(all="ignore")
    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        box = box_shape(self._source, target.shape, lambda box: math.prod(box) <= self._most, {})
        types = self._term, np.result_type(self._term, np.complex64)
        memories = [np.empty(math.prod(box), dtype) for dtype in types]
        for part, own in each_box(self._source, target, firsts, box):
            term, total = (
                np.ndarray(part.shape, each.dtype, each, 0, dense_strides(part.shape, self._order, each.itemsize))
                for each in memories
            )
            total[...] = 0
            for unit, filter in self._terms:
                filter(source, term, own)
                if term.dtype.kind == "c":
                    total += term if unit == 1 else np.multiply(term, unit, out=term)
                else:
                    side = total.imag if unit.imag else total.real
                    (np.add if unit.real + unit.imag > 0 else np.subtract)(side, term, out=side)
            part[...] = total
        return 0
