"""`convlens predict` and `convlens embed`: what a trained model makes of pictures."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from convlens.cli.errors import about, printable
from convlens.cli.paths import refuse_overwriting

if TYPE_CHECKING:
    from convlens.learn import Model
    from convlens.plan.problem import Array

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `convlens train` wrote.")]
Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Pictures, or IDX files of them.")]


def predict(
    model_file: ModelFile,
    inputs: Inputs,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with each picture's label and scores.")] = False,
    labels: Annotated[
        Path | None, typer.Option(metavar="IDX", help="The true labels: print the error, in place of each answer.")
    ] = None,
) -> None:
    """Say which class each picture shows."""
    import numpy as np

    from convlens.learn import load_model
    from convlens.learn.data import idx

    model = load_model(model_file)
    places, samples = _samples(model, inputs)
    truth = idx.read_labels(labels, len(places)) if labels else None
    if truth is not None and set(map(str, truth)).isdisjoint(model.classes):
        raise ValueError(f"{labels}: its labels are numbers, and none names a class, such as {model.classes[0]!r}")
    scores, blanks = np.exp(model.log_scores(samples)), model.preparation.blanks(samples)
    answers = [None if blank else model.classes[best] for best, blank in zip(scores.argmax(1), blanks, strict=True)]
    if as_json:
        rows = (dict(zip(model.classes, (float(f"{n:.6g}") for n in row), strict=True)) for row in scores.tolist())
        found = zip(places, answers, rows, strict=True)
        listed = (json.dumps(place | {"label": label, "scores": row}) for place, label, row in found)
        print("[\n" + ",\n".join(listed) + "\n]")
    elif truth is None:
        for place, label, score in zip(places, answers, scores.max(axis=1), strict=True):
            print(printable(f"{_named(place)}: " + ("no mark found" if label is None else f"{label} ({score:.1%})")))
    if truth is not None:
        wrong = sum(label != str(true) for label, true in zip(answers, truth, strict=True))
        summary = f"{wrong:,} of {len(truth):,} wrong: an error of {wrong / len(truth):.2%}"
        print(summary, file=sys.stderr if as_json else sys.stdout)


def embed(
    model_file: ModelFile,
    inputs: Inputs,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="VECTORS", help="A .npy file, with a row a picture.")
    ] = None,
) -> None:
    """Give each picture a vector of length 1. For two pictures and no output, print their similarity."""
    import numpy as np

    from convlens.learn import load_model
    from convlens.outputs import check_writable, replacing

    if output:
        if output.suffix.lower() != ".npy":
            raise ValueError(f"{output}: the name must end in .npy")
        refuse_overwriting([model_file, *inputs], [output])
        check_writable(output)
    model = load_model(model_file)
    places, samples = _samples(model, inputs)
    if not output and len(places) != 2:
        raise ValueError("give -o vectors.npy for the vectors, or exactly two pictures for their similarity")
    if (blanks := model.preparation.blanks(samples)).any():
        raise ValueError(f"{_named(places[blanks.argmax()])}: no mark found, so it has no vector")
    vectors = model.vectors(samples)
    if output:
        with replacing(output) as temporary, temporary.open("wb") as file:
            np.save(file, vectors)
        print(printable(f"{output}: {vectors.shape[0]:,} x {vectors.shape[1]:,}, a vector a picture"))
    else:
        print(f"{vectors[0] @ vectors[1]:.4f}")


def _named(place: dict[str, Any]) -> str:
    return f"{place['file']}[{place['index']}]" if "index" in place else str(place["file"])


def _samples(model: Model, inputs: list[Path]) -> tuple[list[dict[str, Any]], Array]:
    """Where each picture came from, and all of them in the model's form."""
    import numpy as np

    from convlens.cli.progress import showing
    from convlens.learn.data import idx
    from convlens.learn.data.pictures import read_plane

    places, samples = list[dict[str, Any]](), []
    with showing("reading", len(inputs)) as advance:
        for path in inputs:
            if idx.may_be_idx(path):
                pictures = idx.read_images(path)
                places += [{"file": str(path), "index": index} for index in range(len(pictures))]
            else:
                pictures = read_plane(path)[None]
                places.append({"file": str(path)})
            with about(path):
                samples.append(model.preparation.samples(pictures))
            advance(1)
    return places, np.concatenate(samples)
