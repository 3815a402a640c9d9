"""What some evenly spaced pictures of a data set are like."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.learn.data import marks
from convlens.learn.data.datasets import Source
from convlens.learn.data.pictures import as_planes
from convlens.networks.layers import Shape
from convlens.plan.problem import Array

MARKS_SHARE = 0.8  # a data set is one of marks if this share of its pictures are
# A mark's place, size, shade or colour predicts its class if its standard deviation is over the first, and the
# share of its variance that lies within classes is under the second. For colour a weaker link is enough, since
# centring gains little where the ink's colour means something.
PREDICTIVE_SPREAD, PREDICTIVE_SHARE, PREDICTIVE_COLOUR_SHARE = 0.03, 0.35, 0.8
# A picture is in colour if the channels of a pixel differ by more than a JPEG makes those of grey.
LEAST_CHROMA = 0.02


class Survey(NamedTuple):
    shape: Shape  # the median sides; and 3 channels only if there is colour
    holds_marks: bool  # whose place, size, shade and colour, which centring discards, do not predict the class


def survey(source: Source, seeks_marks: bool) -> Survey:
    shapes, labels, places, tints = list[Shape](), list[int](), list[Array](), list[list[float]]()
    for number in source.examined:
        planes = source.picture(number, None)
        height, width, channels = planes.shape
        is_grey = channels == 3 and np.abs(planes[..., ::2] - planes[..., 1:2]).max() <= LEAST_CHROMA * planes.max()
        shapes.append(Shape(height, width, 1 if is_grey else channels))
        if seeks_marks and channels in (1, 3) and (place := marks.placement(as_planes(planes, 1)[..., 0])):
            labels.append(source.labels[number])
            places.append(np.array(place))
            tints.append(_tints(planes))
    height, width, _ = np.median(shapes, axis=0).astype(int).tolist()
    are_marks = (
        len(labels) >= MARKS_SHARE * len(shapes)
        and not _predicts(np.array(places), np.array(labels), PREDICTIVE_SHARE)
        and not _predicts(np.array(tints), np.array(labels), PREDICTIVE_COLOUR_SHARE)
    )
    return Survey(Shape(height, width, max(shape.channels for shape in shapes)), are_marks)


def _tints(planes: Array) -> list[float]:
    """Of the paper and of the ink: red less green, blue less green, and the chroma."""
    pixels = as_planes(planes[:: max(1, len(planes) // 256), :: max(1, planes.shape[1] // 256)], 3).reshape(-1, 3)
    paper = np.median(pixels, axis=0)
    ink = np.average(pixels, axis=0, weights=((pixels - paper) ** 2).sum(axis=1) + 1e-12)
    return [float(each) for colour in (paper, ink) for each in (*(colour[::2] - colour[1]), np.ptp(colour))]


def _predicts(features: Array, labels: Array, share: float) -> bool:
    classes = [features[labels == label] for label in np.unique(labels)]
    if len(classes) == len(features):  # no class has two to compare
        return False
    within = sum(len(each) * each.var(axis=0) for each in classes) / (len(features) - len(classes))
    varies = features.std(axis=0) > PREDICTIVE_SPREAD
    return bool((varies & (within < share * features.var(axis=0, ddof=1))).any())
