"""A figure's colour map, title and labels, from the commands."""

import os

import numpy as np
import pytest
from matplotlib.image import AxesImage
from matplotlib.text import Text

import convlens as cl


@pytest.fixture(autouse=True)
def _picture(shell):
    cl.imwrite("a.tif", np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8))


@pytest.mark.parametrize(
    "line",
    ["maps a.tif -k sobel", "kernels sobel", "maps a.tif --model lenet5 --layer C1 --pick 0,1", "in pieces maps a.tif"],
)
def test_they_reach_the_figure(line, shell, in_pieces, monkeypatch):
    figures = []
    monkeypatch.setattr("convlens.figures.saving.save_figure", lambda draw, path: figures.append(draw()))
    run = in_pieces if line.startswith("in pieces") else shell.ok
    run(f"{line.removeprefix('in pieces')} -o f.png --cmap magma --title Mine --labels 'across\uff0c down'")
    (figure,) = figures
    texts = "\n".join(text.get_text() for text in figure.findobj(Text))
    assert all(word in texts for word in ("Mine", "across", "down"))
    assert any(each.get_cmap().name == "magma" for each in figure.findobj(lambda each: hasattr(each, "get_cmap")))


@pytest.mark.parametrize("cmap", ["gray", "gray_r"])
def test_the_winning_class_stands_out_in_grey(cmap, shell, monkeypatch):
    figures = []
    monkeypatch.setattr("convlens.figures.saving.save_figure", lambda draw, path: figures.append(draw()))
    shell.ok(f"maps a.tif --model lenet5 --layer output --cmap {cmap}")
    (bars,) = (axes.patches for axes in figures[0].axes if len(axes.patches) == 10)
    winner, *others = (bar.get_facecolor()[0] for bar in sorted(bars, key=lambda bar: bar.get_height()))
    assert winner < min(others) - 0.5


@pytest.mark.parametrize("is_large", [False, True])
def test_a_kernel_is_drawn_the_same_way_up_as_a_fits(is_large, shell, in_pieces, monkeypatch):
    fits = pytest.importorskip("astropy.io.fits")
    fits.writeto("sky.fits", cl.imread("a.tif"))
    weights = np.arange(6.0).reshape(3, 2)
    np.save("k.npy", weights)
    figures = []
    monkeypatch.setattr("convlens.figures.saving.save_figure", lambda draw, path: figures.append(draw()))
    (in_pieces if is_large else shell.ok)("maps sky.fits -k k.npy")
    (drawn,) = (each.get_array() for each in figures[0].findobj(AxesImage) if each.get_array().shape == (3, 2))
    assert drawn.tolist() == weights[::-1].tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("maps a.tif --cmap grayy", "--cmap: Matplotlib has no colour map"),
        ("maps a.tif --labels a,b,c", "2 maps but 3 labels"),
        ("maps a.tif --title x -o m.npy", "--title is for a figure"),
        ("kernels box --cmap gray", "--cmap is for the figure"),
    ],
)
def test_mistakes(line, message, shell):
    assert message in shell.refused(line)
    assert os.listdir() == ["a.tif"]


def test_a_letter_without_a_font_is_said_in_one_line(shell):
    status, _, err = shell.run("maps a.tif -k box --title \U0010fffd")
    assert (status, err.count("\n")) == (0, 1)
    assert err.startswith("convlens: ")
    assert "font" in err


def test_a_fits_is_drawn_with_its_first_row_at_the_bottom(shell, in_pieces, monkeypatch):
    fits, figures = pytest.importorskip("astropy.io.fits"), []
    monkeypatch.setattr("convlens.figures.saving.save_figure", lambda draw, path: figures.append(draw()))
    sky = np.linspace(0, 1, 1600, dtype=np.float32).reshape(40, 40) * 100
    fits.writeto("sky.fits", sky)
    np.save("turned.npy", sky[::-1])
    shell.ok("maps turned.npy -k identity")
    for run in (shell.ok, in_pieces):
        run("maps sky.fits -k identity")
    expected, *drawn = ([each.get_array() for each in figure.findobj(AxesImage)] for figure in figures)
    for images in drawn:
        for image, other in zip(images, expected, strict=True):
            np.testing.assert_allclose(image * 1.0, other, atol=1)
