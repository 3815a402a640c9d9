import json
from pathlib import Path

import numpy as np
import pytest
from stacks import STACKS, random_tensors

import convlens as cl
from convlens.learn import Model, load_model
from convlens.learn.data.preparation import Preparation
from convlens.learn.layers import initial_weights
from convlens.networks import CLASSICS, measure, network

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
KEPT = sorted((Path(__file__).parents[1] / "models").glob("*.safetensors"))


def assert_same_scores(model, path, pictures):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    assert tuple(json.loads(session.get_modelmeta().custom_metadata_map["classes"])) == model.classes
    (scores,) = session.run(["scores"], {"pixels": pictures.transpose(0, 3, 1, 2)})
    np.testing.assert_allclose(scores, model.scores(pictures, cropped=True), rtol=2e-4, atol=1e-7)
    if model.preparation.form == "face":
        (vectors,) = session.run(["embedding"], {"pixels": pictures.transpose(0, 3, 1, 2)})
        np.testing.assert_allclose(vectors, model.embed(pictures, cropped=True), atol=1e-5)
    assert np.ptp(scores, axis=0).max() > 1e-4  # the pictures do matter


@pytest.mark.parametrize("stack", [*STACKS, "modern", "deepface-small", "modern-face"])
def test_onnx_runtime_gives_the_same_scores_for_every_kind_of_layer(tmp_path, stack):
    rng, layers = np.random.default_rng(0), measure(network(stack))
    height, width, channels = layers[0].input
    form = Preparation("face" if "face" in stack else "picture", height, width, 0, 3.0, -1.0, channels)
    classes = tuple(f'é "{n}"' for n in range(layers[-1].output.channels))
    tensors = (initial_weights if stack in CLASSICS else random_tensors)(layers, rng)
    tensors |= {f"embedding.{name}": rng.random(np.prod(layers[-1].input), "f4") for name in ("centre", "scale")}
    model = Model("mine", CLASSICS.get(stack, stack), classes, form, tensors)
    model.export(tmp_path / "m.onnx")
    pictures = rng.random((3, *form.shape), np.float32)
    pictures[2] = 0.3
    assert_same_scores(model, tmp_path / "m.onnx", pictures)


@pytest.mark.parametrize("file", ["lenet5", *KEPT], ids=lambda file: Path(file).stem)
def test_the_command_exports_the_shipped_model_and_every_released_file(shell, file):
    model = load_model(file)
    assert f"scores: (N, {len(model.classes)})" in shell.ok(f"export '{file}' -o m.onnx")
    drawn = np.ones((3, 60, 60), np.float32)  # the last stays blank
    drawn[0, 10:50, 28:34] = drawn[1, 10:50, 10:16] = drawn[1, 10:16, 10:50] = 0
    assert_same_scores(model, "m.onnx", model.preparation.samples(drawn))


def test_an_exported_model_opens_like_any_other(shell):
    shell.ok("export lenet5 -o m.onnx")
    np.testing.assert_array_equal(cl.kernel("m.onnx:C1"), cl.kernel("lenet5:C1"))
    assert "10x10x16" in shell.ok("net m.onnx")
    assert "must end in .onnx" in shell.refused("export lenet5 -o m.pt")
    assert "is no convlens model" in shell.refused("export m.onnx -o again.onnx")
