"""The pictures that the page works on, decoded once."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from convlens.figures.shading import Scale
from convlens.images.limits import pixel_limit
from convlens.images.overview import Overview
from convlens.images.picture import Picture, Pixels
from convlens.images.reading import open_pages
from convlens.web import display
from convlens.web.fields import field_errors
from convlens.web.limits import MAX_PICTURE_PIXELS
from convlens.web.tones import Tones, tones_of
from convlens.web.uploads import Upload
from convlens.workflows import mapping
from convlens.workflows.options import no_axes_option


@dataclass(frozen=True, eq=False)
class Photo:
    """The first page of a file. `source` is how a command would name that file."""

    path: Path
    name: str
    source: str
    pages: int
    picture: Picture
    grey: Picture

    @classmethod
    def read(cls, path: Path, name: str, source: str) -> Photo:
        with pixel_limit(MAX_PICTURE_PIXELS), no_axes_option(), open_pages(path) as pages:
            picture = pages.read(0)
        if picture.bands not in (1, 3) and not picture.rgb:
            raise ValueError(
                f"{path}: has {picture.bands} channels that are not colours; `convlens maps` shows one at a time"
            )
        name = os.fsencode(name).decode(errors="replace")  # a download's name must be UTF-8, and a file's need not
        return cls(path, name, source, pages.total, picture, mapping.input_of(picture, 1))

    @classmethod
    def uploaded(cls, upload: Upload) -> Photo:
        with upload.field_errors("picture"):
            return cls.read(upload.path, upload.name, upload.name)

    def field_errors(self) -> AbstractContextManager[None]:
        return field_errors("picture", {self.path: self.name})

    @cached_property
    def tones(self) -> Tones:
        return tones_of(self.picture)

    def shaded(self, plane: Pixels | Overview, longest: int, scale: Scale | None = None) -> dict[str, Any]:
        """`display.shaded` for this picture or a map of it. Rows keep their order, and the page turns them over."""
        return display.shaded(plane, longest, scale) | {"bottomUp": self.picture.bottom_up}

    def planes(self, channels: int) -> Pixels:
        """What a bank over 1 or 3 channels reads, as (C, H, W)."""
        return self.grey.pixels[np.newaxis] if channels == 1 else self._colours

    @cached_property
    def _colours(self) -> Pixels:
        return np.ascontiguousarray(np.moveaxis(mapping.input_of(self.picture, 3).pixels, 2, 0))
