"""`convlens train`: learn a network's kernels from labelled pictures."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from convlens.cli import options
from convlens.cli.progress import showing
from convlens.cli.signals import INTERRUPTED
from convlens.errors import printable

if TYPE_CHECKING:
    from convlens.learn.training.loop import Epoch, Training

MOST_LINES = 50


@click.command()
@click.argument(
    "network",
    metavar="NET",
    help="modern, lenet5, modern-face, any other network of `convlens net`, typed layers, or a file of them.",
)
@click.argument("data", type=Path, help="A folder of IDX files, or one with a folder of pictures a class.")
@options.output(required=True, metavar="MODEL", help="A .safetensors file.")
@click.option(
    "--input", "input_size", metavar="SIZE", help="N, HxW or HxWxC. [default: the network's, or the pictures']"
)
@click.option("--distort", is_flag=True, help="Shift, scale, squeeze, shear and turn the pictures.")
@options.cropped
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="The same seed gives the same model.")
@click.option("--epochs", type=click.IntRange(1), metavar="N", help="Passes over the data. [default: by its size]")
@click.option("--rate", type=float, metavar="X", help="The peak learning rate. [default: by the network]")
@click.option(
    "--batch", type=click.IntRange(1), metavar="N", help="Pictures in each step. [default: 64; 128 for lenet5]"
)
@click.option("--plot", type=Path, metavar="FIGURE", help="Draw the curves and a confusion matrix: .png, .svg or .pdf.")
def train(
    network: str,
    data: Path,
    output: Path,
    input_size: str | None,
    distort: bool,
    cropped: bool,
    seed: int,
    epochs: int | None,
    rate: float | None,
    batch: int | None,
    plot: Path | None,
) -> None:
    """Learn a network's kernels from labelled pictures. Ctrl-C keeps the best model so far.

    \b
    Your own stack, on a folder with a folder of pictures for each class:
      convlens train "conv 32 3x3 pad=same, batchnorm, relu, maxpool 2, dense" FOLDER -o my.safetensors

    \b
    MNIST's digits: put train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz from
    https://ossci-datasets.s3.amazonaws.com/mnist/ in a folder, and run
      convlens train lenet5 FOLDER -o digits.safetensors --distort

    That model also comes with convlens: give lenet5 wherever a command takes a model.
    """
    from convlens.workflows.training import Request, TrainingJob, save_best, save_curves

    job = TrainingJob(Request.read(network, input_size, rate, batch), data, output, plot)
    with showing("reading") as progress:
        training = job.prepare(seed, epochs, distort, cropped, progress)
    for note in job.notes:
        _say(note)
    del job  # and with it the pictures as they were read
    parameters = sum(sized.parameters for sized in training.model.layers)
    _say(f"{training.model.name}: {parameters:,} parameters; {_shares(training)}")
    form = training.model.preparation
    _say(f"Each picture is {form.description}, to {form.height}x{form.width}x{form.channels}")
    length = "1 epoch" if training.epochs == 1 else f"{training.epochs:,} epochs"
    _say(f"{length} in batches of {training.batch:,}, at a learning rate of up to {training.rate:g}")
    stopped = _run(training)
    saved = save_best(training, output)
    if saved is None:
        _say(f"Stopped within the first epoch, so there is no model to keep; {output} was not written")
        raise click.exceptions.Exit(INTERRUPTED)
    best, model = saved
    opening = "Stopped. Kept the best model so far" if stopped else "Saved the model"
    print(printable(f"{opening}, of epoch {best.number}, as {output}: {_errors(best)}"))
    if model.threshold:
        print(f"The threshold for `embed` is {model.threshold.similarity:.4f}. {model.threshold.errors}")
    elif form.form == "face":
        print("It has no threshold for `embed`: too few people have four photos or more")
    if plot:
        save_curves(training, plot)
        print(printable(f"Drew {plot}"))
    if stopped:
        raise click.exceptions.Exit(INTERRUPTED)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _shares(training: Training) -> str:
    held = f"{len(training.held_out):,} to validate" if len(training.held_out) else "too few a class to validate"
    return f"{len(training.model.classes):,} classes, {len(training.shown):,} pictures to train on and {held}"


def _errors(epoch: Epoch) -> str:
    validation = f", validation error {epoch.validation.error:.2%}" if epoch.validation else ""
    return f"training error {epoch.training.error:.2%}{validation}"


def _run(training: Training) -> bool:
    """Whether the user stopped it."""
    from convlens.geometry import ceil_div
    from convlens.workflows.training import run_epochs

    start, every = time.monotonic(), ceil_div(training.epochs, MOST_LINES)
    try:
        with showing("training") as progress:
            for epoch in run_epochs(training, progress):
                if epoch.number == 1 or epoch.number % every == 0:
                    seconds = time.monotonic() - start
                    _say(f"epoch {epoch.number}/{training.epochs}, {seconds:.0f} s: {_errors(epoch)}")
    except KeyboardInterrupt:
        return True
    return False
