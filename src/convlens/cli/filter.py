"""`convlens filter`: pictures in, filtered pictures out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from convlens.cli import options
from convlens.cli.errors import print_notes, report
from convlens.cli.progress import showing

if TYPE_CHECKING:
    from convlens.workflows.filter_file import FilteredFile


@click.command("filter")
@click.argument("images", nargs=-1, required=True, type=Path, metavar="IMAGE...", help="The pictures to filter.")
@options.kernels(required=True, help=options.KERNEL_HELP)
@options.output(required=True, type=str, help="A picture, a .zarr, a .npy of floats, or a folder.")
@options.padding(default="same")
@options.stride
@options.dilation
@click.option("--border", metavar="NAME", help=f"{options.BORDER_HELP}  [default: reflect]")
@options.fill
@options.flip
@options.nodata
@options.axes
@click.option("--nan", default="propagate", metavar="RULE", help="Missing pixels: propagate, interpolate or preserve.")
@click.option("--dtype", metavar="TYPE", help="The output's type, such as float32. Units are kept.")
@click.option("--format", metavar="EXT", help="For a folder: png, tif, ... for every file.")
@click.option("--quality", type=click.IntRange(1, 100), metavar="N", help="JPEG (else 95) or WebP (else lossless).")
@options.scheduler
@options.order
@options.pick
def filter_pictures(images: tuple[Path, ...], kernels: tuple[str, ...], output: str, **settings: Any) -> None:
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
            source = images[0] if len(images) == 1 else images
            filter_file(source, output, list(kernels), progress=progress, on_file=show, **settings)
    except ExceptionGroup as group:
        if list(group.exceptions) != [result.error for result in results if result.error]:
            raise  # not the errors that `show` has reported
    done = sum(result.error is None for result in results)
    if len(results) > 1:
        print(f"{done} of {len(results)} files filtered")
    if done < len(results):
        raise click.exceptions.Exit(1)
