"""Which pixels a run of outputs needs along one axis, through any number of windows in turn."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from convlens.geometry import Axis
from convlens.ops import halos
from convlens.ops.halos import Cells, Halo, Picker


class Gather(NamedTuple):
    """What one window slides over: cells of the values before it, and a padding around those."""

    picker: Picker
    padding: tuple[int, int]


class Cut(NamedTuple):
    """Each window finds its border at the edge of the whole result before it, and never at a piece's edge."""

    cells: Cells  # of the input, sorted
    gathers: tuple[Gather, ...]
    outputs: int  # these come first in the last window's result; one more may follow

    @classmethod
    def of(cls, windows: Sequence[Axis], border: str, outputs: range) -> Cut:
        """Only the last of the `windows` may have a stride."""
        gathers: list[Gather] = []
        wanted = [outputs]
        for window in reversed(windows):
            if len(wanted) == 1:
                parts = [_halo(window, border, wanted[0])]
            else:
                # A wrapped border needs both ends. Their halos are laid side by side, and the outputs between skipped.
                parts = [Halo.of(window, border, run) for run in wanted]
                starts = accumulate((len(part.cells) for part in parts), initial=0)
                places = np.concatenate(
                    [start + np.arange(len(run)) for start, run in zip(starts, wanted, strict=False)]
                )
                gathers[0] = gathers[0]._replace(picker=places[gathers[0].picker])
            cells = halos.union([part.cells for part in parts])
            if len(parts) == 1:
                picker = halos.picker(parts[0].cells, cells)
            else:
                picker = np.searchsorted(cells, np.concatenate([part.cells for part in parts]))
            gathers.insert(0, Gather(picker, parts[0].padding))
            wanted = [range(run.start, run.stop) for run in halos.runs(cells)]
        return cls(cells, tuple(gathers), len(outputs))


def _halo(window: Axis, border: str, outputs: range) -> Halo:
    """A whole axis is left to the engine's own border: a copy of it would be most of a narrow image's pixels."""
    after = window.reach(window.out) - window.before - window.size
    if len(outputs) == window.out and after >= 0:
        return Halo(np.arange(window.size), (window.before, after))
    return Halo.of(window, border, outputs)
