"""Finds a digit or other mark on its paper, and gives it MNIST's form.

That is light on black, with its longer side 20/28 of the square and its centre of mass in the middle.
"""

from __future__ import annotations

import math

import numpy as np

from convlens.images.resampling import resized
from convlens.learn.data.components import main_components, max_filter
from convlens.ops.convolution import filter2d
from convlens.plan.problem import Array

BOX_SHARE = 20 / 28
# As a share of a mark's longer side. A pen on paper is far thinner than the strokes that MNIST's scaling gave.
THINNEST_STROKE = 0.1
WIDEST_STROKE = 0.4  # as a share of the picture; anything wider is uneven lighting
WORKING_SIDE = 640  # larger photos are reduced first
NOISY_SIDE = 96  # larger pictures may have sensor noise or paper grain, and are smoothed
# Ink runs from 0 to 1.
FAINTEST_INK, SOLID_INK = 0.15, 0.35
_FULL_INK_PERCENTILE = 85  # of a mark's pixels; from there on they are white
_MOST_INKED, _MOST_INKED_RIM = 0.35, 0.1  # the shares of a mark's picture, and of its edge, that ink may cover
# Ink must exceed the paper by this share of the picture's brightness, and by this multiple of the paper's noise.
LEAST_CONTRAST, _NOISE_MARGIN = 0.03, 5
_PAPER_PERCENTILES = (5, 35)  # of the top-hat transform: the paper's lightest grain, and its usual shade
# On a coarse grid, light cells are paper if they cover this share of it.
_COARSE_SIDE, _LIGHT_CELL, PAPER_SHARE = 8, 0.9, 0.07
CLEAR_SKEW = 0.6  # a skewness beyond this shows which shade is the rarer
_LEAST_FORM_SHARE = 0.7  # of white, and of the box, that a digit in MNIST's form reaches


def placement(plane: Array) -> list[float] | None:
    """What `centred` discards of a mark, each from 0 to 1: its row, column and size, and whether it is dark.

    None unless the picture is a little ink, clear of its edges, on an even background.
    """
    plane = _reduced(plane)
    ink = _ink(plane, tight=True)
    if (
        not ink.any()
        or (ink > FAINTEST_INK).mean() >= _MOST_INKED
        or (_rim(ink) > FAINTEST_INK).mean() >= _MOST_INKED_RIM
    ):
        return None
    kept = main_components(ink > SOLID_INK)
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
        square[top : top + height, left : left + width] = np.minimum(
            1, mark / np.percentile(mark[mark > 0], _FULL_INK_PERCENTILE)
        )
    return square[side : 2 * side, side : 2 * side]


def _has_form(plane: Array, box: int) -> bool:
    if plane.min() != 0 or not _LEAST_FORM_SHARE <= plane.max() <= 1:
        return False
    longer = max(cells.stop - cells.start for cells in _bounds(plane))
    return _LEAST_FORM_SHARE * box <= longer <= box and all(
        abs(centre - len(plane) / 2) <= 1 for centre in _centre_of_mass(plane)
    )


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
        kept = main_components(ink > SOLID_INK)
        bounds = _bounds(kept)
        # A stroke along the edge was taken for the table under the paper, so a mark that gets there is found again.
        if tight or all(cells.start > 0 and cells.stop < size for cells, size in zip(bounds, ink.shape, strict=True)):
            ink = np.where(ink > FAINTEST_INK, ink, np.float32(0)) * max_filter(np.pad(kept, 1), 3)
            return ink[bounds]
    return np.zeros((0, 0), np.float32)


def _ink(plane: Array, tight: bool) -> Array:
    """How far each pixel stands out from the paper, by a top-hat transform, with the strongest at 1.

    With `tight`, the picture may be cropped close, so ink along its edge counts too.
    """
    if is_noisy := min(plane.shape) > NOISY_SIDE:
        plane = filter2d(plane, np.outer([1, 2, 1], [1, 2, 1]) / 16, border="edge")
    if not _is_dark_on_light(plane):
        plane = -plane
    radius = math.ceil(WIDEST_STROKE * max(plane.shape) / 2)
    around = np.pad(plane, 2 * radius, constant_values=plane.min()) if tight else np.pad(plane, 2 * radius, "edge")
    lightest = max_filter(around, 2 * radius + 1)
    if tight:  # only windows that are centred in the picture count
        lightest = np.pad(lightest[radius:-radius, radius:-radius], radius, constant_values=np.inf)
    depth = -max_filter(-lightest, 2 * radius + 1) - plane
    lightest_grain, paper = np.percentile(depth, _PAPER_PERCENTILES).tolist()
    ink: Array = np.maximum(depth - paper, 0).astype(np.float32)
    strongest, noise = float(ink.max()), _NOISE_MARGIN * (paper - lightest_grain) if is_noisy else 0
    return ink / strongest if strongest > max(noise, LEAST_CONTRAST * np.abs(plane).max()) else np.zeros_like(ink)


def _is_dark_on_light(plane: Array) -> bool:
    light = resized((plane > plane.min() / 2 + plane.max() / 2).astype(np.float32), _COARSE_SIDE, _COARSE_SIDE)
    if (
        light > _LIGHT_CELL
    ).mean() > PAPER_SHARE:  # too broad for a stroke, so it is paper, even on a larger dark table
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
    return np.ascontiguousarray(max_filter(np.pad(mark, missing), missing + 1)) if missing > 0 else mark
