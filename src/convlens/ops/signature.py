"""A call's checked arguments, apart from its image's size and its weights' values."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convlens.cpu.planning.planner import METHODS
from convlens.geometry import MOST_COLOUR_CHANNELS, Axis, AxisPadding, Geometry
from convlens.ops import arguments, exact, shapes
from convlens.plan.problem import Array, DType, size_class

# A BLAS starts threads of its own for a longer dot product.
_MOST_QUICKLY_CHECKED = 8192


class Options(NamedTuple):
    axes: Any  # or channel_axis, or data_format
    padding: Any
    border: Any
    strides: Any
    dilations: Any
    fill: Any
    flip: Any
    dtype: Any
    method: Any
    nan: Any


class Window(NamedTuple):
    """How the kernel slides along one axis, whatever that axis's size."""

    taps: int
    stride: int
    dilation: int
    padding: AxisPadding

    def over(self, size: int) -> Axis:
        return Axis.padded(size, *self)


@functools.lru_cache(16)
def _sliding(window: Window, border: str, fine: bool) -> Callable[[int], tuple[int, int, tuple[int, int], bool, bool]]:
    @functools.lru_cache(1024)
    def slide(size: int) -> tuple[int, int, tuple[int, int], bool, bool]:
        """The number of outputs, the cells added before, the size class, and whether it pads at all, and locally."""
        axis = window.over(size)
        is_padded = bool(axis.before or axis.after)
        return axis.out, axis.before, size_class(max(axis.out, 1), fine), is_padded, axis.pads_locally(border)

    return slide


class Signature:
    """With `transposed`, the image's columns are taken for the rows, and so are the kernel's."""

    def __init__(
        self,
        arrange: shapes.Arrange,
        arrangement: shapes.Arrangement,
        transposed: bool,
        channels: int,
        image_type: DType,
        weights: shapes.Shape,
        bias: shapes.Shape | None,
        out_type: DType | None,
        *given: Any,
    ) -> None:
        self.names, self.options = shapes.NAMES[arrange], (options := Options(*given))
        arguments.check_type(image_type, self.names[0])
        self.image_type, self.biased = image_type, bias is not None
        self.dtype, self.compute = arguments.types(image_type, options.dtype, out_type)
        taps = shapes.sizes(weights, arrangement.weights_axes)
        rows, columns = map(
            Window,
            (taps["y"], taps["x"]),
            arguments.steps(options.strides, "strides", arrangement.spatial),
            arguments.steps(options.dilations, "dilations", arrangement.spatial),
            arguments.padding(options.padding, arrangement.spatial),
        )
        self.transposed, self.windows = transposed, (columns, rows) if transposed else (rows, columns)
        self.arrangement = arrangement.transposed() if transposed else arrangement
        self.groups, self.channels = channels // taps["c"], taps["c"]
        self.filters = 1 if arrangement.shared else taps["f"] // self.groups
        self.maps = self.groups * self.filters
        is_layer = "n" in arrangement.image_axes or self.channels > MOST_COLOUR_CHANNELS
        self.to_result = shapes.reordering("nyxc", self.arrangement.result_axes)
        self.borders = arguments.borders(options.border, 2)[:: -1 if transposed else 1]
        self.slide_down, self.slide_across = map(_sliding, self.windows, self.borders, (is_layer, is_layer))
        if bias not in (None, (), (self.maps,)):
            raise ValueError(f"bias must hold one value for each of {self.maps} filters, not {bias}")
        self.flip = arguments.flag(options.flip, "flip")
        self.method = arguments.choice(options.method, "method", METHODS)
        self.fill = arguments.fill(options.fill, self.compute).real
        self.may_be_exact = exact.applies(image_type, self.dtype, self.compute)

        axes = self.arrangement.weights_axes
        self._is_one_filter = taps["f"] == 1
        self._four_axes = weights + (1,) * (4 - len(weights))
        axes += "".join(axis for axis in "yxcf" if axis not in axes)
        self._to_canonical = tuple(map(axes.index, "yxcf"))

    def geometry(self, images: int, rows: Axis, columns: Axis) -> Geometry:
        return Geometry(
            images, rows, columns, self.groups, self.channels, self.filters, (self.borders[0], self.borders[1])
        )

    def does_not_fit(self, height: int, width: int) -> ValueError:
        axes = [window.over(size) for window, size in zip(self.windows, (height, width), strict=True)]
        return shapes.does_not_fit(self.names, axes[::-1] if self.transposed else axes, self.options.padding)

    def canonical(self, weights: Array, compute: DType | None = None, checked: bool = True) -> Array:
        """(kernel rows, kernel columns, channels, filters) in the computing type, flipped if asked.

        The caller ignores floating-point errors, since a weight may underflow.
        """
        compute = self.compute if compute is None else compute
        arguments.check_type(weights.dtype, self.names[1])
        cast = weights.astype(compute, copy=False)
        if checked and not self._are_moderate(cast):
            arguments.finite(weights, self.names[1], compute)
            if weights.itemsize > compute.itemsize:
                self._refuse_vanishing(weights, compute)
        cast = cast.reshape(self._four_axes).transpose(self._to_canonical)
        return cast[::-1, ::-1] if self.flip else cast

    def _are_moderate(self, weights: Array) -> bool:
        """One quick test that most kernels pass: their squares neither overflow nor all vanish."""
        return (
            self._is_one_filter
            and weights.size <= _MOST_QUICKLY_CHECKED
            and 0 < float(np.vdot(weights, weights)) < math.inf
        )

    def _refuse_vanishing(self, weights: Array, compute: DType) -> None:
        """A filter whose every weight underflows would quietly give zeros."""
        axes = self.arrangement.weights_axes
        largest = np.abs(weights).max(axis=tuple(n for n, axis in enumerate(axes) if axis != "f"))
        arguments.check_range(largest.min(where=largest > 0, initial=1), self.names[1], compute)
