"""The photo and its maps, one output's arithmetic, and the kernel's design."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from convlens.cpu.compiler import jit
from convlens.figures.shading import UNSIGNED, Scale
from convlens.geometry import Axis
from convlens.images.picture import Pixels
from convlens.kernels.analysis import design_rules, frequency_response, keeps_brightness
from convlens.web import display
from convlens.web.request import ViewRequest
from convlens.web.thumbnails import overviews
from convlens.web.window import cells_at, taps, window

SHEET = 64  # maps at a time
_MOST_SIDE_BY_SIDE = 2
_MOST_LARGE_THUMBNAILS = 16
_CLOSE_UP = 25  # cells a side
_WIDEST_CLOSE_UP = 400
_RESPONSE_SAMPLES = 161


def shown_input(request: ViewRequest) -> dict[str, Any]:
    planes = request.photo.planes(request.kernel.channels if request.model else 1)
    scale = display.brightness_scale(planes)
    return display.as_channels([request.photo.shaded(plane, display.LARGE, scale) for plane in planes])


def kept_scale(request: ViewRequest, index: int) -> Scale | None:
    """The input's scale for a kernel that keeps brightness, so that a blur looks like one."""
    is_like_input = request.model is None and keeps_brightness(request.weights(index))
    return display.brightness_scale(request.planes) if is_like_input else None


def panel_side(request: ViewRequest) -> int:
    return display.MEDIUM if len(request.kernel.bank) == _MOST_SIDE_BY_SIDE else display.LARGE


def large_maps(request: ViewRequest) -> dict[str, Any]:
    """Both maps of a pair, or the chosen one of a larger bank."""
    count, labels = len(request.kernel.bank), request.kernel.labels
    shown = range(count) if count <= _MOST_SIDE_BY_SIDE else [request.chosen]
    plan, seconds, maps = request.plan(len(shown)), 0.0, []
    loops = jit.compiled.cache_info().misses
    for index in shown:
        start = time.perf_counter()
        plane = request.map(index)
        seconds += time.perf_counter() - start
        shaded = request.photo.shaded(plane, panel_side(request), kept_scale(request, index))
        maps.append({"index": index, "label": labels[index], **shaded})
    return {
        "maps": maps,
        "method": plan.method,
        "why": plan.why,
        "seconds": seconds,
        "newLoop": jit.compiled.cache_info().misses > loops,  # compiled, or loaded from the disk cache
    }


def sheet(request: ViewRequest) -> dict[str, Any]:
    """Thumbnails of the `SHEET` maps around the chosen one; none if all are shown large."""
    count, labels, first = len(request.kernel.bank), request.kernel.labels, request.chosen // SHEET * SHEET
    shown = range(first, min(first + SHEET, count) if count > _MOST_SIDE_BY_SIDE else 0)
    side = display.SMALL if len(shown) <= _MOST_LARGE_THUMBNAILS else display.THUMBNAIL
    maps = [
        {
            "index": index,
            "label": labels[index],
            "short": labels[index].removeprefix(request.kernel.name).strip(),
            "weights": request.applied(index),
            **request.photo.shaded(overview, side, kept_scale(request, index)),
        }
        for index, overview in zip(shown, overviews(request, shown, side), strict=True)
    ]
    return {"maps": maps, "count": count, "name": request.kernel.name}


def probe(request: ViewRequest) -> dict[str, Any]:
    """One output of the chosen map, as the engine computed it, with its window and a close-up of both."""
    request.plan(1)
    (rows, columns), plane = request.grid(), request.map(request.chosen)
    at = (
        request.fields.place("row", rows.out, rows.out // 2),
        request.fields.place("column", columns.out, columns.out // 2),
    )

    down, across = map(_around_window, request.grid(), at)
    values, padded = cells_at(request.planes, down, across, request.grid(), request.sliding)
    brightness = display.brightness_scale(request.planes)
    top, left = (_around(place, _CLOSE_UP, 0, axis.out) for place, axis in zip(at, request.grid(), strict=True))
    scale = display.reduced(plane, panel_side(request), kept_scale(request, request.chosen)).scale
    return {
        **window(request.planes, request.applied(request.chosen), request.grid(), request.sliding, at),
        "sum": np.asarray(plane[at]),
        "index": request.chosen,
        "label": request.kernel.labels[request.chosen],
        "bottomUp": request.photo.picture.bottom_up,
        "brightness": display.described(brightness),
        "input": {"levels": display.levels(values, brightness), "padded": padded, "corner": _corner(down, across)},
        "output": {
            "levels": display.levels(plane[top[:, np.newaxis], left], scale),
            "scale": display.described(scale),
            "corner": _corner(top, left),
        },
    }


def _around_window(axis: Axis, output: int) -> Pixels:
    side = min(max(_CLOSE_UP, axis.span + 8), _WIDEST_CLOSE_UP)
    return _around(int(taps(axis, output)[0]) + axis.span // 2, side, -axis.before, axis.size + axis.after)


def _around(centre: int, side: int, start: int, stop: int) -> Pixels:
    """`side` indices around `centre`, moved to lie between `start` and `stop`."""
    first = max(start, min(centre - side // 2, stop - side))
    return np.arange(first, min(first + side, stop))


def _corner(rows: Pixels, columns: Pixels) -> tuple[int, int]:
    return int(rows[0]), int(columns[0])


def design(request: ViewRequest) -> dict[str, Any]:
    """The design rules and frequency response. A colour kernel's channels are summed, as on a grey picture."""
    weights = request.weights(request.chosen).sum(axis=0)
    gain = frequency_response(weights, samples=_RESPONSE_SAMPLES)
    scale = Scale(UNSIGNED, 0, float(gain.max()) or 1, "neither")
    middle = _RESPONSE_SAMPLES // 2
    return {
        "label": request.summed_label,
        "rules": design_rules(weights),
        "response": {"levels": display.levels(gain, scale), "scale": display.described(scale)},
        "across": gain[middle, middle:],
        "down": gain[middle:, middle],
    }
