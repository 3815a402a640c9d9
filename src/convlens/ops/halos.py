"""Which pixels a run of outputs needs, so that a piece of an image gives what the whole would."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from convlens.geometry import Axis, border_index

Cells: TypeAlias = NDArray[np.intp]
Picker: TypeAlias = slice | Cells


class Halo(NamedTuple):
    """The pixels along one axis to slide over, in order, and the constant border to put around them.

    Any other border is among the `cells`. The outputs wanted come first; one more may follow them.
    """

    cells: Cells
    padding: tuple[int, int]

    @classmethod
    def of(cls, axis: Axis, border: str, outputs: range) -> Halo:
        start, size = outputs.start * axis.stride - axis.before, axis.size
        stop = start + axis.reach(len(outputs))
        if border != "constant" and (start < 0 or stop > size):
            return cls(border_index(np.arange(start, stop), size, border), (0, 0))
        if stop <= 0 or start >= size:  # all border, but an image needs a pixel
            return cls(np.array([0 if stop <= 0 else size - 1]), (stop - start, 0))
        return cls(np.arange(max(start, 0), min(stop, size)), (max(-start, 0), max(stop - size, 0)))


def _is_run(cells: Cells) -> bool:
    """The cells of a halo never skip ahead, and sorted ones never turn back, so their ends tell."""
    return bool(cells[-1] - cells[0] == len(cells) - 1)


def union(several: Sequence[Cells]) -> Cells:
    """The distinct cells of those halos, sorted."""
    if len(several) == 1 and _is_run(several[0]):
        return several[0]
    cells = np.sort(np.concatenate(several), kind="stable")  # linear on runs, unlike `numpy.unique`
    return cells[np.diff(cells, prepend=-1) > 0]


def runs(distinct: Cells, cuts: Sequence[int] | Cells = ()) -> list[slice]:
    """Sorted cells as stretches of neighbours. A stretch also ends before each of the sorted `cuts`."""
    whole = [distinct] if _is_run(distinct) else np.split(distinct, np.flatnonzero(np.diff(distinct) > 1) + 1)
    stretches = []
    for start, stop in ((int(run[0]), int(run[-1]) + 1) for run in whole):
        inner = map(int, cuts[bisect_right(cuts, start) : bisect_left(cuts, stop)])
        stretches += [slice(*ends) for ends in pairwise([start, *inner, stop])]
    return stretches


def picker(cells: Cells, distinct: Cells) -> Picker:
    """The index that takes `cells` from an axis that holds the sorted cells `distinct`; a slice if one will do."""
    if _is_run(cells):
        first = int(np.searchsorted(distinct, cells[0]))
        return slice(first, first + len(cells))
    places = np.searchsorted(distinct, cells)
    return slice(int(places[0]), int(places[-1]) + 1) if (np.diff(places) == 1).all() else places


def picked(values: NDArray[Any], axis: int, index: Picker) -> NDArray[Any]:
    return values[(slice(None),) * axis + (index,)] if isinstance(index, slice) else values.take(index, axis)
