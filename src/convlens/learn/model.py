"""A trained network, with its classes and its preprocessing."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from convlens.learn.data.preparation import Preparation
from convlens.learn.faces.threshold import Threshold
from convlens.learn.passes import Passes, values_held
from convlens.networks.notation import read_network
from convlens.networks.size_table import size_table
from convlens.networks.sizes import SizedLayer, measure
from convlens.ops.tables import ShownAsTable, Table
from convlens.outputs import check_writable, replacing
from convlens.plan.problem import Array

BATCH, BATCH_BYTES = 64, 256 << 20  # a network that holds more than this takes fewer pictures at a time
# From a last layer's outputs to logits: squared distances run into the hundreds, and cosines only to 1.
LOGIT_SCALES = {"distance": -1 / 8, "cosine": 16.0}
_LISTED_CLASSES = 12


def layers_for(notation: str, classes: int) -> list[SizedLayer]:
    """The described network, with one output a class."""
    network = read_network(notation, "model")
    return measure(replace(network, layers=(*network.layers[:-1], replace(network.layers[-1], channels=classes))))


def logits_of(last: SizedLayer, output: Array) -> Array:
    scores = output.reshape(-1, last.output.channels)
    return scores * LOGIT_SCALES[last.layer.kind] if last.layer.kind in LOGIT_SCALES else scores


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


def unit_rows(vectors: Array) -> Array:
    result: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-30))
    return result


def checked_target(path: str | os.PathLike[str], suffix: str) -> Path:
    if Path(path).suffix.lower() != suffix:
        raise ValueError(f"{path}: a model's name must end in {suffix}")
    check_writable(Path(path))
    return Path(path)


@dataclass(frozen=True, eq=False, repr=False)
class Model(ShownAsTable):
    """Its methods take pictures of any size, (H, W) or (H, W, C), of integers or with white at 1.

    For `scores` and `embed`, a model of faces crops each picture to its one face, unless they are `cropped`.
    """

    name: str
    notation: str
    classes: tuple[str, ...]
    preparation: Preparation
    tensors: Mapping[str, Array]
    threshold: Threshold | None = None  # of a model of faces, if enough photos were held out

    @functools.cached_property
    def layers(self) -> list[SizedLayer]:
        return layers_for(self.notation, len(self.classes))

    def table(self) -> Table:
        """What the model shows of itself at the prompt and in a notebook."""
        sizes, classes = size_table(self.layers[0].input, self.layers), ", ".join(self.classes[:_LISTED_CLASSES])
        if len(self.classes) > _LISTED_CLASSES:
            classes += ", ..."
        notes = [f"{len(self.classes):,} classes: {classes}", f"A picture is {self.preparation.description}."]
        return sizes._replace(title=self.name, notes=[*notes, *sizes.notes])

    def scores(self, pictures: Iterable[ArrayLike], *, cropped: bool = False) -> Array:
        """(pictures, classes): probabilities, in the order of `classes`. For blank paper they are all equal."""
        return np.exp(self.log_scores(self.preparation.samples(pictures, not cropped)))

    def embed(self, pictures: Iterable[ArrayLike], *, cropped: bool = False) -> Array:
        """(pictures, features): the last hidden layer as vectors of length 1."""
        return self.vectors(self.preparation.samples(pictures, not cropped))

    def maps(self, picture: ArrayLike) -> dict[str, Array]:
        """The (H, W, C) input that the network gets, under "input", and each layer's output under its name."""
        passes = Passes(self.layers, self.tensors, 1)
        passes.input[...] = self.preparation.inputs(self.preparation.samples([picture]))
        passes.forward()
        names, outputs = ["input", *(sized.layer.name for sized in self.layers)], [passes.input, *passes.outputs]
        return {name: output[0] for name, output in zip(names, outputs, strict=True)}

    def kernels(self, layer: str) -> Array | None:
        """A convolution's bank as (F, kh, kw, C), which `conv` takes; None for another kind of layer."""
        weights = self.tensors.get(f"{layer}.weight")
        return None if weights is None or weights.ndim != 4 else np.moveaxis(weights, -1, 0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.safetensors` file, which `load_model` and the commands read."""
        from convlens.learn.storage import model_bytes

        with replacing(checked_target(path, ".safetensors")) as temporary:
            temporary.write_bytes(model_bytes(self))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write an `.onnx` file, with the scaling of its input inside. This needs the `onnx` extra."""
        from convlens.learn.export import onnx_bytes

        with replacing(checked_target(path, ".onnx")) as temporary:
            temporary.write_bytes(onnx_bytes(self))

    def log_scores(self, samples: Array) -> Array:
        logits = logits_of(self.layers[-1], self._in_batches(samples, -1))
        logits[self.preparation.blanks(samples)] = 0
        return log_softmax(logits)

    def features(self, samples: Array) -> Array:
        return self._in_batches(samples, -2)

    def vectors(self, samples: Array) -> Array:
        return unit_rows((self.features(samples) - self.tensors["embedding.centre"]) * self.tensors["embedding.scale"])

    def _in_batches(self, samples: Array, layer: int) -> Array:
        """That layer's flat outputs. Batches are padded to one size, so that a picture's bits depend on no other's."""
        batch = min(BATCH, max(1, BATCH_BYTES // (4 * values_held(self.layers))))
        passes = Passes(self.layers, self.tensors, batch)
        output = [passes.input, *passes.outputs][layer].reshape(batch, -1)
        results = np.empty((len(samples), output.shape[1]), np.float32)
        for first in range(0, len(samples), batch):
            count = len(some := samples[first : first + batch])
            passes.input[:count], passes.input[count:] = self.preparation.inputs(some), 0
            passes.forward()
            results[first : first + count] = output[:count]
        return results
