"""Rough times of the engine and of SciPy, to find the calls that SciPy does sooner.

They are in nanoseconds, as measured on 2 cores of Zen 5. They depend on shapes alone, so that the thread count and
earlier calls cannot change who computes a result.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

# The engine plans a new shape or kernel in 0.1 to 0.2 ms. SciPy filters a smaller array in a fraction of that.
FEWEST_PIXELS = 1 << 12
_PLANNING, _PREPARING_A_WEIGHT, _MULTIPLY_ADD = 100_000, 40, 0.022
# A cell of the padded image by FFT. The tiles of the largest kernels are mostly overlap.
_TILE_CELL, _OVERSIZED_TILE_CELL, _OVERSIZED_FROM = 6, 35, 1 << 18
# SciPy's: a pixel of a running sum, a product in one axis and in several, a cell of one FFT stage, and a whole call.
_RUNNING_SUM, _DOT_PRODUCT, _PRODUCT, _STAGE_CELL, _CALL = 2, 0.1, 1.5, 0.8, 50_000
_KERNELS_IN_A_BLOCK = 16  # of its overlap-add


class Race(NamedTuple):
    ours: float
    scipys: float

    @property
    def is_close_or_won(self) -> bool:
        return self.ours <= 1.5 * self.scipys

    @property
    def is_far_behind(self) -> bool:
        """By so much that even `convlens.scipy`'s own function hands the call over."""
        return self.ours > 5 * self.scipys + 5e6


def box(pixels: int, sizes: Sequence[int]) -> Race:
    """SciPy's running sum takes the same time at any size."""
    return Race(pixels * sum(sizes) * _MULTIPLY_ADD, pixels * len(sizes) * _RUNNING_SUM)


def convolution(
    image: Sequence[int], kernel: Sequence[int], result: Sequence[int], batch: int, is_complex: bool, method: str
) -> Race:
    """Of `batch` pairs of an image and a kernel, which SciPy convolves by `method`."""
    weights = math.prod(kernel)
    products = math.prod(result) * weights
    cells = math.prod(size + taps - 1 for size, taps in zip(result, kernel, strict=True))
    ours = min(products * _MULTIPLY_ADD, cells * (_TILE_CELL if weights < _OVERSIZED_FROM else _OVERSIZED_TILE_CELL))
    ours = (ours + weights * _PREPARING_A_WEIGHT) * (2 if is_complex else 1)

    full = math.prod(size + taps - 1 for size, taps in zip(image, kernel, strict=True))
    direct = products * (_DOT_PRODUCT if len(image) == 1 else _PRODUCT)
    by_fft = full * math.log2(min(full, _KERNELS_IN_A_BLOCK * weights)) * _STAGE_CELL
    scipys = {"direct": direct, "fft": by_fft, "auto": min(direct, by_fft)}[method]
    return Race(batch * ours + (batch - 1) * _PLANNING, batch * scipys + _CALL)
