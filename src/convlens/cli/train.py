"""`convlens train`: learn a network's kernels from labelled pictures."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from convlens.cli import options
from convlens.cli.errors import printable
from convlens.cli.maps_output import FIGURES
from convlens.cli.paths import refuse_overwriting

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from convlens.learn.data.datasets import Dataset, Source
    from convlens.learn.train.loop import Epoch, Training

MOST_LINES = 50
INTERRUPTED = 130


def train(
    network: Annotated[str, typer.Argument(metavar="NET", help="lenet5 or deepface-small.", show_default=False)],
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A folder of IDX files, or one with a folder of pictures a class.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="A .safetensors file.")],
    distort: Annotated[
        bool, typer.Option("--distort", help="Shift, scale, squeeze, shear and turn the pictures. Faces always are.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same model.")] = 0,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Passes over the data. [default: by its size]")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FIGURE", help="Draw the curves and a confusion matrix: .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Learn a network's kernels from labelled pictures. Ctrl-C keeps the best model so far."""
    from convlens.learn.data.datasets import source_in
    from convlens.learn.data.preparation import FORMS
    from convlens.learn.storage import model_bytes
    from convlens.learn.train.loop import Training
    from convlens.learn.train.recipes import RECIPES
    from convlens.networks.lookup import classic_named
    from convlens.outputs import check_writable, replacing

    name = options.one_of("NET", classic_named(network) or network, tuple(RECIPES))
    if output.suffix.lower() != ".safetensors":
        raise ValueError(f"{output}: a model's name must end in .safetensors")
    if plot and plot.suffix.lower() not in FIGURES:
        raise ValueError(f"{plot}: a figure's name must end in .png, .svg or .pdf")
    source, outputs = source_in(data), [output, plot] if plot else [output]
    refuse_overwriting(source.files, outputs)
    for path in outputs:
        check_writable(path)

    training = Training(name, RECIPES[name], _read(source, name), seed, epochs, distort)
    del source
    _say(f"{name}: {sum(sized.parameters for sized in training.model.layers):,} parameters; {_shares(training)}")
    _say(f"Each picture is {FORMS[training.model.preparation.form]}")
    stopped = _run(training)
    if training.best is None:
        _say(f"Stopped within the first epoch, so there is no model to keep; {output} was not written")
        raise typer.Exit(INTERRUPTED)
    best, model = training.best
    with replacing(output) as temporary:
        temporary.write_bytes(model_bytes(training.finished(model)))
    opening = "Stopped. Kept the best model so far" if stopped else "Saved the model"
    print(printable(f"{opening}, of epoch {best.number}, as {output}: {_errors(best)}"))
    if plot:
        from convlens.figures.saving import save_figure

        save_figure(lambda: _figure(training), plot)
        print(printable(f"Drew {plot}"))
    if stopped:
        raise typer.Exit(INTERRUPTED)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _read(source: Source, name: str) -> Dataset:
    from convlens.cli.progress import showing
    from convlens.learn.data.datasets import prepared

    if source.skipped:
        _say(f"Leaving out what is no picture that convlens reads: {len(source.skipped)}, such as {source.skipped[0]}")
    with showing("reading", len(source.labels)) as advance:
        return prepared(source, name, advance)


def _shares(training: Training) -> str:
    held = f"{len(training.held_out):,} to validate" if len(training.held_out) else "too few a class to validate"
    return f"{len(training.model.classes):,} classes, {len(training.shown):,} pictures to train on and {held}"


def _errors(epoch: Epoch) -> str:
    validation = f", validation error {epoch.validation.error:.2%}" if epoch.validation else ""
    return f"training error {epoch.training.error:.2%}{validation}"


def _run(training: Training) -> bool:
    """Whether the user stopped it."""
    from convlens.cli.progress import showing
    from convlens.geometry import ceil_div

    start, every = time.monotonic(), ceil_div(training.epochs, MOST_LINES)
    try:
        with showing("training", training.epochs * training.steps) as advance:
            for epoch in training.run(advance):
                if epoch.number == 1 or epoch.number % every == 0:
                    seconds = time.monotonic() - start
                    _say(f"epoch {epoch.number}/{training.epochs}, {seconds:.0f} s: {_errors(epoch)}")
    except KeyboardInterrupt:
        return True
    return False


def _figure(training: Training) -> Figure:
    from convlens.figures.training import Curve, plot_training

    assert training.best
    best, model = training.best
    curves = [Curve("training", *zip(*(epoch.training for epoch in training.history), strict=True))]
    if scores := [epoch.validation for epoch in training.history if epoch.validation]:
        curves.append(Curve("validation", *zip(*scores, strict=True)))
    log_scores, labels = training.answers(model)
    return plot_training(curves, best.number, model.classes, labels, log_scores.argmax(axis=1))
