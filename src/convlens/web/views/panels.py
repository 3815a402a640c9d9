"""What the controls beside the views offer and show."""

from __future__ import annotations

from typing import Any

from convlens.geometry import BORDERS, PADDINGS
from convlens.kernels import CATALOGUE
from convlens.kernels.catalogue import read_request
from convlens.web import display
from convlens.web.limits import MAX_KERNEL_SIDE, MAX_MODEL_BYTES, MAX_PICTURE_BYTES
from convlens.web.models import ORDERS
from convlens.web.request import ViewRequest
from convlens.web.typed import exact_texts
from convlens.web.views.chain import single_kernels
from convlens.web.views.maps import SHEET
from convlens.web.views.network import PAD

# By a parameter's name: its slider's least, most and step. The box beside it takes any number.
SLIDERS = {
    "size": (1, 31, 1),
    "sigma": (0.3, 8, 0.1),
    "order": (0, 4, 1),
    "length": (1, 61, 1),
    "angle": (0, 180, 1),
    "radius": (0.5, 15, 0.5),
    "amount": (0, 5, 0.1),
    "neighbours": (4, 8, 4),
    "ratio": (1.1, 3, 0.1),
    "frequency": (0.04, 0.5, 0.01),
    "orientations": (1, 16, 1),
    "scales": (1, 3, 1),
    "phase": (-180, 180, 15),
    "bandwidth": (0.5, 3, 0.1),
}
_MOST_EDITED_TOGETHER = 2000  # weights; editing a larger bank takes the chosen kernel out of it


def choices(request: ViewRequest) -> dict[str, Any]:
    catalogue = [
        {
            "name": name,
            "summary": entry.summary,
            "parameters": [
                {"name": parameter, "default": default, "slider": SLIDERS[parameter]}
                for parameter, default in entry.defaults.items()
                if parameter != "complex"  # the page shows real kernels only
            ],
        }
        for name, entry in CATALOGUE.items()
    ]
    limits = {"picture": MAX_PICTURE_BYTES, "model": MAX_MODEL_BYTES, "side": MAX_KERNEL_SIDE, "sheet": SHEET}
    names = {"paddings": PADDINGS, "borders": BORDERS, "orders": ORDERS}
    return {"catalogue": catalogue, "links": single_kernels(), "limits": limits, "pad": PAD, **names}


def photo(request: ViewRequest) -> dict[str, Any]:
    planes = request.photo.planes(1)
    return {
        "name": request.photo.name,
        "pages": request.photo.pages,
        **display.shaded(planes[0], display.SMALL, display.brightness_scale(planes)),
    }


def kernel(request: ViewRequest) -> dict[str, Any]:
    """The chosen kernel for the editor. `cells` holds the exact text of each weight, for each kernel that is kept."""
    named, chosen = request.kernel, request.chosen
    kept = range(len(named.bank)) if named.weights.size <= _MOST_EDITED_TOGETHER else [chosen]
    return {
        **({} if request.model else _catalogue_entry(request.fields.text("kernel"))),
        "labels": named.labels,
        "chosen": chosen,
        "weights": request.weights(chosen),
        "cells": [exact_texts(named.bank[index]) for index in kept] if named.channels == 1 else None,
    }


def _catalogue_entry(text: str) -> dict[str, Any]:
    request = read_request(text)
    return {"entry": request.entry.name, "values": request.values} if request else {}


def model(request: ViewRequest) -> dict[str, Any]:
    if not (key := request.fields.text("model")):
        return {"name": "", "tensors": [], "trained": False}
    held = request.store.model(key)
    tensors = held.tensors(request.fields.text("order"))
    return {"name": held.upload.name, "tensors": [info._asdict() for info in tensors], "trained": held.is_trained}
