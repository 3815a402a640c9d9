"""Finds frontal faces with scikit-image's LBP cascade: a coarse scan for candidates, then a dense one around each."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from convlens.images.resampling import Region, cut, resized
from convlens.plan.problem import Array

WINDOW = 24  # the cascade's side, in pixels
SMALLEST_SHARE = 1 / 16  # of the picture's shorter side
BYSTANDER_SHARE = 1 / 3  # a face under this share of the largest one's side is ignored
PYRAMID_STEP = 1.15
TILTS = np.radians([0, -20, 20])  # of the coarse scan, until one finds a face
DENSE_PIXELS = 5000  # a larger level of the pyramid is scanned at every second pixel
# The dense scan. The cascade accepts a face in dozens of its windows, and most other things in a few.
ANGLES, SCALES, REACH = np.radians([-24, -12, 0, 12, 24]), 1.12 ** np.arange(-2, 3), 4
# A face needs the first number of hits, and the second for each halving of its size, which gives chance more places.
LEAST_HITS, HITS_AN_OCTAVE = 20, 14
PROMISING_HITS = 3  # a candidate may lie at the edge of its face's hits, so with this many it is scanned again


class Face(NamedTuple):
    """The cascade's square, from the brows to the chin, in pixels from the top left corner."""

    x: float  # of the centre
    y: float
    side: float
    angle: float = 0.0  # radians, clockwise

    def overlaps(self, other: Face) -> bool:
        return math.dist(self[:2], other[:2]) < max(self.side, other.side) / 2


@functools.cache
def _cascade() -> Any:
    from skimage.data import lbp_frontal_face_cascade_filename
    from skimage.feature import Cascade

    return Cascade(lbp_frontal_face_cascade_filename())  # type: ignore[no-untyped-call]


def _hits(plane: Array, stride: int) -> Array:
    """(hits, 2): x and y of the centre of each accepted window.

    Only the cascade's own size is used, since it truncates its features to whole pixels at any other.
    """
    found = _cascade().detect_multi_scale(
        plane - plane.mean(),  # its integral image is float32
        scale_factor=2,
        step_ratio=stride,
        min_size=(WINDOW, WINDOW),
        max_size=(WINDOW + 1, WINDOW + 1),
        min_neighbor_number=1,
        intersection_score_threshold=2,  # merges none
    )
    return np.array([(each["c"] + WINDOW / 2, each["r"] + WINDOW / 2) for each in found]).reshape(-1, 2)


def _candidates(grey: Array, side: float) -> Array:
    """The centres of windows of that side that the cascade accepts, as x + iy.

    The padding lets a window reach past the edge, for a face that fills its picture.
    """
    height, width = (round(each * WINDOW / side) for each in grey.shape)
    level = np.pad(resized(grey, height, width), REACH, "edge")
    hits = _hits(level, 1 if level.size <= DENSE_PIXELS else 2) - REACH
    return np.asarray(hits[:, 0] * (grey.shape[1] / width) + 1j * hits[:, 1] * (len(grey) / height))


def _refined(grey: Array, face: Face, mirrors: bool = False) -> tuple[Face, int]:
    """The mean of the windows that the cascade accepts near `face`, at other sizes and angles too, and their number."""
    tile, poses = WINDOW + 2 * REACH, np.array(list(itertools.product(face.angle + ANGLES, face.side * SCALES)))
    extent, fine, tiles = face.side * SCALES[-1] * tile / WINDOW, 2 * tile, list[Array]()
    for angle in face.angle + ANGLES:
        turned = cut(grey, Region(face.x, face.y, extent, extent, angle), fine, fine)
        tiles += [resized(turned, tile, tile, share) for share in SCALES / SCALES[-1]]
    strip = np.hstack(tiles)
    hits = _hits(strip, 1)
    if mirrors:  # a second look, in which what passed by chance seldom passes again
        hits = np.vstack([hits, _hits(strip[:, ::-1], 1) * [-1, 1] + [strip.shape[1], 0]])
    numbers, across = np.divmod(hits[:, 0], tile)
    is_in_tile = np.abs(across - tile / 2) <= REACH
    if not is_in_tile.any():
        return face, 0
    angles, sides = poses[numbers[is_in_tile].astype(int)].T
    offsets = (across + 1j * hits[:, 1])[is_in_tile] - tile * (1 + 1j) / 2
    shift = (offsets * np.exp(1j * angles) * sides / WINDOW).mean()
    return Face(face.x + shift.real, face.y + shift.imag, sides.mean(), angles.mean()), len(sides)


def _scan(grey: Array, smallest: float, tilt: float) -> list[Face]:
    """From large faces to small ones, in the picture turned back by `tilt`."""
    (height, width), side, faces = grey.shape, 1.2 * min(grey.shape), list[Face]()
    turned = cut(grey, Region(width / 2, height / 2, width, height, tilt), height, width) if tilt else grey
    centre = complex(width, height) / 2
    while side >= smallest:
        tried = list[Face]()
        for place in centre + (_candidates(turned, side) - centre) * np.exp(1j * tilt):
            candidate = Face(place.real, place.imag, side, tilt)
            if any(map(candidate.overlaps, [*faces, *tried])):
                continue
            tried.append(candidate)
            face, count = _refined(grey, candidate)
            if count >= PROMISING_HITS:
                face, count = _refined(grey, face, mirrors=True)
            needed = LEAST_HITS + HITS_AN_OCTAVE * math.log2(max(1, min(grey.shape) / face.side))
            if count >= needed and face.side >= smallest / PYRAMID_STEP and not any(map(face.overlaps, faces)):
                faces.append(face)
                smallest = max(smallest, BYSTANDER_SHARE * face.side)
        side /= PYRAMID_STEP
    return faces


def find_faces(grey: Array) -> list[Face]:
    """The faces in a float32 plane, from left to right."""
    smallest = max(WINDOW, SMALLEST_SHARE * min(grey.shape))
    scale = max(1.0, smallest / (1.5 * WINDOW))
    grey = resized(grey, *(round(each / scale) for each in grey.shape))
    faces = next(filter(None, (_scan(grey, smallest / scale, tilt) for tilt in TILTS)), [])
    return [Face(scale * face.x, scale * face.y, scale * face.side, face.angle) for face in sorted(faces)]
