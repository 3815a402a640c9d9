"""What the controls beside the views offer and show."""

from __future__ import annotations

from typing import Any

import numpy as np

from convlens.geometry import BORDERS, PADDINGS
from convlens.kernels import CATALOGUE
from convlens.kernels.catalogue import read_request
from convlens.web import display
from convlens.web.limits import MAX_KERNEL_SIDE, MAX_MODEL_BYTES, MAX_PICTURE_BYTES
from convlens.web.orders import ORDERS
from convlens.web.request import ViewRequest
from convlens.web.typed import MOST_EDITED_TOGETHER, exact_texts, typed_texts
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
    names = {"paddings": PADDINGS, "borders": BORDERS}
    return {"catalogue": catalogue, "links": single_kernels(), "limits": limits, "pad": PAD, **names}


def photo(request: ViewRequest) -> dict[str, Any]:
    planes = request.photo.planes(1)
    return {
        "name": request.photo.name,
        "pages": request.photo.pages,
        **request.photo.shaded(planes[0], display.SMALL, display.brightness_scale(planes)),
    }


def kernel(request: ViewRequest) -> dict[str, Any]:
    """The chosen kernel for the editor. `cells` holds the text of each weight, for each kernel that an edit keeps.

    An edit keeps a bank that the user typed. Of any other it keeps the chosen kernel alone.
    """
    named, chosen, text = request.kernel, request.chosen, request.fields.text("kernel")
    cells = None
    if named.channels == 1:
        is_typed = request.model is None and request.catalogue_text is None
        if is_typed and named.weights.size <= MOST_EDITED_TOGETHER:
            cells = np.reshape(typed_texts(text, named.bank), (len(named.bank), -1)).tolist()
        else:
            cells = [exact_texts(named.bank[chosen])]
    return {
        **({} if request.model else _catalogue_entry(text)),
        "labels": named.labels,
        "chosen": chosen,
        "weights": request.weights(chosen),
        "cells": cells,
    }


def _catalogue_entry(text: str) -> dict[str, Any]:
    request = read_request(text)
    return {"entry": request.entry.name, "values": request.values} if request else {}


def model(request: ViewRequest) -> dict[str, Any]:
    held, order = request.store.model(request.fields.text("model")), request.fields.text("order")
    tensors = [info._asdict() for info in held.tensors(order)]
    orders = {each: label for each, label in ORDERS.items() if each in (*held.orders, order)}
    return {"key": held.upload.key, "name": held.upload.name, "kind": held.kind, "tensors": tensors, "orders": orders}


def first_model(request: ViewRequest) -> dict[str, Any]:
    """The settings for the command line's model, if it named one."""
    return request.store.first_model.first_settings() if request.store.first_model else {}
