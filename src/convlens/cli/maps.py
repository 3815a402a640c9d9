"""`convlens maps`: a picture and a bank of kernels, or a model's layer, in, feature maps out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from convlens.cli import options, paths
from convlens.cli.errors import about, printable
from convlens.cli.maps_output import Legend, announce, wants_figure, write_figure, write_layer_figure
from convlens.cli.model_maps import Request, layer_maps
from convlens.cli.running import Runner, runner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from convlens.images.picture import Picture, Pixels
    from convlens.kernels import NamedKernel
    from convlens.workflows.sliding import Sliding
    from convlens.workflows.streaming.jobs import Maps

_VALUES_AT_ONCE = 50_000_000  # of the maps for a figure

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
    axes: options.Axes = None,
    units: Annotated[
        str | None,
        typer.Option(
            "--units", metavar="UNITS", help="stored, or scaled so that white is 1.  [default: stored if signed]"
        ),
    ] = None,
    scheduler: options.Scheduler = None,
    order: options.Order = None,
    pick: options.Pick = None,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="FILE", readable=False, help="An .onnx or a trained model, in place of -k."),
    ] = None,
    layer: Annotated[
        str | None, typer.Option("--layer", metavar="NAME", help="The model's layer. Without it, they are listed.")
    ] = None,
    mean: Annotated[
        str | None,
        typer.Option("--mean", metavar="X|R,G,B", help="Taken from the model's pixels, which are 0 to 1; or imagenet."),
    ] = None,
    std: Annotated[
        str | None, typer.Option("--std", metavar="X|R,G,B", help="What they are then divided by; or imagenet.")
    ] = None,
    input_size: Annotated[
        str | None,
        typer.Option("--input", metavar="SIZE", help="N or HxW, for a model of any size.  [default: the picture's]"),
    ] = None,
) -> None:
    """Turn a picture into one feature map for each kernel, or into the maps of a model's layer.

    \b
      convlens maps photo.jpg -k sobel -k laplacian
      convlens maps photo.jpg -k gabor -o maps.npy
      convlens maps photo.jpg -k resnet.safetensors:conv1.weight
      convlens maps photo.jpg --model resnet.onnx --layer NAME

    The picture is read as grey, or as RGB for colour kernels, with white at 1; signed integers stay as stored.
    A large TIFF, Zarr or .npy is read piece by piece.
    """
    sliding = options.sliding(padding, stride, dilation, border, fill, flip)
    picked = {"page": page, "channel": channel}
    title = printable(", ".join([image.name, *(f"{name} {n}" for name, n in picked.items() if n is not None)]))
    if model is None:
        _refuse_given("goes with --model", {"--layer": layer, "--mean": mean, "--std": std, "--input": input_size})
        named = options.picked_kernels(options.named_kernels(kernels or ["edges"], order), pick)
        paths.refuse_overwriting([image, *options.kernel_files(kernels or [])], [output])
        units = units and options.one_of("--units", units, ("stored", "scaled"))
        _kernel_maps(image, axes, page, channel, nodata, units, named, sliding, scheduler, output, title)
        return
    given = {"-k": kernels, "--order": order, "--scheduler": scheduler, "--fill": fill, "--flip": flip or None}
    given["--units"] = units
    typed = {"--padding": padding, "--stride": stride, "--dilation": dilation, "--border": border}
    given |= {option: text for option, text in typed.items() if text not in ("valid", "1", "constant")}
    _refuse_given("does not go with --model, whose layers run as they are", given)
    paths.refuse_overwriting([image, model], [output])
    _model_maps(Request(model, image, layer, mean, std, input_size, channel, nodata), axes, page, pick, output, title)


def _refuse_given(why: str, values: Mapping[str, object]) -> None:
    for option, value in values.items():
        if value is not None:
            raise ValueError(f"{option} {why}")


def _model_maps(
    request: Request, axes: str | None, page: int | None, pick: str | None, output: Path, title: str
) -> None:
    from convlens.images.metadata.axes import AxesRequest
    from convlens.images.picture import Picture
    from convlens.images.reading import chosen_page, open_pages
    from convlens.images.writing import write_pages

    as_figure = wants_figure(output)
    with open_pages(request.image, AxesRequest(axes)) as pages:
        index, channel = chosen_page(request.image, pages, page, request.channel)
        picture = pages.read(index)
    layer = layer_maps(request._replace(channel=channel), picture)
    places = options.places(pick, layer.maps.shape[2])
    if as_figure:
        write_layer_figure(output, layer, places, title)
    else:
        write_pages(output, [Picture(layer.maps if pick is None else layer.maps[..., places])])
    shapes = [(layer.maps.shape[0], layer.maps.shape[1])] * len(places)
    announce(output, shapes, f", from {layer.preparation}" * bool(layer.preparation))


def _kernel_maps(
    image: Path,
    letters: str | None,
    page: int | None,
    channel: int | None,
    nodata: float | None,
    units: Any,
    named: list[NamedKernel],
    sliding: Sliding,
    scheduler: str | None,
    output: Path,
    title: str,
) -> None:
    from convlens.images.metadata.axes import AxesRequest
    from convlens.images.reading import chosen_page, open_pages
    from convlens.workflows import mapping
    from convlens.workflows.streaming.choice import needs_pieces

    _check_output(output, named, sliding)
    banks, legend = [kernel.bank for kernel in named], _legend(named, sliding.flip, title)
    axes = AxesRequest(letters, _channels(named))
    with runner(scheduler) as run, open_pages(image, axes) as pages:
        index, channel = chosen_page(image, pages, page, channel)
        prepare = partial(mapping.input_of, channels=_channels(named), channel=channel, nodata=nodata, units=units)
        scene = pages.scene(index) if pages.scene else None
        picture = scene.outline if scene else pages.read(index)
        with about(image):
            sample = prepare(picture.outline(1, 1))
            grids = [sliding.grid(picture.pixels.shape, kernel.size) for kernel in named]
            outline = mapping.outline_of(sample, grids[0], banks, bare=output.suffix.lower() == ".npy")
        shapes = [(rows.out, columns.out) for (rows, columns), bank in zip(grids, banks, strict=True) for _ in bank]
        if needs_pieces(image, pages, (picture, outline), on_cluster=run.on_cluster) and scene:
            from convlens.workflows.streaming.jobs import Maps

            job = Maps(image, axes, index, scene, prepare, banks, sliding)
            _in_pieces(job, outline, sample.bands, shapes, output, legend, run)
        else:
            picture = pages.read(index) if scene else picture
            with about(image):
                source = prepare(picture)
            _write_whole(image, source, outline, banks, sliding, shapes, output, legend)
    announce(output, shapes)


def _channels(kernels: list[NamedKernel]) -> int:
    """Of the one picture that all the banks read. Grey follows from colour, but from no other channels."""
    counts = sorted({kernel.channels for kernel in kernels})
    if len(counts) > 1 and counts != [1, 3]:
        raise ValueError(f"kernels over {counts[0]} and {counts[-1]} channels cannot read one picture; run them apart")
    return counts[-1]


def _check_output(output: Path, kernels: list[NamedKernel], sliding: Sliding) -> None:
    sizes = dict.fromkeys("{}x{}".format(*kernel.size) for kernel in kernels)
    if wants_figure(output):
        from convlens.figures.maps import check_count

        check_count(sum(len(kernel.bank) for kernel in kernels))
    elif len(sizes) > 1 and sliding.padding != "same":
        raise ValueError(f"{output}: kernels of {' and '.join(sizes)} share an array only with --padding same")


def _legend(kernels: list[NamedKernel], flip: bool, title: str) -> Legend:
    turn = -1 if flip else 1
    weights = [each[::turn, ::turn] for kernel in kernels for each in kernel.bank]
    labels = [printable(label) + ", flipped" * flip for kernel in kernels for label in kernel.labels]
    return Legend(weights, labels, title)


def _write_whole(
    image: Path,
    source: Picture,
    outline: Picture,
    banks: list[Pixels],
    sliding: Sliding,
    shapes: list[tuple[int, int]],
    output: Path,
    legend: Legend,
) -> None:
    from convlens.images.limits import check_size
    from convlens.images.writing import write_pages
    from convlens.workflows.mapping import maps_of, numbers_of

    as_figure = wants_figure(output)
    at_once = max(1, _VALUES_AT_ONCE // max(rows * columns for rows, columns in shapes))

    def planes() -> Iterator[Pixels]:
        for some in (bank[first : first + at_once] for bank in banks for first in range(0, len(bank), at_once)):
            with about(image):
                values = maps_of(some, source, sliding).pixels
            yield from values.transpose(2, 0, 1)

    with about(image):
        for rows, columns in set(shapes):
            check_size(rows, columns, 1 if as_figure else len(shapes), "the result")
        results = [] if as_figure else [maps_of(bank, source, sliding) for bank in banks]
    if as_figure:
        write_figure(output, source.pixels, shapes, planes(), legend)
    else:
        write_pages(output, [numbers_of(results, outline)])


def _in_pieces(
    maps: Maps,
    outline: Picture,
    channels: int,
    shapes: list[tuple[int, int]],
    output: Path,
    legend: Legend,
    run: Runner,
) -> None:
    from convlens.images.writing import open_canvas

    if not wants_figure(output):
        return maps.write(outline, partial(open_canvas, output, [outline]), partial(run, output))
    from convlens.figures.maps import block_sides, plot_overviews
    from convlens.figures.saving import save_figure

    def draw() -> Figure:
        sides = block_sides(maps.scene.outline.pixels.shape, shapes, with_kernels=True)
        image, *reduced = maps.overviews(sides, partial(run, output))
        # Of several channels, the overview holds the first, and the figure says so.
        image = replace(image, shape=(*image.shape, channels)) if channels > 1 else image
        return plot_overviews(image, shapes, reduced, *legend)

    save_figure(draw, output)
