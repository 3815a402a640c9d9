"""Labelled pictures, from IDX files, one folder a class, or arrays, as a network's samples."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convlens.errors import about
from convlens.geometry import ends_in_channels
from convlens.images.formats import BY_SUFFIX, SIGNATURE_BYTES, format_of_content
from convlens.images.zarr_folders import is_zarr
from convlens.learn.data import idx, marks
from convlens.learn.data.pictures import as_planes, read_planes
from convlens.learn.data.preparation import Preparation
from convlens.networks.layers import Shape
from convlens.plan.problem import Array

# A data set is one of marks if this share of so many evenly spaced pictures are.
EXAMINED, MARKS_SHARE = 100, 0.8
# A mark's place, size, shade or colour predicts its class if its standard deviation is over the first, and the
# share of its variance that lies within classes is under the second.
PREDICTIVE_SPREAD, PREDICTIVE_SHARE = 0.03, 0.35
# A picture is in colour if the channels of a pixel differ by more than a JPEG makes those of grey.
LEAST_CHROMA = 0.02
STATISTICS_SAMPLES = 2000  # enough for the mean and variance of the pixels
# LeNet-5's input has its background at -0.1 and its ink at 1.175.
MARK_SCALE, MARK_OFFSET = 1.275, -0.1
# "train" may be a class, but a folder of such a name holds pictures to test with.
_TEST_PART = r"(test(ing)?|val(id|idation)?)[-_ ]?(set|data|images|\d*)"


class Source(NamedTuple):
    """What a folder holds, before any picture is prepared."""

    classes: tuple[str, ...]
    labels: Array
    picture: Callable[[int, int | None], Array]  # of that number, as (H, W, C) with those channels or its own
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
        source = Source(
            tuple(map(str, names)), labels, lambda n, channels: as_planes(images[n], channels), list(files), []
        )
    else:
        source = class_folders(folder)
    if len(source.classes) < 2:
        raise ValueError(f"{folder}: holds only the class {source.classes[0]!r}; training needs at least two")
    return source


def source_of(pictures: Sequence[ArrayLike] | Array, labels: ArrayLike) -> Source:
    """The classes are the distinct `labels`, in sorted order."""
    given = np.asarray(labels)
    if given.shape not in ((len(pictures),), (len(pictures), 1)):
        raise ValueError(
            f"{len(pictures):,} pictures need as many labels, one number or name each, not shape {given.shape}"
        )
    if given.dtype.kind == "f":
        if not (np.isfinite(given).all() and (given == given.round()).all()):
            raise ValueError("the labels must be whole numbers or names")
        given = given.astype(np.int64)
    names, numbers = np.unique(given.ravel(), return_inverse=True)
    if len(names) < 2:
        raise ValueError(f"training needs at least two classes, and the labels hold {len(names)}")

    def picture(number: int, channels: int | None) -> Array:
        with about(f"picture {number}"):
            array: Any = np.asanyarray(pictures[number])
            if array.dtype.kind in "iu" and array.itemsize > 2:  # as from lists of whole numbers: all would be black
                raise ValueError(f"{array.dtype} has no white; pass uint8, uint16, or floats from 0 to 1")
            if array.ndim == 3 and len(array) in (1, 3) and not ends_in_channels(array.shape):
                raise ValueError(f"has the shape {array.shape}; put its channels last, as (H, W, C)")
            return as_planes(array, channels)

    return Source(tuple(map(str, names)), numbers, picture, [], [])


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


def class_names(folder: Path) -> list[str]:
    """The names of its folders, unless it has a picture beside them."""
    entries = _entries(folder) if folder.is_dir() and not is_zarr(folder) else []
    return [] if any(map(_is_picture, entries)) else [_name(each) for each in entries if each.is_dir()]


def class_folders(folder: Path) -> Source:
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
    return Source(tuple(classes), np.array(labels), lambda n, channels: read_planes(files[n], channels), files, skipped)


class Survey(NamedTuple):
    """What some evenly spaced pictures are like."""

    shape: Shape  # the median sides; and 3 channels only if there is colour
    holds_marks: bool  # whose place, size, shade and colour, which centring discards, do not predict the class


def survey(source: Source, seeks_marks: bool) -> Survey:
    numbers = np.unique(np.linspace(0, len(source.labels) - 1, EXAMINED).astype(int)).tolist()
    shapes, found = list[Shape](), dict[int, list[float]]()
    for number in numbers:
        planes = source.picture(number, None)
        height, width, channels = planes.shape
        is_grey = channels == 3 and np.abs(planes[..., ::2] - planes[..., 1:2]).max() <= LEAST_CHROMA * planes.max()
        shapes.append(Shape(height, width, 1 if is_grey else channels))
        if seeks_marks and channels in (1, 3) and (place := marks.placement(as_planes(planes, 1)[..., 0])):
            found[number] = [*place, *_tints(planes)]
    height, width, _ = np.median(shapes, axis=0).astype(int).tolist()
    are_marks = len(found) >= MARKS_SHARE * len(numbers)
    are_marks = are_marks and not _predicts(np.array(list(found.values())), source.labels[list(found)])
    return Survey(Shape(height, width, max(shape.channels for shape in shapes)), are_marks)


def _tints(planes: Array) -> list[float]:
    """Red and blue less green: of the paper, and of the ink."""
    pixels = as_planes(planes[:: max(1, len(planes) // 256), :: max(1, planes.shape[1] // 256)], 3).reshape(-1, 3)
    paper = np.median(pixels, axis=0)
    ink = np.average(pixels, axis=0, weights=((pixels - paper) ** 2).sum(axis=1) + 1e-12)
    return [float(colour[channel] - colour[1]) for colour in (paper, ink) for channel in (0, 2)]


def _predicts(features: Array, labels: Array) -> bool:
    classes = [features[labels == label] for label in np.unique(labels)]
    if len(classes) == len(features):  # no class has two to compare
        return False
    within = sum(len(each) * each.var(axis=0) for each in classes) / (len(features) - len(classes))
    varies = features.std(axis=0) > PREDICTIVE_SPREAD
    return bool((varies & (within < PREDICTIVE_SHARE * features.var(axis=0, ddof=1))).any())


def prepared(
    source: Source, preparation: Preparation, advance: Callable[[int], None] = lambda pictures: None
) -> Dataset:
    """The pictures as samples, and the `preparation` with the scale and offset that suit them."""
    count, form = len(source.labels), preparation.form
    samples = np.empty((count, *preparation.shape), np.float32)
    for number in range(count):
        samples[number] = preparation.sample(source.picture(number, preparation.channels))
        advance(1)
    if np.array_equal(samples.min(axis=0), samples.max(axis=0)):
        raise ValueError("all the pictures look the same to the network, so there is nothing to learn")
    if form == "mark":
        preparation = replace(preparation, scale=MARK_SCALE, offset=MARK_OFFSET)
    elif form == "picture":
        some = samples[:: max(1, count // STATISTICS_SAMPLES)]
        mean = float(some.mean(dtype=np.float64))
        scale = 1 / (math.sqrt(np.mean([np.square(each - mean, dtype=np.float64).mean() for each in some])) or 1.0)
        preparation = replace(preparation, scale=scale, offset=-mean * scale)
    return Dataset(source.classes, source.labels, samples, preparation)
