"""The face study's protocols, on drawn faces."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from portraits import head, photo
from scipy.ndimage import gaussian_filter
from scipy.stats import multivariate_normal

from examples.faces import alignment, datasets, designed, learned, metrics, ordinary, protocols, report
from examples.faces.__main__ import main

FOLDS, PEOPLE_A_FOLD = 4, 4


def texture(random, shape, sigma):
    pattern = gaussian_filter(random.normal(size=shape), sigma)
    return pattern / pattern.std()


def write_people(folder, names, photos, shape):
    random = np.random.default_rng(0)
    common = texture(random, shape, 4)
    for name in names:
        (folder / name).mkdir(parents=True)
        face = 128 + 25 * common + 15 * texture(random, shape, 3)
        for number in range(1, photos + 1):
            photo = np.clip(face + random.normal(0, 3, shape), 0, 255).astype(np.uint8)
            Image.fromarray(photo).save(folder / name / f"{name}_{number:04}.jpg")


def pairs_text():
    lines = [f"{FOLDS}\t{PEOPLE_A_FOLD}"]
    for fold in range(FOLDS):
        names = [f"P{fold}_{person}" for person in range(PEOPLE_A_FOLD)]
        lines += [f"{name}\t1\t2" for name in names]
        lines += [f"{name}\t1\t{names[place - 1]}\t2" for place, name in enumerate(names)]
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    names = [f"P{fold}_{person}" for fold in range(FOLDS) for person in range(PEOPLE_A_FOLD)]
    write_people(folder / "lfw", [*names, "In_No_Pair"], 3, (250, 250))
    write_people(folder / "orl", ["s1", "s2", "s3"], 7, (112, 60))
    (folder / "pairs.txt").write_text(pairs_text())
    for stray in ("orl/README", "orl/s1/._1.pgm", "orl/s1/Thumbs.db", "lfw/.DS_Store"):
        (folder / stray).write_text("not a photo")
    return folder


@pytest.fixture
def lfw():
    """Vectors in place of crops: 60 people, of whom 20 train, 20 are held out and 20 are tested."""
    random, people = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    vectors = random.normal(size=(60, 12))[people] + random.normal(size=(180, 12)) * np.geomspace(0.2, 4, 12)

    def pairs(first, last):
        own = 3 * np.arange(first, last)
        return np.concatenate([np.c_[own, own + 1], np.c_[own, np.roll(own, 1) + 2]])

    return datasets.Lfw(vectors, people, np.arange(60), pairs(20, 40), np.array([pairs(40, 50), pairs(50, 60)]))


def unchanged(crops, training, people, split):
    return crops, None


@pytest.mark.parametrize(
    "saved",
    [
        pairs_text().replace("\n", "\r\n").encode("utf-8-sig"),
        pairs_text().encode("utf-16"),
        pairs_text().replace("\t", "  ").replace("\n", " \n\n").encode(),
        pairs_text().strip().encode(),
    ],
    ids=["Windows", "UTF-16", "spaces and blank lines", "no last line end"],
)
def test_pairs_as_really_saved(saved, photos, tmp_path):
    (tmp_path / "pairs.txt").write_bytes(saved)
    folds = datasets.read_pairs(tmp_path / "pairs.txt")
    assert folds == datasets.read_pairs(photos / "pairs.txt")
    assert (folds[1][0], folds[1][4]) == ((("P1_0", 1), ("P1_0", 2)), (("P1_0", 1), ("P1_3", 2)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected pairs.txt"),
        ("1100\nP0_0\t1\t2\n", "expected pairs.txt"),
        (pairs_text().rsplit("\n", 2)[0], "promises 32 pairs, and 31 follow"),
        (pairs_text().replace("P0_1\t1\t2", "P0_1\t1"), "line 3: expected NAME N N"),
        (pairs_text().replace("P0_1\t1\t2", "P0_1\t1\t9"), "names P0_1/P0_1_0009.jpg, which is not in"),
        (pairs_text().replace("P3_1\t1\t2", "P0_1\t1\t3"), "share a person"),
        (pairs_text().replace("P3_1\t1\t2", "P1_1\t1\t3"), "share a person"),
    ],
    ids=["empty", "development pairs", "cut short", "bad line", "missing photo", "trained on", "held out"],
)
def test_unusable_pairs_are_refused(text, message, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "aligned_crops", lambda paths, training: np.array(paths))
    (tmp_path / "pairs.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        datasets.read_lfw(photos / "lfw", tmp_path / "pairs.txt")


def test_each_fold_has_one_role(photos, monkeypatch):
    monkeypatch.setattr(datasets, "aligned_crops", lambda paths, training: np.array([path.name[:2] for path in paths]))
    lfw = datasets.read_lfw(photos / "lfw", photos / "pairs.txt")
    assert list(lfw.crops[lfw.training]) == ["P0"] * 3 * PEOPLE_A_FOLD  # the third photos too, which no pair names
    assert [set(lfw.crops[pairs].flat) for pairs in (lfw.held_out, *lfw.test)] == [{"P1"}, {"P2"}, {"P3"}]
    assert set(lfw.crops) == {"P0", "P1", "P2", "P3"}


def test_orl_splits_are_seeded_and_take_five_photos_a_person(photos):
    first, again, other = (datasets.read_orl(photos / "orl", seed) for seed in (0, 0, 1))
    assert np.array_equal(first.splits, again.splits)
    assert not np.array_equal(first.splits, other.splits)
    assert len({frozenset(split.flat) for split in first.splits}) == 5
    for split in first.splits:
        assert list(np.bincount(first.people[np.unique(split)])) == [5, 5, 5]


def test_test_photos_decide_no_setting_or_threshold(lfw):
    crops = lfw.crops.copy()
    crops[120:] = 50 * np.random.default_rng(1).normal(size=(60, 12))
    before, after = (protocols.verify(dataclasses.replace(lfw, crops=c), unchanged)["rows"] for c in (lfw.crops, crops))
    for row in metrics.ROWS:
        assert before[row]["settings"] == after[row]["settings"]
        assert before[row]["threshold"] == pytest.approx(after[row]["threshold"])
        assert not np.allclose(before[row]["scores"], after[row]["scores"])
    assert before["metric"]["accuracies"].mean() > 0.8


def test_identification_counts_the_test_photos_nearest_to_someone_else():
    people = np.repeat(np.arange(4), 10)
    vectors = np.eye(4)[people] + np.random.default_rng(0).normal(0, 0.01, (40, 4))
    vectors[9] = vectors[10]
    orl = datasets.Orl(vectors, people, np.arange(40).reshape(4, 2, 5).swapaxes(0, 1)[:1])
    # As an embedding, so that the vectors are compared as they are.
    assert protocols.identify(orl, lambda crops, *_: (crops, 1.0))["rows"]["cosine"]["errors"] == [1 / 20]


def test_the_metric_is_the_likelihood_ratio():
    random, people = np.random.default_rng(0), np.repeat(np.arange(20_000), 3)
    identity, variation = np.array([[2, 1], [1, 3]]), np.array([[1, -0.5], [-0.5, 2]])
    vectors = random.multivariate_normal([5, 5], identity, 20_000)[people]
    vectors += random.multivariate_normal([0, 0], variation, len(people))
    pairs = np.arange(40).reshape(20, 2)
    scores = metrics.joint_bayesian("", vectors, np.arange(len(people)), people, 0).of_pairs(pairs)
    total, joined = identity + variation, vectors[pairs].reshape(20, 4) - 5
    one, two = (multivariate_normal(cov=np.block([[total, c], [c, total]])) for c in (identity, 0 * identity))
    assert np.std(scores - (one.logpdf(joined) - two.logpdf(joined))) < 0.03 * np.std(scores)


def test_alignment_undoes_a_turn_a_zoom_and_a_shift():
    face = Image.fromarray(np.uint8(np.clip(128 + 40 * texture(np.random.default_rng(0), (250, 250), 4), 0, 255)))
    bank = alignment.posed_templates(alignment.edges(face, alignment.TEMPLATE))
    moved = alignment.cut(face, (250, 250), angle=np.radians(12), scale=1.04**2, centre=(131, 121))
    restored = alignment.cut(moved, alignment.CROP, **alignment.find_pose(moved, bank))
    assert np.corrcoef(np.ravel(restored), np.ravel(alignment.cut(face, alignment.CROP)))[0, 1] > 0.97


def test_the_network_trains_on_training_crops_alone_and_embeds_all_in_order(tmp_path, monkeypatch):
    trained = {}

    def command(folder, name, source, *arguments):
        if name == "train":
            assert arguments[1:] == ("-o", tmp_path / "model", "--seed", 7, "--epochs", 2)
            for path in (folder / arguments[0]).glob("*/*"):
                trained[Image.open(path).getpixel((0, 0))] = int(path.parent.name)
        else:
            files = sorted((folder / arguments[0]).iterdir())
            np.save(folder / arguments[-1], [np.ravel(Image.open(each)) / 1 for each in files])

    monkeypatch.setattr(learned, "convlens", command)
    monkeypatch.setattr(learned, "FEWEST_PHOTOS", 2)
    crops = np.arange(10, dtype=np.uint8).reshape(5, 1, 2)
    vectors, _ = learned.train_and_embed(crops, np.array([0, 3, 4]), np.array([8, 8, 9]), tmp_path / "model", 7, 2)
    assert trained == {0: 8, 6: 8}
    assert vectors.tolist() == [[total, total] for total in (1, 5, 9, 13, 17)]


def test_the_table_gives_orls_deviation_and_lfws_standard_error():
    row = {"errors": [0.01, 0.03], "accuracies": [0.7, 0.9], "scores": [[2, 1], [0, -1]], "settings": ["PCA 5"]}
    result = {"rows": {"cosine": row, "metric": row}, "same": [[True, False]] * 2, "training_seconds": [61.2, 59]}
    trained = {"learned": result | {"epochs": 7, "seed": 3}}
    table = report.table(trained, {"lbp": result})
    assert "| high-dimensional LBP | cosine |  | 80.0 ± 10.0 | 0.750 | PCA 5 |" in table
    assert "| modern-face | learned metric | 2.0 ± 1.4 |" in table
    assert "on ORL: 7 epochs, seed 3, 61, 59 s to train" in table


def test_the_whole_command(photos, tmp_path, capsys):
    common = ["-o", str(tmp_path), "--orl", str(photos / "orl"), "--lfw", str(photos / "lfw"), "--methods"]
    assert main([*common, "lbp"]) == 0
    assert main([*common, "eigenfaces", "gabor"]) == 0
    capsys.readouterr()
    assert main(common[:2]) == 0
    table = capsys.readouterr().out
    assert table == (tmp_path / "table.md").read_text(encoding="utf-8")
    rows = [line.split(" | ") for line in table.splitlines()[2:]]
    assert [row[2] for row in rows] == ["0.0 ± 0.0"] * 6
    assert [row[4] for row in rows[::2]] == ["1.000"] * 3
    assert all(float(row[4]) > 0.8 for row in rows[1::2])  # a metric from four people need not part all others
    assert Image.open(tmp_path / "roc.png").format == "PNG"


def test_ordinary_photos_are_counted_as_answered_or_refused(tmp_path, capsys):
    (tmp_path / "pairs.txt").write_text("4 1\n" + "A 1 2\nA 1 B 1\n" * 3 + "A 1 3\nA 1 B 1\n")
    faces = {"A_0001": [head()], "A_0002": [head()], "A_0003": [], "B_0001": [head(other=True)]}
    for name, heads in faces.items():
        (tmp_path / name[0]).mkdir(exist_ok=True)
        picture = photo("brick", *((each, 60, 50, 150) for each in heads), size=(250, 250))
        Image.fromarray(picture).save(tmp_path / name[0] / f"{name}.jpg", quality=95)
    ordinary.main(
        [str(Path(__file__).parents[1] / "models/face-v2.safetensors"), str(tmp_path), f"{tmp_path}/pairs.txt"]
    )
    searched, refused, whole = capsys.readouterr().out.splitlines()
    assert searched.startswith("face found: 3 of 4 pairs answered, 100.0% right")
    assert (refused, whole.startswith("taken whole: 4 of 4")) == ("  no face: 25.0% of 4 photos", True)


def test_other_results_are_never_mixed_in(photos, tmp_path, capsys, monkeypatch):
    def run(output, *arguments):
        status = main(["-o", str(tmp_path / output), "--methods", "eigenfaces", *map(str, arguments)])
        return status, capsys.readouterr().err

    def refusal(*arguments):
        status, message = run(*arguments)
        assert (status, message.count("\n")) == (1, 1)
        return message

    assert "holds no results" in refusal("a")
    assert run("a", "--orl", photos / "orl")[0] == run("b", "--orl", photos / "orl", "--seed", 1)[0] == 0
    kept = json.loads((tmp_path / "a/orl-eigenfaces.json").read_text())
    assert "other photos or splits" in refusal("a", "--orl", photos / "orl", "--seed", 1)
    changed = shutil.copytree(photos / "orl", tmp_path / "changed")
    shutil.copy(changed / "s1/s1_0001.jpg", changed / "s1/s1_0002.jpg")
    assert "other photos or splits" in refusal("a", "--orl", changed)
    assert json.loads((tmp_path / "a/orl-eigenfaces.json").read_text()) == kept
    shutil.copy(tmp_path / "a/orl-eigenfaces.json", tmp_path / "b/orl-lbp.json")
    assert "other photos or splits than orl-eigenfaces.json" in refusal("b")
    monkeypatch.setattr(designed, "HEIGHT", 100)
    assert "other settings" in refusal("a")
