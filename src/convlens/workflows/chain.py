"""The kernels that `filter` applies in turn, and how each slides."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from convlens.errors import Argument, InputError
from convlens.geometry import Axis
from convlens.images.picture import Pixels
from convlens.kernels import NamedKernel, Separable
from convlens.kernels.analysis import output_range, sum_and_magnitude, sums_to_zero
from convlens.kernels.named import SingleKernel
from convlens.ops.arguments import has_positive_sum
from convlens.workflows.sliding import Sliding

Weights: TypeAlias = Pixels | Separable


class Link:
    """One kernel of two or three axes, or a gradient pair, which gives its magnitude."""

    def __init__(self, name: str, weights: Weights, partner: Pixels | None, late_axes: tuple[int, ...]) -> None:
        """`partner` is the second of a pair."""
        self.name, self.weights, self.partner, self.late_axes = name, weights, partner, late_axes

    @classmethod
    def of(cls, kernel: NamedKernel | SingleKernel) -> Link:
        if isinstance(kernel, SingleKernel):
            return cls(kernel.name, kernel.weights, None, kernel.late_axes)
        if kernel.channels > 1:
            raise InputError(
                f"{kernel.name} sums {kernel.channels} channels into one, but filtering keeps each channel apart; ",
                Argument("maps_file"),
                " applies it",
            )
        if len(kernel.bank) > 1 and not kernel.is_gradient_pair:
            raise InputError(
                f"{kernel.name} is a bank of {len(kernel.bank)} kernels, and a picture holds the result of one; ",
                Argument("maps_file"),
                " shows them all",
            )
        return cls(kernel.name, kernel.bank[0], kernel.bank[1] if len(kernel.bank) > 1 else None, kernel.late_axes)

    @cached_property
    def _sums(self) -> tuple[float, float]:
        return sum_and_magnitude(self.weights)

    @cached_property
    def gain(self) -> float:
        """The sum of the weights, rounded once, since it multiplies a calibration's offset."""
        return math.prod([math.fsum(part.flat) for part in self._parts])

    @property
    def _parts(self) -> tuple[Pixels, ...]:
        return self.weights.factors if isinstance(self.weights, Separable) else (self.weights,)

    @property
    def is_zero_sum(self) -> bool:
        return sums_to_zero(*self._sums)

    @property
    def has_positive_sum(self) -> bool:
        return has_positive_sum(*self._sums)

    @cached_property
    def averages(self) -> bool:
        """Whether no weight is negative, and some are positive."""
        has_one_sign = all(part.min() >= 0 or part.max() <= 0 for part in self._parts)
        return self.partner is None and has_one_sign and self._sums[0] > 0

    @property
    def mean(self) -> Weights:
        """The weights without their gain."""
        if isinstance(self.weights, Separable):
            return Separable(*(part / part.sum() for part in self._parts))
        return np.asarray(self.weights / self.weights.sum())

    @property
    def viewing_divisor(self) -> float:
        """The width of the range of a zero-sum result, for pixels from 0 to 1."""
        if self.partner is None:
            return self._sums[1] or 1
        return math.hypot(*(np.abs(output_range(np.asarray(each), 1)).max() for each in (self.weights, self.partner)))

    def in_volume(self) -> Link:
        """With three axes. A 2-D kernel stays within each plane."""
        if self.weights.ndim == 3:
            return self
        weights = Separable([1], *self._parts) if isinstance(self.weights, Separable) else self.weights[np.newaxis]
        return Link(self.name, weights, None if self.partner is None else self.partner[np.newaxis], self.late_axes)


def slidings(sliding: Sliding, count: int) -> list[Sliding]:
    """For each of `count` links, so that the chain has the size of the one kernel that it amounts to.

    The stride is taken once, at the end. A padding in pixels is added once, at the start.
    """
    unstrided = (1,) * len(sliding.strides)
    later_padding = sliding.padding if isinstance(sliding.padding, str) else "valid"
    return [
        replace(
            sliding,
            padding=later_padding if number else sliding.padding,
            strides=sliding.strides if number == count - 1 else unstrided,
        )
        for number in range(count)
    ]


def overall(windows: Sequence[Axis]) -> Axis:
    """The one window that gives the size and the position of the outputs of those in turn."""
    if len(windows) == 1:
        return windows[0]
    span = sum(window.span - 1 for window in windows) + 1
    before, after = sum(window.before for window in windows), sum(window.after for window in windows)
    return Axis(windows[0].size, span, windows[-1].stride, 1, before, after)


def floats_for(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    return np.result_type(*dtypes, np.float32)
