"""The options that commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from convlens.unicode import plain_signs

KERNEL_HELP = 'A name (sobel, gaussian:sigma=2), a matrix ("-1 0 1; -2 0 2; -1 0 1"), a file or MODEL:TENSOR.'
BORDER_HELP = "constant, edge, symmetric, reflect or wrap, as in numpy.pad."


def prepare_to_draw(output: Path) -> None:
    """Call this before a workflow that may write a figure. A Python user keeps Matplotlib's whole docstrings."""
    from convlens.workflows.paths import FIGURES

    if output.suffix.lower() in FIGURES:
        from convlens.figures.startup import import_without_property_tables

        import_without_property_tables()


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
