"""Emits the conversions between an array's stored type and the computing type."""

from __future__ import annotations

import functools
import operator

import numpy as np

from convlens.cpu.compiler.ir import Type, Value
from convlens.plan.problem import DType


def stored_type(dtype: DType, lanes: int) -> Type:
    """Stored values travel as integers of their size, whatever they mean."""
    return Type(False, 8 * dtype.itemsize, lanes)


def decode(bits: Value, dtype: DType, compute: Type) -> Value:
    result = compute.times(bits.type.lanes)
    if not compute.floating:
        return bits.cast("zext", result)
    if not dtype.isnative:
        bits = bits.intrinsic("bswap")
    if dtype.kind == "f":
        number = _from_half(bits) if dtype.itemsize == 2 else bits.cast("bitcast", bits.type.floats())
        return number.cast("fpext", result)
    if dtype.kind == "b":
        bits = bits.intrinsic("umin", 1)
    if dtype.itemsize < 4:  # every CPU converts signed 32-bit lanes in one instruction
        return bits.cast("sext" if dtype.kind == "i" else "zext", result.integers(32)).cast("sitofp", result)
    return bits.cast("sitofp" if dtype.kind == "i" else "uitofp", result)


def interpret(number: Value, reads: str) -> Value:
    """The pixel as `Problem.reads` wants it."""
    if reads == "pixels":
        return number
    return number.equals(number).select(number if reads == "known" else number.fn.value(1, number.type), 0)


def report_nan(numbers: list[Value], dtype: DType) -> None:
    """Make the function's result nonzero if any of `numbers` is NaN and `dtype` cannot hold that."""
    if dtype.kind != "f":
        pairs = zip(numbers[::2], [*numbers[1::2], numbers[-1]], strict=False)
        missing = functools.reduce(operator.or_, [one.either_nan(other) for one, other in pairs])
        missing.fn.result.value |= missing.lane_bits()


def report_negative(numbers: Value) -> None:
    """Make the function's result nonzero if any lane is below zero."""
    numbers.fn.result.value |= (numbers < 0).lane_bits()


def encode(number: Value, dtype: DType) -> Value:
    """Integers round half to even and clamp."""
    stored = stored_type(dtype, number.type.lanes)
    if dtype.kind != "f":
        bits = _to_integer(number, dtype, stored)
    elif dtype.itemsize == 2:
        bits = _to_half(number)
    else:
        bits = number.cast("fptrunc", stored.floats()).cast("bitcast", stored)
    return bits if dtype.isnative else bits.intrinsic("bswap")


def _fraction_bits(type: Type) -> int:
    return 23 if type.bits == 32 else 52


def _to_integer(number: Value, dtype: DType, stored: Type) -> Value:
    if dtype.itemsize == 8:
        saturate = f"llvm.fpto{'si' if dtype.kind == 'i' else 'ui'}.sat.{stored.suffix}.{number.type.suffix}"
        return number.fn.declared(saturate, stored, number.intrinsic("rint"))
    limits, words = np.iinfo(dtype), number.type.integers(32)
    if number.type.bits == 32 and number.type.lanes:
        # Clamped as integers, they are narrowed by instructions that saturate.
        whole = number.fn.declared(f"llvm.lrint.{words.suffix}.{number.type.suffix}", words, number.min(limits.max))
        return whole.intrinsic("smax", limits.min).intrinsic("smin", limits.max).cast("trunc", stored)
    clamped = number.max(limits.min).min(limits.max)
    # At this size a float has no fraction, so the sum is rounded and its low bits are the integer.
    shifted = clamped + 1.5 * 2.0 ** _fraction_bits(number.type)
    return shifted.cast("bitcast", number.type.integers()).cast("trunc", stored)


# Half floats are converted by hand, because LLVM calls a C library for them on some CPUs.


def _from_half(bits: Value) -> Value:
    word = bits.cast("zext", bits.type.integers(32))
    single = word.type.floats()
    moved = (word & 0x7FFF) << 13
    finite = (moved.cast("bitcast", single) * 2.0**112).cast("bitcast", word.type)
    magnitude = ((word & 0x7FFF) >= 0x7C00).select(moved | 0x7F800000, finite)
    return (magnitude | ((word & 0x8000) << 16)).cast("bitcast", single)


def _to_half(number: Value) -> Value:
    type, fraction = number.type, _fraction_bits(number.type)
    words, halves = type.integers(), type.integers(16)
    magnitude = number.intrinsic("fabs").min(65536.0)
    power = (magnitude.max(2.0**-14).cast("bitcast", words) & -(1 << fraction)).cast("bitcast", type)
    carrier = power * 2.0 ** (fraction - 10)
    rounded = ((magnitude + carrier) - carrier).cast("fptrunc", type.floats(32)) * 2.0**-112
    bits = (rounded.cast("bitcast", type.integers(32)) >> 13).cast("trunc", halves)
    sign = (number.cast("bitcast", words) >> (type.bits - 16)).cast("trunc", halves) & -0x8000
    return number.equals(number).select(bits | sign, 0x7E00)
