"""One link of a chain over one channel, with its alpha. Values are (H, W), or (Z, H, W) in a volume."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convlens.geometry import Axis, border_index
from convlens.images.picture import Pixels
from convlens.workflows.chain import Link, Weights
from convlens.workflows.sliding import Sliding

_BLOCK_PIXELS = 1 << 16


class Opacity(NamedTuple):
    """Alpha from 0 to 1: of the input, of the output, and of a constant border."""

    before: Pixels
    after: Pixels
    outside: float


class Pass(NamedTuple):
    link: Link
    sliding: Sliding
    nan: str
    pickers: tuple[slice | Pixels, ...] = ()  # in a piece of a file, the cells to slide over along each axis

    def slide(self, values: Pixels, weights: Weights, dtype: np.dtype[Any], **changes: Any) -> Pixels:
        """`values` may have channels as one more axis."""
        from convlens.ops.convolution import filter2d, filternd  # only now: a file is decoded while the engine loads

        options: dict[str, Any] = self.sliding.arguments | changes | {"dtype": dtype, "nan": self.nan}
        if weights.ndim == 2:
            return filter2d(self._gathered(values), weights, channel_axis=-1, **options)
        return filternd(self._gathered(values), weights, axes=(0, 1, 2), **options)

    def band(self, band: Pixels, opacity: Opacity | None, floats: np.dtype[Any]) -> Pixels:
        link = self.link
        values = self.slide(band, link.weights, floats)
        if link.partner is not None:
            return _magnitude(values, self.slide(band, link.partner, floats))
        if opacity is None:
            return values
        cover = opacity.after
        if band.dtype.kind == "f" and self.nan != "propagate":
            # A missing pixel is left out of the weights too.
            known = np.where(np.isnan(band), np.nan, opacity.before)
            cover = self.slide(known, link.mean, floats, fill=opacity.outside)
        seen = self.slide(band * opacity.before, link.weights, floats, fill=self.sliding.fill * opacity.outside)
        # Where nothing is visible, the plain result stays.
        return np.divide(seen, cover, out=values, where=cover > 0)

    def opacity(self, before: Pixels, outside: float) -> Opacity:
        # A kernel's gain brightens the colours. It does not make them more opaque.
        return Opacity(before, self.slide(before, self.link.mean, before.dtype, fill=outside), outside)

    def centres(self, values: Pixels, outside: float) -> Pixels:
        """The float at the centre of each output's window, in a new array."""
        values = self._gathered(values)
        for axis, window in enumerate(self.sliding.windows(values.shape, self.link.weights.shape)):
            cells = _centre_cells(window, self.sliding.border)
            values = values.take(cells, axis)
            np.moveaxis(values, axis, 0)[cells < 0] = outside
        return values

    def _gathered(self, values: Pixels) -> Pixels:
        if not self.pickers:
            return values
        from convlens.ops.halos import picked

        for axis, picker in enumerate(self.pickers):
            values = picked(values, axis, picker)
        return values


def _magnitude(x: Pixels, y: Pixels) -> Pixels:
    """Written over `x`. A complex `abs` is as safe from overflow as `numpy.hypot`, and is vectorised."""
    step = max(1, _BLOCK_PIXELS // x[0].size)
    for top in range(0, len(x), step):
        pair = x[top : top + step].astype(np.result_type(x.dtype, np.complex64))
        pair.imag = y[top : top + step]
        np.abs(pair, out=x[top : top + step])
    return x


def _centre_cells(window: Axis, border: str) -> Pixels:
    """The index of the pixel at each window's centre, or -1 where that lies in a constant border."""
    firsts = np.arange(window.out) * window.stride - window.before
    return border_index(firsts + (window.span - 1) // 2, window.size, border)
