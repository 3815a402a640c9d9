"""`filter_file`: its options, its outputs' names, and several files at once."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from io import IOBase
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import DTypeLike

from convlens.errors import USER_ERRORS, Argument, InputError, Message
from convlens.images.formats import BY_SUFFIX, format_of_name
from convlens.kernels.lookup import KernelLike
from convlens.ops.arguments import NAN_RULES
from convlens.workflows import options, paths
from convlens.workflows.filter_job import FilterJob, Resources
from convlens.workflows.filtering import Filter
from convlens.workflows.kernels import kernel_files, kernel_list, read_kernels
from convlens.workflows.options import Pick, Progress
from convlens.workflows.parallel import MemoryBudget, Workers
from convlens.workflows.paths import TARGET, PathLike
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.running import dask_client

# For the files that are open at once: about a dozen photos of 9 megapixels.
MEMORY_BUDGET = 2 << 30
_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float16", "float32", "float64")


class FilteredFile(NamedTuple):
    source: Path
    target: Path
    notes: tuple[Message, ...] = ()  # what the output's values mean, where its file cannot say so
    error: Exception | None = None


@overload
def filter_file(source: PathLike, target: PathLike, kernel: KernelLike, **options: Any) -> FilteredFile: ...
@overload
def filter_file(
    source: Iterable[PathLike], target: PathLike, kernel: KernelLike, **options: Any
) -> list[FilteredFile]: ...
def filter_file(  # type: ignore[misc]
    source: PathLike | Iterable[PathLike],
    target: PathLike,
    kernel: KernelLike,
    *,
    padding: Any = "same",
    strides: Any = 1,
    dilations: Any = 1,
    border: str | None = None,
    fill: float | None = None,
    flip: bool = False,
    nodata: float | None = None,
    axes: str | None = None,
    nan: str = "propagate",
    dtype: DTypeLike | None = None,
    format: str | None = None,
    quality: int | None = None,
    scheduler: str | None = None,
    order: str | None = None,
    pick: Pick | None = None,
    progress: Progress | None = None,
    on_file: Callable[[FilteredFile], object] | None = None,
) -> FilteredFile | list[FilteredFile]:
    """Filter image files of any size, as `convlens filter` does. Size, colours, bit depth and metadata stay.

    An output appears whole or not at all, and an input is never overwritten.

    Parameters
    ----------
    source : str, path, or an iterable of them
        Several files are filtered at once, on every core.
    target : str or path
        A file, in the format of its suffix, or a folder, in which each output has its input's name.
    kernel : str, path or array
        Anything that `kernel` reads. A gradient pair gives its magnitude.
    padding, strides, dilations, flip, nan, dtype
        As in `filter2d`. By default the output has the input's type, and a `.npy` holds floats.
    border, fill
        As in `filter2d`. By default the border is "reflect", or "constant" if there is a `fill`.
    nodata : float, optional
        The stored value of missing pixels, in place of the file's own.
    axes : str, optional
        A letter for each axis of a file that does not name them, such as "zyx".
    format : str, optional
        For a folder: a suffix such as "png", in place of each input's own.
    quality : int, optional
        From 1 to 100, for JPEG (95 by default) and WebP (lossless by default).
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
    FilteredFile, or a list of them for an iterable
        Its `source`, its `target`, and `notes` such as that the values were scaled for viewing.

    Raises
    ------
    ValueError, TypeError, OSError
        For a bad option, or a bad single file.
    ExceptionGroup
        With the errors of the bad files of an iterable, once all the others are written.
    """
    is_one = isinstance(source, str | bytes | os.PathLike | np.ndarray | IOBase) or not isinstance(source, Iterable)
    given: Any = [source] if is_one else source
    sources, kernels = [paths.as_path(each, "source") for each in given], kernel_list(kernel)
    if len(kernels) > 1:
        raise InputError(
            "filtering takes one ", Argument("kernel"), "; ", Argument("maps_file"), " shows several side by side"
        )
    apply = Filter(
        read_kernels(kernels, order, pick)[0],
        Sliding.checked(padding, strides, dilations, border, fill, flip),
        _dtype(dtype),
        options.one_of("nan", nan, NAN_RULES),
        options.number("nodata", nodata),
    )
    if options.whole_number("quality", quality) not in (None, *range(1, 101)):
        raise InputError(Argument("quality"), f" must be from 1 to 100, not {quality}")
    progress, on_file = options.callback("progress", progress), options.callback("on_file", on_file)
    in_folder, targets = _targets(sources, target, format, is_one=is_one)
    paths.refuse_overwriting([*sources, *kernel_files(kernels)], targets.values())

    with dask_client(scheduler) as client, paths.folder_for_outputs(Path(target)) if in_folder else nullcontext():
        job = FilterJob(apply, axes, quality, in_folder, client)
        if is_one:
            ((source, target),) = targets.items()
            result = FilteredFile(source, target, job.run(source, target, Resources(progress)))
            on_file(result)
            progress(1.0)
            return result
        results = _filter_files(job, list(targets.items()), progress, on_file)
    if errors := [result.error for result in results if result.error]:
        raise ExceptionGroup(f"{len(errors)} of {len(results)} files were not filtered", errors)
    return results


def _dtype(dtype: Any) -> np.dtype[Any] | None:
    if dtype is None:
        return None
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):
        name = dtype
    return np.dtype(options.one_of("dtype", name if name in _DTYPES else dtype, _DTYPES))


def _targets(
    sources: list[Path], target: PathLike, format: str | None, *, is_one: bool
) -> tuple[bool, dict[Path, Path]]:
    """Whether `target` is a folder, and each source's output."""
    path, suffix = paths.as_path(target, "target"), None
    if not sources:
        raise InputError(Argument("source"), " names no file")
    if format is not None:
        name = format.lstrip(".") if isinstance(format, str) else format
        suffix = "." + options.one_of("format", name, tuple(each[1:] for each in BY_SUFFIX))
    if paths.names_a_folder(os.fspath(target)) or (not is_one and path.suffix.lower() not in BY_SUFFIX):
        return True, paths.outputs_in(path, sources, suffix)
    if len(sources) > 1:
        raise InputError(f"{path}: one file cannot take {len(sources)} pictures; give ", TARGET, " a folder")
    if format_of_name(path) is not BY_SUFFIX[suffix or path.suffix.lower()]:
        raise InputError(
            f"{path}: the name contradicts ", Argument("format", format), "; leave ", Argument("format"), " out"
        )
    return False, {sources[0]: path}


def _filter_files(
    job: FilterJob, files: list[tuple[Path, Path]], progress: Progress, on_file: Callable[[FilteredFile], object]
) -> list[FilteredFile]:
    from convlens.cpu import dispatch

    workers, budget, threads = (
        Workers[tuple[int, float | FilteredFile]](),
        MemoryBudget(MEMORY_BUDGET),
        dispatch.threads(),
    )
    results: list[FilteredFile] = []
    early: dict[int, FilteredFile] = {}  # finished before a file that comes first
    shares: dict[int, float] = {}  # of the files that are open

    def filtering() -> AbstractContextManager[None]:
        """With a file on every core, more threads would only take turns."""
        return dispatch.alone() if budget.holders >= threads else nullcontext()

    def work(index: int) -> None:
        with budget.account() as reserve:

            def wait_for_memory(size: int) -> None:
                reserve(size)
                workers.checkpoint()

            resources = Resources(lambda share: workers.post((index, share)), wait_for_memory, filtering)
            result = _attempt(job, *files[index], resources)
        workers.post((index, result))

    def receive(event: tuple[int, float | FilteredFile]) -> None:
        index, news = event
        if isinstance(news, FilteredFile):
            early[index] = news
            shares.pop(index, None)
        else:
            shares[index] = news
        while len(results) in early:
            results.append(early.pop(len(results)))
            on_file(results[-1])
        progress((len(results) + len(early) + sum(shares.values())) / len(files))

    progress(0.0)
    workers.run(work, len(files), threads, receive)
    return results


def _attempt(job: FilterJob, source: Path, target: Path, resources: Resources) -> FilteredFile:
    try:
        return FilteredFile(source, target, job.run(source, target, resources))
    except USER_ERRORS as error:
        # The error is kept until every file is done, and its frames would keep the pixels.
        cause: BaseException | None = error
        while cause:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        return FilteredFile(source, target, error=error)
