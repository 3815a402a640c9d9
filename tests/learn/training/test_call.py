import json
from pathlib import Path

import numpy as np
import pytest
from stacks import STACKS

import convlens as cl
from convlens import learn
from convlens.images.grey import LUMINANCE
from convlens.networks import CLASSICS, network
from convlens.networks.notation import read_network, written

STACK = "conv 8 3x3 pad=same, batchnorm, relu, maxpool 2, conv 8 3x3, relu, globalavgpool, dense"


def discs(count, seed=0):
    """Red and green discs on white, of the same luminance."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:20, :24]
    labels, pictures = np.arange(count) % 2, np.ones((count, 20, 24, 3))
    for picture, label in zip(pictures, labels, strict=True):
        row, column, shade = *rng.uniform(7, 13, 2), rng.uniform(0.12, 0.2)
        picture[np.hypot(y - row, x - column) < 4] = np.eye(3)[label] * shade / LUMINANCE[label]
    return pictures, np.array(["red", "green"])[labels]


def error(model, pictures, labels):
    return np.mean(np.array(model.classes)[model.scores(pictures).argmax(axis=1)] != labels)


@pytest.mark.parametrize("name", [STACK, "lenet5", "modern"])
def test_colour_is_learned_unasked(name):
    model = learn.train(name, discs(64), epochs=20, batch=16)
    assert (model.preparation.form, model.preparation.channels) == ("picture", 3)
    assert error(model, *discs(100, 1)) == 0


def test_in_grey_the_same_pictures_are_at_chance():
    assert error(learn.train(STACK, discs(64), input_size=(20, 24, 1), epochs=20, batch=16), *discs(100, 1)) > 0.3


def test_the_command_learns_colour_from_folders_and_scores_others(shell):
    for top, seed in (("data", 0), ("new", 1)):
        for number, (picture, label) in enumerate(zip(*discs(40, seed), strict=True)):
            Path(top, label).mkdir(parents=True, exist_ok=True)
            cl.imwrite(f"{top}/{label}/{number}.png", np.uint8(picture * 255))
    status, _, err = shell.run(
        f"train '{STACK}' data -o m.safetensors --input 16x16x3 --epochs 20 --batch 8 --rate 0.01 --distort"
    )
    assert (status, "in colour" in err, "batches of 8, at a learning rate of up to 0.01" in err) == (0, True, True)
    options = {"input_size": "16x16x3", "epochs": 20, "batch": 8, "rate": 0.01, "distort": True}
    learn.train(STACK, "data", **options).save("same.safetensors")
    assert Path("same.safetensors").read_bytes() == Path("m.safetensors").read_bytes()

    Path("new/red/0.png").rename("new/green/0.png")
    summary = ["green: 1 of 21 wrong", "red: 0 of 19 wrong", "1 of 40 wrong: an error of 2.50%"]
    assert shell.ok("predict m.safetensors new").splitlines() == summary
    assert json.loads(shell.run("predict m.safetensors new --json")[1])[0]["label"] == "red"
    assert len(shell.ok("predict m.safetensors new -r").splitlines()) == 40
    shell.ok("maps new/red/2.png --model m.safetensors --layer 2 -o maps.npy")
    maps = learn.load_model("m.safetensors").maps(cl.imread("new/red/2.png"))["2"]
    np.testing.assert_allclose(np.load("maps.npy").reshape(maps.shape), maps, atol=1e-5)
    Path("new/red/more").mkdir()
    Path("new/red/2.png").rename("new/stray.png")
    _, out, err = shell.run("predict m.safetensors new")
    assert ("1 of 39 wrong" in out, "no picture in a class's folder: 2, such as" in err) == (True, True)
    Path("new/stray.png").unlink()
    for path in Path("new/green").iterdir():
        path.unlink()
    assert "0 of 18 wrong: an error" in shell.run("predict m.safetensors new")[1]
    Path("new/red").rename("new/blue")
    assert "blue: names no class of the model" in shell.refused("predict m.safetensors new")


@pytest.mark.parametrize(
    ("stack", "shape", "expected"),
    [
        ("conv 2 3x3", (9, 7), (9, 7, 1)),
        ("dense", (200, 100, 5), (64, 32, 5)),
        ("input 6x8, dense 99", (9, 7, 3), (6, 8, 3)),
        ("input 6x8x1, dense", (9, 7, 3), (6, 8, 1)),
        ("dropout, maxpool 16, dense", (9, 7), (32, 32, 1)),
        ("maxpool 80, dense", (90, 100), (90, 100, 1)),
    ],
)
def test_the_data_settles_what_the_stack_leaves_open(stack, shape, expected):
    pictures, epochs = np.random.default_rng(0).random((6, *shape)), []
    model = learn.train(stack, (pictures, [10, 2, 3] * 2), epochs=2, on_epoch=epochs.append)
    assert (model.layers[0].input, model.classes, model.layers[-1].output) == (expected, ("2", "3", "10"), (1, 1, 3))
    assert [epoch.number for epoch in epochs] == [1, 2]


@pytest.mark.parametrize(
    ("given", "trained"),
    [
        ("dense 64, relu", "dense 64, relu, dense 2"),
        ("dense 64, dropout", "dense 64, dropout, dense 2"),
        ("dense 1, sigmoid", "dense 2, softmax"),
        ("dense 9, softmax", "dense 2, softmax"),
        ("conv 9 3x3, gap, softmax", "conv 9 3x3, gap, dense 2"),
    ],
)
def test_nothing_but_the_losss_softmax_comes_after_the_classes_outputs(given, trained):
    assert network(learn.train(given, discs(4), epochs=1).notation).layers == network(trained).layers


def test_coloured_ink_is_not_taken_for_grey_marks_when_only_its_chroma_tells_the_class():
    pictures, _ = discs(60)
    ink, labels = pictures.min(axis=3) < 1, np.arange(60) % 2
    for number, picture in enumerate(pictures):
        picture[ink[number]] = 0.2 + 0.5 * np.eye(3)[number // 2 % 3] if labels[number] else 0.35
    assert learn.train("lenet5", (pictures, labels), epochs=1).preparation.channels == 3


def test_a_stack_too_deep_for_the_pictures_names_their_size():
    with pytest.raises(ValueError, match=r"at the pictures' size of 20x24, layer 1 .*input_size"):
        learn.train("maxpool 40, dense", discs(4))


def test_slips_in_what_a_model_is_given_are_named():
    model, (pictures, _) = learn.train(STACK, discs(8), epochs=1), discs(2)
    for given, message in [
        (pictures[0], r"one colour picture; pass a list"),
        (pictures * 255, "divide floats so that white is 1"),
        ((pictures * 255).astype(np.int64), "int64 has no white"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.scores(given)


def test_labels_may_be_bytes():
    assert learn.train("dense", (discs(2)[0], [b"a", b"b"]), epochs=1).classes == ("a", "b")


@pytest.mark.parametrize("stack", STACKS)
def test_every_kind_of_layer_learns_and_is_stored(tmp_path, stack):
    rng, labels, epochs = np.random.default_rng(0), np.arange(12) % 2, []
    pictures = rng.random((12, *network(stack).input)) / 2 + labels[:, None, None, None] / 2
    model = learn.train(stack, (pictures, labels), epochs=40, on_epoch=epochs.append)
    assert epochs[-1].training.loss < 0.9 * epochs[0].training.loss
    model.save(tmp_path / "m.safetensors")
    assert np.array_equal(learn.load_model(tmp_path / "m.safetensors").scores(pictures), model.scores(pictures))


@pytest.mark.parametrize("stack", [*STACKS, *CLASSICS, "input 3x9 channels=9, maxpool 2 stride=1, a b: dense 2"])
def test_a_stack_is_written_as_it_was_read(stack):
    found = network(stack)
    assert read_network(written(found), found.name) == found


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((4, 5, 5)), {}, r"a pair \(pictures, labels\)"),
        ((np.ones((4, 5, 5)), np.eye(4)), {}, "4 pictures need as many labels"),
        ((np.ones((4, 5, 5)), [1] * 4), {}, "at least two classes"),
        ((np.ones((2, 5, 5)), [0.5, 1]), {}, "whole numbers or names"),
        ((np.ones((2, 5, 5), int), [0, 1]), {}, "picture 0: int64 has no white"),
        ((np.full((2, 5, 5), 200.0), [0, 1]), {}, "picture 0: has whole floats up to 200; divide"),
        ((np.ones((2, 3, 9, 9)), [[0], [1]]), {}, "put its channels last"),
        ((np.ones((2, 25)), [0, 1]), {}, r"of shape \(H, W\)"),
        ((np.full((2, 5, 5), np.nan), [0, 1]), {}, "picture 0: .*missing"),
        (discs(4), {"epochs": 0}, "epochs must be a whole number from 1"),
        (discs(4), {"rate": -1}, "rate must be a number over 0"),
        (discs(4), {"rate": 1e9}, "diverged; try a lower rate"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        learn.train("conv 4 3x3, relu, dense", data, **options)
