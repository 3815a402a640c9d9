"""The in-memory `filter` and `maps`, applied to each piece of a file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from convlens.geometry import Axis
from convlens.images.metadata.axes import AxesRequest
from convlens.images.overview import Overview
from convlens.images.picture import Canvas, Picture, Pixels, Place, Scene, Tiling
from convlens.workflows import mapping
from convlens.workflows.filtering import Filter
from convlens.workflows.sliding import Sliding
from convlens.workflows.streaming.layout import lay_out
from convlens.workflows.streaming.parts import Job, Step

# Runs jobs, and hands what they make of each piece to a function.
Run: TypeAlias = Callable[[Sequence[Job], Callable[[Any], None]], None]
OpenCanvas: TypeAlias = Callable[[Sequence[Tiling]], AbstractContextManager[Canvas]]


def filter_pages(
    source: Path,
    axes: AxesRequest,
    scenes: Sequence[Scene],
    apply: Filter,
    output: OpenCanvas,
    run: Run,
    *,
    numbers: bool,
) -> None:
    grids = [apply.grid(scene.outline) for scene in scenes]
    layouts = [lay_out(scene, [grid], scene.outline.planes.shape[2]) for scene, grid in zip(scenes, grids, strict=True)]
    tilings = [Tiling(layout.tile, scene.compressed) for layout, scene in zip(layouts, scenes, strict=True)]
    filtered = partial(_filtered, apply, numbers)
    with output(tilings) as canvas:
        jobs = [
            Job(
                source,
                axes,
                page,
                apply.sliding,
                layout,
                _unchanged,
                (Step(grid, filtered),),
                partial(_encode_one, encode),
            )
            for page, (grid, layout, encode) in enumerate(zip(grids, layouts, canvas.encoders, strict=True))
        ]
        run(jobs, canvas.put)


def _filtered(apply: Filter, numbers: bool, piece: Picture, sliding: Sliding) -> Picture:
    return replace(apply, sliding=sliding)(piece, numbers=numbers)


def _unchanged(piece: Picture, sliding: Sliding | None = None) -> Picture:
    return piece


def _encode_one(encode: Callable[[Place, Picture], Any], place: Place, results: dict[int, Picture]) -> Any:
    return encode(place, results[0])


class Maps(NamedTuple):
    """The maps of one page under several banks."""

    source: Path
    axes: AxesRequest
    page: int
    scene: Scene
    to_grey: Callable[[Picture], Picture]
    banks: Sequence[Pixels]
    sliding: Sliding

    @property
    def steps(self) -> tuple[Step, ...]:
        size = self.scene.outline.pixels.shape
        return tuple(
            Step(self.sliding.grid(size, each.shape[1:]), partial(mapping.maps_of, each)) for each in self.banks
        )

    def write(self, outline: Picture, output: OpenCanvas, run: Run) -> None:
        layout = lay_out(self.scene, [step.grid for step in self.steps], sum(map(len, self.banks)))
        with output([Tiling(layout.tile, self.scene.compressed)]) as canvas:
            finish = partial(_encode_numbers, outline.outline(0, 0), canvas.encoders[0])
            run(
                [Job(self.source, self.axes, self.page, self.sliding, layout, self.to_grey, self.steps, finish)],
                canvas.put,
            )

    def overviews(self, sides: Sequence[int], run: Run) -> list[Overview]:
        """The grey picture and then each map, in blocks of those `sides`."""
        height, width = self.scene.outline.pixels.shape[:2]
        steps = (Step((Axis(height, 1), Axis(width, 1)), _unchanged, self.sliding.strides), *self.steps)
        counts = [1, *map(len, self.banks)]
        panels = [(number, channel) for number, count in enumerate(counts) for channel in range(count)]
        overviews = [
            Overview.empty((steps[number].grid[0].out, steps[number].grid[1].out), side)
            for (number, _), side in zip(panels, sides, strict=True)
        ]

        def add(reduced: list[tuple[int, Overview, Place]]) -> None:
            for panel, piece, place in reduced:
                overviews[panel].add(piece, *place)

        layout = lay_out(self.scene, [step.grid for step in self.steps], sum(counts), tiled=False)
        finish = partial(_reduced, panels, sides, [step.scale for step in steps])
        run([Job(self.source, self.axes, self.page, self.sliding, layout, self.to_grey, steps, finish)], add)
        return overviews


def _encode_numbers(
    outline: Picture, encode: Callable[[Place, Picture], Any], place: Place, results: dict[int, Picture]
) -> Any:
    return encode(place, mapping.numbers_of(list(results.values()), outline))


def _reduced(
    panels: Sequence[tuple[int, int]],
    sides: Sequence[int],
    scales: Sequence[tuple[int, int]],
    place: Place,
    results: dict[int, Picture],
) -> list[tuple[int, Overview, Place]]:
    reduced = []
    for panel, ((number, channel), side) in enumerate(zip(panels, sides, strict=True)):
        if number in results:
            own = Place(place.top * scales[number][0], place.left * scales[number][1])
            reduced.append((panel, Overview.of(results[number].planes[..., channel], side, *own), own))
    return reduced
