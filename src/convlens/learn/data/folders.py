"""A folder with a folder of pictures for each class."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from convlens.errors import Message
from convlens.images.formats import BY_SUFFIX, SIGNATURE_BYTES, format_of_content
from convlens.images.zarr_folders import is_zarr

# "train" may be a class, but a folder of such a name holds pictures to test with.
_TEST_PART = r"(test(ing)?|val(id|idation)?)[-_ ]?(set|data|images|\d*)"


def _entries(folder: Path) -> list[Path]:
    """In natural order (2 before 10), without hidden files and those of file managers."""
    ignored = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")
    kept = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name.lower() not in ignored]
    return sorted(kept, key=lambda path: (re.sub("[0-9]+", lambda n: n[0].zfill(20), _name(path)), path.name))


def _name(path: Path) -> str:
    """The name as valid UTF-8 in NFC, so that a class is named alike on every system."""
    return unicodedata.normalize("NFC", path.name.encode("utf-8", "backslashreplace").decode())


def _is_picture(path: Path) -> bool:
    if path.suffix.lower() in BY_SUFFIX or not path.is_file():
        return path.suffix.lower() in BY_SUFFIX
    with path.open("rb") as file:
        return format_of_content(file.read(SIGNATURE_BYTES)) is not None


def class_names(folder: Path, known: Collection[str]) -> list[str]:
    """The names of its folders. Beside a picture, they count only if all are `known`."""
    entries = _entries(folder) if folder.is_dir() and not is_zarr(folder) else []
    names = [_name(each) for each in entries if each.is_dir()]
    return names if set(names) <= set(known) or not any(map(_is_picture, entries)) else []


def list_classes(folder: Path) -> tuple[dict[str, list[Path]], list[Path]]:
    """Each class's pictures; and what is left out: all else in a class, and pictures in none."""
    pictures, skipped = dict[str, list[Path]](), list[Path]()
    for child in _entries(folder):
        if child.is_dir():
            own = pictures.setdefault(_name(child), [])
            for path in _entries(child):
                (own if _is_picture(path) else skipped).append(path)
        elif _is_picture(child):
            skipped.append(child)
    return pictures, skipped


def check_trainable(folder: Path, pictures: dict[str, list[Path]], skipped: Sequence[Path]) -> None:
    """Refuse what usually means that the wrong folder was given."""
    if not pictures:
        raise ValueError(f"{folder}: holds neither IDX files nor a folder of pictures for each class")
    for name in (name for name, paths in pictures.items() if not paths):
        deeper = any(_name(path.parent) == name and (path.is_dir() or "idx" in path.name) for path in skipped)
        advice = "give the folder that itself holds the training data" if deeper else "fill or remove it"
        raise ValueError(f"{folder / name}: holds no pictures that convlens reads, so it is no class; {advice}")
    names = {name.lower() for name in pictures}
    for name in pictures:
        if re.fullmatch(_TEST_PART, name.lower()) and f"in{name.lower()}" not in names:  # valid beside invalid
            raise ValueError(f"{folder / name}: is named as a part of a data set, not as a class; move or rename it")


def skipped_note(skipped: Sequence[Path]) -> list[Message]:
    if not skipped:
        return []
    return [Message(f"Leaving out what is no picture in a class's folder: {len(skipped):,}, such as {skipped[0]}")]
