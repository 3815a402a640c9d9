"""Weights together with what to call them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class NamedKernel:
    """A kernel (kh, kw) or a bank (F, kh, kw), with a name for each of a bank's `members`."""

    name: str
    weights: NDArray[np.float64]
    members: tuple[str, ...] = ()

    @property
    def bank(self) -> NDArray[np.float64]:
        """The weights as (F, kh, kw), a single kernel being a bank of one."""
        return self.weights.reshape(-1, *self.weights.shape[-2:])

    @property
    def labels(self) -> tuple[str, ...]:
        """A title for each kernel of `bank`, such as "sobel x"."""
        if self.weights.ndim == 2:
            return (self.name,)
        return tuple(f"{self.name} {member}" for member in self.members or range(len(self.weights)))

    @property
    def is_gradient_pair(self) -> bool:
        """Whether this is one derivative in two directions a quarter turn apart, so it has a magnitude."""
        if len(self.bank) != 2 or self.bank.shape[1] != self.bank.shape[2] or not self.bank.any():
            return False
        first, second = self.bank / np.abs(self.bank).max()
        turned = np.rot90(first)
        is_odd = np.allclose(first, -first[::-1, ::-1])
        return bool(is_odd and (np.allclose(second, turned) or np.allclose(second, -turned)))
