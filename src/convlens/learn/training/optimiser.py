"""AdamW, with a linear warm-up and a cosine decay of the learning rate."""

from __future__ import annotations

import math

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.nn import formulas
from convlens.cpu.nn.pointwise import Formula, Pointwise
from convlens.learn.training.weights import Weights

BETAS, EPSILON = (0.9, 0.99), 1e-8
WARMUP_SHARE = 0.05


def rate_share(step: int, steps: int) -> float:
    """The learning rate as a share of its peak, at a step counted from 1."""
    return min(1.0, step / (WARMUP_SHARE * steps)) * (1 + math.cos(math.pi * (step - 1) / steps)) / 2


class AdamW:
    """Changes `weights` in place. Biases, and the scales of subsampling and normalisation, do not decay."""

    def __init__(self, weights: Weights, rate: float, decay: float, steps: int) -> None:
        state = [weights.vector, np.zeros_like(weights.vector), np.zeros_like(weights.vector)]
        decays = np.zeros_like(weights.vector)
        for name, part in weights.named(decays).items():
            part[...] = decay if part.ndim > 1 and name.endswith(".weight") else 0
        self._arrays = [*state, weights.gradient, decays, *state]
        self._loop = Pointwise(Formula(formulas.adam, 5, 3, 5), weights.vector.size, 1, dispatch.host())
        self._rate, self._steps, self._step = rate, steps, 0

    def step(self) -> None:
        self._step += 1
        rate = self._rate * rate_share(self._step, self._steps)
        mean_bias, root_bias = 1 - BETAS[0] ** self._step, math.sqrt(1 - BETAS[1] ** self._step)
        constants = (rate, rate * root_bias / mean_bias, EPSILON * root_bias, 1 - BETAS[0], 1 - BETAS[1])
        self._loop(self._arrays, *constants)
