"""A figure in a notebook's output, or in a window. Only here does a figure meet IPython or pyplot."""

from __future__ import annotations

import sys
import threading
import warnings
from typing import Any

from matplotlib.backends.registry import BackendFilter, backend_registry
from matplotlib.figure import Figure

_WINDOW = (1280, 720)  # pixels that a laptop's screen has room for
_LEAST_WINDOW_DPI = 60  # at less, the text cannot be read

_unseen: dict[Figure, None] = {}  # made by the running cell, and neither shown nor saved yet


def notebook() -> Any:
    """IPython's shell if this process is a notebook's kernel, else None."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return shell if hasattr(shell, "kernel") else None


def show_after_cell(figure: Figure) -> None:
    """As with pyplot's figures, so that a loop shows each. Another thread's figures belong to no cell."""
    if (shell := notebook()) and threading.current_thread() is threading.main_thread():
        if _show_unseen not in shell.events.callbacks["post_execute"]:
            shell.events.register("post_execute", _show_unseen)
        _unseen[figure] = None


def mark_seen(figure: Figure) -> None:
    _unseen.pop(figure, None)


def _show_unseen() -> None:
    figures = list(_unseen)
    _unseen.clear()
    for figure in figures:
        if figure.canvas.manager is None:  # else the user has handed it to pyplot, which shows it
            show_inline(figure)


def show_inline(figure: Figure) -> None:
    mark_seen(figure)
    sys.modules["IPython"].display.display(figure)


def show_in_window(figure: Figure, warn: bool) -> None:
    """Wait until the window is closed, unless pyplot is interactive, and then take the figure back from pyplot."""
    from matplotlib import pyplot

    if pyplot.get_backend().lower() in backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE):  # type: ignore[no-untyped-call]
        if warn:
            warnings.warn("Matplotlib cannot open a window here; write the figure with savefig", stacklevel=3)
        return
    if pyplot.isinteractive():
        pyplot.figure(figure)
        pyplot.show()
        return
    size, dpi = figure.get_size_inches(), figure.dpi
    _set_dpi(figure, max(_LEAST_WINDOW_DPI, min(dpi, *(_WINDOW / size))))
    try:
        pyplot.figure(figure)
        pyplot.show()
    finally:
        pyplot.close(figure)
        _set_dpi(figure, dpi)
        figure.set_size_inches(size[0], size[1], forward=False)  # the user may have resized the window


def _set_dpi(figure: Figure, dpi: float) -> None:
    figure.set_dpi(dpi)
    vars(figure)["_original_dpi"] = dpi  # a window multiplies this one by the screen's scale
