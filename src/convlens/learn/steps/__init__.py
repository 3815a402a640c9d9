"""The steps of a pass through a network. Each is planned once, for float32 NHWC arrays that stay in place."""

from __future__ import annotations

from typing import NamedTuple

from convlens.plan.problem import Array


class Parameter(NamedTuple):
    """A tensor, and the array that gets its gradient. Outside training there is none."""

    values: Array
    grad: Array | None


class Step:
    """Reads `x`, and writes `y`."""

    x: Array
    y: Array
    in_place = True  # whether the gradient by `x` replaces that by `y`

    def forward(self) -> None:
        raise NotImplementedError

    def backward(self, grad: Array, out: Array | None) -> None:
        """From the gradient by `y`, fill those of the parameters, and `out` with that by `x` if it is wanted."""
        raise NotImplementedError
