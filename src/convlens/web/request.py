"""One request's picture, kernel and sliding, each read when a view asks for it."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from convlens.geometry import Axis
from convlens.images.picture import Pixels
from convlens.kernels import NamedKernel
from convlens.kernels.analysis import Weights
from convlens.kernels.catalogue import from_catalogue
from convlens.kernels.text.cells import read_number
from convlens.ops.convolution import conv, explain
from convlens.ops.explanation import Explanation
from convlens.web.fields import FieldError, Fields, field_errors
from convlens.web.limits import MAX_CYCLES, MAX_PICTURE_PIXELS, MAX_REACH
from convlens.web.models import UploadedModel
from convlens.web.photos import Photo
from convlens.web.store import Store
from convlens.web.typed import bad_cells, bounded, typed_kernel
from convlens.workflows.mapping import in_float32_range
from convlens.workflows.options import normalised
from convlens.workflows.sliding import Sliding

# Those of `convlens maps`, in the order of `Sliding.checked`.
SLIDING_DEFAULTS = {"padding": "valid", "stride": "1", "dilation": "1", "border": "constant"}
_CYCLES_TO_SHOW = 12  # an output


class ViewRequest:
    def __init__(self, store: Store, fields: Fields) -> None:
        self.store, self.fields = store, fields

    @cached_property
    def photo(self) -> Photo:
        key = self.fields.text("picture")
        return self.store.photos[key] if key else self.store.first_photo

    @cached_property
    def model(self) -> UploadedModel | None:
        """The model, if the kernel is one of its tensors."""
        return self.store.model(self.fields.text("model")) if self.fields.text("tensor") else None

    @cached_property
    def kernel(self) -> NamedKernel:
        if self.model is None:
            text = self.fields.text("kernel")
            try:
                with field_errors("kernel"):
                    return typed_kernel(text)
            except FieldError as error:
                raise FieldError(error.field, str(error), cells=bad_cells(text)) from error
        with field_errors("model"):
            return bounded(self.model.kernel(self.fields.text("tensor"), self.fields.text("order")))

    @cached_property
    def catalogue_text(self) -> str | None:
        """The kernel's text on one line, if it names an entry of the catalogue."""
        text = self.fields.text("kernel")
        with field_errors("kernel"):
            return " ".join(text.split()) if self.model is None and from_catalogue(text) else None

    @cached_property
    def chosen(self) -> int:
        """The index in the bank of the selected kernel."""
        return self.fields.place("map", len(self.kernel.bank))

    @property
    def summed_label(self) -> str:
        """The chosen kernel's label, for a view that adds up its channels."""
        label = self.kernel.labels[self.chosen]
        return f"{label}, its colours summed" if self.kernel.channels > 1 else label

    def weights(self, index: int) -> Weights:
        """One kernel of the bank as (C, kh, kw)."""
        return np.moveaxis(np.atleast_3d(self.kernel.bank[index]), 2, 0)

    def applied(self, index: int) -> Weights:
        """One kernel as it is applied: rotated by 180 degrees if the flip is on."""
        return self.weights(index)[:, ::-1, ::-1] if self.sliding.flip else self.weights(index)

    @cached_property
    def sliding(self) -> Sliding:
        padding, stride, dilation, border = (self.fields.text(*each) for each in SLIDING_DEFAULTS.items())
        fill = self._fill() if normalised(border) == "constant" else None
        with field_errors("padding"):
            return Sliding.checked(padding, stride, dilation, border, fill, self.fields.text("flip") == "1")

    def _fill(self) -> float:
        text = self.fields.text("fill", "0")
        with field_errors("fill"):
            fill = read_number(text)
            if fill is None or not abs(fill) <= float(np.finfo(np.float32).max):
                raise ValueError(f"fill must be a number such as 0 or 0.5, not {text[:40]!r}")
        return fill

    def grid_on(self, size: tuple[int, ...]) -> tuple[Axis, Axis]:
        """The rows and columns on an input of that size."""
        sliding, taps = self.sliding, self.kernel.size
        try:
            with field_errors("padding"):
                grid = sliding.grid(size, taps)
        except FieldError as error:  # the padding is the remedy, and the kernel's span is the cause
            causes = [self.kernel_field, *(["dilation"] if max(sliding.dilations) > 1 else [])]
            raise FieldError(error.field, str(error), also=causes) from error
        for axis in grid:
            reaches = {"dilation": axis.span, "stride": axis.stride, "padding": max(axis.before, axis.after)}
            for name, reach in reaches.items():
                if reach > MAX_REACH:
                    raise FieldError(name, f"this {name} reaches {reach:,} pixels, and the page takes {MAX_REACH:,}")
        return grid

    def grid(self) -> tuple[Axis, Axis]:
        """The rows and columns on the photo, if the kernel fits it."""
        rows, columns = self.grid_on(self.photo.grey.pixels.shape)
        if rows.out * columns.out > 2 * MAX_PICTURE_PIXELS:
            raise FieldError("padding", f"the maps would be {rows.out} x {columns.out}, too large for the page")
        return rows, columns

    @property
    def planes(self) -> Pixels:
        return self.photo.planes(self.kernel.channels)

    def plan(self, count: int, command: str = "maps") -> Explanation:
        """The plan for the chosen map. Refused if `count` such maps would take too long."""
        self.grid()
        with field_errors(self.kernel_field):
            plan = explain(self.planes, self._bank_of_one(self.chosen), **self._options)
            if count * (plan.cost + _CYCLES_TO_SHOW * math.prod(plan.output_shape)) > MAX_CYCLES:
                raise ValueError(f"this would keep the page waiting; `convlens {command}` computes it")
        return plan

    def map(self, index: int) -> Pixels:
        """One map at full size. Computing a bank map by map bounds the memory, and reuses one compiled loop."""
        with field_errors(self.kernel_field):
            plane: Pixels = conv(self.planes, self._bank_of_one(index), **self._options)[0]
        return plane

    @property
    def kernel_field(self) -> str:
        return "kernel" if self.model is None else "model"

    def _bank_of_one(self, index: int) -> Weights:
        return in_float32_range(np.atleast_3d(self.kernel.bank[index])[np.newaxis])

    @property
    def _options(self) -> dict[str, Any]:
        return self.sliding.arguments | {"channel_axis": 0}
