"""The figure of an image and its feature maps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from convlens.figures.drawing import (
    blank_figure,
    pixels_along,
    real_array,
    split_labels,
)
from convlens.figures.layout import lay_out
from convlens.figures.panels import draw_image, draw_map, is_printed, letters_by_shape
from convlens.figures.sheet import Sheet
from convlens.figures.values import MAPS, VALUES_IMAGE, Meaning, plot_values
from convlens.overview import Overview, step_for

MAX_MAPS = 4096
_MOST_PANELS = 16  # more make a sheet


def plot_maps(
    image: ArrayLike,
    maps: ArrayLike | Sequence[ArrayLike],
    kernels: ArrayLike | Sequence[ArrayLike] | None = None,
    *,
    labels: Sequence[str] | None = None,
    title: str = "input",
) -> Figure:
    """Draw an image, and each of its maps with a colour bar and its kernel. No display is needed.

    A map with both signs is red above zero and blue below it; any other is grey. Missing values are green.
    More than 16 maps make a sheet of tiles, and maps of one pixel a chart.

    Parameters
    ----------
    image : array, (H, W) or (H, W, C)
    maps : array (H', W', F) or (H', W'), or a list of 2-D arrays of any sizes
        Up to 4096 maps.
    kernels : array (F, kh, kw), (F, kh, kw, C) or (kh, kw), or a list of 2-D arrays, optional
        The weights that made the maps. Those over three channels are shown in colour. Up to 16 other
        channels lie side by side; more, and any on a sheet, are summed, and the figure says so.
    labels : list of str, optional
        A title for each map.
    title : str
        The title of the image.

    Returns
    -------
    matplotlib.figure.Figure
        Write it with `savefig`.
    """
    picture = real_array("image", image, (2, 3))
    planes = _planes("maps", maps, axis=-1)
    weights = None if kernels is None else _planes("kernels", kernels, axis=0)
    labels = [f"map {index}" for index in range(len(planes))] if labels is None else labels
    for name, given in (("kernels", weights), ("labels", labels)):
        if given is not None and len(given) != len(planes):
            raise ValueError(f"there are {len(planes)} maps but {len(given)} {name}; give one for each map")

    return plot_planes(picture, [plane.shape for plane in planes], planes, weights, labels, title)


def plot_planes(
    picture: NDArray[Any],
    shapes: Sequence[tuple[int, ...]],
    planes: Iterable[NDArray[Any]],
    weights: Sequence[NDArray[Any]] | None,
    labels: Sequence[str],
    title: str,
) -> Figure:
    """`plot_maps` for checked arguments, and for `planes` of those `shapes` that come one at a time."""
    labels = list(map(str, labels))
    if set(shapes) == {(1, 1)} and len(shapes) > (1 if weights is None else _MOST_PANELS):
        return plot_chart(picture, np.array([plane.item() for plane in planes], float), *split_labels(labels), title)
    check_count(len(shapes))
    image_step, *steps = block_sides(picture.shape, shapes, with_kernels=weights is not None)
    image, maps = _overview(picture, image_step), map(Overview.of, planes, steps)
    return plot_overviews(image, shapes, maps, weights, labels, title, _white(picture))


def plot_chart(
    picture: NDArray[Any], values: NDArray[Any], name: str, labels: Sequence[str], title: str, meaning: Meaning = MAPS
) -> Figure:
    """The picture, beside a layer that gives one number for each of the `labels`."""
    figure = plot_values(values, name, labels, meaning)
    image = _overview(picture, step_for(picture.shape, pixels_along(VALUES_IMAGE)))
    draw_image(figure, VALUES_IMAGE, image, title, _white(picture))
    return figure


def _overview(picture: NDArray[Any], step: int) -> Overview:
    shown = picture if picture.shape[2:] in ((3,), (4,)) else np.atleast_3d(picture)[..., 0]
    return replace(Overview.of(shown, step), shape=picture.shape)


def _white(picture: NDArray[Any]) -> float:
    return np.iinfo(picture.dtype).max if picture.dtype.name in ("uint8", "uint16") else 1


def block_sides(image: tuple[int, ...], maps: Sequence[tuple[int, ...]], *, with_kernels: bool) -> list[int]:
    """For an image and maps of these shapes, the side of the blocks that each one's panel shows."""
    if len(maps) > _MOST_PANELS:
        sheet = Sheet(image, maps, with_kernels)
        return [step_for(image, pixels_along(sheet.image)), *(step_for(shape, sheet.tile_pixels) for shape in maps)]
    layout = lay_out(image[0], image[1], len(maps))
    panels = zip((layout.image, *layout.maps), (image, *maps), strict=True)
    return [step_for(shape, pixels_along(room.holding(*shape[:2]))) for room, shape in panels]


def plot_overviews(
    image: Overview,
    shapes: Sequence[tuple[int, ...]],
    maps: Iterable[Overview],
    weights: Sequence[NDArray[Any]] | None,
    labels: Sequence[str],
    title: str,
    white: float = 1,
) -> Figure:
    """`plot_maps` from arrays that are already reduced to the blocks of `block_sides`."""
    if weights is not None:
        weights = [each[..., 0] if each.shape[2:] == (1,) else each for each in weights]
    if len(shapes) > _MOST_PANELS:
        sheet = Sheet(image.shape, shapes, weights is not None)
        figure = sheet.draw(maps, weights, labels)
        draw_image(figure, sheet.image, image, title, white)
        return figure
    layout = lay_out(image.shape[0], image.shape[1], len(labels))
    figure = blank_figure(layout.width, layout.height)
    draw_image(figure, layout.image, image, title, white)
    maps = list(maps)
    letters = (
        letters_by_shape(plane.means() for plane in maps if is_printed(plane.shape)),
        letters_by_shape(each for each in weights or () if is_printed(each.shape)),
    )
    for index, (room, plane) in enumerate(zip(layout.maps, maps, strict=True)):
        draw_map(figure, room, plane, None if weights is None else weights[index], labels[index], letters)
    return figure


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_MAPS:
        raise ValueError(f"a figure shows 1 to {MAX_MAPS} maps, not {count}; pick some, or save the numbers")


def _planes(name: str, given: Any, axis: int) -> list[NDArray[Any]]:
    """The 2-D arrays in a list, or along `axis` of an array."""
    if isinstance(given, list | tuple) and all(np.ndim(item) == 2 for item in given):
        return [real_array(name, item, (2,)) for item in given]
    array = real_array(name, given, (1, 2, 3, 4) if name == "kernels" else (2, 3))
    return list(np.moveaxis(array, axis, 0)) if array.ndim >= 3 else [np.atleast_2d(array)]
