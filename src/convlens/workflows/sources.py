"""The pictures that files, folders and patterns name."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from convlens.errors import Argument, InputError
from convlens.images.formats import is_picture_name
from convlens.images.zarr_folders import is_zarr

_WILDCARDS = frozenset("*?[")
# These hold thumbnails and resource forks under the names of pictures, or cannot be read.
_OF_SYSTEMS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


class Found(NamedTuple):
    files: list[Path]
    tops: list[Path]  # the folders that were given, the fixed starts of the patterns, and the given files' folders
    was_searched: bool  # a folder or a pattern was among the names

    @property
    def root(self) -> Path:
        """The deepest folder that holds all that was given."""
        return Path(
            os.path.commonpath([os.path.abspath(each) for each in (*self.tops, *(file.parent for file in self.files))])
        )


def find_pictures(names: Sequence[Path], *, recursive: bool, outputs: Path | None = None) -> Found:
    """In the order of `names`, and by name within each. A search leaves out the `outputs` that lie inside it."""
    files: list[Path] = []
    tops: list[Path] = []
    searched: list[Path] = []
    for name in names:
        if _is_plain_folder(name):
            top, found = name, [name]
        elif os.path.lexists(name) or _WILDCARDS.isdisjoint(str(name)):
            files.append(name)
            tops.append(name.parent)
            continue
        else:
            top, found = _matches(name)
        searched.append(name)
        tops.append(top)
        left_out = _real(outputs) if outputs and _real(top) in _real(outputs).parents else None
        for each in found:
            if _is_plain_folder(each):
                files += _in_folder(each, recursive, left_out, frozenset())
            elif not _lies_in(each, left_out):
                files.append(each)
        if not found and len(names) > 1:
            files.append(name)  # it is reported as a missing file, and the others are done
    if not files:
        raise _nothing_found(searched[0], recursive) if searched else InputError(Argument("source"), " names no file")
    return Found(files, tops, bool(searched))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _lies_in(path: Path, other: Path | None) -> bool:
    return other is not None and _real(path).is_relative_to(other)


def _is_plain_folder(path: Path) -> bool:
    """A Zarr folder is one picture."""
    return os.path.isdir(path) and not is_zarr(path)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _OF_SYSTEMS


def _in_folder(folder: Path, recursive: bool, left_out: Path | None, above: frozenset[Path]) -> Iterator[Path]:
    real = _real(folder)
    if real in above:  # a link has led back up
        return
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if _is_hidden(name) or _lies_in(path, left_out):
            continue
        if not os.path.isdir(path):
            if is_picture_name(path):
                yield path
        elif is_zarr(path):
            yield path
        elif recursive:
            yield from _in_folder(path, recursive, left_out, above | {real})


def _matches(pattern: Path) -> tuple[Path, list[Path]]:
    """The part of the pattern that names a folder as it stands, and the pictures and folders that match."""
    fixed = (each for each in pattern.parents if os.path.isdir(each) or _WILDCARDS.isdisjoint(str(each)))
    top = next(fixed)
    rest = pattern.relative_to(top).parts
    # Brackets are a set of letters to a shell, but far more often part of a name.
    for parts in dict.fromkeys([tuple(part.replace("[", "[[]") for part in rest), rest]):
        if matches := sorted(set(_glob(top, parts, frozenset()))):
            break
    has_own_suffix = bool(pattern.suffix) and _WILDCARDS.isdisjoint(pattern.suffix)
    found = [path for path in matches if has_own_suffix or is_picture_name(path) or os.path.isdir(path)]
    # Under `**`, a folder's pictures have matched by themselves.
    return top, [path for path in found if "**" not in rest or not _is_plain_folder(path)]


def _glob(folder: Path, parts: Sequence[str], above: frozenset[Path]) -> Iterator[Path]:
    """One level at a time: the library's `**` would list every chunk of a Zarr, and follow a loop of links."""
    import glob

    first, *rest = parts
    if first == "**":
        if (real := _real(folder)) in above:
            return
        yield from _glob(folder, rest or ["*"], above)
        first, rest, above = "*", list(parts), above | {real}
    for name in glob.glob(first, root_dir=folder):
        if name in _OF_SYSTEMS:
            continue
        if not rest:
            yield folder / name
        elif _is_plain_folder(folder / name):
            yield from _glob(folder / name, rest, above)


def _nothing_found(name: Path, recursive: bool) -> Exception:
    if not os.path.isdir(name):
        return FileNotFoundError(f"{name}: no picture has that name or matches that pattern")
    entries = [name / each for each in sorted(os.listdir(name)) if not _is_hidden(each)]
    if not recursive and any(map(os.path.isdir, entries)):
        return InputError(f"{name}: holds no picture itself; ", Argument("recursive", True), " reads its folders too")
    if suffixes := sorted({each.suffix.lower() for each in entries if os.path.isfile(each)} - {""}):
        kinds = ", ".join(suffixes[:5])
        return InputError(f"{name}: holds only {kinds} files, which are not read; name one to learn why")
    return InputError(f"{name}: holds no picture")
