"""Where each part of the figure of maps goes, in inches from its top left corner."""

from __future__ import annotations

import math
from typing import NamedTuple

MARGIN = 0.3
HEADING = 0.5  # a title, and a line of facts under it
GAP = 0.3
KERNEL = 0.9
SIDE_GAP = 0.12
_SIDE = SIDE_GAP + KERNEL  # the column beside a map: its kernel, and the colour bar under that
_SHORTEST_CELL = 1.9  # room for both
_NARROWEST_PANEL = 1.2
_PLEASING_SHAPE = 1.7


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def holding(self, rows: int, columns: int) -> Box:
        """The largest box for a picture of square pixels, in this one's top left corner.

        A picture of a few rows or columns is stretched until it can be seen.
        """
        pixel = min(self.width / columns, self.height / rows)
        return self._replace(width=max(columns * pixel, 0.25), height=max(rows * pixel, 0.25))


class PanelGrid(NamedTuple):
    width: float
    height: float
    image: Box
    maps: list[Box]


def lay_out(rows: int, columns: int, count: int) -> PanelGrid:
    """Room for an image of that shape and `count` maps, in the grid that fills a screen best."""
    shape = min(max(columns / rows, 0.2), 12.0)
    side = 3.6 if count <= 2 else 2.8 if count <= 8 else 2.2
    width, height = max(side * math.sqrt(shape), _NARROWEST_PANEL), side / math.sqrt(shape)
    if count <= 2 and shape <= 2:
        return _grid(width, height, count, across=count, image_on_top=False)
    grids = [
        (_grid(width, height, count, across, image_on_top), -count % across)
        for across in range(1, count + 1)
        for image_on_top in (False, True)
    ]

    def badness(layout: PanelGrid, empty_cells: int) -> float:
        used = count * (width + _SIDE) * height + layout.image.width * layout.image.height
        misfit = abs(math.log(layout.width / layout.height / _PLEASING_SHAPE))
        return 0.3 * misfit - math.log(used / (layout.width * layout.height)) + 0.08 * empty_cells

    return min(grids, key=lambda grid: badness(*grid))[0]


def _grid(width: float, height: float, count: int, across: int, image_on_top: bool) -> PanelGrid:
    down = -(-count // across)
    step_x, step_y = width + _SIDE + GAP, HEADING + max(height, _SHORTEST_CELL) + GAP / 2
    zoom = 2 if (across if image_on_top else down) >= 3 else 1
    image = Box(MARGIN, MARGIN + HEADING, zoom * width, zoom * height)
    left, top = image.left, image.top
    if image_on_top:
        top += image.height + GAP + HEADING
    else:
        left += max(image.width, 1.6) + 1.5 * GAP
    maps = [Box(left + n % across * step_x, top + n // across * step_y, width, height) for n in range(count)]
    bottom = top + down * step_y - HEADING - GAP / 2
    return PanelGrid(left + across * step_x - GAP + MARGIN, bottom + MARGIN, image, maps)
