"""`convlens export`: a trained model as an ONNX file."""

from __future__ import annotations

from pathlib import Path

import click

from convlens.cli import options
from convlens.errors import printable


@click.command()
@click.argument("model_file", type=Path, metavar="MODEL", help="A file that `convlens train` wrote, or lenet5.")
@options.output(required=True, metavar="ONNX", help="An .onnx file.")
def export(model_file: Path, output: Path) -> None:
    """Write a trained model as ONNX, with its scaling and its classes."""
    from convlens.workflows.exporting import export_file

    summary = export_file(model_file, output)
    print(printable(f"Wrote {output}"), summary, sep="\n")
