"""Matplotlib's settings while a figure is made or drawn.

The figures are laid out in inches, for dark text on white, so a user's style could only break them. The user's fonts
and the options of the file formats still count.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib

from convlens.figures import fonts

_STYLE = (
    *("axes.", "figure.", "grid.", "image.", "legend.", "lines.", "markers.", "patch.", "path.", "xaxis.", "xtick."),
    *("yaxis.", "ytick.", "font.size", "font.stretch", "font.style", "font.variant", "font.weight", "text.color"),
    *("text.usetex", "savefig.facecolor", "savefig.edgecolor", "pdf.use14corefonts", "ps.useafm"),
)
_settings: Any = matplotlib.rcParams
_defaults: Any = matplotlib.rcParamsDefault
_KEYS = [key for key in _defaults if key.startswith(_STYLE)]


class _Override:
    """The settings are global, and `rc_context` in two threads would leave changes behind. This counts its users."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.replaced: dict[str, Any] = {}

    def enter(self) -> None:
        with self.lock:
            self.users += 1
            if self.users > 1:
                return
            self.replaced = {key: _settings[key] for key in _KEYS if _settings[key] != _defaults[key]}
            _settings.update({key: _defaults[key] for key in self.replaced})
            if any(_settings[key] != _defaults[key] for key in ("font.family", "font.sans-serif")):
                self.replaced["font.family"] = _settings["font.family"]
                _settings["font.family"] = fonts.usable(_settings["font.family"])

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                _settings.update(self.replaced)


_override = _Override()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_override, "lock", threading.Lock()))


@contextmanager
def own_style() -> Iterator[None]:
    try:
        _override.enter()
        yield
    finally:
        _override.leave()
