"""A network's sizes and costs, wherever its layers are described."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from convlens.errors import Argument, InputError
from convlens.networks import Shape, SizedLayer

InputSize: TypeAlias = int | str | Sequence[int]


class NetworkSizes(NamedTuple):
    name: str
    input: Shape
    layers: list[SizedLayer]


class NoLayerError(InputError):
    """No layer was named. A front end can show those in `sizes`."""

    sizes: NetworkSizes

    @classmethod
    def listing(cls, sizes: NetworkSizes) -> NoLayerError:
        example = Argument("layer", sizes.layers[0].layer.name if sizes.layers else None)
        error = cls(f"{sizes.name}: name one of its {len(sizes.layers)} layers, as in ", example)
        error.sizes = sizes
        return error


def size_text(size: InputSize) -> str:
    """A number or a shape in the notation of `read_shape`."""
    return size if isinstance(size, str) else "x".join(map(str, np.array(size, object).flat))
