"""`convlens maps`: a grey picture and a bank of kernels in, feature maps out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from convlens.cli import options, paths
from convlens.cli.errors import about, printable

if TYPE_CHECKING:
    from convlens.images.picture import Picture, Pixels
    from convlens.kernels import NamedKernel
    from convlens.sliding import Sliding

FIGURES, ARRAYS = (".png", ".svg", ".pdf"), (".npy", ".tif", ".tiff")

Kernels = Annotated[
    list[str] | None,
    typer.Option(
        "-k",
        "--kernel",
        metavar="KERNEL",
        help=f"{options.KERNEL_HELP} Repeat it for more.  [default: edges]",
    ),
]
Output = Annotated[
    Path,
    typer.Option(
        "-o",
        "--output",
        metavar="OUT",
        readable=False,
        help="A figure (.png .svg .pdf) or numbers (.npy .tif).",
    ),
]


def maps(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="The picture.", readable=False)],
    kernels: Kernels = None,
    output: Output = Path("maps.png"),
    padding: options.Padding = "valid",
    stride: options.Stride = "1",
    dilation: options.Dilation = "1",
    border: Annotated[str, typer.Option("--border", metavar="NAME", help=options.BORDER_HELP)] = "constant",
    fill: options.Fill = None,
    flip: options.Flip = False,
    nodata: options.Nodata = None,
    channel: Annotated[
        int | None, typer.Option("--channel", metavar="N", help="Use this channel, from 0, in place of grey.")
    ] = None,
    page: Annotated[int | None, typer.Option("--page", metavar="N", help="The page of a stack, from 0.")] = None,
) -> None:
    """Turn a picture into one feature map for each kernel.

    \b
      convlens maps photo.jpg -k sobel -k laplacian
      convlens maps photo.jpg -k gabor -o maps.npy

    The picture is read as grey, with white at 1.
    """
    from dataclasses import replace

    from convlens.images.reading import read_picture
    from convlens.kernels import named_kernel
    from convlens.ops import conv

    sliding = options.sliding(padding, stride, dilation, border, fill, flip)
    named = [named_kernel(text) for text in kernels or ["edges"]]
    _check_output(output, named, sliding)
    paths.refuse_overwriting([image, *(kernels or [])], [output])

    picture = read_picture(image, page, "--page ")
    if nodata is not None:
        picture = replace(picture, nodata=nodata)
    count = sum(len(kernel.bank) for kernel in named)
    with about(image):
        grids = [sliding.grid(picture.pixels.shape, kernel.bank.shape[1:], count) for kernel in named]
        grey = _grey(picture, channel)
        results = [conv(grey, kernel.bank, **sliding.arguments) for kernel in named]

    if output.suffix.lower() in ARRAYS:
        _write_numbers(output, results, picture.on_grid(*grids[0]))
    else:
        picked = {"page": page, "channel": channel}
        title = ", ".join([image.name, *(f"{name} {n}" for name, n in picked.items() if n is not None)])
        _write_figure(output, grey, results, named, flip, printable(title))
    sizes = ", ".join(dict.fromkeys(f"{rows.out} x {columns.out}" for rows, columns in grids))
    print(printable(f"{output}: {count} {'map' if count == 1 else 'maps'} of {sizes}"))


def _check_output(output: Path, kernels: list[NamedKernel], sliding: Sliding) -> None:
    suffix = output.suffix.lower()
    if suffix not in FIGURES + ARRAYS:
        raise ValueError(f"{output}: the name must end in .png, .svg or .pdf (a figure), or .npy or .tif")
    sizes = dict.fromkeys("{}x{}".format(*kernel.bank.shape[1:]) for kernel in kernels)
    if suffix in ARRAYS and len(sizes) > 1 and sliding.padding != "same":
        raise ValueError(f"{output}: kernels of {' and '.join(sizes)} share an array only with --padding same")
    if suffix in FIGURES:
        from convlens.figures.maps import check_count

        check_count(sum(len(kernel.bank) for kernel in kernels))


def _grey(picture: Picture, channel: int | None) -> Pixels:
    from convlens.images.grey import to_grey
    from convlens.images.limits import RefusedError

    try:
        return to_grey(picture, channel, nans=True)
    except RefusedError as error:
        raise ValueError(f"{error}; pick one with --channel") from None


def _write_numbers(output: Path, results: list[Pixels], source: Picture) -> None:
    import numpy as np

    from convlens.images.nodata import fits, stored
    from convlens.images.picture import Picture
    from convlens.images.writing import write_pages

    values = results[0] if len(results) == 1 else np.concatenate(results, axis=2)
    nodata = source.nodata
    if nodata is not None:
        # The end of float64's range, a common marker, is beyond the maps' float32.
        nodata = nodata if fits(nodata, values.dtype) else np.nan
        values = stored(values, values.dtype, nodata)
    write_pages(output, [Picture(values, nodata=nodata, resolution=source.resolution, geo=source.geo)])


def _write_figure(
    output: Path, grey: Pixels, results: list[Pixels], kernels: list[NamedKernel], flip: bool, title: str
) -> None:
    from convlens.figures import plot_maps
    from convlens.figures.saving import save_figure

    turn = -1 if flip else 1
    figure = plot_maps(
        grey,
        [result[..., index] for result in results for index in range(result.shape[2])],
        [weights[::turn, ::turn] for kernel in kernels for weights in kernel.bank],
        labels=[label + ", flipped" * flip for kernel in kernels for label in kernel.labels],
        title=title,
    )
    save_figure(figure, output)
