"""Which file each result goes to. No output may be an input, or another output."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from convlens.errors import Argument, InputError, InputTypeError
from convlens.images.zarr_folders import is_zarr

PathLike: TypeAlias = str | os.PathLike[str]

FIGURES = (".png", ".svg", ".pdf")
TARGET = Argument("target")


def as_path(value: object, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputTypeError(Argument(name), f" must be a file name, as a str or a Path, not {type(value).__name__}")
    if not os.fspath(value):
        raise InputError(Argument(name), " is empty; give a name")
    return Path(value if os.path.lexists(value) else os.path.expanduser(value))  # as a shell would


def check_figure_name(path: Path) -> None:
    if path.suffix.lower() not in FIGURES:
        raise ValueError(f"{path}: a figure's name must end in .png, .svg or .pdf")


def refuse_overwriting(
    inputs: Iterable[str | Path], outputs: Iterable[Path], streams: Mapping[str, int] | None = None
) -> None:
    """Compares files and not names, so links and letter case hide nothing. An input that is no file is ignored.

    `streams` has the descriptor of each open file that a temporary one stands for.
    """

    def identity_of(path: str | Path) -> tuple[int, int] | None:
        return _identity((streams or {}).get(str(path), path))

    sources = {identity_of(name): path for path in inputs for name in (path, os.path.expanduser(path))}
    sources.pop(None, None)
    arrays = {identity: path for identity, path in sources.items() if is_zarr(path)}
    holders = {_identity(folder): path for path in sources.values() for folder in _folders_around(path)}
    holders.pop(None, None)
    for output in outputs:
        identity = identity_of(output)
        if source := sources.get(identity) or (is_zarr(output) and holders.get(identity)):
            raise InputError(f"{output}: would overwrite the input {source}; choose another output with ", TARGET)
        for folder in _folders_around(output):
            if source := arrays.get(_identity(folder)):
                raise InputError(f"{output}: lies inside the input {source}; choose another output with ", TARGET)


def _folders_around(path: str | Path) -> Sequence[Path]:
    return Path(os.path.realpath(os.path.expanduser(path))).parents


def _identity(path: str | Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def names_a_folder(output: PathLike) -> bool:
    if (path := as_path(output, "target")).suffix.lower() == ".zarr":  # a folder too, but one output
        return False
    return os.fspath(output).endswith(("/", os.sep)) or os.path.isdir(path) or not path.suffix


@contextmanager
def folders_for_outputs(top: Path, outputs: Iterable[Path]) -> Iterator[None]:
    """Make the folders of the `outputs` under `top`, and take away again those in which nothing gets written."""
    made: list[Path] = []
    try:
        for folder in dict.fromkeys([top, *(output.parent for output in outputs)]):
            made += reversed([path for path in (folder, *folder.parents) if not path.exists()])
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except FileExistsError:
                raise InputError(f"{folder}: is a file, where ", TARGET, " needs a folder") from None
        yield
    finally:
        for path in reversed(made):
            with suppress(OSError):
                path.rmdir()


def is_finished(output: Path) -> bool:
    """An output appears whole or not at all. An empty file, as a power cut leaves, or a mere folder is none."""
    return is_zarr(output) or (os.path.isfile(output) and os.path.getsize(output) > 0)


def outputs_in(
    folder: Path, inputs: Sequence[Path], name: Callable[[Path], str], root: Path | None, *, resumes: bool
) -> dict[Path, Path]:
    """For each input, a file of that `name` in `folder`. With a `root`, it lies as deep as the input does there.

    A run that `resumes` may find the earlier outputs among its inputs, and leaves those out.
    """
    absolutes = {source: Path(os.path.abspath(source)) for source in inputs}
    named = {
        source: folder / (absolute.parent.relative_to(root) if root else "") / name(absolute)
        for source, absolute in absolutes.items()
    }
    if resumes:
        reals = {source: (os.path.realpath(source), os.path.realpath(output)) for source, output in named.items()}
        earlier = {output for source, output in reals.values() if source != output}
        named = {source: output for source, output in named.items() if reals[source][0] not in earlier} or named
    outputs: dict[Path, Path] = {}
    claims: dict[str, Path] = {}
    for source, output in named.items():
        absolute = absolutes[source]
        # Many disks ignore letter case, and how an accent is encoded.
        rival = claims.setdefault(unicodedata.normalize("NFC", os.path.realpath(output)).casefold(), source)
        if rival == source:
            outputs[source] = output
        elif absolutes[rival] != absolute:  # else it is one file, spelled in two ways
            can_mirror = root is None and absolutes[rival].parent != absolute.parent
            advice = (Argument("recursive", True), " mirrors their folders") if can_mirror else ("run them apart",)
            raise InputError(f"{rival} and {source} would both be written to {output}; ", *advice)
    return outputs
