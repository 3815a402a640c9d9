"""How a kernel slides over a picture: the choices that `maps` and `filter` share."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from convlens.geometry import Axis

Pair = tuple[int, int]


@dataclass(frozen=True)
class Sliding:
    """The arguments of `conv` and `filter2d` under the same names, with pairs as (rows, columns)."""

    padding: str | tuple[Pair, Pair] = "same"
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    border: str = "reflect"
    fill: float = 0
    flip: bool = False

    @property
    def arguments(self) -> dict[str, Any]:
        return asdict(self)

    def grid(self, size: tuple[int, ...], taps: tuple[int, ...]) -> tuple[Axis, Axis]:
        """The rows and columns for a kernel of `taps`, if it fits."""
        paddings = (self.padding, self.padding) if isinstance(self.padding, str) else self.padding
        rows, columns = map(Axis.padded, size[:2], taps[:2], self.strides, self.dilations, paddings)
        if rows.out < 1 or columns.out < 1:
            raise ValueError(
                f"the kernel spans {rows.span} x {columns.span} pixels, more than the picture's "
                f"{rows.size} x {columns.size} and its padding; use --padding same"
            )
        return rows, columns
