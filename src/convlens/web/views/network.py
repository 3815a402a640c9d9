"""A trained network, and a drawing or the photo on its way through it."""

from __future__ import annotations

import base64
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.figures.shading import UNSIGNED, Scale
from convlens.images.picture import Pixels
from convlens.networks.layers import Layer
from convlens.networks.sizes import SizedLayer
from convlens.web import display
from convlens.web.fields import FieldError, field_errors
from convlens.web.request import ViewRequest
from convlens.web.views.maps import SHEET

if TYPE_CHECKING:
    from convlens.learn import Model

PAD = 256  # pixels a side of a drawing
_TILE = 96  # the longest side of a map
_MOST_VALUES = 4096  # of a layer that is a list of numbers
_MOST_CLASSES = 10
_LONGEST_NAME = 200


def _model(request: ViewRequest) -> Model:
    return request.store.model(request.fields.text("model")).network


def _reads_drawings(model: Model) -> bool:
    """A mark is cut out of its paper, so its ink, size and place are free. Whole pictures must look like the data."""
    return model.preparation.form == "mark"


def network(request: ViewRequest) -> dict[str, Any]:
    """What kind of model it is, which decides how the page shows it."""
    key = request.fields.text("model")
    if request.store.model(key).kind == "onnx":
        return {"model": key, "kind": "onnx"}
    model = _model(request)
    return {
        "model": key,
        "kind": "trained",
        "readsDrawings": _reads_drawings(model),
        "name": model.name[:_LONGEST_NAME],
        "classes": len(model.classes),
        "parameters": sum(sized.parameters for sized in model.layers),
    }


def forward(request: ViewRequest) -> dict[str, Any]:
    model = _model(request)
    from convlens.learn.data.pictures import planes_of

    source = request.fields.text("source", "drawing") if _reads_drawings(model) else "photo"
    with field_errors("picture"), np.errstate(over="ignore", invalid="ignore"):
        channels = model.preparation.channels
        maps = model.maps(planes_of(request.photo.picture, channels) if source == "photo" else _drawing(request))
    if not all(np.isfinite(each).all() for each in maps.values()):
        raise FieldError("model", "this input drives the model's numbers past float32's range")
    seen = maps["input"].mean(axis=2)
    low, high = float(seen.min()), float(seen.max())
    return {
        "model": request.fields.text("model"),
        "source": source,
        "form": model.preparation.form,
        "blank": bool(np.ptp(maps["input"]) == 0),
        "input": display.shaded(seen, display.SMALL, Scale(UNSIGNED, low, high if high > low else low + 1, "neither")),
        "layers": [_layer(model, sized, maps[sized.layer.name]) for sized in model.layers[:-1]],
        "unit": _unit(request, model, maps),
        **_verdict(model, maps),
    }


def _drawing(request: ViewRequest) -> Pixels:
    """The pad's grey levels, which come row by row in base 64. Without them it is blank."""
    with field_errors("drawing"):
        levels = base64.b64decode(request.fields.text("drawing"), validate=True) or b"\xff" * PAD**2
        if len(levels) != PAD**2:
            raise ValueError(f"a drawing has {PAD} x {PAD} pixels")
    return np.frombuffer(levels, np.uint8).reshape(PAD, PAD)


def _tiles(output: Pixels, places: Any, scale: Scale) -> Pixels:
    planes = np.moveaxis(output[..., places], 2, 0)
    if max(planes.shape[1:]) > _TILE:
        planes = np.stack([display.reduced(plane, _TILE, scale).values for plane in planes])
    return display.levels(planes, scale)


def operation(layer: Layer) -> str:
    window = " {}\N{MULTIPLICATION SIGN}{}".format(*layer.window) if layer.window else ""
    return ", ".join([layer.kind + window, *dict.fromkeys(step for step in layer.then if step != "dropout")])


def _layer(model: Model, sized: SizedLayer, output: Pixels) -> dict[str, Any]:
    layer, scale, kernels = sized.layer, display.layer_scale(output), model.kernels(sized.layer.name)
    count = _MOST_VALUES if output.shape[:2] == (1, 1) else SHEET
    has_one_each = kernels is not None and kernels.shape[3] == 1 and count == SHEET
    return {
        "name": layer.name,
        "does": operation(layer),
        "shape": output.shape,
        "range": (float(output.min()), float(output.max())),
        "scale": display.described(scale),
        "levels": _tiles(output, slice(count), scale),
        "kernels": kernels[:count, ..., 0] if kernels is not None and has_one_each else None,
        "opens": kernels is not None and not has_one_each,
    }


def _unit(request: ViewRequest, model: Model, maps: dict[str, Pixels]) -> dict[str, Any] | None:
    """The picked map of a convolution, with each map that it reads and the kernel that it has for it."""
    name, names = request.fields.text("layer"), list(maps)
    if name not in names[1:-1] or (bank := model.kernels(name)) is None:
        return None
    place = names.index(name) - 1
    layer, before, index = model.layers[place].layer, maps[names[place]], request.fields.place("unit", len(bank))
    first = index // (len(bank) // layer.groups) * bank.shape[3]
    reads = list(layer.connections[index] if layer.connections else range(first, first + bank.shape[3]))
    shown, scale = reads[:SHEET], display.layer_scale(before)
    return {
        "layer": name,
        "index": index,
        "from": names[place],
        "count": len(reads),
        "reads": shown,
        "levels": _tiles(before, shown, scale),
        "scale": display.described(scale),
        "kernels": np.moveaxis(bank[index], 2, 0)[np.subtract(shown, first)],
    }


def _verdict(model: Model, maps: dict[str, Pixels]) -> dict[str, Any]:
    """The classes' scores. Up to 10 classes are shown in a fixed order; of more, the 10 likeliest are."""
    from convlens.learn.model import log_softmax, logits_of
    from convlens.learn.targets import BITMAP

    last, (*_, (hidden, features), (name, output)) = model.layers[-1], maps.items()
    scores = np.exp(log_softmax(logits_of(last, output[np.newaxis].astype(np.float64))))[0]
    ranked = np.argsort(-scores, kind="stable")[:_MOST_CLASSES].tolist()
    shown = sorted(ranked) if len(scores) <= _MOST_CLASSES else ranked
    is_distance = last.layer.kind == "distance"
    pictures = None
    if is_distance and features.size == math.prod(BITMAP):
        targets = model.tensors[f"{name}.targets"][:, shown].T.reshape(-1, *BITMAP)
        pictures = {"layer": hidden, "values": features.reshape(BITMAP), "targets": targets}
    return {
        "classes": [model.classes[place][:_LONGEST_NAME] for place in shown],
        "total": len(scores),
        "scores": scores[shown],
        "distances": output[0, 0, shown] if is_distance else None,
        "winner": shown.index(ranked[0]),
        "pictures": pictures,
    }
