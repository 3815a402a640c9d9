import io
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_array_equal

from convlens import plot_maps
from convlens.figures.layout import lay_out
from convlens.figures.shading import SIGNED, UNSIGNED, reduced, scale_for

RANDOM = np.random.default_rng(3)
IMAGE = RANDOM.random((30, 40))


def drawn_maps(figure):
    return [image for axes in figure.axes for image in axes.images if image.colorbar]


def test_each_map_is_drawn_with_its_kernel_and_a_colour_bar():
    maps, bank = RANDOM.standard_normal((28, 38, 2)), np.arange(18).reshape(2, 3, 3)
    figure = plot_maps(IMAGE, maps, bank)
    shown = [image.get_array() for axes in figure.axes for image in axes.images]
    for actual, expected in zip(shown, [IMAGE, maps[..., 0], bank[0], maps[..., 1], bank[1]], strict=True):
        assert_array_equal(actual, expected)
    assert len(drawn_maps(figure)) == 2
    assert [text.get_text() for axes in figure.axes for text in axes.texts] == [str(n) for n in range(18)]


def test_only_a_map_with_both_signs_is_centred_on_zero():
    signed, unsigned = drawn_maps(plot_maps(IMAGE, [IMAGE - 0.2, IMAGE + 5]))
    assert signed.norm.vmin == -signed.norm.vmax
    assert (signed.cmap.name, unsigned.cmap.name) == ("RdBu_r", "gray")
    assert unsigned.norm.vmin >= 5


def test_a_hot_pixel_does_not_set_the_scale_but_a_lone_dot_does():
    hot, dot = IMAGE - 0.5, np.zeros_like(IMAGE)
    hot[0, 0] = dot[0, 0] = 1e6
    scale = scale_for(hot, hot.min(), hot.max())
    assert (scale.colours, round(scale.high, 1)) == (SIGNED, 0.5)
    assert scale.extend in ("max", "both")
    assert scale_for(dot, 0, 1e6) == (UNSIGNED, 0, 1e6, "neither")


def test_reducing_keeps_thin_edges_and_skips_missing_values():
    values = np.array([[-3, 2, np.nan, np.inf, 1], [0, np.nan, np.nan, np.nan, 2]])
    assert_array_equal(reduced(values, 3, keep_peaks=True), [[-3, np.nan, 2]])
    assert_array_equal(reduced(values, 3, keep_peaks=False), [[-1 / 3, np.nan, 1.5]])


@pytest.mark.parametrize(("shape", "count"), [((30, 40), 1), ((40, 30), 16), ((6, 200), 2), ((200, 6), 3)])
def test_nothing_overlaps_or_leaves_the_page(shape, count):
    maps = 1234 * RANDOM.standard_normal((*shape, count))
    maps[0, 0] = np.nan
    kernels = [RANDOM.standard_normal((3 + 20 * (n % 2),) * 2) for n in range(count)]
    figure = plot_maps(maps[..., 0], maps, kernels, labels=["a long label " * 9] * count, title="name" * 40)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [part.get_tightbbox(renderer) for part in (*figure.axes, *figure.texts)]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_two_maps_of_a_photo_lie_in_a_row_with_it():
    for shape in [(420, 300), (1080, 1920)]:
        layout = lay_out(*shape, 2)
        assert {box.top for box in layout.maps} == {layout.image.top}


@pytest.mark.parametrize(
    "values",
    [
        np.zeros((4, 4)),
        np.full((4, 4), np.nan),
        np.full((1, 1), -7),
        np.eye(4, dtype=bool),
        np.full((1, 5000), 3e38, "f4"),
    ],
)
def test_odd_maps_draw_with_a_usable_scale(values):
    figure = plot_maps(values, values, np.zeros((1, 3)))
    figure.savefig(io.BytesIO(), dpi=30)
    (drawn,) = drawn_maps(figure)
    assert drawn.norm.vmin < drawn.norm.vmax


def test_a_colour_image_is_shown_in_colour():
    image = RANDOM.integers(0, 200, (5, 6, 3), np.uint8)
    assert_array_equal(plot_maps(image, IMAGE).axes[0].images[0].get_array(), image / 255)


def test_titles_stay_text():
    figure = plot_maps(IMAGE, IMAGE, labels=[r"$\oops$"], title="$5_$6.png")
    figure.savefig(io.BytesIO(), dpi=30)
    assert {r"$\oops$", "$5_$6.png"} <= {text.get_text() for text in figure.texts}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGE[0], IMAGE), "image must have 2 or 3 axes"),
        ((IMAGE, np.ones((1, 2, 2, 2))), "maps must have 2 or 3 axes"),
        ((IMAGE, np.ones((2, 2, 4097))), "1 to 4096 maps, not 4097"),
        ((IMAGE, IMAGE, np.ones((2, 3, 3))), "1 maps but 2 kernels"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        plot_maps(*arguments)


def test_maps_of_one_size_all_have_numbers_or_none():
    maps = np.ones((10, 10, 16))
    maps[0, 0, 1:] = -0.000123
    counts = {len(image.axes.texts) for image in drawn_maps(plot_maps(IMAGE, maps))}
    assert len(counts) == 1


def test_a_kernel_shows_each_of_a_few_channels_and_says_where_it_sums_them():
    def texts(figure):
        return " ".join(text.get_text() for text in figure.texts)

    bank = RANDOM.standard_normal((17, 5, 5, 32))
    figure = plot_maps(IMAGE, IMAGE, bank[:1, ..., :6])
    (apart,) = (axes.images for axes in figure.axes if len(axes.images) > 1)
    assert_array_equal(np.dstack([image.get_array() for image in apart]), bank[0, ..., :6])
    assert "6 inputs" in texts(figure)
    assert "sum of 32 channels" in texts(plot_maps(IMAGE, IMAGE, bank[:1]))
    assert "summed over its 32 channels" in texts(plot_maps(IMAGE, [IMAGE] * 17, bank))


@pytest.mark.parametrize(("low", "high", "extend"), [(5, 6, "neither"), (1, 6, "min"), (5, 9, "max"), (1, 9, "both")])
def test_a_colour_bar_marks_the_ends_that_outliers_pass(low, high, extend):
    values = 5.0 + (IMAGE > 0.5)
    values[0, :2] = low, high
    (drawn,) = drawn_maps(plot_maps(IMAGE, values))
    assert (drawn.get_clim(), drawn.colorbar.extend) == ((5, 6), extend)


def test_the_kernels_channels_settle_an_images_channel_axis():
    image = np.ones((5, 5, 6))
    with pytest.raises(ValueError, match="may have its channels first"):
        plot_maps(image, IMAGE)
    assert len(drawn_maps(plot_maps(image, IMAGE, np.ones((1, 3, 3, 6))))) == 1
