"""Reads many files of pictures for a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlens.errors import Message, about
from convlens.learn.data import idx
from convlens.learn.data.pictures import as_planes, read_planes
from convlens.learn.faces.framing import CROPPED, Cropper
from convlens.plan.problem import Array
from convlens.workflows.options import Progress, no_axes_option
from convlens.workflows.streams import Streams


class Origin(NamedTuple):
    """Where a picture came from."""

    file: Path
    position: int | None = None  # in an IDX file

    def __str__(self) -> str:
        return str(self.file) if self.position is None else f"{self.file}[{self.position}]"


class Reader(NamedTuple):
    """What is done to each picture."""

    channels: int
    cropper: Cropper | None
    convert: Callable[[Array], Array]


class Samples(NamedTuple):
    origins: list[Origin]
    values: Array  # a converted picture for each
    notes: list[Message]


def read_samples(files: Sequence[Path], reader: Reader, streams: Streams, progress: Progress) -> Samples:
    origins, values, faceless = list[Origin](), list[Array](), list[Origin]()
    for done, path in enumerate(files, 1):
        is_idx, shown = idx.may_be_idx(path), streams.shown(path)
        with no_axes_option():
            pictures = idx.read_images(path) if is_idx else read_planes(path, reader.channels)[None]
        for position, picture in enumerate(pictures):
            origins.append(origin := Origin(shown, position if is_idx else None))
            with about(origin):
                planes = as_planes(picture, reader.channels) if is_idx else picture
                crop = reader.cropper.crop(planes) if reader.cropper else planes
                if crop is None:
                    faceless.append(origin)
                values.append(reader.convert(planes if crop is None else crop))
        progress(done / len(files))
    return Samples(origins, np.stack(values), [_faceless_note(faceless)] if faceless else [])


def _faceless_note(origins: list[Origin]) -> Message:
    more = f" and {len(origins) - 1:,} more" if origins[1:] else ""
    return Message(f"{origins[0]}{more}: no face found, so taken whole; ", CROPPED, " skips the search")
