"""A call of `filternd`: its checked arguments, its result's layout, and the filter that computes it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.planning.planner import METHODS
from convlens.geometry import Axis
from convlens.ops import arguments, call, exact, shapes
from convlens.ops.nd import complex_parts
from convlens.ops.nd.real import RealFilter
from convlens.ops.nd.source import Filter, Slide, Source, box_shape, dense_strides, each_box
from convlens.ops.nd.weights import Weights, dispatcher_of
from convlens.ops.shapes import Form, Shape
from convlens.ops.signature import Options
from convlens.plan.problem import DOUBLE, Array, DType
from convlens.plan.separable import Separable

if TYPE_CHECKING:
    from convlens.ops.explanation import Explanation

CACHED_CALLS, CACHED_KERNELS = 64, 32
# A larger kernel takes far longer to apply than to prepare, and is not kept.
KEPT_KERNEL_BYTES = 32 << 10
MASKED_BLOCK_VALUES = 1 << 18


class _Kernel(NamedTuple):
    """A kernel's values. Small ones are bytes, by which they are found again, since an array may change in place."""

    shape: Shape
    dtype: DType
    values: Any  # bytes or an array; for a `Separable`, a tuple of each factor's bytes
    is_kept: bool


@np.errstate(all="ignore")
def _terms(kernel: _Kernel, axes: Shape, ndim: int, flip: bool) -> list[tuple[complex, Weights]]:
    """Real kernels with one axis for each of the array's."""
    shape, dtype, values, _ = kernel
    if isinstance(values, tuple):
        given = {
            axis: np.frombuffer(each, dtype)[:: -1 if flip else 1] for axis, each in zip(axes, values, strict=True)
        }
        return complex_parts.terms_of(tuple([given.get(axis, np.ones(1)) for axis in range(ndim)]))
    dense = np.ndarray(shape, dtype, values) if isinstance(values, bytes) else values
    dense = dense if dtype.kind in "fc" else dense.astype(np.float64)
    arguments.finite(dense, "kernel", dense.dtype)
    spread = (np.flip(dense) if flip else dense).reshape(shape + (1,) * (ndim - len(shape)))
    return complex_parts.terms_of(np.moveaxis(spread, range(len(shape)), axes))


_kept_terms = functools.lru_cache(CACHED_KERNELS)(_terms)


class Call:
    def __init__(self, array: Form, kernel: _Kernel, out: Form | None, in_double: bool, name: str, *given: Any) -> None:
        options, (shape, strides, dtype) = Options(*given), array
        self.axes = shapes.filternd(shape, kernel.shape, options.axes, name)
        count = len(self.axes)
        arguments.check_type(dtype, name, complex=True)
        arguments.check_type(kernel.dtype, "kernel", complex=True)
        self.dtype, self._compute = arguments.types(dtype, options.dtype, out and out[2], kernel.dtype)
        self._compute = DOUBLE if in_double else self._compute
        self._method = arguments.choice(options.method, "method", METHODS)
        self._nan = arguments.choice(options.nan, "nan", arguments.NAN_RULES)
        self.borders = arguments.borders(options.border, count)
        steps = (
            arguments.steps(value, what, count=count)
            for value, what in ((options.strides, "strides"), (options.dilations, "dilations"))
        )
        sizes = [shape[axis] for axis in self.axes]
        self.windows = tuple(
            map(Axis.padded, sizes, kernel.shape, *steps, arguments.padding(options.padding, count=count))
        )
        if any(window.out < 1 for window in self.windows):
            raise shapes.does_not_fit((name, "kernel"), self.windows, options.padding)

        slides, firsts, result = list(map(Slide, shape)), [0] * len(shape), list(shape)
        for axis, window, border in zip(self.axes, self.windows, self.borders, strict=True):
            is_padded = window.before or window.reach(window.out) > window.size
            slides[axis] = Slide(*window[:4], border if is_padded else None, window.pads_locally(border))
            firsts[axis], result[axis] = -window.before, window.out
        self._firsts, self.shape = tuple(firsts), tuple(result)
        fill = arguments.fill(options.fill, self._compute, complex=dtype.kind == "c")
        fill = float(options.fill) if exact.applies(dtype, self.dtype, self._compute) else fill  # float32 may round it
        self._fill = fill if any(slide.border == "constant" for slide in slides) else 0.0
        self._source = Source(dtype, strides, tuple(slides), self._fill.real)
        self._bytes = math.prod(result) * self.dtype.itemsize
        if out:
            call.check_target(out, self.shape)
        self._target = out or (self.shape, dense_strides(result, self._source.order, self.dtype.itemsize), self.dtype)

        terms = _kept_terms if kernel.is_kept else _terms
        self._terms = terms(kernel, self.axes, len(shape), arguments.flag(options.flip, "flip"))
        self._check_weights()
        self._filter: Filter | None = None
        self._bound: Filter | None = None  # the same, for the whole result alone

    @np.errstate(all="ignore")
    def _check_weights(self) -> None:
        weights, largest = self._terms[0][1], max([weights.largest for _, weights in self._terms])
        arguments.check_range(largest, "kernel", self._compute)
        if self._nan != "propagate":
            arguments.check_averages(self._nan, weights.total, weights.magnitude, len(self._terms) > 1)
            if weights.total > float(np.finfo(self._compute).max):  # it is applied as one weight
                self._compute = DOUBLE
        dtype = self._source.dtype
        if exact.applies(dtype, self.dtype, self._compute) and exact.are_whole(weights.values):
            bound = weights.magnitude * exact.largest_pixel(dtype, self._source.fill)
            self._compute, self._method = exact.way(bound, math.prod(weights.shape), self._compute, self._method)
            if self._interpolates(self._source):  # which scales the weights, so they are whole no more
                self._compute = DOUBLE

    def _interpolates(self, source: Source) -> bool:
        return self._nan != "propagate" and (source.dtype.kind == "f" or math.isnan(source.fill))

    def _real(self, weights: Weights, source: Source) -> Filter:
        if not self._interpolates(source):
            return RealFilter(source, weights, self._compute, self._method)
        with dispatch.importing():
            from convlens.ops.nd.interpolate import Interpolation

        return Interpolation(source, weights, self._compute, self._method, self._nan == "preserve")

    @np.errstate(all="ignore")
    def _make_filter(self) -> Filter:
        source, is_complex = self._source, self._source.dtype.kind == "c"
        fill = complex(math.nan, math.nan) if self._nan != "propagate" and self._fill != self._fill else self._fill
        terms = []
        for unit, weights in self._terms:
            real = functools.partial(self._real, weights)
            terms.append((unit, complex_parts.of_both_parts(source, fill, real) if is_complex else real(source)))
        filter = terms[0][1]
        if len(terms) > 1 or (self.dtype.kind == "c" and not is_complex):
            term = np.result_type(self._compute, np.complex64) if is_complex else self._compute
            filter = complex_parts.Sum(source, terms, term, self._terms[0][1].parts[0].size)
        self._filter = filter
        return filter

    def _bind(self) -> Filter:
        filter = self._filter or self._make_filter()
        self._bound = filter = filter.into(self._target) if isinstance(filter, RealFilter) else filter
        return filter

    def run(self, array: Array, out: Array | None) -> Array:
        result = call.new_result(*self._target, self._bytes) if out is None else out
        if (self._bound or self._bind())(array, result, self._firsts):
            raise arguments.holds_nan(result.dtype)
        return result

    def run_masked(self, array: Array, out: Array | None, dtype: DType, mask: Callable[..., Any]) -> Array:
        """Into a type that cannot hold NaN. `mask(sums, dtype, out)` stores one box, and gives it with its mask."""
        source, size = self._source, math.prod(self.shape) * dtype.itemsize
        if out is None:
            out = call.new_result(self.shape, dense_strides(self.shape, source.order, dtype.itemsize), dtype, size)
        call.check_target((out.shape, out.strides, dtype), self.shape)
        box = box_shape(source, self.shape, lambda box: math.prod(box) <= MASKED_BLOCK_VALUES, {})
        targets = out, np.empty_like(out, bool, subok=False)
        for (part, own), (missing, _) in zip(
            *(each_box(source, each, self._firsts, box) for each in targets), strict=True
        ):
            sums = np.empty_like(missing, self.dtype)
            (self._filter or self._make_filter())(array, sums, own)
            missing[...] = mask(sums, dtype, part).mask
        return np.ma.masked_array(*targets)

    @np.errstate(all="ignore")
    def explain(self) -> Explanation:
        """Complex numbers and missing pixels take several real convolutions, each like the first."""
        with dispatch.importing():
            from convlens.ops.explanation import Explanation

        source, (shape, strides, dtype) = self._source, self._target
        real = RealFilter(
            source._replace(dtype=complex_parts.part_type(source.dtype)), self._terms[0][1], self._compute, self._method
        )
        estimate = real.estimate((shape, strides, complex_parts.part_type(dtype)))
        count = len(self._terms) * (1 + (source.dtype.kind == "c"))
        products = count * math.prod(shape) * math.prod([window.taps for window in self.windows])
        estimate = estimate.times(count * (1 + (self._nan != "propagate")))
        return Explanation.made(shape, (dtype, real.compute), self.windows, self.borders, products, estimate)


_cached = functools.lru_cache(CACHED_CALLS, typed=True)(Call)
call.PLAN_CACHES += [_cached, _kept_terms, dispatcher_of]


def prepare(
    array: Form,
    kernel: Array | Separable,
    out: Array | None,
    options: tuple[Any, ...],
    in_double: bool = False,
    name: str = "array",
) -> Call:
    target = None if out is None else (out.shape, out.strides, out.dtype)
    if isinstance(kernel, Separable):
        count = sum(kernel.shape) if options[-2] in ("auto", "lowrank") else kernel.size  # others build the dense form
        own = _Kernel(kernel.shape, kernel.dtype, kernel.key, count * kernel.dtype.itemsize <= KEPT_KERNEL_BYTES)
    else:
        is_kept = kernel.nbytes <= KEPT_KERNEL_BYTES
        own = _Kernel(kernel.shape, kernel.dtype, kernel.tobytes() if is_kept else kernel, is_kept)
    return (_cached if own.is_kept else Call)(array, own, target, in_double, name, *options)


def is_one_plane(array: Any, kernel: Any, out: Array | None, options: tuple[Any, ...]) -> bool:
    """Whether `filter2d`'s own way serves, on which a new shape or kernel costs a tenth as much."""
    is_image = type(array) is np.ndarray and array.ndim == kernel.ndim == 2 and options[0] in (None, (0, 1), (-2, -1))
    return is_image and 1 not in kernel.shape and call.is_one_convolution(array, kernel, out, options)


def run(
    array: Array,
    kernel: Array | Separable,
    out: Array | None,
    options: tuple[Any, ...],
    in_double: bool = False,
    name: str = "array",
) -> Array:
    """`options` are hashable, and in the order of `Options`. `in_double` computes any result in float64."""
    if array.dtype.kind == "c" and str(options[-1]).lower() != "propagate":  # NaN in one part marks the whole pixel
        array = np.where(np.isnan(array), array.dtype.type(complex(math.nan, math.nan)), array)
    elif out is not None and arguments.overlap(array, out):
        array = array.copy(order="K")
    if type(kernel) is np.ndarray and not in_double and is_one_plane(array, kernel, out, options):
        return call.prepare(shapes.plane, array, kernel, None, out, (None, *options[1:])).run(array, kernel, None, out)
    return prepare((array.shape, array.strides, array.dtype), kernel, out, options, in_double, name).run(array, out)
