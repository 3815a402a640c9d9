"""One panel of the figure of maps: the picture, or a map with its kernel and colour bar."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from convlens.figures.drawing import (
    BY,
    POINTS_PER_INCH,
    SMALLEST_POINTS,
    add_colour_bar,
    add_framed_axes,
    add_heading,
    add_text,
    pixels_along,
    short_number,
)
from convlens.figures.figure import Figure
from convlens.figures.layout import KERNEL, SIDE_GAP, Box
from convlens.figures.shading import (
    DEFAULT_PALETTE,
    FAINT,
    Palette,
    Scale,
    as_colours,
    finite_range,
    ink_on,
    largest_magnitude,
    reduced,
    scale_for,
)
from convlens.figures.sheet import add_page, add_tile
from convlens.images.overview import Overview

_LONGEST_PRINTED_SIDE = 12
_MOST_CHANNELS_APART = 16

_TextLengths = dict[tuple[int, ...], int]  # by a panel's shape, the characters in its longest number


def draw_image(figure: Figure, room: Box, image: Overview, title: str, white: float) -> None:
    box = room.holding(*image.shape[:2])
    axes, shown = add_framed_axes(figure, box), image.means()
    facts = BY.join(map(str, image.shape))
    if shown.ndim == 3:
        if finite := finite_range(shown):
            white = max(white, finite[1])
        axes.imshow(np.nan_to_num(shown / white).clip(0, 1), aspect="auto", origin="upper")
    else:
        if image.shape[2:] > (1,):
            facts += ", channel 0"
        _shade(axes, box, shown, scale_for(shown, *finite_range(shown) or (0, 1), may_centre=False))
        facts += _missing_note(image, DEFAULT_PALETTE)
    add_heading(figure, box, max(room.width, 1.6), title, facts)


def draw_map(
    figure: Figure,
    room: Box,
    plane: Overview,
    weights: NDArray[Any] | None,
    label: str,
    lengths: tuple[_TextLengths, _TextLengths],
    palette: Palette,
) -> None:
    """`lengths` holds the text lengths of the maps, and of the kernels."""
    box, finite = room.holding(*plane.shape), plane.finite_range
    low, high = finite or (0, 1)
    shown = plane.shown()
    scale = scale_for(shown, low, high, palette)
    drawn = _shade(add_framed_axes(figure, box), box, shown, scale, lengths[0])
    facts = BY.join(map(str, plane.shape))
    if finite:
        facts += f", from {short_number(low, 3)} to {short_number(high, 3)}"
    add_heading(figure, box, room.width + KERNEL, label, facts + _missing_note(plane, palette))

    left, top = box.left + box.width + SIDE_GAP, box.top
    if weights is not None:
        top = _draw_kernel(figure, Box(left, top, KERNEL, KERNEL), weights, lengths[1], palette.signed)
    bar_box = Box(left, top, 0.12, max(box.top + box.height - top, 0.7))
    bar = add_colour_bar(figure, bar_box, drawn, scale.extend)
    ticks = MaxNLocator(6 if bar_box.height > 1.5 else 3, steps=[1, 2, 5, 10], symmetric=scale.low == -scale.high)
    values = [tick for tick in ticks.tick_values(scale.low, scale.high) if scale.low <= tick <= scale.high]
    bar.set_ticks(values, labels=[short_number(value, 6) for value in values])


def _draw_kernel(figure: Figure, room: Box, weights: NDArray[Any], lengths: _TextLengths, colours: Colormap) -> float:
    """Draw the weights, as numbers if they are few, and return where the free space under them begins."""
    caption = BY.join(map(str, weights.shape))
    if weights.shape[2:] not in ((), (3,)):
        if weights.shape[2] <= _MOST_CHANNELS_APART:
            return _draw_channels(figure, room, weights, colours)
        weights, caption = weights.sum(axis=2), f"sum of {weights.shape[2]} channels"
    rows, columns = weights.shape[:2]
    cell = min(room.width / 3, room.width / max(rows, columns))
    box = room._replace(width=max(columns * cell, 0.06), height=max(rows * cell, 0.06))
    shown = reduced(weights, pixels_along(box), keep_peaks=True)
    # The darkest ends of the scale are left out, so that the kernel draws less attention than its map.
    limit = 1.5 * (largest_magnitude(shown) or 1)
    axes = add_framed_axes(figure, box)
    if shown.ndim == 3:
        axes.imshow(as_colours(shown), aspect="auto", origin="upper", interpolation="nearest")
    else:
        _shade(axes, box, shown, Scale(colours, -limit, limit, "neither"), lengths).set_interpolation("nearest")
    if axes.texts and not caption.startswith("sum"):
        return box.top + box.height + 0.18
    add_text(figure, box.left, box.top + box.height + 0.14, caption, 8, FAINT, KERNEL + 0.25)
    return box.top + box.height + 0.28


def _draw_channels(figure: Figure, room: Box, weights: NDArray[Any], colours: Colormap) -> float:
    """A kernel for each input channel, row by row and on one scale. Their sum would hide which are read."""
    rows, columns, channels = weights.shape
    across = math.ceil(math.sqrt(channels))
    down = -(-channels // across)
    cell = min(room.width / (across * (columns + 1) - 1), room.height / (down * (rows + 1) - 1))
    box = room._replace(width=(across * (columns + 1) - 1) * cell, height=(down * (rows + 1) - 1) * cell)
    axes = add_page(figure, box)
    limit = 1.2 * (largest_magnitude(weights) or 1)
    for channel in range(channels):
        row, column = divmod(channel, across)
        left, top = box.left + column * (columns + 1) * cell, box.top + row * (rows + 1) * cell
        tile = Box(left, top, columns * cell, rows * cell)
        add_tile(axes, tile, weights[..., channel], cmap=colours, vmin=-limit, vmax=limit, interpolation="nearest")
    caption = f"{channels} inputs, {rows}{BY}{columns}"
    add_text(figure, box.left, box.top + box.height + 0.14, caption, 8, FAINT, KERNEL + 0.25)
    return box.top + box.height + 0.28


def is_printed(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and max(shape) <= _LONGEST_PRINTED_SIDE


def text_lengths(panels: Iterable[NDArray[Any]]) -> _TextLengths:
    """The longest number in the panels of each shape, so that all of them have numbers, of one size, or none."""
    lengths: _TextLengths = {}
    for values in panels:
        lengths[values.shape] = max(lengths.get(values.shape, 0), *(len(_cell_text(float(x))) for x in values.flat))
    return lengths


def _shade(axes: Axes, box: Box, values: NDArray[Any], scale: Scale, lengths: _TextLengths | None = None) -> AxesImage:
    """Draw `values` as colours, and as numbers too where they are few enough to read."""
    drawn = axes.imshow(values, scale.colours, vmin=scale.low, vmax=scale.high, aspect="auto", origin="upper")
    if not is_printed(values.shape):
        return drawn
    texts = {place: _cell_text(float(value)) for place, value in np.ndenumerate(values)}
    cell_points = POINTS_PER_INCH * min(box.width / values.shape[1], box.height / values.shape[0])
    longest = max((lengths or {}).get(values.shape, 0), *map(len, texts.values()))
    points = min(9, cell_points / (0.62 * longest + 0.3))
    if points >= SMALLEST_POINTS:
        inks = ink_on(drawn.to_rgba(values))
        for (row, column), text in texts.items():
            axes.text(column, row, text, size=points, color=inks[row, column], ha="center", va="center_baseline")
    return drawn


def _cell_text(value: float) -> str:
    """Short enough for a cell: ".25", "3.1", "127" or "12345"."""
    if abs(value) >= 10:
        return short_number(value, 5 if value.is_integer() else 3)
    return re.sub(r"^(\D?)0\.", r"\1.", short_number(value, 2))


def _missing_note(plane: Overview, palette: Palette) -> str:
    return "" if plane.all_finite else f", {palette.missing}: no data"
