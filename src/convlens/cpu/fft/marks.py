"""Marks show which windows of a large tile hold a pixel. They are a bit a cell, by planes, rows and 64-bit words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from convlens.cpu.planning.large_tiles import Window
from convlens.geometry import ceil_div
from convlens.plan.problem import Array


def _doublings(taps: int) -> Iterator[int]:
    """The steps by which a window of one cell grows to `taps`."""
    covered = 1
    while covered < taps:
        yield (step := min(covered, taps - covered))
        covered += step


def _across(marks: Array, taps: int) -> Array:
    """Each cell gets the marks of the `taps` cells from it on. The next row only reaches cells that are no outputs."""
    words = marks.flatten()
    for step in _doublings(taps):
        whole, rest = divmod(step, 64)
        moved = words[whole:] >> rest
        if rest:
            moved[:-1] |= words[whole + 1 :] << 64 - rest
        words[: len(moved)] |= moved
    return words.reshape(marks.shape)


class Marks:
    def __init__(self, windows: Sequence[Window], taps: Sequence[int]) -> None:
        self._windows, self._taps = windows, taps
        words = ceil_div(windows[2].outputs + taps[2] - 1, 64)
        # The cells that are loaded, of each plane or channel.
        self.shape = (windows[1].cells, words)
        outputs = np.arange(64 * words) < windows[2].outputs
        self._row = np.packbits(outputs, bitorder="little").view(np.uint64)

    def everywhere(self) -> Array:
        """A mark on each output."""
        return np.tile(self._row, (self._windows[0].outputs, self._windows[1].outputs, 1))

    def _planes(self, marks: Array) -> Array:
        """A window holds every channel."""
        return marks if len(marks) == self._windows[0].cells else np.bitwise_or.reduce(marks, keepdims=True)

    def reached(self, marks: Array) -> Array:
        """The outputs whose window holds a marked cell."""
        marks = _across(self._planes(marks), self._taps[2]) & self._row
        for axis in (1, 0):
            window, taps, lines = self._windows[axis], self._taps[axis], marks.swapaxes(0, axis)
            padded = np.zeros((window.outputs + taps - 1, *lines.shape[1:]), np.uint64)
            padded[window.first : window.first + window.cells] = lines
            for step in _doublings(taps):
                padded = padded[:-step] | padded[step:]
            marks = padded.swapaxes(0, axis)
        return np.ascontiguousarray(marks)

    def surely_reach_all(self, marks: Array) -> bool:
        """A quick test of a few rows, one of which lies in every window."""
        samples = []
        for window, taps in zip(self._windows[:2], self._taps, strict=False):
            if window.first >= taps or window.first + window.cells < window.outputs:
                return False
            samples.append([*range(0, window.cells - 1, taps), window.cells - 1])
        rows = self._planes(marks)[np.ix_(*samples)]
        return not (self._row & ~_across(rows, self._taps[2])).any()
