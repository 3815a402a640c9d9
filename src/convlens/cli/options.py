"""The options that commands share."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from convlens.unicode import plain_signs

OWN_PROCESS = "own process"  # the context's object, where no host program shares the process
KERNEL_HELP = 'A name (sobel, gaussian:sigma=2), a matrix ("-1 0 1; -2 0 2; -1 0 1"), a file, a PSF or MODEL:TENSOR.'
BORDER_HELP = "constant, edge, symmetric, reflect or wrap, as in numpy.pad."


def prepare_to_draw(suffix: str) -> None:
    """Call this with the suffix of what may be a figure. A host program keeps Matplotlib's whole docstrings."""
    from convlens.workflows.paths import FIGURES

    if suffix.lower() in FIGURES and click.get_current_context().obj == OWN_PROCESS:
        from convlens.figures.startup import import_without_property_tables

        import_without_property_tables()


def number(text: str) -> float:
    try:
        return float(plain_signs(text))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number, such as 0 or -0.5") from None


# Each command completes these three.
kernels = partial(click.option, "-k", "--kernel", "kernels", multiple=True, metavar="KERNEL")
output = partial(click.option, "-o", "--output", type=Path, metavar="OUT")
padding = partial(click.option, "--padding", metavar="PAD", help="valid, same, full, or pixels as N, R,C or T,B,L,R.")

stride = click.option("--stride", "strides", default="1", metavar="N|R,C", help="Pixels from one window to the next.")
dilation = click.option(
    "--dilation", "dilations", default="1", metavar="N|R,C", help="Pixels from one tap to the next."
)
fill = click.option("--fill", type=number, metavar="X", help="A constant border of this value, in place of 0.")
flip = click.option("--flip", is_flag=True, help="Turn the kernel by 180 degrees: true convolution.")
nodata = click.option(
    "--nodata", type=number, metavar="X", help="The value of missing pixels, in place of the file's own."
)
axes = click.option("--axes", metavar="LETTERS", help="The axes of a file that does not name them, as in zyx or yxc.")
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers share the files."
)
order = click.option("--order", metavar="AXES", help="Axes of a tensor or a .npy: FCHW (PyTorch) or HWCF (Keras).")
pick = click.option("--pick", metavar="LIST", help="Only these kernels or maps, from 0, as in 0-7,12.")
normalize = click.option("--normalize", is_flag=True, help="Divide each kernel by its sum, which keeps the brightness.")
mean = click.option("--mean", metavar="X|R,G,B", help="Taken from the model's pixels, which are 0 to 1; or imagenet.")
std = click.option("--std", metavar="X|R,G,B", help="What they are then divided by; or imagenet.")
recursive = click.option("-r", "--recursive", is_flag=True, help="Read the folders within folders too.")
mirroring = click.option("-r", "--recursive", is_flag=True, help="Read folders within folders, and mirror the tree.")
skip_existing = click.option("--skip-existing", is_flag=True, help="Leave out the files whose output exists.")
cmap = click.option("--cmap", metavar="NAME", help="The figure's colour map, such as gray or viridis.")
title = click.option("--title", metavar="TEXT", help="The figure's title.")
labels = click.option("--labels", metavar="A,B,...", help="A name for each kernel or map in the figure.")
cropped = click.option("--cropped", is_flag=True, help="Take each picture whole, with no search for a face.")
inputs = click.argument(
    "inputs",
    nargs=-1,
    required=True,
    metavar="INPUT...",
    help="Pictures, IDX files, folders or patterns; - is standard input.",
)
images = click.argument(
    "images", nargs=-1, required=True, metavar="IMAGE...", help="Pictures, folders or patterns; - is standard input."
)
