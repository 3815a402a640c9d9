"""Random changes that keep a picture's class, so that training sees more than was collected."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from convlens.images.resampling import warped
from convlens.problem import Array


@dataclass(frozen=True)
class Distortion:
    """The most of each change, either way."""

    shift: float  # of a side
    scale: float  # these three are logarithms
    squeeze: float
    contrast: float = 0.0
    shear: float = 0.0
    turn: float = 0.0  # radians
    mirror: bool = False

    def of(self, frames: Array, rng: np.random.Generator) -> Array:
        count, height, width = frames.shape
        most = [self.shift * width, self.shift * height, self.scale, self.squeeze, self.shear, self.turn, self.contrast]
        # The mean of two draws keeps most pictures near their own form.
        right, down, scale, squeeze, shear, turn, contrast = (rng.triangular(-1, 0, 1, (count, len(most))) * most).T
        across = np.exp(scale + squeeze) * (rng.choice([-1, 1], count) if self.mirror else 1)
        along, cos, sin = np.exp(scale - squeeze), np.cos(turn), np.sin(turn)
        a, b, d, e = across * cos, along * (shear * cos - sin), across * sin, along * (shear * sin + cos)
        c = width / 2 + right - (a * width + b * height) / 2
        f = height / 2 + down - (d * width + e * height) / 2
        mappings = np.stack([a, b, c, d, e, f], axis=1).tolist()
        result: Array = np.stack([warped(*each) for each in zip(frames, mappings, strict=True)])
        return result * np.exp(contrast, dtype=np.float32)[:, None, None] if self.contrast else result
