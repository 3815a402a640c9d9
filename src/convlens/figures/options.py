"""The checks of `cmap`, `title` and `labels`. A workflow calls them before its long work."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable, Mapping
from numbers import Number

from matplotlib import colormaps
from matplotlib.colors import Colormap

from convlens.errors import Argument, InputError, InputTypeError
from convlens.unicode import plain_signs


def checked_cmap(cmap: object) -> Colormap | None:
    if cmap is None or isinstance(cmap, Colormap):
        return cmap
    if not isinstance(cmap, str):
        raise InputTypeError(Argument("cmap"), f" must be a name or a Matplotlib Colormap, not {type(cmap).__name__}")
    name, names = plain_signs(cmap).strip(), {each.lower(): each for each in colormaps}
    if name in colormaps or name.lower() in names:
        return colormaps[name if name in colormaps else names[name.lower()]]
    nearest = difflib.get_close_matches(name.lower(), names, 1, cutoff=0.7)
    hint = f"did you mean {names[nearest[0]]}?" if nearest else "try gray, gray_r, viridis, magma or coolwarm"
    raise InputError(Argument("cmap"), f": Matplotlib has no colour map {name!r}; {hint}")


def checked_title(title: object) -> str | None:
    if not (title is None or _is_text(title)):
        raise InputTypeError(Argument("title"), f" must be one text, not {type(title).__name__}")
    return None if title is None else str(title)


def checked_labels(labels: object, count: int, noun: str) -> list[str] | None:
    """One text for each of `count` maps or kernels, which `noun` names."""
    if labels is None:
        return None
    if _is_text(labels):
        if count > 1:
            raise InputTypeError(Argument("labels"), f" must be a list with a text for each of the {count} {noun}s")
        return [str(labels)]
    if isinstance(labels, Mapping | set | frozenset | bytes) or not isinstance(labels, Iterable):
        raise InputTypeError(Argument("labels"), f" must be a list of texts, not {type(labels).__name__}")
    texts = list(map(str, labels))
    if len(texts) != count:
        there = f"is 1 {noun}" if count == 1 else f"are {count} {noun}s"
        given = "1 label" if len(texts) == 1 else f"{len(texts)} labels"
        raise InputError(f"there {there} but {given}; give ", Argument("labels"), f" one for each {noun}")
    return texts


def _is_text(value: object) -> bool:
    return isinstance(value, str | os.PathLike | Number)
