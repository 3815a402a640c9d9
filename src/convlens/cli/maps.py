"""`convlens maps`: a picture and a bank of kernels, or a model's layer, in, feature maps out."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, cast

import typer

from convlens.cli import options
from convlens.cli.errors import print_notes
from convlens.cli.net import table
from convlens.cli.progress import showing
from convlens.errors import printable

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
    from convlens.workflows.maps_file import maps_file
    from convlens.workflows.network_sizes import NoLayerError

    if model is None or layer is not None:
        options.prepare_to_draw(output)
    try:
        with showing(output.name) as progress:
            written = maps_file(
                image,
                output,
                kernels or None,
                padding=padding,
                strides=stride,
                dilations=dilation,
                border=border,
                fill=fill,
                flip=flip,
                nodata=nodata,
                channel=channel,
                page=page,
                axes=axes,
                units=cast(Any, units),
                scheduler=scheduler,
                order=order,
                pick=pick,
                model=model,
                layer=layer,
                mean=mean,
                std=std,
                input_size=input_size,
                progress=progress,
            )
    except NoLayerError as error:
        print(table(error.sizes), flush=True)
        raise
    count = len(written.shapes)
    sizes = ", ".join(dict.fromkeys(f"{rows} x {columns}" for rows, columns in written.shapes))
    summary = f"{output}: {count} {'map' if count == 1 else 'maps'} of {sizes}"
    print(printable(f"{summary}, from {written.preparation}" if written.preparation else summary))
    print_notes(output, written.notes)
