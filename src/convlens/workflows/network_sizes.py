"""A network's sizes and costs, wherever its layers are described."""

from __future__ import annotations

from dataclasses import dataclass

from convlens.errors import Argument, InputError
from convlens.networks import Shape, SizedLayer
from convlens.networks.notation import InputSize, size_text
from convlens.networks.size_table import size_table
from convlens.ops.tables import ShownAsTable, Table

__all__ = ["InputSize", "NetworkSizes", "NoLayerError", "size_text"]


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
    def listing(cls, sizes: NetworkSizes, of_features: bool = False) -> NoLayerError:
        """The example is the first layer or, `of_features`, the one before the last that has weights."""
        weighted = [place for place, sized in enumerate(sizes.layers) if sized.parameters]
        place = max(0, weighted[-1] - 1) if of_features and weighted else 0
        example = Argument("layer", sizes.layers[place].layer.name if sizes.layers else None)
        error = cls(f"{sizes.name}: name one of its {len(sizes.layers)} layers, as in ", example)
        error.sizes = sizes
        return error
