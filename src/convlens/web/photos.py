"""The pictures that the page works on, decoded once."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from convlens import mapping
from convlens.images import limits as decoder_limits
from convlens.images.picture import Picture, Pixels
from convlens.images.reading import open_pages
from convlens.web.limits import MAX_PICTURE_PIXELS
from convlens.web.shelf import Upload

# OME-TIFF may keep planes in other files. A bare name finds nothing beside an upload; anything else might.
_PATH_IN_TIFF = re.compile(rb"""<!DOCTYPE|FileName\s*=\s*(?:"[^"/\\:&]{0,255}+[^"]|'[^'/\\:&]{0,255}+[^'])""")


@dataclass(frozen=True, eq=False)
class Photo:
    """The first page of a file. `source` is how a command would name that file."""

    name: str
    source: str
    pages: int
    picture: Picture
    grey: Picture

    @classmethod
    def read(cls, path: Path, name: str, source: str) -> Photo:
        with _lowered_limits(), open_pages(path) as pages:
            picture = pages.read(0)
        if picture.bands not in (1, 3) and not picture.rgb:
            raise ValueError(
                f"{path}: has {picture.bands} channels that are not colours; `convlens maps --channel N` shows one"
            )
        return cls(name, source, pages.total, picture, mapping.input_of(picture, 1))

    @classmethod
    def uploaded(cls, upload: Upload) -> Photo:
        with upload.blaming("picture"):
            content = upload.path.read_bytes()
            if content.startswith((b"II", b"MM")) and b"UUID" in content and _PATH_IN_TIFF.search(content):
                raise ValueError(f"{upload.name}: points to other files; open it with `convlens serve FILE`")
            return cls.read(upload.path, upload.name, upload.name)

    def planes(self, channels: int) -> Pixels:
        """What a bank over 1 or 3 channels reads, as (C, H, W)."""
        return self.grey.pixels[np.newaxis] if channels == 1 else self._colours

    @cached_property
    def _colours(self) -> Pixels:
        return np.ascontiguousarray(np.moveaxis(mapping.input_of(self.picture, 3).pixels, 2, 0))


@contextmanager
def _lowered_limits() -> Iterator[None]:
    """Every decoder checks these against a file's header, before it expands anything. One thread decodes."""
    usual = decoder_limits.MAX_PIXELS, decoder_limits.MAX_VALUES
    decoder_limits.MAX_PIXELS, decoder_limits.MAX_VALUES = MAX_PICTURE_PIXELS, 4 * MAX_PICTURE_PIXELS
    try:
        yield
    finally:
        decoder_limits.MAX_PIXELS, decoder_limits.MAX_VALUES = usual
