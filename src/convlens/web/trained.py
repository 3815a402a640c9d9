"""Networks that `convlens train` wrote, loaded only if one pass through them is small."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from convlens.networks.sizes import SizedLayer
from convlens.networks.weight_files import format_of, open_safetensors, safetensors_header_length
from convlens.web import limits

if TYPE_CHECKING:
    from convlens.learn import Model

_ELSEWHERE = "`convlens maps` takes more"


def description_in(path: Path) -> str | None:
    """The text that describes a trained network, if the file has one."""
    if format_of(path) != "safetensors":
        return None
    if limits.MAX_HEADER_BYTES < (safetensors_header_length(path) or 0) < path.stat().st_size:
        raise ValueError(f"{path}: its header is over the limit of {limits.MAX_HEADER_BYTES // 10**6} MB")
    with suppress(ValueError), open_safetensors(path) as tensors:  # listing its tensors says what is wrong
        return tensors.description
    return None


def bounded_network(path: Path, description: str) -> Model:
    """Load the model if it is within the limits, and run it once, which compiles its loops."""
    from convlens.learn import load_model

    notation = ""
    with suppress(ValueError, KeyError, TypeError, RecursionError):  # loading says what is wrong
        notation = str(json.loads(description)["network"])
    if len(notation) > limits.MAX_NOTATION_LETTERS:
        raise ValueError(f"{path}: its layers take over {limits.MAX_NOTATION_LETTERS:,} letters; {_ELSEWHERE}")
    model = load_model(path)
    try:
        _check_small(model.layers)
        with np.errstate(all="ignore"):
            model.maps(np.ones((1, 1, model.preparation.channels), np.float32))
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{path}: {error}") from None
    return model


def _check_small(layers: list[SizedLayer]) -> None:
    axes = [axis for sized in layers for axis in sized.axes or ()]
    reaches = [reach for axis in axes for reach in (axis.size, axis.span, axis.stride, axis.before, axis.after)]
    pooled = sum(math.prod(each.layer.window or ()) for each in layers if each.layer.kind not in ("conv", "local"))
    asked = [
        (len(layers), limits.MAX_LAYERS, "layers"),
        (max((axis.taps for axis in axes), default=1), limits.MAX_WINDOW_SIDE, "cells a side in a window"),
        (pooled, limits.MAX_POOLED_CELLS, "cells in its pooling windows"),
        (max(reaches, default=1), limits.MAX_REACH, "pixels in a side, stride or padding"),
        (sum(map(_values, layers)), limits.MAX_PASS_VALUES, "values a picture"),
        (sum(map(_operations, layers)), limits.MAX_PASS_OPERATIONS, "operations a picture"),
    ]
    for count, most, what in asked:
        if count > most:
            raise ValueError(f"asks for {count:,} {what}, and the page takes {most:,}; {_ELSEWHERE}")


def _values(sized: SizedLayer) -> int:
    """How many values a layer holds: its padded input, and its output after each step."""
    sides = [axis.before + axis.size + axis.after for axis in sized.axes] if sized.axes else sized.input[:2]
    return math.prod(sides) * sized.input.channels + math.prod(sized.output) * (1 + len(sized.layer.then))


def _operations(sized: SizedLayer) -> int:
    """Multiply-adds, counting a pooling's comparisons and the zero weights of a connection table."""
    layer = sized.layer
    channels = sized.input.channels if layer.connections else 1
    return max(sized.multiply_adds, math.prod(sized.output) * math.prod(layer.window or ()) * channels)
