"""The arithmetic of one output: the cells under the taps, and their products with the weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from convlens.geometry import Axis, border_index
from convlens.images.picture import Pixels
from convlens.kernels.analysis import Weights
from convlens.web.typed import fractions
from convlens.workflows.sliding import Sliding


def taps(axis: Axis, output: int) -> Pixels:
    """The input cells that an output reads. Those in the padding are negative, or past the end."""
    return output * axis.stride - axis.before + np.arange(axis.taps) * axis.dilation


def cells_at(
    planes: Pixels, rows: Pixels, columns: Pixels, grid: tuple[Axis, Axis], sliding: Sliding
) -> tuple[Pixels, Pixels]:
    """The padded input (C, H, W) at those rows and columns, and which of these cells are padding."""
    down, across = border_index(rows, grid[0].size, sliding.border), border_index(columns, grid[1].size, sliding.border)
    values = planes[:, down[:, np.newaxis], across]
    padded = ((rows < 0) | (rows >= grid[0].size))[:, np.newaxis] | (columns < 0) | (columns >= grid[1].size)
    if sliding.border == "constant":
        values[:, padded] = sliding.fill
    return values, padded


def padded_rows(planes: Pixels, start: int, stop: int, sliding: Sliding) -> Pixels:
    """The rows of the input (C, H, W) from `start` to `stop`, which may lie in the padding."""
    if 0 <= start < stop <= planes.shape[1]:
        return planes[:, start:stop]
    down = border_index(np.arange(start, stop), planes.shape[1], sliding.border)
    rows = planes[:, down]
    rows[:, down < 0] = sliding.fill
    return rows


@np.errstate(over="ignore", invalid="ignore")
def window(
    planes: Pixels, weights: Weights, grid: tuple[Axis, Axis], sliding: Sliding, at: tuple[int, int]
) -> dict[str, Any]:
    """`weights` are (C, kh, kw), and already turned if they are to be."""
    rows, columns = map(taps, grid, at)
    values, padded = cells_at(planes, rows, columns, grid, sliding)
    return {
        "at": at,
        "rows": rows.tolist(),
        "columns": columns.tolist(),
        "values": values,
        "padded": padded,
        "weights": weights,
        "fractions": fractions(weights) if len(weights) == 1 else None,
        "flipped": sliding.flip,
        "products": values * weights,
    }


def size_formula(axis: Axis) -> dict[str, int]:
    """The numbers that the page writes into the formula."""
    names = ("size", "before", "after", "taps", "dilation", "stride", "span", "out")
    return {name: getattr(axis, name) for name in names}
