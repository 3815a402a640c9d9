"""Rough times of the engine and of SciPy, to find the calls that SciPy does sooner.

They are in nanoseconds, as measured on 2 cores of Zen 5. They are CPU times from shapes and strides alone, so that
the thread count and earlier calls cannot change who computes a result.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from convlens.plan.problem import Array

# The engine plans a new shape or kernel in 0.1 to 0.2 ms. SciPy filters a smaller array in a fraction of that.
FEWEST_PIXELS = 1 << 12
# The engine wins up to this size of a box, so a smaller one needs no estimate.
LONGEST_QUICK_BOX = 128
_PLANNING, _PREPARING_A_WEIGHT, _MULTIPLY_ADD = 100_000, 40, 0.022
# A box is summed by doubling along a row of pixels with few channels, and tap by tap along any other axis.
_DOUBLING, _BOX_TAP, _MOST_CHANNELS, _LONGEST_DOUBLED_BOX = 0.2, 0.012, 4, 1 << 16
# A cell of the padded image by FFT. It costs more for each weight, and for each along the kernel's longest side,
# since a large kernel's tiles outgrow the cache and are mostly overlap.
_TILE_CELL, _MORE_BY_WEIGHT, _MORE_BY_LENGTH, _DEAREST_TILE_CELL = 6, 1e-4, 5e-4, 200
# SciPy's running sum: a pixel, and a cell of a line's padding.
_RUNNING_SUM, _PADDING_CELL = 2.5, 0.8
# Its product in one axis and in several, a cell of one FFT stage, and a whole call.
_DOT_PRODUCT, _PRODUCT, _STAGE_CELL, _CALL = 0.1, 1.5, 1.1, 50_000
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


def box(array: Array, sizes: Mapping[int, int]) -> Race:
    """Of a box with a size for each of some axes."""
    ours = scipys = 0.0
    for axis, size in sizes.items():
        doubles = abs(array.strides[axis]) <= _MOST_CHANNELS * array.itemsize and size <= _LONGEST_DOUBLED_BOX
        ours += _DOUBLING * math.log2(size) if doubles else _BOX_TAP * size
        scipys += _RUNNING_SUM + _PADDING_CELL * size / max(array.shape[axis], 1)
    return Race(array.size * ours, array.size * scipys)


def convolution(
    image: Sequence[int], kernel: Sequence[int], result: Sequence[int], batch: int, is_complex: bool, method: str
) -> Race:
    """Of `batch` pairs of an image and a kernel, which SciPy convolves by `method`."""
    weights = math.prod(kernel)
    products = math.prod(result) * weights
    cells = math.prod(size + taps - 1 for size, taps in zip(result, kernel, strict=True))
    cell = min(_TILE_CELL + weights * _MORE_BY_WEIGHT + max(kernel) * _MORE_BY_LENGTH, _DEAREST_TILE_CELL)
    ours = min(products * _MULTIPLY_ADD, cells * cell)
    ours = (ours + weights * _PREPARING_A_WEIGHT) * (2 if is_complex else 1)

    full = math.prod(size + taps - 1 for size, taps in zip(image, kernel, strict=True))
    direct = products * (_DOT_PRODUCT if len(image) == 1 else _PRODUCT)
    by_fft = full * math.log2(min(full, _KERNELS_IN_A_BLOCK * weights)) * _STAGE_CELL
    scipys = {"direct": direct, "fft": by_fft, "auto": min(direct, by_fft)}[method]
    return Race(batch * ours + (batch - 1) * _PLANNING, batch * scipys + _CALL)
