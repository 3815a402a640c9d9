"""`convlens kernels`: the catalogue, or one kernel's weights and design rules."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from convlens.cli import options
from convlens.errors import printable

if TYPE_CHECKING:
    from convlens.kernels import NamedKernel
    from convlens.kernels.analysis import Weights
    from convlens.kernels.named import SingleKernel

_MOST_DESCRIBED = 16
_MOST_LISTED = 128
_LARGEST_PRINTED = 11


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("text", required=False, metavar="[KERNEL]", help=options.KERNEL_HELP)
@options.output(help="Also draw its frequency response, and a before and after (.png .svg .pdf).")
@click.option("--image", type=Path, metavar="IMAGE", help="Your picture for the before and after.")
@options.order
@options.pick
@options.normalize
@options.cmap
@options.title
@options.labels
def kernels(
    text: str | None,
    output: Path | None,
    image: Path | None,
    order: str | None,
    pick: str | None,
    normalize: bool,
    **style: str | None,
) -> None:
    """List the catalogue, or describe one kernel.

    \b
      convlens kernels gaussian:sigma=2 -o gaussian.png
      convlens kernels "-1 0 1; -2 0 2; -1 0 1"
      convlens kernels resnet.safetensors:conv1.weight -o conv1.png
    """
    # The command lets unknown options through, so that a matrix may begin with a minus.
    if text is not None and text.startswith("-") and text.lstrip("-")[:1].isalpha():
        raise ValueError(f"no such option: {text}")
    for name, value in {"image": image, **style}.items():
        if value is not None and output is None:
            raise ValueError(f"--{name} is for the figure; add -o kernel.png")
    if text is None:
        if output is not None:
            raise ValueError("-o draws one kernel; name it, as in `convlens kernels sobel -o sobel.png`")
        if pick is not None or order is not None:
            raise ValueError("--pick and --order are for one bank; name it, as in `convlens kernels kirsch --pick 0`")
        if normalize:
            raise ValueError("--normalize is for one kernel; name it, as in `convlens kernels psf.tif --normalize`")
        print(_catalogue())
        return
    from convlens.kernels.named import SingleKernel
    from convlens.workflows.kernels import read_any, write_kernel_figure
    from convlens.workflows.style import Style

    found = read_any(text, order, pick, normalize)
    if isinstance(found, SingleKernel) and output is None:
        print(_volume(found))
        return
    kernel = found.named()
    if output is not None:
        options.prepare_to_draw(output.suffix)
        shown = write_kernel_figure(text, kernel, output, image, Style(**style))
    is_large = len(kernel.bank) * kernel.channels > _MOST_DESCRIBED
    print(_summary(kernel) if is_large else _description(kernel.by_channel()))
    if output is not None:
        print(f"\n{printable(str(output))}: {shown}")


def _catalogue() -> str:
    from convlens.kernels import CATALOGUE

    lines = []
    for name, entry in CATALOGUE.items():
        *count, height, width = entry.make().shape
        size = f"{count[0]} of {height}x{width}" if count else f"{height}x{width}"
        lines.append(f"{name:<11}{size:>10}  {entry.summary}")
        if entry.defaults:
            lines.append(f"{'':23}  {entry.parameters}")
    usage = "Set parameters as in gaussian:sigma=2, or for each axis as in box:3x5.\nPick from a bank as in sobel:x."
    return "\n".join([*lines, "", usage])


def _description(kernel: NamedKernel) -> str:
    from convlens.kernels.analysis import design_rules

    parts = []
    for label, weights in zip(kernel.labels, kernel.bank, strict=True):
        rules = "\n".join(f"  {topic:<10}{sentence}" for topic, sentence in design_rules(weights).items())
        parts += [printable(label), _grid(weights), rules]
    if kernel.is_gradient_pair:
        parts.append("The two are a gradient pair: `convlens filter` writes their magnitude.")
    return "\n\n".join(parts)


def _volume(kernel: SingleKernel) -> str:
    from convlens.kernels.analysis import middle_slice, volume_rules

    rules = "\n".join(f"  {topic:<10}{sentence}" for topic, sentence in volume_rules(kernel.weights).items())
    return "\n\n".join([printable(f"{kernel.name}, its middle slice"), _grid(middle_slice(kernel.weights)), rules])


def _summary(kernel: NamedKernel) -> str:
    """A line for each kernel of a bank that is too large to describe."""
    from convlens.kernels.analysis import colour_share, norm, strongest_wave

    count, over = len(kernel.bank), {1: "", 3: " over red, green and blue"}
    lines = [
        printable(
            f"{kernel.name}: {count} {'kernel' if count == 1 else 'kernels'} of {kernel.size[0]}x{kernel.size[1]}"
        )
        + over.get(kernel.channels, f" over {kernel.channels} channels"),
        "",
        f"{'kernel':>8}{'norm':>11}{'sum':>11}{'  colour' if kernel.channels == 3 else ''}  answers most to",
    ]
    for member, weights in zip(kernel.members or range(count), kernel.bank[:_MOST_LISTED], strict=False):
        colour = f"{colour_share(weights):8.0%}" if kernel.channels == 3 else ""
        lines.append(f"{member:>8}{norm(weights):11.3g}{weights.sum():11.3g}{colour}  {strongest_wave(weights)}")
    notes = [f"These are the first {_MOST_LISTED}."] if count > _MOST_LISTED else []
    if kernel.channels <= _MOST_DESCRIBED:
        notes.append("--pick N gives one kernel's weights and design rules.")
    elif notes:
        notes.append("--pick N lists others.")
    return "\n".join([*lines, "", " ".join(notes)] if notes else lines)


def _grid(weights: Weights) -> str:
    from convlens.kernels.text.printing import weight_texts

    # A cut side stays odd or even, so that what is shown is centred.
    top, left = (max(0, side - 8) // 2 if side > _LARGEST_PRINTED else 0 for side in weights.shape)
    shown = weights[top : len(weights) - top, left : weights.shape[1] - left]
    texts = weight_texts(shown, digits=3)
    width = max(map(len, texts.flat)) + 2
    lines = ["".join(text.rjust(width) for text in row) for row in texts]
    if top or left:
        lines.append("  (the central {}x{} weights)".format(*shown.shape))
    return "\n".join(lines)
