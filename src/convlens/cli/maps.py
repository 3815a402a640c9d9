"""`convlens maps`: a picture and a bank of kernels, or a model's layer, in, feature maps out."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from convlens.cli import options
from convlens.cli.batch import run_files

if TYPE_CHECKING:
    from convlens.workflows.maps_file import WrittenMaps

kernels_option = options.kernels(help=f"{options.KERNEL_HELP} Repeat it for more.  [default: edges]")
output_option = options.output(
    default="maps.png", type=str, help="A figure (.png .svg .pdf), numbers (.npy .tif .fits .zarr), a folder, or -."
)


@click.command()
@options.images
@kernels_option
@output_option
@options.padding(default="valid")
@options.stride
@options.dilation
@click.option("--border", default="constant", metavar="NAME", help=options.BORDER_HELP)
@options.fill
@options.flip
@options.normalize
@options.nodata
@click.option("--channel", type=int, metavar="N", help="Use this channel, from 0, in place of grey.")
@click.option("--page", type=int, metavar="N", help="The page of a stack, or the image of a FITS, from 0.")
@options.axes
@click.option("--units", metavar="UNITS", help="stored, or scaled so that white is 1.  [default: stored if signed]")
@options.scheduler
@options.order
@options.pick
@click.option("--model", type=Path, metavar="FILE", help="An .onnx, a trained model or lenet5, in place of -k.")
@click.option("--layer", metavar="NAME", help="The model's layer. Without it, they are listed.")
@options.mean
@options.std
@click.option(
    "--input", "input_size", metavar="SIZE", help="N or HxW, for a model of any size.  [default: the picture's]"
)
@options.cmap
@options.title
@options.labels
@click.option("--format", metavar="EXT", help="For a folder or -: npy, tif, pdf, ...  [default: png]")
@options.mirroring
@options.skip_existing
def maps(images: tuple[str, ...], kernels: tuple[str, ...], output: str, **settings: Any) -> None:
    """Turn a picture into one feature map for each kernel, or into the maps of a model's layer.

    \b
      convlens maps photo.jpg -k sobel -k laplacian
      convlens maps photo.jpg -k gabor -o maps.npy
      convlens maps photos -k sobel --cmap gray -o figures/
      convlens maps photo.jpg -k resnet.safetensors:conv1.weight
      convlens maps photo.jpg --model resnet.onnx --layer NAME

    The picture is read as grey, or as RGB for colour kernels, with white at 1; signed integers stay as stored.
    A large TIFF, FITS, Zarr or .npy is read piece by piece.
    """
    from convlens.workflows.maps_file import maps_file
    from convlens.workflows.network_sizes import NoLayerError

    if settings["model"] is None or settings["layer"] is not None:
        options.prepare_to_draw(Path(output).suffix or f".{settings['format'] or 'png'}")
    try:
        run_files(partial(maps_file, kernel=list(kernels) or None, **settings), images, output, "mapped", _summary)
    except NoLayerError as error:
        print(error.sizes, flush=True)
        raise


def _summary(written: WrittenMaps) -> str:
    count = len(written.shapes)
    sizes = ", ".join(dict.fromkeys(f"{rows} x {columns}" for rows, columns in written.shapes))
    summary = f"{count} {'map' if count == 1 else 'maps'} of {sizes}"
    return f"{summary}, from {written.preparation}" if written.preparation else summary
