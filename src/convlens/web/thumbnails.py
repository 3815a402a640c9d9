"""Many maps at full size, each reduced to a thumbnail."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from convlens.cpu import dispatch
from convlens.images.overview import Overview, step_for
from convlens.ops.convolution import conv
from convlens.web.fields import field_errors
from convlens.web.request import ViewRequest
from convlens.web.window import padded_rows
from convlens.workflows.mapping import in_float32_range

_BAND_VALUES = 3 << 20  # of all the maps: tall enough for a small FFT to pay
_MAPS_AT_ONCE = 16  # their part of a band is still in the cache when it is reduced
_MOST_VALUES = 1 << 25
_TALLEST_IN_BANDS = 32


def overviews(request: ViewRequest, indices: range, longest: int) -> list[Overview]:
    """Of the maps at `indices`, with no side over `longest`."""
    rows, columns = request.grid()
    method, step = request.plan(len(indices)).method, step_for((rows.out, columns.out), longest)
    # A thin band under a tall kernel is mostly overlap, and a band of a very wide picture would fill the memory.
    if method == "fft" or rows.span > _TALLEST_IN_BANDS or not 0 < step * columns.out * len(indices) <= _MOST_VALUES:
        return [Overview.of(request.map(index), step) for index in indices]

    # The whole bank runs on one band of rows at a time, so no full-size map is ever written to memory.
    planes, sliding = request.planes, request.sliding
    height = step * max(1, _BAND_VALUES // (step * columns.out * len(indices)))
    options: dict[str, Any] = sliding.arguments | {"padding": ((0, 0), (columns.before, columns.after))}

    def band(top: int) -> list[Overview]:
        start = top * rows.stride - rows.before
        stop = start + (min(height, rows.out - top) - 1) * rows.stride + rows.span
        pixels = np.dstack(list(padded_rows(planes, start, stop, sliding)))
        with dispatch.alone():
            return [Overview.of(conv(pixels, group, channel_axis=-1, **options), step) for group in groups]

    with field_errors(request.kernel_field), ThreadPoolExecutor(dispatch.threads()) as threads:
        bank = in_float32_range(np.stack([np.atleast_3d(request.kernel.bank[index]) for index in indices]))
        groups = np.split(bank, range(_MAPS_AT_ONCE, len(bank), _MAPS_AT_ONCE))
        bands = list(threads.map(band, range(0, rows.out, height)))
    parts = [
        np.block([[[np.moveaxis(getattr(each, name), 2, 0)] for each in group] for group in zip(*bands, strict=True)])
        for name in ("counts", "sums", "lows", "highs")
    ]
    return [Overview((rows.out, columns.out), step, *blocks) for blocks in zip(*parts, strict=True)]
