"""How training went: loss and error by epoch, and the confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from convlens.figures.drawing import DPI, name_ticks, shortened
from convlens.figures.figure import Figure, makes_figure
from convlens.figures.shading import FAINT, FRAME, INK
from convlens.ops.tables import text_width

COLOURS = ("#8a94a0", "#1f6fd0")
MOST_CLASSES, MOST_NUMBERED = 40, 16  # in the confusion matrix, and with counts in its cells
_MOST_MARKED_EPOCHS = 29
_LONGEST_NAME = 18
_UPRIGHT_LETTERS = 50  # the class names that fit side by side under the matrix


class Curve(NamedTuple):
    name: str
    losses: Sequence[float]
    errors: Sequence[float]


@makes_figure
def plot_training(
    curves: Sequence[Curve], kept: int, classes: Sequence[str], labels: NDArray[Any], answers: NDArray[Any]
) -> Figure:
    """`labels` and `answers` are of the last curve's pictures, under the model of epoch `kept`."""
    figure = Figure((11, 5.4), DPI, layout="constrained")
    panels = figure.subplot_mosaic([["loss", "matrix"], ["error", "matrix"]], width_ratios=[1, 1.05])
    for name, title, scale, unit in (("loss", "Loss", 1, ""), ("error", "Error", 100, "%")):
        values = [np.multiply(curve.losses if name == "loss" else curve.errors, scale) for curve in curves]
        _draw_curves(panels[name], title, unit, dict(zip((curve.name for curve in curves), values, strict=True)), kept)
    panels["loss"].legend(frameon=False, fontsize=9)
    panels["error"].set_xlabel("epoch", color=FAINT)
    _draw_confusion(figure, panels["matrix"], curves[-1].name, classes, labels, answers)
    for axes in panels.values():
        axes.spines[:].set_edgecolor(FRAME)
        axes.tick_params(which="both", color=FRAME, labelcolor=FAINT, labelsize=8)
    return figure


def _title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", size=11, weight="bold", color=INK)


def _draw_curves(axes: Axes, title: str, unit: str, curves: dict[str, NDArray[Any]], kept: int) -> None:
    for (name, values), colour in zip(curves.items(), COLOURS, strict=False):
        marker = "." if len(values) <= _MOST_MARKED_EPOCHS else ""
        axes.plot(np.arange(1, len(values) + 1), values, color=colour, label=name, marker=marker)
    axes.axvline(kept, color=INK, linestyle=":", linewidth=1, label=f"kept: epoch {kept}")
    every = np.concatenate(list(curves.values()))
    if every.max() > 10 * every[every > 0].min(initial=np.inf):
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}{unit}"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y", color=FRAME, linewidth=0.4)
    axes.spines[["top", "right"]].set_visible(False)
    _title(axes, title)


def _draw_confusion(
    figure: Figure, axes: Axes, name: str, classes: Sequence[str], labels: NDArray[Any], answers: NDArray[Any]
) -> None:
    wrong = labels != answers
    mistakes = np.bincount(np.concatenate([labels[wrong], answers[wrong]]), minlength=len(classes))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    counts = (labels == shown[:, None]).astype(np.int64) @ (answers[:, None] == shown)
    right = np.eye(len(shown), dtype=bool)
    # Each has its own scale, or the few mistakes would not show beside the right answers.
    for cells, colours in ((right, "Blues"), (~right, "Oranges")):
        scale = PowerNorm(0.7, 0, 2 * max(1, counts[cells].max()))
        axes.imshow(np.ma.masked_where(~cells | (counts == 0), counts), colours, scale, interpolation="nearest")
    for row, column in np.argwhere(counts) if len(shown) <= MOST_NUMBERED else ():
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", size=8, color=INK)
    names = [shortened(classes[n], _LONGEST_NAME) for n in shown]
    turn = 90 if len(names) * max(map(text_width, names)) > _UPRIGHT_LETTERS else 0
    name_ticks(figure, axes.xaxis, range(len(names)), names, rotation=turn)
    name_ticks(figure, axes.yaxis, range(len(names)), names)
    part = f" (the {len(shown)} most confused classes of {len(classes):,})" if len(shown) < len(classes) else ""
    axes.set_xlabel(f"answer{part}", color=FAINT)
    axes.set_ylabel("true class", color=FAINT)
    _title(axes, f"{wrong.sum():,} wrong of {len(labels):,} {name} pictures")
