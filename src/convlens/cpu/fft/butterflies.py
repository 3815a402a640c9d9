"""Emits an in-place complex FFT whose every point is a vector, so that it transforms many lines at once.

The forward transform leaves its points in digit-reversed order and the backward one takes them so.
Spectra are only ever multiplied by each other, so they are never sorted.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import NamedTuple, TypeAlias

import numpy as np

from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.fft import lookahead
from convlens.cpu.planning.fourier import CACHED_POINTS, radices
from convlens.plan.problem import Array, DType

Stage: TypeAlias = tuple[int, bool]  # the radix, and whether it has twiddle factors
_KINDS = ((3, True), (4, False), (4, True), (5, True), (8, False), (8, True))


class Complex(NamedTuple):
    real: Value
    imag: Value

    def plus(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def minus(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def plus_scaled(self, other: Complex, factor: float) -> Complex:
        return Complex(other.real.times_plus(factor, self.real), other.imag.times_plus(factor, self.imag))

    def times(self, other: Complex) -> Complex:
        real = self.real.times_plus(other.real, -(self.imag * other.imag))
        return Complex(real, self.real.times_plus(other.imag, self.imag * other.real))

    @property
    def quarter_turn(self) -> Complex:
        """Times -i."""
        return Complex(self.imag, -self.real)


def _dft(x: list[Complex]) -> list[Complex]:
    if len(x) == 2:
        return [x[0].plus(x[1]), x[0].minus(x[1])]
    if len(x) == 3:
        both, turned, sine = x[1].plus(x[2]), x[1].minus(x[2]).quarter_turn, math.sqrt(0.75)
        middle = x[0].plus_scaled(both, -0.5)
        return [x[0].plus(both), middle.plus_scaled(turned, sine), middle.plus_scaled(turned, -sine)]
    if len(x) == 5:
        return _dft_of_five(x)
    low, high = [], []
    for k, (even, odd) in enumerate(zip(_dft(x[::2]), _dft(x[1::2]), strict=True)):
        eighths = 8 * k // len(x)
        odd = odd.quarter_turn if eighths >= 2 else odd
        if eighths % 2:
            odd = odd.plus(odd.quarter_turn)
            low.append(even.plus_scaled(odd, math.sqrt(0.5)))
            high.append(even.plus_scaled(odd, -math.sqrt(0.5)))
        else:
            low.append(even.plus(odd))
            high.append(even.minus(odd))
    return low + high


def _dft_of_five(x: list[Complex]) -> list[Complex]:
    sums = [x[n].plus(x[5 - n]) for n in (1, 2)]
    turned = [x[n].minus(x[5 - n]).quarter_turn for n in (1, 2)]
    found = {0: x[0].plus(sums[0].plus(sums[1]))}
    for k in (1, 2):
        one, two = (2 * math.pi * k * n / 5 for n in (1, 2))
        even = x[0].plus_scaled(sums[0], math.cos(one)).plus_scaled(sums[1], math.cos(two))
        odd = turned[0].plus_scaled(turned[1], math.sin(two) / math.sin(one))
        found[k], found[5 - k] = even.plus_scaled(odd, math.sin(one)), even.plus_scaled(odd, -math.sin(one))
    return [found[k] for k in range(5)]


def _stages(size: int) -> list[Stage]:
    *inner, last = radices(size)
    return [(radix, True) for radix in inner] + [(last, False)]


class Schedule(NamedTuple):
    """The table that `emit`'s functions follow: a count of passes, then each one's kind, span, twiddles and points."""

    table: Array
    twiddles: list[Array]


@functools.lru_cache(64)
def schedule(size: int, dtype: DType) -> Schedule:
    """A long transform finishes one part at a time, while that is in the first-level cache."""
    passes, twiddles, span, part = [], [], size, size
    for radix, twiddled in _stages(size):
        angles = np.outer(np.arange(span // radix), np.arange(1, radix)) * (-2 * np.pi / span)
        twiddles.append(np.stack([np.cos(angles), np.sin(angles)], axis=-1).astype(dtype))
        part = span if part > CACHED_POINTS else part
        stage = 2 * radix + twiddled, span // radix, jit.address(twiddles[-1])
        passes += [(*stage, start, start + part) for start in range(0, size, part)]
        span //= radix
    passes.sort(key=operator.itemgetter(3))
    return Schedule(np.array([len(passes), *itertools.chain(*passes)], np.int64), twiddles)


def emit(module: Module, vector: Type, backward: bool, looks_ahead: bool) -> Function:
    """Points are `step` bytes apart, their imaginary parts `imag` bytes on.

    Going backward is the forward algorithm transposed, with the real and imaginary parts exchanged.
    """
    fn = module.function("backward" if backward else "forward", "points step imag table" + " queue" * looks_ahead)
    points, step, imag, table, *queue = fn.args
    cursor = lookahead.Cursor(*queue) if looks_ahead else None
    points, imag = (points + imag, -imag) if backward else (points, imag)
    count, itemsize = table.load(), vector.scalar.size
    for number in fn.range(0, count):
        row = table + 8 + 40 * (count - 1 - number if backward else number)
        kind, apart, twiddles, start, stop = ((row + 8 * n).load() for n in range(5))
        leap, start, end = apart * step, points + start * step, points + stop * step
        for radix, twiddled in _KINDS:
            with fn.when(kind.equals(2 * radix + twiddled)):
                for k in fn.range(0, apart, at_least_once=True):
                    own = twiddles + k * (2 * (radix - 1) * itemsize)
                    for first in fn.range(start + k * step, end, leap * radix, at_least_once=True):
                        places = list(map(opaque, opaque(first).stepping(leap, radix)))
                        _butterfly(vector, places, imag, own if twiddled else None, backward)
                        if cursor:
                            cursor.step()
    if cursor:
        cursor.save()
    return fn


def opaque(address: Value) -> Value:
    """LLVM would give each such address a counter of its own, and run out of registers."""
    return address.fn.emit(address.type, f'call i64 asm "", "=r,0"({address})')


def _butterfly(vector: Type, places: list[Value], imag: Value, twiddles: Value | None, backward: bool) -> None:
    """Each twiddle factor is loaded next to its point's load or store, so that few are in registers at once."""

    def twiddled(value: Complex, n: int) -> Complex:
        if twiddles is None or not n:
            return value
        parts = (twiddles + (2 * n - 2 + part) * vector.scalar.size for part in (0, 1))
        return value.times(Complex(*(part.broadcast(vector) for part in parts)))

    points = (Complex(place.load(vector), (place + imag).load(vector)) for place in places)
    x = _dft([twiddled(point, n) if backward else point for n, point in enumerate(points)])
    for n in (0, 4, 2, 6, 1, 5, 3, 7) if len(x) == 8 else range(len(x)):  # as they become ready
        value = x[n] if backward else twiddled(x[n], n)
        places[n].store(value.real)
        (places[n] + imag).store(value.imag)
