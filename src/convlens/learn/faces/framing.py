"""Where a face lies in a model's input, and crops of photos that put it there."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from convlens.errors import Argument, InputError, Message
from convlens.extras import require_extra
from convlens.images.resampling import Region, cut
from convlens.learn.data.pictures import as_planes
from convlens.learn.faces.detection import Face, find_faces
from convlens.plan.problem import Array

CROPPED = Argument("cropped", True)
TAKEN_WHOLE = Message("shows no face, so it was taken whole; ", CROPPED, " skips the search")
LEAST_COVERAGE = 0.6  # of a picture by the usual frame around its face, for it to count as a crop
# Of a training set: with faces in fewer of its pictures it shows none, and with more photos they must be cropped.
LEAST_WITH_FACES, MOST_PHOTOS = 0.2, 0.05


class FaceCountError(InputError):
    """A picture shows no face, or several."""


@dataclass(frozen=True)
class Framing:
    """The frame's sides in units of the face's side, and the face's centre as a share of them."""

    width: float
    height: float
    x: float
    y: float

    @classmethod
    def usual(cls, height: int, width: int) -> Framing:
        """From the hairline to below the chin, for an input of that size."""
        return cls(1.25 * width / height, 1.25, 0.5, 0.55)

    @property
    def is_possible(self) -> bool:
        return all(0.1 < side < 10 for side in (self.width, self.height)) and 0 <= self.x <= 1 and 0 <= self.y <= 1

    def around(self, face: Face) -> Region:
        width, height = self.width * face.side, self.height * face.side
        shift = complex((0.5 - self.x) * width, (0.5 - self.y) * height) * np.exp(1j * face.angle)
        return Region(face.x + shift.real, face.y + shift.imag, width, height, face.angle)

    def coverage(self, face: Face, picture: Array) -> float:
        """The share of the picture that lies in the upright frame around its face."""
        frame, whole = self.around(face._replace(angle=0)), np.array(picture.shape[1::-1])
        centre, sides = np.array(frame[:2]), np.array(frame[2:4])
        return float((np.minimum(centre + sides / 2, whole) - np.maximum(centre - sides / 2, 0)).prod() / whole.prod())


def faces_in(planes: Array) -> list[Face]:
    require_extra("faces", "without ", CROPPED, ", the search for a face")
    return find_faces(as_planes(planes, 1)[..., 0])


def _warn_of_no_face() -> None:
    warnings.warn(f"a picture {TAKEN_WHOLE}", stacklevel=2)


class Cropper(NamedTuple):
    """For an input of `height` x `width`.

    A model without a `framing` was trained on crops of an unknown kind, so it takes whole what may be one of those.
    """

    framing: Framing | None
    height: int
    width: int

    def crop(self, planes: Array, on_no_face: Callable[[], object] = _warn_of_no_face) -> Array:
        faces = faces_in(planes)
        if len(faces) > 1:
            places = "; ".join(f"x={face.x:.0f}, y={face.y:.0f}" for face in faces)
            raise FaceCountError(f"shows {len(faces)} faces ({places}); cut out the one that you mean")
        if self.framing is None and not is_photo(planes, faces):
            if not faces:
                on_no_face()
            return planes
        if not faces:
            raise FaceCountError(
                "no face found, which must be upright and seen from the front; ", CROPPED, " takes the picture whole"
            )
        framing = self.framing or Framing.usual(self.height, self.width)
        return cut(planes, framing.around(faces[0]), self.height, self.width)


def is_photo(planes: Array, faces: list[Face]) -> bool:
    """Whether the picture shows much more than one face."""
    return len(faces) > 1 or any(Framing.usual(5, 4).coverage(face, planes) < LEAST_COVERAGE for face in faces)


def framing_of(pictures: Iterable[Array], height: int, width: int) -> tuple[Framing | None, bool]:
    """The framing for a training set of such pictures, and whether they must be cropped to it."""
    crops, photos, count = list[tuple[float, ...]](), 0, 0
    for planes in pictures:
        faces, (rows, columns), count = faces_in(planes), planes.shape[:2], count + 1
        if is_photo(planes, faces):
            photos += 1
        else:
            crops += [(columns / face.side, rows / face.side, face.x / columns, face.y / rows) for face in faces]
    if len(crops) + photos < LEAST_WITH_FACES * count:
        return None, False
    framing = Framing(*np.median(crops, axis=0).tolist()) if len(crops) > photos else Framing.usual(height, width)
    return framing, photos > MOST_PHOTOS * count
