"""`conv2d` and its gradients, planned once for a caller that repeats them with new weights, as training does."""

from __future__ import annotations

import functools

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.layer.filter_gradient import FilterGradient
from convlens.cpu.nn import narrow_gradient
from convlens.geometry import Axis
from convlens.ops import call, gradients, shapes
from convlens.ops.gradients.spreading import spread
from convlens.ops.signature import Options
from convlens.plan.problem import Array


class PlannedConv2d:
    """For float32 NHWC arrays in C order, with the shapes of `input` and `out`. No call checks its arguments."""

    def __init__(
        self, input: Array, filters: tuple[int, ...], biased: bool, axes: tuple[Axis, Axis], out: Array
    ) -> None:
        self._axes, self._groups, self._input, self._out = axes, input.shape[3] // filters[2], input, out
        options = Options(
            axes="NHWC",
            padding=tuple((axis.before, axis.after) for axis in axes),
            border="constant",
            strides=tuple(axis.stride for axis in axes),
            dilations=tuple(axis.dilation for axis in axes),
            fill=0,
            flip=False,
            dtype=None,
            method="auto",
            nan="propagate",
        )
        weights, bias = (np.broadcast_to(np.float32(0), shape) for shape in (filters, filters[3:]))
        self._call = call.prepare(shapes.conv2d, input, weights, bias if biased else None, out, options)
        self._filters, self._machine = filters, dispatch.host()
        self._turned_shape = (*filters[:2], filters[3] // self._groups, input.shape[3])

    def forward(self, input: Array, filters: Array, bias: Array | None, out: Array) -> None:
        self._call.of_class.dispatcher.load(filters, bias)(self._call.dimensions, input, out)

    def grad_filters(self, input: Array, grad: Array) -> Array:
        if self._paired is None:
            return self._filter_gradient.run(input, grad)
        both = self._paired.grad_filters(input, _as_pairs(grad))
        result: Array = both[:, :-1, :, : self._filters[3]] + both[:, 1:, :, self._filters[3] :]
        return result

    def grad_input(self, filters: Array, grad: Array, out: Array) -> None:
        if self._narrow:
            return self._narrow.run(filters, grad, out)
        if self._transposed is None:
            return spread(self._call.geometry, filters, grad, out)
        grouped = filters[::-1, ::-1].reshape(*filters.shape[:3], self._groups, -1)
        turned = np.ascontiguousarray(grouped.transpose(0, 1, 4, 3, 2)).reshape(self._turned_shape)
        self._transposed.forward(grad, turned, None, out)

    @functools.cached_property
    def _filter_gradient(self) -> FilterGradient:
        return gradients.filter_gradient(self._call, self._out.strides, self._out.dtype)

    @functools.cached_property
    def _paired(self) -> PlannedConv2d | None:
        """Where the filters fill half a vector, two neighbouring outputs count as one with twice the filters."""
        (rows, columns), (height, width, channels, filters) = self._axes, self._filters
        is_plain = self._groups == columns.stride == columns.dilation == 1 and columns.out % 2 == 0
        if not is_plain or width == 1 or 2 * filters * self._out.itemsize > self._machine.vector_bytes:
            return None
        axes = rows, columns._replace(taps=width + 1, stride=2)
        return PlannedConv2d(self._input, (height, width + 1, channels, 2 * filters), False, axes, _as_pairs(self._out))

    @functools.cached_property
    def _narrow(self) -> narrow_gradient.NarrowGradient | None:
        spec = narrow_gradient.spec_for(self._call.geometry, self._machine)
        return spec and narrow_gradient.NarrowGradient(spec, self._call.geometry, self._machine)

    @functools.cached_property
    def _transposed(self) -> PlannedConv2d | None:
        """The gradient by the input as one convolution, which it is without a stride or excess padding."""
        if any(axis.stride > 1 or max(axis.before, axis.after) >= axis.span for axis in self._axes):
            return None
        rows, columns = (
            axis._replace(size=axis.out, before=axis.span - 1 - axis.before, after=axis.span - 1 - axis.after)
            for axis in self._axes
        )
        return PlannedConv2d(self._out, self._turned_shape, False, (rows, columns), self._input)


def _as_pairs(batch: Array) -> Array:
    return batch.reshape(*batch.shape[:2], -1, 2 * batch.shape[3])
