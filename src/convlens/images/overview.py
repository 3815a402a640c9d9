"""A large array in square blocks, gathered from its pieces in any order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.geometry import ceil_div


@dataclass(frozen=True, eq=False)
class Overview:
    """Of the finite values in each block of an (H, W) or (H, W, C) array: the number, sum, lowest and highest."""

    shape: tuple[int, ...]  # of the array
    step: int
    counts: NDArray[np.float64]
    sums: NDArray[np.float64]
    lows: NDArray[np.float64]
    highs: NDArray[np.float64]

    @classmethod
    def empty(cls, shape: tuple[int, ...], step: int, top: int = 0, left: int = 0) -> Overview:
        """`top` and `left` place a piece in the array whose corner the blocks start from."""
        blocks = (ceil_div(top % step + shape[0], step), ceil_div(left % step + shape[1], step), *shape[2:])
        return cls(shape, step, *(np.full(blocks, start) for start in (0.0, 0.0, np.inf, -np.inf)))

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, values: NDArray[Any], step: int, top: int = 0, left: int = 0) -> Overview:
        overview = cls.empty(values.shape, step, top, left)
        starts = np.arange(-(left % step), values.shape[1], step).clip(0)
        for row, first in enumerate(range(-(top % step), len(values), step)):
            strip = values[max(first, 0) : first + step]
            lows, highs = strip.min(axis=0), strip.max(axis=0)
            counts = np.full(lows.shape, len(strip))
            if not (np.isfinite(lows).all() and np.isfinite(highs).all()):
                finite = np.isfinite(strip)
                lows, highs = np.where(finite, strip, np.inf).min(axis=0), np.where(finite, strip, -np.inf).max(axis=0)
                counts, strip = finite.sum(axis=0), np.where(finite, strip, 0)
            overview.counts[row] = np.add.reduceat(counts, starts)
            overview.sums[row] = np.add.reduceat(strip.sum(axis=0, dtype=np.float64), starts)
            overview.lows[row] = np.minimum.reduceat(lows, starts)
            overview.highs[row] = np.maximum.reduceat(highs, starts)
        return overview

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
        return bool(self.counts.sum() == np.prod(self.shape[: self.counts.ndim]))

    def means(self) -> NDArray[np.float64]:
        """NaN for a block with no finite value."""
        return np.where(self.counts, self.sums / np.maximum(self.counts, 1), np.nan)

    def peaks(self) -> NDArray[np.float64]:
        """Each block's value farthest from zero: the mean of a thin edge's two signs is nothing."""
        return np.where(self.counts, np.where(self.highs >= -self.lows, self.highs, self.lows), np.nan)


def step_for(shape: tuple[int, ...], longest: int) -> int:
    """The side of the blocks that leave no more than `longest` along either axis."""
    return ceil_div(max(shape[:2]), longest)
