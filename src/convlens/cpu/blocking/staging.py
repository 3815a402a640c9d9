"""Lays a block's window out in a buffer, when it holds padding or is not in the computing type or order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks, transfer
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Function, Value
from convlens.cpu.planning.problem import CpuProblem
from convlens.geometry import Axis
from convlens.plan.problem import Array


class Strips(NamedTuple):
    """One axis of the buffer: strips of every `step`-th cell, so that wide gaps between taps take no room."""

    step: int
    pace: int  # buffer cells from one output to the next
    table: list[tuple[int, int, int]]  # each strip's first cell, extra cells and position
    positions: Array  # of each tap, for the first output
    length: int

    @classmethod
    def along(cls, axis: Axis, outputs: int, by_phase: bool) -> Strips:
        """`by_phase` puts the cells that one tap meets side by side."""
        step = axis.stride if by_phase else 1
        pace = axis.stride // step
        reach = (outputs - 1) * pace + 1
        spacing = axis.spacing if by_phase else axis.dilation
        groups = axis.phases if by_phase else [range(axis.taps)]
        if spacing > reach:
            groups = [range(tap, tap + 1) for tap in range(axis.taps)]
        table, positions, length = [], np.empty(axis.taps, np.int64), 0
        for taps in groups:
            extra = (len(taps) - 1) * spacing
            table.append((taps.start * axis.dilation, extra, length))
            positions[taps.start : taps.stop : taps.step] = range(length, length + extra + 1, spacing)
            length += reach + extra
        return cls(step, pace, table, positions, length)

    @classmethod
    def of_one_output(cls, axis: Axis) -> Strips:
        """Its taps side by side, in one strip."""
        return cls(axis.dilation, 1, [(0, axis.taps - 1, 0)], np.arange(axis.taps, dtype=np.int64), axis.taps)


class Stage(NamedTuple):
    rows: Strips
    columns: Strips
    buffer: transfer.Buffer
    channels: int

    @property
    def image_bytes(self) -> int:
        return self.rows.length * self.buffer.row

    def settings(self, problem: CpuProblem, needed: bool = True) -> jit.Settings:
        steps = (self.rows.step, self.columns.step)
        named: dict[str, int | Array | jit.Bound] = {
            "load": transfer.loader(problem, self.buffer, self.channels, steps) if needed else 0,
            "stage_channels": self.channels,
            "stage_image": self.image_bytes,
            "stage_row": self.buffer.row,
            "stage_column": self.buffer.column,
        }
        for name, strips in (("row", self.rows), ("column", self.columns)):
            named[f"{name}_strips"] = np.array(strips.table, np.int64)
            named[f"{name}_strip_count"] = len(strips.table)
            named[f"{name}_pace"] = strips.pace
        return named


def load(fn: Function, block: blocks.Block, buffer: Value) -> Value:
    """Emit the loading of a block's window. Nonzero means a negative pixel, if the buffer `reports_sign`."""
    job, negative = fn.job, fn.variable(0)

    def strip(name: str, index: Value, outputs: blocks.Span) -> tuple[Value, Value, Value]:
        first, extra, position = ((job[f"{name}_strips"] + 24 * index + 8 * n).load() for n in range(3))
        cells = (outputs.size - 1) * job[f"{name}_pace"] + 1 + extra
        return outputs.start * job[f"{name}_stride"] + first, cells, position * job[f"stage_{name}"]

    for image in fn.range(0, block.images.size):
        pixels = blocks.source_of(fn, block) + image * fn.frame.source_image
        for down in fn.range(0, job.row_strip_count):
            row, rows, row_offset = strip("row", down, block.rows)
            for across in fn.range(0, job.column_strip_count):
                column, columns, column_offset = strip("column", across, block.columns)
                held = buffer + image * job.stage_image + row_offset + column_offset
                negative.value |= transfer.call(job.load, pixels, held, row, rows, column, columns, job.stage_channels)
    return negative.value
