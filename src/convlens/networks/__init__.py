"""Stacks of layers: a short notation for them, four classic ones, and what each layer costs."""

from convlens.networks.classics import CLASSICS
from convlens.networks.layers import Layer, Network, Shape
from convlens.networks.lookup import network
from convlens.networks.sizes import SizedLayer, measure

__all__ = ["CLASSICS", "Layer", "Network", "Shape", "SizedLayer", "measure", "network"]
