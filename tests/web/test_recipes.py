"""The command, the Python and the download give the same maps as the page."""

import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import convlens as cl
from convlens.cli import main
from convlens.images.picture import Picture
from convlens.images.writing import write_pages
from convlens.web.downloads import write_download
from convlens.web.recipes import recipe
from convlens.web.uploads import Upload

POSIX_NAMES = ['it\'s "a" $HOME; `x` \\ 猫\n.png'] if os.name == "posix" else []


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def upload(name):
    return Upload(Path(shutil.copy(name, Path(tempfile.mkdtemp(dir=".")) / "upload")), name, name)


def words_in_a_shell(command):
    if shutil.which("sh") is None:
        return shlex.split(command)
    return subprocess.run(["sh", "-c", f"printf '%s\\0' {command}"], capture_output=True, text=True).stdout.split("\0")[
        :-1
    ]


def check(view_request, **settings):
    asked = view_request(**settings)
    shown = np.dstack([asked.map(index) for index in range(len(asked.kernel.bank))])
    texts, names = recipe(asked), {}
    if texts["kernelFile"]:
        assert write_download(view_request(**settings, download="kernel"), Path())[0].name == texts["kernelFile"]
    program, *arguments = words_in_a_shell(texts["command"])
    assert (program, main(arguments)) == ("convlens", 0)
    assert "from convlens" not in texts["python"]  # only public names
    written = np.load(arguments[-1])
    exec(texts["python"], names)
    downloaded = np.load(write_download(view_request(**settings, download="npy"), Path())[0])
    assert np.array_equal(written, downloaded, equal_nan=True)
    assert np.array_equal(np.where(written == -9999, np.nan, written), names["maps"], equal_nan=True)
    assert texts["python"].endswith(f"# {shown.shape}")
    np.testing.assert_allclose(shown, names["maps"], atol=1e-5 * np.abs(asked.weights(0)).sum())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "Gabor: orientations=3\nfrequency=0.3", "padding": "SAME", "border": "wrap", "fill": "7"},
        {"kernel": "it's $(touch made) `a title`\n-1 0.1\n1/3 2", "padding": "1, 2", "fill": "-1/3", "flip": "1"},
        {"kernel": "[[[1, 2]], [[-3, 1e-9]]]", "padding": "0,1,2,3", "stride": "2,3", "dilation": "2"},
        {"kernel": "-1", "padding": "2"},
        {"kernel": "1;2;1", "padding": "full", "stride": "2", "dilation": "3,1", "border": "reflect"},
        {"kernel": "\n".join(["0.5 " * 39 + "3"] * 40)},
    ],
)
def test_kernels_and_sliding(view_request, settings):
    check(view_request, **settings)
    assert not Path("made").exists()


@pytest.mark.parametrize("name", ["-o.png", "~root", "it's $HOME; `x` 猫.png", "maps.npy", *POSIX_NAMES])
def test_any_name_of_a_picture(store, view_request, photo, name):
    shutil.copy(photo, name)
    check(view_request, picture=store.add_picture(upload(name))["picture"])


@pytest.mark.parametrize("kind", ["rgb", "rgba16", "grey", "stack", "nodata"])
@pytest.mark.parametrize("order", [None, "FCHW", "HWCF"])
def test_pictures_under_grey_and_colour_banks(store, view_request, layer, kind, order):
    noise = np.random.default_rng(0).integers(2**16, size=(20, 30, 4), dtype=np.uint16)
    rgb, grey = Picture(noise[..., :3].astype(np.uint8), rgb=True), Picture(noise[..., 0])
    pages = {
        "rgb": [rgb],
        "rgba16": [Picture.of_colours(noise)],
        "grey": [grey],
        "stack": [rgb, replace(rgb, pixels=~rgb.pixels)],
        "nodata": [Picture(np.where(np.eye(20, 30), -9999, grey.pixels / 2**16).astype(np.float32), nodata=-9999)],
    }[kind]
    write_pages(Path("in.tif"), pages, len(pages))
    settings = {"picture": store.add_picture(upload("in.tif"))["picture"]}
    if order:
        np.savez("my net's.npz", **{"a b.weight": layer[:4] if order == "FCHW" else layer[:4].transpose(3, 2, 1, 0)})
        choice = store.add_model(upload("my net's.npz"))
        settings |= {"model": choice["model"], "tensor": choice["tensor"], "order": order * (order != "FCHW")}
    check(view_request, **settings)


def test_a_png_is_the_chosen_map_at_full_size(view_request, grey):
    path, name = write_download(view_request(kernel="[[[0]], [[1]]]", map="1", download="png"), Path())
    assert name == "photo-maps-1.png"
    assert np.abs(cl.imread(path, gray=True) - grey).max() < 2 / 255
