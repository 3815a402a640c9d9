"""Connected components of ink: keeps a mark's own, and drops specks, ruled lines and printed boxes."""

from __future__ import annotations

import math

import numpy as np

from convlens.plan.problem import Array

# Components are labelled on a grid of this many cells a side, which bridges small gaps.
GRID_SIDE = 96
_MOST_COMPONENTS = 32
# As shares of the largest component's area: under the first is a speck, and over the second a stroke.
SPECK_SHARE, STROKE_SHARE = 0.03, 0.25
# How far a stroke, and anything smaller, may lie from the largest component, in units of its longer side.
_STROKE_GAP, _DOT_GAP = 1, 0.4
_LINE_ASPECT, _LINE_SPAN = 12, 0.95  # a ruled line is this elongated, and crosses this share of the picture
_BOX_RIM, _BOX_SHARE = 0.08, 0.95  # this near its bounds, as a share of their sides, lies this much of a printed box


def max_filter(values: Array, size: int) -> Array:
    """The maximum of each `size` x `size` window, by doubling."""
    for _ in range(2):
        covered = 1
        while covered < size:
            step = min(covered, size - covered)
            values, covered = np.maximum(values[:-step], values[step:]), covered + step
        values = values.T
    return values


def main_components(solid: Array) -> Array:
    """Of the mask `solid`, the largest component that is no line or box, and those near it."""
    pixels = np.argwhere(solid)
    component = _labels(pixels, solid.shape)
    areas = np.bincount(component)
    large = [pixels[component == number] for number in np.argsort(-areas)[:_MOST_COMPONENTS] if areas[number] > 0]
    large = [each for each in large if len(each) > SPECK_SHARE * len(large[0])]
    own = [each for each in large if not _is_printed(each, large, solid.shape)] or large
    low, high = own[0].min(axis=0), own[0].max(axis=0)
    kept = np.zeros_like(solid)
    for each in own:
        gap = np.maximum(low - each, each - high).max(axis=1).min() / (high - low + 1).max()
        kept[tuple(each.T)] = gap <= (_STROKE_GAP if len(each) > STROKE_SHARE * len(own[0]) else _DOT_GAP)
    return kept


def _labels(pixels: Array, shape: tuple[int, ...]) -> Array:
    step = math.ceil(max(shape) / GRID_SIDE)
    places, cells = tuple(pixels.T // step), np.zeros([size // step + 1 for size in shape], np.int32)
    cells[places] = 1
    labels = cells * np.arange(1, cells.size + 1, dtype=np.int32).reshape(cells.shape)
    while not np.array_equal(labels, grown := max_filter(np.pad(labels, 1), 3) * cells):
        labels = np.where(grown, grown.ravel()[grown - 1], 0)  # pointer jumping
    return np.asarray(labels[places])


def _is_printed(component: Array, components: list[Array], shape: tuple[int, ...]) -> bool:
    """Whether it is a line right across the picture, or a box around another component."""
    low, high = component.min(axis=0), component.max(axis=0)
    sides = high - low + 1
    if sides.max() > _LINE_ASPECT * sides.min() and sides.max() > _LINE_SPAN * shape[sides.argmax()]:
        return True
    on_edge = (np.minimum(component - low, high - component) < _BOX_RIM * sides).any(axis=1)
    return bool(on_edge.mean() > _BOX_SHARE and any(((each > low) & (each < high)).all() for each in components))
