"""A call on arrays of given shapes. It finds its size class, and the dimensions that the compiled code binds."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.planning import fourier, tuning
from convlens.cpu.runtime import results
from convlens.geometry import Geometry
from convlens.ops import arguments, shapes
from convlens.ops.call_class import CallClass
from convlens.ops.shapes import Form
from convlens.ops.signature import Options, Signature
from convlens.plan.problem import KEPT_BYTES, PACKING, Array, Dimensions, DType, Layout, size_class, stride_class

if TYPE_CHECKING:
    from convlens.ops.explanation import Explanation

CACHED_CALLS, CACHED_CLASSES = 64, 512
# A smaller image in column order is turned cheaply as it is loaded, and needs no loop of its own.
TRANSPOSED_FROM = 1 << 14
_MOST_BYTES = 1 << 62
_ONE, _ZERO = (1,), (0,)  # the size and the stride of an axis that an array lacks

_signature = functools.lru_cache(CACHED_CLASSES, typed=True)(Signature)
_call_class = functools.lru_cache(CACHED_CLASSES)(CallClass)


def _nyxc(
    shape: shapes.Shape, strides: shapes.Shape, itemsize: int, axes: str
) -> tuple[int, int, int, int, shapes.Shape]:
    """The numbers of images, rows, columns and channels, and their strides.

    An axis of length 1 has no stride of its own, so it gets the one that lets the fastest loops run.
    """
    pick = shapes.reordering(axes, "nyxc")
    (images, rows, columns, channels), (image, row, column, channel) = pick(shape + _ONE), pick(strides + _ZERO)
    steps = image, row, column if columns > 1 else itemsize * channels, channel if channels > 1 else itemsize
    return images, rows, columns, channels, steps


def _is_column_major(form: Form, axes: str) -> bool:
    """Whether a single image's columns, and not its rows, are the runs in memory."""
    _, height, width, _, (_, row, column, _) = _nyxc(form[0], form[1], 1, axes)
    return "n" not in axes and height > 1 and (width == 1 or 0 < abs(row) < abs(column))


class Call:
    """This runs for every new shape, so it does little more than arithmetic on a few integers."""

    __slots__ = ("_bytes", "_strides", "dimensions", "of_class", "shape", "signature")

    def __init__(
        self,
        arrange: shapes.Arrange,
        image: Form,
        weights: shapes.Shape,
        bias: shapes.Shape | None,
        out: Form | None,
        *options: Any,
    ) -> None:
        shape, strides, dtype = image
        if 0 in shape or 0 in weights:
            shapes.check_not_empty(shapes.NAMES[arrange], shape, weights)
        arrangement, item = arrange(shape, weights, options[0]), dtype.itemsize
        images, height, width, channels, source = _nyxc(shape, strides, item, arrangement.image_axes)
        may_turn = height * width * channels >= TRANSPOSED_FROM and (width == 1 or abs(source[1]) < abs(source[2]))
        transposed = may_turn and _prefers_transposed(arrangement, image, out)
        if transposed:
            images, height, width, channels, source = _nyxc(shape, strides, item, arrangement.transposed().image_axes)
        self.signature = signature = _signature(
            arrange, arrangement, transposed, channels, dtype, weights, bias, out and out[2], *options
        )

        rows, top, row_class, pads_rows, _ = signature.slide_down(height)
        columns, left, column_class, pads_columns, locally = signature.slide_across(width)
        if rows < 1 or columns < 1:
            raise signature.does_not_fit(height, width)
        maps, itemsize, to_result = signature.maps, signature.dtype.itemsize, signature.to_result
        self.shape, self._bytes = to_result((images, rows, columns, maps)), images * rows * columns * maps * itemsize
        if self._bytes >= _MOST_BYTES:
            raise _too_large(self.shape, signature.dtype, self._bytes)

        target, layout = self._strides_of(out) if out else ((), None)
        column, channel = source[2:]
        if not 0 < channel <= column <= channels * item:  # else they are as near as in any picture
            column, channel = stride_class(column, channels, item), stride_class(channel, channels, item)
        batch = 1 if images == 1 else size_class(images, True)[1]
        padded = pads_rows or pads_columns
        self.of_class = _call_class(signature, batch, row_class, column_class, padded, locally, column, channel, layout)
        if not out:
            target = _new_strides(self.of_class.order, rows, columns, maps, itemsize)
            self._strides = to_result(target)
        self.dimensions = PACKING.pack(images, rows, columns, height, width, top, left, *source, *target, 0, 0)

    def _strides_of(self, out: Form) -> tuple[shapes.Shape, Layout]:
        shape, strides, dtype = out
        check_target(out, self.shape)
        target = _nyxc(shape, strides, dtype.itemsize, self.signature.arrangement.result_axes)[4]
        return target, Layout(dtype, *(stride_class(each, self.signature.maps, dtype.itemsize) for each in target[2:]))

    @property
    def geometry(self) -> Geometry:
        """The call's own, also where the engine runs it transposed."""
        signature, own = self.signature, Dimensions.unpacked(self.dimensions)
        images, sizes = own.all_images, (own.row_size, own.column_size)
        axes = [window.over(size) for window, size in zip(signature.windows, sizes, strict=True)]
        geometry = signature.geometry(images, *axes)
        return (
            geometry._replace(rows=axes[1], columns=axes[0], borders=geometry.borders[::-1])
            if signature.transposed
            else geometry
        )

    @np.errstate(all="ignore")
    def explain(self, weights: Array, bias: Array | None) -> Explanation:
        with dispatch.importing():
            from convlens.ops.explanation import Explanation

        geometry, dispatcher = self.geometry, self.of_class.dispatcher_for(weights, bias)
        types, axes = (self.signature.dtype, dispatcher.problem.compute), (geometry.rows, geometry.columns)
        estimate = dispatcher.estimate(self.signature.canonical(weights, types[1]), geometry.outputs)
        return Explanation.made(self.shape, types, axes, geometry.borders, geometry.outputs * geometry.terms, estimate)

    def run(self, image: Array, weights: Array, bias: Array | None, out: Array | None) -> Array:
        of_class, checks_late = self.of_class, False
        result = new_result(self.shape, self._strides, self.signature.dtype, self._bytes) if out is None else out
        if weights.nbytes > KEPT_BYTES:
            checks_late = out is None and of_class.checks_late(weights)
            run = of_class.load(weights, bias, checked=not checks_late)
        else:
            key = (weights.tobytes(), weights.dtype, None if bias is None else (bias.tobytes(), bias.dtype))
            for known, run in of_class.recent:  # noqa: B007
                if known == key:
                    break
            else:
                run = of_class.load_and_keep(key, weights, bias)
        if run(self.dimensions, image, result):
            raise arguments.holds_nan(result.dtype)
        if checks_late:
            first_pixel = tuple(slice(None) if axis == "c" else 0 for axis in self.signature.arrangement.result_axes)
            if not np.isfinite(result[first_pixel]).all():
                arguments.finite(weights, self.signature.names[1], weights.dtype)
        return result


def _too_large(shape: shapes.Shape, dtype: DType, size: int) -> ValueError:
    return ValueError(
        f"the result, {dtype} of shape {shape}, needs {size / 1e9:,.1f} GB, more than can be allocated; "
        "use less padding, a stride or fewer filters, or pass a memory-mapped out"
    )


def new_result(shape: shapes.Shape, strides: shapes.Shape, dtype: DType, size: int) -> Array:
    if size < results.ALIGNED_FROM:
        return np.ndarray(shape, dtype, None, 0, strides)
    try:
        return results.allocate(shape, dtype, strides, size)
    except (MemoryError, ValueError, OverflowError):
        raise _too_large(shape, dtype, size) from None


def check_target(out: Form, shape: shapes.Shape) -> None:
    if out[0] != shape:
        raise ValueError(f"out has shape {out[0]}, but the result has shape {shape}; make them agree")
    if _overlaps_itself(out):
        raise ValueError(f"out's strides {out[1]} put several results in one place; pass an ordinary array")


def _prefers_transposed(arrangement: shapes.Arrangement, image: Form, out: Form | None) -> bool:
    if not _is_column_major(image, arrangement.image_axes):
        return False
    return out is None or (
        len(out[0]) == len(arrangement.result_axes) and _is_column_major(out, arrangement.result_axes)
    )


def _new_strides(order: str, rows: int, columns: int, maps: int, itemsize: int) -> shapes.Shape:
    """From one image, row, column and map to the next."""
    line = columns * itemsize
    if order == "yxc" or maps == 1:
        return rows * line * maps, line * maps, maps * itemsize, itemsize
    if order == "cyx":
        return rows * line * maps, line, itemsize, rows * line
    return rows * line * maps, line * maps, itemsize, line


def _overlaps_itself(form: Form) -> bool:
    extent = form[2].itemsize
    for step, size in sorted((abs(step), size) for size, step in zip(form[0], form[1], strict=True) if size > 1):
        if step < extent:
            return True
        extent += step * (size - 1)
    return False


_PLAIN = frozenset([str, int, float, bool, type, type(None), *(type(np.dtype(each)) for each in "BHhfd")])
_NAMES = Options._fields
_cached = functools.lru_cache(CACHED_CALLS, typed=True)(Call)


PLAN_CACHES: list[Any] = [_cached, _signature, _call_class]


def frozen(options: tuple[Any, ...]) -> tuple[Any, ...]:
    """As a cache key, in which NaN is always the same object, since it equals no other."""
    if type(fill := options[5]) is not int and isinstance(fill, float | np.floating) and math.isnan(fill):
        options = (*options[:5], math.nan, *options[6:])
    if _PLAIN.issuperset(map(type, options)):
        return options
    return tuple(
        [each if type(each) in _PLAIN else arguments.frozen(each, _NAMES[n]) for n, each in enumerate(options)]
    )


def is_one_convolution(image: Any, kernel: Any, out: Any, options: tuple[Any, ...]) -> bool:
    """Whether a 2-D filter has a dense kernel, no complex number and no rule for NaN, so that a `Call` can run it."""
    nan, dtype = options[-1], options[-3]
    if type(nan) is not str or nan != "propagate" or type(kernel) is not np.ndarray:
        return False
    if kernel.size >= tuning.THIN_FROM_TAPS and fourier.is_thin(kernel.shape):  # it may be cut into rows
        return False
    if image.dtype.kind == "c" or kernel.dtype.kind == "c" or (out is not None and np.iscomplexobj(out)):
        return False
    try:
        return dtype is None or np.dtype(dtype).kind != "c"
    except (TypeError, ValueError):  # the call names the mistake
        return True


def prepare(
    arrange: shapes.Arrange,
    image: Array,
    weights: Array,
    bias: Array | None,
    out: Array | None,
    options: tuple[Any, ...],
) -> Call:
    return _cached(
        arrange,
        (image.shape, image.strides, image.dtype),
        weights.shape,
        None if bias is None else bias.shape,
        None if out is None else (out.shape, out.strides, out.dtype),
        *frozen(options),
    )


def forget() -> None:
    """Drop every plan, as when the machine that they are for changes."""
    for cache in PLAN_CACHES:
        cache.cache_clear()
