"""Random changes that keep a picture's class, so that training sees more than was collected."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from convlens.images.resampling import warped
from convlens.plan.problem import Array


@dataclass(frozen=True)
class Distortion:
    """The most of each change, either way."""

    shift: float  # of a side
    scale: float  # these two are logarithms
    squeeze: float
    shear: float
    turn: float  # radians
    mirror: bool = False
    light: float = 0.0  # for samples of variance 1: a change of contrast, and a slope of light across them
    hidden: float = 0.0  # the sides of a blanked patch, as a share of the frame's

    def of(self, frames: Array, rng: np.random.Generator) -> Array:
        count, height, width = frames.shape
        most = [self.shift * width, self.shift * height, self.scale, self.squeeze, self.shear, self.turn]
        # The mean of two draws keeps most pictures near their own form.
        right, down, scale, squeeze, shear, turn = (rng.triangular(-1, 0, 1, (count, len(most))) * most).T
        across = np.exp(scale + squeeze) * (rng.choice([-1, 1], count) if self.mirror else 1)
        along, cos, sin = np.exp(scale - squeeze), np.cos(turn), np.sin(turn)
        a, b, d, e = across * cos, along * (shear * cos - sin), across * sin, along * (shear * sin + cos)
        c = width / 2 + right - (a * width + b * height) / 2
        f = height / 2 + down - (d * width + e * height) / 2
        mappings = np.stack([a, b, c, d, e, f], axis=1).tolist()
        result: Array = np.stack([warped(*each) for each in zip(frames, mappings, strict=True)])
        y, x = np.linspace(-1, 1, height, dtype=np.float32)[:, None], np.linspace(-1, 1, width, dtype=np.float32)
        if self.light:
            contrast, across, along = (self.light * rng.triangular(-1, 0, 1, (3, count, 1, 1))).astype(np.float32)
            result = result * np.exp(contrast / 2) + (2 * across * x + along * y)
        if self.hidden:
            (row, column), (tall, wide) = rng.uniform(-1, 1, (2, count, 1, 1)), rng.random((2, count, 1, 1))
            result *= (np.abs(y - row) > self.hidden * tall) | (np.abs(x - column) > self.hidden * wide)
        return result
