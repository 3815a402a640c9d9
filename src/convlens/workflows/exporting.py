"""From a trained model's file to an ONNX file."""

from __future__ import annotations

from pathlib import Path

from convlens.learn import load_model
from convlens.workflows.paths import refuse_overwriting


def export_file(model_file: Path, target: Path) -> str:
    """Write the file, and return what it takes and gives, in words."""
    refuse_overwriting([model_file], [target])
    model = load_model(model_file)
    model.export(target)
    from convlens.learn.export import EMBEDDING, INPUT, OUTPUT, input_needed

    lines = [f"{INPUT}: {input_needed(model.preparation)}"]
    lines.append(f"{OUTPUT}: (N, {len(model.classes)}), a probability for each class")
    if model.preparation.form == "face":
        lines.append(f"{EMBEDDING}: (N, {model.tensors['embedding.centre'].size}), a vector of length 1")
    return "\n".join(lines)
