"""Data augmentation: random affine warps, lighting changes and random erasing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.nn.warping import warped
from convlens.plan.problem import Array


@dataclass(frozen=True)
class Distortion:
    """The largest amount of each change, in either direction."""

    shift: float  # as a share of a side
    scale: float  # as a logarithm
    aspect: float  # as a logarithm
    shear: float
    rotation: float  # radians
    mirror: bool = False
    lighting: float = 0.0  # for samples of variance 1: a change of contrast, and a brightness gradient
    erasing: float = 0.0  # the sides of an erased patch, as a share of the frame's

    def apply(self, frames: Array, rng: np.random.Generator) -> Array:
        """To an NHWC batch. All channels change alike."""
        count, height, width, _ = frames.shape
        most = [self.shift * width, self.shift * height, self.scale, self.aspect, self.shear, self.rotation]
        # A triangular distribution keeps most changes small.
        right, down, scale, aspect, shear, angle = (rng.triangular(-1, 0, 1, (count, len(most))) * most).T
        across = np.exp(scale + aspect) * (rng.choice([-1, 1], count) if self.mirror else 1)
        along, cos, sin = np.exp(scale - aspect), np.cos(angle), np.sin(angle)
        a, b, d, e = across * cos, along * (shear * cos - sin), across * sin, along * (shear * sin + cos)
        c = width / 2 + right - (a * width + b * height) / 2
        f = height / 2 + down - (d * width + e * height) / 2
        result = warped(frames, np.stack([a, b, c, d, e, f], axis=1), dispatch.host())
        y, x = (np.linspace(-1, 1, side, dtype=np.float32)[:, None] for side in (height, width))
        y, each = y[:, None], (count, 1, 1, 1)
        if self.lighting:
            contrast, across, along = (self.lighting * rng.triangular(-1, 0, 1, (3, *each))).astype(np.float32)
            result = result * np.exp(contrast / 2) + (2 * across * x + along * y)
        if self.erasing:
            (row, column), (tall, wide) = rng.uniform(-1, 1, (2, *each)), rng.random((2, *each))
            result *= (np.abs(y - row) > self.erasing * tall) | (np.abs(x - column) > self.erasing * wide)
        return result
