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
from convlens.web.study import Study
from convlens.web.window import cells_at, taps, window

SHEET = 64  # maps at a time
_MOST_SIDE_BY_SIDE = 2
_CLOSE_UP = 25  # cells a side
_WIDEST_CLOSE_UP = 400
_RESPONSE_SAMPLES = 161


def shown_input(study: Study) -> dict[str, Any]:
    planes = study.photo.planes(study.kernel.channels if study.model else 1)
    scale = display.brightness_scale(planes)
    levels = [display.shaded(plane, display.LARGE, scale)["levels"] for plane in planes]
    return {"levels": np.stack(levels), "size": planes.shape[1:], "scale": display.described(scale)}


def kept_scale(study: Study, index: int) -> Scale | None:
    """The input's scale for a kernel that keeps brightness, so that a blur looks like one."""
    is_like_input = study.model is None and keeps_brightness(study.weights(index))
    return display.brightness_scale(study.planes) if is_like_input else None


def panel_side(study: Study) -> int:
    return display.MEDIUM if len(study.kernel.bank) == _MOST_SIDE_BY_SIDE else display.LARGE


def large_maps(study: Study) -> dict[str, Any]:
    """Both maps of a pair, or the chosen one of a larger bank."""
    count, labels = len(study.kernel.bank), study.kernel.labels
    shown = range(count) if count <= _MOST_SIDE_BY_SIDE else [study.chosen]
    plan, seconds, maps = study.plan(len(shown)), 0.0, []
    compilations = jit.compiled.cache_info().misses
    for index in shown:
        start = time.perf_counter()
        plane = study.map(index)
        seconds += time.perf_counter() - start
        shaded = display.shaded(plane, panel_side(study), kept_scale(study, index))
        maps.append({"index": index, "label": labels[index], **shaded})
    study.store.on_screen = study
    return {
        "maps": maps,
        "method": plan.method,
        "why": plan.why,
        "seconds": seconds,
        "compiled": jit.compiled.cache_info().misses > compilations,
    }


def sheet(study: Study) -> dict[str, Any]:
    """Thumbnails of the `SHEET` maps around the chosen one; none if all are shown large."""
    count, labels, first = len(study.kernel.bank), study.kernel.labels, study.chosen // SHEET * SHEET
    shown = range(first, min(first + SHEET, count) if count > _MOST_SIDE_BY_SIDE else 0)
    study.plan(len(shown))
    maps = [
        {
            "index": index,
            "label": labels[index],
            "short": labels[index].removeprefix(study.kernel.name).strip(),
            "weights": study.applied(index),
            **display.shaded(study.map(index), display.SMALL, kept_scale(study, index)),
        }
        for index in shown
    ]
    return {"maps": maps, "count": count, "name": study.kernel.name}


def probe(study: Study) -> dict[str, Any]:
    """One output of the chosen map, as the engine computed it, with its window and a close-up of both."""
    study.plan(1)
    (rows, columns), plane = study.grid(), study.map(study.chosen)
    at = study.fields.place("row", rows.out, rows.out // 2), study.fields.place("column", columns.out, columns.out // 2)

    down, across = map(_around_window, study.grid(), at)
    values, padded = cells_at(study.planes, down, across, study.grid(), study.sliding)
    brightness = display.brightness_scale(study.planes)
    top, left = (_around(place, _CLOSE_UP, 0, axis.out) for place, axis in zip(at, study.grid(), strict=True))
    scale = display.reduced(plane, panel_side(study), kept_scale(study, study.chosen)).scale
    return {
        **window(study.planes, study.applied(study.chosen), study.grid(), study.sliding, at),
        "sum": np.asarray(plane[at]),
        "index": study.chosen,
        "label": study.kernel.labels[study.chosen],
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
    """`side` places around `centre`, moved to lie between `start` and `stop`."""
    first = max(start, min(centre - side // 2, stop - side))
    return np.arange(first, min(first + side, stop))


def _corner(rows: Pixels, columns: Pixels) -> tuple[int, int]:
    return int(rows[0]), int(columns[0])


def design(study: Study) -> dict[str, Any]:
    """For a kernel over colours, that of the sum of its channels: what it does to a grey picture."""
    weights = study.weights(study.chosen).sum(axis=0)
    gain = frequency_response(weights, samples=_RESPONSE_SAMPLES)
    scale = Scale(UNSIGNED, 0, float(gain.max()) or 1, "neither")
    middle = _RESPONSE_SAMPLES // 2
    return {
        "label": study.kernel.labels[study.chosen] + ", its colours summed" * (study.kernel.channels > 1),
        "rules": design_rules(weights),
        "response": {"levels": display.levels(gain, scale), "scale": display.described(scale)},
        "across": gain[middle, middle:],
        "down": gain[middle:, middle],
    }
