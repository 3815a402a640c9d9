"""Model files: safetensors, with a description as JSON in the metadata."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from convlens.learn.data.preparation import FORMS, Preparation
from convlens.learn.faces.framing import Framing
from convlens.learn.faces.threshold import Threshold
from convlens.learn.layers import tensor_shapes
from convlens.learn.model import Model
from convlens.networks.notation import HEADS
from convlens.networks.shipped import model_path
from convlens.networks.weight_files import MODEL_KEY, open_safetensors, safetensors_header_length
from convlens.plan.problem import Array

FORMAT_VERSION = 2
FACE_KEY = "face"  # in the description, and in the metadata of an ONNX file
# By rank, from the order in memory to PyTorch's: (outputs, inputs), (F, C, kh, kw) and (H', W', F, C, kh, kw).
_STORED_AXES = {2: (1, 0), 4: (3, 2, 0, 1), 6: (3, 4, 5, 2, 0, 1)}


def _axes(rank: int) -> tuple[int, ...]:
    return _STORED_AXES.get(rank, tuple(range(rank)))


def _digest(description: Mapping[str, Any], stored: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(stored):
        digest.update(stored[name].astype("<f4", copy=False).data)
    return digest.hexdigest()


def face_description(model: Model) -> dict[str, Any]:
    fields = {"framing": model.preparation.framing, "threshold": model.threshold}
    return {name: value and dataclasses.asdict(value) for name, value in fields.items()}


def read_face(description: Any) -> tuple[Framing | None, Threshold | None]:
    """From a `face_description`, or from its JSON."""
    try:
        fields = json.loads(description) if isinstance(description, str) else description
        framing = None if fields["framing"] is None else Framing(**fields["framing"])
        threshold = None if fields["threshold"] is None else Threshold(**fields["threshold"])
        if (framing is None or framing.is_possible) and (threshold is None or threshold.is_possible):
            return framing, threshold
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError("is damaged: its framing and threshold for faces cannot be read")


def model_bytes(model: Model) -> bytes:
    stored = {name: np.ascontiguousarray(each.transpose(_axes(each.ndim))) for name, each in model.tensors.items()}
    description = {
        "format_version": FORMAT_VERSION,
        "name": model.name,
        "network": "\n".join(line.strip() for line in model.notation.strip().splitlines()),
        "classes": list(model.classes),
        "preprocessing": {name: value for name, value in vars(model.preparation).items() if name != "framing"},
    }
    if model.preparation.form == "face":
        description[FACE_KEY] = face_description(model)
    return safetensors.numpy.save(
        stored, {MODEL_KEY: json.dumps(description | {"sha256": _digest(description, stored)})}
    )


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a file that `convlens train` wrote, or the shipped "lenet5".

    A damaged, foreign or newer file raises a `ValueError`.
    """
    file = model_path(path)
    try:
        if safetensors_header_length(file) is None:
            raise ValueError("is no convlens model, which is a safetensors file that `convlens train` wrote")
        with open_safetensors(file) as tensors:
            description = _description(tensors.description)
            if any(info.dtype != "float32" for info in tensors.infos.values()):
                raise ValueError("is damaged: its tensors are not float32")
            stored = {name: tensors.read(name) for name in tensors.infos}
        if description.pop("sha256", None) != _digest(description, stored):
            raise ValueError("is damaged or was edited: its checksum does not match")
        return _model(description, stored)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _description(text: str | None) -> dict[str, Any]:
    if text is None:
        raise ValueError("holds tensors, which can serve as kernels, but is no model that convlens trained")
    try:
        description = json.loads(text)
    except (ValueError, RecursionError):
        description = None
    version = description.get("format_version") if isinstance(description, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("is damaged: its metadata names no format version")
    if version > FORMAT_VERSION:
        raise ValueError(f"has format version {version}, and this convlens reads up to {FORMAT_VERSION}; upgrade it")
    return dict(description)


def _model(description: Mapping[str, Any], stored: Mapping[str, Array]) -> Model:
    tensors = {
        name: np.ascontiguousarray(each.transpose(np.argsort(_axes(each.ndim)))) for name, each in stored.items()
    }
    framing, threshold = read_face(description[FACE_KEY]) if FACE_KEY in description else (None, None)
    try:
        preparation = Preparation(**description["preprocessing"], framing=framing)
        classes = tuple(map(str, description["classes"]))
        model = Model(str(description["name"]), description["network"], classes, preparation, tensors, threshold)
        wanted = {name: shape for sized in model.layers for name, shape in tensor_shapes(sized).items()}
        wanted |= dict.fromkeys(("embedding.centre", "embedding.scale"), (math.prod(model.layers[-1].input),))
        framed = (
            *(side + 2 * preparation.margin for side in (preparation.height, preparation.width)),
            preparation.channels,
        )
        fits = (
            str(preparation.form) in FORMS and framed == model.layers[0].input and model.layers[-1].layer.kind in HEADS
        )
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"is damaged: its description cannot be read ({error})") from None
    if not fits or wanted != {name: each.shape for name, each in tensors.items()}:
        raise ValueError("is damaged: its tensors and its preprocessing do not fit its network")
    _check_values(model)
    return model


def _check_values(model: Model) -> None:
    form, names = model.preparation, {"input", *(sized.layer.name for sized in model.layers)}
    sides = (form.height - 1, form.width - 1, form.margin)
    is_grey_square = form.height == form.width and form.channels == 1
    if (
        not all(type(side) is int and side >= 0 for side in sides)
        or type(form.channels) is not int
        or (form.form == "mark" and not is_grey_square)
    ):
        raise ValueError("is damaged: its preprocessing has impossible sizes")
    if not all(type(number) in (int, float) and abs(number) < 1e38 for number in (form.scale, form.offset)):
        raise ValueError("is damaged: its preprocessing's scale and offset are no numbers")
    if not model.classes or len(names) <= len(model.layers):
        raise ValueError("is damaged: it needs classes, and a name of its own for each layer")
    if not all(np.isfinite(each).all() for each in model.tensors.values()):
        raise ValueError("is damaged: it holds NaN or infinity")
    if any(name.endswith(".variance") and each.min() < 0 for name, each in model.tensors.items()):
        raise ValueError("is damaged: it holds a negative variance")
