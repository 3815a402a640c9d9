"""From a folder of labelled pictures to a model's file, in steps that a front end can report on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from convlens.learn.data.datasets import prepared, source_in
from convlens.learn.data.preparation import FORMS
from convlens.learn.storage import model_bytes
from convlens.learn.train.loop import Epoch, Training
from convlens.learn.train.recipes import RECIPES
from convlens.networks.lookup import classic_named
from convlens.outputs import check_writable, replacing
from convlens.workflows.options import Progress, no_axes_option, one_of
from convlens.workflows.paths import check_figure_name, refuse_overwriting

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TrainingJob:
    """Names and outputs are checked at once, before any picture is read."""

    def __init__(self, network: str, data: Path, target: Path, plot: Path | None) -> None:
        self.network = one_of("network", classic_named(network) or network, tuple(RECIPES))
        if target.suffix.lower() != ".safetensors":
            raise ValueError(f"{target}: a model's name must end in .safetensors")
        if plot:
            check_figure_name(plot)
        self.source, outputs = source_in(data), [target, plot] if plot else [target]
        refuse_overwriting(self.source.files, outputs)
        for path in outputs:
            check_writable(path)

    def prepare(self, seed: int, epochs: int | None, distort: bool, progress: Progress) -> Training:
        with no_axes_option():
            data = prepared(self.source, self.network, _counting(len(self.source.labels), progress))
        return Training(self.network, RECIPES[self.network], data, seed, epochs, distort)


def sample_form(training: Training) -> str:
    """What is done to each picture, in words."""
    return FORMS[training.model.preparation.form]


def run_epochs(training: Training, progress: Progress) -> Iterator[Epoch]:
    return training.run(_counting(training.epochs * training.steps, progress))


def save_best(training: Training, target: Path) -> Epoch | None:
    """Write the best model so far, and return its epoch. Within the first epoch there is none."""
    if training.best is None:
        return None
    epoch, model = training.best
    with replacing(target) as temporary:
        temporary.write_bytes(model_bytes(training.finished(model)))
    return epoch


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
