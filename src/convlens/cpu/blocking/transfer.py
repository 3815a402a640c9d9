"""Loads a window of the padded image into a thread's buffer, and stores a buffer of results.

Every method shares these two routines, so borders, types and odd layouts are dealt with here alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import copy
from convlens.cpu.compiler import convert, jit
from convlens.cpu.compiler.ir import Function, Module, Operand, Type, Value
from convlens.geometry import Axis, Geometry, border_period
from convlens.plan.problem import Layout, Problem

ENDLESS = 1 << 60
# A larger result has left the cache by the time anyone reads it.
UNCACHED_BYTES = 48 << 20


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


def vector_type(problem: Problem) -> Type:
    return Type(True, 8 * problem.compute.itemsize, problem.lanes)


def loader(problem: Problem, buffer: Buffer, channels: int, steps: tuple[int, int] = (1, 1)) -> jit.Bound:
    """`(image, buffer, row, rows, column, columns, channels)` loads every `steps`-th cell of the padded image."""
    geometry = problem.geometry
    fill = np.zeros(1, np.int64)
    if geometry.shows_fill:
        fill.view(problem.source.dtype if buffer.as_stored else problem.compute)[0] = problem.fill
    spec = _spec(problem, problem.source, buffer, False, geometry.columns.size, channels, steps[1])
    return jit.compiled(_emit_load, spec, problem.machine).bind(
        {
            **_steps(problem.source, buffer),
            **borders(geometry, steps),
            "fill": fill,
        }
    )


def storer(problem: Problem, buffer: Buffer, channels: int) -> jit.Bound:
    """`(target, buffer, rows, columns, channels)` returns nonzero if an integer result was NaN."""
    spec = _spec(problem, problem.target, buffer, True, problem.geometry.columns.out, channels, 1)
    if problem.target.dtype == problem.compute and problem.geometry.outputs * problem.compute.itemsize > UNCACHED_BYTES:
        spec = spec._replace(copy=spec.copy._replace(past_cache=spec.copy.path == "dense"))
    return jit.compiled(_emit_store, spec, problem.machine).bind(_steps(problem.target, buffer))


def call(routine: Value, *operands: Operand) -> Value:
    """Emit a call of a loader or storer that is a setting of the job."""
    return routine.fn.call((routine - 8).load(), routine, *operands)


def _spec(
    problem: Problem, array: Layout, buffer: Buffer, storing: bool, columns: int, channels: int, step: int
) -> Spec:
    along, across = (columns, array.column * step), (channels, array.channel)
    (runs, run_step), (length, value_step) = (along, across) if buffer.channels_last else (across, along)
    vector = convert.stored_type(array.dtype, problem.lanes) if buffer.as_stored else vector_type(problem)
    suited = copy.Copy.suiting(array.dtype, vector, storing, runs, length, run_step, value_step)
    if not storing:
        suited = suited._replace(reads=problem.reads, reports_sign=buffer.reports_sign and problem.may_be_negative)
    return Spec(suited, buffer.channels_last)


def _steps(array: Layout, buffer: Buffer) -> dict[str, int]:
    return {
        "array_row": array.row,
        "array_column": array.column,
        "array_channel": array.channel,
        "buffer_row": buffer.row,
        "buffer_column": buffer.column,
        "buffer_run": buffer.column if buffer.channels_last else buffer.channel,
    }


def borders(geometry: Geometry, steps: tuple[int, int] = (1, 1)) -> dict[str, int]:
    """The settings that `stretch` reads."""
    return {
        **_border("row", geometry.rows, geometry.border, steps[0]),
        **_border("column", geometry.columns, geometry.border, steps[1]),
        "constant": geometry.border == "constant",
    }


def _border(name: str, axis: Axis, border: str, step: int) -> dict[str, int]:
    period, turn = border_period(axis.size, border)
    settings = {"size": axis.size, "before": axis.before, "step": step, "period": period, "turn": turn}
    return {f"{name}_{key}": value for key, value in settings.items()}


class Stretch(NamedTuple):
    """Cells that show evenly spaced pixels."""

    pixel: Value
    step: Value
    cells: Value
    outside: Value


def stretch(fn: Function, name: str, first: Value, done: Value, total: Value) -> Stretch:
    """The next cells of the padded "row" or "column" axis, when `done` of `total` from `first` on are done."""
    size, step, period = (fn.job[f"{name}_{key}"] for key in ("size", "step", "period"))
    cell = first + done * step - fn.job[f"{name}_before"]
    outside = (cell < 0) | (cell >= size)
    pixel = fn.variable(cell.max(0).min(size - 1))
    direction = fn.variable(outside.select(0, step))
    room = fn.variable(outside.select((cell < 0).select(-cell, ENDLESS), size - cell))
    with fn.when(outside & (period > 0)):
        phase = (cell % period + period) % period
        onward = phase < size
        pixel.value = onward.select(phase, fn.job[f"{name}_turn"] - phase)
        direction.value = onward.select(step, -step)
        room.value = onward.select(size, period) - phase
    cells = ((room.value + step - 1) // step).min(total - done)
    return Stretch(pixel.value, direction.value, cells, outside)


def _ordered(spec: Spec, columns: Value, channels: Value) -> tuple[Value, Value]:
    """What belongs to the runs, and what to the values in a run."""
    return (columns, channels) if spec.channels_last else (channels, columns)


def _emit_fill(module: Module, spec: copy.Copy) -> Function:
    vector = spec.vector
    fn = module.function("fill", 4)
    buffer, rows, runs, length = fn.arguments
    fill, cell = convert.interpret(fn.job.fill.load(vector.scalar), spec.reads), vector.scalar.size
    if spec.reports_sign:
        convert.report_negative(fill)
    whole = length - length % vector.lanes
    for row in fn.range(0, rows):
        for run in fn.range(0, runs):
            start = buffer + row * fn.job.buffer_row + run * fn.job.buffer_run
            for at in fn.range(0, whole, vector.lanes):
                (start + at * cell).store(fill.splat(vector.lanes))
            for at in fn.range(whole, length):
                (start + at * cell).store(fill)
    return fn


def _emit_load(spec: Spec) -> Module:
    module = Module()
    copy_box, fill_box = copy.emit(module, spec.copy), _emit_fill(module, spec.copy)
    fn = module.function("entry", 7, hot=False)
    image, buffer, row, rows, column, columns, channels = fn.arguments
    job, y = fn.job, fn.variable(0)
    with fn.repeat_while(lambda: y.value < rows):
        down, x = stretch(fn, "row", row, y.value, rows), fn.variable(0)
        with fn.repeat_while(lambda: x.value < columns):
            across = stretch(fn, "column", column, x.value, columns)
            held = buffer + y.value * job.buffer_row + x.value * job.buffer_column
            box = (down.cells, *_ordered(spec, across.cells, channels))
            filled = (down.outside | across.outside) & job.constant.differs(0)
            with fn.when(filled):
                fn.result.value |= fn.call(fill_box, held, *box)
            with fn.when(~filled):
                stored = image + down.pixel * job.array_row + across.pixel * job.array_column
                steps = _ordered(spec, across.step * job.array_column, job.array_channel)
                fn.result.value |= fn.call(copy_box, stored, held, *box, down.step * job.array_row, *steps)
            x.value += across.cells
        y.value += down.cells
    return module


def _emit_store(spec: Spec) -> Module:
    module = Module()
    copy_box = copy.emit(module, spec.copy)
    fn = module.function("entry", 5, hot=False)
    target, buffer, rows, columns, channels = fn.arguments
    box, steps = _ordered(spec, columns, channels), _ordered(spec, fn.job.array_column, fn.job.array_channel)
    fn.result.value = fn.call(copy_box, target, buffer, rows, *box, fn.job.array_row, *steps)
    return module
