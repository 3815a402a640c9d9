"""Labelled pictures, from IDX files, one folder a class, or arrays, as a network's samples."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convlens.errors import about
from convlens.geometry import ends_in_channels
from convlens.learn.data import folders, idx
from convlens.learn.data.pictures import as_planes, check_has_white, read_planes
from convlens.learn.data.preparation import Preparation
from convlens.learn.faces.framing import FaceCountError, framing_of
from convlens.plan.problem import Array

EXAMINED = 100  # the pictures from which a data set's kind is told
STATISTICS_SAMPLES = 2000  # enough for the mean and variance of the pixels
# LeNet-5's input has its background at -0.1 and its ink at 1.175.
MARK_SCALE, MARK_OFFSET = 1.275, -0.1


class Source(NamedTuple):
    """What a folder holds, before any picture is prepared."""

    classes: tuple[str, ...]
    labels: Array
    picture: Callable[[int, int | None], Array]  # of that number, as (H, W, C) with those channels or its own
    files: list[Path]
    skipped: list[Path]  # what is in the folder, but no picture of a class

    @property
    def examined(self) -> list[int]:
        """The numbers of some evenly spaced pictures."""
        return list(np.unique(np.linspace(0, len(self.labels) - 1, EXAMINED).astype(int)).tolist())


class Dataset(NamedTuple):
    classes: tuple[str, ...]
    labels: Array
    samples: Array
    preparation: Preparation
    were_photos: bool = False  # and so were cropped to their faces
    left_out: Sequence[int] = ()  # the numbers of those that showed no face, or several


def source_in(folder: Path) -> Source:
    if folder.is_file():
        raise ValueError(f"{folder}: is a file; give the folder of the IDX files, or one with a folder for each class")
    source = _idx_source(*files) if (files := idx.training_files(folder)) else _folder_source(folder)
    if len(source.classes) < 2:
        raise ValueError(f"{folder}: holds only the class {source.classes[0]!r}; training needs at least two")
    return source


def _idx_source(images_file: Path, labels_file: Path) -> Source:
    images, files = idx.read_images(images_file), [images_file, labels_file]
    names, labels = np.unique(idx.read_labels(labels_file, len(images)), return_inverse=True)
    return Source(tuple(map(str, names)), labels, lambda n, channels: as_planes(images[n], channels), files, [])


def _folder_source(folder: Path) -> Source:
    pictures, skipped = folders.list_classes(folder)
    folders.check_trainable(folder, pictures, skipped)
    files = [path for paths in pictures.values() for path in paths]
    labels = np.repeat(np.arange(len(pictures)), list(map(len, pictures.values())))
    return Source(tuple(pictures), labels, lambda n, channels: read_planes(files[n], channels), files, skipped)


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
    names, numbers = np.unique(np.char.decode(given) if given.dtype.kind == "S" else given, return_inverse=True)
    if len(names) < 2:
        raise ValueError(f"training needs at least two classes, and the labels hold {len(names)}")

    def picture(number: int, channels: int | None) -> Array:
        with about(f"picture {number}"):
            check_has_white(array := np.asanyarray(pictures[number]))
            if array.ndim == 3 and len(array) in (1, 3) and not ends_in_channels(array.shape):
                raise ValueError(f"has the shape {array.shape}; put its channels last, as (H, W, C)")
            planes = as_planes(array, channels)
            # The model would learn that scale, and then misread every file.
            if array.dtype.kind == "f" and array.max() > 1 and (array == array.round()).all():
                raise ValueError(f"has whole floats up to {array.max():g}; divide the pictures so that white is 1")
            return planes

    return Source(tuple(map(str, names)), numbers.ravel(), picture, [], [])


def prepared(
    source: Source,
    preparation: Preparation,
    cropped: bool = False,
    advance: Callable[[int], None] = lambda pictures: None,
) -> Dataset:
    """The pictures as samples, and the `preparation` with the scale, the offset and the framing that suit them."""
    are_photos = False
    if preparation.form == "face" and not cropped:
        examined = (source.picture(number, preparation.channels) for number in source.examined)
        framing, are_photos = framing_of(examined, preparation.height, preparation.width)
        preparation = replace(preparation, framing=framing)
    samples, left_out = np.empty((len(source.labels), *preparation.shape), np.float32), list[int]()
    for number in range(len(samples)):
        picture = source.picture(number, preparation.channels)
        try:
            samples[number - len(left_out)] = preparation.sample(picture, are_photos)
        except FaceCountError:
            left_out.append(number)
        advance(1)
    present, labels = np.unique(np.delete(source.labels, left_out), return_inverse=True)
    samples = samples[: len(labels)]
    if len(present) < 2:
        raise ValueError("fewer than two people have a photo that shows exactly one face")
    if np.array_equal(samples.min(axis=0), samples.max(axis=0)):
        raise ValueError("all the pictures look the same to the network, so there is nothing to learn")
    classes = tuple(source.classes[each] for each in present)
    return Dataset(classes, labels, samples, _scaled_for(preparation, samples), are_photos, left_out)


def _scaled_for(preparation: Preparation, samples: Array) -> Preparation:
    if preparation.form == "mark":
        return replace(preparation, scale=MARK_SCALE, offset=MARK_OFFSET)
    if preparation.form == "face":
        return preparation
    some = samples[:: max(1, len(samples) // STATISTICS_SAMPLES)]
    mean = float(some.mean(dtype=np.float64))
    scale = 1 / (math.sqrt(np.mean([np.square(each - mean, dtype=np.float64).mean() for each in some])) or 1.0)
    return replace(preparation, scale=scale, offset=-mean * scale)
