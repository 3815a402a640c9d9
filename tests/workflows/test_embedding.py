"""`embed` on ordinary photos, with trained and ONNX models."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx_models import save_model
from PIL import Image
from portraits import head, photo

import convlens as cl
from convlens import extras, learn
from convlens.images.resampling import resized

ROOT = Path(__file__).parents[2]
ORL, VERSION_1 = ROOT.parent / "shared/data/orl-faces", ROOT / "tests/models/random-face-v1.safetensors"
WEIGHTS = np.random.default_rng(0).normal(size=(4, 3, 3, 3)).astype(np.float32)


def jittered(picture, count):
    rng = np.random.default_rng(0)
    return [
        np.asarray(picture.rotate(rng.uniform(-4, 4), translate=rng.uniform(-3, 3, 2).tolist())) for _ in range(count)
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("faces") / "faces.safetensors"
    pictures = jittered(head(), 16) + jittered(head(other=True), 16)
    learn.train("modern-face", (pictures, np.repeat(["one", "other"], 16)), epochs=30, batch=8).save(path)
    return path


@pytest.fixture
def photos(shell):
    cl.imwrite("one-brick.png", photo("brick", (head(), 30, 40, 150)))
    cl.imwrite("one-coffee.png", photo("coffee", (head(), 260, 120, 200)))
    cl.imwrite("other-brick.png", photo("brick", (head(other=True), 30, 40, 150)))
    cl.imwrite("both.png", photo("brick", (head(), 30, 40, 150), (head(), 260, 120, 200)))
    cl.imwrite("nobody.png", photo("coffee"))
    head().save("crop.png")


def compared(shell, line):
    status, out, err = shell.run(f"embed {line}")
    assert status == 0, err
    return float(out), err


def test_the_face_decides_and_not_the_background(shell, model, photos):
    threshold = learn.load_model(model).threshold
    same, said_same = compared(shell, f"{model} one-brick.png one-coffee.png")
    different, said_different = compared(shell, f"{model} one-brick.png other-brick.png")
    assert same > threshold.similarity > different
    assert f"over the threshold of {threshold.similarity:.4f}, so it suggests one person" in said_same
    assert re.search("not over .* two people.*\n.*0 of .* pairs of one .*\n.*\n.*for study", said_different)
    assert compared(shell, f"{model} one-brick.png other-brick.png --cropped")[0] > threshold.similarity
    assert re.findall(r": (\w+) ", shell.ok(f"predict {model} one-coffee.png other-brick.png")) == ["one", "other"]


def test_python_and_the_command_give_the_same_vectors(shell, model, photos):
    pictures = [cl.imread(name) for name in ("one-coffee.png", "crop.png")]
    found = {}
    for cropped in (False, True):
        shell.ok(f"embed {model} one-coffee.png crop.png -o v.npy" + (" --cropped" if cropped else ""))
        found[cropped] = np.load("v.npy")
        assert_allclose(found[cropped], learn.load_model(model).embed(pictures, cropped=cropped), atol=1e-5)
    of_photo, of_crop = (found[False] * found[True]).sum(axis=1)
    assert of_photo < 0.5 < 0.8 < of_crop


@pytest.mark.parametrize("command", ["embed {} {} -o v.npy", "predict {} {}"])
def test_no_face_or_several_are_refused(shell, model, photos, command):
    assert re.search("nobody.png: no face found.*--cropped", shell.refused(command.format(model, "nobody.png")))
    assert "both.png: shows 2 faces (x=" in shell.refused(command.format(model, "both.png"))
    assert not Path("v.npy").exists()
    shell.ok(command.format(model, "nobody.png --cropped"))


def test_an_unclear_photo_does_not_stop_the_others(shell, model, photos):
    line = f"{model} nobody.png one-brick.png both.png"
    status, _, err = shell.run(f"embed {line} -o v.npy")
    assert (status, np.isnan(np.load("v.npy")).all(axis=1).tolist()) == (1, [True, False, True])
    assert re.fullmatch(".*nobody.png: no face.*\n.*both.png: shows 2.*\n.*2 of 3 pictures have NaN.*\n", err)
    assert re.match("nobody.png: no face.*\none-brick.png: one .*\nboth.png: shows 2", shell.ok(f"predict {line}"))
    first, second, _ = json.loads(shell.ok(f"predict {line} --json"))
    assert (first["label"], first["scores"], second["label"]) == (None, None, "one")
    assert "nobody.png: no face" in shell.refused(f"embed {model} crop.png nobody.png")
    with pytest.raises(ValueError, match="picture 1: no face"):
        learn.load_model(model).embed([head(), cl.imread("nobody.png")])


def test_a_stack_of_ones_own_says_that_it_compares_backgrounds(shell, photos):
    line = f"{VERSION_1.with_name('random-picture-v1.safetensors')} one-brick.png one-coffee.png"
    assert "--face compares their faces" in compared(shell, line)[1]
    assert compared(shell, f"{line} --face")[0] > 0.9


def test_the_extra_is_needed_only_for_the_search(shell, model, photos, monkeypatch):
    monkeypatch.setitem(extras._MODULES, "faces", ("not_installed",))
    message = shell.refused(f"embed {model} crop.png -o v.npy")
    assert ("--cropped" in message, message.endswith(extras.install_command("faces"))) == (True, True)
    shell.ok(f"embed {model} crop.png -o v.npy --cropped")
    data = ([head(), head(other=True)], [0, 1])
    assert learn.train("modern-face", data, epochs=1, cropped=True).preparation.framing is None
    with pytest.raises(ValueError, match=r"without cropped=True, .* needs the faces extra"):
        learn.train("modern-face", data, epochs=1)


def test_a_version_1_model_answers_as_before_except_on_a_photo_of_a_face(shell, photos):
    before = compared(shell, f"{VERSION_1} crop.png nobody.png --cropped")[0]
    now, said = compared(shell, f"{VERSION_1} crop.png nobody.png")
    assert (now, "nobody.png: shows no face, so it was taken whole" in said, "no threshold" in said) == (
        before,
        True,
        True,
    )
    assert compared(shell, f"{VERSION_1} one-brick.png one-coffee.png")[0] > 0.9


def test_training_crops_photos_and_leaves_out_the_unclear(shell, photos):
    for name, other in (("one", False), ("other", True)):
        Path("people", name).mkdir(parents=True)
        for number, left in enumerate((30, 150, 300)):
            cl.imwrite(f"people/{name}/{number}.png", photo("brick", (head(other), left, 40 * number, 170)))
    Path("people/absent").mkdir()
    Path("both.png").rename("people/one/both.png")
    Path("nobody.png").rename("people/absent/nobody.png")
    status, out, err = shell.run("train modern-face people -o m.safetensors --epochs 60")
    assert (status, "no threshold" in out, "each is cropped to its face" in err) == (0, True, True)
    assert re.search(r"no face, or several: 2, such as .*nobody.png; that leaves 1 of the people", err)
    assert learn.load_model("m.safetensors").classes == ("one", "other")
    assert re.findall(r": (\w+) ", shell.ok("predict m.safetensors one-coffee.png other-brick.png")) == ["one", "other"]


@pytest.mark.skipif(not ORL.exists(), reason="needs the ORL faces")
def test_real_people_on_backgrounds(shell):
    people = [sorted(ORL.glob(f"s{number}/*")) for number in (1, *range(3, 10))]  # the cascade misses s2
    pictures = [cl.imread(path) for paths in people for path in paths[:9]]
    trained = learn.train("modern-face", (pictures, np.repeat(np.arange(8), 9)), epochs=40, batch=16)
    new = [Image.open(paths[9]) for paths in people]
    on_brick = trained.embed([photo("brick", (face, 40, 60, 140)) for face in new])
    on_coffee = trained.embed([photo("coffee", (face, 250, 120, 200)) for face in new])
    assert ((on_brick * on_coffee).sum(axis=1) > trained.threshold.similarity).all()
    assert np.mean((on_brick @ on_brick.T)[np.triu_indices(8, 1)] > trained.threshold.similarity) < 0.15


def test_an_exported_model_of_faces_answers_alike(shell, model, photos):
    pytest.importorskip("onnxruntime")
    assert "embedding: (N, " in shell.ok(f"export {model} -o faces.onnx")
    theirs, ours = (compared(shell, f"{each} one-coffee.png other-brick.png") for each in ("faces.onnx", model))
    assert (theirs[0], theirs[1]) == (pytest.approx(ours[0], abs=2e-4), ours[1])
    assert "no threshold" in compared(shell, "faces.onnx crop.png crop.png --layer embedding.flatten")[1]


def test_face_makes_a_model_without_a_framing_crop_always_in_either_format(shell, photos):
    pytest.importorskip("onnxruntime")
    shell.ok(f"export {VERSION_1} -o old.onnx")
    for each in (VERSION_1, "old.onnx"):
        assert "no face found" in shell.refused(f"embed {each} crop.png nobody.png --face")


def onnx_model(sides="N,3,16,12", last="Identity"):
    nodes = f"c = Conv(x, w) r = Relu(c) f = Flatten(r) y = {last}(f)"
    save_model("m.onnx", f"(float[{sides}] x) => (float[N,F] y) {{{nodes}}}", w=WEIGHTS)


@pytest.mark.parametrize(("option", "floor"), [("", 0), ("--layer c", -np.inf)])
def test_any_onnx_layer_is_a_vector(shell, option, floor):
    onnx_model()
    pictures = np.random.default_rng(0).integers(0, 256, (3, 32, 30, 3), np.uint8)
    for number, picture in enumerate(pictures):
        cl.imwrite(f"{number}.png", picture)
    shell.ok(f"embed m.onnx 0.png 1.png 2.png --mean 0.5 --std 0.25 -o v.npy {option}")
    for vector, picture in zip(np.load("v.npy"), pictures, strict=True):
        maps = cl.conv((resized(picture / np.float32(255), 16, 12) - 0.5) * 4, WEIGHTS.transpose(0, 2, 3, 1))
        values = np.maximum(maps, floor)
        values = (values if option else values.transpose(2, 0, 1)).ravel()
        assert_allclose(vector, values / np.linalg.norm(values), atol=1e-5)


def test_a_foreign_model_is_never_guessed_to_be_one_for_faces(shell, photos):
    onnx_model()
    line = "m.onnx one-brick.png one-coffee.png --mean 0.5"
    assert re.search("one-brick.png: shows a face.*--face.*--cropped", shell.refused(f"embed {line}"))
    assert compared(shell, f"{line} --face")[0] > 0.9 > 0.6 > compared(shell, f"{line} --cropped")[0]
    assert "no face found" in shell.refused("embed m.onnx crop.png nobody.png --face")
    assert compared(shell, "m.onnx crop.png nobody.png")[1] == ""


@pytest.mark.parametrize(
    ("declared", "node"),
    [
        ("int64[N,1]", "z = ArgMax<axis=1>(y)"),
        ("float[N,1]", "a = Constant<value_ints=[1]>() z = ReduceL2(y, a)"),
        ("float[N,F]", "p = Softmax(y) z = Identity(p)"),
    ],
)
def test_the_default_layer_is_the_output_that_holds_features(shell, photos, declared, node):
    graph = f"(float[N,3,16,12] x) => ({declared} z, float[N,F] y) {{c = Conv(x, w) y = Flatten(c) {node}}}"
    save_model("m.onnx", graph, w=WEIGHTS)
    line = "m.onnx crop.png nobody.png"
    assert compared(shell, line) == compared(shell, f"{line} --layer y")


def test_what_a_model_cannot_do_is_named(shell, photos):
    onnx_model(last="Softmax")
    assert "name one of its 4 layers" in shell.refused("embed m.onnx crop.png crop.png")
    assert "no layer named 'z'" in shell.refused("embed m.onnx crop.png crop.png --layer z")
    onnx_model("N,3,H,W")
    assert "give one, as in --input" in shell.refused("embed m.onnx crop.png crop.png")
    assert compared(shell, "m.onnx crop.png crop.png --input 8")[0] == 1
    cl.imwrite("black.png", np.zeros((9, 9), np.uint8))
    assert "black.png: that layer gives" in shell.refused("embed m.onnx crop.png black.png --input 8")
    assert "leave out --layer" in shell.refused("embed lenet5 crop.png crop.png --layer C1")
    np.savez("w.npz", w=WEIGHTS)
    assert "holds weights but no layers" in shell.refused("embed w.npz crop.png crop.png")
