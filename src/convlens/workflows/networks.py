"""The sizes and costs of a classic network, a typed stack of layers, or a model's file."""

from __future__ import annotations

import os
from pathlib import Path

from convlens.networks import measure, network
from convlens.networks.weight_files import format_of
from convlens.workflows.network_sizes import InputSize, NetworkSizes, size_text


def measure_network(text: str, input_size: InputSize | None = None) -> NetworkSizes:
    if os.path.isfile(text) and format_of(Path(text)) is not None:
        from convlens.workflows.models import open_model

        return open_model(text).sizes(input_size)
    found = network(text, None if input_size is None else size_text(input_size))
    return NetworkSizes(found.name, found.input, measure(found))
