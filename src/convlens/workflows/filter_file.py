"""`filter_file`: its options, and its outputs' names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from convlens.errors import Argument, InputError, Message
from convlens.images.formats import BY_SUFFIX, format_of_name, output_name
from convlens.images.metadata.axes import AxesRequest
from convlens.kernels.lookup import KernelLike
from convlens.kernels.named import SingleKernel
from convlens.ops.arguments import NAN_RULES, flag
from convlens.workflows import batch, options
from convlens.workflows.batch import Naming, Resources, Task
from convlens.workflows.filter_job import FilterJob
from convlens.workflows.filtering import Filter
from convlens.workflows.kernels import kernel_files, kernel_list, read_chain
from convlens.workflows.notes import picture_kernel_notes
from convlens.workflows.options import Pick, Progress
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.running import dask_client
from convlens.workflows.streams import FileLike

_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float16", "float32", "float64")


class FilteredFile(NamedTuple):
    source: Path
    target: Path
    notes: tuple[Message, ...] = ()  # what the output's values mean, where its file cannot say so
    error: Exception | None = None
    skipped: bool = False  # its output was there already


def filter_file(
    source: FileLike | Iterable[FileLike],
    target: FileLike,
    kernel: KernelLike | Sequence[KernelLike],
    *,
    padding: Any = "same",
    strides: Any = 1,
    dilations: Any = 1,
    border: str | None = None,
    fill: float | None = None,
    flip: bool = False,
    normalize: bool = False,
    linear: bool = False,
    nodata: float | None = None,
    page: int | None = None,
    axes: str | None = None,
    nan: str = "propagate",
    dtype: DTypeLike | None = None,
    format: str | None = None,
    quality: int | None = None,
    strip: bool = False,
    recursive: bool = False,
    skip_existing: bool = False,
    scheduler: str | None = None,
    order: str | None = None,
    pick: Pick | None = None,
    progress: Progress | None = None,
    on_file: Callable[[FilteredFile], object] | None = None,
) -> Any:
    """Filter image files of any size, as `convlens filter` does. Size, colours, bit depth and metadata stay.

    An output appears whole or not at all, and an input is never overwritten.

    Parameters
    ----------
    source : str, path, binary file, or an iterable of names
        A file, a folder, a pattern such as "scans/*.tif", or "-" for standard input. Several files are filtered
        at once, on every core.
    target : str, path or binary file
        A file, in the format of its suffix; a folder, in which each output has its input's name; or "-" for
        standard output.
    kernel : str, path, array, or a list of them
        Anything that `kernel` reads. A gradient pair gives its magnitude, and a 3-D kernel runs along z, y and x.
        Several are applied in turn, with no rounding between them.
    padding, strides, dilations, flip, nan, dtype
        As in `filter2d`. By default the output has the input's type, and a `.npy` holds floats.
    border, fill
        As in `filter2d`. By default the border is "reflect", or "constant" if there is a `fill`.
    normalize : bool
        Divide each kernel by its sum.
    linear : bool
        Filter a photo in linear light.
    nodata : float, optional
        The stored value of missing pixels, in place of the file's own.
    page : int, optional
        Only that page of a stack, or that image of a FITS, counted from 0.
    axes : str, optional
        A letter for each axis of a file that does not name them, such as "zyx".
    format : str, optional
        For a folder or a stream: a suffix such as "png", in place of each input's own.
    quality : int, optional
        From 1 to 100, for JPEG (95 by default) and WebP (lossless by default).
    strip : bool
        Drop EXIF and XMP, such as the date, the camera and the place.
    recursive : bool
        Read the folders within folders too, and mirror the tree under `target`.
    skip_existing : bool
        Leave out the files whose output exists.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    order, pick
        The axes of the kernel's tensor, as in `kernel`, and the index of one kernel in a bank.
    progress : callable, optional
        Gets the share of the work that is done, from 0 to 1. An exception in it stops the job.
    on_file : callable, optional
        Gets each file's result in the order of `source`. For several files, that may hold an `error`.

    Returns
    -------
    FilteredFile, or a list of them for an iterable, a folder or a pattern
        Its `source`, its `target`, and `notes` such as that the values were scaled for viewing.

    Raises
    ------
    ValueError, TypeError, OSError
        For a bad option, or a bad single file.
    ExceptionGroup
        With the errors of the bad files among several, once all the others are written.
    """
    sources = kernel_list(kernel)
    chain = read_chain(sources, order, pick, normalize)
    single = [each for each in chain if isinstance(each, SingleKernel)]
    count = max([2, *(each.weights.ndim for each in single)])
    sliding = Sliding.checked(padding, strides, dilations, border, fill, flip, count)
    rule, nodata = options.one_of("nan", nan, NAN_RULES), options.number("nodata", nodata)
    apply = Filter(chain, sliding, _dtype(dtype), rule, nodata, flag(linear, "linear"))
    notes = tuple(note for each in single if each.is_picture for note in picture_kernel_notes(each, flip=sliding.flip))
    if options.whole_number("quality", quality) not in (None, *range(1, 101)):
        raise InputError(Argument("quality"), f" must be from 1 to 100, not {quality}")
    progress, on_file = options.callback("progress", progress), options.callback("on_file", on_file)
    request = AxesRequest(axes, as_stored=True, page=options.whole_number("page", page), alone=True)
    strip, others = flag(strip, "strip"), kernel_files(sources)

    plan = batch.planned(source, target, _naming(format), others, recursive=recursive, skip_existing=skip_existing)
    with plan as files, dask_client(scheduler) as client:
        job = FilterJob(apply, request, quality, strip, files.names_no_file, client)

        def work(source: Path, target: Path, resources: Resources) -> FilteredFile:
            return FilteredFile(source, target, job.run(source, target, resources) + notes)

        task = Task(work, FilteredFile, "were not filtered")
        return batch.run(files, task, progress, on_file)


def _dtype(dtype: Any) -> np.dtype[Any] | None:
    if dtype is None:
        return None
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):
        name = dtype
    return np.dtype(options.one_of("dtype", name if name in _DTYPES else dtype, _DTYPES))


def _naming(format: str | None) -> Naming:
    suffix = options.suffix("format", format, tuple(BY_SUFFIX))

    def check(path: Path) -> None:
        own = format_of_name(path)
        if suffix and own is not BY_SUFFIX[suffix]:
            raise batch.contradiction(path, format)

    return Naming(partial(output_name, suffix=suffix), check)
