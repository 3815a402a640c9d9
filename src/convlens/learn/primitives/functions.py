"""The other primitives of a network: activations, pooling, dense layers and unfolding. Batches are float32 NHWC."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive

from convlens.cpu import dispatch
from convlens.cpu.nn import formulas, pointwise
from convlens.cpu.nn.pooling import Pooling
from convlens.geometry import Axis
from convlens.learn.primitives.convolution import channel_sums
from convlens.ops.convolution import conv2d
from convlens.ops.gradients import conv2d_grad_filters, conv2d_grad_input
from convlens.plan.problem import Array

Axes = tuple[Axis, Axis]


def _elementwise(formula: pointwise.Formula, *inputs: Array) -> Array:
    result = np.empty(inputs[0].shape, np.float32)
    pointwise.apply(formula, [np.ascontiguousarray(each, np.float32) for each in inputs], [result], (), dispatch.host())
    return result


def _activation(formula: pointwise.Formula, gradient: pointwise.Formula) -> Any:
    activation = primitive(lambda x: _elementwise(formula, x))
    defvjp(activation, lambda y, x: lambda grad: _elementwise(gradient, y, grad))
    return activation


scaled_tanh = _activation(formulas.scaled_tanh, formulas.scaled_tanh_gradient)
relu = _activation(formulas.relu, formulas.relu_gradient)

_planned = functools.lru_cache(32)(Pooling)


def _pooling(x: Array, axes: Axes, largest: bool) -> Pooling:
    return _planned(largest, x.shape, *axes, dispatch.host())


# The largest value, or else the sum, of each window.
pooled = primitive(lambda x, axes, largest: _pooling(x, axes, largest).forward(x))
defvjp(pooled, lambda y, x, axes, largest: lambda grad: _pooling(x, axes, largest).backward(x, grad))


def _scaled(x: Array, scale: Array, bias: Array | None = None) -> Array:
    """Scale and shift each channel. Both are first broadcast to a whole image, to keep NumPy's inner loops long."""
    image = np.ones(x.shape[1:], np.float32)
    result: Array = x * (image * scale)
    if bias is not None:
        result += image * bias
    return result


scaled = primitive(_scaled)
defvjp(
    scaled,
    lambda y, x, scale, bias: lambda grad: _scaled(grad, scale),
    lambda y, x, scale, bias: lambda grad: np.einsum("nyxc,nyxc->yxc", grad, x).sum(axis=(0, 1)),
    lambda y, x, scale, bias: channel_sums,
)


def _as_pixels(batch: Array) -> Array:
    return batch.reshape(1, 1, len(batch), -1)


def _as_filters(weight: Array) -> Array:
    return weight.reshape(1, 1, -1, weight.shape[-1])


def _dense(x: Array, weight: Array, bias: Array | None) -> Array:
    """A 1x1 convolution of one image whose pixels are the batch. With fewer weight rows than inputs, it is grouped."""
    return conv2d(_as_pixels(x), _as_filters(weight), bias=bias).reshape(len(x), 1, 1, -1)


def _dense_grad_input(x: Array, weight: Array, grad: Array) -> Array:
    return conv2d_grad_input(_as_pixels(x).shape, _as_filters(weight), _as_pixels(grad)).reshape(x.shape)


def _dense_grad_weight(x: Array, weight: Array, grad: Array) -> Array:
    return conv2d_grad_filters(_as_pixels(x), _as_filters(weight).shape, _as_pixels(grad)).reshape(weight.shape)


dense = primitive(_dense)
defvjp(
    dense,
    lambda y, x, weight, bias: lambda grad: _dense_grad_input(x, weight, grad),
    lambda y, x, weight, bias: lambda grad: _dense_grad_weight(x, weight, grad),
    lambda y, x, weight, bias: lambda grad: grad.sum(axis=0).ravel(),
)


def _distances(x: Array, targets: Array) -> Array:
    """The squared distance from each sample to each column of `targets`."""
    result: Array = _dense(x, -2 * targets, (targets * targets).sum(axis=0)) + (x * x).sum((1, 2, 3), keepdims=True)
    return result


distances = primitive(_distances)
defvjp(
    distances,
    lambda y, x, targets: lambda grad: 2 * (x * grad.sum(axis=3, keepdims=True) - _dense_grad_input(x, targets, grad)),
)


def _taps(axes: Axes) -> Iterator[tuple[int, int, tuple[slice, ...]]]:
    """Each tap, and the cells of the padded batch that it meets."""
    for tap in np.ndindex(axes[0].taps, axes[1].taps):
        starts = (number * axis.dilation for number, axis in zip(tap, axes, strict=True))
        cells = (slice(at, at + axis.out * axis.stride, axis.stride) for at, axis in zip(starts, axes, strict=True))
        yield tap[0], tap[1], (slice(None), *cells)


def _padded(batch: int, channels: int, axes: Axes) -> tuple[Array, Array]:
    """Zeros for a padded batch, and the view of them that is the batch itself."""
    rows, columns = axes
    whole = np.zeros((batch, *(axis.before + axis.size + axis.after for axis in axes), channels), np.float32)
    return whole, whole[:, rows.before :, columns.before :][:, : rows.size, : columns.size]


def _unfolded(x: Array, axes: Axes) -> Array:
    """im2col: each output's window, as (N, H', W', kh, kw, C)."""
    whole, inner = _padded(len(x), x.shape[3], axes)
    inner[...] = x
    rows, columns = axes
    windows = np.lib.stride_tricks.sliding_window_view(whole, (rows.span, columns.span), (1, 2))
    taken = windows[:, :: rows.stride, :: columns.stride, :, :: rows.dilation, :: columns.dilation]
    return np.ascontiguousarray(np.moveaxis(taken, 3, -1))


def _folded(grad: Array, axes: Axes) -> Array:
    whole, inner = _padded(len(grad), grad.shape[-1], axes)
    for row, column, cells in _taps(axes):
        whole[cells] += grad[:, :, :, row, column]
    return inner


unfolded = primitive(_unfolded)
defvjp(unfolded, lambda y, x, axes: lambda grad: _folded(grad, axes))
