"""A network's sizes as the table that `convlens net`, the prompt and a notebook show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from convlens.ops.tables import Table

if TYPE_CHECKING:
    from convlens.networks.layers import Shape
    from convlens.networks.sizes import SizedLayer

_HEADINGS = ("layer", "operation", "output", "padding", "field", "parameters", "multiply-adds")


def size_table(input: Shape, layers: Sequence[SizedLayer]) -> Table:
    weights, biases = sum(sized.weights for sized in layers), sum(sized.biases for sized in layers)
    rows = [
        ("input", "", str(input), "", "", "", ""),
        *map(_row, layers),
        ("total", "", "", "", "", f"{weights + biases:,}", f"{sum(sized.multiply_adds for sized in layers):,}"),
    ]
    notes = [
        f"Weights: {weights:,}. Biases: {biases:,}.",
        "Outputs are height x width x channels; the receptive field is in input pixels.",
    ]
    if not all(all(sized.output) for sized in layers):
        notes.append("Layers whose output is ? could not be run, and the total leaves out their multiply-adds.")
    return Table(rows, "<<>>>>>", _HEADINGS, notes=notes)


def _row(sized: SizedLayer) -> tuple[str, ...]:
    return (
        sized.layer.name,
        _operation(sized),
        str(sized.output) if all(sized.output) else "?",
        _padding(sized),
        _field(sized),
        f"{sized.parameters:,}",
        f"{sized.multiply_adds:,}",
    )


def _field(sized: SizedLayer) -> str:
    if sized.receptive_field:
        return "{}x{}".format(*sized.receptive_field)
    return "all" if sized.field_is_known else "?"


def _operation(sized: SizedLayer) -> str:
    layer = sized.layer
    words = [layer.kind]
    if layer.window:
        words.append("{}x{}".format(*layer.window))
    for option, (rows, columns) in (("stride", layer.stride), ("dilation", layer.dilation)):
        if (rows, columns) != (1, 1):
            words.append(f"{option}={rows}" if rows == columns else f"{option}={rows}x{columns}")
    if layer.groups > 1:
        words.append(f"groups={layer.groups}")
    if layer.connections:
        words.append(f"({sum(map(len, layer.connections))} links)")
    return " ".join(words)


def _padding(sized: SizedLayer) -> str:
    """The shortest of N, R,C and T,B,L,R."""
    if sized.axes is None:
        return ""
    cells = [count for axis in sized.axes for count in (axis.before, axis.after)]
    while len(cells) > 1 and cells[::2] == cells[1::2]:
        cells = cells[::2]
    return ",".join(map(str, cells))
