"""The answers' numbers, without a browser."""

import re
from contextlib import suppress

import numpy as np
import pytest

import convlens as cl
from convlens.geometry import BORDERS
from convlens.images.overview import Overview
from convlens.web import thumbnails
from convlens.web.downloads import write_download
from convlens.web.fields import FieldError
from convlens.web.photos import Photo
from convlens.web.typed import as_rows, typed_kernel
from convlens.web.views import QUERIES
from convlens.web.views.panels import SLIDERS
from convlens.web.wire import packed


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("flip", ["", "1"])
def test_a_window_is_what_numpy_pad_gives_and_its_products_sum_to_the_output(view_request, grey, border, flip):
    settings = {"kernel": "1 2 3; 4 5 -6", "padding": "3,100,4,1", "stride": "2,1", "dilation": "1,3", "fill": "0.5"}
    pads, fill = ((3, 100), (4, 1)), {"constant_values": 0.5} if border == "constant" else {}
    padded, outside = np.pad(grey, pads, border, **fill), np.pad(grey < 0, pads, constant_values=True)
    for row, column in [(0, 0), (1, 2), (20, 50), (95, 118)]:
        answer = QUERIES["probe"](view_request(**settings, border=border, flip=flip, row=str(row), column=str(column)))
        window = np.s_[2 * row : 2 * row + 2, column : column + 7 : 3]
        assert np.array_equal(answer["values"][0], padded[window])
        assert np.array_equal(answer["padded"], outside[window])
        assert answer["weights"][0, 0, 0] == (-6 if flip else 1)
        assert answer["products"].sum() == pytest.approx(answer["sum"], abs=1e-5)


def test_every_slider_makes_a_kernel_at_both_ends():
    for name, entry in cl.kernels.CATALOGUE.items():
        for parameter in entry.defaults.keys() - {"complex"}:
            least, most, _ = SLIDERS[parameter]
            for value in (3 if (name, parameter) == ("log", "size") else least, most):
                assert np.isfinite(typed_kernel(f"{name}:{parameter}={value}").weights).all()


@pytest.mark.parametrize("name", cl.kernels.CATALOGUE)
def test_weights_come_back_from_their_text_bit_for_bit(name):
    for weights in (cl.kernel(name), cl.kernel(name).reshape(-1, 1)[:9] * 1e-7):
        assert np.array_equal(typed_kernel(as_rows(weights)).weights, weights)


@pytest.mark.parametrize(
    ("settings", "field", "words"),
    [
        ({"kernel": "1 2; 3"}, "kernel", "1"),
        ({"kernel": "gausian"}, "kernel", "did you mean 'gaussian'"),
        ({"kernel": "box:size=256"}, "kernel", "255 a side"),
        ({"kernel": "gaussian:sigma=1e9"}, "kernel", "limit"),
        ({"kernel": "gabor:orientations=360,scales=3,frequency=0.5"}, "kernel", "1,080 kernels"),
        ({"kernel": "box:size=91"}, "padding", "use padding same"),
        ({"kernel": 3}, "kernel", "must be text"),
        ({"padding": "-1"}, "padding", "padding must be"),
        ({"padding": "5000"}, "padding", "4,096"),
        ({"stride": "0"}, "stride", "stride must be"),
        ({"dilation": "9999", "padding": "same"}, "dilation", "4,096"),
        ({"border": "mirror"}, "border", "border must be"),
        ({"fill": "1e39"}, "fill", "a number"),
        ({"picture": "photo.png"}, "picture", "no longer holds"),
        ({"model": "model.npz", "tensor": "w"}, "model", "no longer holds"),
    ],
)
def test_a_mistake_names_its_field(view_request, settings, field, words):
    with pytest.raises(FieldError, match=words) as caught:
        QUERIES["maps"](view_request(**settings))
    assert caught.value.field == field
    for query in QUERIES.values():  # none fails in another way
        with suppress(FieldError):
            packed(query(view_request(**settings)))


def test_work_of_minutes_is_refused(view_request):
    with pytest.raises(FieldError, match="waiting"):
        QUERIES["sheet"](view_request(kernel="gabor:orientations=64,frequency=0.04", padding="4000"))


def test_a_typed_kernel_is_never_a_file(view_request, tmp_path):
    (tmp_path / "k.txt").write_text("1 2\n3 4")
    path = str(tmp_path / "k.txt")
    assert cl.kernel(path).shape == (2, 2)
    for query in ("kernel", "maps", "chain", "steps"):
        with pytest.raises(FieldError):
            QUERIES[query](view_request(kernel=path, link=[path]))


@pytest.mark.parametrize("kernel", ["0", "1e200 -1e200", "1e38 1e38 1e38; 1e38 1e38 1e38", "1e-320 0", "1e-44", "-1"])
@pytest.mark.parametrize("pixels", [0, np.nan, 3e38, None])
def test_extreme_numbers_get_an_answer_or_a_message(store, view_request, tmp_path, kernel, pixels):
    if pixels is not None:
        np.save(tmp_path / "flat.npy", np.full((4, 2000), pixels, np.float32))
        store.first_photo = Photo.read(tmp_path / "flat.npy", "flat", "flat")
    answered, refusals = [], []
    for name in QUERIES.keys() - {"layers", "layer", "unit", "layer-recipe", "pass"}:  # these take no kernel
        try:
            answered.append(packed(QUERIES[name](view_request(kernel=kernel, link=[kernel] * 2))) and name)
        except FieldError as error:
            refusals.append(str(error))
    assert all(re.search("rescale the weights|scale them down", each) for each in refusals), refusals
    assert "kernel" in answered


def test_a_name_that_is_not_utf8_can_name_a_download(store, view_request, photo, tmp_path):
    store.first_photo = Photo.read(photo, "caf\udce9.png", "caf\udce9.png")
    assert write_download(view_request(download="npy"), tmp_path)[1].encode().startswith(b"caf")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"padding": "3,100,4,1", "stride": "2,1", "dilation": "2,3", "fill": "0.5", "flip": "1"},
        {"padding": "200", "border": "wrap"},
    ],
)
def test_a_sheet_that_is_computed_in_bands_shows_the_whole_maps(view_request, monkeypatch, settings):
    monkeypatch.setattr(thumbnails, "_BAND_VALUES", 5000)
    monkeypatch.setattr(thumbnails, "_MAPS_AT_ONCE", 3)
    request = view_request(kernel="kirsch", **settings)
    for index, found in enumerate(thumbnails.overviews(request, range(8), 40)):
        whole = Overview.of(request.map(index), found.step)
        for part in (Overview.means, lambda each: each.lows, lambda each: each.highs):
            np.testing.assert_allclose(part(found), part(whole), atol=1e-5)


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("1/4 0.50; 25% \N{MINUS SIGN}1e-1", [["1/4", "0.50", "25%", "-1e-1"]]),
        ("[1 2 1] / 4", [["0.25", "0.50", "0.25"]]),
        ("[[[1/2]], [[2/4]]]", [["1/2"], ["2/4"]]),
        ("roberts", [["-1", "0", "0", "1"]]),
    ],
)
def test_the_editor_gets_weights_as_they_were_typed_and_only_a_typed_bank_whole(view_request, text, cells):
    assert QUERIES["kernel"](view_request(kernel=text))["cells"] == cells
