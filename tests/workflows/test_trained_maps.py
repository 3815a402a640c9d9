"""The figures of `convlens maps --model` for a model that `convlens train` wrote."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import convlens as cl
from convlens import learn

MODELS = Path(__file__).parents[1] / "models"


@pytest.fixture
def drawn(shell, monkeypatch):
    """Gives a layer's figure, its texts, what the command said, and the library's maps."""
    figures = []
    monkeypatch.setattr("convlens.figures.saving.save_figure", lambda draw, path: figures.append(draw()))
    ink = np.pad(np.full((40, 6), 255, np.uint8), ((10, 20), (40, 14)))
    cl.imwrite("one.png", np.dstack([np.full((*ink.shape, 3), 255, np.uint8), ink]))  # white, on transparency

    def draw(layer, model="lenet5"):
        shutil.copy(MODELS / f"{model}-v1.safetensors", "m.safetensors")
        said = shell.ok(f"maps one.png --model m.safetensors --layer {layer}")
        texts = [text.get_text() for text in figures[-1].texts]
        return figures[-1], texts, said, learn.load_model("m.safetensors").maps(ink)

    return draw


def test_a_layer_has_its_own_name_and_says_what_was_done_to_the_picture(drawn):
    _, texts, said, _ = drawn("c3 --pick 2,5")
    assert {"C3 2", "C3 5"} <= set(texts)
    assert "cut out and centred in 28 x 28, and framed to 32 x 32" in said


def test_the_layer_before_the_distances_is_a_picture_beside_the_nearest_target(drawn):
    figure, texts, _, maps = drawn("f6")
    assert "nearest target: 1" in texts
    shown = [image.get_array() for axes in figure.axes for image in axes.images]
    np.testing.assert_allclose(np.asarray(shown[1]), maps["F6"].reshape(12, 7), atol=1e-4)


def test_the_smallest_distance_leads(drawn):
    _, texts, _, maps = drawn("output")
    assert texts[texts.index("Nearest") + 2 :][:10:2] == [str(n) for n in np.argsort(maps["output"].ravel())[:5]]


def test_scores_carry_the_classes_names(drawn):
    model = learn.load_model(MODELS / "random-face-v1.safetensors")
    name = model.layers[-1].layer.name
    figure, texts, _, maps = drawn(name, "random-face")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == list(model.classes)
    assert texts[texts.index("Highest") + 2] == model.classes[maps[name].argmax()]
