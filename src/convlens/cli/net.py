"""`convlens net`: the sizes and costs of a stack of layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from convlens.errors import printable

if TYPE_CHECKING:
    from convlens.networks import SizedLayer
    from convlens.workflows.network_sizes import NetworkSizes

_HEADINGS = ("layer", "operation", "output", "padding", "field", "parameters", "multiply-adds")


@click.command()
@click.argument(
    "text",
    metavar="NET",
    help="lenet5, alexnet, vgg16, deepface, deepface-small, typed layers, a file of them, or a model.",
)
@click.option("--input", "input_size", metavar="SIZE", help="N, HxW or HxWxC. [default: the network's, or 32x32x1]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
def net(text: str, input_size: str | None, as_json: bool) -> None:
    """Show each layer's output size, receptive field, parameters and cost.

    \b
    Type your own stack with commas between the layers:
      convlens net "conv 16 3x3 pad=same, relu, maxpool 2, dense 10" --input 28x28x1

    \b
    Layers:  conv FILTERS HxW, local FILTERS HxW, maxpool SIZE, avgpool SIZE,
             subsample SIZE, dense OUTPUTS, distance OUTPUTS
    Options: stride=N pad=valid|same|full|N dilation=N groups=N bias=no
    """
    import json

    from convlens.workflows.networks import measure_network

    sizes = measure_network(text, input_size)
    print(json.dumps(_report(sizes)) if as_json else table(sizes))


def _report(sizes: NetworkSizes) -> dict[str, object]:
    return {
        "name": sizes.name,
        "input": sizes.input,
        "layers": [_layer_report(sized) for sized in sizes.layers],
        **_totals(sizes.layers),
    }


def _layer_report(sized: SizedLayer) -> dict[str, object]:
    axes = sized.axes
    return {
        "name": sized.layer.name,
        "kind": sized.layer.kind,
        "window": sized.layer.window,
        "stride": axes and sized.layer.stride,
        "dilation": axes and sized.layer.dilation,
        "groups": sized.layer.groups,
        "padding": axes and [(axis.before, axis.after) for axis in axes],
        "output": sized.output if all(sized.output) else None,
        "receptive_field": sized.receptive_field,
        **_totals([sized]),
    }


def _totals(layers: list[SizedLayer]) -> dict[str, int]:
    counts = ("weights", "biases", "parameters", "multiply_adds")
    return {count: sum(getattr(sized, count) for sized in layers) for count in counts}


def table(sizes: NetworkSizes) -> str:
    layers = sizes.layers
    total = _totals(layers)
    rows = [
        _HEADINGS,
        ("input", "", str(sizes.input), "", "", "", ""),
        *map(_row, layers),
        ("total", "", "", "", "", f"{total['parameters']:,}", f"{total['multiply_adds']:,}"),
    ]
    # Plain lines, since a table fitted to a narrow terminal would cut digits off.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map("{:{}{}}".format, row, "<<>>>>>", widths)).rstrip() for row in rows]
    lines.append(f"\nWeights: {total['weights']:,}. Biases: {total['biases']:,}.")
    lines.append("Outputs are height x width x channels; the receptive field is in input pixels.")
    if not all(all(sized.output) for sized in layers):
        lines.append("Layers whose output is ? could not be run, and the total leaves out their multiply-adds.")
    return "\n".join(lines)


def _row(sized: SizedLayer) -> tuple[str, ...]:
    return (
        printable(sized.layer.name),
        printable(_operation(sized)),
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
