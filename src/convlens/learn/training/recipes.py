"""The settings of training: those of some built-in networks, and those of any other stack."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

from convlens.learn.data.distortions import Distortion


@dataclass(frozen=True)
class Recipe:
    margin: int  # black pixels around a sample
    form: str  # of its samples; where "mark" does not fit the data, it gives way to "picture"
    batch: int
    epochs: int
    fewest_steps: int  # a small set gets more epochs
    learning_rate: float | None  # at its peak; None to follow the widest layer
    weight_decay: float
    smoothing: float  # label smoothing: the share of each label that is spread over all classes
    target_weight: float  # in the loss, of the distance to the true class's target
    distortion: Distortion
    always_distorts: tuple[str, ...]  # the forms that are distorted unasked
    validation: float  # the share of the pictures that is held out


ANY_STACK = Recipe(
    margin=0,
    form="picture",
    batch=64,
    epochs=10,
    fewest_steps=600,
    learning_rate=None,
    weight_decay=0.05,
    smoothing=0.1,
    target_weight=0.0,
    distortion=Distortion(shift=0.1, scale=0.15, aspect=0.1, shear=0.2, rotation=0.25),
    always_distorts=(),
    validation=0.1,
)

_DEEPFACE = replace(
    ANY_STACK,
    form="face",
    epochs=200,
    fewest_steps=1000,
    learning_rate=0.001,
    weight_decay=0.3,
    distortion=Distortion(
        shift=0.1, scale=0.15, aspect=0.08, shear=0.1, rotation=0.25, mirror=True, lighting=0.6, erasing=0.6
    ),
    always_distorts=("face",),
    validation=0.15,
)

RECIPES: Mapping[str, Recipe] = MappingProxyType(
    {
        "lenet5": Recipe(
            margin=2,
            form="mark",
            batch=128,
            epochs=60,
            fewest_steps=2000,
            learning_rate=0.004,
            weight_decay=0.15,
            smoothing=0.1,
            target_weight=0.01,
            distortion=Distortion(shift=0.1, scale=0.2, aspect=0.15, shear=0.3, rotation=0.25),
            always_distorts=(),
            validation=0.1,
        ),
        "modern": replace(
            ANY_STACK, form="mark", epochs=12, learning_rate=0.006, weight_decay=0.1, always_distorts=("mark",)
        ),
        "deepface-small": _DEEPFACE,
        "modern-face": replace(
            _DEEPFACE, epochs=150, learning_rate=0.004, distortion=replace(_DEEPFACE.distortion, erasing=0.3)
        ),
    }
)
