"""From sources and a target to one output for each picture, and several of those made at once."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from convlens.errors import USER_ERRORS, Argument, InputError
from convlens.images.file_objects import name_of
from convlens.images.formats import is_picture_name, suffix_of
from convlens.images.limits import on_size_check
from convlens.ops.arguments import flag
from convlens.workflows import paths
from convlens.workflows.options import Progress
from convlens.workflows.paths import TARGET
from convlens.workflows.sources import find_pictures
from convlens.workflows.streams import Streams, is_stream

# For the files that are open at once: about a dozen photos of 9 megapixels.
MEMORY_BUDGET = 2 << 30
# Before a file is decoded only its size may be known. Such formats have at most four channels of 16 bits.
_DECODED_PIXEL_BYTES = 8


class Resources(NamedTuple):
    """How one file shares the machine with others. By default it has the machine to itself."""

    progress: Progress
    reserve: Callable[[int], None] = lambda size: None  # waits until that many bytes may be taken
    # Entered for each convolution. It gives the threads to use, if not all.
    filtering: Callable[[], AbstractContextManager[int | None]] = nullcontext

    def reserving_for_decoders(self) -> AbstractContextManager[None]:
        return on_size_check(lambda pixels, channels: self.reserve(pixels * max(channels, _DECODED_PIXEL_BYTES)))


Record: TypeAlias = Any  # a command's named tuple for a file, with its `source`, `target`, `error` and `skipped`


class Naming(NamedTuple):
    """How a command names its outputs."""

    name: Callable[[Path], str]  # of a source's output in a folder
    check: Callable[[Path], object]  # of the name of one output


class Batch(NamedTuple):
    files: dict[Path, Path]  # each source's output
    is_one: bool  # one file was given, and not a list, a folder or a pattern
    folder: Path | None
    stream: Any  # that takes the one output, or None
    streams: Streams
    skip_existing: bool

    @property
    def names_no_file(self) -> bool:
        """Whether the user chooses the outputs' format by an option, and not by a name."""
        return self.folder is not None or self.stream is not None


@contextmanager
def planned(
    source: Any, target: Any, naming: Naming, others: Sequence[str | Path], *, recursive: bool, skip_existing: bool
) -> Iterator[Batch]:
    """No output would overwrite a source, one of the `others` among the inputs, or another output."""
    recursive, skip_existing = flag(recursive, "recursive"), flag(skip_existing, "skip_existing")
    is_one = isinstance(source, str | bytes | os.PathLike | np.ndarray) or is_stream(source)
    is_one = is_one or not isinstance(source, Iterable)
    given = [source] if is_one else list(source)
    path = None if is_stream(target) else paths.as_path(target, "target")
    is_folder = path is not None and paths.names_a_folder(target)
    if any(map(is_stream, given)) and (len(given) > 1 or is_folder):
        raise InputError("a piped picture has no name; pipe it alone, and give ", TARGET, " a file")
    # An output file is not left out of a search: it may be one of the user's pictures, which must not be overwritten.
    outputs = path if path and (is_folder or not _is_file_name(path)) else None
    with Streams() as streams:
        found = find_pictures([streams.source(each) for each in given], recursive=recursive, outputs=outputs)
        sources, is_one, folder = list(dict.fromkeys(found.files)), is_one and not found.was_searched, None
        if outputs and (is_folder or not is_one):
            folder, root = outputs, found.root if recursive else None
            files = paths.outputs_in(folder, sources, naming.name, root, resumes=skip_existing)
        elif len(sources) > 1:
            one = f"{path}: one file" if path else "one stream"
            raise InputError(f"{one} cannot take {len(sources)} pictures; give ", TARGET, " a folder")
        elif path:
            naming.check(path)
            files = {sources[0]: path}
        else:
            files = {sources[0]: streams.target(target, _stream_suffix(target, sources[0], naming))}
        paths.refuse_overwriting([*files, *others], files.values(), streams.files)
        yield Batch(files, is_one, folder, None if path else target, streams, skip_existing)


def _is_file_name(target: Path) -> bool:
    return is_picture_name(target) or target.suffix.lower() in paths.FIGURES


def _stream_suffix(stream: Any, source: Path, naming: Naming) -> str:
    """A file object that has a format's name gets that format, as from `imwrite`."""
    if not isinstance(stream, str) and _is_file_name(own := Path(name_of(stream))):
        naming.check(own)
        return suffix_of(own)
    return suffix_of(Path(naming.name(source)))


class Task(NamedTuple):
    """What a command does with each file."""

    work: Callable[[Path, Path, Resources], Record]
    record: Callable[..., Record]  # of a file that is skipped or bad
    failure: str  # what is said of the bad files
    at_once: bool = True


def run(batch: Batch, task: Task, progress: Progress, on_file: Callable[[Record], object]) -> Record | list[Record]:
    """One file's error is raised as it is. Those of several are raised together, once the rest are written."""

    def work(source: Path, target: Path, resources: Resources) -> Record:
        if batch.skip_existing and paths.is_finished(target):
            record = task.record(source=source, target=target, skipped=True)
        else:
            record = task.work(source, target, resources)
            if batch.stream is not None:
                batch.streams.send(target, batch.stream)
        return record._replace(source=batch.streams.shown(source), target=batch.streams.shown(target))

    with paths.folders_for_outputs(batch.folder, batch.files.values()) if batch.folder else nullcontext():
        if batch.is_one or batch.stream is not None or any(map(batch.streams.name_of, batch.files)):
            ((source, target),) = batch.files.items()
            result = work(source, target, Resources(progress))
            on_file(result)
            progress(1.0)
            return result if batch.is_one else [result]
        results = _run_files(task._replace(work=work), list(batch.files.items()), progress, on_file)
    if errors := [result.error for result in results if result.error]:
        raise ExceptionGroup(f"{len(errors)} of {len(results)} files {task.failure}", errors)
    return results


def _run_files(
    task: Task, files: Sequence[tuple[Path, Path]], progress: Progress, on_file: Callable[[Record], object]
) -> list[Record]:
    from convlens.cpu import dispatch
    from convlens.workflows.parallel import MemoryBudget, Workers

    workers, budget = Workers[tuple[int, Any]](), MemoryBudget(MEMORY_BUDGET)
    threads = dispatch.threads() if task.at_once else 1
    results: list[Record] = []
    early: dict[int, Record] = {}  # finished before a file that comes first
    shares: dict[int, float] = {}  # of the files that are open

    @contextmanager
    def filtering() -> Iterator[int | None]:
        """With a file on every core, more threads would only take turns."""
        is_full = budget.holders >= dispatch.threads()
        with dispatch.alone() if is_full else nullcontext():
            yield 1 if is_full else None

    def work(index: int) -> None:
        def advance(share: float) -> None:
            workers.post((index, float(share)))
            workers.catch_up()

        with budget.account() as reserve:

            def wait_for_memory(size: int) -> None:
                reserve(size)
                workers.checkpoint()

            result = _attempt(task, *files[index], Resources(advance, wait_for_memory, filtering))
        workers.post((index, result))

    def receive(event: tuple[int, Any]) -> None:
        index, news = event
        if isinstance(news, float):
            shares[index] = news
        else:
            early[index] = news
            shares.pop(index, None)
        while len(results) in early:
            results.append(early.pop(len(results)))
            on_file(results[-1])
        progress((len(results) + len(early) + sum(shares.values())) / len(files))

    progress(0.0)
    workers.run(work, len(files), threads, receive)
    return results


def _attempt(task: Task, source: Path, target: Path, resources: Resources) -> Record:
    try:
        return task.work(source, target, resources)
    except USER_ERRORS as error:
        import traceback

        # The error is kept until every file is done, and its frames would keep the pixels.
        cause: BaseException | None = error
        while cause:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        return task.record(source=source, target=target, error=error)


def contradiction(path: Path, format: object) -> InputError:
    return InputError(
        f"{path}: the name contradicts ", Argument("format", format), "; leave ", Argument("format"), " out"
    )
