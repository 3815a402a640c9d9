"""Compiles the loops that the next edit is likely to need, while the user looks at the last one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convlens.geometry import PADDINGS
from convlens.kernels import designs
from convlens.kernels.analysis import Weights
from convlens.ops.convolution import conv, explain
from convlens.web.photos import Photo
from convlens.workflows.sliding import Sliding

if TYPE_CHECKING:
    from convlens.web.study import Study

_LARGEST = 31
_MOST_PIXELS = 13_000_000  # beyond this, warming would take the cores for longer than compiling does
_MOST_REMEMBERED = 2000


class _Call(NamedTuple):
    """The planner's method follows a kernel's size and its rank, which is 0 here for a full one."""

    rank: int
    size: tuple[int, int]
    sliding: Sliding


def compile_transforms(photo: Photo) -> None:
    """Before a picture is shown: an FFT takes longer to compile than an edit may, and a few serve all kernel sizes."""
    planes = photo.planes(1)
    if planes.size > _MOST_PIXELS:
        return
    with suppress(ValueError):  # a view will say what is wrong with the picture
        for side in range(2, min(_LARGEST, *planes.shape[1:]) + 1):
            bank = np.random.default_rng(0).random((1, side, side, 1))
            if explain(planes, bank, channel_axis=0).method == "fft":
                conv(planes, bank, channel_axis=0)


class Warmer:
    """A new kernel size compiles for up to a third of a second. Each `step` takes one such wait out of the way."""

    def __init__(self) -> None:
        self._done: set[tuple[tuple[int, ...], _Call]] = set()

    def step(self, study: Study) -> bool:
        """Whether there was anything left to do."""
        planes = study.photo.planes(1)
        call = next((each for each in _likely(study) if (planes.shape, each) not in self._done), None)
        if call is None:
            return False
        if len(self._done) >= _MOST_REMEMBERED:
            self._done.clear()
        self._done.add((planes.shape, call))
        with suppress(ValueError):  # it does not fit the picture
            rows, columns = call.sliding.grid(planes.shape[1:], call.size)
            if max(planes.size, rows.out * columns.out) <= _MOST_PIXELS:
                conv(planes, _example(call)[np.newaxis, ..., np.newaxis], channel_axis=0, **call.sliding.arguments)
        return True


def _likely(study: Study) -> Iterator[_Call]:
    """One step from the settings on screen, and then every square size."""
    (rows, columns), sliding = study.kernel.size, study.sliding
    if max(rows, columns) <= 2 * _LARGEST:
        for down, across in ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)):
            yield _Call(0, (max(1, rows + down), max(1, columns + across)), sliding)
        others = [
            replace(sliding, strides=(sliding.strides[0] + 1,) * 2),
            replace(sliding, dilations=(sliding.dilations[0] + 1,) * 2),
            *(replace(sliding, padding=padding) for padding in PADDINGS),
        ]
        yield from (_Call(rank, (rows, columns), other) for other in others for rank in (0, 1))
    odd, even = range(3, _LARGEST + 1, 2), range(2, _LARGEST, 2)
    # Large full-rank kernels come first: they go by FFT, which is the slowest to compile.
    for rank, sides in ((0, odd[::-1]), (1, odd), (2, odd), (1, even), (0, even)):
        yield from (_Call(rank, (side, side), sliding) for side in sides)


def _example(call: _Call) -> Weights:
    rows, columns = call.size
    if call.rank == 0:
        return np.random.default_rng(0).random(call.size)
    return np.ones(call.size) if call.rank == 1 else designs.log(max(rows, columns) / 6, rows)
