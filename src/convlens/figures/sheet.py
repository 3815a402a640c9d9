"""Many maps as a sheet of tiles."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from convlens.figures.drawing import (
    BY,
    DPI,
    add_axes,
    add_colour_bar,
    add_heading,
    add_text,
    blank_figure,
    short_number,
    split_labels,
)
from convlens.figures.figure import Figure
from convlens.figures.layout import GAP, HEADING, MARGIN, Box
from convlens.figures.shading import (
    FAINT,
    FRAME,
    INK,
    ROUNDING,
    Palette,
    as_colours,
    extend_for,
    largest_magnitude,
    reduced,
    scale_for,
)
from convlens.images.overview import Overview

MOST_LABELLED = 128  # more tiles share one scale, and only rows are numbered
_MOST_ELONGATED = 4  # a tile's longer side over its shorter
# In inches:
_LABELLED_TILE, _LABEL_WIDTH = 1.25, 1.1
_MOSAIC, _SMALLEST_TILE, _LARGEST_TILE = 10.5, 0.26, 0.7
_IMAGE = 2.6
_KERNEL = 0.36
_GUTTER = 0.07
_ROW_LABEL = 0.35


class _Tile(NamedTuple):
    values: NDArray[np.float64]
    low: float
    high: float

    @classmethod
    def of(cls, plane: Overview) -> _Tile:
        return cls(plane.shown(), *plane.finite_range or (0, 0))


class Sheet:
    """The picture and a key on the left, and the tiles on the right."""

    def __init__(self, image: tuple[int, ...], shapes: Sequence[tuple[int, ...]], with_kernels: bool) -> None:
        self.shapes, count = shapes, len(shapes)
        self.is_labelled = count <= MOST_LABELLED
        aspect = min(max(shapes[0][1] / shapes[0][0], 1 / _MOST_ELONGATED), _MOST_ELONGATED)
        if self.is_labelled:
            side, gutter, least_width, row_label = _LABELLED_TILE, 1.7 * _GUTTER, _LABEL_WIDTH, 0.0
            self.header = _KERNEL + 0.05 if with_kernels else 0.18
        else:
            side = max(_SMALLEST_TILE, min(_LARGEST_TILE, _MOSAIC / math.sqrt(count)))
            gutter, least_width, row_label, self.header = side / 14, 0.0, _ROW_LABEL, 0.0
        width, height = side * math.sqrt(aspect), side / math.sqrt(aspect)
        self.tile = Box(0, 0, max(width, least_width), height)
        self.step = (self.tile.width + gutter, self.header + height + gutter)
        self.across = columns_for(count, self.step[0] / self.step[1])
        self.image = Box(MARGIN, MARGIN + HEADING, _IMAGE, 1.4 * _IMAGE).holding(*image[:2])
        left = MARGIN + _IMAGE + 1.5 * GAP + row_label
        down = -(-count // self.across)
        self.grid = Box(left, MARGIN + HEADING, self.across * self.step[0] - gutter, down * self.step[1] - gutter)

    @property
    def tile_pixels(self) -> int:
        return round((2 if self.is_labelled else 1) * DPI * max(self.tile.width, self.tile.height))

    def draw(
        self, maps: Iterable[Overview], weights: Sequence[NDArray[Any]] | None, labels: Sequence[str], palette: Palette
    ) -> Figure:
        """Draw everything except the input picture."""
        tiles, (name, labels) = list(map(_Tile.of, maps)), split_labels(labels)
        key = Box(MARGIN, self.image.top + self.image.height + 0.4, 0.14, 1.7)
        bottom = max(self.grid.top + self.grid.height, key.top + key.height + 1.2)
        figure = blank_figure(self.grid.left + self.grid.width + MARGIN, bottom + MARGIN)
        sizes = ", ".join(dict.fromkeys(BY.join(map(str, shape)) for shape in self.shapes))
        low, high = min(tile.low for tile in tiles), max(tile.high for tile in tiles)
        facts = f"{len(tiles)} maps of {sizes}, from {short_number(low, 3)} to {short_number(high, 3)}"
        add_heading(figure, self.grid, self.grid.width, name or "maps", facts)
        # A layer's maps share their colours, so that a tile with one sign still shows which.
        is_signed = low < -ROUNDING * high
        if self.is_labelled:
            notes = self._draw_labelled(figure, key, tiles, weights, labels, palette, is_signed)
        else:
            notes = self._draw_mosaic(figure, key, tiles, labels, palette, is_signed)
        if not all(np.isfinite(tile.values).all() for tile in tiles):
            notes += f" {palette.missing.capitalize()}: no data."
        for line, text in enumerate(textwrap.wrap(notes, 40)):
            add_text(figure, MARGIN, key.top + key.height + 0.35 + 0.17 * line, text, 8.5, FAINT)
        return figure

    def _draw_labelled(
        self,
        figure: Figure,
        key: Box,
        tiles: list[_Tile],
        weights: Sequence[NDArray[Any]] | None,
        labels: Sequence[str],
        palette: Palette,
        is_signed: bool,
    ) -> str:
        page, sign = add_page(figure), "\N{PLUS-MINUS SIGN}" if is_signed else ""
        for index, (tile, label) in enumerate(zip(tiles, labels, strict=True)):
            row, column = divmod(index, self.across)
            left, top = self.grid.left + column * self.step[0], self.grid.top + row * self.step[1]
            box = self.tile._replace(left=left, top=top + self.header).holding(*self.shapes[index])
            limit = _limit(tile.values, tile.low, tile.high)
            shading = _shading(palette, is_signed, limit)
            add_tile(page, box, tile.values, cmap=shading.cmap, norm=shading.norm)
            end = sign + short_number(limit, 2) if limit else "all 0"
            if weights is None:
                add_text(figure, left, box.top - 0.05, label, 8, INK, box.width - 0.5, "bold")
                page.text(left + box.width, box.top - 0.05, end, size=7.5, color=FAINT, ha="right")
                continue
            add_kernel(page, Box(left, top, _KERNEL, _KERNEL), weights[index], palette.signed)
            room = self.tile.width - _KERNEL - 0.07
            add_text(figure, left + _KERNEL + 0.07, top + 0.15, label, 8.5, INK, room, "bold")
            add_text(figure, left + _KERNEL + 0.07, top + 0.32, end, 7.5, FAINT, room)
        bar = add_colour_bar(figure, key, _shading(palette, is_signed, 1), "neither")
        ticks = {-1: "\N{MINUS SIGN}limit", 0: "0", 1: "+limit"} if is_signed else {0: "0", 1: "limit"}
        bar.set_ticks(list(ticks), labels=list(ticks.values()))
        notes = "Each map has a scale of its own, whose limit is given above it."
        if weights is not None:
            channels = {each.shape[2] for each in weights if each.ndim == 3}
            notes += " Beside that is its kernel"
            if 3 in channels:
                notes += ", in colour, with zero as grey"
            notes += "".join(f", summed over its {count} channels" for count in channels - {3}) + "."
        return notes

    def _draw_mosaic(
        self, figure: Figure, key: Box, tiles: list[_Tile], labels: Sequence[str], palette: Palette, is_signed: bool
    ) -> str:
        """One picture for all the tiles, since thousands of their own would take long to draw."""
        values = np.concatenate([tile.values.ravel() for tile in tiles])
        low, high = min(tile.low for tile in tiles), max(tile.high for tile in tiles)
        limit = _limit(values[values != 0], low, high)  # deep in a network, most values are 0
        shading = _shading(palette, is_signed, limit)
        scale = 2 * DPI
        canvas = np.full((round(self.grid.height * scale) + 1, round(self.grid.width * scale) + 1, 4), 255, np.uint8)
        for index, tile in enumerate(tiles):
            row, column = divmod(index, self.across)
            top, left = round(row * self.step[1] * scale), round(column * self.step[0] * scale)
            sides = (int(self.tile.height * scale), int(self.tile.width * scale))
            down, across = (
                np.arange(side) * cells // side for side, cells in zip(sides, tile.values.shape, strict=True)
            )
            coloured = shading.to_rgba(tile.values, bytes=True)
            canvas[top : top + sides[0], left : left + sides[1]] = coloured[down][:, across]
        axes = add_axes(figure, self.grid)
        axes.set_axis_off()
        axes.imshow(canvas, aspect="auto", origin="upper")
        for column in range(0, self.across, 4):
            place = (self.grid.left + column * self.step[0], self.grid.top + self.grid.height + 0.16)
            add_text(figure, *place, f"+{column}", 7.5, FAINT)
        for row, label in enumerate(labels[:: self.across]):
            baseline = self.grid.top + row * self.step[1] + self.tile.height / 2 + 0.04
            add_text(figure, self.grid.left - _ROW_LABEL, baseline, label, 7.5, FAINT, _ROW_LABEL - 0.04)
        bar = add_colour_bar(figure, key, shading, extend_for(low < -limit, high > limit))
        bar.ax.locator_params(nbins=5)
        strongest = sorted(range(len(tiles)), key=lambda index: -max(tiles[index].high, -tiles[index].low))[:5]
        notes = f"All maps share this scale. Each row holds {self.across}, counted on from the one named on its left."
        if limit:
            notes += f" The strongest peaks are in {', '.join(labels[index] for index in strongest)}."
        return notes


def columns_for(count: int, cell_aspect: float, aspect: float = 1.4) -> int:
    """The columns for a grid of about that `aspect` ratio. Full rows are preferred, and rows of 4, 8, 12..."""

    def cost(across: int) -> float:
        misfit = abs(math.log(across * cell_aspect / -(-count // across) / aspect))
        empty = -count % across
        return 1.2 * misfit + 0.3 * (empty > 0) + 0.5 * empty / across + 0.1 * (across % 4 > 0)

    return min(range(1, count + 1), key=cost)


def add_page(figure: Figure, box: Box | None = None) -> Axes:
    """One Axes for many tiles, over the figure or a `box` of it, in inches from the figure's top left corner."""
    box = box or Box(0, 0, *figure.get_size_inches())
    page = add_axes(figure, box)
    page.set(xlim=(box.left, box.left + box.width), ylim=(box.top + box.height, box.top), autoscale_on=False)
    page.set_axis_off()
    return page


def add_tile(page: Axes, box: Box, values: NDArray[Any], **style: Any) -> None:
    extent = (box.left, box.left + box.width, box.top + box.height, box.top)
    page.imshow(values, extent=extent, aspect="auto", origin="upper", **style)
    page.add_artist(Rectangle((box.left, box.top), box.width, box.height, fill=False, ec=FRAME, lw=0.5, clip_on=False))


def add_kernel(page: Axes, room: Box, weights: NDArray[Any], colours: Colormap) -> None:
    """A kernel on a scale of its own: three channels as colours, and any others summed."""
    weights = weights if weights.shape[2:] in ((), (3,)) else weights.sum(axis=2)
    rows, columns = weights.shape[:2]
    cell = min(room.width / columns, room.height / rows)
    box = room._replace(width=max(columns * cell, 0.04), height=max(rows * cell, 0.04))
    shown = reduced(weights, round(2 * DPI * room.width), keep_peaks=True)
    if shown.ndim == 3:
        return add_tile(page, box, as_colours(shown), interpolation="nearest")
    limit = 1.2 * largest_magnitude(shown) or 1
    add_tile(page, box, shown, cmap=colours, vmin=-limit, vmax=limit, interpolation="nearest")


def _limit(values: NDArray[Any], low: float, high: float) -> float:
    """How far from zero the scale goes."""
    if low == high or not values.size:
        return max(-low, high)
    scale = scale_for(values, low, high)
    return min(max(-scale.low, scale.high), max(-low, high))


def _shading(palette: Palette, is_signed: bool, limit: float) -> ScalarMappable:
    limit = limit or 1
    if is_signed:
        return ScalarMappable(Normalize(-limit, limit), palette.signed)
    return ScalarMappable(Normalize(0, limit), palette.strength)
