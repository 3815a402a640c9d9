"""`convlens net`: the sizes and costs of a stack of layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from convlens.networks import SizedLayer
    from convlens.workflows.network_sizes import NetworkSizes


@click.command()
@click.argument(
    "text",
    metavar="NET",
    help="lenet5, modern, alexnet, vgg16, deepface, deepface-small, modern-face, layers, a file of them, or a model.",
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
             globalavgpool, subsample SIZE, batchnorm, dense OUTPUTS, distance OUTPUTS,
             cosine OUTPUTS
    Steps:   relu, tanh, sigmoid, softmax, dropout
    Options: stride=N pad=valid|same|full|N dilation=N groups=N bias=no
    """
    import json

    from convlens.workflows.networks import measure_network

    sizes = measure_network(text, input_size)
    print(json.dumps(_report(sizes)) if as_json else sizes)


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
