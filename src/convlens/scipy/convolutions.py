"""What a `signal` call computes: a part of the full convolution of two arrays."""

from __future__ import annotations

import cmath
import functools
import math
from typing import Any

import numpy as np

from convlens.ops.shapes import Shape
from convlens.plan.problem import Array, DType
from convlens.scipy import nonfinite, timing
from convlens.scipy.adapters import Plan
from convlens.scipy.passes import EXACT_BELOW, Pass, magnitude, options

Window = tuple[tuple[int, int], ...]  # the start and the length of the part along each axis


class Product(Plan):
    """Where nothing slides, a part of the arrays' broadcast product."""

    def __init__(self, window: Window, correlates: bool = False) -> None:
        self._correlates = correlates
        self._part = tuple(slice(start, start + length) for start, length in window)

    def run(self, first: Array, second: Array) -> Any:
        product = first * (second.conj() if self._correlates and second.dtype.kind == "c" else second)
        return np.ascontiguousarray(product[self._part]) if self._part else product


class Zeros(Plan):
    """The result of an empty operand."""

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self._shape, self._dtype = shape, dtype

    def run(self, first: Array, second: Array) -> Array:
        return np.zeros(self._shape, self._dtype)


class Sliding:
    """The part of the convolution that `window` names, as one operand slides over the other, the image."""

    def __init__(
        self, image: Shape, kernel: Shape, window: Window, border: str, fill: complex, dtype: DType, method: str
    ) -> None:
        axes = tuple(axis for axis, taps in enumerate(kernel) if taps > 1) or (len(kernel) - 1,)
        pads = [
            (taps - 1 - start, start + length - size)
            for size, taps, (start, length) in zip(image, kernel, window, strict=True)
        ]
        # A part that lies well inside the full result does not read the image's ends.
        crop = tuple(
            slice(max(-before, 0), size + min(after, 0)) for size, (before, after) in zip(image, pads, strict=True)
        )
        self.crop = crop if min(map(min, pads)) < 0 else None
        self.kernel_shape = tuple(kernel[axis] for axis in axes)
        padding = tuple((max(pads[axis][0], 0), max(pads[axis][1], 0)) for axis in axes)
        self.options = options(axes, padding, border, fill, dtype, flip=True, method=method)

    def operands(self, image: Array, kernel: Array) -> tuple[Array, Pass]:
        return image[self.crop] if self.crop else image, Pass(kernel.reshape(self.kernel_shape), self.options)


class Convolution(Plan):
    """The second operand slides over the first, or the first over the second if `swapped`.

    With `pads`, a weight that is not finite meets the border's cells too. `paired` axes hold a batch of both operands.
    `method` is the one that SciPy would use; if it `is_forced`, the engine uses it too.
    """

    def __init__(
        self,
        shapes: tuple[Shape, Shape],
        window: Window,
        dtype: DType,
        *,
        swapped: bool,
        pads: bool,
        correlates: bool = False,
        conjugates_first: bool = False,
        paired: tuple[int, ...] = (),
        border: str = "constant",
        fill: complex = 0,
        method: str,
        is_forced: bool = False,
    ) -> None:
        self._shape, self._dtype, self._paired = tuple(length for _, length in window), dtype, paired
        self._swapped, self._pads, self._correlates, self._fill = swapped, pads, correlates, fill
        self._conjugates_first, self._may_use_fft = conjugates_first, method != "direct"
        first, second = (tuple(1 if axis in paired else n for axis, n in enumerate(each)) for each in shapes)
        window = tuple((0, 1) if axis in paired else each for axis, each in enumerate(window))
        image, kernel = (second, first) if swapped else (first, second)
        settings = window, border, fill, dtype, method if is_forced else "auto"
        self._sliding = Sliding(image, kernel, *settings)
        self._other_way = functools.partial(Sliding, kernel, image, *settings)
        batch, lengths = math.prod(self._shape[axis] for axis in paired), [length for _, length in window]
        race = timing.convolution(image, kernel, lengths, batch, dtype.kind == "c", method)
        self._is_close_or_won, self._is_far_behind = race.is_close_or_won, race.is_far_behind

    def run(self, first: Array, second: Array) -> Array:
        if self._correlates:
            second = second[(slice(None, None, -1),) * second.ndim]
            first, second = (first.conj(), second) if self._conjugates_first else (first, second.conj())
        image, kernel = (second, first) if self._swapped else (first, second)
        if type(self._fill) is complex:
            image = image.astype(self._dtype, copy=False)
        if not self._paired:
            return self._convolve(image, kernel)
        result = np.empty(self._shape, self._dtype)
        for position in np.ndindex(*(self._shape[axis] for axis in self._paired)):
            index = [slice(None)] * result.ndim
            for axis, at in zip(self._paired, position, strict=True):
                index[axis] = slice(at, at + 1)
            result[*index] = self._convolve(image[*index], kernel[*index])
        return result

    def _convolve(self, image: Array, kernel: Array) -> Array:
        array, step = self._sliding.operands(image, kernel)
        if self._dtype.kind in "iu":
            return _exact(array, step)
        if self._dtype.kind == "b":
            return step.but(dtype=np.dtype(np.int64)).run(array).astype(bool)
        if nonfinite.surely_finite(kernel):
            return step.run(array)
        if not self._pads and nonfinite.surely_finite(image):
            array, step = self._other_way().operands(kernel, image)
            return step.run(array)
        return nonfinite.correlate(array, step, skips_padding=not self._pads).astype(self._dtype, copy=False)

    def replacing_scipy(self, first: Array, second: Array) -> Plan | None:
        return self if self._is_close_or_won and self._agrees(first, second) else None

    def yields_to_scipy(self, first: Array, second: Array) -> bool:
        return self._is_far_behind and self._agrees(first, second)

    def _agrees(self, first: Array, second: Array) -> bool:
        """Whether the result is SciPy's, within the error bound."""
        if self._dtype.char in "?e":
            return False
        if self._dtype.kind in "fc":
            # SciPy's FFT spreads a NaN over the whole result, and so may its padding of the smaller operand.
            if self._may_use_fft or not self._pads:
                return nonfinite.surely_finite(first) and nonfinite.surely_finite(second)
            return not (cmath.isinf(self._fill) or nonfinite.has_infinity(first) or nonfinite.has_infinity(second))
        image, kernel = (second, first) if self._swapped else (first, second)
        return _bound(image, kernel, self._fill) <= min(np.iinfo(self._dtype).max, EXACT_BELOW - 1)


def _bound(image: Array, kernel: Array, fill: complex) -> float:
    return float(np.abs(kernel, dtype=float).sum()) * max(magnitude(image), abs(fill))


def _exact(array: Array, step: Pass) -> Array:
    """Integers of any size: beyond the engine's exact range, the operands are split into digits."""
    kernel, dtype, fill = np.asarray(step.kernel), step.options.dtype, int(step.options.fill)
    if _bound(array, kernel, fill) < EXACT_BELOW:
        return step.run(array)
    bits = max((EXACT_BELOW.bit_length() - 1 - kernel.size.bit_length()) // 2, 1)
    wide, total = np.dtype(np.int64), 0
    for shift, pixels, border in _digits(array, fill, bits):
        for more, weights, _ in _digits(kernel, 0, bits):
            total = total + (step.but(weights, fill=border, dtype=wide).run(pixels).astype(object) << shift + more)
    return np.array(np.clip(total, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def _digits(values: Array, fill: int, bits: int) -> list[tuple[int, Array, int]]:
    """Each digit's shift, with that digit of `values` and of `fill`. The highest keeps the sign."""
    values = values if values.dtype.itemsize == 8 else values.astype(np.int64)
    *lower, top = range(0, max(magnitude(values), abs(fill), 1).bit_length(), bits)
    mask = (1 << bits) - 1
    return [(by, values >> by & mask, fill >> by & mask) for by in lower] + [(top, values >> top, fill >> top)]
