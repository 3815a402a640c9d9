"""Compiles the loops that the next edit is likely to need, while the user looks at the last one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from convlens.kernels import designs
from convlens.kernels.analysis import Weights
from convlens.ops import conv
from convlens.sliding import Sliding
from convlens.web.study import Study

_LARGEST = 31
_MOST_PIXELS = 13_000_000  # beyond this, warming costs more than compiling


class Warmer:
    """A new kernel size compiles for up to a third of a second. Each `step` takes one size out of the way."""

    def __init__(self) -> None:
        self._setting: tuple[tuple[int, ...], Sliding] | None = None
        self._done: set[tuple[str, int, int]] = set()

    def step(self, study: Study) -> bool:
        """Whether there was anything left to do."""
        planes = study.photo.planes(1)
        if planes.size > _MOST_PIXELS:
            return False
        if self._setting != (planes.shape, study.sliding):
            self._setting, self._done = (planes.shape, study.sliding), set()
        likely = next((each for each in _likely(*study.kernel.size) if each not in self._done), None)
        if likely is None:
            return False
        self._done.add(likely)
        with suppress(ValueError):  # it does not fit the picture
            conv(planes, _example(*likely)[np.newaxis, ..., np.newaxis], channel_axis=0, **study.sliding.arguments)
        return True


def _likely(rows: int, columns: int) -> Iterator[tuple[str, int, int]]:
    """The planner's method follows a kernel's size and rank, so each size comes in three kinds."""
    near = [(rows, columns), (rows + 1, columns), (rows, columns + 1), (rows - 1, columns), (rows, columns - 1)]
    yield from (("dense", *size) for size in near if min(size) >= 1 and max(size) <= _LARGEST)
    odd = range(3, _LARGEST + 1, 2)
    yield from (("dense", side, side) for side in reversed(odd))  # the large ones go by FFT, the slowest to compile
    yield from (("rank 1", side, side) for side in odd)
    yield from (("rank 2", side, side) for side in odd)
    yield from ((kind, side, side) for kind in ("rank 1", "dense") for side in range(2, _LARGEST, 2))


def _example(kind: str, rows: int, columns: int) -> Weights:
    if kind == "dense":
        return np.random.default_rng(0).random((rows, columns))
    return (designs.gaussian if kind == "rank 1" else designs.log)(rows / 6, rows)
