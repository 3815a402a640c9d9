"""Emits the last step of every loop: a sum gets its bias, and is stored in the result's type."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from convlens.cpu.compiler import convert
from convlens.cpu.compiler.ir import Operand, Value
from convlens.plan.problem import DType


def store(
    sums: Sequence[Value],
    places: Sequence[Value],
    biases: Sequence[Value] | None = None,
    dtype: DType | None = None,
    scale: Operand | None = None,
    signed: bool = False,
) -> None:
    """Store `sum * scale + bias`. Without a `dtype` it stays in the computing type.

    The bias comes last, since each term that was added to a large one would round at its size. Integer
    sums, which may be `signed`, take shifts in place of the biases.
    """
    if dtype is not None and not sums[0].type.floating:
        return _store_whole(sums, places, biases or (), signed, dtype)
    if scale is not None:
        sums = [total.times_plus(scale, biases[n] if biases else 0) for n, total in enumerate(sums)]
    elif biases:
        sums = [total + bias for total, bias in zip(sums, biases, strict=True)]
    dtype = np.dtype(f"f{sums[0].type.scalar.size}") if dtype is None else dtype
    convert.report_nan(list(sums), dtype)
    for total, place in zip(sums, places, strict=True):
        place.store(convert.encode(total, dtype))


def rounded(total: Value, shift: Value, signed: bool) -> Value:
    """An integer over 2 to the power of `shift`, rounded half to even. It must have room for that half."""
    unit = total.fn.value(1, total.type) << shift
    total += (total & unit).differs(0).select(unit >> 1, (unit - 1) >> 1)
    return total.floor_shift(shift) if signed else total >> shift


def _store_whole(
    sums: Sequence[Value], places: Sequence[Value], shifts: Sequence[Value], signed: bool, dtype: DType
) -> None:
    """With `shifts`, the sums are rounded and clamped."""
    stored, limits = convert.stored_type(dtype, sums[0].type.lanes), np.iinfo(dtype)
    own = np.iinfo(f"{'i' if signed else 'u'}{sums[0].type.scalar.size}")
    for n, (total, place) in enumerate(zip(sums, places, strict=True)):
        if shifts:
            total = rounded(total, shifts[n], signed)
            total = total.intrinsic("smax", limits.min) if limits.min > own.min else total
            total = total.intrinsic("smin" if signed else "umin", limits.max) if limits.max < own.max else total
        place.store(total.cast("trunc", stored))
