"""What a planner and its engines are told, on any device: a problem once, and its dimensions on every call."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from convlens.geometry import Geometry

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
# From packed `Dimensions`, a source and a target, to nonzero if NaN met an integer result.
Run: TypeAlias = Callable[[bytes, Array, Array], int]

DOUBLE = np.dtype(np.float64)
# Weights up to this size are kept packed from one call to the next.
KEPT_BYTES = 136 << 10
# In a layout this stands for every stride that is long enough to depend on an array's size.
FAR = (1 << 40) + 64
_NEAR_VALUES = 16
# From this size on a call takes long beside its plan, so classes are as fine as a layer's.
_LARGE_SIDE = 1024


class Layout(NamedTuple):
    """An array's type, and the bytes from one column and one channel to the next."""

    dtype: DType
    column: int
    channel: int


def stride_class(stride: int, channels: int, itemsize: int) -> int:
    return stride if abs(stride) <= max(_NEAR_VALUES, channels) * itemsize else FAR


@functools.lru_cache(4096)
def size_class(size: int, fine: bool) -> tuple[int, int]:
    """The smallest and the largest size that share a plan with this one.

    A class is an octave, or an eighth of one if `fine`: a layer's tiles and blocks must fit its few pixels closely.
    """
    digits = 4 if fine or size > _LARGE_SIDE else 1
    step = 1 << max(0, (size - 1).bit_length() - digits)
    largest = -(-size // step) * step
    return largest - step + 1, largest


class Problem(NamedTuple):
    """A class of calls, apart from the values of their pixels and weights.

    `geometry` has the class's largest result, as if its padding were part of the image. Weights are (kernel rows,
    kernel columns, channels, groups * filters) in the `compute` type. If they are `shared`, one filter serves
    every group.

    An `indirect` source is a table with an address for each image and channel, or 0 for a plane of the fill. That
    is how a kernel of more than two axes runs: each of its planes is a channel, which meets one plane of the array.
    """

    geometry: Geometry
    smallest: tuple[int, int]  # the fewest rows and columns of a result
    padded: bool
    source: Layout
    target: Layout
    compute: DType
    fill: float = 0.0
    shared: bool = False
    biased: bool = False
    reads: str = "pixels"  # or "known", where NaN counts as 0, or "presence", where all else counts as 1
    indirect: bool = False
    is_volume: bool = False  # channel c of image n is plane n + c of one padded volume, and all steps are 1
    pads_locally: bool = False  # its columns do, as `Axis.pads_locally` has it

    @property
    def shows_fill(self) -> bool:
        return self.indirect or (self.padded and "constant" in self.geometry.borders)

    @property
    def may_be_negative(self) -> bool:
        return self.source.dtype.kind in "fi" or (self.shows_fill and self.fill < 0)

    @property
    def weights_bytes(self) -> int:
        geometry = self.geometry
        return geometry.terms * geometry.filters * (1 if self.shared else geometry.groups) * self.compute.itemsize


class Dimensions(NamedTuple):
    """All that differs between the calls of a class. Offsets and strides are in bytes."""

    all_images: int = 1
    all_rows: int = 1  # of the result
    all_columns: int = 1
    row_size: int = 1  # of the source
    column_size: int = 1
    row_before: int = 0  # a negative pad skips pixels
    column_before: int = 0
    source_image: int = 0
    source_row: int = 0
    source_column: int = 0
    source_channel: int = 0
    target_image: int = 0
    target_row: int = 0
    target_column: int = 0
    target_channel: int = 0
    source_offset: int = 0
    target_offset: int = 0

    @classmethod
    def unpacked(cls, packed: bytes) -> Dimensions:
        return cls(*PACKING.unpack(packed))

    def packed(self) -> bytes:
        return PACKING.pack(*self)


PACKING = struct.Struct(f"{len(Dimensions._fields)}q")
