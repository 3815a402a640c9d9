"""An xarray `DataArray` in, and one out. Whoever holds one has imported xarray already."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from convlens.geometry import Axis
from convlens.ops import arguments, shapes
from convlens.ops.labelled import conventions, coordinates, georeferencing
from convlens.plan.separable import Separable


def run(function: Callable[..., Any], array: Any, kernel: Any, options: dict[str, Any]) -> Any:
    """`filter2d` or `filternd` with those keywords."""
    pixels, options = unlabelled(array, options)
    _check_kernel_dims(array, kernel, options)
    missing = conventions.Missing.declared_by(array, pixels.dtype)
    result = function(_blockwise(missing.masked, pixels) if missing else pixels, kernel, **options)
    marker = missing.marker_in(result.dtype) if missing else None
    if missing:
        result = _blockwise(conventions.unmasked, result, marker)

    if not isinstance(kernel, Separable):
        kernel = arguments.as_array(kernel, "kernel")
    moved = {dim: axis for dim, axis in _axes(array, kernel.shape, options).items() if coordinates.has_moved(axis)}
    attributes, encoding = conventions.of_result(array, _gain(kernel), result.dtype, marker)
    if any(axis.stride > 1 for axis in moved.values()):
        attributes = coordinates.without_spacing(attributes)
    if moved:
        labelled = sys.modules["xarray"].DataArray(result, coordinates.of_result(array, moved).coords, array.dims)
    else:
        labelled = array.copy(deep=False, data=result)
    labelled.name, labelled.attrs, labelled.encoding = array.name, attributes, encoding
    if moved:
        georeferencing.move(labelled, moved)
    return labelled


def unlabelled(array: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The array's pixels, and the keywords with numbers in place of the names of dimensions."""
    if not isinstance(array, sys.modules["xarray"].DataArray):
        name = next(iter(array.data_vars), "name")
        raise TypeError(f"a {type(array).__name__} holds several arrays; pass one DataArray, as in dataset[{name!r}]")
    if "axes" in options:
        given = options["axes"]
        given = given.tolist() if isinstance(given, np.ndarray) else given
        several = isinstance(given, tuple | list)
        numbered = {
            "axes": tuple(_number(array, each, "axes") for each in given) if several else _number(array, given, "axes")
        }
    elif isinstance(given := options["channel_axis"], str) and given == "auto":
        numbered = {"channel_axis": shapes.named_channel_axis(array)}
    else:
        numbered = {"channel_axis": _number(array, given, "channel_axis")}
        if isinstance(given, str) and array.ndim == 2:
            raise ValueError(f"channel_axis={given!r} leaves one of {array.dims} to filter; filternd does that")
    return conventions.pixels(array), options | numbered


def _number(array: Any, axis: Any, name: str) -> Any:
    if not isinstance(axis, str):
        return axis
    if axis not in array.dims:
        raise ValueError(f"{name}: the array has no dimension {axis!r}; it has {', '.join(map(repr, array.dims))}")
    return array.dims.index(axis)


def _check_kernel_dims(array: Any, kernel: Any, options: dict[str, Any]) -> None:
    """A kernel that names dimensions of the array must slide along those. xarray's default names say nothing."""
    names = kernel.dims if isinstance(kernel, sys.modules["xarray"].DataArray) else ()
    if any(name in array.dims and not str(name).startswith("dim_") for name in names):
        filtered = tuple(_axes(array, kernel.shape, options))
        if any(name in array.dims and name != dim for name, dim in zip(names[::-1], filtered[::-1], strict=False)):
            raise ValueError(
                f"the kernel's dimensions are {names}, but it would slide along {filtered}; "
                "transpose it, or pass its dimensions to filternd as axes"
            )


def _axes(array: Any, taps: tuple[int, ...], options: dict[str, Any]) -> dict[Hashable, Axis]:
    """How the kernel slid along each dimension."""
    if "axes" in options:
        numbers = shapes.filternd(array.shape, taps, options["axes"], "array")
    else:
        numbers, taps = tuple(map(shapes.image_axes(array.shape, options["channel_axis"]).index, "yx")), (1, *taps)[-2:]
    given = {name: arguments.frozen(options[name], name) for name in ("strides", "dilations", "padding")}
    strides, dilations = (arguments.steps(given[name], name, count=len(taps)) for name in ("strides", "dilations"))
    paddings = arguments.padding(given["padding"], count=len(taps))
    windows: Any = zip(numbers, taps, strides, dilations, paddings, strict=True)
    return {array.dims[number]: Axis.padded(array.shape[number], *window) for number, *window in windows}


def _gain(kernel: Any) -> complex:
    """The sum of the weights. One that is 1 or 0 to their rounding is exactly that."""
    factors = kernel.factors if isinstance(kernel, Separable) else [kernel]
    wide = [each.astype(np.result_type(each, float)) for each in factors]
    gain: complex = math.prod(each.sum().item() for each in wide)
    precision = np.finfo(kernel.dtype if kernel.dtype.kind in "fc" else float).eps
    rounding = 8 * float(precision) * math.prod(float(np.abs(each).sum()) for each in wide)
    return next((whole for whole in (0, 1) if abs(gain - whole) <= rounding), gain)


def _blockwise(function: Callable[..., Any], values: Any, *others: Any) -> Any:
    if not hasattr(values, "map_blocks"):
        return function(values, *others)
    empty = np.empty((0,) * values.ndim, values.dtype)
    return values.map_blocks(function, *others, meta=function(empty, *others))
