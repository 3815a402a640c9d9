"""The description of a network, before any size is worked out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from convlens.geometry import AxisPadding


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


@dataclass(frozen=True)
class Layer:
    """One layer. Pairs are (rows, columns)."""

    name: str
    kind: str  # conv, local, maxpool, avgpool, globalavgpool, subsample, batchnorm, dense, distance or cosine
    channels: int | None = None  # of the output; None keeps the input's
    window: tuple[int, int] | None = None  # None where nothing slides
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    padding: tuple[AxisPadding, AxisPadding] = ("valid", "valid")
    groups: int = 1
    bias: bool = False
    connections: tuple[tuple[int, ...], ...] = ()  # the input channels of each filter; () for all
    then: tuple[str, ...] = ()  # steps that change no size, such as relu
    before: tuple[str, ...] = ()  # such steps on the input, for the first layer


@dataclass(frozen=True, repr=False)
class Network:
    """Layers in a row, each fed by the one before."""

    name: str
    input: Shape
    layers: tuple[Layer, ...]

    def __repr__(self) -> str:
        return f"<Network {self.name!r}: {len(self.layers)} layers on {self.input}; measure() gives their sizes>"
