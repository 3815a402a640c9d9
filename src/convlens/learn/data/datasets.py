"""Labelled pictures, from a folder of IDX files or from one folder a class, as a network's samples."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlens.images.formats import BY_SUFFIX, SIGNATURE_BYTES, format_of_content
from convlens.learn.data import idx, marks
from convlens.learn.data.pictures import as_plane, read_plane
from convlens.learn.data.preparation import Preparation
from convlens.learn.train.recipes import RECIPES
from convlens.networks.lookup import network
from convlens.plan.problem import Array

MOST_BYTES = 4 << 30
# A data set is one of marks if this share of so many evenly spaced pictures are.
EXAMINED, MARKS_SHARE = 100, 0.8
# A mark's place, size or shade predicts its class if its standard deviation is over the first, and the share of its
# variance that lies within classes is under the second.
PREDICTIVE_SPREAD, PREDICTIVE_SHARE = 0.03, 0.35
STATISTICS_SAMPLES = 2000  # enough for the mean and variance of the pixels
# LeNet-5's input has its background at -0.1 and its ink at 1.175.
MARK_SCALE, MARK_OFFSET = 1.275, -0.1
# "train" may be a class, but a folder of such a name holds pictures to test with.
_TEST_PART = r"(test(ing)?|val(id|idation)?)[-_ ]?(set|data|images|\d*)"


class Source(NamedTuple):
    """What a folder holds, before any picture is prepared."""

    classes: tuple[str, ...]
    labels: Array
    picture: Callable[[int], Array]
    files: list[Path]
    skipped: list[Path]  # files of a class that are no pictures


class Dataset(NamedTuple):
    classes: tuple[str, ...]
    labels: Array
    samples: Array
    preparation: Preparation


def source_in(folder: Path) -> Source:
    if folder.is_file():
        raise ValueError(f"{folder}: is a file; give the folder of the IDX files, or one with a folder for each class")
    if files := idx.training_files(folder):
        images = idx.read_images(files[0])
        names, labels = np.unique(idx.read_labels(files[1], len(images)), return_inverse=True)
        source = Source(tuple(map(str, names)), labels, images.__getitem__, list(files), [])
    else:
        source = _class_folders(folder)
    if len(source.classes) < 2:
        raise ValueError(f"{folder}: holds only the class {source.classes[0]!r}; training needs at least two")
    return source


def _entries(folder: Path) -> list[Path]:
    """In natural order (2 before 10), without hidden files and those of file managers."""
    ignored = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")
    kept = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name.lower() not in ignored]
    return sorted(kept, key=lambda path: (re.sub("[0-9]+", lambda n: n[0].zfill(20), _name(path)), path.name))


def _name(path: Path) -> str:
    """The name as valid UTF-8 in NFC, so that a class is named alike on every system."""
    return unicodedata.normalize("NFC", path.name.encode("utf-8", "backslashreplace").decode())


def _is_picture(path: Path) -> bool:
    if path.suffix.lower() in BY_SUFFIX or not path.is_file():
        return path.suffix.lower() in BY_SUFFIX
    with path.open("rb") as file:
        return format_of_content(file.read(SIGNATURE_BYTES)) is not None


def _class_folders(folder: Path) -> Source:
    classes, labels, files, skipped = list[str](), list[int](), list[Path](), list[Path]()
    for child in filter(Path.is_dir, _entries(folder)):
        entries = _entries(child)
        pictures = list(filter(_is_picture, entries))
        if not pictures:
            deeper = any(path.is_dir() or "idx" in path.name for path in entries)
            advice = "give the folder that itself holds the training data" if deeper else "fill or remove it"
            raise ValueError(f"{child}: holds no pictures that convlens reads, so it is no class; {advice}")
        labels += [len(classes)] * len(pictures)
        classes.append(_name(child))
        files += pictures
        skipped += sorted(set(entries) - set(pictures))
    if not classes:
        raise ValueError(f"{folder}: holds neither IDX files nor a folder of pictures for each class")
    for name in classes:
        if re.fullmatch(_TEST_PART, name.lower()):
            raise ValueError(f"{folder / name}: is named as a part of a data set, not as a class; move or rename it")
    return Source(tuple(classes), np.array(labels), lambda number: read_plane(files[number]), files, skipped)


def prepared(source: Source, name: str, advance: Callable[[int], None] = lambda pictures: None) -> Dataset:
    """The pictures as samples for the network of that name."""
    recipe, input = RECIPES[name], network(name).input
    count, (height, width) = len(source.labels), (side - 2 * recipe.margin for side in input[:2])
    if 4 * count * height * width > MOST_BYTES:
        raise ValueError(f"{count:,} pictures are too many; this network takes {MOST_BYTES // (4 * height * width):,}")
    form = "picture" if recipe.form == "mark" and not _holds_marks(source) else recipe.form
    preparation = Preparation(form, height, width, recipe.margin)
    samples = np.empty((count, height, width), np.float32)
    for number in range(count):
        samples[number] = preparation.sample(source.picture(number))
        advance(1)
    if np.array_equal(samples.min(axis=0), samples.max(axis=0)):
        raise ValueError("all the pictures look the same to the network, so there is nothing to learn")
    if form == "mark":
        preparation = replace(preparation, scale=MARK_SCALE, offset=MARK_OFFSET)
    elif form == "picture":
        some = samples[:: max(1, count // STATISTICS_SAMPLES)].astype(np.float64)
        scale = 1 / (float(some.std()) or 1.0)
        preparation = replace(preparation, scale=scale, offset=-float(some.mean()) * scale)
    return Dataset(source.classes, source.labels, samples, preparation)


def _holds_marks(source: Source) -> bool:
    """Whether the pictures are marks whose place, size and shade, which centring discards, do not predict the class."""
    examined = np.unique(np.linspace(0, len(source.labels) - 1, EXAMINED).astype(int)).tolist()
    found = {number: each for number in examined if (each := marks.placement(as_plane(source.picture(number))))}
    if len(found) < MARKS_SHARE * len(examined):
        return False
    placements, labels = np.array(list(found.values())), source.labels[list(found)]
    classes = [placements[labels == label] for label in np.unique(labels)]
    if len(classes) == len(placements):  # no class has two to compare
        return True
    within = sum(len(each) * each.var(axis=0) for each in classes) / (len(placements) - len(classes))
    varies = placements.std(axis=0) > PREDICTIVE_SPREAD
    return not (varies & (within < PREDICTIVE_SHARE * placements.var(axis=0, ddof=1))).any()
