"""Block reduction: a large array as statistics of square blocks, which may be gathered piece by piece."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from convlens.geometry import ceil_div

# A thin image has long blocks, and too few of them to pay for a NumPy call for each of a block's rows.
_LONG_RUN, _FEW_VALUES = 64, 4096


@dataclass(frozen=True, eq=False)
class Overview:
    """Of the finite values in each block of an (H, W) or (H, W, C) array: the number, sum, lowest and highest."""

    shape: tuple[int, ...]  # of the array
    step: int
    counts: NDArray[Any]
    sums: NDArray[Any]
    lows: NDArray[Any]
    highs: NDArray[Any]

    @classmethod
    def empty(cls, shape: tuple[int, ...], step: int) -> Overview:
        """One to `add` pieces to."""
        blocks = (ceil_div(shape[0], step), ceil_div(shape[1], step), *shape[2:])
        return cls(shape, step, *(np.full(blocks, start) for start in (0.0, 0.0, np.inf, -np.inf)))

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, values: NDArray[Any], step: int, top: int = 0, left: int = 0) -> Overview:
        """`top` and `left` place a piece in the array whose corner the blocks start from."""
        reduce = partial(_block_reduce, step=step, corner=(top, left))
        floats: Any = np.float32 if values.dtype == np.float32 else np.float64
        lows, highs = reduce(np.minimum, values), reduce(np.maximum, values)
        low, high = float(lows.min()), float(highs.max())
        if math.isfinite(low) and math.isfinite(high):
            down, across = map(_block_lengths, values.shape[:2], (step, step), (top, left))
            counts = np.multiply.outer(down, across).reshape(lows.shape[:2] + (1,) * (values.ndim - 2))
            counts = np.broadcast_to(counts, lows.shape)
        else:
            finite = np.isfinite(values)
            lows = reduce(np.minimum, np.where(finite, values, np.inf))
            highs = reduce(np.maximum, np.where(finite, values, -np.inf))
            counts, values = reduce(np.add, finite, dtype=np.float32), np.where(finite, values, 0)
        cannot_overflow = max(-low, high) * step * step < float(np.finfo(floats).max)
        sums = reduce(np.add, values, dtype=floats if cannot_overflow else np.float64)
        return cls(values.shape, step, counts, sums, lows.astype(floats, copy=False), highs.astype(floats, copy=False))

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, piece: Overview, top: int, left: int) -> None:
        down, across = top // self.step, left // self.step
        blocks = np.s_[down : down + len(piece.sums), across : across + piece.sums.shape[1]]
        self.counts[blocks] += piece.counts
        self.sums[blocks] += piece.sums
        self.lows[blocks] = np.minimum(self.lows[blocks], piece.lows)
        self.highs[blocks] = np.maximum(self.highs[blocks], piece.highs)

    @property
    def finite_range(self) -> tuple[float, float] | None:
        return (float(self.lows.min()), float(self.highs.max())) if self.counts.any() else None

    @property
    def all_finite(self) -> bool:
        return bool(self.counts.sum(dtype=np.float64) == np.prod(self.shape[: self.counts.ndim]))

    @np.errstate(invalid="ignore")
    def means(self) -> NDArray[Any]:
        """NaN for a block with no finite value."""
        means: NDArray[Any] = self.sums / self.counts
        return means

    def peaks(self) -> NDArray[Any]:
        """Each block's value farthest from zero, or NaN if it has no finite one."""
        peaks = self.highs.copy() if self.step == 1 else np.where(self.highs >= -self.lows, self.highs, self.lows)
        peaks[np.isinf(peaks)] = np.nan
        return peaks

    def shown(self) -> NDArray[Any]:
        """Peaks for a map with both signs, where the two sides of a thin edge would average to zero; else means."""
        low, high = self.finite_range or (0, 0)
        return self.peaks() if low < 0 < high else self.means()


def _block_reduce(
    combine: np.ufunc, values: NDArray[Any], *, step: int, corner: tuple[int, int], dtype: DTypeLike | None = None
) -> NDArray[Any]:
    """Combine whole rows, and then whole columns: NumPy is slow to reduce runs as short as a block's side."""
    if step == 1:
        return np.asarray(values, dtype)
    for start in corner:
        head = -start % step  # the rows that finish a block begun above
        parts = [_reduce_rows(combine, part, step, dtype) for part in (values[:head], values[head:]) if len(part)]
        values = (np.concatenate(parts) if len(parts) > 1 else parts[0]).swapaxes(0, 1)
    return values


def _reduce_rows(combine: np.ufunc, values: NDArray[Any], step: int, dtype: DTypeLike | None) -> NDArray[Any]:
    if step > _LONG_RUN and values.size < step * _FEW_VALUES:
        return combine.reduceat(values, np.arange(0, len(values), step), dtype=dtype)
    reduced = np.array(values[::step], dtype)
    for offset in range(1, min(step, len(values))):
        rows = values[offset::step]
        combine(reduced[: len(rows)], rows, out=reduced[: len(rows)])
    return reduced


def _block_lengths(length: int, step: int, start: int) -> NDArray[np.float32]:
    edges = np.arange(-(start % step), length + step, step).clip(0, length)
    return np.diff(edges).astype(np.float32)


def step_for(shape: tuple[int, ...], longest: int) -> int:
    """The side of the blocks that leave no more than `longest` along either axis."""
    return ceil_div(max(shape[:2]), longest)
