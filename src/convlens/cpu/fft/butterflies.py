"""Emits an in-place complex FFT whose every point is a vector, so that it transforms many lines at once.

The forward transform leaves its points in digit-reversed order and the backward one takes them so.
Spectra are only ever multiplied by each other, so they are never sorted.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Module, Type, Value
from convlens.cpu.fft import lookahead
from convlens.cpu.planning.fourier import radices
from convlens.cpu.planning.tuning import FFT_CACHED_POINTS
from convlens.plan.problem import Array, DType

# A kind of pass is twice its radix, plus 1 if it has twiddle factors. It is negative if it starts from a product.
_KINDS, _FIVES, _PRODUCTS = (7, 8, 9, 16, 17), (11,), (-9, -17)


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


class Schedule(NamedTuple):
    """The table that `emit`'s functions follow: a count of passes, then each one's kind, span, twiddles and points."""

    table: Array
    twiddles: list[Array]


@functools.lru_cache(64)
def schedule(size: int, dtype: DType, real: bool = False) -> Schedule:
    """The points are a polynomial modulo x^size - 1, and each stage splits the modulus into factors.

    For a `real` line of twice the size it is x^size - i, so that the line's second half is the imaginary part.
    A long transform finishes one part at a time, while that is in the first-level cache.
    """
    passes, twiddles, span, part, turns = [], [], size, size, np.array([0.25 * real])
    for radix in radices(size):
        angles = np.outer(turns / radix, np.arange(1, radix)) * (2 * np.pi)
        twiddles.append(np.stack([np.cos(angles), np.sin(angles)], axis=-1).astype(dtype))
        part, kind = span if part > FFT_CACHED_POINTS else part, 2 * radix + (real or span < size)
        for start in range(0, size, part):
            passes.append((kind, span // radix, jit.address(twiddles[-1][start // span :]), start, start + part))
        span, turns = span // radix, ((turns[:, None] - np.arange(radix)) / radix).ravel()
    passes.sort(key=operator.itemgetter(3))
    return Schedule(np.array([len(passes), *itertools.chain(*passes)], np.int64), twiddles)


class Extras(NamedTuple):
    """What only some tasks need of a transform. Each takes time to compile."""

    fives: bool = False  # sizes may have the factor 5
    looks_ahead: bool = False  # it takes a `queue` to prefetch
    multiplies: bool = False  # going backward, it may start from `pixels` times the conjugate of a `kernel`


def emit(module: Module, vector: Type, backward: bool, extras: Extras) -> Function:
    """Points are `step` bytes apart, their imaginary parts `imag` bytes on.

    Going backward is the forward algorithm transposed, with the real and imaginary parts exchanged.
    """
    multiplies = backward and extras.multiplies
    parameters = "points step imag table" + " queue" * extras.looks_ahead + " pixels kernel" * multiplies
    fn = module.function("backward" if backward else "forward", parameters)
    points, step, imag, table, *_ = fn.args
    cursor = lookahead.Cursor(fn.args.queue) if extras.looks_ahead else None
    factors = [fn.args.pixels - points, fn.args.kernel - points] if multiplies else []
    points, imag = (points + imag, -imag) if backward else (points, imag)
    count = table.load()
    for number in fn.range(0, count):
        row = table + 8 + 40 * (count - 1 - number if backward else number)
        kind, apart, twiddles, start, stop = ((row + 8 * n).load() for n in range(5))
        leap, start, end = apart * step, points + start * step, points + stop * step
        if multiplies:
            kind = (apart.equals(1) & fn.args.kernel.differs(0)).select(-kind, kind)
        for option in fn.cases(kind, [*_KINDS, *_FIVES * extras.fives, *_PRODUCTS * multiplies]):
            radix, twiddled = divmod(abs(option), 2)
            own = fn.variable(twiddles)
            for block in fn.range(start, end, leap * radix, at_least_once=True):
                for first in [block] if option < 0 else fn.range(block, block + leap, step, at_least_once=True):
                    places = [place.opaque() for place in first.opaque().stepping(leap, radix)]
                    points_in = (_point(vector, place, imag, factors if option < 0 else []) for place in places)
                    _butterfly(points_in, places, imag, own.value.opaque() if twiddled else None, backward)
                    if cursor:
                        for _ in range(lookahead.steps(radix)):
                            cursor.step()
                own.value += 2 * (radix - 1) * vector.scalar.size
    if cursor:
        cursor.save()
    return fn


def _point(vector: Type, place: Value, imag: Value, factors: list[Value]) -> Complex:
    """The point at `place`, or the product of those that lie the `factors` past it, with their parts exchanged."""
    if not factors:
        return Complex(place.load(vector), (place + imag).load(vector))
    pixel, weight = (_point(vector, (place + each).opaque(), imag, []) for each in factors)
    return pixel.times(Complex(weight.imag, weight.real))


def _butterfly(
    points: Iterator[Complex], places: list[Value], imag: Value, twiddles: Value | None, backward: bool
) -> None:
    """Each twiddle factor is loaded next to its point's load or store, so that few are in registers at once."""

    def twiddled(value: Complex, n: int) -> Complex:
        if twiddles is None or not n:
            return value
        vector = value.real.type
        parts = (twiddles + (2 * n - 2 + part) * vector.scalar.size for part in (0, 1))
        return value.times(Complex(*(part.broadcast(vector) for part in parts)))

    x = _dft([point if backward else twiddled(point, n) for n, point in enumerate(points)])
    for n in (0, 4, 2, 6, 1, 5, 3, 7) if len(x) == 8 else range(len(x)):  # as they become ready
        value = twiddled(x[n], n) if backward else x[n]
        places[n].store(value.real)
        (places[n] + imag).store(value.imag)
