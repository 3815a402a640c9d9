"""`convlens embed`: a vector for each picture, or the similarity of two."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from convlens.cli import options
from convlens.cli.errors import in_shell, report
from convlens.cli.progress import showing
from convlens.errors import printable

if TYPE_CHECKING:
    from convlens.workflows.embedding import Embeddings

FOR_STUDY = "This is for study, not for deciding who someone is."


@click.command()
@click.argument(
    "model_file", type=Path, metavar="MODEL", help="A file that `convlens train` wrote, lenet5 or an .onnx."
)
@options.inputs
@options.output(metavar="VECTORS", type=str, help="A .npy file with a row a picture, or - for standard output.")
@options.cropped
@click.option("--face", is_flag=True, help="Crop to the face, for a face network that convlens did not train as one.")
@click.option("--layer", metavar="NAME", help="An ONNX model's layer.  [default: its output]")
@options.mean
@options.std
@click.option("--input", "input_size", metavar="SIZE", help="N or HxW, for an ONNX model of any size.")
@options.recursive
def embed(
    model_file: Path,
    inputs: tuple[str, ...],
    output: str | None,
    layer: str | None,
    mean: str | None,
    std: str | None,
    input_size: str | None,
    **switches: bool,
) -> None:
    """Give each picture a vector of length 1. For two pictures and no output, print their similarity.

    \b
      convlens embed faces.safetensors a.jpg b.jpg
      convlens embed arcface.onnx a.jpg b.jpg --face --mean 0.5 --std 0.5
      convlens embed resnet.onnx photos --cropped --layer NAME -o vectors.npy

    A model of faces finds the one face in each photo. This is for study, not for deciding who someone is.
    """
    from convlens.workflows.embedding import LayerRequest, NoLayerError, embed_files

    request = LayerRequest(layer, mean, std, input_size)
    try:
        with showing("reading") as progress:
            found = embed_files(model_file, inputs, output, progress, request, **switches)
    except NoLayerError as error:
        print(error.sizes, file=sys.stderr if output == "-" else sys.stdout, flush=True)
        raise
    for note in found.notes:
        print(in_shell(*note.parts), file=sys.stderr)
    if output is None:
        similarity = float(found.vectors[0] @ found.vectors[1])
        print(f"{similarity:.4f}", flush=True)  # alone on standard output, for scripts
        if found.is_of_faces:
            print(*_verdict(similarity, found), FOR_STUDY, sep="\n", file=sys.stderr)
        return
    # The rows follow the command line, which does not show the order of a folder's or a pattern's files.
    was_searched = not {origin.file for origin in found.origins} <= set(map(Path, inputs))
    lines = [f"{row}: {origin}" for row, origin in enumerate(found.origins) if was_searched]
    lines.append("{}: {:,} x {:,}, a vector a picture".format(output, *found.vectors.shape))
    print(*map(printable, lines), sep="\n", file=sys.stderr if output == "-" else sys.stdout)
    for refusal in found.errors:
        report(refusal)
    if found.errors:
        raise ValueError(f"{len(found.errors):,} of {len(found.origins):,} pictures have NaN in place of a vector")


def _verdict(similarity: float, found: Embeddings) -> list[str]:
    if (threshold := found.threshold) is None:
        return ["There is no threshold to compare that with."]
    side, answer = ("over", "one person") if similarity > threshold.similarity else ("not over", "two people")
    return [f"That is {side} the threshold of {threshold.similarity:.4f}, so it suggests {answer}.", threshold.errors]
