"""`convlens filter`: pictures in, filtered pictures out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from convlens.cli import options, paths
from convlens.cli.errors import MISTAKES, about, printable, report
from convlens.cli.running import Runner, runner

if TYPE_CHECKING:
    from convlens.images.picture import Picture
    from convlens.workflows.filtering import Filter

_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float16", "float32", "float64")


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
    import numpy as np

    from convlens.workflows.filtering import Filter

    if len(kernels) > 1:
        raise ValueError("filter takes one -k; `convlens maps` shows several kernels side by side")
    (kernel,) = options.picked_kernels(options.named_kernels(kernels, order), pick)
    if kernel.channels > 1:
        raise ValueError(
            f"{kernel.name} sums {kernel.channels} channels into one, but filter keeps each channel apart; "
            "`convlens maps` applies it"
        )
    apply = Filter(
        kernel,
        options.sliding(padding, stride, dilation, border, fill, flip),
        None if dtype is None else np.dtype(options.one_of("--dtype", dtype, _DTYPES)),
        options.one_of("--nan", nan, ("propagate", "interpolate")),
        nodata,
    )
    targets = _targets(images, output, format)
    paths.refuse_overwriting([*images, *options.kernel_files(kernels)], targets.values())
    into_folder = len(images) > 1 or paths.names_a_folder(output)
    with runner(scheduler) as run, paths.folder_for_outputs(Path(output)) if into_folder else nullcontext():
        work = partial(_filter_file, apply, axes, run, quality, "use --format " if into_folder else "write .")
        if len(targets) == 1:
            work(*targets.popitem())
        else:
            _filter_files(work, targets)


def _targets(images: list[Path], output: str, format: str | None) -> dict[Path, Path]:
    from convlens.images.formats import BY_SUFFIX, format_of_name

    suffix = None
    if format is not None:
        suffix = "." + options.one_of("--format", format.lstrip("."), tuple(name[1:] for name in BY_SUFFIX))
    if not output:
        raise ValueError("-o is empty; name a file or a folder")
    if paths.names_a_folder(output) or (len(images) > 1 and Path(output).suffix.lower() not in BY_SUFFIX):
        return paths.outputs_in(Path(output), images, suffix)
    if len(images) > 1:
        raise ValueError(f"{output}: one file cannot take {len(images)} pictures; give -o a folder")
    if format_of_name(Path(output)) is not BY_SUFFIX[suffix or Path(output).suffix.lower()]:
        raise ValueError(f"{output}: the name contradicts --format {format}; leave --format out")
    return {images[0]: Path(output)}


def _filter_files(work: Callable[[Path, Path], None], targets: dict[Path, Path]) -> None:
    from rich.progress import MofNCompleteColumn, Progress

    from convlens.cli.progress import console

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    failures = 0
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        for source, target in progress.track(targets.items(), description="Filtering"):
            try:
                work(source, target)
            except MISTAKES as error:
                report(error)
                failures += 1
    print(f"{len(targets) - failures} of {len(targets)} files filtered")
    if failures:
        raise typer.Exit(1)


def _filter_file(
    apply: Filter, letters: str | None, run: Runner, quality: int | None, format_option: str, source: Path, target: Path
) -> None:
    from dataclasses import replace

    from convlens.images.formats import NPY, TIFF, ZARR, format_of_name
    from convlens.images.metadata.axes import AxesRequest
    from convlens.images.reading import open_pages
    from convlens.images.writing import open_canvas, write_pages
    from convlens.images.zarr_folders import is_zarr
    from convlens.workflows.streaming.choice import needs_pieces

    if source.is_dir() and not is_zarr(source):
        raise ValueError(f"{source}: is a folder; name its pictures, as in {source / '*.jpg'}")
    format, axes = format_of_name(target), AxesRequest(letters, as_stored=True)
    notes: dict[str | None, None] = {}

    def result_of(picture: Picture, work: Callable[..., Picture] = apply) -> Picture:
        with about(source):
            result = work(picture, numbers=format is NPY)
        notes[_note(apply, picture, result, numbers=format is NPY)] = None
        # A --nodata that the input did not declare is not lost by an output that cannot.
        return result if format in (TIFF, ZARR) or picture.nodata is not None else replace(result, nodata=None)

    with open_pages(source, axes) as pages:

        def outlines() -> Iterator[Picture]:
            for scene in pages.scenes():
                yield from (scene.outline, result_of(scene.outline, apply.outline))

        if needs_pieces(source, pages, outlines(), on_cluster=run.on_cluster):
            from convlens.workflows.streaming.jobs import filter_pages

            scenes = list(pages.scenes())
            shapes = [result_of(scene.outline, apply.outline) for scene in scenes]
            canvas = partial(open_canvas, target, shapes, quality=quality, option=format_option)
            filter_pages(source, axes, scenes, apply, canvas, partial(run, target), numbers=format is NPY)
        else:
            results = (result_of(pages.read(index)) for index in range(pages.total))
            write_pages(target, results, pages.total, quality, format_option)
    for note in filter(None, notes):
        print(printable(f"{target}: {note}"))


def _note(apply: Filter, picture: Picture, result: Picture, *, numbers: bool) -> str | None:
    """What the output's values mean, where its file cannot say so."""
    if scale := apply.viewing_scale(picture, numbers=numbers):
        shown = f"{scale[1]} + result / {scale[0]:.4g}" if scale[1] else f"magnitude / {scale[0]:.4g}"
        return f"scaled for viewing, as {shown}; for the result itself, write .npy, or .tif with --dtype float32"
    if numbers and result.calibration and not result.calibration.is_identity:
        lines = ", ".join(f"{scale:.9g} * value + {offset:.9g}" for scale, offset in result.calibration.lines)
        return f"in stored units; a measurement is {lines}"
    return None
