"""Runs a formula on every value of some float32 arrays, in one pass and on all threads."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Module, Type, Value
from convlens.cpu.planning.machine import Machine
from convlens.cpu.runtime import pool
from convlens.geometry import ceil_div
from convlens.plan.problem import Array

# From a vector of each input, and then each constant, to a vector of each output.
Formula: TypeAlias = Callable[..., Sequence[Value]]
VALUES_A_TASK = 8192


class Spec(NamedTuple):
    formula: Formula
    inputs: int
    outputs: int
    constants: int
    lanes: int


def emit(spec: Spec) -> Module:
    module = Module()
    fn = blocks.task(module, hot=True)
    addresses, constants, first, last = fn.frame.source, fn.frame.weights, fn.args.first, fn.args.last
    arrays = [(addresses + 8 * n).load() for n in range(spec.inputs + spec.outputs)]
    start, stop = first * VALUES_A_TASK, (last * VALUES_A_TASK).min(fn.job.size)
    whole = stop - stop % spec.lanes
    for lanes, low, high in ((spec.lanes, start, whole), (1, whole, stop)):
        vector = Type(True, 32, lanes)
        fixed = [(constants + 4 * n).broadcast(vector) for n in range(spec.constants)]
        for offset in fn.range(low * 4, high * 4, vector.size):
            results = spec.formula(*((array + offset).load(vector) for array in arrays[: spec.inputs]), *fixed)
            for array, result in zip(arrays[spec.inputs :], results, strict=True):
                (array + offset).store(result)
    return module


@functools.lru_cache(128)
def _tasks(spec: Spec, size: int, machine: Machine) -> pool.Tasks:
    bound = jit.compiled(emit, spec, machine).bind({"size": size})
    return pool.Tasks(bound, "task", ceil_div(size, VALUES_A_TASK), size * (spec.inputs + spec.outputs) / 3)


def apply(
    formula: Formula, inputs: Sequence[Array], outputs: Sequence[Array], constants: Sequence[float], machine: Machine
) -> None:
    """An output may be one of the inputs."""
    arrays = [*inputs, *outputs]
    if not all(
        each.shape == arrays[0].shape and each.dtype == np.float32 and each.flags.c_contiguous for each in arrays
    ):
        raise TypeError("a formula takes float32 arrays of one shape, in C order")
    spec = Spec(formula, len(inputs), len(outputs), len(constants), machine.vector_bytes // 4)
    addresses = np.array([jit.address(each) for each in arrays], np.int64)
    _tasks(spec, arrays[0].size, machine).run(np.array(constants, np.float32), pool.NO_DIMENSIONS, addresses, addresses)
