"""A network's sizes and costs, wherever its layers are described."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from convlens.errors import Argument, InputError
from convlens.networks import Shape, SizedLayer
from convlens.networks.size_table import size_table
from convlens.ops.tables import ShownAsTable, Table

InputSize: TypeAlias = int | str | Sequence[int]


@dataclass(frozen=True, repr=False)
class NetworkSizes(ShownAsTable):
    name: str
    input: Shape
    layers: list[SizedLayer]

    def table(self) -> Table:
        return size_table(self.input, self.layers)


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
