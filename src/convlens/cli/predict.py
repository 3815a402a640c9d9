"""`convlens predict` and `convlens embed`: what a trained model makes of pictures."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from convlens.cli import options
from convlens.cli.progress import showing
from convlens.errors import printable

if TYPE_CHECKING:
    from convlens.workflows.predicting import Predictions

_model = click.argument("model_file", type=Path, metavar="MODEL", help="A file that `convlens train` wrote.")
_inputs = click.argument(
    "inputs", nargs=-1, required=True, type=Path, metavar="INPUT...", help="Pictures, or IDX files of them."
)


@click.command()
@_model
@_inputs
@click.option("--json", "as_json", is_flag=True, help="Print a list with each picture's label and scores.")
@click.option("--labels", type=Path, metavar="IDX", help="The true labels: print the error, in place of each answer.")
def predict(model_file: Path, inputs: tuple[Path, ...], as_json: bool, labels: Path | None) -> None:
    """Say which class each picture shows."""
    from convlens.workflows.predicting import predict_files

    with showing("reading") as progress:
        found = predict_files(model_file, inputs, labels, progress)
    if as_json:
        print(_as_json(found))
    elif found.wrong is None:
        for origin, label, score in zip(found.origins, found.answers, found.scores.max(axis=1), strict=True):
            print(printable(f"{origin}: no mark found" if label is None else f"{origin}: {label} ({score:.1%})"))
    if found.wrong is not None:
        count = len(found.answers)
        summary = f"{found.wrong:,} of {count:,} wrong: an error of {found.wrong / count:.2%}"
        print(summary, file=sys.stderr if as_json else sys.stdout)


def _as_json(found: Predictions) -> str:
    """A list, with a line for each picture."""
    import json

    lines = []
    for origin, label, row in zip(found.origins, found.answers, found.scores.tolist(), strict=True):
        entry: dict[str, object] = {"file": str(origin.file)}
        if origin.position is not None:
            entry["index"] = origin.position
        scores = {name: float(f"{score:.6g}") for name, score in zip(found.classes, row, strict=True)}
        lines.append(json.dumps(entry | {"label": label, "scores": scores}))
    return "[\n" + ",\n".join(lines) + "\n]"


@click.command()
@_model
@_inputs
@options.output(metavar="VECTORS", help="A .npy file, with a row a picture.")
def embed(model_file: Path, inputs: tuple[Path, ...], output: Path | None) -> None:
    """Give each picture a vector of length 1. For two pictures and no output, print their similarity."""
    from convlens.workflows.predicting import embed_files, similarity

    with showing("reading") as progress:
        if output:
            count, length = embed_files(model_file, inputs, output, progress).shape
            summary = f"{output}: {count:,} x {length:,}, a vector a picture"
        else:
            summary = f"{similarity(model_file, inputs, progress):.4f}"
    print(printable(summary))
