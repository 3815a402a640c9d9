"""A model's weights as -k."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import convlens as cl
from convlens.workflows.streaming import choice

RANDOM = np.random.default_rng(5)
RGB = RANDOM.integers(0, 256, (20, 23, 3), np.uint8)
GREY = RGB @ (0.2125, 0.7154, 0.0721) / 255
BANKS = {"colour": (20, 3, 3, 2), "depthwise": (5, 1, 3, 2), "deep": (4, 20, 3, 3)}
BANKS = {name: RANDOM.standard_normal(shape) for name, shape in BANKS.items()}


@pytest.fixture(autouse=True)
def _files(shell):
    np.savez("m.npz", **BANKS, keras=BANKS["colour"].transpose(2, 3, 1, 0))
    cl.imwrite("a.png", RGB)


def expected(image, name):
    windows = sliding_window_view(np.atleast_3d(image), BANKS[name].shape[2:], axis=(0, 1))
    return np.einsum("yxcij,fcij->yxf", windows, BANKS[name])


OPACITY = RGB[..., :1] / 255
PICTURES = {
    "rgb": (RGB, RGB / 255),
    "16 bits": (RGB * np.uint16(250), RGB * (250 / 65535)),
    "grey": (RGB[..., 1], RGB[..., [1, 1, 1]] / 255),
    "alpha": (RGB[..., [0, 1, 2, 0]], RGB / 255 * OPACITY + 1 - OPACITY),
    "grey and alpha": (RGB[..., [1, 0]], RGB[..., [1, 1, 1]] / 255 * OPACITY + 1 - OPACITY),
}


@pytest.mark.parametrize("kind", PICTURES)
def test_a_colour_bank_reads_rgb_from_0_to_1(shell, kind):
    stored, seen = PICTURES[kind]
    cl.imwrite("b.png", stored)
    assert shell.ok("maps b.png -k m.npz:colour -o out.npy") == "out.npy: 20 maps of 18 x 22\n"
    assert_allclose(np.load("out.npy"), expected(seen, "colour"), atol=1e-5)


def test_the_order_of_a_npy_file(shell):
    np.save("w.npy", np.arange(12.0).reshape(2, 3, 1, 2))
    assert "give the order of these axes" in shell.refused("kernels w.npy")
    assert shell.ok("kernels w.npy --order HWCF").count("2x3") == 2


def test_order_pick_and_channel(shell):
    shell.ok("maps a.png -k m.npz:keras --order hwcf --pick 7,1-2 --channel 2 -o out.npy")
    assert_allclose(np.load("out.npy"), expected(RGB[..., [2, 2, 2]] / 255, "colour")[..., [7, 1, 2]], atol=1e-5)


@pytest.mark.parametrize("in_pieces", [False, True])
def test_grey_and_colour_banks_share_a_picture_and_maps_feed_a_deep_bank(shell, monkeypatch, in_pieces):
    if in_pieces:
        pytest.importorskip("dask")
        monkeypatch.setattr(choice, "MOST_PIXELS_WHOLE", 10)
    cl.imwrite("a.tif", RGB)
    colour = expected(RGB / 255, "colour")
    shell.ok("maps a.tif -k m.npz:depthwise -k m.npz:colour -o both.npy")
    assert_allclose(np.load("both.npy"), np.dstack([expected(GREY, "depthwise"), colour]), atol=1e-5)
    shell.ok("maps a.tif -k m.npz:colour -o first.npy")
    shell.ok("maps first.npy -k m.npz:deep -o second.npy")
    assert_allclose(np.load("second.npy"), expected(colour, "deep"), atol=2e-4)
    for line in ("a.tif -k m.npz:colour", "a.tif -k m.npz:colour --pick 0", "first.npy -k m.npz:deep"):
        shell.ok(f"maps {line} -o out.svg")


def test_missing_pixels_spoil_only_their_windows(shell):
    shell.ok("maps a.png -k m.npz:colour --nodata 7 -o out.npy")
    spoilt = np.isnan(expected(np.where(RGB == 7, np.nan, RGB), "colour"))
    assert spoilt.any()
    assert (np.isnan(np.load("out.npy")) == spoilt).all()


def test_a_figure_made_a_few_maps_at_a_time_is_the_same(shell, monkeypatch):
    shell.ok("maps a.png -k m.npz:colour -o whole.png")
    monkeypatch.setattr("convlens.workflows.maps_job.VALUES_AT_ONCE", 3 * 18 * 22)
    shell.ok("maps a.png -k m.npz:colour -o parts.png")
    assert_allclose(cl.imread("parts.png"), cl.imread("whole.png"), atol=4)


def test_filter_takes_one_grey_kernel_of_a_model(shell):
    shell.ok("filter a.png -k m.npz:depthwise --pick 3 --padding valid -o out.npy")
    assert_allclose(np.load("out.npy")[..., 2], expected(RGB[..., 2], "depthwise")[..., 3], atol=1e-3)


def test_kernels_lists_a_bank_and_describes_one_of_it(shell):
    lines = shell.ok("kernels m.npz:colour -o sheet.png").splitlines()
    assert lines[0] == "colour: 20 kernels of 3x2 over red, green and blue"
    first = BANKS["colour"][0]
    assert lines[3].split()[:3] == ["0", f"{np.linalg.norm(first):.3g}", f"{first.sum():.3g}"]
    assert shell.ok("kernels m.npz:colour --pick 4").startswith("colour 4 red\n")
    assert shell.ok("kernels m.npz:deep").startswith("deep: 4 kernels of 3x3 over 20 channels\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("maps a.png -k m.npz", "these fit a picture: colour (20, 3, 3, 2), depthwise (5, 1, 3, 2)"),
        ("maps a.png -k m.npz:deep", "gives 3 of the 20 channels that the kernels read"),
        ("maps a.png -k m.npz:deep -k sobel", "kernels over 1 and 20 channels"),
        ("maps a.png -k m.npz:colour --pick 20", "from 0 to 19"),
        ("maps a.png -k m.npz:colour --pick 3-1", "from 0 to 19"),
        ("maps a.png -k m.npz:colour -k box --pick 1", "give one -k"),
        ("maps a.png -k m.npz:colour --mean 0.5", "--mean goes with --model"),
        ("maps a.png -k sobel --order HWCF", "--order is for a model's weights"),
        ("maps a.png --model m.npz --layer colour", "holds weights but no layers"),
        ("filter a.png -k m.npz:colour --pick 0 -o b.png", "sums 3 channels into one"),
        ("filter a.png -k m.npz:depthwise -o b.png", "a bank of 5 kernels"),
        ("kernels m.npz:colour --image a.png -o b.png", "no before and after"),
    ],
)
def test_mistakes(shell, line, message):
    assert message in shell.refused(line)
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "m.npz"]


@pytest.mark.parametrize("command", ["maps a.png -k", "filter a.png --pick 0 -k", "kernels"])
def test_the_model_is_never_overwritten(shell, command):
    Path("m.npz").rename("m.png")
    assert "would overwrite the input" in shell.refused(f"{command} m.png:depthwise -o m.png")
