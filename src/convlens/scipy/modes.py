"""The shapes, types and options of each `signal` function as a plan, refused with SciPy's kinds of exception."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.ops.shapes import Shape
from convlens.plan.problem import DType
from convlens.scipy.adapters import NeedsScipy, Plan
from convlens.scipy.convolutions import Convolution, Product, Window, Zeros

MODES, METHODS = ("full", "same", "valid"), ("auto", "direct", "fft")
BORDERS = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}
_kept = functools.lru_cache(256, typed=True)


def checked(value: Any, name: str, choices: Any) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is not known; choose one of {', '.join(map(repr, choices))}")
    return value


def common_type(*types: DType) -> DType:
    for each in types:
        if each.kind not in "biufc" or each.char in "gG":
            raise NeedsScipy(f"only SciPy can convolve an array of type {each}; install it, or convert to float64")
    return np.result_type(*types).newbyteorder("=")


def _check_axes_agree(first: Shape, second: Shape) -> None:
    if len(first) != len(second):
        raise ValueError(f"in1 and in2 need the same number of axes, but their shapes are {first} and {second}")


def _first_is_smaller(first: Shape, second: Shape, axes: Sequence[int]) -> bool:
    """In "valid" mode."""
    differences = [first[axis] - second[axis] for axis in axes]
    if min(differences) < 0 < max(differences):
        raise ValueError(
            f'mode="valid" needs one array to fit inside the other, but their shapes are {first} and {second}'
        )
    return min(differences) < 0


def _window(first: Shape, second: Shape, mode: str, axes: Sequence[int]) -> Window:
    """The part of the full result that `mode` keeps. The other axes are broadcast."""
    window = []
    for axis, (n, k) in enumerate(zip(first, second, strict=True)):
        full = n + k - 1 if axis in axes else max(n, k)
        length = {"full": full, "same": n, "valid": abs(n - k) + 1 if axis in axes else full}[mode]
        window.append(((full - length) // 2, length))
    return tuple(window)


@_kept
def any_method(first: Shape, second: Shape, one: DType, other: DType, mode: str, method: str, correlates: bool) -> Plan:
    _check_axes_agree(first, second)
    axes = range(len(first))
    if not axes:
        return Product((), correlates)
    dtype, mode, method = common_type(one, other), checked(mode, "mode", MODES), checked(method, "method", METHODS)
    if len(first) > 1 and ((dtype.kind == "b" and method != "fft") or (dtype.char == "e" and method == "direct")):
        raise ValueError(f"direct summation over several axes does not take {dtype}; convert to float32")
    swapped = math.prod(first) < math.prod(second)
    if mode == "valid":
        swapped = _first_is_smaller(first, second, axes)
    if 0 in first and mode == "same":
        return Zeros(first, dtype)
    if 0 in first or 0 in second:
        raise ValueError(f"in1 and in2 must not be empty, but their shapes are {first} and {second}")
    return Convolution(
        (first, second),
        _window(first, second, mode, axes),
        dtype,
        swapped=swapped,
        pads=len(first) > 1 and method != "fft" and not (swapped and mode == "same"),
        correlates=correlates,
        method=method,
        is_forced=method == "direct",
    )


def frozen_axes(axes: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, axes if np.iterable(axes) else [axes]))
    except TypeError:
        raise ValueError(f"axes must be None, a whole number or several, not {axes!r}") from None


def _chosen(axes: tuple[int, ...], ndim: int) -> list[int]:
    chosen = [axis % ndim for axis in axes if -ndim <= axis < ndim]
    if not axes or len(set(chosen)) < len(axes):
        raise ValueError(f"axes={axes} must name one or more of the {ndim} axes, and none twice")
    return chosen


@_kept
def by_fft(first: Shape, second: Shape, one: DType, other: DType, mode: str, axes: tuple[int, ...] | None) -> Plan:
    _check_axes_agree(first, second)
    if not first:
        return Product(())
    if 0 in first or 0 in second:
        return Zeros((0,), np.dtype(float))
    both_long = [axis for axis in range(len(first)) if first[axis] > 1 and second[axis] > 1]
    chosen = both_long if axes is None else _chosen(axes, len(first))
    sliding, paired = [axis for axis in both_long if axis in chosen], [axis for axis in both_long if axis not in chosen]
    if any(first[axis] != second[axis] for axis in paired):
        raise ValueError(f"outside axes={axes}, the shapes {first} and {second} must broadcast")
    window = _window(first, second, checked(mode, "mode", MODES), sliding)
    if not sliding:
        return Product(window)
    if mode == "valid":
        _first_is_smaller(first, second, sliding)
    dtype = common_type(
        np.dtype(np.float32), *(np.dtype(float) if each.kind in "biu" else each for each in (one, other))
    )
    swapped = math.prod(first) < math.prod(second)
    return Convolution((first, second), window, dtype, swapped=swapped, pads=False, paired=tuple(paired), method="fft")


def frozen_fill(value: Any) -> Any:
    return value if type(value) in (int, float) else tuple(np.ravel(value).tolist())


def _fill(value: Any, dtype: DType) -> Any:
    """`fillvalue` as a Python number that the result's type holds."""
    try:
        fill = np.array(value, dtype).item()
    except (OverflowError, TypeError, ValueError):
        raise ValueError(f"fillvalue must be one number that {dtype} can hold, not {value!r}") from None
    return fill if fill.imag else fill.real


@_kept
def planar(
    first: Shape, second: Shape, one: DType, other: DType, mode: str, boundary: str, fill: Any, correlates: bool
) -> Plan:
    if not len(first) == len(second) == 2:
        raise ValueError(f"in1 and in2 must both have two axes, but their shapes are {first} and {second}")
    dtype, border = common_type(one, other), BORDERS[checked(boundary, "boundary", BORDERS)]
    swapped = checked(mode, "mode", MODES) == "valid" and _first_is_smaller(first, second, (0, 1))
    fill = _fill(fill, dtype) if border == "constant" else 0
    if dtype.char in "?e":
        raise ValueError(f"the 2-D calls do not take {dtype}; convert to float32")
    window = _window(first, second, mode, (0, 1))
    if 0 in first or 0 in second:
        return Zeros(tuple(length for _, length in window), dtype)
    if correlates and mode == "same":  # an even kernel's centre is one further on than in `correlate`
        window = tuple((taps // 2, size) for size, taps in zip(first, second, strict=True))
    return Convolution(
        (first, second),
        window,
        dtype,
        swapped=swapped,
        pads=True,
        correlates=correlates,
        conjugates_first=swapped,  # SciPy conjugates whichever array slides
        border=border,
        fill=fill,
        method="direct",
    )
