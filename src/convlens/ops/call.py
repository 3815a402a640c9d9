"""A checked and planned call, which is kept so that repeating it costs microseconds."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.planning.planner import METHODS
from convlens.cpu.runtime import results
from convlens.geometry import BORDERS, Axis, Geometry
from convlens.ops import arguments, interpolate, shapes
from convlens.plan.problem import KEPT_BYTES, Array, DType, Layout, Problem

CACHED_CALLS = 64
# Each call keeps its latest weights in packed form, found again by their bytes and never by identity.
KEPT_WEIGHTS = 8
MANY_MAPS = 16
# A smaller image in column order is turned cheaply as it is loaded, and needs no loop of its own.
TRANSPOSED_FROM = 1 << 16

Form: TypeAlias = tuple[shapes.Shape, shapes.Shape, DType]  # an array's shape, strides and type


class Options(NamedTuple):
    axes: Any  # channel_axis or data_format
    padding: Any
    border: Any
    strides: Any
    dilations: Any
    fill: Any
    flip: Any
    dtype: Any
    method: Any
    nan: Any


def _layout(form: Form, axes: str) -> Layout:
    """An axis of length 1 has no stride of its own, so it gets the one that lets the fastest loops run."""
    size, step, dtype = shapes.sizes(form[0], axes), shapes.sizes(form[1], axes, 0), form[2]
    channel = step["c"] if size["c"] > 1 else dtype.itemsize
    return Layout(dtype, step["n"], step["y"], step["x"] if size["x"] > 1 else dtype.itemsize * size["c"], channel)


def _lies_on_its_side(form: Form, axes: str) -> bool:
    """Whether a single image's columns, and not its rows, are the runs in memory."""
    size, step = shapes.sizes(form[0], axes), shapes.sizes(form[1], axes, 0)
    return "n" not in axes and size["y"] > 1 and (size["x"] == 1 or 0 < abs(step["y"]) < abs(step["x"]))


class Call:
    """`geometry` is the call's own. `problem` is what runs, which is transposed for a transposed image."""

    def __init__(
        self,
        arrange: shapes.Arrange,
        image: Form,
        weights: shapes.Shape,
        bias: shapes.Shape | None,
        out: Form | None,
        options: Options,
    ) -> None:
        self._names = shapes.NAMES[arrange]
        for name, shape in zip(self._names, (image[0], weights), strict=True):
            if 0 in shape:
                raise ValueError(f"{name} is empty, with shape {shape}; every axis needs at least one value")
        self._arrangement = arrangement = arrange(image[0], weights, options.axes)
        arguments.check_type(image[2], self._names[0])
        self.dtype, compute = arguments.types(image[2], options.dtype, out and out[2])
        geometry = self._geometry(image[0], weights, options)
        if bias not in (None, (), (geometry.groups * geometry.filters,)):
            raise ValueError(
                f"bias must hold one value for each of {geometry.groups * geometry.filters} filters, not {bias}"
            )
        self._flip = arguments.flag(options.flip, "flip")
        self._interpolates = arguments.choice(options.nan, "nan", ("propagate", "interpolate")) == "interpolate"
        self._method = arguments.choice(options.method, "method", METHODS)

        self.geometry = geometry
        sideways = _lies_on_its_side(image, arrangement.image_axes) and math.prod(image[0]) >= TRANSPOSED_FROM
        if sideways and (not out or _lies_on_its_side(out, arrangement.result_axes)):
            self._arrangement = arrangement = arrangement.transposed()
            geometry = dataclasses.replace(geometry, rows=geometry.columns, columns=geometry.rows)
        source = _layout(image, arrangement.image_axes)
        size = {"n": geometry.batch, "y": geometry.rows.out, "x": geometry.columns.out}
        size["c"] = geometry.groups * geometry.filters
        self.shape = tuple(size[axis] for axis in arrangement.result_axes)
        self._bytes = math.prod(self.shape) * self.dtype.itemsize
        if self._bytes >= 1 << 62:
            raise self._too_large()
        if out and out[0] != self.shape:
            raise ValueError(f"out has shape {out[0]}, but the result has shape {self.shape}; make them agree")
        if out and _overlaps_itself(out):
            raise ValueError(f"out's strides {out[1]} put several results in one place; pass an ordinary array")
        fill, host = arguments.fill(options.fill, compute), dispatch.host()

        def planned(order: str) -> tuple[shapes.Shape, dispatch.Dispatcher]:
            after = (order[order.index(axis) + 1 :] for axis in arrangement.result_axes)
            strides = tuple(self.dtype.itemsize * math.prod(size[n] for n in axes) for axes in after)
            target = _layout(out or (self.shape, strides, self.dtype), arrangement.result_axes)
            problem = Problem(geometry, source, target, compute, host, fill, arrangement.shared, bias is not None)
            return strides, dispatch.Dispatcher(problem, self._method)

        orders = self._memory_orders(source, size["c"])[: 1 if out else None]
        self._strides, self.dispatcher = min(map(planned, orders), key=lambda each: each[1].planner.plans[0].cycles)
        self.problem = self.dispatcher.problem
        self._first_pixel = tuple(slice(None) if axis == "c" else 0 for axis in arrangement.result_axes)
        self._recent: tuple[tuple[object, dispatch.Run], ...] = ()

    def _geometry(self, image: shapes.Shape, weights: shapes.Shape, options: Options) -> Geometry:
        names, arrangement = self._names, self._arrangement
        size, taps = (shapes.sizes(image, arrangement.image_axes), shapes.sizes(weights, arrangement.weights_axes))
        rows, columns = map(
            Axis.padded,
            (size["y"], size["x"]),
            (taps["y"], taps["x"]),
            arguments.steps(options.strides, "strides", arrangement.spatial),
            arguments.steps(options.dilations, "dilations", arrangement.spatial),
            arguments.padding(options.padding, arrangement.spatial),
        )
        if rows.out < 1 or columns.out < 1:
            padded = "x".join(str(axis.before + axis.size + axis.after) for axis in (rows, columns))
            raise ValueError(
                f"{names[1]} spans {rows.span}x{columns.span}, which does not fit {names[0]}'s {padded} with "
                f'padding={options.padding!r}; use a smaller kernel, or padding="same" or "full"'
            )
        groups = size["c"] // taps["c"]
        filters = 1 if arrangement.shared else taps["f"] // groups
        border = arguments.choice(options.border, "border", BORDERS)
        return Geometry(size["n"], rows, columns, groups, taps["c"], filters, border)

    def _memory_orders(self, source: Layout, channels: int) -> list[str]:
        """How a new result may lie in memory; the cheapest to compute is taken."""
        axes, item = self._arrangement.result_axes, source.dtype.itemsize
        if "n" in axes:
            return [axes]
        if self._arrangement.shared:
            return ["yxc" if (source.channel, source.column) == (item, item * channels) else "cyx"]
        # Maps take turns row by row, so that each thread fills one stretch of memory.
        return ["ycx", "yxc"] if channels >= MANY_MAPS else ["ycx"]

    def _too_large(self) -> ValueError:
        return ValueError(
            f"the result, {self.dtype} of shape {self.shape}, needs {self._bytes / 1e9:,.1f} GB, more than can be "
            "allocated; use less padding, a stride or fewer filters, or pass a memory-mapped out"
        )

    def canonical(self, weights: Array, compute: DType | None = None, checked: bool = True) -> Array:
        """The problem's (kernel rows, kernel columns, channels, filters), flipped if asked."""
        name, axes = self._names[1], self._arrangement.weights_axes
        compute = self.problem.compute if compute is None else compute
        arguments.check_type(weights.dtype, name)
        cast = arguments.finite(weights, name, compute) if checked else weights
        if weights.itemsize > compute.itemsize:
            _refuse_vanishing(weights, name, axes, compute)
        if axes != "yxcf":
            axes += "".join(axis for axis in "yxcf" if axis not in axes)
            cast = cast.reshape(cast.shape + (1,) * (4 - cast.ndim)).transpose([axes.index(n) for n in "yxcf"])
        if self._interpolates:
            interpolate.check(cast)
        return cast[::-1, ::-1] if self._flip else cast

    @np.errstate(all="ignore")  # whatever the caller has set, a weight may underflow
    def _load(self, weights: Array, bias: Array | None, checked: bool = True) -> dispatch.Run:
        if bias is not None:
            arguments.check_type(bias.dtype, "bias")
            filters = self.problem.geometry.groups * self.problem.geometry.filters
            bias = arguments.finite(bias if bias.ndim else bias.repeat(filters), "bias", self.problem.compute)
        if self._interpolates and self.problem.may_hold_nan:
            self.canonical(weights)  # for its checks
            return interpolate.Interpolation(self.problem, self._method, self.canonical(weights, interpolate.DOUBLE))
        return self.dispatcher.load(self.canonical(weights, checked=checked), bias)

    def _loaded(self, weights: Array, bias: Array | None) -> dispatch.Run:
        if weights.nbytes > KEPT_BYTES:
            return self._load(weights, bias)
        key = (weights.tobytes(), weights.dtype, None if bias is None else (bias.tobytes(), bias.dtype))
        for known, run in self._recent:
            if known == key:
                return run
        arguments.check_type(weights.dtype, self._names[1])
        # From the key's own bytes, so that a change by another thread cannot be kept under it.
        run = self._load(np.ndarray(weights.shape, weights.dtype, key[0]), bias)
        self._recent = ((key, run), *self._recent)[: min(KEPT_WEIGHTS, KEPT_BYTES // weights.nbytes)]
        return run

    def _checks_late(self, weights: Array) -> bool:
        """Whether one pixel of the result can vouch for large weights, which saves a pass over them."""
        as_given = weights.dtype == self.problem.compute and not self._interpolates
        return as_given and self.dtype.kind == "f" and self.dispatcher.planner.shows_every_weight

    def run(self, image: Array, weights: Array, bias: Array | None, out: Array | None) -> Array:
        if out is not None:
            late, target = False, dispatch.address(out)
        else:
            late = weights.nbytes > KEPT_BYTES and self._checks_late(weights)
            try:
                memory, offset, target = results.allocate(self._bytes)
            except MemoryError:
                raise self._too_large() from None
            out = np.ndarray(self.shape, self.dtype, memory, offset, self._strides)
        run = self._load(weights, bias, checked=False) if late else self._loaded(weights, bias)
        if run(dispatch.address(image), target):
            raise ValueError(
                f"the result holds NaN, which {self.dtype} cannot; use a float dtype, replace NaN and infinity in the "
                'image and fill, or use filter2d(nan="interpolate")'
            )
        if late and not np.isfinite(out[self._first_pixel]).all():
            self.canonical(weights)  # for its checks
        return out


def _refuse_vanishing(weights: Array, name: str, axes: str, compute: DType) -> None:
    """A filter whose every weight underflows would quietly give zeros."""
    largest = np.abs(weights).max(axis=tuple(n for n, axis in enumerate(axes) if axis != "f"))
    if ((largest > 0) & (largest < np.finfo(compute).tiny)).any():
        raise ValueError(f'{name} has a filter whose weights are all too small for {compute}; pass dtype="float64"')


def _overlaps_itself(form: Form) -> bool:
    extent = form[2].itemsize
    for step, size in sorted((abs(step), size) for size, step in zip(form[0], form[1], strict=True) if size > 1):
        if step < extent:
            return True
        extent += step * (size - 1)
    return False


_PLAIN = frozenset([str, int, float, bool, type, type(None)])


@functools.lru_cache(CACHED_CALLS, typed=True)
def _cached(
    arrange: shapes.Arrange,
    image: Form,
    weights: shapes.Shape,
    bias: shapes.Shape | None,
    out: Form | None,
    *options: Any,
) -> Call:
    return Call(arrange, image, weights, bias, out, Options(*options))


def prepare(
    arrange: shapes.Arrange,
    image: Array,
    weights: Array,
    bias: Array | None,
    out: Array | None,
    options: tuple[Any, ...],
) -> Call:
    forms = (
        (image.shape, image.strides, image.dtype),
        weights.shape,
        None if bias is None else bias.shape,
        None if out is None else (out.shape, out.strides, out.dtype),
    )
    if not _PLAIN.issuperset(map(type, options)):
        options = tuple(map(arguments.frozen, options, Options._fields))
    return _cached(arrange, *forms, *options)
