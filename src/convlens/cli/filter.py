"""`convlens filter`: pictures in, filtered pictures out."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from convlens.cli import options
from convlens.cli.batch import run_files


@click.command("filter")
@options.images
@options.kernels(required=True, help=f"{options.KERNEL_HELP} Repeat it for a chain.")
@options.output(
    required=True, type=str, help="A picture, a .zarr, a .npy of floats, a folder, or - for standard output."
)
@options.padding(default="same")
@options.stride
@options.dilation
@click.option("--border", metavar="NAME", help=f"{options.BORDER_HELP}  [default: reflect]")
@options.fill
@options.flip
@options.normalize
@click.option("--linear", is_flag=True, help="Filter a photo in linear light, as a lens would blur it.")
@options.nodata
@click.option("--page", type=int, metavar="N", help="Only this page of a stack, or image of a FITS, from 0.")
@options.axes
@click.option("--nan", default="propagate", metavar="RULE", help="Missing pixels: propagate, interpolate or preserve.")
@click.option("--dtype", metavar="TYPE", help="The output's type, such as float32. Units are kept.")
@click.option("--format", metavar="EXT", help="For a folder or -: png, tif, ... in place of the input's.")
@click.option("--quality", type=click.IntRange(1, 100), metavar="N", help="JPEG (else 95) or WebP (else lossless).")
@click.option("--strip", is_flag=True, help="Drop EXIF and XMP: date, camera, copyright and place.")
@options.mirroring
@options.skip_existing
@options.scheduler
@options.order
@options.pick
def filter_pictures(images: tuple[str, ...], kernels: tuple[str, ...], output: str, **settings: Any) -> None:
    """Filter pictures, keeping their size, colours and bit depth.

    \b
      convlens filter photo.jpg -k gaussian:sigma=2 -o soft.jpg
      convlens filter scans -r -k gaussian:1 -k sobel -o edges/
      convlens filter stack.tif -k gaussian:sigma=1x2x2 -o soft.tif
      convlens filter sky.fits -k psf.fits --normalize --flip -o seen.fits

    A gradient pair such as sobel gives its magnitude. Under a kernel that sums to zero, a plain picture shows 0 as
    mid-grey, and measurements (OME, ImageJ, GeoTIFF, FITS, CF) come out as float32.
    A 3-D kernel runs along z, y and x, and takes Z,R,C for --stride, --dilation and --padding.
    A large TIFF, FITS, Zarr or .npy is filtered piece by piece.
    """
    from convlens.workflows.filter_file import filter_file

    run_files(partial(filter_file, kernel=list(kernels), **settings), images, output, "filtered")
