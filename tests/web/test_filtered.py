"""The Picture view without a browser: its download, its command and its colours."""

import shlex
import shutil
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
from convlens.web.fields import FieldError
from convlens.web.uploads import Upload
from convlens.web.views import QUERIES

NOISE = np.random.default_rng(0).integers(2**16, size=(20, 30, 4), dtype=np.uint16)
RGB = Picture(NOISE[..., :3].astype(np.uint8), rgb=True)


@pytest.fixture
def ask(store, view_request, tmp_path, monkeypatch):
    """Saves the pages, uploads them, and returns what makes a request about them."""
    monkeypatch.chdir(tmp_path)

    def ask(name, *pages):
        write_pages(Path(name), pages, len(pages))
        copy = Path(shutil.copy(name, Path(tempfile.mkdtemp(dir=".")) / "upload"))
        usual = store.add_picture(Upload(copy, name, name)) | {"padding": "same", "border": "reflect"}
        return lambda **settings: view_request(**usual | settings)

    return ask


def check_download(request, **settings):
    """The download, the command and the Python give one file. Returns its name."""
    recipe = QUERIES["filter-recipe"](request(**settings))
    path, name = write_download(request(**settings, download="picture"), Path(tempfile.mkdtemp(dir=".")))
    for write in (lambda: main(shlex.split(recipe["command"])[1:]), lambda: exec(recipe["python"], {})):
        write()
        assert Path(name).read_bytes() == path.read_bytes()
        Path(name).unlink()
    return name


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "a-edges.png"),
        ({"kernel": "Unsharp: sigma=2, amount=1.5", "format": "webp"}, "a-unsharp-sigma-2-amount-1.5.webp"),
        ({"kernel": "kirsch", "map": "3", "format": "tif"}, "a-kirsch-se.tif"),
        ({"kernel": "-1 2 1/3", "flip": "1", "border": "constant", "fill": "99"}, "a-typed-1x3.png"),
        ({"kernel": "[[[1, 0]], [[0, 1]], [[1, 1]]]", "map": "1", "border": "constant"}, "a-typed-1x2.png"),
        ({"kernel": str(cl.kernel("sobel").tolist()), "border": "wrap", "format": "jpg"}, "a-typed-3x3.jpg"),
        ({"kernel": "disk:2", "linear": "1", "strip": "1"}, "a-disk-2.png"),
    ],
)
def test_the_download_is_what_the_command_writes_and_the_screen_shows(ask, settings, name):
    request = ask("a.png", RGB)
    assert check_download(request, **settings) == name
    path, _ = write_download(request(**settings | {"format": "png"}, download="picture"), Path())
    assert np.array_equal(QUERIES["after"](request(**settings))["colours"], cl.imread(path))


@pytest.mark.parametrize(
    ("name", "pages", "formats"),
    [
        ("-it's 猫.JPEG", [RGB], "jpeg png tif webp"),
        ("deep.png", [Picture.of_colours(NOISE)], "png tif"),
        ("stack.tif", [RGB, replace(RGB, pixels=~RGB.pixels)], "tif"),
        ("heights.tif", [Picture(NOISE[..., 0].astype(np.int16), nodata=int(NOISE.astype(np.int16)[3, 3, 0]))], "tif"),
        ("sky.fits.gz", [Picture(NOISE[..., 0].astype(np.float32))], "fits.gz tif"),
        ("x" * 250 + ".bmp", [RGB], "bmp jpg png tif webp"),
    ],
    ids=lambda value: value[:9] if isinstance(value, str) else "",
)
def test_only_formats_that_hold_the_result_are_offered(ask, name, pages, formats):
    request = ask(name, *pages)
    assert QUERIES["filter-recipe"](request(kernel="box"))["formats"] == formats.split()
    assert check_download(request, kernel="box", format="gif").endswith(f"-box.{formats.split()[0]}")
    assert QUERIES["after"](request(kernel="laplacian"))["colours"].shape == (20, 30, 3)


def test_tones_are_a_plain_pictures_own_and_measurements_are_stretched(ask):
    def shown(name, picture):
        return QUERIES["after"](ask(name, picture)(kernel="1"))

    dark = np.full((8, 8), 257 * 20, np.uint16)
    assert set(shown("dark.png", Picture(dark))["colours"].flat) == {20}
    clear = shown("clear.png", Picture.of_colours(np.zeros((8, 16, 2), np.uint8)))["colours"]
    assert clear[0, [0, 8], 0].tolist() == [204, 255]
    heights = shown("heights.tif", Picture(np.int16([[-50, 0, 50, -9999]]), nodata=-9999))
    assert heights["colours"][0].tolist() == [[0] * 3, [128] * 3, [255] * 3, [143, 209, 158]]
    assert "-50 as black and 50 as white" in heights["notes"][0]


def test_a_wide_gamut_photo_is_shown_in_srgb(ask):
    import imagecodecs

    profile = bytes(imagecodecs.cms_profile("adobergb"))
    picture = Picture(np.full((4, 4, 3), (60, 180, 90), np.uint8), rgb=True, profile=profile)
    expected = imagecodecs.cms_transform(
        picture.pixels, profile, imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb"
    )
    shown = QUERIES["after"](ask("wide.png", picture)(kernel="box"))["colours"]
    assert np.abs(shown - expected.astype(int)).max() <= 2 < np.abs(shown - picture.pixels.astype(int)).max()


def test_a_phones_heic_is_shown_and_comes_back_as_jpeg(ask, store):
    import pillow_heif

    request, path = ask("a.png", RGB), Path(tempfile.mkdtemp(dir=".")) / "upload"
    pillow_heif.from_bytes("RGB", (30, 20), RGB.pixels.tobytes()).save("phone.HEIC")
    settings = store.add_picture(Upload(Path(shutil.copy("phone.HEIC", path)), "phone.HEIC", "phone"))
    assert np.array_equal(QUERIES["before"](request(**settings))["colours"], cl.imread("phone.HEIC"))
    assert check_download(request, **settings, kernel="box") == "phone-box.jpg"


def test_a_frame_gets_block_means_or_the_part_that_it_looks_at(ask):
    request = ask("a.png", RGB)
    reduced = QUERIES["before"](request(height="5", width="9"))["colours"]
    means = np.pad(RGB.pixels, ((0, 0), (0, 2), (0, 0)), "edge").reshape(5, 4, 8, 4, 3).mean(axis=(1, 3))
    assert np.abs(reduced - means).max() <= 0.5
    part = QUERIES["before"](request(height="6", width="8", zoom="1", y="999", x="10"))
    assert np.array_equal(part["colours"], RGB.pixels[14:, 6:14])


def test_a_colour_bank_is_sent_to_maps(ask, store, layer):
    request = ask("a.png", RGB)
    np.savez(Path(tempfile.mkdtemp(dir=".")) / "m.npz", w=layer)
    with pytest.raises(FieldError, match="Maps applies it"):
        QUERIES["after"](request(**store.add_model(Upload(next(Path().glob("*/m.npz")), "m.npz", "m"))))
