"""The photo on its way through an ONNX model, as far as one layer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from convlens.images.picture import Pixels
from convlens.networks import Shape, SizedLayer
from convlens.web import limits
from convlens.web.fields import FieldError
from convlens.web.request import ViewRequest
from convlens.workflows.model_inputs import ModelInput
from convlens.workflows.models import LayerMaps, LayerRequest

_USUAL_SIDE = 512  # the longest that a model of any size gets, unless it is given another


class OnnxLayer:
    def __init__(self, request: ViewRequest) -> None:
        self.request, self.model = request, request.store.model(request.fields.text("model"))
        self.graph = self.model.graph

    @contextmanager
    def _running(self, seconds: float) -> Iterator[None]:
        from convlens.networks.onnx.running import time_limit

        with self.model.upload.field_errors("model"), time_limit(seconds):
            yield

    @cached_property
    def size(self) -> Shape:
        """Of the model's input."""
        sides = self.request.photo.picture.pixels.shape[:2]
        reduced = tuple(max(1, round(side * min(1, _USUAL_SIDE / max(sides)))) for side in sides)
        with self.model.upload.field_errors("model"):
            size = self.graph.input_shape(self.request.fields.text("input") or None, reduced)
        if max(size[:2]) > limits.MAX_REACH:
            message = f"the input would be {size}, and the page takes {limits.MAX_REACH:,} pixels a side"
            raise FieldError(self._size_field, message)
        return size

    @property
    def _size_field(self) -> str:
        return "model" if self.graph.has_fixed_size else "input"

    @cached_property
    def layers(self) -> list[SizedLayer]:
        def measured() -> list[SizedLayer]:
            with self._running(limits.MAX_SIZING_SECONDS):
                self.graph.check_fits(self.size, limits.MAX_LAYER_VALUES)
                return self.graph.sizes_at(self.size).layers

        return self.request.store.latest("layers", (self.model, self.size), measured)

    @cached_property
    def place(self) -> int:
        """Of the chosen layer, which is at first the first convolution."""
        names = [sized.layer.name for sized in self.layers]
        if not (name := self.request.fields.text("layer")):
            return next((place for place, sized in enumerate(self.layers) if sized.layer.kind == "Conv"), 0)
        if name not in names:
            raise FieldError("layer", f"{self.model.upload.name}: has no layer named {name[:200]!r}")
        return names.index(name)

    @property
    def name(self) -> str:
        return self.layers[self.place].layer.name

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `open_model(...).maps` that are not at their defaults."""
        options = {name: text for name in ("mean", "std") if (text := self.request.fields.text(name))}
        if not self.graph.has_fixed_size and self.size[:2] != self.request.photo.picture.pixels.shape[:2]:
            options["input_size"] = "{}x{}".format(*self.size)
        return options

    def maps(self) -> LayerMaps:
        work = sum(sized.multiply_adds for sized in self.layers[: self.place + 1])
        if work > limits.MAX_LAYER_OPERATIONS:
            message = f"at {self.size} this layer would keep the page waiting; `convlens maps` computes it"
            raise FieldError(self._size_field, message)
        store, photo = self.request.store, self.request.photo
        asked = LayerRequest(self.name, **self.options)

        def resized() -> Pixels:
            with photo.field_errors():
                return ModelInput(photo.picture, photo.path, None, None).planes(*self.size)

        def run() -> LayerMaps:
            seen = store.latest("model input", (photo, self.size), resized)
            with self._running(limits.MAX_LAYER_SECONDS):
                return self.graph.maps_of_planes(seen, asked)

        return store.latest("layer", (self.model, photo, self.size, asked), run)
