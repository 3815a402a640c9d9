"""Resolves a NET argument: a built-in name, a text file or a typed stack."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

import webencodings  # type: ignore[import-untyped]

from convlens.networks.classics import CLASSICS
from convlens.networks.layers import Network, Shape
from convlens.networks.notation import DEFAULT_INPUT, HEADS, read_network, read_shape, suggestion
from convlens.unicode import plain_signs

MAX_FILE_BYTES = 100_000  # thousands of layers


def network(text: str, input_size: str | None = None, *, default: Shape = DEFAULT_INPUT) -> Network:
    """The network that a built-in name, a text file or a typed stack gives, tried in that order.

    `input_size` ("N", "HxW" or "HxWxC") replaces the size of its input. `default` is for a stack that names none.
    """
    found = _find(text, default)
    if input_size is None:
        return found
    return replace(found, input=read_shape(input_size, found.input.channels))


def classic_named(text: str) -> str | None:
    """The built-in network that `text` names, however it is spelled."""
    return {classic.replace("-", ""): classic for classic in CLASSICS}.get(
        re.sub(r"[-_\s]", "", plain_signs(text).lower())
    )


def _find(text: str, default: Shape) -> Network:
    if classic := classic_named(text):
        return read_network(CLASSICS[classic], classic)
    if os.path.exists(text):
        return _from_file(Path(text), default)
    if text not in HEADS and re.fullmatch(r"[\w./\\-]+|.*\.[A-Za-z]+", plain_signs(text)):
        raise ValueError(
            f"no network or file is named {text!r} (give {', '.join(CLASSICS)}, or layers like "
            f"'conv 6 5x5, maxpool 2, dense 10'){suggestion(text.lower(), CLASSICS)}"
        )
    return read_network(text, "typed network", default)


def _from_file(path: Path, default: Shape) -> Network:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    text = webencodings.decode(content, "utf-8", errors="replace")[0]
    if len(content) > MAX_FILE_BYTES or "\0" in text:
        raise ValueError(f"{path}: not a text file of layers, of at most {MAX_FILE_BYTES // 1000} kB")
    try:
        return read_network(text, path.name, default)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
