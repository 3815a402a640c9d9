"""A problem on a given CPU: which of its arrays the loops can read and write in place."""

from __future__ import annotations

import numpy as np

from convlens.cpu.planning.machine import Machine
from convlens.cpu.planning.tuning import MOST_OFFSETS, SCRATCH_BYTES
from convlens.geometry import MOST_COLOUR_CHANNELS
from convlens.plan.problem import DType, Layout, Problem

_FEWEST_INTERLEAVED, _MOST_INTERLEAVED = 8, 64  # where only some of the channels can be
_TILE_SIDE = 8


class CpuProblem:
    """A `Problem`'s fields, and what follows from them on that machine."""

    def __init__(self, problem: Problem, machine: Machine) -> None:
        self.geometry, self.smallest, self.padded = problem.geometry, problem.smallest, problem.padded
        self.source, self.target, self.compute = problem.source, problem.target, problem.compute
        self.fill, self.shared, self.biased, self.reads = problem.fill, problem.shared, problem.biased, problem.reads
        self.shows_fill, self.may_be_negative = problem.shows_fill, problem.may_be_negative
        self.indirect, self.is_volume, self.pads_locally = problem.indirect, problem.is_volume, problem.pads_locally
        self.weights_bytes, self.outputs = problem.weights_bytes, problem.geometry.outputs
        self.machine, self.lanes = machine, machine.vector_bytes // problem.compute.itemsize
        # How many channels ride along in a row as if they were more pixels; 1 if they are kept apart.
        self.interleaved = self._interleaved()
        self._as_stored = self.reads == "pixels" and not self.indirect
        # Whether vectors of pixels along a row can be loaded straight from the source, and stored to the target.
        self.rows_readable = self._as_stored and self._has_rows(self.source)
        self.rows_writable = self._is_plain(self.target.dtype) and self._has_rows(self.target)

    def _interleaved(self) -> int:
        geometry, source = self.geometry, self.source
        if not self.shared or geometry.groups == 1 or source.channel != source.dtype.itemsize:
            return 1
        window = (geometry.rows.taps + _TILE_SIDE) * (geometry.columns.taps + _TILE_SIDE) * self.compute.itemsize
        fitting = SCRATCH_BYTES // 4 // window
        is_compact = all(axis.stride == axis.dilation == 1 for axis in (geometry.rows, geometry.columns))
        most = max(fitting, MOST_COLOUR_CHANNELS * is_compact)  # such a window is a small multiple of the weights
        if geometry.groups <= most and source.column == geometry.groups * source.channel:
            return geometry.groups
        some = min(geometry.groups, fitting, _MOST_INTERLEAVED)
        return some if some >= _FEWEST_INTERLEAVED else 1

    def _has_rows(self, layout: Layout) -> bool:
        itemsize = layout.dtype.itemsize
        return layout.column == self.interleaved * itemsize and (self.interleaved == 1 or layout.channel == itemsize)

    def _is_plain(self, dtype: DType) -> bool:
        """Whether the type is cheap enough to convert inside a loop's arithmetic."""
        return dtype == self.compute or (dtype.kind in "iu" and dtype.itemsize <= 2 and dtype.isnative)

    @property
    def rows_convertible(self) -> bool:
        """Whether a loop could read an integer source as it is stored, padding included."""
        dtype = self.source.dtype
        if dtype == self.compute or not (self.rows_readable and self._is_plain(dtype)):
            return False
        return not self.shows_fill or (
            self.fill.is_integer() and np.iinfo(dtype).min <= self.fill <= np.iinfo(dtype).max
        )

    @property
    def may_sum_in_16_bits(self) -> bool:
        """Whether both arrays hold narrow integers, in rows that a loop can read and write as they lie."""
        is_narrow = self.source.dtype == np.uint8 and self.target.dtype.kind in "iu" and not self.biased
        return is_narrow and self.rows_convertible and self.rows_writable

    def pixels_readable(self, as_vectors: bool) -> bool:
        """Whether a layer can read the source in place: one value at a time, or a pixel's channels `as_vectors`."""
        if not self._as_stored or self.source.dtype != self.compute or self.geometry.terms > MOST_OFFSETS:
            return False
        # Cutting off a block's padded edges pays only where a copy would cost more than the sums.
        if self.padded and not (as_vectors and self.geometry.columns.stride > 1):
            return False
        if self.source.channel == self.compute.itemsize:
            return True
        # Many channels that lie far apart use the cache badly. A copy repays that only if several taps read it.
        geometry = self.geometry
        return not as_vectors and (geometry.channels <= MOST_COLOUR_CHANNELS or geometry.terms == geometry.channels)

    @property
    def pixels_writable(self) -> bool:
        return self.target.dtype == self.compute and self.target.channel == self.compute.itemsize
