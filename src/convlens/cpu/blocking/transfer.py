"""Loads a window of the padded image into a thread's buffer, and stores a buffer of results.

Every method shares these two routines, so borders, types and odd layouts are dealt with here alone.
"""

from __future__ import annotations

import sys
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import copy
from convlens.cpu.compiler import convert, jit
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value
from convlens.cpu.planning import tuning
from convlens.cpu.planning.problem import CpuProblem
from convlens.plan.problem import Layout

ENDLESS = 1 << 60
_LOADING = "image buffer row rows column columns channels"


class Buffer(NamedTuple):
    """Bytes from one row, column and channel of a buffer to the next. One of the last two is one value."""

    row: int
    column: int
    channel: int
    channels_last: bool
    as_stored: bool = False  # it holds integer pixels unconverted
    reports_sign: bool = False  # its loader returns nonzero if a pixel or the fill that it loaded is negative


class Spec(NamedTuple):
    copy: copy.Copy
    channels_last: bool
    fills: bool = False  # the loader meets a constant border
    indirect: bool = False


def vector_type(problem: CpuProblem) -> Type:
    return Type(problem.compute.kind == "f", 8 * problem.compute.itemsize, problem.lanes)


def loader(problem: CpuProblem, buffer: Buffer, channels: int, steps: tuple[int, int] = (1, 1)) -> jit.Bound:
    """`(image, buffer, row, rows, column, columns, channels)` loads every `steps`-th cell of the padded image."""
    fill = 0
    if problem.shows_fill:
        bits = np.array(problem.fill, problem.source.dtype if buffer.as_stored else problem.compute).tobytes()
        fill = int.from_bytes(bits, sys.byteorder, signed=True)
    at_once = 1 if problem.indirect else channels
    spec = _spec(problem, problem.source, buffer, False, problem.geometry.columns.size, at_once, steps[1])
    return jit.compiled(_emit_load, spec, problem.machine).bind(
        {**_steps(buffer), **borders(problem, steps), "fill": fill}
    )


def storer(problem: CpuProblem, buffer: Buffer, channels: int, steps: tuple[int, int] = (1, 1)) -> jit.Bound:
    """`(target, buffer, rows, columns, channels)` stores to every `steps`-th output; nonzero if an integer was NaN."""
    spec = _spec(problem, problem.target, buffer, True, problem.geometry.columns.out, channels, steps[1])
    is_large = problem.outputs * problem.compute.itemsize > tuning.NONTEMPORAL_FROM_BYTES
    if is_large and problem.target.dtype == problem.compute:
        spec = spec._replace(copy=spec.copy._replace(nontemporal=spec.copy.path == "dense"))
    return jit.compiled(_emit_store, spec, problem.machine).bind({**_steps(buffer), **borders(problem, steps)})


def call(routine: Value, *operands: Operand, frame: Value | None = None) -> Value:
    """Emit a call of bound code that is a setting of the job. A `frame` stands in for the call's own."""
    fn = routine.fn
    return fn.call_address((routine - 8).load(), routine, fn.frame.address if frame is None else frame, *operands)


def _spec(
    problem: CpuProblem, array: Layout, buffer: Buffer, storing: bool, columns: int, channels: int, step: int
) -> Spec:
    along, across = (columns, array.column * step), (channels, array.channel)
    (runs, run_step), (length, value_step) = (along, across) if buffer.channels_last else (across, along)
    vector = convert.stored_type(array.dtype, problem.lanes) if buffer.as_stored else vector_type(problem)
    suited = copy.Copy.suiting(array.dtype, vector, storing, runs, length, run_step, value_step)
    if not storing:
        suited = suited._replace(reads=problem.reads, reports_sign=buffer.reports_sign and problem.may_be_negative)
    return Spec(suited, buffer.channels_last, problem.shows_fill and not storing, problem.indirect and not storing)


def _steps(buffer: Buffer) -> dict[str, int]:
    return {
        "buffer_row": buffer.row,
        "buffer_column": buffer.column,
        "buffer_channel": buffer.channel,
        "buffer_run": buffer.column if buffer.channels_last else buffer.channel,
    }


def borders(problem: CpuProblem, steps: tuple[int, int] = (1, 1)) -> dict[str, int]:
    """The settings that `stretch` reads."""
    rows, columns = (border == "constant" for border in problem.geometry.borders)
    return {"row_step": steps[0], "column_step": steps[1], "row_constant": rows, "column_constant": columns}


class Stretch(NamedTuple):
    """Cells that show evenly spaced pixels."""

    pixel: Value
    step: Value
    cells: Value
    filled: Value  # they show a constant border


def stretch(fn: Function, name: str, first: Value, done: Value, total: Value) -> Stretch:
    """The next cells of the padded "row" or "column" axis, when `done` of `total` from `first` on are done."""
    size, step, period = fn.frame[f"{name}_size"], fn.job[f"{name}_step"], fn.frame[f"{name}_period"]
    cell = first + done * step - fn.frame[f"{name}_before"]
    outside = (cell < 0) | (cell >= size)
    pixel = fn.variable(cell.max(0).min(size - 1))
    direction = fn.variable(outside.select(0, step))
    room = fn.variable(outside.select((cell < 0).select(-cell, ENDLESS), size - cell))
    with fn.when(outside & (period > 0)):
        phase = (cell % period + period) % period
        onward = phase < size
        pixel.value = onward.select(phase, fn.frame[f"{name}_turn"] - phase)
        direction.value = onward.select(step, -step)
        room.value = onward.select(size, period) - phase
    cells = ((room.value + step - 1) // step).min(total - done)
    return Stretch(pixel.value, direction.value, cells, outside & fn.job[f"{name}_constant"].differs(0))


def _ordered(spec: Spec, columns: Value, channels: Value) -> tuple[Value, Value]:
    """What belongs to the runs, and what to the values in a run."""
    return (columns, channels) if spec.channels_last else (channels, columns)


def _emit_fill(module: Module, spec: copy.Copy) -> Function:
    vector = spec.vector
    fn = module.function("fill", "buffer rows runs length")
    buffer, rows, runs, length = fn.args
    fill, itemsize = convert.interpret(fn.job.place("fill").load(vector.scalar), spec.reads), vector.scalar.size
    if spec.reports_sign:
        convert.report_negative(fill)
    whole = length - length % vector.lanes
    for row in fn.range(0, rows):
        for run in fn.range(0, runs):
            start = buffer + row * fn.job.buffer_row + run * fn.job.buffer_run
            for at in fn.range(0, whole, vector.lanes):
                (start + at * itemsize).store(fill.splat(vector.lanes))
            for at in fn.range(whole, length):
                (start + at * itemsize).store(fill)
    return fn


def _emit_load(spec: Spec) -> Module:
    module = Module()
    copy_box, fill_box = copy.emit(module, spec.copy), _emit_fill(module, spec.copy) if spec.fills else None
    fn = module.function("planes" if spec.indirect else "entry", _LOADING, hot=False)
    image, buffer, row, rows, column, columns, channels = fn.args
    job, y = fn.job, fn.variable(0)
    with fn.repeat_while(lambda: y.value < rows):
        down, x = stretch(fn, "row", row, y.value, rows), fn.variable(0)
        with fn.repeat_while(lambda: x.value < columns):
            across = stretch(fn, "column", column, x.value, columns)
            held = buffer + y.value * job.buffer_row + x.value * job.buffer_column
            box = (down.cells, *_ordered(spec, across.cells, channels))
            filled = down.filled | across.filled | image.equals(0)
            if fill_box:
                with fn.when(filled):
                    fn.result.value |= fn.call(fill_box, held, *box)
            with fn.when(~filled) if fill_box else nullcontext():
                stored = image + down.pixel * fn.frame.source_row + across.pixel * fn.frame.source_column
                steps = _ordered(spec, across.step * fn.frame.source_column, fn.frame.source_channel)
                fn.result.value |= fn.call(copy_box, stored, held, *box, down.step * fn.frame.source_row, *steps)
            x.value += across.cells
        y.value += down.cells
    if spec.indirect:
        _emit_each_listed(module, fn)
    return module


def _emit_each_listed(module: Module, load: Function) -> None:
    fn = module.function("entry", _LOADING, hot=False)
    table, buffer, *window, channels = fn.args
    for channel in fn.range(0, channels):
        plane = (table + channel * fn.frame.source_channel).load()
        fn.result.value |= fn.call(load, plane, buffer + channel * fn.job.buffer_channel, *window, 1)


def _emit_store(spec: Spec) -> Module:
    module = Module()
    copy_box = copy.emit(module, spec.copy)
    fn = module.function("entry", "target buffer rows columns channels", hot=False)
    target, buffer, rows, columns, channels = fn.args
    frame, box = fn.frame, _ordered(spec, columns, channels)
    steps = _ordered(spec, frame.target_column * fn.job.column_step, frame.target_channel)
    fn.result.value = fn.call(copy_box, target, buffer, rows, *box, frame.target_row * fn.job.row_step, *steps)
    return module
