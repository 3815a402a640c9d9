"""Any layer of an ONNX model: the list of layers, a sheet of one layer's maps, and the picked map."""

from __future__ import annotations

from typing import Any

import numpy as np

from convlens.figures.shading import UNSIGNED, Scale
from convlens.networks import SizedLayer
from convlens.networks.sizes import UNKNOWN
from convlens.web import display
from convlens.web.onnx_layers import OnnxLayer
from convlens.web.request import ViewRequest
from convlens.web.views.maps import SHEET
from convlens.web.views.network import operation

_MOST_VALUES = 25_000  # of a layer that is a list of numbers; ImageNet-21k has 21,843 classes
_MOST_RANKED = 5


def layers(request: ViewRequest) -> dict[str, Any]:
    chosen = OnnxLayer(request)
    listed = list(map(_described, chosen.layers))
    return {"layers": listed, "usual": chosen.name, "size": chosen.size, "fixed": chosen.graph.has_fixed_size}


def _described(sized: SizedLayer) -> dict[str, Any]:
    shape = None if sized.output == UNKNOWN else sized.output
    return {"name": sized.layer.name, "does": operation(sized.layer), "shape": shape, "field": sized.receptive_field}


def layer(request: ViewRequest) -> dict[str, Any]:
    """The input as the model gets it, and thumbnails of the `SHEET` maps around the picked one."""
    chosen = OnnxLayer(request)
    found = chosen.maps()
    height, width, count = found.maps.shape
    seen = np.moveaxis(found.seen if found.seen.shape[2] == 3 else found.seen[..., :1], 2, 0)
    brightness = Scale(UNSIGNED, 0, 1, "neither")
    answer = {
        **_described(chosen.layers[chosen.place]),
        "shape": found.maps.shape,
        "count": count,
        "input": display.as_channels([display.shaded(plane, display.MEDIUM, brightness) for plane in seen]),
    }
    if (height, width) == (1, 1):
        values = found.maps[0, 0]
        scale, ranked = display.layer_scale(values, 1), np.argsort(-values, kind="stable")[:_MOST_RANKED]
        strip = {"levels": display.levels(values[:_MOST_VALUES], scale), "scale": display.described(scale)}
        return answer | {"maps": [], "values": strip, "ranked": ranked.tolist(), "largest": values[ranked]}
    first = request.fields.place("unit", count) // SHEET * SHEET
    maps = [
        {
            "index": index,
            "label": f"map {index}",
            "short": str(index),
            "weights": None if found.kernels is None else np.moveaxis(found.kernels[index], 2, 0),
            **display.shaded(found.maps[..., index], display.THUMBNAIL),
        }
        for index in range(first, min(first + SHEET, count))
    ]
    return answer | {"maps": maps}


def unit(request: ViewRequest) -> dict[str, Any]:
    """The picked map at a larger size. If a convolution made it, its kernel for each map that it reads."""
    chosen = OnnxLayer(request)
    found = chosen.maps()
    index, kernels = request.fields.place("unit", found.maps.shape[2]), None
    with chosen.model.upload.field_errors("model"):
        bank = chosen.graph.weights(chosen.name)
    if bank is not None and len(bank) == found.maps.shape[2]:
        reads = bank.shape[3]
        first = index // (len(bank) // chosen.layers[chosen.place].layer.groups) * reads
        kernels = {"weights": np.moveaxis(bank[index, ..., :SHEET], 2, 0), "first": first, "count": reads}
    plane = found.maps[..., index]
    return {"index": index, "value": plane[0, :1], "kernels": kernels, **display.shaded(plane, display.MEDIUM)}
