"""A figure as a file that appears whole or not at all."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from convlens.images.codecs import png
from convlens.images.picture import Picture, Resolution
from convlens.outputs import replacing


def save_figure(draw: Callable[[], Figure], path: Path) -> None:
    """`draw`, which may take long, is called only once `path` has proved writable."""
    with replacing(path) as temporary:
        figure, format = draw(), path.suffix[1:].lower()
        # Drawn in memory: on a full disk, Matplotlib's PDF writer hides the cause behind an error of its own.
        drawn = io.BytesIO()
        if format == "png":  # Matplotlib's own encoder takes three times as long as the drawing
            png.write(drawn, iter([_rendered(figure)]), 1, None, fastest=True)
        else:
            figure.savefig(drawn, format=format)
        temporary.write_bytes(drawn.getbuffer())


def _rendered(figure: Figure) -> Picture:
    """Without alpha, since every figure has a white background."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    rgba = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
    pixels = np.stack([rgba[..., channel] for channel in range(3)], axis=2)  # a copy of rgba[..., :3] is slower
    return Picture(pixels, rgb=True, resolution=Resolution(figure.dpi, figure.dpi, "inch"))
