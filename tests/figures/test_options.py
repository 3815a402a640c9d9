from pathlib import Path

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.text import Text

from convlens import plot_kernel, plot_maps
from convlens.figures.options import checked_cmap, checked_labels
from convlens.figures.shading import palette_of

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.random((20, 20))


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def scales(figure):
    return [image for axes in figure.axes for image in axes.images if image.get_array().ndim == 2]


@pytest.mark.parametrize("count", [2, 17])
def test_cmap_colours_maps_and_kernels_and_keeps_zero_in_the_middle(count):
    maps, bank = RANDOM.normal(0.5, size=(20, 20, count)), RANDOM.normal(size=(count, 3, 3))
    drawn = scales(plot_maps(IMAGE, maps, bank, cmap="cividis"))
    chosen = [image for image in drawn if image.cmap.name == "cividis"]
    assert (len(chosen), len(drawn)) == (2 * count, 2 * count + 1)  # all but the picture
    assert all(image.norm(0) == 0.5 for image in chosen)


def test_cmap_colours_a_mosaic_and_a_deep_bank():
    maps, bank = RANDOM.normal(size=(4, 4, 130)), RANDOM.normal(size=(4, 3, 3, 5))
    mosaic = plot_maps(IMAGE, maps, cmap="gray", channel_axis=-1).axes[0].images[0].get_array()
    assert np.ptp(mosaic[..., :3], axis=2).max() == 0 < np.ptp(mosaic[..., 0])
    grid = plot_kernel(bank, cmap="gray").axes[0].images[0].get_array()
    assert np.ptp(grid[2:42, 2:42, :3], axis=2).max() == 0 < np.ptp(grid[2:42, 2:42, 0])


def test_a_kernels_figure_takes_all_three():
    figure = plot_kernel("sobel", IMAGE, title="Edges", labels=["across", "down"], cmap="bone")
    assert [image.cmap.name for image in scales(figure)] == ["bone", "bone", "gray", "bone"] * 2
    assert {"Edges", "across", "down"} <= set(texts(figure))
    inks = {text.get_text(): text.get_color() for text in figure.axes[0].texts}
    assert inks["\N{MINUS SIGN}2"] == "white" != inks["2"]


@pytest.mark.parametrize(
    ("shape", "first"), [((1, 3, 3, 3), "edge 0 red"), ((9, 3, 3), "edge 0"), ((2, 3, 3, 8), "edge 0")]
)
def test_labels_name_the_kernels_of_any_bank(shape, first):
    labels = [f"edge {n}" for n in range(shape[0])]
    said = texts(plot_kernel(RANDOM.normal(size=shape), IMAGE, labels=labels, title="Mine", cmap="gray"))
    assert {first, "Mine"} <= set(said)
    assert not any("Red is" in text or "Black is" in text for text in said)


@pytest.mark.parametrize("name", ["viridis", "RdYlGn", "Greens", "jet", "hsv", "tab20"])
def test_missing_values_get_a_colour_that_a_green_map_lacks(name):
    colours = palette_of(colormaps[name]).signed
    assert palette_of(colormaps[name]).missing != "green"
    assert np.linalg.norm(colours(np.linspace(0, 1, 256)) - colours.get_bad(), axis=1).min() >= 0.2


@pytest.mark.parametrize(
    ("cmap", "colour"), [("gray", "green"), ("Greens", "pink"), (colormaps["gray"].with_extremes(bad="red"), "red")]
)
def test_the_figure_names_that_colour(cmap, colour):
    figure = plot_maps(IMAGE, np.where(IMAGE > 0.9, np.nan, IMAGE), cmap=cmap)
    assert any(text.endswith(f", {colour}: no data") for text in texts(figure))


@pytest.mark.parametrize(("typed", "name"), [("Gray ", "gray"), ("rdbu_R", "RdBu_r"), ("\uff48\uff4f\uff54", "hot")])
def test_a_colour_map_as_people_type_it(typed, name):
    assert checked_cmap(typed).name == name


@pytest.mark.parametrize("labels", [np.arange(2), iter("01"), {0: 0, 1: 0}.keys(), [Path("0"), 1]])
def test_labels_from_any_sequence(labels):
    assert checked_labels(labels, 2, "map") == ["0", "1"]


def test_one_text_labels_one_map():
    assert "edges" in texts(plot_maps(IMAGE, IMAGE, labels="edges"))


@pytest.mark.parametrize(
    "plot", [lambda **k: plot_maps(IMAGE, [IMAGE] * 2, **k), lambda **k: plot_kernel("sobel", **k)]
)
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cmap": "virids"}, ValueError, "no colour map 'virids'; did you mean viridis"),
        ({"cmap": ""}, ValueError, "try gray"),
        ({"cmap": 3}, TypeError, "cmap must be a name"),
        ({"title": ["a", "b"]}, TypeError, "title must be one text"),
        ({"labels": "xy"}, TypeError, "labels must be a list with a text for each of the 2"),
        ({"labels": {"x", "y"}}, TypeError, "labels must be a list of texts, not set"),
        ({"labels": ["x"]}, ValueError, r"there are 2 \w+ but 1 label;"),
        ({"labels": []}, ValueError, "but 0 labels"),
    ],
)
def test_refusals(plot, options, error, message):
    with pytest.raises(error, match=message):
        plot(**options)
