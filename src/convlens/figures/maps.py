"""The figure of an image and its feature maps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from convlens.figures.drawing import (
    BY,
    FAINT,
    INK,
    add_colour_bar,
    add_framed_axes,
    add_heading,
    add_text,
    blank_figure,
    pixels_along,
    real_array,
    short_number,
)
from convlens.figures.layout import KERNEL, SIDE_GAP, Box, lay_out
from convlens.figures.shading import SIGNED, Scale, as_colours, finite_range, reduced, scale_for
from convlens.figures.sheet import Sheet
from convlens.figures.values import VALUES_IMAGE, plot_values
from convlens.overview import Overview, step_for

MAX_MAPS = 4096
_MOST_PANELS = 16  # more make a sheet
_LONGEST_PRINTED_SIDE = 12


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
        The weights that made the maps. Those over three channels are shown in colour, and over any other
        number summed.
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
    white = np.iinfo(picture.dtype).max if picture.dtype.name in ("uint8", "uint16") else 1
    labels = list(map(str, labels))

    def image(step: int) -> Overview:
        shown = picture if picture.shape[2:] in ((3,), (4,)) else np.atleast_3d(picture)[..., 0]
        return replace(Overview.of(shown, step), shape=picture.shape)

    if set(shapes) == {(1, 1)} and len(shapes) > (1 if weights is None else _MOST_PANELS):
        figure = plot_values(np.array([plane.item() for plane in planes], float), labels)
        _draw_image(figure, VALUES_IMAGE, image(step_for(picture.shape, pixels_along(VALUES_IMAGE))), title, white)
        return figure
    check_count(len(shapes))
    image_step, *steps = block_sides(picture.shape, shapes, with_kernels=weights is not None)
    return plot_overviews(image(image_step), shapes, map(Overview.of, planes, steps), weights, labels, title, white)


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
        weights = [each.sum(axis=2) if each.shape[2:] not in ((), (3,)) else each for each in weights]
    if len(shapes) > _MOST_PANELS:
        sheet = Sheet(image.shape, shapes, weights is not None)
        figure = sheet.draw(maps, weights, labels)
        _draw_image(figure, sheet.image, image, title, white)
        return figure
    layout = lay_out(image.shape[0], image.shape[1], len(labels))
    figure = blank_figure(layout.width, layout.height)
    _draw_image(figure, layout.image, image, title, white)
    for index, (box, plane) in enumerate(zip(layout.maps, maps, strict=True)):
        _draw_map(figure, box, plane, None if weights is None else weights[index], labels[index])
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


def _draw_image(figure: Figure, room: Box, image: Overview, title: str, white: float) -> None:
    box = room.holding(*image.shape[:2])
    axes, shown = add_framed_axes(figure, box), image.means()
    facts = BY.join(map(str, image.shape))
    if shown.ndim == 3:
        if finite := finite_range(shown):
            white = max(white, finite[1])
        axes.imshow(np.nan_to_num(shown / white).clip(0, 1), aspect="auto", origin="upper")
    else:
        if image.shape[2:] > (1,):
            facts += ", channel 0"
        _shade(axes, box, shown, scale_for(shown, *finite_range(shown) or (0, 1), may_centre=False))
        facts += _missing_note(image)
    add_heading(figure, box, max(room.width, 1.6), title, facts)


def _draw_map(figure: Figure, room: Box, plane: Overview, weights: NDArray[Any] | None, label: str) -> None:
    box, finite = room.holding(*plane.shape), plane.finite_range
    low, high = finite or (0, 1)
    shown = plane.peaks() if low < 0 < high else plane.means()
    scale = scale_for(shown, low, high)
    drawn = _shade(add_framed_axes(figure, box), box, shown, scale)
    facts = BY.join(map(str, plane.shape))
    if finite:
        facts += f", from {short_number(low, 3)} to {short_number(high, 3)}"
    add_heading(figure, box, room.width + KERNEL, label, facts + _missing_note(plane))

    left, top = box.left + box.width + SIDE_GAP, box.top
    if weights is not None:
        top = _draw_kernel(figure, Box(left, top, KERNEL, KERNEL), weights)
    bar_box = Box(left, top, 0.12, max(box.top + box.height - top, 0.7))
    bar = add_colour_bar(figure, bar_box, drawn, scale.past)
    ticks = MaxNLocator(6 if bar_box.height > 1.5 else 3, steps=[1, 2, 5, 10], symmetric=scale.low == -scale.high)
    values = [tick for tick in ticks.tick_values(scale.low, scale.high) if scale.low <= tick <= scale.high]
    bar.set_ticks(values, labels=[short_number(value, 6) for value in values])


def _draw_kernel(figure: Figure, room: Box, weights: NDArray[Any]) -> float:
    """Draw the weights, as numbers if they are few, and return where the free space under them begins."""
    rows, columns = weights.shape[:2]
    cell = min(room.width / 3, room.width / max(rows, columns))
    box = room._replace(width=max(columns * cell, 0.06), height=max(rows * cell, 0.06))
    shown = reduced(weights, pixels_along(box), keep_peaks=True)
    # The darkest ends of the scale are left out, so that the kernel does not outshout its map.
    reach = 1.5 * (max(map(abs, finite_range(shown) or (0,))) or 1)
    axes = add_framed_axes(figure, box)
    if shown.ndim == 3:
        axes.imshow(as_colours(shown), aspect="auto", origin="upper", interpolation="nearest")
    else:
        _shade(axes, box, shown, Scale(SIGNED, -reach, reach, "neither")).set_interpolation("nearest")
    if axes.texts:
        return box.top + box.height + 0.18
    add_text(figure, box.left, box.top + box.height + 0.14, BY.join(map(str, weights.shape)), 8, FAINT)
    return box.top + box.height + 0.28


def _shade(axes: Axes, box: Box, values: NDArray[Any], scale: Scale) -> AxesImage:
    """Draw `values` as colours, and as numbers too where they are few enough to read."""
    drawn = axes.imshow(values, scale.colours, vmin=scale.low, vmax=scale.high, aspect="auto", origin="upper")
    if max(values.shape) > _LONGEST_PRINTED_SIDE:
        return drawn
    texts = {place: _cell_text(float(value)) for place, value in np.ndenumerate(values)}
    cell_points = 72 * min(box.width / values.shape[1], box.height / values.shape[0])
    points = min(9, cell_points / (0.62 * max(map(len, texts.values())) + 0.3))
    if points >= 5:
        is_dark = drawn.to_rgba(values)[..., :3] @ (0.3, 0.6, 0.1) < 0.55
        for (row, column), text in texts.items():
            colour = "white" if is_dark[row, column] else INK
            axes.text(column, row, text, size=points, color=colour, ha="center", va="center_baseline")
    return drawn


def _cell_text(value: float) -> str:
    text = short_number(value, 2 if abs(value) < 10 else 5 if value.is_integer() else 3)
    return text.replace("0.", ".", 1) if 0 < abs(value) < 0.995 else text


def _missing_note(plane: Overview) -> str:
    return "" if plane.all_finite else ", green: no data"
