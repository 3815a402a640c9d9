"""Trained models as the server meets them, without a browser."""

import dataclasses

import numpy as np
import pytest

import convlens as cl
from convlens.learn import storage
from convlens.web.fields import FieldError
from convlens.web.photos import Photo
from convlens.web.uploads import Upload
from convlens.web.views import QUERIES
from convlens.web.wire import packed

SMALL = "input 8x8, conv 2 3x3, relu, dense 2"


@pytest.fixture
def ask(store, view_request, tmp_path_factory):
    def ask(model, **settings):
        path = tmp_path_factory.mktemp("model") / "upload"
        path.write_bytes(storage.model_bytes(model))
        store.add_model(Upload(path, "mine", "key"))
        answer = QUERIES["pass"](view_request(model="key", **settings))
        packed(answer)
        return answer

    return ask


@pytest.mark.parametrize(
    ("notation", "preparation", "words"),
    [
        ("input 99999x99999, maxpool 1 stride=99999, dense 2", {}, "99,999 pixels"),
        ("input 4000x4000, conv 64 1x1, maxpool 1 stride=4000, dense 2", {}, "values a picture"),
        ("input 8x8, conv 1 1x1 pad=4000, maxpool 1 stride=4000, dense 2", {}, "8,008 pixels"),
        ("input 8x8, maxpool 9999 stride=1 pad=same, dense 2", {}, "in a window"),
        ("input 50x50, maxpool 50, dense 2", {}, "pooling windows"),
        ("input 50x50, avgpool 50, dense 2", {}, "pooling windows"),
        ("input 1000x1000, conv 1 64x64, maxpool 1 stride=999, dense 2", {}, "operations"),
        ("input 8x8, " + "maxpool 1, " * 70 + "dense 2", {}, "71 layers"),
        (SMALL + ", relu" * 2000, {}, "10,000 letters"),
        ("input 8x8, a: conv 2 3x3, a: maxpool 2, dense 2", {}, "a name of its own"),
        (SMALL, {"height": 10**9 + 8, "width": 10**9 + 8, "margin": -(10**9) // 2}, "is damaged"),
        (SMALL, {"height": 8.0}, "is damaged"),
        (SMALL, {"scale": "x"}, "is damaged"),
        (SMALL, {"offset": float("nan")}, "is damaged"),
        (SMALL, {"offset": 10**400}, ""),
        ("input 8x12, dense 2", {"form": "mark"}, "is damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_description_that_asks_too_much_or_makes_no_sense_is_refused(ask, untrained, notation, preparation, words):
    with pytest.raises(FieldError, match=f"^mine: .*{words}") as caught:
        ask(untrained(notation, **preparation))
    assert caught.value.field == "model"


@pytest.mark.parametrize("weight", [np.nan, 3e38])
def test_weights_that_give_no_numbers_are_refused(ask, untrained, weight):
    model = untrained(SMALL)
    model.tensors["1.weight"][:] = weight
    with pytest.raises(FieldError, match=r"NaN|range"):
        ask(model)


@pytest.mark.parametrize(
    "notation",
    [
        "input 8x8, dense 2",
        "input 200x300, conv 70 1x1, maxpool 2 stride=99, dense 5000, dense 2",
        "input 1x1, conv 3 1x1, dense 2",
    ],
)
def test_odd_networks_pass_and_their_answers_are_small(ask, untrained, grey, notation):
    model = untrained(notation)
    answer = ask(model, layer="1", unit="999")
    assert answer["scores"] == pytest.approx(model.scores([grey])[0], rel=1e-4)
    assert len(packed(answer)) < 600_000


def test_a_colour_model_with_normalisation_gets_the_photo_in_colour(ask, untrained, photo):
    model = untrained("input 12x12x3, conv 4 3x3, batchnorm, relu, avgpool 2, globalavgpool, dense", channels=3)
    answer = ask(model, layer="1", unit="2")
    assert answer["scores"] == pytest.approx(model.scores([cl.imread(photo)])[0], rel=1e-4)
    assert [layer["does"] for layer in answer["layers"]][1::2] == ["batchnorm, relu", "globalavgpool"]
    assert answer["unit"]["reads"] == [0, 1, 2]


def test_a_grouped_map_shows_the_maps_of_its_own_group(ask, untrained):
    model = untrained("input 8x8, conv 4 3x3, b: conv 6 3x3 groups=2, dense 2")
    unit = ask(model, layer="b", unit="3")["unit"]
    assert unit["reads"] == [2, 3]
    assert np.array_equal(unit["kernels"][1], model.kernels("b")[3, ..., 1])


def test_a_bad_drawing_or_photo_names_its_field(ask, untrained, store, tmp_path):
    for drawing in ("AAAA", "not base 64", "\N{SNOWMAN}"):
        with pytest.raises(FieldError) as caught:
            ask(untrained(SMALL, form="mark"), source="drawing", drawing=drawing)
        assert caught.value.field == "drawing"
    np.save(tmp_path / "holes.npy", np.full((9, 9), np.nan))
    store.first_photo = Photo.read(tmp_path / "holes.npy", "holes", "holes")
    with pytest.raises(FieldError) as caught:
        ask(untrained(SMALL))
    assert caught.value.field == "picture"


def test_light_ink_on_transparency_is_read_as_predict_reads_it(ask, store, lenet_file, tmp_path):
    picture = np.full((60, 60, 4), 255, np.uint8)
    picture[..., 3] = np.pad(np.full((40, 6), 255), ((10, 10), (27, 27)))
    cl.imwrite(tmp_path / "one.png", picture)
    store.first_photo = Photo.read(tmp_path / "one.png", "one", "one")
    answer = ask(storage.load_model(lenet_file), source="photo")
    assert (answer["blank"], answer["winner"]) == (False, 1)


def test_long_names_are_cut(ask, untrained):
    model = dataclasses.replace(untrained(SMALL), classes=("x" * 100_000, "y"))
    assert ask(model)["classes"] == ["x" * 200, "y"]
