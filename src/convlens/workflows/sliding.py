"""How a kernel slides over a picture: the choices that `maps` and `filter` share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from convlens.errors import Argument, InputError, reworded
from convlens.geometry import BORDERS, PADDINGS, Axis, AxisPadding, read_whole_numbers
from convlens.ops import arguments
from convlens.workflows.options import normalised, number, one_of

LARGEST_STEP = 1_000_000  # of a stride, a dilation or the padding


@dataclass(frozen=True)
class Sliding:
    """The arguments of `conv` and `filternd` under the same names, for (rows, columns) or (z, rows, columns)."""

    padding: str | tuple[AxisPadding, ...] = "same"
    strides: tuple[int, ...] = (1, 1)
    dilations: tuple[int, ...] = (1, 1)
    border: str = "reflect"
    fill: float = 0
    flip: bool = False

    @classmethod
    def checked(
        cls, padding: Any, strides: Any, dilations: Any, border: Any, fill: Any, flip: Any, count: int = 2
    ) -> Sliding:
        """From the library's values, or from text such as "2,3", for a kernel of `count` axes.

        Without a `border`, it is constant if there is a `fill`, and else reflect.
        """
        if border is None:
            border = "reflect" if fill is None else "constant"
        border = one_of("border", border, BORDERS)
        if fill is not None and border != "constant":
            raise InputError(
                Argument("fill"), " has no effect with ", Argument("border", border), "; leave one of them out"
            )
        steps = _steps("strides", strides, count), _steps("dilations", dilations, count)
        return cls(_padding(padding, count), *steps, border, number("fill", fill) or 0, arguments.flag(flip, "flip"))

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def paddings(self) -> tuple[AxisPadding, ...]:
        return (self.padding,) * len(self.strides) if isinstance(self.padding, str) else self.padding

    def window(self, axis: int, size: int, taps: int) -> Axis:
        return Axis.padded(size, taps, self.strides[axis], self.dilations[axis], self.paddings[axis])

    def about_peak(self, window: Axis) -> Axis:
        """For a kernel whose centre is cell n // 2: the window without cell 0 has that peak in its middle."""
        end = "after" if self.flip else "before"
        return window._replace(taps=window.taps - 1, **{end: getattr(window, end) - window.dilation})

    def windows(self, size: tuple[int, ...], taps: tuple[int, ...]) -> tuple[Axis, ...]:
        return tuple(map(self.window, range(len(self.strides)), size, taps))

    def grid(self, size: tuple[int, ...], taps: tuple[int, ...]) -> tuple[Axis, Axis]:
        """The rows and columns for a 2-D kernel of `taps`, if it fits."""
        rows, columns = self.windows(size, taps)
        check_fits(rows, columns)
        return rows, columns


def check_fits(*windows: Axis) -> None:
    """Of the rows and columns, or of z alone."""
    if any(window.out < 1 for window in windows):
        spans, sizes = (" x ".join(str(getattr(window, name)) for window in windows) for name in ("span", "size"))
        unit, whole = ("pixels", "picture") if len(windows) > 1 else ("slices", "stack")
        raise InputError(
            f"the kernel spans {spans} {unit}, more than the {whole}'s {sizes} and its padding; use ",
            Argument("padding", "same"),
        )


def _padding(value: Any, count: int) -> str | tuple[AxisPadding, ...]:
    try:
        if not isinstance(value, str):
            given = arguments.frozen(value, "padding")
        elif normalised(value) in PADDINGS:
            return normalised(value)
        elif len(numbers := read_whole_numbers(normalised(value))) == 2 * count:
            given = tuple(zip(numbers[::2], numbers[1::2], strict=True))
        else:
            given = numbers[0] if len(numbers) == 1 else tuple(numbers)
        pairs = arguments.padding(given, count=count)
        if any(isinstance(pair, str) or max(pair) > LARGEST_STEP for pair in pairs):
            raise ValueError
    except (ValueError, TypeError) as error:
        raise reworded(
            error,
            Argument("padding"),
            f" must be valid, same, full, or pixels from 0 to {LARGEST_STEP} as in ",
            Argument("padding", 2),
            ", ",
            Argument("padding", (1, 2, 3)[-count:]),
            " or ",
            Argument("padding", ((1, 1), (0, 1), (2, 3))[-count:]),
            f", not {value!r}",
        ) from None
    return pairs


def _steps(name: str, value: Any, count: int) -> tuple[int, ...]:
    given = None
    try:
        if isinstance(value, str):
            numbers = read_whole_numbers(normalised(value))
            given = numbers[0] if len(numbers) == 1 else tuple(numbers)
        else:
            given = arguments.frozen(value, name)
        if isinstance(given, tuple) and (len(given), count) == (2, 3):  # two are rows and columns, under any kernel
            given = (1, *given)
        steps = arguments.steps(given, name, count=count)
        if max(steps) > LARGEST_STEP:
            raise ValueError
    except (ValueError, TypeError) as error:
        each = "one for rows and one for columns" if count == 2 else "one each for z, rows and columns"
        names_z = count == 2 and isinstance(given, tuple) and len(given) == 3
        raise reworded(
            error,
            Argument(name),
            f" must be a whole number from 1 to {LARGEST_STEP}, or {each} as in ",
            Argument(name, (1, 2, 3)[-count:]),
            f", not {value!r}" + ("; only a 3-D kernel slides along z" if names_z else ""),
        ) from None
    return steps
