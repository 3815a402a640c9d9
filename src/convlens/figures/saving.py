"""A figure as a file that appears whole or not at all."""

import io
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from convlens.outputs import replacing


def save_figure(draw: Callable[[], Figure], path: Path) -> None:
    """`draw`, which may take long, is called only once `path` has proved writable."""
    with replacing(path) as temporary:
        figure = draw()
        # Drawn in memory: on a full disk, Matplotlib's PDF writer hides the cause behind an error of its own.
        drawn = io.BytesIO()
        figure.savefig(drawn, format=path.suffix[1:].lower())
        temporary.write_bytes(drawn.getbuffer())
