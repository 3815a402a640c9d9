"""What will be trained: the network at its sizes, the form of its samples, and its settings.

All of it is settled, and checked, before most of the pictures are read.
"""

from __future__ import annotations

import math
import numbers
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from convlens.errors import Argument, InputError
from convlens.learn.data.datasets import Source
from convlens.learn.data.preparation import Preparation
from convlens.learn.data.survey import survey
from convlens.learn.layers import fan_in
from convlens.learn.passes import steps_after
from convlens.learn.training import memory
from convlens.learn.training.recipes import ANY_STACK, RECIPES, Recipe
from convlens.networks import Layer, Network, Shape, SizedLayer, measure
from convlens.networks.lookup import classic_named, network
from convlens.networks.notation import DEFAULT_INPUT, HEADS, read_shape

OPEN = Shape(0, 0, 0)  # a size of 0 is left to the data
LONGEST_OWN_SIDE = 64  # larger pictures are reduced to this, unless a size is asked for
# Adam moves each weight by about the rate, so a sum of many products needs a lower one.
HIGHEST_RATE, RATE_TIMES_ROOT_FAN_IN = 0.004, 0.08
_RESERVED_NAMES = ("input", "embedding")


class Setup(NamedTuple):
    network: Network
    preparation: Preparation  # as yet without its scale and offset
    recipe: Recipe
    rate: float


class Request(NamedTuple):
    """A network as the user gave it, with 0 for the sizes of its input that are left to the data."""

    network: Network
    recipe: Recipe

    @classmethod
    def read(cls, text: str, input_size: str | None, rate: float | None, batch: int | None) -> Request:
        found, recipe = network(text, default=OPEN), RECIPES.get(classic_named(text) or "", ANY_STACK)
        if recipe.form == "mark":  # built for grey, but colour that tells the classes apart is kept
            found = replace(found, input=found.input._replace(channels=0))
        if input_size is not None:
            found = replace(found, input=read_shape(input_size, found.input.channels))
        if rate is not None and not (isinstance(rate, numbers.Real) and 0 < rate < math.inf):
            raise InputError(Argument("rate"), f" must be a number over 0, not {rate!r}")
        return cls(found, replace(recipe, learning_rate=rate or recipe.learning_rate, batch=batch or recipe.batch))

    def setup(self, source: Source) -> Setup:
        recipe, given = self.recipe, self.network.input
        may_be_marks = recipe.form == "mark" and given.channels < 2 and given.height == given.width
        own, holds_marks = survey(source, may_be_marks)
        form = "picture" if recipe.form == "mark" and not holds_marks else recipe.form
        found = _with_head(self.network, len(source.classes))
        found = replace(found, input=given._replace(channels=given.channels or (1 if holds_marks else own.channels)))
        found = found if given.height else _at_own_size(found, own)
        layers, batch = measure(found), min(recipe.batch, len(source.labels))
        _check_trainable(layers, batch)
        memory.check_fits(layers, batch, len(source.labels))
        height, width, channels = found.input
        preparation = Preparation(
            form, height - 2 * recipe.margin, width - 2 * recipe.margin, recipe.margin, channels=channels
        )
        rate = min(HIGHEST_RATE, RATE_TIMES_ROOT_FAN_IN / math.sqrt(max(map(fan_in, layers))))
        return Setup(found, preparation, recipe, recipe.learning_rate or float(f"{rate:.2g}"))


def _with_head(found: Network, classes: int) -> Network:
    """With one output for each class. A stack that ends in a hidden layer gets a dense one after it."""
    *layers, last = found.layers
    if last.kind not in HEADS or not set(last.then) <= {"softmax", "sigmoid"}:
        hidden = replace(last, then=steps_after(last, is_last=True))
        layers, last = [*layers, hidden], Layer(str(len(layers) + 2), "dense", bias=True)
    # The loss takes a softmax of the outputs, so a sigmoid on them would only flatten the scores.
    return replace(found, layers=(*layers, replace(last, channels=classes, then=("softmax",) if last.then else ())))


def _at_own_size(found: Network, own: Shape) -> Network:
    """At the first that its windows fit: the pictures' size reduced, as it is, and that of `convlens net`."""
    factor = min(1, LONGEST_OWN_SIDE / max(own[:2]))
    reduced, problem = tuple(max(1, round(side * factor)) for side in own[:2]), ""
    for height, width in (reduced, own[:2], DEFAULT_INPUT[:2]):
        sized = replace(found, input=Shape(height, width, found.input.channels))
        try:
            measure(sized)
            return sized
        except ValueError as error:
            problem = str(error) if (height, width) == own[:2] else problem
    raise InputError(
        f"at the pictures' size of {own.height}x{own.width}, {problem}; ", Argument("input_size"), " sets it"
    )


def _check_trainable(layers: list[SizedLayer], batch: int) -> None:
    name, count = Counter([*_RESERVED_NAMES, *(sized.layer.name for sized in layers)]).most_common(1)[0]
    if count > 1:
        raise ValueError(f"the name {name!r} is taken; give each layer a name of its own")
    if not any(sized.parameters for sized in layers):
        raise ValueError("the network has no parameters, so there is nothing to learn")
    for sized in layers:
        if sized.layer.kind == "batchnorm" and batch * sized.input.height * sized.input.width < 2:
            raise InputError(
                f"layer {sized.layer.name} normalises over a batch, which needs ", Argument("batch", 2), " or more"
            )
