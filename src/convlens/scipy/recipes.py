"""The arguments of each `ndimage` function as a recipe. What SciPy refuses is refused with its kind of exception.

Each recipe takes the input's number of axes, and a `fill` that is already a float or a complex number.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.polynomial import hermite_e

from convlens.plan.problem import Array
from convlens.scipy.chains import Line, chain, dense
from convlens.scipy.filters import Recipe
from convlens.scipy.passes import Pass

BORDERS = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
    "grid-mirror": "symmetric",
    "grid-constant": "constant",
    "grid-wrap": "wrap",
}
# SciPy does not filter along an axis with a smaller sigma, and its N-D calls drop smaller weights.
_LEAST_SIGMA, _LEAST_WEIGHT = 1e-15, np.finfo(float).eps


def _border(mode: Any) -> str:
    if not isinstance(mode, str) or mode not in BORDERS:
        raise RuntimeError(f"mode={mode!r} is not supported; choose one of {', '.join(map(repr, BORDERS))}")
    return BORDERS[mode]


def _each(value: Any, count: int, name: str) -> list[Any]:
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise RuntimeError(f"{name} has {len(values)} values for {count} axes; give one value, or one for each axis")
    return values


def _axes(axes: Any, ndim: int) -> list[int]:
    if axes is None:
        return list(range(ndim))
    listed: Any = [axes] if np.isscalar(axes) else axes
    if not isinstance(listed, Iterable):
        raise ValueError(f"axes must be None, a whole number or several, not {axes!r}")
    chosen = []
    for axis in map(operator.index, listed):
        if not -ndim <= axis < ndim:
            raise ValueError(f"axis {axis} is out of range for an input with {ndim} axes")
        chosen.append(axis % ndim)
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"axes must be unique, but axes={axes!r} names one twice")
    return chosen


def _origin(origin: Any, taps: int, flip: bool = False) -> int:
    """For a correlation. Flipping the weights mirrors the centre, which for an even number moves it by one."""
    least, most = -(taps // 2), (taps - 1) // 2
    if not least <= origin <= most:
        raise ValueError(f"origin={origin} is outside a window of {taps}; it must be from {least} to {most}")
    shift = operator.index(origin)
    return least + most - shift if flip else shift


def _oriented(weights: Array, flip: bool) -> Array:
    """A new array for the engine, which neither flips nor conjugates."""
    weights = np.flip(weights) if flip else weights.conj()
    return np.array(weights, complex if weights.dtype.kind == "c" else float, order="C")


def one_axis(ndim: int, fill: complex, weights: Array, axis: Any, mode: Any, origin: Any, flip: bool) -> Recipe:
    if weights.ndim != 1 or not weights.size:
        kind = IndexError if flip and not weights.ndim else RuntimeError
        raise kind(f"weights must be a 1-D list of one or more numbers, not of shape {weights.shape}")
    axis, origin = normalize_axis_index(axis, ndim), _origin(origin, len(weights), flip)
    return Recipe([chain([Line(axis, _oriented(weights, flip), _border(mode), origin)], fill)], promotes=True)


def all_axes(ndim: int, fill: complex, weights: Array, axes: Any, mode: Any, origin: Any, flip: bool) -> Recipe:
    axes = _axes(axes, ndim)
    if weights.ndim != len(axes) or not weights.size:
        raise RuntimeError(
            f"weights of shape {weights.shape} do not suit {len(axes)} axes; give them one axis for each"
        )
    origins = _each(origin, len(axes), "origin")
    # As in SciPy, the order of `axes` does not apply to the weights, nor to the origins if it names every axis.
    if len(axes) < ndim:
        origins = [origins[axes.index(axis)] for axis in sorted(axes)]
    origins = [_origin(each, taps, flip) for each, taps in zip(origins, weights.shape, strict=True)]
    weights = np.atleast_1d(_oriented(weights, flip))
    parts = weights.view(float)
    parts[~(np.abs(parts) > _LEAST_WEIGHT)] = 0
    step = dense(weights, sorted(axes) or [0], [_border(mode)] * weights.ndim, origins or [0], fill)
    return Recipe([[step]], skips_zeros=True, promotes=True)


def _gaussian_line(axis: int, sigma: Any, order: Any, mode: Any, truncate: Any, radius: Any) -> Line:
    reach = int(truncate * float(sigma) + 0.5)
    radius = reach if radius is None else radius
    if not isinstance(radius, numbers.Integral) or int(radius) < 0:
        raise ValueError(f"the radius, from sigma * truncate or given, must be a whole number from 0, not {radius!r}")
    if order < 0:
        raise ValueError(f"order must be 0 or more, not {order}")
    # The sigma's own type is kept, since SciPy squares a float32 one in float32.
    variance, x = sigma * sigma, np.arange(-int(radius), int(radius) + 1.0)
    weights = np.exp(-0.5 / variance * (x * x))
    weights /= weights.sum()
    if order != 0:
        scale = float(variance) ** -0.5
        weights *= hermite_e.hermeval(x * scale, [0] * operator.index(order) + [scale**order])
    return Line(axis, weights, _border(mode))


def gaussian_1d(
    ndim: int, fill: complex, sigma: Any, axis: Any, order: Any, mode: Any, truncate: Any, radius: Any
) -> Recipe:
    line = _gaussian_line(normalize_axis_index(axis, ndim), sigma, order, mode, truncate, radius)
    return Recipe([chain([line], fill)], promotes=True)


def _gaussian_passes(
    axes: list[int], fill: complex, sigma: Any, order: Any, mode: Any, truncate: Any, radius: Any
) -> list[Pass]:
    given = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    settings = zip(axes, *(_each(value, len(axes), name) for name, value in given.items()), strict=True)
    lines = [
        _gaussian_line(axis, sigma, order, mode, truncate, radius)
        for axis, sigma, order, mode, radius in settings
        if sigma > _LEAST_SIGMA
    ]
    return chain(lines, fill)


def gaussian(
    ndim: int, fill: complex, sigma: Any, order: Any, mode: Any, truncate: Any, radius: Any, axes: Any
) -> Recipe:
    passes = _gaussian_passes(_axes(axes, ndim), fill, sigma, order, mode, truncate, radius)
    return Recipe([passes] if passes else [])


def _derivatives(
    ndim: int, fill: complex, sigma: Any, order: int, mode: Any, truncate: Any, radius: Any, axes: list[int]
) -> list[list[Pass]]:
    """One term for each of `axes`, which smooths along every axis under that one's mode."""
    terms = []
    for axis, own_mode in zip(axes, _each(mode, len(axes), "mode"), strict=True):
        orders = [order * (each == axis) for each in range(ndim)]
        passes = _gaussian_passes(list(range(ndim)), fill, sigma, orders, own_mode, truncate, radius)
        terms.append(passes or chain([Line(axis, np.ones(1), "edge")], fill))
    return terms


def gaussian_laplace(ndim: int, fill: complex, sigma: Any, mode: Any, truncate: Any, radius: Any, axes: Any) -> Recipe:
    axes = _axes(axes, ndim)
    sigmas = _each(sigma, len(axes), "sigma")
    if len(axes) < ndim:
        sigmas = [sigmas[axes.index(axis)] if axis in axes else 0 for axis in range(ndim)]
    return Recipe(_derivatives(ndim, fill, sigmas, 2, mode, truncate, radius, axes), is_sum=True)


def gradient_magnitude(
    ndim: int, fill: complex, sigma: Any, mode: Any, truncate: Any, radius: Any, axes: Any
) -> Recipe:
    return Recipe(_derivatives(ndim, fill, sigma, 1, mode, truncate, radius, _axes(axes, ndim)), is_norm=True)


def laplace(ndim: int, fill: complex, mode: Any, axes: Any) -> Recipe:
    axes = _axes(axes, ndim)
    modes = sorted(zip(axes, map(_border, _each(mode, len(axes), "mode")), strict=True))
    # A cross over three axes is still quicker than adding up their terms.
    terms = []
    for start in range(0, len(modes), 3):
        own_axes, borders = zip(*modes[start : start + 3], strict=True)
        steps_away = np.abs(np.indices((3,) * len(own_axes)) - 1).sum(axis=0)
        cross = (steps_away == 1) - 2.0 * len(own_axes) * (steps_away == 0)
        terms.append([dense(cross, own_axes, borders, [0] * len(own_axes), fill)])
    return Recipe(terms, is_sum=True, skips_zeros=True)


def edges(ndim: int, fill: complex, centre_weight: int, axis: Any, mode: Any) -> Recipe:
    axis, modes = normalize_axis_index(axis, ndim), _each(mode, ndim, "mode")
    smoothing = np.array([1.0, centre_weight, 1.0])
    lines = [Line(axis, np.array([-1.0, 0.0, 1.0]), _border(modes[axis]))]
    lines += [Line(other, smoothing, _border(modes[other])) for other in range(ndim) if other != axis]
    return Recipe([chain(lines, fill)])


def _uniform_line(axis: int, size: Any, mode: Any, origin: Any) -> Line:
    if size < 1:
        raise RuntimeError(f"size must be 1 or more, not {size}")
    return Line(axis, np.full(operator.index(size), 1 / int(size)), _border(mode), _origin(origin, int(size)))


def uniform_1d(ndim: int, fill: complex, size: Any, axis: Any, mode: Any, origin: Any) -> Recipe:
    line = _uniform_line(normalize_axis_index(axis, ndim), size, mode, origin)
    return Recipe([chain([line], fill)], promotes=True, is_running_sum=True)


def uniform(ndim: int, fill: complex, size: Any, mode: Any, origin: Any, axes: Any) -> Recipe:
    axes = _axes(axes, ndim)
    given = {"size": size, "mode": mode, "origin": origin}
    settings = zip(axes, *(_each(value, len(axes), name) for name, value in given.items()), strict=True)
    lines = [_uniform_line(axis, int(size), mode, origin) for axis, size, mode, origin in settings if size > 1]
    return Recipe([chain(lines, fill)] if lines else [], promotes=True, is_running_sum=True)
