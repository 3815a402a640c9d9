"""Feature maps as a figure's file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from convlens.errors import printable
from convlens.workflows.paths import FIGURES

if TYPE_CHECKING:
    from convlens.images.picture import Pixels
    from convlens.workflows.models import LayerMaps

_ARRAYS = (".npy", ".tif", ".tiff", ".zarr")


class Legend(NamedTuple):
    """What a figure shows beside the maps."""

    weights: list[Pixels] | None
    labels: list[str]
    title: str


def wants_figure(target: Path) -> bool:
    if target.suffix.lower() not in FIGURES + _ARRAYS:
        raise ValueError(f"{target}: the name must end in .png, .svg or .pdf (a figure), or .npy, .tif or .zarr")
    return target.suffix.lower() in FIGURES


def write_figure(
    target: Path, image: Pixels, shapes: Sequence[tuple[int, int]], planes: Iterable[Pixels], legend: Legend
) -> None:
    """`planes`, of those `shapes`, are taken one at a time, so they need not all fit in memory."""
    from convlens.figures.maps import plot_planes
    from convlens.figures.saving import save_figure

    save_figure(lambda: plot_planes(image, shapes, planes, *legend), target)


def write_layer_figure(target: Path, layer: LayerMaps, places: list[int], title: str) -> None:
    from convlens.figures.maps import plot_chart
    from convlens.figures.saving import save_figure
    from convlens.figures.values import DISTANCES, SCORES

    if layer.classes:
        values, classes = layer.maps[0, 0, places], [printable(layer.classes[place]) for place in places]
        name, meaning = printable(layer.name), DISTANCES if layer.are_distances else SCORES
        return save_figure(lambda: plot_chart(layer.seen, values, name, classes, title, meaning), target)
    if layer.bitmaps and places == list(range(layer.maps.shape[2])):
        labels, planes = list(layer.bitmaps), list(layer.bitmaps.values())
    else:
        labels, planes = [f"{layer.name} {place}" for place in places], [layer.maps[..., place] for place in places]
    legend = Legend(None if layer.kernels is None else list(layer.kernels[places]), list(map(printable, labels)), title)
    write_figure(target, layer.seen, [(len(plane), plane.shape[1]) for plane in planes], planes, legend)
