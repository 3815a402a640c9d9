"""Runs a formula on every value of some float32 arrays, in one pass and on all threads.

The formula may have a constant for each channel, and may sum over each channel. The arrays are cut into rows that
hold whole pixels and whole vectors, so that any number of channels fills the vectors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Module, Type, Value
from convlens.cpu.planning.machine import Machine
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div, round_up
from convlens.plan.problem import Array

# In a shorter row, each sum would wait for its own last store.
FEWEST_ROW_VECTORS = 8
# Each task has sums of its own, which Python adds up. A large array gets more tasks, so that no sum grows long.
FEWEST_TASK_VALUES, USUAL_TASKS, MOST_TASK_ROWS = 8192, 16, 1024


class Formula(NamedTuple):
    """`function(*options, *inputs, *constants)` gives a vector of each output, and then a term of each sum."""

    function: Callable[..., Sequence[Value]]
    inputs: int
    outputs: int
    constants: int = 0
    sums: int = 0
    options: tuple[str, ...] = ()


def emit(spec: tuple[Formula, int]) -> Module:
    module, (formula, width) = Module(), spec
    fn = blocks.task(module, hot=True)
    row_bytes, task_bytes, size = fn.job.row_bytes, fn.job.task_bytes, fn.job.size
    arrays = [(fn.frame.source + 8 * n).load() for n in range(formula.inputs + formula.outputs)]
    constants, partials = [fn.frame.weights + n * row_bytes for n in range(formula.constants)], fn.frame.target
    for task in fn.range(fn.args.first, fn.args.last):
        sums = [partials + (task * formula.sums + n) * row_bytes for n in range(formula.sums)]
        for total in sums:
            for at in fn.range(0, row_bytes, 4 * width):
                (total + at).store(fn.value(0, Type(True, 32, width)))
        for row in fn.range(task * task_bytes, ((task + 1) * task_bytes).min(size), row_bytes):
            stop = row_bytes.min(size - row)
            whole = stop & -4 * width
            for lanes, low, high in ((width, fn.value(0), whole), (1, whole, stop)):
                vector = Type(True, 32, lanes)
                for at in fn.range(low, high, vector.size):
                    read = [*(array + row for array in arrays[: formula.inputs]), *constants]
                    results = formula.function(*formula.options, *((each + at).load(vector) for each in read))
                    for array, result in zip(arrays[formula.inputs :], results, strict=False):
                        (array + row + at).store(result)
                    for total, term in zip(sums, results[formula.outputs :], strict=True):
                        (total + at).store((total + at).load(vector) + term)
    return module


class Pointwise:
    """A formula, planned for arrays of `size` values whose last axis has that many `channels`."""

    def __init__(self, formula: Formula, size: int, channels: int, machine: Machine) -> None:
        lanes = machine.vector_bytes // 4
        row = round_up(FEWEST_ROW_VECTORS * lanes, math.lcm(channels, lanes))
        task = min(round_up(max(FEWEST_TASK_VALUES, ceil_div(size, USUAL_TASKS)), row), MOST_TASK_ROWS * row)
        count, self._arrays = ceil_div(size, task), formula.inputs + formula.outputs
        settings = {"size": 4 * size, "row_bytes": 4 * row, "task_bytes": 4 * task}
        bound = jit.compiled(emit, (formula, lanes), machine).bind(settings)
        self._tasks, self._size = pool.Tasks(bound, "task", count, size * self._arrays / 3), size
        self._constants = floats((formula.constants, row // channels, channels))
        self._partials = floats((count, formula.sums, row // channels, channels))

    def __call__(self, arrays: Sequence[Array], *constants: Array | float) -> Array:
        """`arrays` are the inputs and then the outputs, which may be inputs too. Returns (sums, channels)."""
        if len(arrays) != self._arrays or not all(is_plain(each, self._size) for each in arrays):
            raise TypeError("a formula takes float32 arrays of the planned size, in C order")
        for index, constant in enumerate(constants):
            self._constants[index] = constant
        addresses = np.array([jit.address(each) for each in arrays], np.int64)
        self._tasks.run(self._constants, pool.NO_DIMENSIONS, addresses, self._partials)
        sums: Array = np.add.reduce(np.add.reduce(self._partials), 1) if self._partials.size else self._partials
        return sums


def floats(shape: Sequence[int]) -> Array:
    """An uninitialised float32 array that starts on a cache line."""
    return jit.aligned(4 * math.prod(shape)).view(np.float32).reshape(shape)


def is_plain(array: Array, size: int) -> bool:
    return array.size == size and array.dtype.char == "f" and array.flags.c_contiguous
