"""The orders of axes in which a file of bare weights may be stored. In a wrong one, deeper layers pass for kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence

from convlens.kernels.learned import DEFAULT_ORDER

# Without an order, a tensor that looks like Keras's is refused.
ORDERS = {"": "As in PyTorch", "HWCF": "HWCF, as in Keras", "FHWC": "FHWC", "FCHW": "FCHW"}
_WIDEST_PLAUSIBLE, _AREA_SLACK = 32, 1.5


def plausible_orders(shapes: Sequence[tuple[int, ...]], fitting: list[str]) -> list[str]:
    """Those of the `fitting` orders that suit all the `shapes`, which have four axes.

    In a wrong order, counts of channels stand for a kernel's sides, which makes the kernels oblong and mostly larger.
    """
    sides = {order: [_sides(shape, order) for shape in shapes] for order in ORDERS}
    widest = {order: max(map(max, sides[order]), default=0) for order in ORDERS}
    areas = {order: sum(map(math.prod, sides[order])) for order in fitting}
    narrow = [order for order in ORDERS if widest[order] <= _WIDEST_PLAUSIBLE]
    square = [order for order in narrow if widest[order] > 1 and all(rows == columns for rows, columns in sides[order])]
    small = [order for order in narrow if order in fitting and areas[order] <= _AREA_SLACK * min(areas.values())]
    # A lone bank is too little to go by, so it is read first as the commands read it.
    return [order for order in fitting if order in (square or small) or (not order and len(shapes) == 1)]


def _sides(shape: tuple[int, ...], order: str) -> list[int]:
    return [shape[(order or DEFAULT_ORDER).index(letter)] for letter in "HW"]
