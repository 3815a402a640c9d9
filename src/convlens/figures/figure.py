"""The class of every figure: pyplot does not hold it, yet it shows itself, and keeps its style under any settings."""

from __future__ import annotations

import functools
import io
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec

import matplotlib.figure
from matplotlib.backend_bases import RendererBase

from convlens.figures import MissingFontWarning, showing
from convlens.figures.fonts import FontChooser
from convlens.figures.style import own_style

_P = ParamSpec("_P")
_warned: dict[Any, Any] = {}  # the registry that lets `warnings` say each thing once


class Figure(matplotlib.figure.Figure):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fonts = FontChooser()

    def draw(self, renderer: RendererBase) -> None:
        showing.mark_seen(self)
        with own_style():  # ticks are made as they are drawn
            super().draw(renderer)

    def get_tightbbox(self, *args: Any, **options: Any) -> Any:
        with own_style():
            return super().get_tightbbox(*args, **options)

    def savefig(self, *args: Any, **options: Any) -> None:
        with own_style():
            super().savefig(*args, **options)

    def show(self, warn: bool = True) -> None:
        """Show the figure in a notebook's output. Elsewhere, open a window, and wait until it is closed."""
        if showing.notebook():
            showing.show_inline(self)
        else:
            showing.show_in_window(self, warn)

    def _repr_png_(self) -> bytes:
        """IPython draws Matplotlib's figures itself only once pyplot has set up its inline backend."""
        file = io.BytesIO()
        self.savefig(file, format="png", dpi="figure", transparent=False)
        return file.getvalue()


def makes_figure(plot: Callable[_P, Figure]) -> Callable[_P, Figure]:
    """Run `plot` in the figures' style, and warn once of all the letters that had no font."""

    @functools.wraps(plot)
    def styled(*args: _P.args, **options: _P.kwargs) -> Figure:
        with own_style():
            figure = plot(*args, **options)
        if figure.fonts.missing:
            # With no place in the source, Python prints no second line.
            warnings.warn_explicit(figure.fonts.notice(), MissingFontWarning, "convlens", 0, "convlens", _warned)
        showing.show_after_cell(figure)
        return figure

    return styled
