"""A kernel that is the outer product of one 1-D factor for each axis."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import ArrayLike, DTypeLike, NDArray


class Separable(np.lib.mixins.NDArrayOperatorsMixin):
    """A kernel given as one 1-D factor for each axis. `filter2d` and `filternd` run it as 1-D passes.

    `numpy.asarray` gives the dense kernel, and so do arithmetic, indexing and an array's methods.

    Examples
    --------
    >>> np.asarray(Separable([1, 2, 1], [-1, 0, 1])).tolist()
    [[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]]
    """

    __slots__ = ("dtype", "key", "shape")

    def __init__(self, *factors: ArrayLike) -> None:
        if not factors:
            raise TypeError("Separable takes one 1-D factor for each axis, as in Separable([1, 2, 1], [-1, 0, 1])")
        arrays = [_checked(factor, number) for number, factor in enumerate(factors)]
        self.dtype = np.dtype(complex if any(each.dtype.kind == "c" for each in arrays) else float)
        self.shape = tuple(map(len, arrays))
        # Bytes cannot change, so they serve as a cache key.
        self.key = tuple([each.astype(self.dtype, copy=False).tobytes() for each in arrays])

    @property
    def factors(self) -> tuple[NDArray[Any], ...]:
        """Read-only float64 or complex128 arrays."""
        return tuple([np.frombuffer(each, self.dtype) for each in self.key])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Separable holds only its factors, so its dense form is always a new array")
        return np.asarray(functools.reduce(np.multiply.outer, self.factors, np.ones(())), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Separable) for each in options.get("out", ())):  # `kernel /= 2` gives a new array
            del options["out"]
        return getattr(ufunc, method)(*(np.asarray(x) if isinstance(x, Separable) else x for x in inputs), **options)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._read_only())

    def __getitem__(self, index: Any) -> Any:
        return self._read_only()[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a Separable has no attribute {name!r}")
        return getattr(self._read_only(), name)

    def _read_only(self) -> NDArray[Any]:
        """A change to this copy would be lost without a word."""
        dense = np.asarray(self)
        dense.flags.writeable = False
        return dense

    def __reduce__(self) -> tuple[Any, ...]:
        return Separable, self.factors

    def __repr__(self) -> str:
        return f"Separable({', '.join(np.array2string(each, separator=', ') for each in self.factors)})"


def _checked(factor: ArrayLike, number: int) -> NDArray[Any]:
    array = np.asanyarray(factor)
    if array.dtype.kind not in "biufc" or hasattr(array, "mask"):
        raise TypeError(f"Separable: factor {number} must be plain numbers, not {factor!r}")
    if array.ndim != 1 or not array.size:
        raise ValueError(f"Separable: factor {number} must be a 1-D list of weights, not of shape {array.shape}")
    if array.dtype.char in "gG":  # a long double may overflow when it is stored
        with np.errstate(over="ignore"):
            array = array.astype(complex if array.dtype.kind == "c" else float)
    if not np.isfinite(array).all():
        raise ValueError(f"Separable: factor {number} holds NaN or infinity; every weight must be finite")
    return array
