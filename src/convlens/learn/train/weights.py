"""A network's trainable tensors as views of one vector, so that `autograd` and the optimiser handle one array."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from autograd.extend import SparseObject, defvjp, primitive, vspace

from convlens.plan.problem import Array


def _view(vector: Array, cells: slice, shape: tuple[int, ...]) -> Array:
    return vector[cells].reshape(shape)


def _view_gradient(vector: Array, cells: slice, grad: Array) -> Any:
    def add_to(total: Array) -> Array:
        total[cells] += grad.ravel()
        return total

    return SparseObject(vspace(vector), add_to)


_part = primitive(_view)
defvjp(_part, lambda _, vector, cells, shape: lambda grad: _view_gradient(vector, cells, grad))


class Weights:
    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self.vector = np.concatenate([each.ravel() for each in tensors.values()])
        ends = itertools.pairwise(itertools.accumulate((each.size for each in tensors.values()), initial=0))
        self._places = {name: (slice(*end), tensors[name].shape) for name, end in zip(tensors, ends, strict=True)}

    def named(self, vector: Any) -> dict[str, Any]:
        """The tensors in `vector`, which may be traced, or be another vector of the same length."""
        return {name: _part(vector, *place) for name, place in self._places.items()}
