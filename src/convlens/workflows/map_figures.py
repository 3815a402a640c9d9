"""Feature maps as a figure's file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from convlens.images.formats import BY_SUFFIX, suffix_of
from convlens.workflows.paths import FIGURES
from convlens.workflows.style import Style

if TYPE_CHECKING:
    from convlens.images.picture import Pixels
    from convlens.workflows.models import LayerMaps

# The formats that hold any floats.
SUFFIXES = FIGURES + tuple(suffix for suffix, format in BY_SUFFIX.items() if format.dtypes is None)


class Legend(NamedTuple):
    """What a figure shows beside the maps."""

    weights: list[Pixels] | None
    labels: list[str]
    title: str
    cmap: Any = None

    def in_style(self, style: Style) -> Legend:
        cmap, title, labels = style.for_panels(len(self.labels), "map")
        return Legend(self.weights, labels or self.labels, self.title if title is None else title, cmap)

    def upside_down(self) -> Legend:
        """For a picture that is drawn with its first row at the bottom, so that each kernel lies as it does there."""
        return self._replace(weights=self.weights and [each[::-1] for each in self.weights])


def wants_figure(target: Path) -> bool:
    if suffix_of(target).lower() not in SUFFIXES:
        raise ValueError(f"{target}: the name must end in .png, .svg or .pdf (a figure), or .npy, .tif, .fits or .zarr")
    return target.suffix.lower() in FIGURES


def write_figure(
    target: Path, image: Pixels, shapes: Sequence[tuple[int, int]], planes: Iterable[Pixels], legend: Legend
) -> None:
    """`planes`, of those `shapes`, are taken one at a time, so they need not all fit in memory."""
    from convlens.figures.maps import plot_planes
    from convlens.figures.saving import save_figure

    save_figure(lambda: plot_planes(image, shapes, planes, *legend), target)


def write_layer_figure(target: Path, layer: LayerMaps, places: list[int], title: str, style: Style) -> None:
    from convlens.figures.maps import plot_chart
    from convlens.figures.saving import save_figure
    from convlens.figures.values import DISTANCES, SCORES

    if layer.classes:
        _, classes, title, cmap = Legend(None, [layer.classes[place] for place in places], title).in_style(style)
        values, kind = layer.maps[0, 0, places], DISTANCES if layer.are_distances else SCORES
        return save_figure(lambda: plot_chart(layer.seen, values, layer.name, classes, title, kind, cmap), target)
    if layer.bitmaps and places == list(range(layer.maps.shape[2])):
        labels, planes = list(layer.bitmaps), list(layer.bitmaps.values())
    else:
        labels, planes = [f"{layer.name} {place}" for place in places], [layer.maps[..., place] for place in places]
    legend = Legend(None if layer.kernels is None else list(layer.kernels[places]), labels, title).in_style(style)
    write_figure(target, layer.seen, [(len(plane), plane.shape[1]) for plane in planes], planes, legend)
