import io
import threading

import matplotlib
import matplotlib.style
import numpy as np
import pytest

from convlens import plot_kernel, plot_maps
from convlens.figures.style import own_style
from convlens.figures.training import Curve, plot_training

IMAGE = np.random.default_rng(0).random((14, 14))
SETTINGS = {"text.usetex": True, "font.size": 30, "image.origin": "lower", "axes.grid": True, "figure.autolayout": True}


def saved(figure, format="png"):
    file = io.BytesIO()
    figure.savefig(file, format=format, dpi=30)
    return file.getvalue()


@pytest.mark.parametrize(
    "plot",
    [
        lambda: plot_maps(IMAGE, IMAGE - 0.5, np.eye(2), title="50%_a"),
        lambda: plot_kernel(np.ones((2, 2, 2, 5))),
        lambda: plot_training([Curve("a", [9, 0.1], [0.5, 0])], 1, "ab", np.arange(2), np.arange(2)),
    ],
)
def test_a_users_style_changes_nothing_and_is_left_as_it_was(plot):
    expected = saved(plot())
    with matplotlib.style.context(["ggplot", "dark_background", SETTINGS]):
        before = matplotlib.rcParams.copy()
        assert saved(plot()) == expected
        assert dict.__eq__(matplotlib.rcParams, before)


def test_vector_formats_need_no_latex():
    with matplotlib.rc_context({"text.usetex": True, "pdf.use14corefonts": True, "svg.fonttype": "none"}):
        figure = plot_maps(IMAGE, IMAGE - 0.5, title="50%_a")
        assert b">50%_a</text>" in saved(figure, "svg")
        assert b"DejaVuSans" in saved(figure, "pdf")
        assert b"DejaVuSans" in saved(figure, "eps")


def test_threads_that_overlap_restore_the_settings():
    entered, may_leave = threading.Event(), threading.Event()

    def draw():
        with own_style():
            entered.set()
            may_leave.wait()

    with matplotlib.rc_context({"text.usetex": True}):
        thread = threading.Thread(target=draw)
        thread.start()
        entered.wait()
        with own_style():
            may_leave.set()
            thread.join()
            assert not matplotlib.rcParams["text.usetex"]
        assert matplotlib.rcParams["text.usetex"]
