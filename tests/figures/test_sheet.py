import io
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose, assert_array_equal

from convlens import plot_maps
from convlens.figures.drawing import split_labels
from convlens.figures.sheet import Sheet

RANDOM = np.random.default_rng(4)
IMAGE = RANDOM.random((30, 40))


def texts(figure):
    return [text.get_text() for text in figure.texts]


def test_each_tile_has_its_map_its_kernel_and_a_scale_of_its_own():
    maps = RANDOM.choice([-1.0, 1.0], (6, 8, 20)) * np.arange(1, 21)
    bank = RANDOM.choice([-2.0, 2.0], (20, 3, 3, 3))
    drawn = plot_maps(IMAGE, maps, bank).axes[0].images
    for index, (tile, kernel) in enumerate(zip(drawn[::2], drawn[1::2], strict=True)):
        assert_array_equal(tile.get_array(), maps[..., index])
        assert tile.get_clim() == (-index - 1, index + 1)
        assert_array_equal(kernel.get_array(), bank[index] > 0)


def test_hundreds_of_maps_lie_in_rows_on_one_scale():
    maps = np.zeros((7, 7, 512))
    maps[:3, :, 70] = 5
    figure = plot_maps(IMAGE, maps)
    canvas = figure.axes[0].images[0].get_array()
    rows, columns = np.nonzero((canvas[..., 0] > 200) & (canvas[..., 2] < 220))
    assert Sheet(IMAGE.shape, [(7, 7)] * 512, False).across == 32
    assert_allclose([16 * rows.mean() / len(canvas), 32 * columns.mean() / canvas.shape[1]], [2.2, 6.5], atol=0.1)
    assert "strongest peaks are in 70" in " ".join(texts(figure))


@pytest.mark.parametrize("count", [10, 5000])
def test_maps_of_one_pixel_make_a_chart_that_names_the_highest(count):
    values = np.linspace(-2, -1, count)
    values[[3, 7]] = np.nan, 4.5
    said = texts(plot_maps(IMAGE, values.reshape(1, 1, -1)))
    assert said[said.index("map and value") + 1 :][:3] == ["7", "4.5", str(count - 1)]


@pytest.mark.parametrize(("shape", "count"), [((30, 40), 17), ((2, 90), 20), ((90, 2), 130), ((1, 1), 70)])
def test_no_text_overlaps_or_leaves_the_page(shape, count):
    maps = 1234 * RANDOM.standard_normal((*shape, count))
    labels = [f"{'a long name ' * 9}{n}" for n in range(count)]
    figure = plot_maps(np.ones(shape), maps, labels=labels, title="name" * 40)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer) for text in (*figure.texts, *figure.axes[0].texts)]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 2, 17), (2, 2, 129)])
@pytest.mark.parametrize("value", [0, np.nan, -7, 3e38])
def test_odd_maps_draw_and_labels_stay_text(shape, value):
    figure = plot_maps(IMAGE, np.full(shape, value, "f4"), labels=[rf"$\a$ $\b{n}$" for n in range(shape[2])])
    figure.savefig(io.BytesIO(), dpi=20)
    assert r"$\a$" in texts(figure)


def test_labels_give_up_the_words_that_they_share():
    assert split_labels(["a b 0, flipped", "a b 1, flipped"]) == ("a b, flipped", ["0", "1"])
    assert split_labels(["sobel x", "box"]) == ("", ["sobel x", "box"])
    assert split_labels(["box", "box"]) == ("", ["box", "box"])
