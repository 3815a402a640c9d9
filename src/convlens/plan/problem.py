"""What the planner and the engines are told: the geometry, the arrays' layouts and the machine."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from convlens.geometry import Geometry

if TYPE_CHECKING:
    from convlens.cpu.planning.machine import Machine

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

# Each thread's working memory. With the FFT's spectra, it stays under the promised 16 MB a thread.
SCRATCH_BYTES = 10 << 20


# Weights up to this size are kept packed from one call to the next.
KEPT_BYTES = 136 << 10


class Layout(NamedTuple):
    """An array's type, and the bytes from one image, row, column and channel to the next."""

    dtype: DType
    image: int
    row: int
    column: int
    channel: int


@dataclass(frozen=True)
class Problem:
    """One call, apart from the values of its pixels and weights.

    Weights are (kernel rows, kernel columns, channels, groups * filters) in the `compute` type. If they
    are `shared`, one filter serves every group.
    """

    geometry: Geometry
    source: Layout
    target: Layout
    compute: DType
    machine: Machine
    fill: float = 0.0
    shared: bool = False
    biased: bool = False
    reads: str = "pixels"  # or "known", where NaN counts as 0, or "presence", where all else counts as 1

    @property
    def may_hold_nan(self) -> bool:
        return self.source.dtype.kind == "f" or math.isnan(self.fill)

    @property
    def may_be_negative(self) -> bool:
        return self.source.dtype.kind in "fi" or (self.geometry.shows_fill and self.fill < 0)

    @property
    def weights_bytes(self) -> int:
        geometry = self.geometry
        return geometry.terms * geometry.filters * (1 if self.shared else geometry.groups) * self.compute.itemsize

    @property
    def lanes(self) -> int:
        return self.machine.vector_bytes // self.compute.itemsize

    @property
    def interleaved(self) -> int:
        """How many channels ride along in a row as if they were more pixels; 1 if they are kept apart."""
        geometry, source = self.geometry, self.source
        if not self.shared or source.channel != source.dtype.itemsize:
            return 1
        window = (geometry.rows.taps + 8) * (geometry.columns.taps + 8) * self.compute.itemsize
        fitting = SCRATCH_BYTES // 4 // window
        if geometry.groups <= fitting and source.column == geometry.groups * source.channel:
            return geometry.groups
        some = min(geometry.groups, fitting, 64)
        return some if some >= 8 else 1

    def _has_rows(self, layout: Layout) -> bool:
        item, woven = layout.dtype.itemsize, self.interleaved
        return layout.column == woven * item and (woven == 1 or layout.channel == item)

    @property
    def rows_readable(self) -> bool:
        """Whether vectors of pixels along a row can be loaded straight from the source."""
        return self.reads == "pixels" and self._has_rows(self.source) and self.geometry.columns.stride == 1

    @property
    def rows_writable(self) -> bool:
        return _is_plain(self.target.dtype, self.compute) and self._has_rows(self.target)

    @property
    def rows_convertible(self) -> bool:
        """Whether a loop could read an integer source as it is stored, padding included."""
        dtype = self.source.dtype
        if dtype == self.compute or not (self.rows_readable and _is_plain(dtype, self.compute)):
            return False
        limits = np.iinfo(dtype)
        return not self.geometry.shows_fill or (self.fill.is_integer() and limits.min <= self.fill <= limits.max)

    def pixels_readable(self, as_vectors: bool) -> bool:
        """Whether a layer can read the source in place. Many channels far apart would thrash the cache."""
        few = self.geometry.channels <= 4 and not as_vectors
        # Cutting off a block's padded edges pays only where a copy would cost more than the sums.
        uncut = not self.geometry.padded or (as_vectors and self.geometry.columns.stride > 1)
        as_stored = self.reads == "pixels" and self.source.dtype == self.compute and uncut
        return as_stored and (few or self.source.channel == self.compute.itemsize)

    @property
    def pixels_writable(self) -> bool:
        return self.target.dtype == self.compute and self.target.channel == self.compute.itemsize


def _is_plain(dtype: DType, compute: DType) -> bool:
    """Whether the type is cheap enough to convert inside a loop's arithmetic."""
    return dtype == compute or (dtype.kind in "iu" and dtype.itemsize <= 2 and dtype.isnative)
