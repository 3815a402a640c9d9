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
) -> None:
    """Store `sum * scale + bias`. Without a `dtype` it stays in the computing type.

    The bias comes last, since each term that was added to a large one would round at its size.
    """
    if scale is not None:
        sums = [total.times_plus(scale, biases[n] if biases else 0) for n, total in enumerate(sums)]
    elif biases:
        sums = [total + bias for total, bias in zip(sums, biases, strict=True)]
    dtype = np.dtype(f"f{sums[0].type.scalar.size}") if dtype is None else dtype
    convert.report_nan(list(sums), dtype)
    for total, place in zip(sums, places, strict=True):
        place.store(convert.encode(total, dtype))


def store_whole(
    sums: Sequence[Value], places: Sequence[Value], shifts: Sequence[Value], signed: bool, dtype: DType
) -> None:
    """Store integer sums over 2 to the power of their `shifts`, rounded half to even and clamped.

    A sum must have room for the half that rounds it. Without `shifts`, the sums are stored as they are.
    """
    stored, limits = convert.stored_type(dtype, sums[0].type.lanes), np.iinfo(dtype)
    for n, (total, place) in enumerate(zip(sums, places, strict=True)):
        if shifts:
            unit = total.fn.value(1, total.type) << shifts[n]
            total += (total & unit).differs(0).select(unit >> 1, (unit - 1) >> 1)
            total = total.floor_shift(shifts[n]) if signed else total >> shifts[n]
            if signed and limits.bits + (dtype.kind == "i") <= total.type.bits:
                total = total.intrinsic("smax", limits.min)
            if limits.max < (1 << total.type.bits - signed) - 1:
                total = total.intrinsic("smin" if signed else "umin", limits.max)
        place.store(total.cast("trunc", stored))
