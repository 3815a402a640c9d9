"""From a public call to the code that runs it, by the kind of its arrays: plain, masked, Dask's or xarray's."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.cpu import dispatch
from convlens.ops import arguments, call, exact, masks, shapes
from convlens.ops.signature import Options
from convlens.plan.problem import DOUBLE, Array, DType
from convlens.plan.separable import Separable

if TYPE_CHECKING:
    from convlens.ops.explanation import Explanation


@functools.cache
def loaded(name: str) -> Any:
    """A module of `ops` that a script which filters only plain images should not wait for."""
    with dispatch.importing():
        return importlib.import_module(f"convlens.ops.{name}")


def is_labelled(image: Any) -> bool:
    """An xarray, or a container of them, which gets a clear error."""
    xarray = sys.modules.get("xarray")
    return isinstance(image, tuple(getattr(xarray, name, ()) for name in ("DataArray", "Dataset", "DataTree")))


def _is_lazy(image: Any) -> bool:
    """Whoever holds a Dask array has imported Dask already."""
    return isinstance(image, getattr(sys.modules.get("dask.array"), "Array", ()))


def _frozen(options: tuple[Any, ...]) -> Options:
    return Options._make(call.frozen(options))


def _arrays(
    arrange: shapes.Arrange, image: Any, weights: Any, bias: Any, out: Any
) -> tuple[Any, Array, Array | None, Array | None]:
    if type(image) is not np.ndarray and not _is_lazy(image):
        image = arguments.as_array(image, shapes.NAMES[arrange][0])
    if isinstance(weights, Separable) and weights.ndim > 2:
        raise ValueError(f"a Separable of shape {weights.shape} is one kernel, and no bank; filternd runs it")
    if type(weights) is not np.ndarray:
        weights = arguments.as_array(weights, shapes.NAMES[arrange][1])
    if bias is not None and type(bias) is not np.ndarray:
        bias = arguments.as_array(bias, "bias")
    if out is not None:
        arguments.check_out(out)
    return image, weights, bias, out


def convolve(arrange: shapes.Arrange, image: Any, weights: Any, bias: Any, out: Any, options: tuple[Any, ...]) -> Array:
    """One real 2-D convolution with dense weights."""
    if type(image) is type(weights) is np.ndarray and bias is out is None:  # the usual call has nothing to convert
        return call.prepare(arrange, image, weights, None, None, options).run(image, weights, None, None)
    image, weights, bias, out = _arrays(arrange, image, weights, bias, out)
    if not isinstance(image, np.ndarray):
        lazy: Array = loaded("dask_arrays").run(arrange, image, weights, bias, out, _frozen(options))
        return lazy
    if out is not None and arguments.overlap(image, out):
        image = image.copy(order="K")
    return call.prepare(arrange, image, weights, bias, out, options).run(image, weights, bias, out)


def explain_convolve(
    arrange: shapes.Arrange, image: Any, weights: Any, bias: Any, out: Any, options: tuple[Any, ...]
) -> Explanation:
    image, weights, bias, out = _arrays(arrange, image, weights, bias, out)
    prepare = call.prepare if isinstance(image, np.ndarray) else loaded("dask_arrays").plan
    return prepare(arrange, image, weights, bias, out, _frozen(options)).explain(weights, bias)


def _filter_arguments(name: str, image: Any, kernel: Any, out: Any, given: tuple[Any, ...]) -> tuple[Any, Any, Options]:
    options = _frozen(given)
    if type(image) is not np.ndarray and not _is_lazy(image):
        if name == "image" and options.axes == "auto":
            options = options._replace(axes=shapes.named_channel_axis(image))
        image = arguments.as_array(image, name, masked=True)
    if type(kernel) is not np.ndarray and not isinstance(kernel, Separable):
        kernel = arguments.as_array(kernel, "kernel")
    if out is not None:
        arguments.check_out(out)
    return image, kernel, options


def _as_filternd(image: Any, kernel: Any, options: Options) -> tuple[Any, Options]:
    """From the kernel and options of `filter2d`."""
    letters = shapes.filter2d(image.shape, kernel.shape, options.axes).image_axes
    if kernel.ndim == 1:
        kernel = Separable([1], *kernel.factors) if isinstance(kernel, Separable) else kernel[None]
    return kernel, options._replace(axes=tuple(map(letters.index, "yx")))


def filter(name: str, image: Any, kernel: Any, out: Any, given: tuple[Any, ...]) -> Array:
    """`filter2d` if its first argument's `name` is "image", and else `filternd`."""
    image, kernel, options = _filter_arguments(name, image, kernel, out, given)
    if type(image) is not np.ndarray and masks.has_mask(image):
        return _filter_masked(name, image, kernel, out, options)
    if name == "image":
        if call.is_one_convolution(image, kernel, out, options):
            return convolve(shapes.filter2d, image, kernel, None, out, options)
        kernel, options = _as_filternd(image, kernel, options)
    run = loaded("nd.call").run if isinstance(image, np.ndarray) else loaded("dask_arrays").run_nd
    return run(image, kernel, out, options, name=name)  # type: ignore[no-any-return]


def explain_filter(name: str, image: Any, kernel: Any, out: Any, given: tuple[Any, ...]) -> Explanation:
    image, kernel, options = _filter_arguments(name, image, kernel, out, given)
    if masks.has_mask(image):
        from dataclasses import replace

        image, dtype, options = _in_floats(name, image, kernel, out, options)
        plan = explain_filter(name, image, kernel, out if _is_lazy(image) else None, options)
        return replace(plan, dtype=dtype)
    if name == "image":
        if call.is_one_convolution(image, kernel, out, options):
            return explain_convolve(shapes.filter2d, image, kernel, None, out, options)
        kernel, options = _as_filternd(image, kernel, options)
    if loaded("nd.call").is_one_plane(image, kernel, out, options):
        return explain_convolve(shapes.plane, image, kernel, None, out, options._replace(axes=None))
    if isinstance(image, np.ndarray):
        whole = loaded("nd.call").prepare((image.shape, image.strides, image.dtype), kernel, out, options, name=name)
    else:
        whole = loaded("dask_arrays").plan_nd(image, kernel, out, options, name)
    return whole.explain()  # type: ignore[no-any-return]


def _in_floats(name: str, image: Any, kernel: Any, out: Array | None, options: Options) -> tuple[Any, DType, Options]:
    """A masked image with NaN in place of its mask, the result's type, and options for sums that can hold NaN."""
    image = _with_nans(image)
    arguments.check_type(image.dtype, name, complex=True)
    dtype, compute = arguments.types(image.dtype, options.dtype, None if out is None else out.dtype, kernel.dtype)
    if dtype.kind in "iu" and exact.are_whole(kernel.factors if isinstance(kernel, Separable) else kernel):
        compute = DOUBLE  # the engine no longer sees whether the pixels were integers
    return image, dtype, options._replace(dtype=dtype if dtype.kind in "fc" else compute)


def _filter_masked(name: str, image: Any, kernel: Any, out: Array | None, options: Options) -> Array:
    image, dtype, options = _in_floats(name, image, kernel, out, options)
    if _is_lazy(image):
        lazy: Any = filter(name, image, kernel, out, options)
        return lazy.map_blocks(_masked, dtype, meta=np.ma.masked_array(np.empty((0,) * lazy.ndim, dtype)))  # type: ignore[no-any-return]
    if dtype.kind in "fc":
        return _masked(filter(name, image, kernel, out, options), dtype)
    kernel, options = _as_filternd(image, kernel, options) if name == "image" else (kernel, options)
    whole = loaded("nd.call").prepare((image.shape, image.strides, image.dtype), kernel, None, options, name=name)
    return whole.run_masked(image, out, dtype, _masked)  # type: ignore[no-any-return]


def _with_nans(image: Any) -> Any:
    if not _is_lazy(image):
        return masks.with_nans(image)
    floats = np.empty((0,) * image.ndim, np.result_type(image.dtype, np.float32))
    return image.map_blocks(np.ma.asarray).map_blocks(masks.with_nans, meta=floats)


def _masked(sums: Array, dtype: DType, out: Array | None = None) -> Array:
    """Floats with a mask where they are NaN. On the way to an integer `dtype` they are overwritten."""
    missing = np.isnan(sums)
    if dtype.kind in "fc":
        return np.ma.masked_array(sums, missing, fill_value=np.nan)
    sums[missing] = 0
    # A kernel of one weight rounds as any other call does.
    whole = filter("array", sums, [1], out, (None, 0, "edge", 1, 1, 0, False, dtype, "direct", "propagate"))
    return np.ma.masked_array(whole, missing)
