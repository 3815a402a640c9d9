"""Steps that multiply by weights: convolutions, and the layers that are run as one."""

from __future__ import annotations

import functools
import math

import numpy as np

from convlens.cpu.nn.pointwise import floats
from convlens.geometry import Axis
from convlens.learn.steps import Parameter, Step
from convlens.ops.planned import PlannedConv2d
from convlens.plan.problem import Array

Axes = tuple[Axis, Axis]
LENGTH_EPSILON = 1e-6  # added to a squared length, so that a vector of zeros has cosines of 0 and a finite gradient


class Convolution(Step):
    """`mask` is 0 where a filter does not read a channel. The bias gets its gradient from the step after this."""

    in_place = False

    def __init__(self, x: Array, axes: Axes, weight: Parameter, bias: Array | None, mask: Array | None = None) -> None:
        self.x, self.y = x, floats((len(x), axes[0].out, axes[1].out, weight.values.shape[3]))
        self._weight, self._bias, self._mask = weight, bias, mask
        self._plan = PlannedConv2d(x, weight.values.shape, bias is not None, axes, self.y)

    def forward(self) -> None:
        self._filters = self._weight.values if self._mask is None else self._weight.values * self._mask
        self._plan.forward(self.x, self._filters, self._bias, self.y)

    def backward(self, grad: Array, out: Array | None) -> None:
        if self._weight.grad is not None:
            found = self._plan.grad_filters(self.x, grad)
            self._weight.grad[...] = found if self._mask is None else found * self._mask
        if out is not None:
            self._plan.grad_input(self._filters, grad, out)


class Dense(Step):
    """A 1x1 convolution of one image whose pixels are the batch. With fewer weight rows than inputs, it is grouped."""

    in_place = False

    def __init__(self, x: Array, output: tuple[int, ...], weight: Parameter, bias: Array | None) -> None:
        shape, axes = (1, 1, -1, math.prod(output)), (Axis(1, 1), Axis(len(x), 1))
        filters = Parameter(weight.values.reshape(shape), None if weight.grad is None else weight.grad.reshape(shape))
        self._inner = Convolution(_as_pixels(x), axes, filters, None if bias is None else bias.ravel())
        self.x, self.y = x, self._inner.y.reshape(len(x), *output)

    def forward(self) -> None:
        self._inner.forward()

    def backward(self, grad: Array, out: Array | None) -> None:
        self._inner.backward(_as_pixels(grad), None if out is None else _as_pixels(out))


def _as_pixels(batch: Array) -> Array:
    return batch.reshape(1, 1, len(batch), -1)


class Distance(Step):
    """The squared distance from each sample to each column of the fixed `targets`."""

    in_place = False

    def __init__(self, x: Array, targets: Array) -> None:
        lengths = (targets * targets).sum(axis=0)
        self._products = Dense(x, (1, 1, targets.shape[1]), Parameter(-2 * targets, None), lengths)
        self.x, self.y = x, self._products.y

    def forward(self) -> None:
        self._products.forward()
        self.y += np.einsum("nyxc,nyxc->n", self.x, self.x)[:, None, None, None]

    def backward(self, grad: Array, out: Array | None) -> None:
        if out is not None:
            self._products.backward(grad, out)
            out += self.x * (2 * grad.sum(axis=3, keepdims=True))


class Cosine(Step):
    """At each position, the cosine of the angle between its channels and each of that position's own vectors."""

    in_place = False

    def __init__(self, x: Array, weight: Parameter) -> None:
        self._channels, self._units = x.shape[3], Parameter(floats(weight.values.shape), weight.grad)
        units = floats(x.shape)
        self._products = Dense(units, weight.values.shape[3:], self._units, None)
        self._samples = _UnitRows(self._by_position(x), self._by_position(units))
        self._columns = _UnitRows(self._by_column(weight.values), self._by_column(self._units.values))
        self.x, self.y = x, self._products.y

    def _by_position(self, batch: Array) -> Array:
        return batch.reshape(-1, self._channels)

    def _by_column(self, weights: Array) -> Array:
        return weights.reshape(self._channels, -1).T

    def forward(self) -> None:
        self._samples.forward()
        self._columns.forward()
        self._products.forward()

    def backward(self, grad: Array, out: Array | None) -> None:
        self._products.backward(grad, out)
        if self._units.grad is not None:
            self._columns.backward(self._by_column(self._units.grad))
        if out is not None:
            self._samples.backward(self._by_position(out))


class _UnitRows:
    """Scales each row of `rows` to length 1, into `units`."""

    def __init__(self, rows: Array, units: Array) -> None:
        self._rows, self._units = rows, units

    def forward(self) -> None:
        self._inverse = 1 / np.sqrt(np.einsum("ij,ij->i", self._rows, self._rows)[:, None] + LENGTH_EPSILON)
        np.multiply(self._rows, self._inverse, out=self._units)

    def backward(self, grad: Array) -> None:
        grad -= self._units * np.einsum("ij,ij->i", self._units, grad)[:, None]
        grad *= self._inverse


class Unfolding(Step):
    """im2col: each output's window, as (N, H', W', groups, kh, kw, C / groups)."""

    in_place = False

    def __init__(self, x: Array, axes: Axes, groups: int) -> None:
        self._axes, self._groups = axes, groups
        self._padded, self._inner = self._zeros(x.shape)
        self._windows = self._windows_of(self._padded)
        self.x, self.y = x, floats(self._windows.shape)

    def _zeros(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """A padded batch, and the view of it that is the batch itself."""
        (rows, columns), sides = self._axes, [axis.before + axis.size + axis.after for axis in self._axes]
        whole = np.zeros((shape[0], *sides, shape[3]), np.float32)
        return whole, whole[:, rows.before :, columns.before :][:, : rows.size, : columns.size]

    def _windows_of(self, padded: Array) -> Array:
        (rows, columns), grouped = self._axes, padded.reshape(*padded.shape[:3], self._groups, -1)
        windows = np.lib.stride_tricks.sliding_window_view(grouped, (rows.span, columns.span), (1, 2), writeable=True)
        return np.moveaxis(
            windows[:, :: rows.stride, :: columns.stride, ..., :: rows.dilation, :: columns.dilation], 4, -1
        )

    def forward(self) -> None:
        self._inner[...] = self.x
        self.y[...] = self._windows

    @functools.cached_property
    def _sums(self) -> tuple[Array, Array, Array]:
        whole, inner = self._zeros(self.x.shape)
        return whole, inner, self._windows_of(whole)

    def backward(self, grad: Array, out: Array | None) -> None:
        if out is not None:
            whole, inner, windows = self._sums
            whole[...] = 0
            for row, column in np.ndindex(windows.shape[4:6]):  # one tap meets no cell twice
                windows[..., row, column, :] += grad[..., row, column, :]
            out[...] = inner
