"""The options that commands share."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from convlens.unicode import plain_signs

if TYPE_CHECKING:
    from convlens.kernels import NamedKernel
    from convlens.workflows.sliding import Sliding

KERNEL_HELP = 'A name (sobel, gaussian:sigma=2), a matrix ("-1 0 1; -2 0 2; -1 0 1"), a file or MODEL:TENSOR.'
BORDER_HELP = "constant, edge, symmetric, reflect or wrap, as in numpy.pad."


def number(text: str) -> float:
    try:
        return float(plain_signs(text))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a number, such as 0 or -0.5") from None


Padding = Annotated[
    str, typer.Option("--padding", metavar="PAD", help="valid, same, full, or pixels as N, R,C or T,B,L,R.")
]
Stride = Annotated[str, typer.Option("--stride", metavar="N|R,C", help="Pixels from one window to the next.")]
Dilation = Annotated[str, typer.Option("--dilation", metavar="N|R,C", help="Pixels from one tap to the next.")]
Fill = Annotated[
    float | None,
    typer.Option("--fill", metavar="X", parser=number, help="A constant border of this value, in place of 0."),
]
Flip = Annotated[bool, typer.Option("--flip", help="Turn the kernel by 180 degrees: true convolution.")]
Nodata = Annotated[
    float | None,
    typer.Option(
        "--nodata", metavar="X", parser=number, help="The value of missing pixels, in place of the file's own."
    ),
]
Axes = Annotated[
    str | None,
    typer.Option("--axes", metavar="LETTERS", help="The axes of a file that does not name them, as in zyx or yxc."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers share the files."),
]
Order = Annotated[
    str | None,
    typer.Option("--order", metavar="AXES", help="Axes of a tensor or a .npy: FCHW (PyTorch) or HWCF (Keras)."),
]
Pick = Annotated[
    str | None, typer.Option("--pick", metavar="LIST", help="Only these kernels or maps, from 0, as in 0-7,12.")
]

_LARGEST_STEP = 1_000_000


def named_kernels(texts: list[str], order: str | None) -> list[NamedKernel]:
    from convlens.kernels import named_kernel
    from convlens.kernels.lookup import has_stored_axes

    named = [named_kernel(text, order) for text in texts]
    if order is not None and not any(map(has_stored_axes, texts)):
        raise ValueError("--order is for a model's weights, as in model.npz:conv1, or a .npy file's")
    return named


def kernel_files(texts: list[str]) -> list[str | Path]:
    """Whatever may be a file among the KERNELs: each as typed, and the model that it names."""
    from convlens.kernels.lookup import model_and_tensor

    return [*texts, *(found[0] for found in map(model_and_tensor, texts) if found)]


def picked_kernels(kernels: list[NamedKernel], pick: str | None) -> list[NamedKernel]:
    if pick is None:
        return kernels
    if len(kernels) > 1:
        raise ValueError("--pick picks from one bank; give one -k")
    return [kernels[0].picked(places(pick, len(kernels[0].bank)))]


def places(pick: str | None, count: int) -> list[int]:
    """The places that `--pick` names among `count`, each once; all of them without it."""
    if pick is None:
        return list(range(count))
    found: dict[int, None] = {}
    for part in plain_signs(pick).split(","):
        ends = re.fullmatch(r"\s*(\d{1,9})(?:-(\d{1,9}))?\s*", part)
        first, last = (int(ends[1]), int(ends[2] or ends[1])) if ends else (0, -1)
        if not first <= last < count:
            raise ValueError(f"--pick must be numbers or ranges from 0 to {count - 1}, as in 0-7,12, not {pick!r}")
        found |= dict.fromkeys(range(first, last + 1))
    return list(found)


def sliding(padding: str, stride: str, dilation: str, border: str | None, fill: float | None, flip: bool) -> Sliding:
    """The options as typed. Without a `border`, it is constant if there is a `fill`, and else reflect."""
    from convlens.geometry import BORDERS
    from convlens.workflows.sliding import Sliding

    border = one_of("--border", border or ("reflect" if fill is None else "constant"), BORDERS)
    if fill is not None and border != "constant":
        raise ValueError(f"--fill has no effect with --border {border}; leave one of them out")
    return Sliding(_padding(padding), _pair("--stride", stride), _pair("--dilation", dilation), border, fill or 0, flip)


def one_of(option: str, text: str, choices: tuple[str, ...]) -> str:
    if (choice := plain_signs(text).strip().lower()) not in choices:
        raise ValueError(f"{option} must be {', '.join(choices[:-1])} or {choices[-1]}, not {text!r}")
    return choice


def _padding(text: str) -> str | tuple[tuple[int, int], tuple[int, int]]:
    from convlens.geometry import PADDINGS

    if (name := plain_signs(text).strip().lower()) in PADDINGS:
        return name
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
        numbers = [int(part) for part in plain_signs(text).split(",")]
    except ValueError:
        return []
    return numbers if least <= min(numbers) <= max(numbers) <= _LARGEST_STEP else []
