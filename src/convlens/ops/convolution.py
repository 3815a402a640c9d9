"""The public calls: check the arguments, plan, and hand over."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from convlens.cpu import dispatch
from convlens.ops import arguments, call, masks, shapes
from convlens.ops.signature import Options
from convlens.plan.problem import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from convlens.ops.explanation import Explanation

Steps: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int] | Sequence[Sequence[int]]


def conv(
    image: ArrayLike,
    bank: ArrayLike,
    *,
    padding: Padding = "valid",
    border: str = "constant",
    strides: Steps = 1,
    dilations: Steps = 1,
    fill: float = 0,
    flip: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    method: str = "auto",
    channel_axis: int = -1,
) -> Array:
    """Slide a bank of kernels over an image, as a CNN does, and give one map a filter.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        A Dask array gives a lazy Dask array.
    bank : (kh, kw) or (F, kh, kw) array; for an image with channels, (F, kh, kw, C)
        Weights are used as they are: not flipped, and not normalised. Channels are summed.
    padding : "valid", "same", "full", int, (rows, columns) or ((top, bottom), (left, right))
    border : "constant", "edge", "symmetric", "reflect" or "wrap"
        What the padding holds, as in `numpy.pad`.
    strides, dilations : int or (rows, columns)
    fill : float
        The constant border's value.
    flip : bool
        Turn the kernels by 180 degrees first, which gives mathematical convolution.
    dtype : type, optional
        By default `numpy.result_type(image.dtype, float32)`. Integers round half to even, and clamp.
    out : array, optional
        Receives the result. It may overlap `image`.
    method : "auto", "direct", "lowrank", "fft", "layer" or "winograd"
        All keep the same accuracy; "auto" takes the cheapest, and `explain` says which.
    channel_axis : int
        Where a 3-D image has its channels. The result has its maps there too.

    Returns
    -------
    (H', W', F) array

    Examples
    --------
    >>> conv([[1, 2, 4], [1, 2, 4]], [[-1, 0, 1]])[..., 0]
    array([[3.],
           [3.]])
    """
    options = (channel_axis, padding, border, strides, dilations, fill, flip, dtype, method, "propagate")
    return _run(shapes.conv, image, bank, None, out, options)


def filter2d(
    image: ArrayLike,
    kernel: ArrayLike,
    *,
    padding: Padding = "same",
    border: str = "reflect",
    nan: str = "propagate",
    strides: Steps = 1,
    dilations: Steps = 1,
    fill: float = 0,
    flip: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    method: str = "auto",
    channel_axis: int | Literal["auto"] = "auto",
) -> Array:
    """Filter each channel of an image with one kernel.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        The masked pixels of a masked array count as NaN, and the result is masked where it is NaN.
    kernel : (kh, kw) array; a 1-D kernel is one row
    nan : "propagate" or "interpolate"
        "interpolate" leaves NaN pixels out and rescales the other weights, which must not be negative.
    channel_axis : int or "auto"
        "auto" takes the last of three axes if it has at most 4 channels or is the shortest, and else refuses.

    The other parameters are those of `conv`.

    Returns
    -------
    (H', W') or (H', W', C) array

    Examples
    --------
    >>> filter2d(np.uint8([[0, 3, 0]]), [0.25, 0.5, 0.25], border="constant")
    array([[0.75, 1.5 , 0.75]], dtype=float32)
    """
    options: tuple[Any, ...] = (channel_axis, padding, border, strides, dilations, fill, flip, dtype, method, nan)
    if type(image) is not np.ndarray:
        if _is_labelled(image):
            from convlens.ops import labelled

            keywords = dict(zip(("channel_axis", *Options._fields[1:]), options, strict=True), out=out)
            return labelled.run(filter2d, image, kernel, keywords)  # type: ignore[no-any-return]
        options = (shapes.named_channel_axis(image) if channel_axis == "auto" else channel_axis, *options[1:])
        image = image if _is_lazy(image) else arguments.as_array(image, "image", masked=True)
        if masks.has_mask(image):
            return _filter_masked(image, kernel, out, Options(*options))
    return _run(shapes.filter2d, image, kernel, None, out, options)


def conv2d(
    input: ArrayLike,
    filters: ArrayLike,
    strides: Steps = 1,
    padding: Padding = "valid",
    data_format: str = "NHWC",
    dilations: Steps = 1,
    *,
    bias: ArrayLike | None = None,
    border: str = "constant",
    fill: float = 0,
    flip: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    method: str = "auto",
) -> Array:
    """A CNN layer on a batch: what `tf.nn.conv2d` gives for the same arguments.

    Parameters
    ----------
    input : (N, H, W, C) array, or (N, C, H, W) with `data_format="NCHW"`
    filters : (kh, kw, C / groups, F) array
        The number of groups follows from the shapes.
    strides, padding, dilations
        As in `conv`, or TensorFlow's four-element lists.
    bias : (F,) array, optional

    The other parameters are those of `conv`.

    Returns
    -------
    (N, H', W', F) or (N, F, H', W') array, in C order

    Examples
    --------
    >>> conv2d(np.ones((8, 28, 28, 1)), np.ones((5, 5, 1, 6)), [1, 2, 2, 1], "SAME").shape
    (8, 14, 14, 6)
    """
    options = (data_format, padding, border, strides, dilations, fill, flip, dtype, method, "propagate")
    return _run(shapes.conv2d, input, filters, bias, out, options)


_ARRANGEMENTS: dict[Callable[..., Array], shapes.Arrange] = {
    conv: shapes.conv,
    filter2d: shapes.filter2d,
    conv2d: shapes.conv2d,
}


def explain(*args: Any, **options: Any) -> Explanation:
    """The plan for a call, without running it: output shape, padding, method, why, and cost.

    `explain(image, bank, ...)` is the plan of `conv`. For another call, name it first, as in
    `explain(filter2d, image, kernel, ...)`.

    Examples
    --------
    >>> plan = explain(filter2d, np.zeros((1080, 1920), np.float32), np.ones((15, 15)))
    >>> plan.method, plan.padding
    ('lowrank', ((7, 7), (7, 7)))
    """
    function, args = (args[0], args[1:]) if args and callable(args[0]) else (conv, args)
    from convlens.ops.explanation import Explanation

    if function not in _ARRANGEMENTS:
        raise TypeError(f"explain takes conv, filter2d or conv2d, not {function!r}")
    import inspect

    bound = inspect.signature(function).bind(*args, **options)
    bound.apply_defaults()
    given = {"nan": "propagate", "bias": None} | bound.arguments
    image = bound.args[0]
    if function is filter2d and _is_labelled(image):
        from convlens.ops import labelled

        image, given = labelled.unlabelled(image, given)
    given["axes"] = given.get("channel_axis", given.get("data_format"))
    arrange = _ARRANGEMENTS[function]
    if function is filter2d and masks.has_mask(image):
        image = _with_nans(image)
    image, weights, bias, out = _arrays(arrange, image, bound.args[1], given["bias"], given["out"])
    chosen = tuple(given[name] for name in Options._fields)
    if isinstance(image, np.ndarray):
        return Explanation.of(call.prepare(arrange, image, weights, bias, out, chosen), weights)
    from convlens.ops import dask_arrays

    return Explanation.of(dask_arrays.plan(arrange, image, weights, bias, out, _frozen(chosen)), weights)


def set_threads(count: int | None = None) -> None:
    """Use at most `count` threads a call; by default, the cores that the process may use, up to `OMP_NUM_THREADS`.

    Results are the same bits at any count.
    """
    dispatch.set_threads(None if count is None else arguments.whole(count, "count", 1))


def _filter_masked(image: Any, kernel: Any, out: Array | None, options: Options) -> Array:
    if out is not None:
        arguments.check_out(out)
    image = _with_nans(image)
    arguments.check_type(image.dtype, "image")
    dtype, compute = arguments.types(image.dtype, options.dtype, None if out is None else out.dtype)
    sums = _run(shapes.filter2d, image, kernel, None, None, options._replace(dtype=compute))
    if not _is_lazy(sums):
        return _masked(sums, dtype, out)
    if out is not None:
        raise TypeError("image is a Dask array, whose result is lazy; leave out= out, and call result.store(out)")
    lazy: Any = sums
    return lazy.map_blocks(_masked, dtype, meta=_masked(np.empty((0,) * sums.ndim, dtype), dtype))  # type: ignore[no-any-return]


def _with_nans(image: Any) -> Any:
    if not _is_lazy(image):
        return masks.with_nans(image)
    floats = np.empty((0,) * image.ndim, np.result_type(image.dtype, np.float32))
    return image.map_blocks(np.ma.asarray).map_blocks(masks.with_nans, meta=floats)


def _masked(sums: Array, dtype: np.dtype[Any], out: Array | None = None) -> Array:
    """Floats, which are overwritten, as `dtype` with a mask where they are NaN."""
    missing = np.isnan(sums)
    if dtype.kind != "f":
        sums[missing] = 0
    if out is not None or dtype != sums.dtype:
        sums = filter2d(sums, [[1]], dtype=dtype, out=out, channel_axis=-1)  # rounds as any other call does
    return np.ma.masked_array(sums, missing, fill_value=np.nan if dtype.kind == "f" else None)


def _is_lazy(image: Any) -> bool:
    """Whoever holds a Dask array has imported Dask already."""
    return isinstance(image, getattr(sys.modules.get("dask.array"), "Array", ()))


def _is_labelled(image: Any) -> bool:
    """An xarray, or a container of them, which gets a clear error."""
    xarray = sys.modules.get("xarray")
    return isinstance(image, tuple(getattr(xarray, name, ()) for name in ("DataArray", "Dataset", "DataTree")))


def _frozen(options: tuple[Any, ...]) -> Options:
    return Options(*map(arguments.frozen, options, Options._fields))


def _arrays(
    arrange: shapes.Arrange, image: Any, weights: Any, bias: Any, out: Any
) -> tuple[Any, Array, Array | None, Array | None]:
    if type(image) is not np.ndarray and not _is_lazy(image):
        image = arguments.as_array(image, shapes.NAMES[arrange][0])
    if type(weights) is not np.ndarray:
        weights = arguments.as_array(weights, shapes.NAMES[arrange][1])
    if bias is not None and type(bias) is not np.ndarray:
        bias = arguments.as_array(bias, "bias")
    if out is not None:
        arguments.check_out(out)
    return image, weights, bias, out


def _run(arrange: shapes.Arrange, image: Any, weights: Any, bias: Any, out: Any, options: tuple[Any, ...]) -> Array:
    if type(image) is type(weights) is np.ndarray and bias is out is None:  # the usual call has nothing to convert
        return call.prepare(arrange, image, weights, None, None, options).run(image, weights, None, None)
    image, weights, bias, out = _arrays(arrange, image, weights, bias, out)
    if not isinstance(image, np.ndarray):
        from convlens.ops import dask_arrays

        lazy: Array = dask_arrays.run(arrange, image, weights, bias, out, _frozen(options))
        return lazy
    if out is not None and arguments.overlap(image, out):
        image = image.copy(order="K")
    return call.prepare(arrange, image, weights, bias, out, options).run(image, weights, bias, out)
