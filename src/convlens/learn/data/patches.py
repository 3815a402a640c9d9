"""Tells a mark's own patches of ink from specks, ruled lines and printed boxes."""

from __future__ import annotations

import math

import numpy as np

from convlens.plan.problem import Array

# Patches are told apart on a grid of this many cells, which bridges small gaps.
GRID_SIDE = 96
# Of the heaviest patch: less is a speck, and more counts even at some distance.
SPECK_SHARE, STROKE_SHARE = 0.03, 0.25


def largest_near(values: Array, size: int) -> Array:
    """The maximum of each `size` x `size` window, by doubling."""
    for _ in range(2):
        covered = 1
        while covered < size:
            step = min(covered, size - covered)
            values, covered = np.maximum(values[:-step], values[step:]), covered + step
        values = values.T
    return values


def main_patches(solid: Array) -> Array:
    """Of `solid`, the heaviest patch that is not printed, and those that are near it or not much lighter."""
    pixels = np.argwhere(solid)
    patch = _patch_of_each(pixels, solid.shape)
    weights = np.bincount(patch)
    large = [pixels[patch == number] for number in np.argsort(-weights)[:32] if weights[number] > 0]
    large = [each for each in large if len(each) > SPECK_SHARE * len(large[0])]
    own = [each for each in large if not _is_printed(each, large, solid.shape)] or large
    low, high = own[0].min(axis=0), own[0].max(axis=0)
    kept = np.zeros_like(solid)
    for each in own:
        gap = np.maximum(low - each, each - high).max(axis=1).min() / (high - low + 1).max()
        kept[tuple(each.T)] = gap <= (1 if len(each) > STROKE_SHARE * len(own[0]) else 0.4)
    return kept


def _patch_of_each(pixels: Array, shape: tuple[int, ...]) -> Array:
    step = math.ceil(max(shape) / GRID_SIDE)
    places, cells = tuple(pixels.T // step), np.zeros([size // step + 1 for size in shape], np.int32)
    cells[places] = 1
    labels = cells * np.arange(1, cells.size + 1, dtype=np.int32).reshape(cells.shape)
    while not np.array_equal(labels, grown := largest_near(np.pad(labels, 1), 3) * cells):
        labels = np.where(grown, grown.ravel()[grown - 1], 0)  # a cell takes the label of the cell that it names
    return np.asarray(labels[places])


def _is_printed(patch: Array, patches: list[Array], shape: tuple[int, ...]) -> bool:
    """Whether it is a line right across the picture, or a box around another patch."""
    low, high = patch.min(axis=0), patch.max(axis=0)
    sides = high - low + 1
    if sides.max() > 12 * sides.min() and sides.max() > 0.95 * shape[sides.argmax()]:
        return True
    on_edge = (np.minimum(patch - low, high - patch) < 0.08 * sides).any(axis=1)
    return bool(on_edge.mean() > 0.95 and any(((each > low) & (each < high)).all() for each in patches))
