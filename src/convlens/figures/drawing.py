"""What the figures share: their colours, and axes and text placed in inches."""

from __future__ import annotations

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter
from numpy.typing import ArrayLike, NDArray

from convlens.figures.figure import Figure
from convlens.figures.layout import Box
from convlens.figures.shading import FAINT, FRAME, INK, Extend
from convlens.ops import masks
from convlens.ops.arguments import as_pixels
from convlens.ops.tables import text_width

DPI = 130
POINTS_PER_INCH = 72
SMALLEST_POINTS = 5  # smaller numbers in a cell cannot be read, and are left out
_LEAST_SHRINK = 0.75  # of a text's size, before it is shortened
_FEWEST_COLUMNS = 3  # a letter at each side of the ellipsis
BY = " \N{MULTIPLICATION SIGN} "


def real_array(name: str, given: ArrayLike, ranks: tuple[int, ...]) -> NDArray[Any]:
    pixels = as_pixels(given.compute() if hasattr(given, "compute") else given, name, as_rgb=True, masked=True)
    array: NDArray[Any] = masks.with_nans(pixels) if masks.has_mask(pixels) else pixels
    if array.dtype.kind not in "buif":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim not in ranks or array.size == 0:
        raise ValueError(f"{name} must have 2 or 3 axes and not be empty, but its shape is {array.shape}")
    return array


def short_number(value: float, digits: int) -> str:
    """`value` to that many significant digits, with a true minus, and no exponent for everyday sizes."""
    return f"{float(f'{value:.{digits}g}') + 0:g}".replace("-", "\N{MINUS SIGN}")


def pixels_along(box: Box) -> int:
    """The longest side to reduce an array to: twice the panel's pixels, so that Matplotlib can antialias it."""
    return round(2 * DPI * max(box.width, box.height))


def blank_figure(width: float, height: float) -> Figure:
    figure = Figure((width, height), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    return figure


def split_labels(labels: Sequence[str]) -> tuple[str, list[str]]:
    """The words that all the labels share, and what is left of each, as in "conv1" and "0", "1"."""
    words = [label.removesuffix(", flipped").split(" ") for label in labels]
    shared = next((n for n, same in enumerate(zip(*words, strict=False)) if len(set(same)) > 1), len(words[0]))
    shared = min(shared, min(map(len, words)) - 1)
    name = " ".join(words[0][:shared])
    if shared and labels[0].endswith(", flipped"):
        name += ", flipped"
    return name, [" ".join(each[shared:]) for each in words]


def add_axes(figure: Figure, box: Box) -> Axes:
    width, height = figure.get_size_inches()
    bottom = height - box.top - box.height
    return figure.add_axes((box.left / width, bottom / height, box.width / width, box.height / height))


def add_framed_axes(figure: Figure, box: Box) -> Axes:
    axes = add_axes(figure, box)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(edgecolor=FRAME, linewidth=0.6)
    return axes


def add_colour_bar(figure: Figure, box: Box, drawn: ScalarMappable, extend: Extend) -> Colorbar:
    bar = figure.colorbar(drawn, add_axes(figure, box), extend=extend, extendfrac=0.08 / box.height)
    bar.formatter = FuncFormatter(lambda value, _: short_number(value, 4))
    bar.ax.tick_params(labelsize=8, length=2, color=FRAME, labelcolor=FAINT)
    bar.ax.spines[:].set_edgecolor(FRAME)
    # In a PDF or SVG, each rasterised bar would cost a canvas as large as the figure. Edges hide the seams.
    if bar.solids:
        bar.solids.set(rasterized=False, edgecolor="face", linewidth=0.3)
    return bar


def add_heading(figure: Figure, box: Box, width: float, title: str, facts: str) -> None:
    add_text(figure, box.left, box.top - 0.27, title, 11, INK, width, "bold")
    add_text(figure, box.left, box.top - 0.09, facts, 8.5, FAINT, width + 0.3)


def add_text(
    figure: Figure,
    left: float,
    baseline: float,
    text: str,
    points: float,
    colour: str,
    width: float = np.inf,
    weight: str = "normal",
) -> None:
    """Plain text, made to fit `width`: first by a smaller size, then by leaving out its middle."""
    size, (text, style) = figure.get_size_inches(), figure.fonts.prepared(text, weight)
    artist = figure.text(left / size[0], 1 - baseline / size[1], text, size=points, color=colour, weight=weight)
    artist.update(style)
    needed = _inches(artist)
    if needed <= width:
        return
    shrink = max(width / needed, _LEAST_SHRINK)
    artist.set_fontsize(points * shrink)
    needed, columns = needed * shrink, text_width(text)
    while width < 0.99 * needed and columns > _FEWEST_COLUMNS:
        columns = max(_FEWEST_COLUMNS, int(columns * width / needed))
        artist.set_text(shortened(text, columns))
        needed = _inches(artist)


def _inches(artist: Text) -> float:
    points = text_to_path.get_text_width_height_descent(artist.get_text(), artist.get_fontproperties(), False)[0]
    return points / POINTS_PER_INCH


def shortened(text: str, columns: int) -> str:
    """`text` without as much of its middle as makes it that wide. A letter keeps its accents and vowel signs."""
    if text_width(text) <= columns:
        return text
    starts = [place for place, letter in enumerate(text) if not unicodedata.category(letter).startswith("M")] or [0]
    letters = [text[start:end] for start, end in pairwise([*starts, len(text)])]
    head, tail = (
        max(1, bisect_right(list(accumulate(map(text_width, side))), room))
        for side, room in ((letters, columns // 2), (letters[::-1], (columns - 1) // 2))
    )
    if head + tail >= len(letters):
        return text
    return "".join([*letters[:head], "\N{HORIZONTAL ELLIPSIS}", *letters[-tail:]])


def name_ticks(figure: Figure, axis: Axis, places: Sequence[int], names: Sequence[str], **placing: Any) -> None:
    prepared = [figure.fonts.prepared(name) for name in names]
    axis.set_ticks(places, [text for text, _ in prepared], **placing)
    for tick, (_, style) in zip(axis.get_major_ticks(), prepared, strict=True):
        tick.label1.update(style)
