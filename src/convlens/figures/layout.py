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
_THINNEST_PICTURE = 0.25
_SCREEN_ASPECT = 1.7
_TALLEST_ASPECT, _WIDEST_ASPECT = 0.2, 12.0  # of a panel, as width over height
_ASPECT_COST, _EMPTY_CELL_COST = 0.3, 0.08  # beside the logarithm of the unused area; tuned by eye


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
        return self._replace(width=max(columns * pixel, _THINNEST_PICTURE), height=max(rows * pixel, _THINNEST_PICTURE))


class PanelGrid(NamedTuple):
    width: float
    height: float
    image: Box
    maps: list[Box]


def lay_out(rows: int, columns: int, count: int) -> PanelGrid:
    """Room for an image of that shape and `count` maps, in the grid that fills a screen best."""
    aspect, side = min(max(columns / rows, _TALLEST_ASPECT), _WIDEST_ASPECT), _panel_side(count)
    width, height = max(side * math.sqrt(aspect), _NARROWEST_PANEL), side / math.sqrt(aspect)
    if count <= 2 and aspect <= 2:
        return _grid(width, height, count, across=count, image_on_top=False)
    grids = [
        (_grid(width, height, count, across, image_on_top), -count % across)
        for across in range(1, count + 1)
        for image_on_top in (False, True)
    ]

    def cost(grid: PanelGrid, empty_cells: int) -> float:
        used = count * (width + _SIDE) * height + grid.image.width * grid.image.height
        misfit = abs(math.log(grid.width / grid.height / _SCREEN_ASPECT))
        return _ASPECT_COST * misfit - math.log(used / (grid.width * grid.height)) + _EMPTY_CELL_COST * empty_cells

    return min(grids, key=lambda option: cost(*option))[0]


def _panel_side(count: int) -> float:
    """Of a square panel: the more maps, the smaller."""
    if count <= 2:
        return 3.6
    return 2.8 if count <= 8 else 2.2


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
