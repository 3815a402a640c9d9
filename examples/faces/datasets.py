"""ORL and LFW, read from the user's folders and split."""

from dataclasses import dataclass

import numpy as np
import webencodings

import convlens as cl
from examples.faces.alignment import aligned_crops

TRAINING_PHOTOS, SPLITS = 5, 5


@dataclass
class Orl:
    crops: np.ndarray
    people: np.ndarray  # a number for each crop
    splits: np.ndarray  # (split, person, photo): the training crops


@dataclass
class Lfw:
    crops: np.ndarray
    people: np.ndarray
    training: np.ndarray
    held_out: np.ndarray  # (pair, 2): the crops on which thresholds and settings are chosen
    test: np.ndarray  # (fold, pair, 2)

    def __post_init__(self):
        groups = [set(self.people[crops.ravel()]) for crops in (self.training, self.held_out, self.test)]
        if sum(map(len, groups)) != len(set.union(*groups)):
            raise ValueError("the training, held-out and test folds share a person, so the test would not be fair")


def photos_by_person(folder):
    def is_photo(path):
        return path.suffix.lower() in (".pgm", ".png", ".jpg", ".jpeg") and not path.name.startswith(".")

    folders = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))
    found = {each.name: photos for each in folders if (photos := sorted(filter(is_photo, each.iterdir())))}
    if len(found) < 2:
        raise ValueError(f"{folder}: expected a folder of photos for each person in it, and found {len(found)}")
    return found


def read_orl(folder, seed):
    photos = photos_by_person(folder)
    for name, paths in photos.items():
        if len(paths) <= TRAINING_PHOTOS:
            raise ValueError(
                f"{folder / name}: {len(paths)} photos leave none to test after {TRAINING_PHOTOS} to train"
            )
    crops = [np.uint8(np.rint(255 * cl.imread(path, gray=True))) for paths in photos.values() for path in paths]
    height, width = crops[0].shape
    if any(crop.shape != (height, width) for crop in crops) or not 0.5 <= width / height <= 2:
        raise ValueError(f"{folder}: the photos must be face crops of one size, no side over twice the other")
    people = np.repeat(np.arange(len(photos)), [len(paths) for paths in photos.values()])
    random, own = np.random.default_rng(seed), [np.flatnonzero(people == person) for person in range(len(photos))]
    splits = [[random.permutation(each)[:TRAINING_PHOTOS] for each in own] for _ in range(SPLITS)]
    return Orl(np.array(crops), people, np.array(splits))


def read_pairs(path):
    """Folds of pairs of (person, photo number), from LFW's pairs.txt."""
    text = webencodings.decode(path.read_bytes(), "utf-8")[0]
    lines = [(number, line.split()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    header = lines[0][1] if lines else []
    if len(header) != 2 or not all(map(str.isdecimal, header)) or int(header[0]) < 4 or int(header[1]) < 1:
        raise ValueError(f"{path}: expected pairs.txt, which starts with its folds (4 or more) and their size: 10 300")
    folds, half = map(int, header)
    if len(lines) - 1 != folds * 2 * half:
        raise ValueError(f"{path}: the first line promises {folds * 2 * half} pairs, and {len(lines) - 1} follow")
    pairs = []
    for number, words in lines[1:]:
        matched = len(pairs) // half % 2 == 0
        words = [*words[:2], words[0], *words[2:]] if matched else words
        if len(words) != 4 or not (words[1] + words[3]).isdecimal() or (words[0] == words[2]) != matched:
            raise ValueError(f"{path}, line {number}: expected {'NAME N N' if matched else 'NAME N OTHER N'}")
        pairs.append(((words[0], int(words[1])), (words[2], int(words[3]))))
    return [pairs[start : start + 2 * half] for start in range(0, len(pairs), 2 * half)]


def read_lfw(folder, pairs_file):
    """The first half of the folds trains, less its last fold, which is held out. The second half tests.

    Training takes every photo of its people. People in no pair are left out: pairs.txt gives them no fold.
    """
    folds, photos = read_pairs(pairs_file), photos_by_person(folder)
    held_out = len(folds) // 2 - 1
    by_name = {(name, path.stem): path for name, paths in photos.items() for path in paths}

    def locate(name, number):
        if (name, stem := f"{name}_{number:04}") not in by_name:
            raise ValueError(f"{pairs_file} names {name}/{stem}.jpg, which is not in {folder}")
        return by_name[name, stem]

    pairs = np.array([[[locate(*photo) for photo in pair] for pair in fold] for fold in folds])
    trained_people = sorted({path.parent.name for path in pairs[:held_out].flat})
    training = [path for name in trained_people for path in photos[name]]
    index = {path: number for number, path in enumerate(dict.fromkeys([*training, *pairs[held_out:].flat]))}
    people = np.unique([path.parent.name for path in index], return_inverse=True)[1]
    training, pairs = np.arange(len(training)), np.vectorize(index.get)(pairs[held_out:])
    if len(set(people[training])) == len(training):
        raise ValueError(f"{folder}: no training person has two photos")
    return Lfw(aligned_crops(list(index), training), people, training, pairs[0], pairs[1:])
