"""The figure of a kernel: its weights, frequency response, effect on a picture, and design rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap
from numpy.typing import ArrayLike, NDArray

from convlens.figures.bank import plot_bank
from convlens.figures.drawing import (
    BY,
    POINTS_PER_INCH,
    SMALLEST_POINTS,
    add_colour_bar,
    add_framed_axes,
    add_heading,
    add_text,
    blank_figure,
    pixels_along,
    real_array,
    short_number,
)
from convlens.figures.figure import Figure, makes_figure
from convlens.figures.layout import HEADING, MARGIN, Box
from convlens.figures.options import checked_cmap, checked_labels, checked_title
from convlens.figures.shading import (
    FAINT,
    FRAME,
    INK,
    ROUNDING,
    UNSIGNED,
    Palette,
    extend_for,
    finite_range,
    ink_on,
    palette_of,
    reduced,
    scale_for,
)
from convlens.images import imread
from convlens.images.grey import to_grey
from convlens.images.picture import Picture
from convlens.images.sample import sample_photo
from convlens.kernels.analysis import design_rules, frequency_response, keeps_brightness
from convlens.kernels.lookup import KernelLike, named_kernel
from convlens.kernels.text.printing import weight_texts
from convlens.ops.convolution import filter2d

MAX_ROWS = 8
_PANEL = 2.5
_LEFTS = [MARGIN + left for left in (0, 3.65, 7.0, 9.65)]  # of weights, response, before and after
_WIDTH = _LEFTS[-1] + _PANEL + 0.6 + MARGIN
_LINE, _TITLE = 0.21, 0.45
_RULES_TOP = HEADING + _PANEL + 0.55
_ROW = _RULES_TOP + 5 * _LINE + 0.15
_LARGEST_PRINTED = 9
_CROP = 320  # about the panel's own pixels, so that a 3x3 kernel's effect can be seen
_WIDEST_CROP = 1024
_VISIBLE_GAIN = 0.02  # of the highest gain
_ZOOMED_FREQUENCIES = (0.2, 0.1, 0.05, 0.02, 0.01, 0.005)  # cycles a pixel, at the edge of a magnified response
_FACE = np.s_[50:370, 100:420]  # in the sample photo


@makes_figure
def plot_kernel(
    kernel: KernelLike,
    image: ArrayLike | None = None,
    *,
    order: str | None = None,
    labels: Sequence[str] | None = None,
    title: str | None = None,
    cmap: str | Colormap | None = None,
) -> Figure:
    """Draw a kernel's weights, its frequency response, a picture before and after it, and its design rules.

    Parameters
    ----------
    kernel : array (kh, kw), (F, kh, kw) or (F, kh, kw, C), or anything that `kernel` reads
        A bank gets a row for each kernel and channel. One that would need more than 8 is drawn as a sheet of its
        weights and frequency responses, without the picture.
    image : array (H, W) or (H, W, C), optional
        The picture, in place of a sample photo. It is shown in grey, and a large one is cut to its centre.
    order : str, optional
        The stored axes of an array or a model's tensor, as in `kernel`: "FCHW" for PyTorch, "HWCF" for Keras.
    labels : list of str, optional
        A name for each kernel of the bank.
    title : str, optional
        The heading of the whole figure.
    cmap : str or matplotlib.colors.Colormap, optional
        The colours of the weights, the response and the result, such as "gray".

    Returns
    -------
    matplotlib.figure.Figure
        A notebook shows it. Elsewhere, call its `show`, or write it with `savefig`, which needs no display.
    """
    named = named_kernel(kernel, order)
    title, palette = checked_title(title), palette_of(checked_cmap(cmap))
    labels = checked_labels(labels, len(named.bank), "kernel")
    if len(named.bank) * named.channels > MAX_ROWS:
        return plot_bank(named, title, labels, palette)
    if labels is not None and named.channels > 1:
        labels = list(replace(named, members=tuple(labels)).by_channel().members)
    named = named.by_channel()
    before, facts = _before(image, min(max(_CROP, 4 * max(named.bank.shape[1:])), _WIDEST_CROP))
    title_height = _TITLE if title else 0
    figure = blank_figure(_WIDTH, title_height + len(named.bank) * _ROW + MARGIN)
    if title:
        add_text(figure, MARGIN, MARGIN + 0.15, title, 14, INK, _WIDTH - 2 * MARGIN, "bold")
    for row, (label, weights) in enumerate(zip(labels or named.labels, named.bank, strict=True)):
        top = title_height + MARGIN / 2 + row * _ROW
        boxes = [Box(left, top + HEADING, _PANEL, _PANEL) for left in _LEFTS]
        place = f", {row + 1} of {len(named.bank)}" if len(named.bank) > 1 else ""
        _draw_weights(figure, boxes[0], weights, label, place, palette.signed)
        _draw_response(figure, boxes[1], weights, palette.strength)
        _draw_effect(figure, boxes[2], boxes[3], before, weights, facts, palette)
        for line, (topic, sentence) in enumerate(design_rules(weights).items()):
            baseline = top + _RULES_TOP + line * _LINE
            add_text(figure, MARGIN, baseline, topic, 10, FAINT)
            add_text(figure, MARGIN + 0.9, baseline, sentence, 10, INK)
    return figure


def _before(image: ArrayLike | None, side: int) -> tuple[NDArray[Any], str]:
    """The grey picture, at most `side` pixels each way, and a line of facts about it."""
    if image is None:
        sample = imread(sample_photo(), gray=True)
        return sample[_FACE] if side == _CROP else sample, "a sample photo"
    whole = real_array("image", image, (2, 3))
    top, left = (max(0, (length - side) // 2) for length in whole.shape[:2])
    part = whole[top : top + side, left : left + side]
    facts = BY.join(map(str, part.shape[:2]))
    if part.ndim == 3 and part.shape[2] > 4:
        raise ValueError(f"image must be grey or colour, not {part.shape[2]} channels; pass image[..., 0]")
    grey = part if part.ndim == 2 else to_grey(Picture(part, alpha=part.shape[2] in (2, 4)))
    return grey.astype(np.float64), facts if part.shape == whole.shape else f"the central {facts}"


def _draw_weights(figure: Figure, room: Box, weights: NDArray[Any], label: str, place: str, colours: Colormap) -> None:
    box = room.holding(*weights.shape)
    largest = float(np.abs(weights).max()) or 1.0
    is_printed = max(weights.shape) <= _LARGEST_PRINTED
    shown = reduced(weights, pixels_along(box), keep_peaks=True)
    axes = add_framed_axes(figure, box)
    # The ends of the scale are too dark to print on.
    end = 1.4 * largest
    drawn = axes.imshow(shown, colours, vmin=-end, vmax=end, aspect="auto", origin="upper", interpolation="nearest")
    add_heading(figure, box, _PANEL + 0.6, label, BY.join(map(str, weights.shape)) + place)
    _colour_bar(figure, box, drawn)
    if not is_printed:
        return
    texts = np.char.replace(weight_texts(weights, digits=3 if largest >= 1 else 2), "-", "\N{MINUS SIGN}")
    cell_points = POINTS_PER_INCH * box.width / weights.shape[1]
    points = min(15, cell_points / (0.64 * np.char.str_len(texts).max() + 0.5))
    if points >= SMALLEST_POINTS:
        inks = ink_on(drawn.to_rgba(weights))
        for (row, column), text in np.ndenumerate(texts):
            axes.text(column, row, text, size=points, color=inks[row, column], ha="center", va="center_baseline")


def _draw_response(figure: Figure, box: Box, weights: NDArray[Any], colours: Colormap) -> None:
    limit, gain = _response_in_view(weights)
    edge = limit * len(gain) / (len(gain) - 1)
    axes = add_framed_axes(figure, box)
    drawn = axes.imshow(
        gain,
        colours,
        vmin=0,
        vmax=gain.max() or 1,
        aspect="auto",
        origin="upper",
        extent=(-edge, edge, edge, -edge),
    )
    ticks = [-limit, 0, limit]
    labels = [short_number(tick, 3) for tick in ticks]
    axes.set(xticks=ticks, xticklabels=labels, yticks=ticks, yticklabels=labels)
    axes.tick_params(labelsize=8, length=2, color=FRAME, labelcolor=FAINT)
    add_heading(figure, box, _PANEL + 0.3, "Frequency response", "gain, by cycles a pixel across and down")
    _colour_bar(figure, box, drawn)


def _response_in_view(weights: NDArray[Any]) -> tuple[float, NDArray[np.float64]]:
    """The highest frequency worth showing, and the response up to it: a wide blur's passband is tiny."""
    samples = 4 * min(max(weights.shape) // 2 + 64, 256) + 1
    gain = frequency_response(weights, 0.5, samples)
    frequencies = np.abs(np.linspace(-0.5, 0.5, samples))
    passed = gain >= _VISIBLE_GAIN * gain.max()
    highest = frequencies[passed.any(axis=0) | passed.any(axis=1)].max() + 1 / samples
    limit = min((x for x in _ZOOMED_FREQUENCIES if x > 1.2 * highest), default=0.5)
    return limit, gain if limit == 0.5 else frequency_response(weights, limit)


def _draw_effect(
    figure: Figure, left: Box, right: Box, before: NDArray[Any], weights: NDArray[Any], facts: str, palette: Palette
) -> None:
    after = filter2d(before, weights)
    left, right = left.holding(*before.shape), right.holding(*after.shape)
    before, after = (reduced(plane, pixels_along(left), keep_peaks=False) for plane in (before, after))
    low, high = finite_range(before) or (0, 1)
    shares_scale = keeps_brightness(weights)
    colours, note = palette.unsigned if shares_scale else UNSIGNED, "on the same scale"
    add_framed_axes(figure, left).imshow(before, colours, vmin=low, vmax=high, aspect="auto", origin="upper")
    add_heading(figure, left, _PANEL, "Before", facts)
    if not shares_scale:
        least, most = finite_range(after) or (0, 1)
        colours, low, high, _ = scale_for(after, least, most, palette)
        note = "on a scale of its own"
    drawn = add_framed_axes(figure, right).imshow(after, colours, vmin=low, vmax=high, aspect="auto", origin="upper")
    add_heading(figure, right, _PANEL, "After", note)
    _colour_bar(figure, right, drawn)


def _colour_bar(figure: Figure, beside: Box, drawn: ScalarMappable) -> None:
    box = Box(beside.left + beside.width + 0.08, beside.top, 0.1, max(beside.height, 1.2))
    low, high = drawn.get_clim()
    least, most = finite_range(np.asarray(drawn.get_array())) or (low, high)
    noise = ROUNDING * (high - low)
    bar = add_colour_bar(figure, box, drawn, extend_for(least < low - noise, most > high + noise))
    bar.ax.locator_params(nbins=5)
