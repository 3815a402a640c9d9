"""`convlens maps`: a grey picture and a bank of kernels in, feature maps out."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from convlens.cli import options, paths
from convlens.cli.errors import about, printable
from convlens.cli.running import Runner, runner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from convlens.images.picture import Picture, Pixels
    from convlens.kernels import NamedKernel
    from convlens.pieces.jobs import Maps
    from convlens.sliding import Sliding

FIGURES, ARRAYS = (".png", ".svg", ".pdf"), (".npy", ".tif", ".tiff", ".zarr")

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
        help="A figure (.png .svg .pdf) or numbers (.npy .tif .zarr).",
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
    scheduler: options.Scheduler = None,
) -> None:
    """Turn a picture into one feature map for each kernel.

    \b
      convlens maps photo.jpg -k sobel -k laplacian
      convlens maps photo.jpg -k gabor -o maps.npy

    The picture is read as grey, with white at 1. A large TIFF, Zarr or .npy is read piece by piece.
    """
    from convlens import mapping
    from convlens.images.limits import check_size
    from convlens.images.reading import chosen_page, open_pages
    from convlens.kernels import named_kernel
    from convlens.pieces.choice import needs_pieces

    sliding = options.sliding(padding, stride, dilation, border, fill, flip)
    named = [named_kernel(text) for text in kernels or ["edges"]]
    _check_output(output, named, sliding)
    paths.refuse_overwriting([image, *(kernels or [])], [output])
    banks, to_grey = [kernel.bank for kernel in named], partial(mapping.grey_of, channel=channel, nodata=nodata)
    picked = {"page": page, "channel": channel}
    title = ", ".join([image.name, *(f"{name} {n}" for name, n in picked.items() if n is not None)])
    legend = _legend(named, flip, printable(title))

    with runner(scheduler) as run, open_pages(image) as pages:
        index = chosen_page(image, pages.total, page, "--page ")
        scene = pages.scene(index) if pages.scene else None
        picture = scene.outline if scene else pages.read(index)
        with about(image):
            grids = [sliding.grid(picture.pixels.shape, bank.shape[1:]) for bank in banks]
            outline = mapping.outline_of(to_grey(picture.outline(1, 1)), grids[0], len(legend.labels))
        if needs_pieces(image, pages, (picture, outline), on_cluster=run.on_cluster) and scene:
            from convlens.pieces.jobs import Maps

            _in_pieces(Maps(image, index, scene, to_grey, banks, sliding), outline, output, legend, run)
        else:
            picture = pages.read(index) if scene else picture
            with about(image):
                for rows, columns in grids:
                    check_size(rows.out, columns.out, len(legend.labels), "the result")
                grey = to_grey(picture)
                results = [mapping.maps_of(bank, grey, sliding) for bank in banks]
            _write_whole(grey, results, output, legend)
    count = len(legend.labels)
    sizes = ", ".join(dict.fromkeys(f"{rows.out} x {columns.out}" for rows, columns in grids))
    print(printable(f"{output}: {count} {'map' if count == 1 else 'maps'} of {sizes}"))


def _check_output(output: Path, kernels: list[NamedKernel], sliding: Sliding) -> None:
    suffix = output.suffix.lower()
    if suffix not in FIGURES + ARRAYS:
        raise ValueError(f"{output}: the name must end in .png, .svg or .pdf (a figure), or .npy, .tif or .zarr")
    sizes = dict.fromkeys("{}x{}".format(*kernel.bank.shape[1:]) for kernel in kernels)
    if suffix in ARRAYS and len(sizes) > 1 and sliding.padding != "same":
        raise ValueError(f"{output}: kernels of {' and '.join(sizes)} share an array only with --padding same")
    if suffix in FIGURES:
        from convlens.figures.maps import check_count

        check_count(sum(len(kernel.bank) for kernel in kernels))


class _Legend(NamedTuple):
    """What a figure shows beside the maps."""

    weights: list[Pixels]
    labels: list[str]
    title: str


def _legend(kernels: list[NamedKernel], flip: bool, title: str) -> _Legend:
    turn = -1 if flip else 1
    weights = [each[::turn, ::turn] for kernel in kernels for each in kernel.bank]
    return _Legend(weights, [label + ", flipped" * flip for kernel in kernels for label in kernel.labels], title)


def _write_whole(grey: Picture, results: list[Picture], output: Path, legend: _Legend) -> None:
    from convlens.images.writing import write_pages
    from convlens.mapping import numbers_of

    if output.suffix.lower() in ARRAYS:
        return write_pages(output, [numbers_of(results)])
    from convlens.figures import plot_maps
    from convlens.figures.saving import save_figure

    planes = [result.pixels[..., index] for result in results for index in range(result.bands)]
    save_figure(
        lambda: plot_maps(grey.pixels, planes, legend.weights, labels=legend.labels, title=legend.title), output
    )


def _in_pieces(maps: Maps, outline: Picture, output: Path, legend: _Legend, run: Runner) -> None:
    from convlens.images.writing import open_canvas

    if output.suffix.lower() in ARRAYS:
        return maps.write(partial(open_canvas, output, [outline]), partial(run, output))
    from convlens.figures.maps import block_sides, plot_overviews
    from convlens.figures.saving import save_figure

    def draw() -> Figure:
        sizes = [(step.grid[0].out, step.grid[1].out) for step in maps.steps]
        shapes = [size for size, bank in zip(sizes, maps.banks, strict=True) for _ in bank]
        grey, *reduced = maps.overviews(block_sides(maps.scene.outline.pixels.shape, shapes), partial(run, output))
        return plot_overviews(grey, reduced, *legend)

    save_figure(draw, output)
