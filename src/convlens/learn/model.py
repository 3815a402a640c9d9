"""A trained network, with its classes and its preprocessing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlens.learn.data.preparation import FORMS, Preparation
from convlens.learn.layers import outputs_of
from convlens.networks.notation import read_network
from convlens.networks.size_table import size_table
from convlens.networks.sizes import SizedLayer, measure
from convlens.ops.tables import ShownAsTable, Table
from convlens.plan.problem import Array

BATCH = 64
# Squared distances run into the hundreds, so they are divided by this before a softmax.
TEMPERATURE = 8.0
_LISTED_CLASSES = 12


def layers_for(notation: str, classes: int) -> list[SizedLayer]:
    """The described network, with one output a class."""
    network = read_network(notation, "model")
    return measure(replace(network, layers=(*network.layers[:-1], replace(network.layers[-1], channels=classes))))


def logits_of(last: SizedLayer, output: Any) -> Any:
    scores = output.reshape(output.shape[0], -1)
    return scores * (-1 / TEMPERATURE) if last.layer.kind == "distance" else scores


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


@dataclass(frozen=True, eq=False, repr=False)
class Model(ShownAsTable):
    """Its methods take grey pictures of any size, with white at 1, such as `imread(path, gray=True)` gives."""

    name: str
    notation: str
    classes: tuple[str, ...]
    preparation: Preparation
    tensors: Mapping[str, Array]

    @functools.cached_property
    def layers(self) -> list[SizedLayer]:
        return layers_for(self.notation, len(self.classes))

    def table(self) -> Table:
        """What the model shows of itself at the prompt and in a notebook."""
        sizes, classes = size_table(self.layers[0].input, self.layers), ", ".join(self.classes[:_LISTED_CLASSES])
        if len(self.classes) > _LISTED_CLASSES:
            classes += ", ..."
        notes = [f"{len(self.classes):,} classes: {classes}", f"A picture is {FORMS[self.preparation.form]}."]
        return sizes._replace(title=self.name, notes=[*notes, *sizes.notes])

    def scores(self, pictures: Iterable[ArrayLike]) -> Array:
        """(pictures, classes): probabilities, in the order of `classes`. For blank paper they are all equal."""
        return np.exp(self.log_scores(self.preparation.samples(pictures)))

    def embed(self, pictures: Iterable[ArrayLike]) -> Array:
        """(pictures, features): the last hidden layer as vectors of length 1."""
        return self.vectors(self.preparation.samples(pictures))

    def maps(self, picture: ArrayLike) -> dict[str, Array]:
        """The (H, W, C) input that the network gets, under "input", and each layer's output under its name."""
        batch = self.preparation.inputs(self.preparation.samples([picture]))
        names = ["input", *(sized.layer.name for sized in self.layers)]
        outputs = [batch, *outputs_of(self.layers, self.tensors, batch)]
        return {name: output[0] for name, output in zip(names, outputs, strict=True)}

    def kernels(self, layer: str) -> Array | None:
        """A convolution's bank as (F, kh, kw, C), which `conv` takes; None for another kind of layer."""
        weights = self.tensors.get(f"{layer}.weight")
        return None if weights is None or weights.ndim != 4 else np.moveaxis(weights, -1, 0)

    def log_scores(self, samples: Array) -> Array:
        logits = self._in_batches(samples, len(self.layers), functools.partial(logits_of, self.layers[-1]))
        logits[self.preparation.blanks(samples)] = 0
        return log_softmax(logits)

    def features(self, samples: Array) -> Array:
        return self._in_batches(samples, len(self.layers) - 1, lambda y: y.reshape(len(y), -1))

    def vectors(self, samples: Array) -> Array:
        features = (self.features(samples) - self.tensors["embedding.centre"]) * self.tensors["embedding.scale"]
        result: Array = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), np.float32(1e-30))
        return result

    def _in_batches(self, samples: Array, depth: int, finish: Callable[[Array], Array]) -> Array:
        """Batches are padded to one size, so that one plan serves all and a picture's bits depend on no other's."""
        results = []
        for first in range(0, max(1, len(samples)), BATCH):
            batch = np.zeros((BATCH, *samples.shape[1:]), np.float32)
            count = len(some := samples[first : first + BATCH])
            batch[:count] = some
            *_, output = outputs_of(self.layers[:depth], self.tensors, self.preparation.inputs(batch))
            results.append(finish(output)[:count])
        return np.concatenate(results)
