"""How a picture becomes a network's input. Training chooses it from the data, and the model file keeps it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from convlens.errors import about
from convlens.images.resampling import resized
from convlens.learn.data import marks
from convlens.learn.data.pictures import as_planes, check_has_white
from convlens.learn.faces.framing import Cropper, Framing
from convlens.plan.problem import Array

FORMS = {
    "mark": "cut out of its paper, scaled and centred, as MNIST's digits are",
    "picture": "taken whole, in {}, and resized",
    "face": "taken as a face, in {}, resized, and given a mean of 0 and a variance of 1",
}
FARTHEST_MEAN = 20  # from the training pictures' mean, in their standard deviations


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
    framing: Framing | None = None  # of the faces that it was trained on, if they were found

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def description(self) -> str:
        """What is done to a picture, in words."""
        return FORMS[self.form].format({1: "grey", 3: "colour"}.get(self.channels, f"{self.channels} channels"))

    @property
    def cropper(self) -> Cropper | None:
        return Cropper(self.framing, self.height, self.width) if self.form == "face" else None

    def sample(self, picture: ArrayLike, seeks_face: bool = False) -> Array:
        planes = as_planes(picture, self.channels)
        if seeks_face and self.cropper:
            planes = self.cropper.crop(planes)
        if self.form == "mark":
            return marks.centred(planes[..., 0], self.height)[..., None]
        if planes.shape != self.shape:
            planes = resized(planes, self.height, self.width)
        if self.form == "face":
            centred = planes - planes.mean(dtype=np.float64)
            planes = (centred / (centred.std() or 1)).astype(np.float32)
        return planes

    def samples(self, pictures: Iterable[ArrayLike], seeks_face: bool = False) -> Array:
        """Of a caller's arrays, which are checked for the usual slips."""

        def sample(number: int, picture: ArrayLike) -> Array:
            with about(f"picture {number}"):
                if self.form != "face":  # which is standardised, whatever its scale
                    check_has_white(picture)
                return self.sample(picture, seeks_face)

        shape: tuple[int, ...] = getattr(pictures, "shape", ())
        if len(shape) == 3 and shape[2] in (3, 4) and shape[2] != self.width:  # its rows would pass for pictures
            raise ValueError(f"the shape {tuple(shape)} is that of one colour picture; pass a list, as in [picture]")
        samples = np.fromiter(map(sample, itertools.count(), pictures), np.dtype((np.float32, self.shape)))
        if self.form == "picture" and samples.size:
            brightest = float(samples.mean(axis=(1, 2, 3)).max())
            if brightest > 1 and brightest * self.scale + self.offset > FARTHEST_MEAN:
                raise ValueError(f"a picture has a mean of {brightest:.3g}; divide floats so that white is 1")
        return samples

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
