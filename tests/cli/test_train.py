import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from idx_files import write_idx
from PIL import Image
from sklearn.datasets import load_digits

import convlens as cl
from convlens.learn import load_model
from convlens.learn.training.loop import Training

DIGITS = load_digits()
PIXELS = (DIGITS.images * 255 / 16).astype(np.uint8)


@pytest.fixture
def data(shell):
    write_idx(Path("data/train-images-idx3-ubyte.gz"), PIXELS[:1400])
    write_idx(Path("data/train-labels-idx1-ubyte"), DIGITS.target[:1400].astype(np.uint8))
    write_idx(Path("images.gz"), PIXELS[1400:])
    write_idx(Path("labels"), DIGITS.target[1400:].astype(np.uint8))


def test_from_idx_files_to_answers(shell, data):
    status, out, err = shell.run("train LeNet-5 data -o model.safetensors --epochs 15 --plot curves.png")
    assert (status, err.count("\nepoch ")) == (0, 15)
    assert "60,000 parameters" in err
    assert "validation error" in out
    assert cl.imread("curves.png").shape[1] > 1000
    answers = json.loads(shell.ok("predict model.safetensors images.gz --json"))
    wrong = sum(each["label"] != str(label) for each, label in zip(answers, DIGITS.target[1400:], strict=True))
    assert wrong < 40
    assert (answers[5]["index"], sum(answers[5]["scores"].values())) == (5, pytest.approx(1, abs=1e-4))
    assert shell.ok("predict model.safetensors images.gz --labels labels").startswith(f"{wrong} of 397 wrong")
    cl.imwrite("five.png", PIXELS[1405])
    assert json.loads(shell.ok("predict model.safetensors five.png --json"))[0]["scores"] == answers[5]["scores"]
    assert shell.ok("predict model.safetensors five.png").startswith(f"five.png: {answers[5]['label']} (")


def test_scanned_marks_in_class_folders_and_their_vectors(shell):
    markup = "$\\nothing$ <b>" if os.name == "posix" else "$^$ [b]"  # Windows takes no \ or < in a name
    names, rng = [markup, "ünf", "c"], np.random.default_rng(0)
    for number in np.flatnonzero(DIGITS.target < 3)[:100]:
        page = Image.new("L", (90, 70), 240)
        page.paste(30, tuple(rng.integers(5, 30, 2)), Image.fromarray(PIXELS[number]).resize((32, 32)))
        folder = Path("data" if number < 300 else "new", names[DIGITS.target[number]])
        folder.mkdir(parents=True, exist_ok=True)
        page.save(folder / f"{number}.jpg")
    assert shell.run("train lenet5 data -o model.safetensors --epochs 150 --distort --plot curves.svg")[0] == 0
    assert load_model("model.safetensors").preparation.form == "mark"
    files = sorted(Path("new").glob("*/*"), key=lambda path: path.name)
    listed = " ".join(f"'{path}'" for path in files)
    answers = json.loads(shell.ok(f"predict model.safetensors {listed} --json"))
    assert np.mean([each["label"] == path.parent.name for each, path in zip(answers, files, strict=True)]) > 0.8

    shell.ok(f"embed model.safetensors {listed} '{files[0]}' -o vectors.npy")
    vectors = np.load("vectors.npy")
    assert (vectors.shape, vectors.dtype) == ((len(files) + 1, 84), np.float32)
    assert np.array_equal(vectors[-1], vectors[0])
    similarity = shell.ok(f"embed model.safetensors '{files[1]}' '{files[3]}'")
    assert float(similarity) == pytest.approx(vectors[1] @ vectors[3], abs=1e-4)
    assert "exactly two pictures" in shell.refused(f"embed model.safetensors {listed}")
    assert "would overwrite the input" in shell.refused("embed model.safetensors vectors.npy -o vectors.npy")
    cl.imwrite("holes.tif", np.full((9, 9), np.nan, np.float32))
    assert "holes.tif: the picture has missing or infinite" in shell.refused("predict model.safetensors holes.tif")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_keeps_the_best_model_so_far(data):
    line = [sys.executable, "-m", "convlens", "train", "lenet5", "data", "-o", "m.safetensors", "--epochs", "99999"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "parameters" in process.stderr.readline()
        assert "taken whole" in process.stderr.readline()
        assert "batches of 128" in process.stderr.readline()
        assert process.stderr.readline().startswith("epoch 1/")
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in err) == (130, False)
    assert out.startswith("Stopped. Kept the best model so far")
    assert len(load_model("m.safetensors").classes) == 10


def test_ctrl_c_before_any_model_leaves_the_old_file(shell, data, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Training, "step", interrupted)
    Path("m.safetensors").write_text("old")
    status, _, err = shell.run("train lenet5 data -o m.safetensors")
    assert (status, "no model to keep" in err, Path("m.safetensors").read_text()) == (130, True, "old")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("modem data -o m.safetensors", "did you mean 'modern'"),
        ("'conv 512 3x3, big: dense 999999, dense' data -o m.safetensors --input 999", "GB are free; layer big has"),
        ("'conv 99999 3x3, gap' data -o m.safetensors --input 999", "give a smaller --batch or --input"),
        ("'maxpool 1 stride=99999' data -o m.safetensors --input 99999 --batch 1", "most is for the 1,400 pictures"),
        ("'dense 9, batchnorm' data -o m.safetensors --batch 1", "needs --batch 2"),
        ("'a: dense 9, a: dense' data -o m.safetensors", "the name 'a' is taken"),
        ("'dense, relu, dense' data -o m.safetensors", "only the last layer may leave out"),
        ("'maxpool 2, distance' data -o m.safetensors", "nothing to learn"),
        ("lenet5 data -o m.safetensors --input 8", "does not fit"),
        ("lenet5 data -o m.safetensors --input 32x32x5", "the network takes (H, W, 5)"),
        ("lenet5 data -o m.safetensors --rate nan", "--rate must be a number over 0"),
        ("lenet5 data -o m.pt", "must end in .safetensors"),
        ("lenet5 data -o nowhere/m.safetensors", "its folder does not exist"),
        ("lenet5 data -o m.safetensors --plot nowhere/p.png", "its folder does not exist"),
        ("lenet5 data -o m.safetensors --plot p.txt", "must end in .png"),
        ("lenet5 data -o m.safetensors --epochs 0", "--epochs"),
        ("lenet5 nothing -o m.safetensors", "nothing: No such file" if os.name == "posix" else "nothing: "),
        ("lenet5 images.gz -o m.safetensors", "is a file"),
    ],
)
def test_mistakes_are_refused_before_training(shell, data, line, message):
    assert message in shell.refused(f"train {line}")
    assert not list(Path().glob("*.safetensors"))


def test_the_lens_on_a_trained_model(shell):
    shutil.copy(Path(__file__).parents[1] / "models/lenet5-v1.safetensors", "m.safetensors")
    cl.imwrite("three.png", np.pad(255 - PIXELS[3].repeat(6, 0).repeat(6, 1), ((5, 40), (60, 9)), constant_values=255))
    for layer, maps in load_model("m.safetensors").maps(cl.imread("three.png", gray=True)).items():
        shell.ok(f"maps three.png --model m.safetensors --layer {layer.lower()} -o maps.npy")
        assert np.array_equal(np.load("maps.npy").reshape(maps.shape), maps)
    assert "6 maps of 28 x 28" in shell.ok("maps three.png --model m.safetensors --layer C1")
    assert shell.ok("net m.safetensors") == shell.ok("net lenet5")
    assert "its layers are input, C1, S2" in shell.refused("maps three.png --model m.safetensors --layer C2")
    assert "prepares its own input" in shell.refused("maps three.png --model m.safetensors --layer C1 --mean 0.5")


def test_any_ink_on_transparency_is_read_and_blank_paper_gets_no_label(shell):
    shutil.copy(Path(__file__).parents[1] / "models/lenet5-v1.safetensors", "m.safetensors")
    ink = np.pad(PIXELS[3].repeat(6, 0).repeat(6, 1), 30)
    for name, shade in (("black", 0), ("white", 255)):
        cl.imwrite(f"{name}.png", np.dstack([np.full_like(ink, shade)] * 3 + [ink]))
    cl.imwrite("blank.png", np.full((50, 50), 250, np.uint8))
    answers = json.loads(shell.ok("predict m.safetensors black.png white.png blank.png --json"))
    assert [each["label"] for each in answers] == ["3", "3", None]
    assert set(answers[2]["scores"].values()) == {0.1}
    assert shell.ok("predict m.safetensors blank.png") == "blank.png: no mark found\n"
    assert "blank.png: no mark found" in shell.refused("embed m.safetensors white.png blank.png")
    write_idx(Path("labels"), np.uint8([77]))
    assert "none names a class" in shell.refused("predict m.safetensors white.png --labels labels")
