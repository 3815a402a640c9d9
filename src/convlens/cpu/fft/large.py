"""The large FFT: all threads share one tile, for a kernel that is too large for a thread's own.

It keeps the accuracy rule as small tiles do, in levels of magnitude. Each level stores the outputs that it serves.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks, transfer
from convlens.cpu.compiler import jit
from convlens.cpu.fft import butterflies, engine, large_task
from convlens.cpu.fft.marks import Marks
from convlens.cpu.planning import fourier_cost, large_tiles, tuning
from convlens.cpu.planning.cost import Plan
from convlens.cpu.planning.large_tiles import Side, Window
from convlens.cpu.planning.problem import CpuProblem
from convlens.cpu.runtime import launch, pool
from convlens.geometry import ceil_div
from convlens.plan.problem import KEPT_BYTES, Array, Dimensions, Layout, Problem, Run

# A level serves windows whose largest pixel is this far under its ceiling. The accuracy rule allows 1000.
REACH = 860
# Scaling leaves this many powers of two between itself and the ends of the computing type.
_HEADROOM = 40
_LINES_A_TASK, _CYCLES_A_POINT = 32, 50


class _ManyLevelsError(Exception):
    """The call is better done anew in small tiles."""


class _Strips(NamedTuple):
    """Planes of rows that have been transformed across. The numbers are bytes."""

    address: int
    strip: int
    plane: int


class _Operand(NamedTuple):
    """Pixels or weights to be loaded: the planes from the first of `dimensions` on, and a window of each."""

    load: jit.Bound
    array: Array
    dimensions: Dimensions
    planes: int
    rows: Window
    columns: Window


class _Transform:
    """The steps of one call, and the memory that they share."""

    def __init__(self, problem: CpuProblem, code: jit.Code, sides: tuple[Side, ...]) -> None:
        self._problem, self._code, self.taps = problem, code, [side.taps for side in sides]
        self.cuts = depth, rows, columns = large_tiles.layout(problem, sides).cuts
        geometry, compute, lanes, is_volume = problem.geometry, problem.compute, problem.lanes, problem.is_volume
        self._point, width = 2 * problem.machine.vector_bytes, columns.size // 2
        self._strip_count, self._along = width // lanes, depth if is_volume else rows
        self._channels = 1 if is_volume else geometry.channels

        # The planes and rows of the pixels, of each kernel, and of the sums, unless those replace the pixels.
        if is_volume:
            shapes = [(max(depth.cells, depth.outputs), rows.size), (self.taps[0], rows.size)]
        else:
            shapes = [(self._channels, max(rows.cells, rows.outputs))]
            shapes += [(self._channels, self.taps[1])] * geometry.filters + [(1, rows.outputs)] * (geometry.filters > 1)
        pitches = [(planes, large_tiles.held_rows(count, lanes) * self._point) for planes, count in shapes]
        ends = [0, *itertools.accumulate(self._strip_count * planes * pitch for planes, pitch in pitches)]
        self._memory = jit.aligned(ends[-1])
        parts = [
            _Strips(jit.address(self._memory) + start, planes * pitch, pitch)
            for start, (planes, pitch) in zip(ends, pitches, strict=False)
        ]
        self.pixels, self.kernels, self.sums = parts[0], parts[1:], parts[-1 if geometry.filters > 1 else 0]

        self.buffer = transfer.Buffer(blocks.pitch(columns.size * compute.itemsize), compute.itemsize, 0, False)
        band, line = lanes * self.buffer.row, blocks.pitch(self._along.size * self._point)
        self._scratch = max(2 * band, (2 + (self._channels > 1)) * line)
        lengths = {"across": width, "down": rows.size, "along": self._along.size}
        # The tables hold the addresses of the twiddle factors, which must stay alive.
        self._schedules = {name: butterflies.schedule(n, compute, name == "across") for name, n in lengths.items()}
        self._settings: jit.Settings = {
            **{name: schedule.table for name, schedule in self._schedules.items()},
            "width": width,
            "height": rows.size,
            "length": self._along.size,
            "row": self.buffer.row,
            "band": band,
            "channels": self._channels,
            "kernel_line": line,
            "sums_line": 2 * line if self._channels > 1 else 0,
        }
        self._store = transfer.storer(problem, self.buffer, 1)
        self.points = width * rows.size * depth.size

    def _run(
        self, name: str, count: int, points: int, settings: jit.Settings, array: Array, dimensions: Dimensions
    ) -> int:
        """`count` tasks of so many `points` each. A step reads or writes at most one of the caller's arrays."""
        bound = self._code.bind(collections.defaultdict(int, {**self._settings, **settings}))
        grid = launch.Grid(count, borders=self._problem.geometry.borders)
        tasks = pool.Tasks(bound, name, count, count * points * _CYCLES_A_POINT, self._scratch, grid)
        return tasks.run(self._memory, dimensions.packed(), array, array)

    def _bits(self, **numbers: float) -> dict[str, int]:
        compute = self._problem.compute
        return dict(
            zip(numbers, np.array([*numbers.values()], compute).view(f"i{compute.itemsize}").tolist(), strict=True)
        )

    def _rows_in(self, operand: _Operand, settings: jit.Settings, marks: Array | None) -> tuple[int, float]:
        rows, columns, compute = operand.rows, operand.columns, self._problem.compute
        bands = ceil_div(rows.cells, self._problem.lanes)
        largest = np.zeros(operand.planes * bands, np.int64)
        settings = {
            **settings,
            **_marks_settings(marks),
            "load": operand.load,
            "largest": largest,
            "bands": bands,
            "rows": rows.cells,
            "columns": columns.cells,
            "first_column": columns.first,
            "top": rows.start + rows.first,
            "left": columns.start + columns.first,
        }
        points = self.cuts[2].size // 2
        negative = self._run("rows_in", len(largest), points, settings, operand.array, operand.dimensions)
        return negative, float(largest.max().astype(f"i{compute.itemsize}").view(compute))

    def survey(self, operand: _Operand, floor: float, marks: Array) -> float:
        """Marks the pixels of at least `floor`, and NaN. It returns the largest of the others."""
        return self._rows_in(operand, self._bits(floor=floor), marks)[1]

    def forward(
        self, operand: _Operand, strips: _Strips, ceiling: float, scale: float, floor: float, marks: Array | None
    ) -> tuple[int, float]:
        """Transforms the values up to `ceiling` along all axes but the last, and surveys them if given `marks`.

        It returns nonzero if one is negative, and the survey's answer.
        """
        first = operand.rows.first if self._problem.is_volume else 0
        # Values far under the level's rounding would only turn subnormal, which is slow.
        faintest = ceiling * float(np.finfo(self._problem.compute).eps) ** 3
        numbers = self._bits(faintest=faintest, ceiling=ceiling, scale=scale, floor=floor)
        places = _strips_settings(strips._replace(address=strips.address + first * self._point))
        found = self._rows_in(operand, places | numbers, marks)
        self._columns(strips, operand.planes, first, operand.rows.cells)
        return found

    def _columns(self, strips: _Strips, planes: int, first: int = 0, rows: int = 0) -> None:
        """With no `rows` it goes backward."""
        if self._problem.is_volume:
            settings = _strips_settings(strips) | {"planes": planes, "first_row": first, "rows": rows}
            self._run("columns", self._strip_count * planes, self.cuts[1].size, settings, self._memory, Dimensions())

    def correlate(self, kernel: _Strips, windows: Sequence[Window]) -> None:
        """From the pixels' strips to those of the sums."""
        is_volume = self._problem.is_volume
        axis, lines, step = (0, self.cuts[1].size, self.pixels.plane) if is_volume else (1, 1, self._point)
        runs, window = ceil_div(lines, _LINES_A_TASK), windows[axis]
        settings = _strips_settings(self.pixels) | {"first": window.first, "cells": window.cells}
        settings |= {"kernel": kernel.address, "kernel_strip": kernel.strip, "kernel_plane": kernel.plane}
        settings |= {"sums": self.sums.address, "sums_strip": self.sums.strip, "outputs": window.outputs}
        settings |= {"taps": self.taps[axis], "step": step, "lines": lines, "runs": runs, "run": _LINES_A_TASK}
        points = min(lines, _LINES_A_TASK) * self._along.size * (self._channels + 1)
        self._run("lines", self._strip_count * runs, points, settings, self._memory, Dimensions())
        self._columns(self.sums, windows[0].outputs)

    def store(
        self,
        target: Array,
        dimensions: Dimensions,
        windows: Sequence[Window],
        marks: Array | None,
        sums: _Strips | None,
        **numbers: float,
    ) -> int:
        """Stores the marked outputs, or all. With no `sums`, each is the number named `blank`."""
        depth, rows, columns = (window.outputs for window in windows)
        bands = ceil_div(rows, self._problem.lanes)
        settings = {
            **(_strips_settings(sums) if sums else {}),
            **_marks_settings(marks),
            **self._bits(**numbers),
            "store": self._store,
            "bands": bands,
            "rows": rows,
            "columns": columns,
        }
        return self._run("rows_out", depth * bands, self.cuts[2].size // 2, settings, target, dimensions)


def _strips_settings(strips: _Strips) -> dict[str, int]:
    return {"strips": strips.address, "strip": strips.strip, "plane": strips.plane}


def _marks_settings(marks: Array | None) -> jit.Settings:
    return {} if marks is None else {"marks": marks, "marks_plane": marks[0].nbytes, "marks_row": marks[0, 0].nbytes}


class _Filter(NamedTuple):
    strips: _Strips
    exponent: int  # its weights were divided by this power of two
    is_unsigned: bool
    bias: float


class Engine:
    def __init__(self, problem: CpuProblem, plan: Plan) -> None:
        self._problem, self._plan, self._limits = problem, plan, np.finfo(problem.compute)
        self._code = jit.compiled(large_task.emit, transfer.vector_type(problem), problem.machine)

    def load(self, weights: Array, bias: Array | None) -> Run:
        weights = weights if weights.nbytes > KEPT_BYTES else weights.copy(order="K")
        return functools.partial(self._run, weights, None if bias is None else bias.copy())

    def _run(self, weights: Array, bias: Array | None, dimensions: bytes, source: Array, target: Array) -> int:
        with contextlib.suppress(_ManyLevelsError):
            biases = [0.0] * weights.shape[3] if bias is None else bias.tolist()
            return self._each_tile(weights, biases, dimensions, source, target)
        plan = fourier_cost.for_many_levels(self._problem, self._plan)
        assert plan is not None
        with np.errstate(all="ignore"):
            return engine.Engine(self._problem, plan).load(weights, bias)(dimensions, source, target)

    def _sides(self, whole: Dimensions, planes: Array) -> list[Side]:
        problem, geometry = self._problem, self._problem.geometry
        has_zeros, sides = large_tiles.fills_with_zero(problem), [Side()]
        if problem.is_volume:
            shown = np.flatnonzero(planes) if has_zeros and planes.any() else (0, planes.size - 1)
            sides = [Side(whole.all_images, geometry.channels, int(shown[0]), int(shown[-1]) + 1)]
        own = (
            (whole.all_rows, whole.row_before, whole.row_size),
            (whole.all_columns, whole.column_before, whole.column_size),
        )
        for axis, border, (outputs, before, size) in zip(geometry[1:3], geometry.borders, own, strict=True):
            side = Side(outputs, axis.taps, before, before + size)
            sides.append(side if has_zeros and border == "constant" else side.without_zeros())
        return sides

    def _exponent(self, size: float) -> int:
        most = self._limits.maxexp - _HEADROOM
        return max(-most, min(math.frexp(size)[1], most))

    @np.errstate(all="ignore")
    def _each_tile(self, weights: Array, bias: list[float], dimensions: bytes, source: Array, target: Array) -> int:
        problem, geometry, whole, found = self._problem, self._problem.geometry, Dimensions.unpacked(dimensions), 0
        skipped, sides = zip(*(side.trimmed() for side in self._sides(whole, source)), strict=True)
        planes, down, across = (slice(first, first + side.taps) for first, side in zip(skipped, sides, strict=True))
        weights = weights[down, across, planes if problem.is_volume else slice(None)]
        transform = _Transform(problem, self._code, sides)
        load = transfer.loader(problem, transform.buffer, 1)
        tiles = [side.windows(cut.outputs) for side, cut in zip(sides, transform.cuts, strict=True)]
        one = whole._replace(all_images=1, all_rows=1, all_columns=1)
        one = one._replace(row_before=whole.row_before - skipped[1], column_before=whole.column_before - skipped[2])

        for group in range(geometry.groups):
            if not (problem.shared and group):
                own = range(group * geometry.filters, (group + 1) * geometry.filters)
                filters = [self._filter(transform, n % len(own), weights[..., n], bias[n]) for n in own]
            for image, *windows in itertools.product(range(1 if problem.is_volume else whole.all_images), *tiles):
                depth, rows, columns = windows
                source_offset = whole.source_offset + group * geometry.channels * whole.source_channel
                source_offset += (image + skipped[0] + depth.start + depth.first) * whole.source_image
                target_offset = whole.target_offset + group * geometry.filters * whole.target_channel
                target_offset += (image + depth.start) * whole.target_image
                target_offset += rows.start * whole.target_row + columns.start * whole.target_column
                moved = one._replace(source_offset=source_offset, target_offset=target_offset)
                count = depth.cells if problem.is_volume else geometry.channels
                found |= self._tile(
                    transform, _Operand(load, source, moved, count, rows, columns), windows, filters, target
                )
        return found

    def _filter(self, transform: _Transform, number: int, weights: Array, bias: float) -> _Filter:
        """Its spectrum also carries the backward transform's 1 / points."""
        problem, (rows, columns, planes) = self._problem, weights.shape
        layout = Layout(problem.compute, weights.strides[1], weights.strides[2])
        as_image = Problem(problem.geometry, problem.smallest, False, layout, layout, problem.compute)
        load = transfer.loader(CpuProblem(as_image, problem.machine), transform.buffer, 1)
        steps = dict(zip(("source_row", "source_column", "source_channel"), weights.strides, strict=True))
        dimensions = Dimensions(row_size=rows, column_size=columns, **steps)
        operand = _Operand(load, weights, dimensions, planes, Window(0, 1, 0, rows), Window(0, 1, 0, columns))
        lowest, strips = float(weights.min()), transform.kernels[number]
        largest = max(float(weights.max()), -lowest)
        exponent = self._exponent(largest)
        transform.forward(operand, strips, largest, math.ldexp(1 / transform.points, -exponent), 0, None)
        return _Filter(strips, exponent, lowest >= 0, bias)

    def _tile(
        self, transform: _Transform, pixels: _Operand, windows: Sequence[Window], filters: list[_Filter], target: Array
    ) -> int:
        found, dimensions = 0, pixels.dimensions
        for served, level in self._levels(transform, pixels, Marks(windows, transform.taps)):
            for number, filter in enumerate(filters):
                own = dimensions._replace(target_offset=dimensions.target_offset + number * dimensions.target_channel)
                store = functools.partial(transform.store, target, own, windows, served, bias=filter.bias)
                if isinstance(level, float):
                    found |= store(None, blank=level)
                    continue
                exponent, has_negative = level[0] + filter.exponent, level[1]
                transform.correlate(filter.strips, windows)
                found |= store(
                    transform.sums,
                    # In two factors, since their product may lie outside the computing type.
                    scale=2.0 ** (exponent // 2),
                    scale_again=2.0 ** (exponent - exponent // 2),
                    least=0 if filter.is_unsigned and not has_negative else -math.inf,
                )
        return found

    def _levels(
        self, transform: _Transform, pixels: _Operand, cells: Marks
    ) -> Iterator[tuple[Array | None, float | tuple[int, int]]]:
        """Outputs, or None for all, each time with their one value, or with the level that is now in the strips.

        A level is the power of two that its pixels were divided by, and whether one of them is negative.
        """
        marks, least = np.zeros((pixels.planes, *cells.shape), np.uint64), float(self._limits.smallest_subnormal)

        def forward(ceiling: float, marks: Array | None) -> tuple[tuple[int, int], float]:
            exponent, floor = self._exponent(ceiling), max(ceiling / REACH, least)
            negative, below = transform.forward(pixels, transform.pixels, ceiling, 2.0**-exponent, floor, marks)
            return (exponent, negative), below

        top = transform.survey(pixels, math.inf, marks)
        spoiled = cells.reached(marks) if marks.any() else None
        level, ceiling = forward(top, marks)
        if spoiled is None and cells.surely_reach_all(marks):
            yield None, level
            return
        left = cells.everywhere()
        if spoiled is not None:
            left &= ~spoiled
            yield spoiled, math.nan
        if (served := cells.reached(marks) & left).any():
            left &= ~served
            yield served, level
        if left.any():
            transform.survey(pixels, least, marks)
            yield left & ~(nonzero := cells.reached(marks)), 0.0
            left &= nonzero
        if left.any() and fourier_cost.for_many_levels(self._problem, self._plan):
            transform.survey(pixels, max(ceiling / REACH**tuning.LARGE_FFT_MANY_LEVELS, least), marks)
            if (left & ~cells.reached(marks)).any():
                raise _ManyLevelsError
        while left.any():
            below = transform.survey(pixels, max(ceiling / REACH, least), marks)
            if (served := cells.reached(marks) & left).any():
                left &= ~served
                yield served, forward(ceiling, None)[0]
            ceiling = below
