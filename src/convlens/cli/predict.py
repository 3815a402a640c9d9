"""`convlens predict`: the classes that a trained model gives pictures."""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from convlens.cli import options
from convlens.cli.errors import in_shell
from convlens.cli.progress import showing
from convlens.errors import printable

if TYPE_CHECKING:
    from convlens.workflows.predicting import Predictions


@click.command()
@click.argument("model_file", type=Path, metavar="MODEL", help="A file that `convlens train` wrote, or lenet5.")
@options.inputs
@click.option("--json", "as_json", is_flag=True, help="Print a list with each picture's label and scores.")
@click.option("--labels", type=Path, metavar="IDX", help="The true labels: print the error, in place of each answer.")
@options.cropped
@options.recursive
def predict(
    model_file: Path, inputs: tuple[str, ...], as_json: bool, labels: Path | None, cropped: bool, recursive: bool
) -> None:
    """Say which class each picture shows. For a folder with a folder for each class, print the error."""
    from convlens.workflows.predicting import predict_files

    with showing("reading") as progress:
        found = predict_files(model_file, inputs, labels, progress, cropped=cropped, recursive=recursive)
    for note in found.notes:
        print(in_shell(*note.parts), file=sys.stderr)
    if as_json:
        print(_as_json(found))
    elif found.truth is None:
        for number, (origin, label) in enumerate(zip(found.origins, found.answers, strict=True)):
            answer = found.problems[number].parts if label is None else [f"{label} ({found.scores[number].max():.1%})"]
            print(in_shell(f"{origin}: ", *answer))
    if found.truth is not None:
        mistakes, count = found.mistakes(), len(found.answers)
        lines = [f"{name}: {wrong:,} of {total:,} wrong" for name, (wrong, total) in mistakes.items() if labels is None]
        wrong = sum(wrong for wrong, _ in mistakes.values())
        lines.append(f"{wrong:,} of {count:,} wrong: an error of {wrong / count:.2%}")
        print(*map(printable, lines), sep="\n", file=sys.stderr if as_json else sys.stdout)


def _as_json(found: Predictions) -> str:
    """A list, with a line for each picture."""
    import json

    lines = []
    for origin, label, row in zip(found.origins, found.answers, found.scores.tolist(), strict=True):
        entry: dict[str, object] = {"file": str(origin.file)}
        if origin.position is not None:
            entry["index"] = origin.position
        scores = {name: float(f"{score:.6g}") for name, score in zip(found.classes, row, strict=True)}
        lines.append(json.dumps(entry | {"label": label, "scores": None if math.isnan(row[0]) else scores}))
    return "[\n" + ",\n".join(lines) + "\n]"
