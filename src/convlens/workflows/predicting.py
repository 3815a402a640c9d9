"""The classes that a trained model gives files of pictures."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlens.errors import Argument, InputError, Message, parts_of
from convlens.learn import load_model
from convlens.learn.data import idx
from convlens.learn.data.folders import class_names, list_classes, skipped_note
from convlens.plan.problem import Array
from convlens.workflows.options import Progress
from convlens.workflows.samples import Origin, Reader, read_samples
from convlens.workflows.sources import find_pictures
from convlens.workflows.streams import FileLike, Streams


class Predictions(NamedTuple):
    origins: list[Origin]
    classes: tuple[str, ...]
    scores: Array  # (pictures, classes); NaN for a picture without exactly one face
    answers: list[str | None]  # None for such a picture, and for a blank one
    problems: dict[int, Message]  # why there is no answer, by the picture's number
    truth: list[str] | None  # the true labels, if a file of them or a folder for each class gave them
    notes: list[Message]

    def mistakes(self) -> dict[str, tuple[int, int]]:
        """For each true label, how many of its pictures got another answer, and how many it has."""
        pairs = zip(self.truth or (), self.answers, strict=False)
        wrong = Counter(true for true, answer in pairs if true != answer)
        return {name: (wrong[name], count) for name, count in Counter(self.truth).items()}


def predict_files(
    model_file: Path,
    inputs: Sequence[FileLike],
    labels: Path | None,
    progress: Progress,
    *,
    cropped: bool = False,
    recursive: bool = False,
) -> Predictions:
    """A folder with a folder for each class gives the true labels, unless it is searched `recursive`ly."""
    model, truth, skipped = load_model(model_file), None, list[Path]()
    form = model.preparation
    with Streams() as streams:
        paths = list(map(streams.source, inputs))
        if paths and labels is None and not recursive and all(class_names(path, model.classes) for path in paths):
            files, truth, skipped = _labelled(paths, model.classes)
        else:
            files = find_pictures(paths, recursive=recursive).files
        reader = Reader(form.channels, None if cropped else form.cropper, form.sample)
        samples = read_samples(files, reader, streams, progress)
    if labels is not None:
        truth = list(map(str, idx.read_labels(labels, len(samples.origins))))
        if set(truth).isdisjoint(model.classes):
            raise ValueError(f"{labels}: its labels are numbers, and none names a class, such as {model.classes[0]!r}")
    scores = samples.with_gaps(np.exp(model.log_scores(samples.values)))
    problems = {int(number): Message("no mark found") for number in np.flatnonzero(form.blanks(samples.values))}
    problems |= {number: Message(*parts_of(error)) for number, error in samples.refused.items()}
    answers = [None if number in problems else model.classes[best] for number, best in enumerate(scores.argmax(1))]
    notes = [*skipped_note(skipped), *samples.notes]
    if samples.refused and truth is not None:
        notes.append(Message(f"Counting as wrong the pictures with no face, or several: {len(samples.refused):,}"))
    return Predictions(samples.origins, model.classes, scores, answers, problems, truth, notes)


def _labelled(folders: Sequence[Path], classes: Sequence[str]) -> tuple[list[Path], list[str], list[Path]]:
    """The pictures, their classes, and what else is in the folders."""
    files, truth, skipped = list[Path](), list[str](), list[Path]()
    for folder in folders:
        pictures, others = list_classes(folder)
        for name, paths in pictures.items():
            if name not in classes:
                problem = (
                    f"{folder / name}: names no class of the model, such as {classes[0]!r}, so it cannot be scored; "
                )
                raise InputError(problem, Argument("recursive", True), " labels each picture without scoring")
            files += paths
            truth += [name] * len(paths)
        skipped += others
    if not files:
        raise ValueError(f"{folders[0]}: its folders hold no pictures that convlens reads")
    return files, truth, skipped
