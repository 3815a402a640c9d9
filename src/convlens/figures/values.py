"""Maps of one pixel, such as a classifier's scores, as a chart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from convlens.figures.drawing import (
    BY,
    add_axes,
    add_heading,
    add_text,
    blank_figure,
    name_ticks,
    short_number,
    shortened,
)
from convlens.figures.figure import Figure
from convlens.figures.layout import HEADING, MARGIN, Box
from convlens.figures.shading import FAINT, FRAME, INK, Palette, finite_range
from convlens.ops.tables import text_width

VALUES_IMAGE = Box(MARGIN, MARGIN + HEADING, 2.8, 3.1)
_CHART = VALUES_IMAGE._replace(left=4.0, width=7.6, height=2.8)
_RANKING = VALUES_IMAGE._replace(left=12.0, width=1.5)
_LETTER = 0.1  # inches, in the ranking
_RANKED = 5
_MOST_BARS = 64
_LONGEST_UPRIGHT, _LONGEST_LABEL = 4, 14  # characters in a tick's label


class ChartKind(NamedTuple):
    """The wording of a chart, and the order of its ranking."""

    counted: str  # what the values are
    best: str  # the title of the ranking
    columns: str
    sign: int  # 1 ranks the highest first, and -1 the lowest


MAPS = ChartKind(f"maps of 1{BY}1", "Highest", "map and value", 1)
SCORES = ChartKind("class scores, before the softmax", "Highest", "class and score", 1)
DISTANCES = ChartKind("squared distances from the classes' targets", "Nearest", "class and distance", -1)


def plot_values(
    values: NDArray[np.float64], name: str, labels: Sequence[str], kind: ChartKind, palette: Palette
) -> Figure:
    """A bar or a dot for each value and a list of the best, with room for the picture at `VALUES_IMAGE`."""
    finite = np.flatnonzero(np.isfinite(values))
    best = finite[np.argsort(-kind.sign * values[finite], kind="stable")[:_RANKED]]
    names = min(2.6, max(0.6, _LETTER * max((text_width(labels[place]) for place in best), default=0)))
    is_slanted = max(map(text_width, labels)) > _LONGEST_UPRIGHT
    bottom = VALUES_IMAGE.top + VALUES_IMAGE.height + (0.5 if is_slanted else 0)
    figure = blank_figure(_RANKING.left + names + 0.9 + MARGIN, bottom + MARGIN)
    facts = f"{len(values)} {kind.counted}"
    if ends := finite_range(values):
        facts += ", from {} to {}".format(*(short_number(end, 3) for end in ends))
    if missing := len(values) - len(finite):
        facts += f", {missing} with no data"
    add_heading(figure, _CHART, _CHART.width, name or "maps", facts)

    axes = add_axes(figure, _CHART)
    red, blue = palette.signed(0.85), palette.signed(0.15)
    if kind is not MAPS and palette.is_chosen:  # the winner must stand out from the other bars' pale grey
        red, blue = sorted((red, blue), key=lambda colour: sum(colour[:3]))
    # One end of a chosen colour map may be as pale as the page.
    outline: dict[str, Any] = {"edgecolor": FAINT, "linewidth": 0.4} if palette.is_chosen else {}
    if len(values) <= _MOST_BARS:
        is_red, other = (values[finite] >= 0, blue) if kind is MAPS else (np.isin(finite, best[:1]), FRAME)
        axes.bar(finite, values[finite], color=[red if each else other for each in is_red], **outline)
        axes.axhline(0, color=FRAME, linewidth=0.6, zorder=0)
    else:
        for dots, colour, size in ((finite, blue, 2.4), (best, red, 5.5)):
            axes.plot(
                dots, values[dots], "o", color=colour, markersize=size, mec=FAINT, mew=outline.get("linewidth", 0)
            )
    axes.set_xlim(-0.6 - len(values) / 200, 1.005 * len(values) - 0.4)
    axes.margins(y=0.1)
    locator = MaxNLocator(20 if len(values) <= 20 else 10, steps=[1, 2, 5, 10], integer=True)
    ticks = locator.tick_values(0, len(values) - 1)
    places = [int(tick) for tick in ticks if 0 <= tick < len(values)]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    name_ticks(figure, axes.xaxis, places, [shortened(labels[place], _LONGEST_LABEL) for place in places], **slant)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value, 4)))
    axes.tick_params(labelsize=8, length=2, color=FRAME, labelcolor=FAINT)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_edgecolor(FRAME)

    add_heading(figure, _RANKING, _RANKING.width, kind.best, kind.columns)
    for line, place in enumerate(best):
        baseline = _RANKING.top + 0.25 + 0.27 * line
        add_text(figure, _RANKING.left, baseline, labels[place], 10, INK, names, "bold")
        add_text(figure, _RANKING.left + names + 0.1, baseline, short_number(values[place], 3), 10, INK, 0.8)
    return figure
