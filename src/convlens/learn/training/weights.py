"""A network's learned tensors as views of one vector, so that the optimiser handles one array."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np

from convlens.plan.problem import Array


class Weights:
    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self.vector = np.concatenate([each.ravel() for each in tensors.values()])
        self.gradient = np.zeros_like(self.vector)
        ends = itertools.pairwise(itertools.accumulate((each.size for each in tensors.values()), initial=0))
        self._places = {name: (slice(*end), tensors[name].shape) for name, end in zip(tensors, ends, strict=True)}

    def named(self, vector: Array) -> dict[str, Array]:
        """The tensors in `vector`, which may be any of the same length."""
        return {name: vector[cells].reshape(shape) for name, (cells, shape) in self._places.items()}
