"""Checks the parameters of a kernel of the catalogue. Each error names the design and the parameter."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from convlens.kernels.limits import MAX_WEIGHTS, check_size

# The types of a parameter that has a value for each axis.
SEQUENCES = (tuple, list, range, np.ndarray)
_LARGEST = 1e100  # keeps the arithmetic on parameters finite
_MOST_AXES = 64  # NumPy's limit


def number(design: str, name: str, value: object, *, least: float = -_LARGEST, most: float = _LARGEST) -> float:
    if not isinstance(value, (float, int, Real)):  # the abstract class alone is slow to test
        raise TypeError(f"{design}: {name} must be a number, not {value!r}")
    checked = float(value)
    if least <= checked <= most:
        return checked
    if math.isnan(checked):
        raise ValueError(f"{design}: {name} must be a number, not NaN")
    bound = f"at least {least:g}" if checked < least else f"at most {most:g}"
    raise ValueError(f"{design}: {name} must be {bound}, not {checked:g}")


def count(design: str, name: str, value: Any, *, least: int = 1, most: float = _LARGEST) -> int:
    if not number(design, name, value, least=least, most=most).is_integer():
        raise ValueError(f"{design}: {name} must be a whole number, not {value:g}")
    return int(value)


def side(design: str, size: int) -> int:
    """The size of a square kernel."""
    if type(size) is int and size >= 1 and size * size <= MAX_WEIGHTS:
        return size
    size = count(design, "size", size)
    check_shape(design, "size", size, size, size)
    return size


def check_shape(design: str, name: str, value: float, *shape: int) -> None:
    if math.prod(shape) > MAX_WEIGHTS:  # formatting the subject takes longer than this test
        check_size(f"{design} with {name}={value:g}", *shape)


def by_axis(design: str, **given: Any) -> list[tuple[Any, ...]]:
    """The values of each axis. A single value serves every axis, and single values alone give two axes."""
    given = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in given.items()}
    lengths = {name: len(value) for name, value in given.items() if isinstance(value, SEQUENCES)}
    axes = max(lengths.values(), default=2)
    if len(set(lengths.values())) > 1:
        found = " and ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"{design}: a parameter is one value, or one for each axis, but {found}")
    if not 1 <= axes <= _MOST_AXES:
        raise ValueError(f"{design}: {next(iter(lengths))} must have 1 to {_MOST_AXES} values, not {axes}")
    return list(zip(*(value if name in lengths else [value] * axes for name, value in given.items()), strict=True))
