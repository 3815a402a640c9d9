"""Validates an array of weights, and puts its axes in the library's order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convlens.errors import Argument, InputError
from convlens.kernels.limits import MAX_MAGNITUDE, check_size
from convlens.plan.separable import Separable
from convlens.unicode import plain_signs

DEFAULT_ORDER = "FCHW"  # filters, channels, rows, columns: PyTorch and ONNX


def as_weights(values: ArrayLike, *, over_channels: bool = False) -> NDArray[np.float64]:
    """A float64 copy of `values` as (kh, kw) or (F, kh, kw), or `over_channels` with 4 axes. 1-D is one row."""
    if hasattr(values, "mask") and np.ma.is_masked(values):  # numpy.ma is slow to import
        raise ValueError("some weights are masked; give them a value, as with .filled(0)")
    if getattr(values, "requires_grad", False):  # a PyTorch layer's weights, which NumPy may not read as they are
        values = values.detach()  # type: ignore[union-attr]
    if isinstance(values, Separable):
        check_real_2d("this Separable", values.ndim, values.dtype)
        check_size("the kernel", *values.shape)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError("the weights are not a rectangular array; give every row the same length") from None
    if array.dtype.kind not in "biuf":
        hint = "; in Python, convlens.filternd takes a complex array" if array.dtype.kind == "c" else ""
        raise ValueError(f"weights must be real numbers, not {array.dtype}{hint}")
    if array.ndim > (4 if over_channels else 3) or array.size == 0:
        raise ValueError(f"weights must be (kh, kw) or (F, kh, kw) and not empty, but are {array.shape}")
    check_size("the kernel", *array.shape)
    weights = np.array(array, dtype=np.float64, order="C", ndmin=2)
    largest = max(weights.max(), -weights.min())  # NaN if any weight is
    if not math.isfinite(largest):
        where = tuple(np.argwhere(~np.isfinite(weights))[0].tolist())
        raise ValueError(f"weights must be finite, but the one at {where} is {weights[where]}")
    if largest > MAX_MAGNITUDE:
        raise ValueError(f"a weight of size {largest:g} is over the limit of {MAX_MAGNITUDE:g}; scale them down")
    return weights


def check_real_2d(name: str, axes: int, dtype: np.dtype[Any]) -> None:
    """Three axes would pass for a bank from here on."""
    if axes == 3 and dtype.kind != "c":
        raise InputError(
            f"{name} is 3-D, and only real 2-D kernels work here; ",
            Argument("filter_file"),
            " runs it on a stack, and so does convlens.filternd in Python",
        )
    if axes != 2 or dtype.kind == "c":
        kind = f"{axes}-D" if axes != 2 else "complex"
        raise ValueError(f"{name} is {kind}, and only real 2-D kernels work here; in Python, convlens.filternd runs it")


def stored_axes(order: str | None) -> tuple[int, ...]:
    """Where the filters, rows, columns and channels are stored."""
    letters = plain_signs(DEFAULT_ORDER if order is None else str(order)).upper().replace("O", "F").replace("I", "C")
    if sorted(letters) != sorted(DEFAULT_ORDER):
        raise InputError(
            Argument("order"), f" must be FCHW (PyTorch, ONNX), HWCF (Keras) or another of these, not {order!r}"
        )
    return tuple(map(letters.index, "FHWC"))


def in_order(values: ArrayLike, order: str) -> NDArray[np.float64]:
    """Weights stored in `order`, as (F, kh, kw, C), or (F, kh, kw) over one channel. Three axes lack the C."""
    axes, weights = stored_axes(order), as_weights(values, over_channels=True)
    if weights.ndim == 2:
        return weights
    weights = (weights if weights.ndim == 4 else np.expand_dims(weights, axes[3])).transpose(axes)
    return np.ascontiguousarray(weights[..., 0] if weights.shape[3] == 1 else weights)
