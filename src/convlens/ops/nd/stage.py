"""One problem for the engine, run over arrays of any number of axes.

Two axes become its rows and columns, one its interleaved channels and one its batch. Python loops over any others.
Where the kernel slides along further axes, a table lists the planes that each window meets.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.planning import tuning
from convlens.geometry import Axis, Geometry, border_index, ceil_div
from convlens.ops.nd.source import SHORT_AXIS, Slide, Source
from convlens.ops.nd.weights import Weights, dispatcher_of
from convlens.ops.shapes import Form, Shape
from convlens.plan import factors
from convlens.plan.problem import FAR, PACKING, Array, DType, Layout, Problem, Run, size_class, stride_class

LONGEST_TABLE, _MOST_KEPT_LAUNCHES, _LONGEST_KEPT_TABLE = 1 << 17, 16, 1 << 10
# More neighbours than this that the kernel leaves apart fill a vector by themselves.
_MOST_INTERLEAVED = 15
_FILLED = -(1 << 56)  # no sum of such offsets and an address is positive


class _Line(NamedTuple):
    """An axis, or several plain ones merged. Steps are in bytes, from pixel to pixel and from output to output."""

    outputs: int
    source: int
    target: int
    slide: Slide
    axis: int = -1  # if it is not plain

    @property
    def distance(self) -> float:
        return abs(self.source) or math.inf


_UNIT = _Line(1, 0, 0, Slide(1))


def _merged(lines: Iterable[_Line]) -> list[_Line]:
    """From the innermost, with those that follow each other in both arrays as one."""
    merged: list[_Line] = []
    for line in sorted(lines, key=lambda line: line.distance):
        if merged and (line.source, line.target) == (
            merged[-1].source * (n := merged[-1].outputs),
            merged[-1].target * n,
        ):
            merged[-1] = merged[-1]._replace(outputs=n * line.outputs, slide=Slide(n * line.outputs))
        else:
            merged.append(line)
    return merged


class Stage:
    """A `Filter` into targets of one form. `plane` has the axes, at most two, that the engine slides along."""

    def __init__(
        self, source: Source, weights: Weights, plane: Sequence[int], target: Form, compute: DType, method: str
    ) -> None:
        own, plain, self._listed = list[_Line](), list[_Line](), list[_Line]()
        self._plain_steps = [step * slide.is_plain for step, slide in zip(source.strides, source.slides, strict=True)]
        for axis, (count, target_step, step, slide) in enumerate(zip(*target[:2], *source[1:3], strict=True)):
            if not slide.is_plain:
                (own if axis in plane else self._listed).append(_Line(count, step, target_step, slide, axis))
            elif count > 1:
                plain.append(_Line(count, step * slide.stride, target_step, Slide(count)))
        plain, groups = _merged(plain), _UNIT
        is_inner = plain and not self._listed and all(plain[0].distance < line.distance for line in own)
        if is_inner and (len(own) == 2 or (plain[0].outputs <= _MOST_INTERLEAVED and len(own) + len(plain) > 1)):
            groups = plain.pop(0)
        while len(own) < 2:
            own.append(plain.pop(0) if plain else _UNIT)
        columns, rows = sorted(own, key=lambda line: (line.outputs < SHORT_AXIS, line.distance))

        self._channels = math.prod([line.slide.taps for line in self._listed])
        self._is_volume = is_volume = (
            len(self._listed) == 1
            and math.prod(weights.shape) >= tuning.VOLUME_FROM_TERMS
            and all(line.slide[2:4] == (1, 1) for line in (rows, columns, *self._listed))
        )
        outer = sorted(plain + self._listed, key=lambda line: (is_volume and line.axis >= 0, line.outputs))
        self._rows, self._columns, self._images, self._outer = rows, columns, outer.pop() if outer else _UNIT, outer
        entries = 1 if is_volume else self._channels  # that each image adds to the table
        self._at_once = min(self._images.outputs, max(1, LONGEST_TABLE // entries) if self._listed else 1 << 62)

        def steps(dtype: DType, width: int, column: int, channel: int) -> tuple[int, int]:
            """An axis of length 1 gets the stride that lets the fastest loops run."""
            return (
                column if width > 1 else dtype.itemsize * groups.outputs,
                channel if groups.outputs > 1 else dtype.itemsize,
            )

        def layout(dtype: DType, steps: tuple[int, int]) -> Layout:
            return Layout(dtype, *(stride_class(each, groups.outputs, dtype.itemsize) for each in steps))

        reading = steps(source.dtype, columns.slide.size, columns.source, groups.source)
        writing = steps(target[2], columns.outputs, columns.target, groups.target)
        self._steps = (
            *(
                (8 * entries, rows.source, reading[0], 8)
                if self._listed
                else (self._images.source, rows.source, *reading)
            ),
            *(self._images.target, rows.target, *writing),
        )
        classes = size_class(rows.outputs, False), size_class(columns.outputs, False)
        down, across = (
            Axis.of_outputs(size[1], *line.slide[1:4]) for size, line in zip(classes, (rows, columns), strict=True)
        )
        borders = rows.slide.border, columns.slide.border
        geometry = Geometry(
            size_class(self._at_once, True)[1],
            down,
            across,
            groups.outputs,
            self._channels,
            1,
            (borders[0] or "edge", borders[1] or "edge"),
        )
        self._problem = Problem(
            geometry,
            (classes[0][0], classes[1][0]),
            any(borders),
            layout(source.dtype, (reading[0], FAR) if self._listed else reading),
            layout(target[2], writing),
            compute,
            source.fill,
            shared=True,
            reads=source.reads,
            indirect=bool(self._listed),
            is_volume=is_volume,
            pads_locally=columns.slide.pads_locally or not columns.slide.border,
        )
        self._weights, self._method, self._outputs = weights, method, math.prod(target[0])
        self._roles = tuple([line.axis for line in (rows, columns, *self._listed) if line.axis >= 0])
        self._run: Run | None = None
        self._kept: tuple[Shape | None, list[tuple[bytes, Array | None]]] = None, []

    def __call__(self, source: Array, target: Array, firsts: Shape) -> int:
        run, (known, launches), found = self._run or self._load(), self._kept, 0
        for dimensions, offsets in launches if known == firsts else self._launches(firsts):
            table = source if offsets is None else np.maximum(offsets + dispatch.address(source), 0)
            found |= run(dimensions, table, target)
        return found

    @np.errstate(all="ignore")  # whatever the caller has set, a weight may underflow
    def _load(self) -> Run:
        self._run = run = self._weights.packed(self._problem, self._method, self._roles)
        return run

    def _launches(self, firsts: Shape) -> Iterable[tuple[bytes, Array | None]]:
        count = math.prod([line.outputs for line in self._outer]) * ceil_div(self._images.outputs, self._at_once)
        if count > _MOST_KEPT_LAUNCHES or (
            self._listed and count * self._at_once * self._channels > _LONGEST_KEPT_TABLE
        ):
            return self._each_launch(firsts)
        self._kept = firsts, (launches := list(self._each_launch(firsts)))
        return launches

    def _each_launch(self, firsts: Shape) -> Iterator[tuple[bytes, Array | None]]:
        rows, columns, images = self._rows, self._columns, self._images
        top, left = (-firsts[line.axis] if line.axis >= 0 else 0 for line in (rows, columns))
        sizes = rows.outputs, columns.outputs, rows.slide.size, columns.slide.size, top, left
        origin, lines = sum(map(operator.mul, firsts, self._plain_steps)), (images, *self._outer)
        for starts in itertools.product(
            range(0, images.outputs, self._at_once), *(range(line.outputs) for line in self._outer)
        ):
            count = min(self._at_once, images.outputs - starts[0])
            source = origin + sum(
                [start * line.source for start, line in zip(starts, lines, strict=True) if line.axis < 0]
            )
            target = sum([start * line.target for start, line in zip(starts, lines, strict=True)])
            if self._listed:
                outputs = {line.axis: start for start, line in zip(starts, lines, strict=True)}
                yield PACKING.pack(count, *sizes, *self._steps, 0, target), self._table(firsts, outputs, count) + source
            else:
                yield PACKING.pack(count, *sizes, *self._steps, source, target), None

    def _table(self, firsts: Shape, starts: dict[int, int], count: int) -> Array:
        """The offset of the plane that each of `count` images meets under each plane of the kernel.

        The windows of a volume overlap in the table, as one window of all their planes would.
        """
        count, shared = (1, count - 1) if self._is_volume else (count, 0)
        table = np.arange(count)[:, None] * (self._images.source if self._images.axis < 0 else 0)
        for line in self._listed:
            size, taps, stride, dilation, border, _ = line.slide
            outputs = starts[line.axis] + np.arange(count if line is self._images else 1)
            cells = firsts[line.axis] + outputs[:, None] * stride + np.arange(taps + shared) * dilation
            pixels = border_index(cells, size, border) if border else cells
            offsets = np.where(pixels < 0, _FILLED, pixels * line.source)
            table = (table[:, :, None] + offsets[:, None, :]).reshape(count, -1)
        return table

    @np.errstate(all="ignore")
    def estimate(self) -> dispatch.Estimate:
        weights = self._weights.for_engine(self._problem, self._roles)
        return dispatcher_of(self._problem, self._method).estimate(weights, self._outputs)

    def cycles(self) -> float:
        return min(self.estimate().costs.values())

    @np.errstate(all="ignore")
    def errs_in_proportion(self) -> bool:
        """Whether the error shrinks with the weights in play. No weight may be negative."""
        weights = self._weights.for_engine(self._problem, self._roles)
        if isinstance(weights, factors.Factors):
            return True
        plan, split = dispatcher_of(self._problem, self._method).choose(weights)
        if split is None:
            return plan.method in ("direct", "layer")
        terms = np.einsum("ry,rx->yx", split.down[0], split.across[0])
        kernel = factors.matrices(weights).reshape(terms.shape)
        return bool(split.terms.min() >= 0) and factors.matches_each_weight(terms, kernel, self._problem.compute)
