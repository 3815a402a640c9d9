"""Weights together with what to call them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.weights import as_weights, check_real_2d
from convlens.plan.separable import Separable


@dataclass(frozen=True, eq=False)
class SingleKernel:
    """One kernel of any number of axes, which is never a bank. A `Separable` is kept as it is."""

    name: str
    weights: NDArray[Any] | Separable
    is_picture: bool = False
    is_bare: bool = False  # an array that may as well have been meant as a bank
    late_axes: tuple[int, ...] = ()  # the even ones, counted from -1, along which its centre is cell n // 2

    def named(self) -> NamedKernel:
        """In its dense form, if it is real and 2-D."""
        check_real_2d(self.name, self.weights.ndim, self.weights.dtype)
        weights = as_weights(self.weights) if isinstance(self.weights, Separable) else self.weights
        return NamedKernel(self.name, weights, late_axes=self.late_axes)


@dataclass(frozen=True, eq=False, repr=False)
class NamedKernel:
    """A kernel (kh, kw), a bank (F, kh, kw) or a bank over channels (F, kh, kw, C), with its `members`' names."""

    name: str
    weights: NDArray[np.float64]
    members: tuple[str, ...] = ()
    is_bare: bool = False  # nothing says that three axes are a bank, and not z, y and x
    late_axes: tuple[int, ...] = ()  # as in `SingleKernel`

    def named(self) -> NamedKernel:
        return self

    def __repr__(self) -> str:
        return f"<NamedKernel {self.name!r}: weights of shape {self.weights.shape}>"

    @property
    def bank(self) -> NDArray[np.float64]:
        """The weights as (F, kh, kw) or (F, kh, kw, C), a single kernel being a bank of one."""
        return self.weights[np.newaxis] if self.weights.ndim == 2 else self.weights

    @property
    def size(self) -> tuple[int, int]:
        """Each kernel's rows and columns."""
        return self.bank.shape[1], self.bank.shape[2]

    @property
    def channels(self) -> int:
        """How many channels each kernel reads and sums: 1 for grey, 3 for red, green and blue."""
        return self.weights.shape[3] if self.weights.ndim == 4 else 1

    @property
    def labels(self) -> tuple[str, ...]:
        """A title for each kernel of `bank`, such as "sobel x"."""
        if self.weights.ndim == 2:
            return (self.name,)
        return tuple(f"{self.name} {member}" for member in self.members or range(len(self.weights)))

    def picked(self, places: Sequence[int]) -> NamedKernel:
        """The bank of the kernels at those places, which keep their labels."""
        if self.weights.ndim == 2:
            return self
        members = tuple(self.members[place] if self.members else str(place) for place in places)
        return NamedKernel(self.name, self.weights[list(places)], members)

    def by_channel(self) -> NamedKernel:
        """A one-channel bank, with a kernel for each channel of each of these."""
        if self.channels == 1:
            return self
        names = ("red", "green", "blue") if self.channels == 3 else [f"channel {n}" for n in range(self.channels)]
        members = tuple(f"{member} {name}" for member in self.members or range(len(self.bank)) for name in names)
        return NamedKernel(self.name, np.moveaxis(self.weights, 3, 1).reshape(-1, *self.size), members)

    @property
    def is_gradient_pair(self) -> bool:
        """Whether this is one derivative in two directions a quarter turn apart, so it has a magnitude."""
        if self.bank.shape != (2, self.size[0], self.size[0]) or not self.bank.any():
            return False
        first, second = self.bank / np.abs(self.bank).max()
        turned = np.rot90(first)
        is_odd = np.allclose(first, -first[::-1, ::-1])
        return bool(is_odd and (np.allclose(second, turned) or np.allclose(second, -turned)))
