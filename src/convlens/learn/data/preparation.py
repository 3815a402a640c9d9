"""How a picture becomes a network's input. Training chooses it from the data, and the model file keeps it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from convlens.images.resampling import resized
from convlens.learn.data import marks
from convlens.learn.data.pictures import as_plane
from convlens.plan.problem import Array

FORMS = {
    "mark": "cut out of its paper, scaled and centred, as MNIST's digits are",
    "picture": "taken whole, in grey, and resized",
    "face": "taken whole, in grey, resized, and given a mean of 0 and a variance of 1",
}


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

    def blanks(self, samples: Array) -> Array:
        """For each sample, whether it is blank paper, on which no mark was found."""
        return np.logical_and(self.form == "mark", ~samples.any(axis=(1, 2)))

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
