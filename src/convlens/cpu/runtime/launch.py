"""Emits the one way into every loop: it binds a call's dimensions, and runs a slice of its tasks.

Python passes a tuple, whose arrays and bytes are read through their objects. That costs a tenth of passing their
addresses, and keeps them alive while the loop runs without the GIL.
"""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import NamedTuple

from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import FRAME, Function, Module, Record
from convlens.cpu.planning.tuning import SCRATCH_BYTES
from convlens.cpu.runtime import workers
from convlens.geometry import border_period
from convlens.plan.problem import Dimensions

# Where CPython keeps a tuple's items and a bytes object's bytes, and NumPy an array's address.
_ITEMS, _BYTES, _DATA = tuple.__basicsize__, bytes.__basicsize__ - 1, jit.DATA_OFFSET
# `control` is the first task, shifted by this, and the number of threads.
THREAD_BITS = 9


class Along(NamedTuple):
    """How the result is cut along its rows or its columns."""

    block: int = 1
    phases: int = 1  # of a dilation, each with blocks of its own
    thinnest: int = 0  # the least that a part next to the interior may have; 0 if nothing is read in place
    stride: int = 1
    span: int = 1


class Positions(NamedTuple):
    """Steps along one axis of the source, which is named as in `Dimensions`."""

    stride: str
    steps: Sequence[int]


class Grid(NamedTuple):
    """How many tasks a call has. `others` is the count of blocks along the axes that all calls of a class share."""

    others: int
    images: int = 1
    rows: Along = Along()
    columns: Along = Along()
    borders: tuple[str, str] = ("constant", "constant")
    # For a window that is read in place: each term lies at the sum of one position of each, the last running fastest.
    terms: tuple[Positions, ...] = ()

    def tasks(self, images: int, rows: int, columns: int) -> int:
        down, across = (
            each.phases * -(-size // (each.phases * each.block))
            for each, size in ((self.rows, rows), (self.columns, columns))
        )
        return self.others * -(-images // self.images) * down * across


_AXIS_FIELDS = (*Along._fields, "period_slope", "period_start", "turn_start")
_PLAN_FIELDS = (
    *("task", "job", "slice", "others", "images", "lists_terms"),
    *(f"{axis}_{field}" for axis in ("row", "column") for field in _AXIS_FIELDS),
    "terms",
)


def plan_of(task: int, job: int, slice: int, grid: Grid) -> bytes:
    """What `launch` needs of a class of calls."""
    numbers = [task, job, slice, grid.others, grid.images, len(grid.terms)]
    for along, border in zip((grid.rows, grid.columns), grid.borders, strict=True):
        # A border's period and its turn are linear in the image's size.
        (period, turn), (next_period, _) = border_period(2, border), border_period(3, border)
        slope = next_period - period
        numbers += (*along, slope, period - 2 * slope, turn - 2 * slope)
    for stride, steps in grid.terms:
        numbers += (8 * FRAME.index(stride), len(steps), *steps)
    return array.array("q", numbers).tobytes()


def _emit_list_terms(module: Module) -> Function:
    fn = module.function("list_terms", "positions table")
    positions, entry, axes = fn.args.positions, fn.variable(fn.args.table), []
    for _ in range(3):
        stride, count = (fn.frame.address + positions.load()).load(), (positions + 8).load()
        axes.append((stride, positions + 16, positions := positions + 16 + 8 * count))
    (outer_stride, *outer), (middle_stride, *middle), (inner_stride, *inner) = axes
    for first in fn.range(outer[0], outer[1], 8):
        for second in fn.range(middle[0], middle[1], 8):
            start = first.load() * outer_stride + second.load() * middle_stride
            for third in fn.range(inner[0], inner[1], 8):
                entry.value.store(start + third.load() * inner_stride)
                entry.value += 8
    return fn


def _emit_bind_axis(module: Module) -> Function:
    """Works out one axis of the frame. It returns 0 if that axis has no interior that can be read in place."""
    fn = module.function("bind_axis", "along size before outputs derived", hot=False)
    along = Record(fn.args.along, _AXIS_FIELDS)
    size, before, outputs, thinnest, stride = (
        fn.args.size,
        fn.args.before,
        fn.args.outputs,
        along.thinnest,
        along.stride,
    )
    blocks = ((outputs - 1) // (along.phases * along.block) + 1) * along.phases
    period = (size > 1).select(along.period_slope * size + along.period_start, 0)
    turn = along.period_slope * size + along.turn_start
    start = (before > 0).select(((before + stride - 1) // stride).max(thinnest), 0)
    inside = (before + size - along.span + stride).max(0) // stride
    stop = (inside >= outputs).select(outputs, inside.min(outputs - thinnest))
    for n, value in enumerate((blocks, period, turn, fn.value(0), start, stop, outputs)):
        (fn.args.derived + 8 * n).store(value)
    fn.result.value = ((thinnest > 0) & (stop - start >= thinnest)).select(1, 0)
    return fn


def emit(_: None) -> Module:
    """`launch(job, arguments, control)` returns twice the next task, or 0 after the last, plus 1 if a task found NaN.

    `arguments` is (plan, dimensions, source, target, weights, scratch).
    """
    module = Module()
    lead, list_terms, bind_axis = workers.emit(module), _emit_list_terms(module), _emit_bind_axis(module)
    fn = module.function("launch", "arguments control", hot=False, makes_frame=True)
    items = [(fn.args.arguments + (_ITEMS + 8 * n)).load() for n in range(6)]
    plan, dimensions, frame = Record(items[0] + _BYTES, _PLAN_FIELDS), items[1] + _BYTES, fn.frame
    source, target, weights, scratch = ((array + _DATA).load() for array in items[2:])

    for at in fn.range(0, 8 * len(Dimensions._fields), 8):
        (frame.address + at).store((dimensions + at).load())
    frame.place("source").store(source + frame.source_offset)
    frame.place("target").store(target + frame.target_offset)
    frame.place("weights").store(weights)
    frame.place("blocks_images").store((frame.all_images - 1) // plan.images + 1)
    has_interior = fn.value(1)
    for axis in ("row", "column"):
        sizes = frame[f"{axis}_size"], frame[f"{axis}_before"], frame[f"all_{axis}s"]
        has_interior &= fn.call(bind_axis, plan.place(f"{axis}_block"), *sizes, frame.place(f"blocks_{axis}s"))
    with fn.when(has_interior.equals(0)):
        for axis in ("row", "column"):
            for end in ("start", "stop"):
                frame.place(f"{axis}_interior_{end}").store(frame[f"all_{axis}s"])
    with fn.when(has_interior.differs(0) & plan.lists_terms.differs(0)):
        frame.place("terms").store(scratch + SCRATCH_BYTES)
        fn.call(list_terms, plan.place("terms"), frame.terms)

    count = plan.others * frame.blocks_images * frame.blocks_rows * frame.blocks_columns
    first, threads = fn.args.control >> THREAD_BITS, fn.args.control & ((1 << THREAD_BITS) - 1)
    last = count.min(first + plan.slice * threads)
    found = fn.call(lead, plan.task, plan.job, scratch, first, last, threads.min(last - first))
    fn.result.value = (last < count).select(last << 1, 0) | found.differs(0).select(1, 0)
    return module
