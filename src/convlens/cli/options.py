"""The options that `maps` and `filter` share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from convlens.sliding import Sliding

KERNEL_HELP = 'A name (sobel, gaussian:sigma=2), a matrix ("-1 0 1; -2 0 2; -1 0 1") or a file.'
BORDER_HELP = "constant, edge, symmetric, reflect or wrap, as in numpy.pad."

Padding = Annotated[
    str, typer.Option("--padding", metavar="PAD", help="valid, same, full, or pixels as N, R,C or T,B,L,R.")
]
Stride = Annotated[str, typer.Option("--stride", metavar="N|R,C", help="Pixels from one window to the next.")]
Dilation = Annotated[str, typer.Option("--dilation", metavar="N|R,C", help="Pixels from one tap to the next.")]
Fill = Annotated[
    float | None, typer.Option("--fill", metavar="X", help="A constant border of this value, in place of 0.")
]
Flip = Annotated[bool, typer.Option("--flip", help="Turn the kernel by 180 degrees: true convolution.")]
Nodata = Annotated[
    float | None,
    typer.Option("--nodata", metavar="X", help="The value of missing pixels, in place of the file's own."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers share the files."),
]

_LARGEST_STEP = 1_000_000


def sliding(padding: str, stride: str, dilation: str, border: str | None, fill: float | None, flip: bool) -> Sliding:
    """The options as typed. Without a `border`, it is constant if there is a `fill`, and else reflect."""
    from convlens.geometry import BORDERS
    from convlens.sliding import Sliding

    border = one_of("--border", border or ("reflect" if fill is None else "constant"), BORDERS)
    if fill is not None and border != "constant":
        raise ValueError(f"--fill has no effect with --border {border}; leave one of them out")
    return Sliding(_padding(padding), _pair("--stride", stride), _pair("--dilation", dilation), border, fill or 0, flip)


def one_of(option: str, text: str, choices: tuple[str, ...]) -> str:
    if text.lower() not in choices:
        raise ValueError(f"{option} must be {', '.join(choices[:-1])} or {choices[-1]}, not {text!r}")
    return text.lower()


def _padding(text: str) -> str | tuple[tuple[int, int], tuple[int, int]]:
    from convlens.geometry import PADDINGS

    if text.lower() in PADDINGS:
        return text.lower()
    match _numbers(text, least=0):
        case [every]:
            return (every, every), (every, every)
        case [rows, columns]:
            return (rows, rows), (columns, columns)
        case [top, bottom, left, right]:
            return (top, bottom), (left, right)
    raise ValueError(
        f"--padding must be valid, same, full, or N, R,C or T,B,L,R from 0 to {_LARGEST_STEP}, not {text!r}"
    )


def _pair(option: str, text: str) -> tuple[int, int]:
    numbers = _numbers(text, least=1)
    if len(numbers) not in (1, 2):
        raise ValueError(f"{option} must be N or R,C in whole numbers from 1 to {_LARGEST_STEP}, not {text!r}")
    return numbers[0], numbers[-1]


def _numbers(text: str, least: int) -> list[int]:
    """The whole numbers between commas; none if any is not one, or is out of range."""
    try:
        numbers = [int(part) for part in text.split(",")]
    except ValueError:
        return []
    return numbers if least <= min(numbers) <= max(numbers) <= _LARGEST_STEP else []
