"""The figure of a large bank, such as a trained layer's: every kernel as a tile."""

from __future__ import annotations

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from convlens.figures.drawing import (
    BY,
    add_colour_bar,
    add_heading,
    add_text,
    blank_figure,
    short_number,
    split_labels,
)
from convlens.figures.figure import Figure
from convlens.figures.layout import HEADING, MARGIN, Box
from convlens.figures.shading import FAINT, INK, OUTLIER_SHARE, Palette, extend_for
from convlens.figures.sheet import add_kernel, add_page, add_tile, columns_for
from convlens.kernels.analysis import joint_response
from convlens.kernels.named import NamedKernel

MOST_TILES = 256
_MOST_ROWS, _MOST_COLUMNS = 32, 64  # filters and channels of a deep bank
_TILE, _GUTTER, _LABEL, _LINE = 0.72, 0.09, 0.17, 0.12
_LONGEST_SHORT_LABEL = 4
_GUTTER_COLOUR = (197, 203, 211)
_KERNEL_PIXELS, _GUTTER_PIXELS = 40, 2  # of each cell in a deep bank's grid
_CELL_PIXELS = _KERNEL_PIXELS + 2 * _GUTTER_PIXELS
_TOP = MARGIN + HEADING


def plot_bank(named: NamedKernel, title: str | None, labels: list[str] | None, palette: Palette) -> Figure:
    name, members = split_labels(named.labels)
    plot = _plot_tiles if named.channels in (1, 3) else _plot_deep
    return plot(named, name if title is None else title, labels or members, palette)


def _plot_tiles(named: NamedKernel, name: str, labels: list[str], palette: Palette) -> Figure:
    """The kernels on the left, and their frequency responses at the same places on the right."""
    bank = named.bank[:MOST_TILES]
    has_two_lines = not _are_short(labels)
    header = _LABEL + _LINE if has_two_lines else _LABEL
    step_x, step_y = _TILE + _GUTTER, header + _TILE + _GUTTER / 2
    across = max(columns_for(len(bank), step_x / step_y, aspect=0.95), 4)
    weights = Box(MARGIN, _TOP, across * step_x - _GUTTER, -(-len(bank) // across) * step_y)
    gains = weights._replace(left=weights.left + weights.width + 0.6)
    figure = blank_figure(gains.left + gains.width + MARGIN, _TOP + weights.height + MARGIN + 0.35)
    page = add_page(figure)
    for index, (kernel, label) in enumerate(zip(bank, labels, strict=False)):
        row, column = divmod(index, across)
        left, right = (
            Box(x.left + column * step_x, _TOP + row * step_y + header, _TILE, _TILE) for x in (weights, gains)
        )
        add_kernel(page, left, kernel, palette.signed)
        gain = joint_response(kernel, 65)
        add_tile(page, right, gain, cmap=palette.strength, vmin=0, vmax=gain.max() or 1, interpolation="bilinear")
        for box, peak in ((left, np.abs(kernel).max()), (right, gain.max())):
            baseline = box.top - 0.04
            if has_two_lines:
                add_text(figure, box.left, baseline - _LINE, label, 7.5, INK, _TILE, "bold")
            else:
                add_text(figure, box.left, baseline, label, 7.5, INK, 0.3, "bold")
            page.text(box.left + _TILE, baseline, short_number(peak, 2), size=6.5, color=FAINT, ha="right")
    facts = f"{_count_shown(len(bank), len(named.bank))} kernels of {BY.join(map(str, bank.shape[1:]))}"
    add_heading(figure, weights, weights.width, name, facts)
    add_heading(figure, gains, gains.width, "Frequency response", "flat areas at the centre, fine stripes at the sides")
    key, no_gain = "Red is positive and blue negative.", "Black is no gain."
    if palette.is_chosen:
        key, no_gain = "Zero is the middle of the colour map.", "The start of the colour map is no gain."
    if named.channels == 3:
        key = "In colour, with zero as grey."
    notes = [
        (key, "Each is scaled to its largest weight, given above it."),
        (no_gain, "Each is scaled to its highest gain, given above it."),
    ]
    for box, lines in zip((weights, gains), notes, strict=True):
        for line, text in enumerate(lines):
            add_text(figure, box.left, _TOP + box.height + 0.2 + 0.17 * line, text, 8.5, FAINT, box.width)
    return figure


def _plot_deep(named: NamedKernel, name: str, labels: list[str], palette: Palette) -> Figure:
    """A row for each filter and a column for each channel, on one scale."""
    height, width = named.size
    bank = named.bank[:_MOST_ROWS, ..., :_MOST_COLUMNS]
    rows, columns = len(bank), bank.shape[3]
    cell = min(0.7, 13 / columns)
    label_width = 0.36 if _are_short(labels) else 1.1
    grid = Box(MARGIN + label_width + 0.04, _TOP + 0.25, columns * cell, rows * cell)
    bar = Box(grid.left + grid.width + 0.15, grid.top, 0.12, min(max(grid.height, 1.2), 2.5))
    figure = blank_figure(max(bar.left + 0.7, 7) + MARGIN, grid.top + max(grid.height, bar.height) + MARGIN)
    limit = float(np.quantile(np.abs(bank), 1 - OUTLIER_SHARE)) or float(np.abs(bank).max()) or 1
    shading = ScalarMappable(Normalize(-limit, limit), palette.signed)
    down, across = (np.arange(_KERNEL_PIXELS) * side // _KERNEL_PIXELS for side in (height, width))
    tiles = shading.to_rgba(bank[:, down][:, :, across].transpose(0, 3, 1, 2).reshape(1, -1), bytes=True)
    padded = np.full((rows, columns, _CELL_PIXELS, _CELL_PIXELS, 4), (*_GUTTER_COLOUR, 255), np.uint8)
    inside = slice(_GUTTER_PIXELS, -_GUTTER_PIXELS)
    padded[:, :, inside, inside] = tiles.reshape(rows, columns, _KERNEL_PIXELS, _KERNEL_PIXELS, 4)
    page = add_page(figure)
    add_tile(page, grid, padded.transpose(0, 2, 1, 3, 4).reshape(rows * _CELL_PIXELS, columns * _CELL_PIXELS, 4))
    for row, label in enumerate(labels[:rows]):
        add_text(figure, MARGIN, grid.top + (row + 0.5) * cell + 0.04, label, 7.5, FAINT, label_width)
    for column in range(0, columns, 4 if columns > 16 else 1):
        page.text(grid.left + (column + 0.5) * cell, grid.top - 0.06, str(column), size=7.5, color=FAINT, ha="center")
    facts = (
        f"{_count_shown(rows, len(named.bank))} kernels of {height}{BY}{width}, one a row, "
        f"over {_count_shown(columns, named.channels)} channels, one a column"
    )
    add_heading(figure, Box(MARGIN, _TOP, 0, 0), max(grid.width, 6), name, facts)
    add_colour_bar(figure, bar, shading, extend_for(bank.min() < -limit, bank.max() > limit))
    return figure


def _are_short(labels: list[str]) -> bool:
    """Whether they need no more room than a kernel's number."""
    return all(len(label) <= _LONGEST_SHORT_LABEL and label.isascii() for label in labels)


def _count_shown(shown: int, count: int) -> str:
    return str(count) if shown == count else f"the first {shown} of {count}"
