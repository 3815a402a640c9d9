"""`convlens filter`: pictures in, filtered pictures out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from convlens.cli import options
from convlens.cli.errors import print_notes, report
from convlens.cli.progress import showing

if TYPE_CHECKING:
    from convlens.workflows.filter_file import FilteredFile


def filter_pictures(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE", help="The pictures to filter.", readable=False)],
    kernels: Annotated[list[str], typer.Option("-k", "--kernel", metavar="KERNEL", help=options.KERNEL_HELP)],
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="OUT", help="A picture, a .zarr, a .npy of floats, or a folder.")
    ],
    padding: options.Padding = "same",
    stride: options.Stride = "1",
    dilation: options.Dilation = "1",
    border: Annotated[
        str | None,
        typer.Option("--border", metavar="NAME", help=f"{options.BORDER_HELP}  [default: reflect]"),
    ] = None,
    fill: options.Fill = None,
    flip: options.Flip = False,
    nodata: options.Nodata = None,
    axes: options.Axes = None,
    nan: Annotated[
        str, typer.Option("--nan", metavar="RULE", help="Missing pixels: propagate or interpolate.")
    ] = "propagate",
    dtype: Annotated[
        str | None,
        typer.Option("--dtype", metavar="TYPE", help="The output's type, such as float32. Units are kept."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option("--format", metavar="EXT", help="For a folder: png, tif, ... for every file."),
    ] = None,
    quality: Annotated[
        int | None,
        typer.Option("--quality", metavar="N", min=1, max=100, help="JPEG (else 95) or WebP (else lossless)."),
    ] = None,
    scheduler: options.Scheduler = None,
    order: options.Order = None,
    pick: options.Pick = None,
) -> None:
    """Filter pictures, keeping their size, colours and bit depth.

    \b
      convlens filter photo.jpg -k gaussian:sigma=2 -o soft.jpg
      convlens filter scans/*.tif -k sharpen -o sharp/

    A gradient pair such as sobel gives its magnitude. Under a kernel that sums to zero, a plain picture shows 0 as
    mid-grey, and measurements (OME, ImageJ, GeoTIFF, CF) come out as float32.
    A large TIFF, Zarr or .npy is filtered piece by piece.
    """
    from convlens.workflows.filter_file import filter_file

    results: list[FilteredFile] = []

    def show(result: FilteredFile) -> None:
        results.append(result)
        if result.error:
            report(result.error)
        print_notes(result.target, result.notes)

    try:
        with showing(Path(output).name or output) as progress:
            filter_file(
                images[0] if len(images) == 1 else images,
                output,
                kernels,
                padding=padding,
                strides=stride,
                dilations=dilation,
                border=border,
                fill=fill,
                flip=flip,
                nodata=nodata,
                axes=axes,
                nan=nan,
                dtype=dtype,
                format=format,
                quality=quality,
                scheduler=scheduler,
                order=order,
                pick=pick,
                progress=progress,
                on_file=show,
            )
    except ExceptionGroup as group:
        if list(group.exceptions) != [result.error for result in results if result.error]:
            raise  # not the errors that `show` has reported
    done = sum(result.error is None for result in results)
    if len(results) > 1:
        print(f"{done} of {len(results)} files filtered")
    if done < len(results):
        raise typer.Exit(1)
