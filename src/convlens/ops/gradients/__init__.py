"""The two gradients of `conv2d`. Each takes the call's own arguments, with a shape for the array that is wanted."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlens.cpu import dispatch
from convlens.cpu.layer.filter_gradient import FilterGradient
from convlens.ops import arguments, call, shapes
from convlens.ops.convolution import Padding, Steps
from convlens.ops.gradients.spreading import spread
from convlens.plan.problem import Array, Dimensions, DType, Layout

__all__ = ["conv2d_grad_filters", "conv2d_grad_input"]


def conv2d_grad_input(
    input_shape: Sequence[int],
    filters: ArrayLike,
    grad: ArrayLike,
    strides: Steps = 1,
    padding: Padding = "valid",
    data_format: str = "NHWC",
    dilations: Steps = 1,
    *,
    border: str = "constant",
    fill: float = 0,
    flip: bool = False,
) -> Array:
    """The gradient of `sum(conv2d(input, filters, ...) * grad)` by `input`: the transposed convolution.

    Parameters
    ----------
    input_shape : (N, H, W, C), or (N, C, H, W) with `data_format="NCHW"`
    filters : (kh, kw, C / groups, F) array
    grad : array of the shape of `conv2d`'s result

    The other parameters are those of `conv2d`.

    Returns
    -------
    array of `input_shape` in C order, of type `numpy.result_type(grad.dtype, float32)`

    Examples
    --------
    >>> conv2d_grad_input((1, 1, 4, 1), np.reshape([1, 10], (1, 2, 1, 1)), np.ones((1, 1, 3, 1))).ravel()
    array([ 1., 11., 11., 10.])
    """
    filters, grad = _array(filters, "filters"), _array(grad, "grad")
    dtype = np.result_type(grad.dtype, np.float32)
    options = (data_format, padding, border, strides, dilations, fill, flip, dtype, "auto", "propagate")
    input = _stand_in(input_shape, "input_shape", dtype)
    forward = _forward(input, filters, grad, options)
    result = np.empty(input.shape, dtype)
    with np.errstate(all="ignore"):
        canonical = forward.signature.canonical(filters)
    spread(forward.geometry, canonical, _nhwc(grad, data_format), _nhwc(result, data_format))
    return result


def conv2d_grad_filters(
    input: ArrayLike,
    filters_shape: Sequence[int],
    grad: ArrayLike,
    strides: Steps = 1,
    padding: Padding = "valid",
    data_format: str = "NHWC",
    dilations: Steps = 1,
    *,
    border: str = "constant",
    fill: float = 0,
    flip: bool = False,
) -> Array:
    """The gradient of `sum(conv2d(input, filters, ...) * grad)` by `filters`.

    Parameters
    ----------
    input : (N, H, W, C) array, or (N, C, H, W) with `data_format="NCHW"`
    filters_shape : (kh, kw, C / groups, F)
    grad : array of the shape of `conv2d`'s result

    The other parameters are those of `conv2d`.

    Returns
    -------
    array of `filters_shape` in C order, of type `numpy.result_type(input.dtype, grad.dtype, float32)`

    Examples
    --------
    >>> conv2d_grad_filters(np.float32([1, 2, 3, 4]).reshape(1, 1, 4, 1), (1, 2, 1, 1), np.ones((1, 1, 3, 1))).ravel()
    array([6., 9.])
    """
    input, grad = _array(input, "input"), _array(grad, "grad")
    dtype = np.result_type(np.result_type(input.dtype, np.float32), grad.dtype)
    options = (data_format, padding, border, strides, dilations, fill, flip, dtype, "auto", "propagate")
    forward = _forward(input, _stand_in(filters_shape, "filters_shape", dtype), grad, options)
    grad = _nhwc(grad, data_format)
    result = filter_gradient(forward, grad.strides, grad.dtype).run(input, grad)
    return np.ascontiguousarray(result[::-1, ::-1]) if flip else result


def _array(value: Any, name: str) -> Array:
    if type(value) is not np.ndarray:
        return arguments.as_array(value, name)
    arguments.check_type(value.dtype, name)
    return value


def _stand_in(shape: Any, name: str, dtype: DType) -> Array:
    """An array of that shape which takes no memory."""
    if np.ndim(shape) != 1 if isinstance(shape, np.ndarray) else not isinstance(shape, Sequence):
        raise TypeError(f"{name} must be four sizes, such as an array's .shape, not a {type(shape).__name__}")
    if len(shape) != 4:
        raise ValueError(f"{name} must be four sizes, not {len(shape)}")
    sizes = [size if type(size) is int and size > 0 else arguments.whole(size, name, 1) for size in shape]
    return np.ndarray(sizes, dtype, bytes(8), strides=(0, 0, 0, 0))


def _forward(input: Array, filters: Array, grad: Array, options: tuple[Any, ...]) -> call.Call:
    """The call whose gradient is wanted. It checks the arguments, and has the geometry."""
    forward = call.prepare(shapes.conv2d, input, filters, None, None, options)
    if grad.shape != forward.shape:
        raise ValueError(
            f"grad has shape {grad.shape}, but conv2d's result has shape {forward.shape}; "
            "give the strides, padding, data_format and dilations of that call"
        )
    return forward


def _nhwc(batch: Array, data_format: str | None) -> Array:
    return batch.transpose(0, 2, 3, 1) if data_format and data_format.upper() == "NCHW" else batch


@functools.lru_cache(call.CACHED_CALLS)
def filter_gradient(forward: call.Call, strides: tuple[int, ...], dtype: DType) -> FilterGradient:
    dimensions, problem = Dimensions.unpacked(forward.dimensions), forward.of_class.problem
    image, row, column, channel = strides
    exact = problem._replace(geometry=forward.geometry, smallest=(dimensions.all_rows, dimensions.all_columns))
    of_grad = dimensions._replace(target_image=image, target_row=row, target_column=column, target_channel=channel)
    return FilterGradient(exact, of_grad, Layout(dtype, column, channel), dispatch.host())
