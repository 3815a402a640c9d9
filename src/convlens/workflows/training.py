"""From a folder of labelled pictures to a model's file, in steps that a front end can report on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from convlens.learn.data.datasets import Dataset, prepared, source_in
from convlens.learn.data.folders import skipped_note
from convlens.learn.model import Model, checked_target
from convlens.learn.training.loop import Epoch, Training
from convlens.learn.training.setup import Request
from convlens.outputs import check_writable
from convlens.workflows.options import Progress, no_axes_option
from convlens.workflows.paths import check_figure_name, refuse_overwriting

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Request", "TrainingJob", "run_epochs", "save_best", "save_curves"]


class TrainingJob:
    """The network and the outputs are checked at once, and the memory before most pictures are read."""

    def __init__(self, request: Request, data: Path, target: Path, plot: Path | None) -> None:
        checked_target(target, ".safetensors")
        if plot:
            check_figure_name(plot)
            check_writable(plot)
        self.source = source_in(data)
        refuse_overwriting(self.source.files, [target, plot] if plot else [target])
        with no_axes_option():
            self._setup = request.setup(self.source)
        self.notes = list[str](skipped_note(self.source.skipped))
        if len(self._setup.network.layers) > len(request.network.layers):
            self.notes.append("The stack ends in a hidden layer, so a dense layer is added, with an output a class")

    def prepare(self, seed: int, epochs: int | None, distort: bool, cropped: bool, progress: Progress) -> Training:
        with no_axes_option():
            data = prepared(self.source, self._setup.preparation, cropped, _counting(len(self.source.labels), progress))
        if data.preparation.form == "face" and not cropped:
            self.notes += self._face_notes(data)
        return Training(self._setup, data, seed, epochs, distort)

    def _face_notes(self, data: Dataset) -> Iterator[str]:
        if data.were_photos:
            yield "The pictures are ordinary photos, so each is cropped to its face"
        elif data.preparation.framing:
            yield "The pictures are crops of faces, so each is taken whole"
        else:
            yield "Few of the pictures show a face from the front, so each is taken whole, as if it were a crop"
        if data.left_out:
            files, lost = self.source.files, len(self.source.classes) - len(data.classes)
            first = f", such as {files[data.left_out[0]]}" if len(files) == len(self.source.labels) else ""
            people = f"; that leaves {lost:,} of the people without a photo" if lost else ""
            yield f"Leaving out the photos with no face, or several: {len(data.left_out):,}{first}{people}"


def run_epochs(training: Training, progress: Progress) -> Iterator[Epoch]:
    return training.run(_counting(training.epochs * training.steps, progress))


def save_best(training: Training, target: Path) -> tuple[Epoch, Model] | None:
    """Write the best model so far, and return it with its epoch. Within the first epoch there is none."""
    if training.best is None:
        return None
    epoch, model = training.best[0], training.finished(training.best[1])
    model.save(target)
    return epoch, model


def save_curves(training: Training, target: Path) -> None:
    from convlens.figures.saving import save_figure
    from convlens.figures.training import Curve, plot_training

    def draw() -> Figure:
        assert training.best
        best, model = training.best
        curves = [Curve("training", *zip(*(epoch.training for epoch in training.history), strict=True))]
        if scores := [epoch.validation for epoch in training.history if epoch.validation]:
            curves.append(Curve("validation", *zip(*scores, strict=True)))
        log_scores, labels = training.answers(model)
        return plot_training(curves, best.number, model.classes, labels, log_scores.argmax(axis=1))

    save_figure(draw, target)


def _counting(total: int, progress: Progress) -> Callable[[int], None]:
    done = 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        progress(done / total)

    return advance
