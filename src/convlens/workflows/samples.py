"""Reads many files of pictures for a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlens.errors import Message, about, prefixed
from convlens.learn.data import idx
from convlens.learn.data.pictures import as_planes, read_planes
from convlens.learn.faces.framing import TAKEN_WHOLE, Cropper, FaceCountError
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
    values: Array  # each picture that is not refused, converted
    refused: dict[int, FaceCountError]  # by the picture's number
    notes: list[Message]

    def with_gaps(self, rows: Array) -> Array:
        """From a row for each of `values`, one for each picture: NaN for a refused one."""
        result = np.full((len(self.origins), rows.shape[1]), np.nan, rows.dtype)
        result[np.delete(np.arange(len(result)), list(self.refused))] = rows
        return result

    def errors(self) -> list[Exception]:
        return [prefixed(self.origins[number], error) for number, error in self.refused.items()]


def read_samples(files: Sequence[Path], reader: Reader, streams: Streams, progress: Progress) -> Samples:
    """A picture without exactly one face does not stop the others."""
    origins, values, refused, faceless = list[Origin](), list[Array](), dict[int, FaceCountError](), list[Origin]()
    for done, path in enumerate(files, 1):
        is_idx, shown = idx.may_be_idx(path), streams.shown(path)
        with no_axes_option():
            pictures = idx.read_images(path) if is_idx else read_planes(path, reader.channels)[None]
        for position, planes in enumerate(pictures):
            origins.append(Origin(shown, position if is_idx else None))
            with about(origins[-1]):
                try:
                    if reader.cropper:
                        planes = as_planes(planes, reader.channels)
                        planes = reader.cropper.crop(planes, lambda: faceless.append(origins[-1]))
                    values.append(reader.convert(planes))
                except FaceCountError as error:
                    refused[len(origins) - 1] = error.with_traceback(None)  # which would keep the picture
        progress(done / len(files))
    if not values:
        raise prefixed(origins[0], refused[0])
    more = f"; the same for {len(faceless) - 1:,} more" if faceless[1:] else ""
    notes = [Message(f"{origin}: ", *TAKEN_WHOLE.parts, more) for origin in faceless[:1]]
    return Samples(origins, np.stack(values), refused, notes)
