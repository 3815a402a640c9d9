"""How a picture becomes a network's input. Training settles it from the data, and the model file keeps it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from convlens.images.picture import full_scale
from convlens.images.resampling import resized
from convlens.learn import marks
from convlens.problem import Array

# A mark is cut out of its paper and centred, as MNIST's digits are. A picture is only resized. A face is resized,
# and then given a mean of 0 and a variance of 1, whatever its exposure.
FORMS = ("mark", "picture", "face")


@dataclass(frozen=True)
class Preparation:
    """A picture becomes a sample of `height` x `width`, which gets a black margin and is then scaled."""

    form: str
    height: int
    width: int
    margin: int = 0
    scale: float = 1.0
    offset: float = 0.0

    def sample(self, picture: ArrayLike) -> Array:
        plane = as_plane(picture)
        if self.form == "mark":
            return marks.centred(plane, self.height)
        if plane.shape != (self.height, self.width):
            plane = resized(plane, self.height, self.width)
        if self.form == "face":
            centred = plane - plane.mean(dtype=np.float64)
            plane = (centred / (centred.std() or 1)).astype(np.float32)
        return plane

    def samples(self, pictures: Iterable[ArrayLike]) -> Array:
        return np.fromiter(map(self.sample, pictures), np.dtype((np.float32, (self.height, self.width))))

    def framed(self, samples: Array) -> Array:
        edge = self.margin
        frames = np.zeros((len(samples), self.height + 2 * edge, self.width + 2 * edge), np.float32)
        frames[:, edge : edge + self.height, edge : edge + self.width] = samples
        return frames

    def scaled(self, frames: Array) -> Array:
        result: Array = (frames * self.scale + self.offset)[..., None]
        return result

    def inputs(self, samples: Array) -> Array:
        return self.scaled(self.framed(samples))


def as_plane(picture: ArrayLike) -> Array:
    """Float32 with white at 1. Integers are scaled by their type's maximum, as `imread(gray=True)` does."""
    array = np.asarray(picture)
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "biuf":
        raise ValueError(f"a model takes grey pictures of shape (H, W), not {array.dtype} of shape {array.shape}")
    with np.errstate(over="ignore"):
        plane: Array = (array if array.dtype.kind == "f" else array / full_scale(array.dtype)).astype(np.float32)
    if array.dtype.kind == "f" and not np.isfinite(plane).all():
        raise ValueError("the picture holds NaN or infinity, which a model cannot take")
    return plane
