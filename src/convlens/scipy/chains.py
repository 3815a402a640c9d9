"""SciPy filters along one axis after another. This gives the fewest passes of the engine with the same result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlens.plan.problem import Array
from convlens.plan.separable import Separable
from convlens.scipy.passes import Pass, options

_DOUBLE, _DIFFERENCE = np.dtype(np.float64), Separable([-1, 1])
# Beyond these magnitudes, a weight or `cval` could overflow or vanish in float32.
_SMALLEST_SINGLE, _LARGEST_SINGLE = 1e-30, 1e30
# One pass over several axes filters its halos too, which for longer factors costs more than a second pass.
_MOST_FUSED_TAPS = 80


class Line(NamedTuple):
    """A correlation along one axis. `origin` shifts the window as SciPy's does."""

    axis: int
    weights: Array
    border: str
    origin: int = 0


def dense(weights: Array, axes: Sequence[int], borders: Sequence[str], origins: Sequence[int], fill: complex) -> Pass:
    return _pass(weights, axes, borders, origins, fill, [weights])


def chain(lines: Sequence[Line], fill: complex) -> list[Pass]:
    """The passes that give the result of filtering by each line in turn: as few as can."""
    groups: list[list[Line]] = []
    for line in lines:
        if groups and _joins(groups[-1], line, fill):
            groups[-1].append(line)
        else:
            groups.append([line])
    passes = []
    for group in groups:
        axes, factors, borders, origins = zip(*sorted(group, key=lambda line: line.axis), strict=True)
        kernel = Separable(*factors) if np.isfinite(factors[0]).all() else factors[0]
        passes.append(_pass(kernel, axes, borders, origins, fill, factors))
    return passes


def _joins(group: list[Line], line: Line, fill: complex) -> bool:
    """SciPy pads the filtered array with `fill`, and one pass the input. They agree if `group` keeps that value."""
    if not all(len(each.weights) <= _MOST_FUSED_TAPS and np.isfinite(each.weights).all() for each in (group[0], line)):
        return False
    if line.border != "constant" or fill == 0:
        return True
    gain = math.prod(each.weights.sum() for each in group)
    return bool(abs(gain - 1) < 1e-14)


def _pass(
    kernel: Array | Separable,
    axes: Sequence[int],
    borders: Sequence[str],
    origins: Sequence[int],
    fill: complex,
    factors: Sequence[Array],
) -> Pass:
    pads = tuple((taps // 2 + by, (taps - 1) // 2 - by) for taps, by in zip(kernel.shape, origins, strict=True))
    fill = fill if "constant" in borders else 0
    peaks = [float(np.abs(each).max()) for each in factors]
    is_extreme = any(not _SMALLEST_SINGLE < each < _LARGEST_SINGLE for each in (*peaks, math.prod(peaks)) if each)
    border = borders[0] if len(set(borders)) == 1 else tuple(borders)
    return Pass(kernel, options(tuple(axes), pads, border, fill, _DOUBLE), is_extreme or abs(fill) > _LARGEST_SINGLE)


def differences_first(step: Pass) -> list[Pass]:
    """The same filter, with each antisymmetric factor as the difference of neighbours and then its running sum."""
    if not isinstance(step.kernel, Separable):
        return [step]
    axes, border, fill = step.options.axes, step.options.border, step.options.fill
    factors, pads, passes = list(step.kernel.factors), list(step.options.padding), []
    for n, factor in enumerate(step.kernel.factors):
        if len(factor) > 1 and len(factor) % 2 and (factor == -factor[::-1]).all():
            own_border = border if isinstance(border, str) else border[n]
            passes.append(Pass(_DIFFERENCE, options((axes[n],), (pads[n],), own_border, fill, _DOUBLE)))
            half = -np.cumsum(factor[: len(factor) // 2])
            factors[n], pads[n], fill = np.concatenate([half, half[::-1]]), (0, 0), fill - fill
    return [*passes, step.but(Separable(*factors), padding=tuple(pads), fill=fill)]
