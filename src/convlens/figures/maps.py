"""The figure of an image and its feature maps."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from matplotlib.colors import Colormap
from numpy.typing import ArrayLike, NDArray

from convlens.figures.drawing import (
    blank_figure,
    pixels_along,
    real_array,
    split_labels,
)
from convlens.figures.figure import Figure, makes_figure
from convlens.figures.layout import lay_out
from convlens.figures.options import checked_cmap, checked_labels, checked_title
from convlens.figures.panels import draw_image, draw_map, is_printed, text_lengths
from convlens.figures.shading import palette_of
from convlens.figures.sheet import Sheet
from convlens.figures.values import MAPS, VALUES_IMAGE, ChartKind, plot_values
from convlens.geometry import ends_in_channels
from convlens.images.overview import Overview, step_for
from convlens.kernels.weights import as_weights
from convlens.ops.shapes import image_axes
from convlens.plan.separable import Separable

MAX_MAPS = 4096
_MOST_PANELS = 16  # more maps are drawn as a sheet of tiles
_SAME_PROPORTIONS = 0.25  # as the logarithm of the ratio of two aspect ratios


def plot_maps(
    image: ArrayLike,
    maps: ArrayLike | Sequence[ArrayLike],
    kernels: ArrayLike | Sequence[ArrayLike] | None = None,
    *,
    labels: Sequence[str] | None = None,
    title: str | None = None,
    cmap: str | Colormap | None = None,
    channel_axis: int | Literal["auto"] = "auto",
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
    title : str, optional
        The title of the image, in place of "input".
    cmap : str or matplotlib.colors.Colormap, optional
        The colours of the maps and kernels, such as "gray". Zero stays in the middle of a scale with both signs.
    channel_axis : int or "auto"
        Where a 3-D image has its channels, and an array its maps, as in `conv`. "auto" takes the last axis,
        and refuses a shape that looks like channels first.

    Returns
    -------
    matplotlib.figure.Figure
        A notebook shows it. Elsewhere, call its `show`, or write it with `savefig`.
    """
    title, cmap = checked_title(title), checked_cmap(cmap)
    picture = real_array("image", image, (2, 3))
    weights = None if kernels is None else _kernels(kernels)
    if picture.ndim == 3:
        is_ambiguous = not ends_in_channels(picture.shape, np.atleast_3d(weights[0]).shape[2] if weights else 1)
        picture = _channels_last("image", picture, channel_axis, is_ambiguous=is_ambiguous)
    planes = _maps(maps, channel_axis, picture.shape)
    labels = checked_labels(labels, len(planes), "map") or [f"map {index}" for index in range(len(planes))]
    if weights is not None and len(weights) != len(planes):
        raise ValueError(f"there are {len(planes)} maps but {len(weights)} kernels; give one for each map")
    shapes = [plane.shape for plane in planes]
    return plot_planes(picture, shapes, planes, weights, labels, "input" if title is None else title, cmap)


def plot_planes(
    picture: NDArray[Any],
    shapes: Sequence[tuple[int, ...]],
    planes: Iterable[NDArray[Any]],
    weights: Sequence[NDArray[Any]] | None,
    labels: Sequence[str],
    title: str,
    cmap: Colormap | None = None,
) -> Figure:
    """`plot_maps` for checked arguments, and for `planes` of those `shapes` that come one at a time."""
    if set(shapes) == {(1, 1)} and len(shapes) > (1 if weights is None else _MOST_PANELS):
        values = np.array([plane.item() for plane in planes], float)
        return plot_chart(picture, values, *split_labels(labels), title, MAPS, cmap)
    check_count(len(shapes))
    image_step, *steps = block_sides(picture.shape, shapes, with_kernels=weights is not None)
    image, maps = _overview(picture, image_step), map(Overview.of, planes, steps)
    return plot_overviews(image, shapes, maps, weights, labels, title, cmap, _white(picture))


@makes_figure
def plot_chart(
    picture: NDArray[Any],
    values: NDArray[Any],
    name: str,
    labels: Sequence[str],
    title: str,
    kind: ChartKind = MAPS,
    cmap: Colormap | None = None,
) -> Figure:
    """The picture, beside a layer that gives one number for each of the `labels`."""
    figure = plot_values(values, name, labels, kind, palette_of(cmap))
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


@makes_figure
def plot_overviews(
    image: Overview,
    shapes: Sequence[tuple[int, ...]],
    maps: Iterable[Overview],
    weights: Sequence[NDArray[Any]] | None,
    labels: Sequence[str],
    title: str,
    cmap: Colormap | None = None,
    white: float = 1,
) -> Figure:
    """`plot_maps` from arrays that are already reduced to the blocks of `block_sides`."""
    palette = palette_of(cmap)
    if weights is not None:
        weights = [each[..., 0] if each.shape[2:] == (1,) else each for each in weights]
    if len(shapes) > _MOST_PANELS:
        sheet = Sheet(image.shape, shapes, weights is not None)
        figure = sheet.draw(maps, weights, labels, palette)
        draw_image(figure, sheet.image, image, title, white)
        return figure
    layout = lay_out(image.shape[0], image.shape[1], len(labels))
    figure = blank_figure(layout.width, layout.height)
    draw_image(figure, layout.image, image, title, white)
    maps = list(maps)
    lengths = (
        text_lengths(plane.means() for plane in maps if is_printed(plane.shape)),
        text_lengths(each for each in weights or () if is_printed(each.shape)),
    )
    for index, (room, plane) in enumerate(zip(layout.maps, maps, strict=True)):
        draw_map(figure, room, plane, None if weights is None else weights[index], labels[index], lengths, palette)
    return figure


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_MAPS:
        raise ValueError(f"a figure shows 1 to {MAX_MAPS} maps, not {count}; pick some, or save the numbers")


def _channels_last(name: str, array: NDArray[Any], axis: Any, *, is_ambiguous: bool) -> NDArray[Any]:
    if axis == "auto" and is_ambiguous:
        raise ValueError(
            f"{name} of shape {array.shape} may have its channels first; pass channel_axis=0 or channel_axis=-1"
        )
    return np.moveaxis(array, image_axes(array.shape, -1 if axis == "auto" else axis).index("c"), -1)


def _maps(given: Any, axis: Any, size: tuple[int, ...]) -> list[NDArray[Any]]:
    """`size` is the image's. Maps may outnumber their own rows, so their aspect ratio shows which axis counts them."""
    if _is_list_of_planes(given):
        return [real_array("maps", item, (2,)) for item in given]
    array = real_array("maps", given, (2, 3))
    if array.ndim == 2:
        return [array]
    misfit_if_last, misfit_if_first = (
        abs(math.log(rows * size[1] / (columns * size[0]))) for rows, columns in pairwise(array.shape)
    )
    is_ambiguous = not ends_in_channels(array.shape) and misfit_if_first < _SAME_PROPORTIONS < misfit_if_last / 2
    return list(np.moveaxis(_channels_last("maps", array, axis, is_ambiguous=is_ambiguous), -1, 0))


def _kernels(given: Any) -> list[NDArray[Any]]:
    if isinstance(given, Separable):
        given = as_weights(given)  # which refuses one that would pass for a bank
    if _is_list_of_planes(given):
        return [real_array("kernels", item, (2,)) for item in given]
    array = real_array("kernels", given, (1, 2, 3, 4))
    return list(array) if array.ndim >= 3 else [np.atleast_2d(array)]


def _is_list_of_planes(given: Any) -> bool:
    return isinstance(given, list | tuple) and all(np.ndim(item) == 2 for item in given)
