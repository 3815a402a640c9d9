"""Maps of one pixel, such as a classifier's scores, as a chart."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from convlens.figures.drawing import (
    BY,
    FAINT,
    FRAME,
    INK,
    add_axes,
    add_heading,
    add_text,
    blank_figure,
    short_number,
    split_labels,
)
from convlens.figures.layout import HEADING, MARGIN, Box
from convlens.figures.shading import SIGNED, finite_range

VALUES_IMAGE = Box(MARGIN, MARGIN + HEADING, 2.8, 3.1)
_CHART = VALUES_IMAGE._replace(left=4.0, width=7.6, height=2.8)
_RANKING = VALUES_IMAGE._replace(left=12.0, width=1.5)
_RANKED = 5
_MOST_BARS = 64


def plot_values(values: NDArray[np.float64], labels: Sequence[str]) -> Figure:
    """A bar or a dot for each value and a list of the highest, with room for the picture at `VALUES_IMAGE`."""
    name, labels = split_labels(labels)
    figure = blank_figure(_RANKING.left + _RANKING.width + MARGIN, VALUES_IMAGE.top + VALUES_IMAGE.height + MARGIN)
    finite = np.flatnonzero(np.isfinite(values))
    facts = f"{len(values)} maps of 1{BY}1"
    if ends := finite_range(values):
        facts += ", from {} to {}".format(*(short_number(end, 3) for end in ends))
    missing = len(values) - len(finite)
    add_heading(figure, _CHART, _CHART.width, name or "maps", facts + f", {missing} with no data" * bool(missing))

    axes = add_axes(figure, _CHART)
    highest = finite[np.argsort(-values[finite], kind="stable")[:_RANKED]]
    red, blue = SIGNED(0.85), SIGNED(0.15)
    if len(values) <= _MOST_BARS:
        axes.bar(finite, values[finite], color=[blue if value < 0 else red for value in values[finite]])
        axes.axhline(0, color=FRAME, linewidth=0.6, zorder=0)
    else:
        axes.plot(finite, values[finite], "o", color=blue, markersize=2.4, markeredgewidth=0)
        axes.plot(highest, values[highest], "o", color=red, markersize=5.5, markeredgewidth=0)
    axes.set_xlim(-0.6 - len(values) / 200, 1.005 * len(values) - 0.4)
    axes.margins(y=0.1)
    ticks = MaxNLocator(20 if len(values) <= 20 else 10, steps=[1, 2, 5, 10], integer=True).tick_values(
        0, len(values) - 1
    )
    places = [int(tick) for tick in ticks if 0 <= tick < len(values)]
    axes.set_xticks(places, [labels[place][:12] for place in places], parse_math=False)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value, 4)))
    axes.tick_params(labelsize=8, length=2, color=FRAME, labelcolor=FAINT)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_edgecolor(FRAME)

    add_heading(figure, _RANKING, _RANKING.width, "Highest", "map and value")
    for line, place in enumerate(highest):
        baseline = _RANKING.top + 0.25 + 0.27 * line
        add_text(figure, _RANKING.left, baseline, labels[place], 10, INK, 0.6, "bold")
        add_text(figure, _RANKING.left + 0.7, baseline, short_number(values[place], 3), 10, INK, 0.8)
    return figure
