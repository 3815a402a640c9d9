"""Several pages of an array in one read, so that a chunk that holds many of them is decoded once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from convlens.images.picture import Pixels

Index: TypeAlias = tuple[Any, ...]  # a number or a slice for each axis


def read_in_runs(read: Callable[[Index], Pixels], indices: Sequence[Index]) -> Iterator[Pixels]:
    """What `read` gives for each index. Neighbours along one axis are read together."""
    start = 0
    while start < len(indices):
        first, count = indices[start], 1
        for axis in (axis for axis, at in enumerate(first) if isinstance(at, int)):
            while start + count < len(indices) and indices[start + count] == _with(first, axis, first[axis] + count):
                count += 1
            if count > 1:
                block = read(_with(first, axis, slice(first[axis], first[axis] + count)))
                yield from np.moveaxis(block, sum(isinstance(at, slice) for at in first[:axis]), 0)
                break
        else:
            yield read(first)
        start += count


def _with(index: Index, axis: int, at: int | slice) -> Index:
    return (*index[:axis], at, *index[axis + 1 :])
