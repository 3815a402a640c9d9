"""Finds a digit or other mark on its paper, and gives it MNIST's form.

That is light on black, with its longer side 20/28 of the square and its centre of mass in the middle.
"""

from __future__ import annotations

import math

import numpy as np

from convlens.images.resampling import resized
from convlens.learn.data.patches import largest_near, main_patches
from convlens.ops.convolution import filter2d
from convlens.plan.problem import Array

BOX_SHARE = 20 / 28
# Of a mark's longer side. A pen on paper is far thinner than the strokes that MNIST's scaling gave.
THINNEST_STROKE = 0.1
# Larger photos are reduced first, and smaller ones are too small to have grain.
WORKING_SIDE, GRAINY_SIDE = 640, 96
# Anything wider than this share of the picture is light and shadow, and no stroke.
WIDEST_STROKE = 0.4
FAINTEST_INK, SOLID_INK = 0.15, 0.35
LEAST_CONTRAST = 0.03
PAPER_SHARE, CLEAR_SKEW = 0.07, 0.6


def placement(plane: Array) -> list[float] | None:
    """What `centred` discards of a mark, each from 0 to 1: its row, column and size, and whether it is dark.

    None unless the picture is a little ink, clear of its edges, on an even ground.
    """
    plane = _reduced(plane)
    ink = _ink(plane, tight=True)
    if not ink.any() or (ink > FAINTEST_INK).mean() >= 0.35 or (_rim(ink) > FAINTEST_INK).mean() >= 0.1:
        return None
    kept = main_patches(ink > SOLID_INK)
    size = max(cells.stop - cells.start for cells in _bounds(kept)) / max(ink.shape)
    return [*np.divide(_centre_of_mass(kept), ink.shape), size, _is_dark_on_light(plane)]


def centred(plane: Array, side: int) -> Array:
    """The mark in a square of that side. One that has the form already stays as it is."""
    box = round(side * BOX_SHARE)
    if plane.shape == (side, side) and _has_form(plane, box):
        return plane
    square = np.zeros((3 * side, 3 * side), np.float32)
    mark = _cut_out(_reduced(plane))
    if mark.size:
        mark = _thickened(mark)
        if not box - 2 <= max(mark.shape) <= box:  # so small a step would only blur it
            mark = resized(mark, *(max(1, round(size * box / max(mark.shape))) for size in mark.shape))
        height, width = mark.shape
        top, left = (side + round(side / 2 - centre) for centre in _centre_of_mass(mark))
        square[top : top + height, left : left + width] = np.minimum(1, mark / np.percentile(mark[mark > 0], 85))
    return square[side : 2 * side, side : 2 * side]


def _has_form(plane: Array, box: int) -> bool:
    if plane.min() != 0 or not 0.7 <= plane.max() <= 1:
        return False
    longer = max(cells.stop - cells.start for cells in _bounds(plane))
    return 0.7 * box <= longer <= box and all(abs(centre - len(plane) / 2) <= 1 for centre in _centre_of_mass(plane))


def _centre_of_mass(ink: Array) -> list[float]:
    return [float(sums @ np.arange(len(sums)) / sums.sum()) for sums in (ink.sum(axis=1), ink.sum(axis=0))]


def _bounds(ink: Array) -> tuple[slice, ...]:
    return tuple(slice(at[0], at[-1] + 1) for at in (np.flatnonzero(ink.any(axis=axis)) for axis in (1, 0)))


def _reduced(plane: Array) -> Array:
    share = WORKING_SIDE / max(plane.shape)
    return plane if share >= 1 else resized(plane, *(max(1, round(size * share)) for size in plane.shape))


def _cut_out(plane: Array) -> Array:
    """The mark's ink from 0 to 1, within its bounds; empty on blank paper."""
    for tight in (False, True):
        ink = _ink(plane, tight)
        if not ink.any():
            continue
        kept = main_patches(ink > SOLID_INK)
        bounds = _bounds(kept)
        # A stroke along the edge was taken for the table under the paper, so a mark that gets there is found again.
        if tight or all(cells.start > 0 and cells.stop < size for cells, size in zip(bounds, ink.shape, strict=True)):
            ink = np.where(ink > FAINTEST_INK, ink, np.float32(0)) * largest_near(np.pad(kept, 1), 3)
            return ink[bounds]
    return np.zeros((0, 0), np.float32)


def _ink(plane: Array, tight: bool) -> Array:
    """How far each pixel stands out from the paper around it, with the strongest at 1."""
    if is_grainy := min(plane.shape) > GRAINY_SIDE:
        plane = filter2d(plane, np.outer([1, 2, 1], [1, 2, 1]) / 16, border="edge")
    if not _is_dark_on_light(plane):
        plane = -plane
    reach = math.ceil(WIDEST_STROKE * max(plane.shape) / 2)
    around = np.pad(plane, 2 * reach, constant_values=plane.min()) if tight else np.pad(plane, 2 * reach, "edge")
    lightest = largest_near(around, 2 * reach + 1)
    if tight:  # only windows that are centred in the picture count
        lightest = np.pad(lightest[reach:-reach, reach:-reach], reach, constant_values=np.inf)
    depth = -largest_near(-lightest, 2 * reach + 1) - plane
    lightest_grain, paper = np.percentile(depth, [5, 35]).tolist()
    ink: Array = np.maximum(depth - paper, 0).astype(np.float32)
    strongest, grain = float(ink.max()), 5 * (paper - lightest_grain) * is_grainy
    return ink / strongest if strongest > max(grain, LEAST_CONTRAST * np.abs(plane).max()) else np.zeros_like(ink)


def _is_dark_on_light(plane: Array) -> bool:
    light = resized((plane > plane.min() / 2 + plane.max() / 2).astype(np.float32), 8, 8)
    if (light > 0.9).mean() > PAPER_SHARE:  # too broad for a stroke, so it is paper, even on a larger dark table
        return True
    # Else ink is the rarer shade, unless its strokes are fat and cropped close.
    rest = plane - plane.mean(dtype=np.float64)
    skew, spread = (rest * rest * rest).mean(), (rest * rest).mean() ** 1.5
    return bool(skew < 0 if abs(skew) > CLEAR_SKEW * spread else _rim(plane).mean() > plane.mean())


def _rim(plane: Array) -> Array:
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


def _thickened(mark: Array) -> Array:
    framed = np.pad(mark, 1)
    outline = np.hypot(np.diff(framed, axis=0)[:, 1:], np.diff(framed, axis=1)[1:]).sum()
    missing = int(THINNEST_STROKE * max(mark.shape) - 2 * mark.sum() / outline)
    return np.ascontiguousarray(largest_near(np.pad(mark, missing), missing + 1)) if missing > 0 else mark
