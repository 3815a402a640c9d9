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

_model = click.argument("model_file", type=Path, metavar="MODEL", help="A file that `convlens train` wrote, or lenet5.")
_inputs = click.argument(
    "inputs",
    nargs=-1,
    required=True,
    metavar="INPUT...",
    help="Pictures, IDX files, folders or patterns; - is standard input.",
)


@click.command()
@_model
@_inputs
@click.option("--json", "as_json", is_flag=True, help="Print a list with each picture's label and scores.")
@click.option("--labels", type=Path, metavar="IDX", help="The true labels: print the error, in place of each answer.")
@options.recursive
def predict(model_file: Path, inputs: tuple[str, ...], as_json: bool, labels: Path | None, recursive: bool) -> None:
    """Say which class each picture shows. For a folder with a folder for each class, print the error."""
    from convlens.workflows.predicting import predict_files

    with showing("reading") as progress:
        found = predict_files(model_file, inputs, labels, progress, recursive=recursive)
    if as_json:
        print(_as_json(found))
    elif found.truth is None:
        for origin, label, score in zip(found.origins, found.answers, found.scores.max(axis=1), strict=True):
            print(printable(f"{origin}: no mark found" if label is None else f"{origin}: {label} ({score:.1%})"))
    if found.truth is not None:
        mistakes, count = found.mistakes(), len(found.answers)
        lines = [f"{name}: {wrong:,} of {all:,} wrong" for name, (wrong, all) in mistakes.items() if labels is None]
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
        lines.append(json.dumps(entry | {"label": label, "scores": scores}))
    return "[\n" + ",\n".join(lines) + "\n]"


@click.command()
@_model
@_inputs
@options.output(metavar="VECTORS", type=str, help="A .npy file with a row a picture, or - for standard output.")
@options.recursive
def embed(model_file: Path, inputs: tuple[str, ...], output: str | None, recursive: bool) -> None:
    """Give each picture a vector of length 1. For two pictures and no output, print their similarity."""
    from convlens.workflows.predicting import embed_files, similarity

    with showing("reading") as progress:
        if output is None:
            lines = [f"{similarity(model_file, inputs, progress, recursive=recursive):.4f}"]
        else:
            origins, vectors = embed_files(model_file, inputs, output, progress, recursive=recursive)
            # The rows follow the command line, which does not show the order of a folder's or a pattern's files.
            was_searched = not {origin.file for origin in origins} <= set(map(Path, inputs))
            lines = [f"{row}: {origin}" for row, origin in enumerate(origins) if was_searched]
            lines.append("{}: {:,} x {:,}, a vector a picture".format(output, *vectors.shape))
    print(*map(printable, lines), sep="\n", file=sys.stderr if output == "-" else sys.stdout)
