"""How a kernel slides over a picture: the choices that `maps` and `filter` share."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from convlens.errors import Argument, InputError, reworded
from convlens.geometry import BORDERS, Axis, read_padding, read_whole_numbers
from convlens.ops import arguments
from convlens.workflows.options import normalised, number, one_of

Pair = tuple[int, int]

LARGEST_STEP = 1_000_000  # of a stride, a dilation or the padding


@dataclass(frozen=True)
class Sliding:
    """The arguments of `conv` and `filter2d` under the same names, with pairs as (rows, columns)."""

    padding: str | tuple[Pair, Pair] = "same"
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    border: str = "reflect"
    fill: float = 0
    flip: bool = False

    @classmethod
    def checked(cls, padding: Any, strides: Any, dilations: Any, border: Any, fill: Any, flip: Any) -> Sliding:
        """From the library's values, or from text such as "2,3".

        Without a `border`, it is constant if there is a `fill`, and else reflect.
        """
        if border is None:
            border = "reflect" if fill is None else "constant"
        border = one_of("border", border, BORDERS)
        if fill is not None and border != "constant":
            raise InputError(
                Argument("fill"), " has no effect with ", Argument("border", border), "; leave one of them out"
            )
        steps = _steps("strides", strides), _steps("dilations", dilations)
        return cls(_padding(padding), *steps, border, number("fill", fill) or 0, arguments.flag(flip, "flip"))

    @property
    def arguments(self) -> dict[str, Any]:
        return asdict(self)

    def grid(self, size: tuple[int, ...], taps: tuple[int, ...]) -> tuple[Axis, Axis]:
        """The rows and columns for a kernel of `taps`, if it fits."""
        paddings = (self.padding, self.padding) if isinstance(self.padding, str) else self.padding
        rows, columns = map(Axis.padded, size[:2], taps[:2], self.strides, self.dilations, paddings)
        if rows.out < 1 or columns.out < 1:
            raise InputError(
                f"the kernel spans {rows.span} x {columns.span} pixels, more than the picture's "
                f"{rows.size} x {columns.size} and its padding; use ",
                Argument("padding", "same"),
            )
        return rows, columns


def _padding(value: Any) -> str | tuple[Pair, Pair]:
    try:
        given = read_padding(normalised(value)) if isinstance(value, str) else arguments.frozen(value, "padding")
        if isinstance(value, str) and given and isinstance(given[0], str):
            return given[0]
        rows, columns = arguments.padding(given or value)
        if isinstance(rows, str) or isinstance(columns, str) or max(*rows, *columns) > LARGEST_STEP:
            raise ValueError
    except (ValueError, TypeError) as error:
        raise reworded(
            error,
            Argument("padding"),
            f" must be valid, same, full, or pixels from 0 to {LARGEST_STEP} as in ",
            Argument("padding", 2),
            ", ",
            Argument("padding", (2, 3)),
            " or ",
            Argument("padding", ((0, 1), (2, 3))),
            f", not {value!r}",
        ) from None
    return rows, columns


def _steps(name: str, value: Any) -> Pair:
    try:
        if isinstance(value, str):
            numbers = read_whole_numbers(normalised(value))
            given = numbers[0] if len(numbers) == 1 else tuple(numbers)
        else:
            given = arguments.frozen(value, name)
        steps = arguments.steps(given, name)
        if max(steps) > LARGEST_STEP:
            raise ValueError
    except (ValueError, TypeError) as error:
        raise reworded(
            error,
            Argument(name),
            f" must be a whole number from 1 to {LARGEST_STEP}, or one for rows and one for columns as in ",
            Argument(name, (2, 3)),
            f", not {value!r}",
        ) from None
    return steps[0], steps[1]
