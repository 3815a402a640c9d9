import numpy as np
import pytest
from idx_files import write_idx
from PIL import Image

from convlens.learn.data.datasets import prepared, source_in, source_of
from convlens.learn.training.setup import Request

IMAGES = np.random.default_rng(0).integers(256, size=(6, 28, 28), dtype=np.uint8)
LABELS = np.uint8([7, 2, 10, 2, 7, 10])


def for_lenet5(source):
    return prepared(source, Request.read("lenet5", None, None, None).setup(source).preparation)


def mnist_like(folder, images="train-images-idx3-ubyte", labels="train-labels-idx1-ubyte"):
    write_idx(folder / images, IMAGES)
    write_idx(folder / labels, LABELS)


def pictures(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[0]).save(folder / name, "PNG")


@pytest.mark.parametrize(
    "names",
    [
        ["train-images-idx3-ubyte", "train-labels-idx1-ubyte"],
        ["train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"],
        ["train-images.idx3-ubyte", "TRAIN-LABELS.IDX1-UBYTE"],
        ["emnist-digits-train-images-idx3-ubyte.gz", "emnist-digits-train-labels-idx1-ubyte"],
        ["images.idx", "labels.idx"],
    ],
)
def test_idx_files_as_they_are_found(tmp_path, names):
    mnist_like(tmp_path, *names)
    for name in ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", "._train-images-idx3-ubyte", "README"):
        (tmp_path / name).write_text("never opened")
    source = source_in(tmp_path)
    assert (source.classes, source.labels.tolist()) == (("2", "7", "10"), [1, 0, 2, 0, 1, 2])
    assert np.array_equal(source.picture(4, None)[..., 0], np.float32(IMAGES[4] / 255))


def test_a_file_beside_its_gzipped_form_and_one_that_a_browser_unpacked(tmp_path):
    mnist_like(tmp_path)
    write_idx(tmp_path / "train-images-idx3-ubyte.gz", IMAGES)
    (tmp_path / "train-labels-idx1-ubyte").rename(tmp_path / "train-labels-idx1-ubyte.gz")
    assert len(source_in(tmp_path).labels) == 6


@pytest.mark.parametrize("unit", [1 / 255, 1.0, 40.0])
def test_any_range_of_values_gives_the_same_inputs(tmp_path, unit):
    mnist_like(tmp_path / "bytes")
    mnist_like(tmp_path / "floats")
    write_idx(tmp_path / "floats/train-images-idx3-ubyte", (IMAGES * unit).astype(">f4"), 0x0D)
    first, second = (for_lenet5(source_in(tmp_path / name)) for name in ("bytes", "floats"))
    inputs = [each.preparation.inputs(each.samples) for each in (first, second)]
    np.testing.assert_allclose(*inputs, atol=1e-5)
    assert unit > 1 or second.preparation.scale == pytest.approx(first.preparation.scale)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train-images-idx3-ubyte", lambda content: content[:-1], "is cut short"),
        ("train-images-idx3-ubyte", lambda content: content + b"\0", "longer than its header"),
        ("train-images-idx3-ubyte", lambda content: b"<html>404</html>", "is no IDX file"),
        ("train-images-idx3-ubyte", lambda content: content[:4] + b"\xff" * 12, "declares"),
        ("train-images-idx3-ubyte", lambda content: b"\x1f\x8b\x08" + content, "damaged or cut short"),
        ("train-labels-idx1-ubyte", lambda content: content[:7] + b"\5" + content[8:-1], "5 labels for 6 images"),
        ("train-labels-idx1-ubyte", lambda content: content[:8] + b"\3" * 6, "only the class '3'"),
    ],
)
def test_a_bad_idx_file_is_named(tmp_path, name, change, message):
    mnist_like(tmp_path)
    (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        source_in(tmp_path)


def test_test_files_are_never_trained_on_and_two_sets_are_not_guessed_between(tmp_path):
    mnist_like(tmp_path, "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
    with pytest.raises(ValueError, match=r"needs one file of training images.*it has none"):
        source_in(tmp_path)
    for name in ("digits", "letters"):
        mnist_like(tmp_path, f"{name}-train-images-idx3-ubyte", f"{name}-train-labels-idx1-ubyte")
    with pytest.raises(ValueError, match=r"letters-train-images-idx3-ubyte and digits"):
        source_in(tmp_path)


def test_valid_beside_invalid_is_a_class(tmp_path):
    pictures(tmp_path, "valid/a.png", "invalid/a.png")
    assert source_in(tmp_path).classes == ("invalid", "valid")


def test_class_folders_as_people_leave_them(tmp_path):
    pictures(tmp_path, "s10/a.PNG", "s2/10.png", "s2/9.png", "s2/no suffix", "größe/猫.png", "s2/._9.png", "cover.png")
    pictures(tmp_path, ".ipynb_checkpoints/a.png", "__MACOSX/a.png", "s10/Thumbs.db")
    (tmp_path / "s2/notes.txt").write_text("hello")
    (tmp_path / "class-idx.json").write_text("{}")
    source = source_in(tmp_path)
    assert (source.classes, source.labels.tolist()) == (("größe", "s2", "s10"), [0, 1, 1, 1, 2])
    assert [path.name for path in source.files] == ["猫.png", "9.png", "10.png", "no suffix", "a.PNG"]
    assert source.skipped == [tmp_path / "cover.png", tmp_path / "s2/notes.txt"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/a/1.png", "train/b/1.png", "test/a/1.png"], "give the folder that itself holds"),
        (["train/1.png", "train/2.png", "Test/1.png"], "Test: is named as a part of a data set"),
        (["a/1.png", "b/1.png", "test1/1.png"], "test1: is named as a part"),
        (["1.png", "2.png"], "neither IDX files nor a folder"),
        (["a/1.png", "b/.hidden.png"], "b: holds no pictures"),
    ],
)
def test_a_folder_of_another_layout_is_refused(tmp_path, names, message):
    pictures(tmp_path, *names)
    with pytest.raises(ValueError, match=message):
        source_in(tmp_path)


@pytest.mark.parametrize(("telling", "form"), [(None, "mark"), (0, "picture"), (1, "picture"), (2, "picture")])
def test_a_marks_place_size_or_shade_is_kept_where_it_tells_the_class(telling, form):
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    facts, (y, x) = rng.integers(2, size=(40, 3)), np.ogrid[:60, :60]
    if telling is not None:
        facts[:, telling] = labels
    discs = [(np.hypot(y - 30, x - 20 - 20 * right) < 5 + 5 * large) != dark for right, large, dark in facts]
    assert for_lenet5(source_of(discs, labels)).preparation.form == form


def test_equal_pictures_are_refused(tmp_path):
    pictures(tmp_path, "a/1.png", "b/1.png")
    with pytest.raises(ValueError, match="nothing to learn"):
        for_lenet5(source_in(tmp_path))
