import hashlib
import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

import convlens as cl
from convlens.learn import load_model
from convlens.learn.faces.framing import Framing
from convlens.learn.faces.threshold import Threshold
from convlens.learn.storage import model_bytes

# Files of every released format stay here for good, with the answers that they gave when they were written.
KEPT = Path(__file__).parents[1] / "models"
LENET = KEPT / "lenet5-v1.safetensors"


def seven():
    picture = np.ones((90, 70), np.float32)
    picture[20:26, 15:50] = 0
    for row in range(20, 70):
        picture[row, 54 - row // 2 : 60 - row // 2] = 0
    return picture


@pytest.mark.filterwarnings("ignore:a picture shows no face")
@pytest.mark.parametrize(("name", "answers"), json.loads((KEPT / "answers.json").read_text()).items())
def test_a_released_file_opens_whole_and_answers_as_it_did(name, answers):
    model = load_model(KEPT / name)
    assert list(model.classes) == answers["classes"]
    options = answers.get("options", {})
    np.testing.assert_allclose(model.scores([seven()], **options)[0], answers["scores"], rtol=1e-3)
    np.testing.assert_allclose(model.embed([seven()], **options)[0, :4], answers["embedding"], atol=1e-4)


def test_a_model_of_faces_keeps_its_framing_and_threshold():
    model = load_model(KEPT / "face-v2.safetensors")
    assert astuple(model.preparation.framing) == pytest.approx((1.2018, 1.5023, 0.5021, 0.5213), abs=1e-4)
    assert astuple(model.threshold) == pytest.approx((0.0535, 21, 0, 24, 0), abs=1e-4)


def test_saving_what_was_loaded_changes_nothing(tmp_path):
    model = load_model(LENET)
    (tmp_path / "größe").write_bytes(model_bytes(model))
    again = load_model(tmp_path / "größe")
    assert (again.name, again.classes, again.preparation) == (model.name, model.classes, model.preparation)
    assert model_bytes(again) == model_bytes(model)


def test_a_trained_bank_is_a_kernel_like_any_other():
    model = load_model(LENET)
    maps, bank = model.maps(seven()), cl.kernel(f"{LENET}:C1")
    assert model.classes[model.scores([seven()]).argmax()] == "7"
    sums = cl.conv(maps["input"][..., 0], bank) + model.tensors["C1.bias"]
    np.testing.assert_allclose(maps["C1"], 1.7159 * np.tanh(2 * sums / 3), atol=1e-5)


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        *((each, r"pictures of shape \(H, W\)") for each in (np.ones((2, 9, 9, 3)), np.ones((0, 9)), [[1j]])),
        (np.ones((9, 9, 5)), r"the network takes \(H, W, 1\)"),
        *(([[0, each]], "missing or infinite pixels") for each in (np.nan, 1e300)),
    ],
)
def test_a_picture_that_a_model_cannot_take_is_refused(picture, message):
    with pytest.raises(ValueError, match=message):
        load_model(LENET).scores([picture])


def rewritten(dropped=None, **changes):
    """With a checksum that fits, made as the docs describe it."""
    tensors = safetensors.numpy.load_file(LENET)
    tensors.pop(dropped, None)
    with safe_open(LENET, "numpy") as file:
        description = json.loads(file.metadata()["convlens"]) | changes
    del description["sha256"]
    content = json.dumps(description, sort_keys=True).encode() + b"".join(tensors[n].tobytes() for n in sorted(tensors))
    description["sha256"] = hashlib.sha256(content).hexdigest()
    return safetensors.numpy.save(tensors, {"convlens": json.dumps(description)})


def preprocessed(**changes):
    return rewritten(preprocessing={"form": "mark", "height": 28, "width": 28, "margin": 2} | changes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: b"", "is no convlens model"),
        (lambda content: b"\x80\2a pickle", "is no convlens model"),
        (lambda content: content[:-1], "damaged or cut short"),
        (lambda content: content[:500], "damaged or cut short"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum does not match"),
        (lambda content: content.replace(b'\\"7\\"', b'\\"1\\"'), "checksum does not match"),
        (lambda content: safetensors.numpy.save({"a": np.ones(3)}), "no model that convlens trained"),
        (lambda content: safetensors.numpy.save({"a": np.ones(3)}, {"convlens": "{"}), "no format version"),
        (lambda content: rewritten(format_version=99), "has format version 99.*upgrade"),
        (lambda content: rewritten("C3.bias"), "do not fit its network"),
        (lambda content: rewritten(classes=["a", "b"]), "do not fit its network"),
        (lambda content: rewritten(network=5), "description cannot be read"),
        (lambda content: rewritten(face=[]), "framing and threshold"),
        (lambda content: rewritten(face={"framing": {"width": 1}, "threshold": None}), "framing and threshold"),
        (lambda content: rewritten(face={"framing": vars(Framing(1e9, 1, 0, 0)), "threshold": None}), "framing and"),
        (lambda content: rewritten(face={"framing": None, "threshold": vars(Threshold(0, 0, 0, 1, 0))}), "framing and"),
        (lambda content: preprocessed(form="sketch"), "do not fit its network"),
        (lambda content: preprocessed(margin=3), "do not fit its network"),
        (lambda content: preprocessed(height=34, width=34, margin=-1), "impossible sizes"),
        (lambda content: preprocessed(channels=3), "do not fit its network"),
        (lambda content: preprocessed(channels=1.0), "impossible sizes"),
        (lambda content: preprocessed(height=28.0), "impossible sizes"),
        (lambda content: preprocessed(offset=float("nan")), "scale and offset are no numbers"),
        (lambda content: preprocessed(scale="2"), "scale and offset are no numbers"),
        (lambda content: preprocessed(offset=1e39), "scale and offset are no numbers"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_refused(tmp_path, change, message):
    (tmp_path / "m.safetensors").write_bytes(change(LENET.read_bytes()))
    with pytest.raises(ValueError, match=f"m.safetensors: .*{message}"):
        load_model(tmp_path / "m.safetensors")
