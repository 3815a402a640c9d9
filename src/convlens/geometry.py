"""Sizes, padding and borders: the one description of a convolution that every method follows."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

BORDERS = ("constant", "edge", "symmetric", "reflect", "wrap")
PADDINGS = ("valid", "same", "full")

AxisPadding: TypeAlias = str | tuple[int, int]
# No register tile has more columns.
WIDE_AXIS = 256


class Axis(NamedTuple):
    """A kernel of `taps` cells sliding along `size` pixels, padded by `before` and `after` cells."""

    size: int
    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @classmethod
    def padded(cls, size: int, taps: int, stride: int, dilation: int, padding: AxisPadding) -> Axis:
        """The axis under one of `PADDINGS`, or under an exact (before, after)."""
        span = (taps - 1) * dilation + 1
        if isinstance(padding, tuple):
            before, after = padding
        elif padding == "same":
            total = max(0, (ceil_div(size, stride) - 1) * stride + span - size)
            before, after = total // 2, total - total // 2
        else:
            before = after = {"valid": 0, "full": span - 1}[padding]
        return cls(size, taps, stride, dilation, before, after)

    @classmethod
    def of_outputs(cls, outputs: int, taps: int, stride: int, dilation: int) -> Axis:
        """The axis without padding that has just that many outputs."""
        return cls((outputs - 1) * stride + (taps - 1) * dilation + 1, taps, stride, dilation)

    @property
    def span(self) -> int:
        """Cells from the first tap to the last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def out(self) -> int:
        """Number of outputs; under 1 when the kernel does not fit."""
        return (self.before + self.size + self.after - self.span) // self.stride + 1

    @property
    def first_edge(self) -> float:
        """Where the first output starts, in pixels, if it is a stride wide and lies at its window's centre."""
        return (self.span - self.stride) / 2 - self.before

    def pads_locally(self, border: str) -> bool:
        """Whether the padding of a run of two or more windows shows only the fill, or that run's own pixels.

        The run then also holds as many pixels as it has windows, or `WIDE_AXIS` of them.
        """
        longer = max(self.before, self.after)
        if border == "constant" and self.size >= WIDE_AXIS:
            return longer < self.span
        return longer <= (0 if border == "wrap" else self.span // 2) and self.before + self.after < self.span

    def reach(self, outputs: int) -> int:
        """Cells that a run of `outputs` neighbouring outputs covers."""
        return (outputs - 1) * self.stride + self.span

    @property
    def phases(self) -> list[range]:
        """The taps, grouped by the cells they visit: each group is a stride-1 kernel on every stride-th cell."""
        period = self.stride // math.gcd(self.stride, self.dilation)
        return [range(first, self.taps, period) for first in range(min(period, self.taps))]

    @property
    def spacing(self) -> int:
        """The dilation of each such stride-1 kernel."""
        return self.dilation // math.gcd(self.stride, self.dilation)


class Geometry(NamedTuple):
    """A batch of images, each with `groups` sets of `channels` channels that meet `filters` filters."""

    batch: int
    rows: Axis
    columns: Axis
    groups: int = 1
    channels: int = 1
    filters: int = 1
    borders: tuple[str, str] = ("constant", "constant")  # of the rows and of the columns

    @property
    def terms(self) -> int:
        """Products in one output."""
        return self.rows.taps * self.columns.taps * self.channels

    @property
    def outputs(self) -> int:
        return self.batch * self.rows.out * self.columns.out * self.groups * self.filters


def border_period(size: int, border: str) -> tuple[int, int]:
    """Outside the image, pixels repeat with a period, or not at all (0). Past `size` they count down from a turn."""
    period = {"wrap": size, "symmetric": 2 * size, "reflect": 2 * size - 2}.get(border, 0) if size > 1 else 0
    return period, period - (border == "symmetric")


def border_index(cells: NDArray[np.intp], size: int, border: str) -> NDArray[np.intp]:
    """The pixel that each cell of a padded axis shows, as in `numpy.pad`. Cells count from the first pixel.

    A constant border shows no pixel, so its cells get -1.
    """
    if border == "constant":
        return np.where((cells >= 0) & (cells < size), cells, -1)
    period, turn = border_period(size, border)
    if not period:
        return cells.clip(0, size - 1)
    phase = cells % period
    return np.where(phase < size, phase, turn - phase)


def read_padding(text: str) -> tuple[AxisPadding, AxisPadding] | None:
    """The padding of rows and columns, from one of `PADDINGS` or from "N", "R,C" or "T,B,L,R". None for other text."""
    if text in PADDINGS:
        return text, text
    match read_whole_numbers(text):
        case [every]:
            return (every, every), (every, every)
        case [rows, columns]:
            return (rows, rows), (columns, columns)
        case [top, bottom, left, right]:
            return (top, bottom), (left, right)
    return None


def read_whole_numbers(text: str) -> list[int]:
    """The numbers in "3", "3,5" or "3x5", of up to nine digits each. Other text has none."""
    parts = re.split("[x,]", text)
    return [int(part) for part in parts] if all(re.fullmatch(r"\s*\+?\d{1,9}\s*", part) for part in parts) else []


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


MOST_COLOUR_CHANNELS = 4


def ends_in_channels(shape: tuple[int, ...], weights_channels: int = 1) -> bool:
    """Whether the last of three axes may be taken for channels when nothing says so. Else it may be a stack's x."""
    *others, last = shape[-3:]
    return last <= MOST_COLOUR_CHANNELS or last < min(others) or last == weights_channels
