"""The training loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convlens.errors import Argument, InputError
from convlens.geometry import ceil_div
from convlens.learn.data.datasets import Dataset
from convlens.learn.faces.threshold import Threshold
from convlens.learn.layers import initial_weights, is_learned
from convlens.learn.model import LOGIT_SCALES, Model, layers_for, log_softmax, logits_of
from convlens.learn.passes import Passes
from convlens.learn.targets import targets_for
from convlens.learn.training.optimiser import AdamW
from convlens.learn.training.setup import Setup
from convlens.learn.training.validation import split
from convlens.learn.training.weights import Weights
from convlens.networks.notation import written
from convlens.plan.problem import Array

FEWEST_TO_CHOOSE = 100  # a smaller validation set would choose the best epoch by luck
COSINE_MARGIN = 0.25  # taken from the true class's cosine in the loss (CosFace; Wang et al., 2018)
DIVERGED = 1e18  # the square of a larger number nears the end of float32
# An embedding is centred and scaled from so many training samples, or from fewer if it is very wide.
CALIBRATION_SAMPLES, CALIBRATION_VALUES = 4096, 1 << 25
# A component's range counts as at least this, so that a nearly constant one is not magnified.
_LEAST_RANGE_SHARE, _LEAST_RANGE = 0.05, 1e-6


class Score(NamedTuple):
    loss: float  # the cross-entropy with smoothed labels
    error: float  # the share of wrong answers

    @classmethod
    def of(cls, log_scores: Array, labels: Array, smoothing: float) -> Score:
        own = log_scores[np.arange(len(labels)), labels]
        loss = -(1 - smoothing) * float(own.mean()) - smoothing * float(log_scores.mean())
        return cls(loss, float((log_scores.argmax(axis=1) != labels).mean()))


class Epoch(NamedTuple):
    number: int
    training: Score  # while the weights were changing, on the samples as they were shown
    validation: Score | None  # None where every class is too small to spare a sample


class Training:
    """All that is random comes from `seed`."""

    def __init__(self, setup: Setup, data: Dataset, seed: int, epochs: int | None, distort: bool) -> None:
        recipe, notation = setup.recipe, written(setup.network)
        self._recipe, self._data, self._rng = recipe, data, np.random.default_rng(seed)
        keep_freed_memory()
        self._distorts = distort or data.preparation.form in recipe.always_distorts
        self.held_out, self.shown = split(data.labels, recipe.validation, data.preparation.form == "face", self._rng)
        self.batch, self.rate = min(recipe.batch, len(self.shown)), setup.rate
        self.steps = len(self.shown) // self.batch
        self.epochs = epochs or max(recipe.epochs, ceil_div(recipe.fewest_steps, self.steps))

        layers = layers_for(notation, len(data.classes))
        tensors = initial_weights(layers, self._rng)
        for sized in layers:
            if sized.layer.kind == "distance":
                names = data.classes if sized is layers[-1] else [""] * sized.output.channels
                tensors[f"{sized.layer.name}.targets"] = targets_for(names, math.prod(sized.input), self._rng)
        weights = Weights({name: each for name, each in tensors.items() if is_learned(name)})
        tensors |= weights.named(weights.vector)
        self.model = Model(setup.network.name, notation, data.classes, data.preparation, tensors)
        self._passes = Passes(layers, tensors, self.batch, weights.named(weights.gradient), self._rng)
        self._optimiser = AdamW(weights, self.rate, recipe.weight_decay, self.epochs * self.steps)
        self.history: list[Epoch] = []
        self.best: tuple[Epoch, Model] | None = None

    def run(self, advance: Callable[[int], None] = lambda steps: None) -> Iterator[Epoch]:
        """`best` always holds a complete model, so this may be interrupted anywhere."""
        # A margin makes a model surer than smoothed labels reward, so its validation loss rises as it improves.
        chooses = len(self.held_out) >= FEWEST_TO_CHOOSE and self.model.layers[-1].layer.kind != "cosine"
        for number in range(1, self.epochs + 1):
            training = self.epoch(advance)
            self._check_finite(*(float(np.abs(each).max()) for each in self.model.tensors.values()))
            validation = Score.of(*self.answers(self.model), self._recipe.smoothing) if len(self.held_out) else None
            epoch = Epoch(number, training, validation)
            self.history.append(epoch)
            record = self.best[0].validation if self.best and chooses else None
            if not (record and epoch.validation) or epoch.validation.loss <= record.loss:
                tensors = {name: each.copy() for name, each in self.model.tensors.items()}
                self.best = epoch, replace(self.model, tensors=tensors)
            yield epoch

    def epoch(self, advance: Callable[[int], None] = lambda steps: None) -> Score:
        preparation, scores = self._data.preparation, []
        # The few samples past the last whole batch wait for another epoch, so that every step has one shape.
        for chosen in self._rng.permutation(self.shown)[: self.steps * self.batch].reshape(self.steps, -1):
            frames = preparation.framed(self._data.samples[chosen])
            if self._distorts:
                frames = self._recipe.distortion.apply(frames, self._rng)
            scores.append(self.step(preparation.scaled(frames, self._passes.input), self._data.labels[chosen]))
            advance(1)
        return Score(*np.mean(scores, axis=0).tolist())

    def step(self, inputs: Array, labels: Array) -> Score:
        recipe, last = self._recipe, self.model.layers[-1]
        self._passes.input[...] = inputs
        logits = logits_of(last, self._passes.forward())
        self._check_finite(float(np.abs(logits).max()))
        labels = labels.repeat(len(logits) // len(labels))  # a cosine layer has logits for each position
        log_scores = learned = log_softmax(logits)
        if last.layer.kind == "cosine":
            logits[np.arange(len(labels)), labels] -= COSINE_MARGIN * LOGIT_SCALES["cosine"]
            learned = log_softmax(logits)
        # The gradient by the logits of the cross-entropy, less `target_weight` times the true class's logit.
        gradient = np.exp(learned) - recipe.smoothing / logits.shape[1]
        gradient[np.arange(len(labels)), labels] -= 1 - recipe.smoothing + recipe.target_weight
        # The logits are the outputs times a constant, so the gradient by the outputs has the same factor.
        self._passes.backward(logits_of(last, gradient / len(labels)))
        self._optimiser.step()
        return Score.of(log_scores, labels, recipe.smoothing)

    def _check_finite(self, *magnitudes: float) -> None:
        if not all(each < DIVERGED for each in magnitudes):
            raise InputError(
                "training diverged; try a lower rate, such as ",
                Argument("rate", float(f"{min(self.rate / 10, 0.001):.1g}")),
            )

    def answers(self, model: Model) -> tuple[Array, Array]:
        """The model's log scores and the true labels, of the samples held out or, without any, of those shown."""
        chosen = self.held_out if len(self.held_out) else self.shown
        return model.log_scores(self._data.samples[chosen]), self._data.labels[chosen]

    def finished(self, model: Model) -> Model:
        """`model` with its embedding calibrated: each component's mean, and its largest distance from that.

        A model of faces also gets its threshold.
        """
        widest = max(math.prod(model.layers[place].input) for place in (0, -1))
        count = min(CALIBRATION_SAMPLES, max(2, CALIBRATION_VALUES // widest))
        features = model.features(self._data.samples[self.shown[:count]])
        centre = features.mean(axis=0)
        largest = np.abs(features - centre).max(axis=0)
        scale = 1 / np.maximum(largest, max(_LEAST_RANGE_SHARE * float(largest.max()), _LEAST_RANGE))
        model = replace(model, tensors={**model.tensors, "embedding.centre": centre, "embedding.scale": scale})
        if model.preparation.form != "face" or not len(self.held_out):
            return model
        vectors, people = model.vectors(self._data.samples[self.held_out]), self._data.labels[self.held_out]
        return replace(model, threshold=Threshold.of_all_pairs(vectors, people))


def keep_freed_memory() -> None:
    """Raise glibc's trim threshold, which is twice the largest freed block of under 32 MB.

    Otherwise it returns each step's arrays to the system, and the next step spends half its time on page faults.
    """
    np.empty(31 << 20, np.uint8)
