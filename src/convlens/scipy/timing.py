"""Rough times of the engine and of SciPy, to find the calls that SciPy does sooner.

They are in nanoseconds, as measured on 2 cores of Zen 5. They are CPU times from shapes and strides alone, so that
the thread count and earlier calls cannot change who computes a result.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from convlens.ops.nd.source import SHORT_AXIS
from convlens.plan.problem import Array

# The engine plans a new shape or kernel in 0.1 to 0.2 ms. SciPy filters a smaller array in a fraction of that.
FEWEST_PIXELS = 1 << 12
# The engine wins up to this size of a box, so a smaller one needs no estimate.
LONGEST_QUICK_BOX = 128
_PLANNING, _PREPARING_A_WEIGHT, _MULTIPLY_ADD = 100_000, 4, 0.022
# A box is summed by doubling along a row of pixels with few channels, and tap by tap along any other axis.
_DOUBLING, _BOX_TAP, _MOST_CHANNELS, _LONGEST_DOUBLED_BOX = 0.2, 0.012, 4, 1 << 16
# A cell of the padded image by FFT, under a kernel of one, two and three axes. With more, a plane at a time.
_CELLS, _PLANE_CELL = (6, 2.5, 4), 1
# A transform has at least so many rows and columns.
_LEAST_PLANE = (16, 32)
# A kernel of more weights than this is planned on every call, which then takes so long.
_MOST_KEPT_WEIGHTS, _PLANNING_AN_FFT = 1 << 13, 500_000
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


def _by_fft(image: Sequence[int], kernel: Sequence[int], result: Sequence[int]) -> float:
    axes = [sizes for sizes in zip(image, kernel, result, strict=True) if sizes[1] > 1]
    if not axes:
        return math.inf
    axes.sort(key=lambda sizes: sizes[0] >= SHORT_AXIS)
    count = math.prod(result) / math.prod(outputs for *_, outputs in axes)
    # The zeros before and after the image share their cells.
    sides = [min(outputs + taps - 1, (size + taps + outputs) / 2) for size, taps, outputs in axes]
    if len(axes) == 1:
        return count * sides[0] * _CELLS[0]
    plane = count * math.prod(map(max, sides[-2:], _LEAST_PLANE))
    if len(axes) > 3:
        return plane * math.prod(taps * outputs for _, taps, outputs in axes[:-2]) * _PLANE_CELL
    return plane * math.prod(sides[:-2]) * _CELLS[len(axes) - 1]


def convolution(
    image: Sequence[int], kernel: Sequence[int], result: Sequence[int], batch: int, is_complex: bool, method: str
) -> Race:
    """Of `batch` pairs of an image and a kernel, which SciPy convolves by `method`."""
    weights = math.prod(kernel)
    products = math.prod(result) * weights
    ours = min(products * _MULTIPLY_ADD, _by_fft(image, kernel, result)) + weights * _PREPARING_A_WEIGHT
    ours = (ours + _PLANNING_AN_FFT * (weights > _MOST_KEPT_WEIGHTS)) * (4 if is_complex else 1)

    full = math.prod(size + taps - 1 for size, taps in zip(image, kernel, strict=True))
    direct = products * (_DOT_PRODUCT if len(image) == 1 else _PRODUCT)
    by_fft = full * math.log2(min(full, _KERNELS_IN_A_BLOCK * weights)) * _STAGE_CELL
    scipys = {"direct": direct, "fft": by_fft, "auto": min(direct, by_fft)}[method]
    return Race(batch * ours + (batch - 1) * _PLANNING, batch * scipys + _CALL)
