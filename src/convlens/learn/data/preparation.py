"""How a picture becomes a network's input. Training chooses it from the data, and the model file keeps it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from convlens.images.resampling import resized
from convlens.learn.data import marks
from convlens.learn.data.pictures import as_planes
from convlens.plan.problem import Array

FORMS = {
    "mark": "cut out of its paper, scaled and centred, as MNIST's digits are",
    "picture": "taken whole, in {}, and resized",
    "face": "taken whole, in {}, resized, and given a mean of 0 and a variance of 1",
}


@dataclass(frozen=True)
class Preparation:
    """A picture becomes a sample of `height` x `width` x `channels`, which gets a black margin and is then scaled."""

    form: str
    height: int
    width: int
    margin: int = 0
    scale: float = 1.0
    offset: float = 0.0
    channels: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def description(self) -> str:
        """What is done to a picture, in words."""
        return FORMS[self.form].format({1: "grey", 3: "colour"}.get(self.channels, f"{self.channels} channels"))

    def sample(self, picture: ArrayLike) -> Array:
        planes = as_planes(picture, self.channels)
        if self.form == "mark":
            return marks.centred(planes[..., 0], self.height)[..., None]
        if planes.shape != self.shape:
            planes = resized(planes, self.height, self.width)
        if self.form == "face":
            centred = planes - planes.mean(dtype=np.float64)
            planes = (centred / (centred.std() or 1)).astype(np.float32)
        return planes

    def samples(self, pictures: Iterable[ArrayLike]) -> Array:
        return np.fromiter(map(self.sample, pictures), np.dtype((np.float32, self.shape)))

    def blanks(self, samples: Array) -> Array:
        """For each sample, whether it is blank paper, on which no mark was found."""
        return np.logical_and(self.form == "mark", ~samples.any(axis=(1, 2, 3)))

    def framed(self, samples: Array) -> Array:
        if not (edge := self.margin):
            return samples
        frames = np.zeros((len(samples), self.height + 2 * edge, self.width + 2 * edge, self.channels), np.float32)
        frames[:, edge : edge + self.height, edge : edge + self.width] = samples
        return frames

    def scaled(self, frames: Array, out: Array | None = None) -> Array:
        result: Array = np.multiply(frames, self.scale, out=out)
        result += self.offset
        return result

    def inputs(self, samples: Array) -> Array:
        return self.scaled(self.framed(samples))
