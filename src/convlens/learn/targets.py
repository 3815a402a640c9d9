"""The fixed targets of a distance (RBF) layer: a pattern of +1 and -1 for each class."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from convlens.plan.problem import Array

BITMAP = (12, 7)
# LeCun et al. (1998) give their bitmaps only as a figure, so these are drawn anew.
_DIGITS = """
..###.. ...##.. .#####. ######. ....##. ####### ...###. ####### .#####. .#####.
.#####. ..###.. ####### ####### ...###. ####### ..###.. ####### ####### #######
.##.##. .####.. ##...## .....## ..####. ##..... .##.... .....## ##...## ##...##
##...## ...##.. .....## ....##. ..#.##. ##..... ##..... ....##. ##...## ##...##
##...## ...##.. .....## ...##.. .##.##. #####.. ##..... ....##. .##.##. ##...##
##...## ...##.. ....##. ..####. .#..##. ######. #.####. ...##.. ..###.. #######
##...## ...##.. ...##.. ....### ##..##. .....## ####### ...##.. ..###.. .####.#
##...## ...##.. ..##... .....## ####### .....## ##...## ..##... .##.##. .....##
##...## ...##.. .##.... .....## ####### .....## ##...## ..##... ##...## .....##
.##.##. ...##.. ##..... .....## ....##. #....## ##...## .##.... ##...## ....##.
.#####. .###### ####### ####### ....##. ######. ####### .##.... ####### ..###..
..###.. .###### ####### .#####. ....##. .####.. .#####. .##.... .#####. .###...
"""


def targets_for(classes: Sequence[str], size: int, rng: np.random.Generator) -> Array:
    """(size, classes): pictures of digits where the classes are digits, and else random patterns."""
    if size == BITMAP[0] * BITMAP[1] and set(classes) <= set("0123456789"):
        ink = np.array([list(word) for word in _DIGITS.split()]).reshape(BITMAP[0], 10, BITMAP[1]) == "#"
        signs = ink.transpose(0, 2, 1).reshape(size, 10)[:, [int(name) for name in classes]]
    else:
        signs = rng.random((size, len(classes))) < 0.5
    return np.ascontiguousarray(np.where(signs, 1, -1), np.float32)
