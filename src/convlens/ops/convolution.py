"""The public calls: check the arguments, plan, and hand over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from convlens.cpu import dispatch
from convlens.ops import arguments, call, routing, shapes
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
    return routing.convolve(shapes.conv, image, bank, None, out, options)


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
    kernel : (kh, kw) array or `kernels.Separable`; a 1-D kernel is one row
    nan : "propagate", "interpolate" or "preserve"
        "interpolate" leaves NaN pixels out and rescales the other weights, whose sum must be positive.
        "preserve" does the same, but an output whose centre pixel is NaN stays NaN.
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
    if (
        type(image) is type(kernel) is np.ndarray
        and out is None
        and call.is_one_convolution(image, kernel, out, options)
    ):
        return call.prepare(shapes.filter2d, image, kernel, None, None, options).run(image, kernel, None, None)
    return _filter(filter2d, image, kernel, out, options)


def filternd(
    array: ArrayLike,
    kernel: ArrayLike,
    *,
    axes: int | str | Sequence[int | str] | None = None,
    padding: Padding = "same",
    border: str | Sequence[str] = "reflect",
    nan: str = "propagate",
    strides: Steps = 1,
    dilations: Steps = 1,
    fill: complex = 0,
    flip: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    method: str = "auto",
) -> Array:
    """Filter an array along any of its axes with one kernel. Every other axis is a batch.

    Parameters
    ----------
    array : array of any number of axes
    kernel : array or `kernels.Separable`, with one axis for each of `axes`
    axes : int or ints, optional
        By default the array's last ones.
    padding, border, strides, dilations
        One value, or one for each of `axes`. Along one axis, padding is a name, a number or (before, after).

    The other parameters are those of `filter2d`.

    Returns
    -------
    array with the same axes, in the input's memory order

    Examples
    --------
    >>> filternd(np.arange(3).reshape(3, 1, 1), [1, 1, 1], axes=0, border="constant").ravel()
    array([1., 3., 3.])
    """
    options = (axes, padding, border, strides, dilations, fill, flip, dtype, method, nan)
    return _filter(filternd, array, kernel, out, options)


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
    return routing.convolve(shapes.conv2d, input, filters, bias, out, options)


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
    if function not in (conv, filter2d, filternd, conv2d):
        raise TypeError(f"explain takes conv, filter2d, filternd or conv2d, not {function!r}")
    import inspect

    bound = inspect.signature(function).bind(*args, **options)
    bound.apply_defaults()
    given = {"nan": "propagate", "bias": None} | bound.arguments
    (image, weights, *_), name, filters = bound.args, next(iter(bound.arguments)), function in (filter2d, filternd)
    if filters and routing.is_labelled(image):
        image, given = routing.loaded("labelled").unlabelled(image, given)
    given.setdefault("axes", given.get("channel_axis", given.get("data_format")))
    chosen = tuple(given[field] for field in Options._fields)
    if filters:
        return routing.explain_filter(name, image, weights, given["out"], chosen)
    arrange = shapes.conv if function is conv else shapes.conv2d
    return routing.explain_convolve(arrange, image, weights, given["bias"], given["out"], chosen)


def set_threads(count: int | None = None) -> None:
    """Use at most `count` threads a call; by default, the cores that the process may use, up to `OMP_NUM_THREADS`.

    Results are the same bits at any count.
    """
    dispatch.set_threads(None if count is None else arguments.whole(count, "count", 1))


def _filter(function: Callable[..., Array], image: Any, kernel: Any, out: Any, options: tuple[Any, ...]) -> Array:
    name, axes = ("image", "channel_axis") if function is filter2d else ("array", "axes")
    if type(image) is not np.ndarray and routing.is_labelled(image):
        keywords = dict(zip((axes, *Options._fields[1:]), options, strict=True), out=out)
        return routing.loaded("labelled").run(function, image, kernel, keywords)  # type: ignore[no-any-return]
    return routing.filter(name, image, kernel, out, options)
