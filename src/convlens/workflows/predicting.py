"""What a trained model makes of files of pictures: their classes, or their vectors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlens.errors import Argument, InputError, about
from convlens.learn import Model, load_model
from convlens.learn.data import idx
from convlens.learn.data.datasets import class_folders, class_names
from convlens.learn.data.pictures import read_planes
from convlens.outputs import check_writable, replacing
from convlens.plan.problem import Array
from convlens.workflows.options import Progress, no_axes_option
from convlens.workflows.paths import as_path, refuse_overwriting
from convlens.workflows.sources import find_pictures
from convlens.workflows.streams import FileLike, Streams, is_stream


class Origin(NamedTuple):
    """Where a picture came from."""

    file: Path
    position: int | None = None  # in an IDX file

    def __str__(self) -> str:
        return str(self.file) if self.position is None else f"{self.file}[{self.position}]"


class Predictions(NamedTuple):
    origins: list[Origin]
    classes: tuple[str, ...]
    scores: Array  # (pictures, classes)
    answers: list[str | None]  # None for a blank picture
    truth: list[str] | None  # the true labels, if a file of them or a folder for each class gave them

    def mistakes(self) -> dict[str, tuple[int, int]]:
        """For each true label, how many of its pictures got another answer, and how many it has."""
        pairs = zip(self.truth or (), self.answers, strict=False)
        wrong = Counter(true for true, answer in pairs if true != answer)
        return {name: (wrong[name], count) for name, count in Counter(self.truth).items()}


def predict_files(
    model_file: Path, inputs: Sequence[FileLike], labels: Path | None, progress: Progress, *, recursive: bool = False
) -> Predictions:
    """A folder that holds only a folder for each class gives the true labels, unless it is searched `recursive`ly."""
    model, truth = load_model(model_file), None
    with Streams() as streams:
        paths = list(map(streams.source, inputs))
        if paths and labels is None and not recursive and all(map(class_names, paths)):
            files, truth = _labelled(paths, model.classes)
        else:
            files = find_pictures(paths, recursive=recursive).files
        origins, samples = _samples(model, files, streams, progress)
    if labels is not None:
        truth = list(map(str, idx.read_labels(labels, len(origins))))
        if set(truth).isdisjoint(model.classes):
            raise ValueError(f"{labels}: its labels are numbers, and none names a class, such as {model.classes[0]!r}")
    scores, blanks = np.exp(model.log_scores(samples)), model.preparation.blanks(samples)
    answers = [None if blank else model.classes[best] for best, blank in zip(scores.argmax(1), blanks, strict=True)]
    return Predictions(origins, model.classes, scores, answers, truth)


def _labelled(folders: Sequence[Path], classes: Sequence[str]) -> tuple[list[Path], list[str]]:
    files, truth = list[Path](), list[str]()
    for folder in folders:
        if unknown := [name for name in class_names(folder) if name not in classes]:
            problem = (
                f"{folder / unknown[0]}: names no class of the model, such as {classes[0]!r}, so it cannot be scored; "
            )
            raise InputError(problem, Argument("recursive", True), " labels each picture without scoring")
        source = class_folders(folder)
        files += source.files
        truth += [source.classes[label] for label in source.labels]
    return files, truth


def embed_files(
    model_file: Path, inputs: Sequence[FileLike], target: FileLike, progress: Progress, *, recursive: bool = False
) -> tuple[list[Origin], Array]:
    """Write a vector of length 1 for each picture to a `.npy` file, and return them with their pictures."""
    with Streams() as streams:
        path = streams.target(target, ".npy") if is_stream(target) else as_path(target, "target")
        if path.suffix.lower() != ".npy":
            raise ValueError(f"{path}: the name must end in .npy")
        files = _files(inputs, streams, recursive, path)
        refuse_overwriting([model_file, *files], [path])
        check_writable(path)
        model = load_model(model_file)
        origins, samples = _samples(model, files, streams, progress)
        vectors = _vectors(model, origins, samples)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, vectors)
        if is_stream(target):
            streams.send(path, target)
    return origins, vectors


def similarity(model_file: Path, inputs: Sequence[FileLike], progress: Progress, *, recursive: bool = False) -> float:
    """The cosine of two pictures' vectors."""
    model = load_model(model_file)
    with Streams() as streams:
        origins, samples = _samples(model, _files(inputs, streams, recursive), streams, progress)
    if len(origins) != 2:
        target = Argument("target", "vectors.npy")
        raise InputError("give ", target, " for the vectors, or exactly two pictures for their similarity")
    first, second = _vectors(model, origins, samples)
    return float(first @ second)


def _vectors(model: Model, origins: list[Origin], samples: Array) -> Array:
    if (blanks := model.preparation.blanks(samples)).any():
        raise ValueError(f"{origins[blanks.argmax()]}: no mark found, so it has no vector")
    return model.vectors(samples)


def _files(inputs: Sequence[FileLike], streams: Streams, recursive: bool, output: Path | None = None) -> list[Path]:
    return find_pictures(list(map(streams.source, inputs)), recursive=recursive, outputs=output).files


def _samples(model: Model, inputs: Sequence[Path], streams: Streams, progress: Progress) -> tuple[list[Origin], Array]:
    """Where each picture came from, and all of them in the model's form."""
    origins, samples = list[Origin](), []
    for done, path in enumerate(inputs, 1):
        if idx.may_be_idx(path):
            pictures = idx.read_images(path)
            origins += [Origin(streams.shown(path), position) for position in range(len(pictures))]
        else:
            with no_axes_option():
                pictures = read_planes(path, model.preparation.channels)[None]
            origins.append(Origin(streams.shown(path)))
        with about(path):
            samples.append(model.preparation.samples(pictures))
        progress(done / len(inputs))
    return origins, np.concatenate(samples)
