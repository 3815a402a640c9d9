"""Measures the machine's two limits, on all usable cores: multiply-adds a second, and copy bandwidth."""

import time

import numpy as np

from convlens.cpu import dispatch
from convlens.cpu.blocking import blocks
from convlens.cpu.compiler import jit
from convlens.cpu.compiler.ir import Module, Type
from convlens.cpu.runtime import pool

ROUNDS, SUMS, CHUNK = 20_000, 12, 64 << 10


def _emit(vector):
    module = Module()
    fn = blocks.task(module, "multiply", hot=True)
    source, (scratch, first, last) = fn.frame.source, fn.args
    factor, sums = source.load(vector), [fn.variable(n, vector) for n in range(SUMS)]
    for _ in fn.range(first * ROUNDS, last * ROUNDS):
        for each in sums:
            each.value = factor.times_plus(factor, each.value)
    for n, each in enumerate(sums):
        (scratch + n * vector.size).store(each.value)

    fn = blocks.task(module, "copy", hot=True)
    source, target, (_, first, last) = fn.frame.source, fn.frame.target, fn.args
    for at in fn.range(first * CHUNK, last * CHUNK, vector.size):
        (target + at).store((source + at).load(vector))
    return module


def _best_seconds(name, count, source, target, duration=0.3):
    machine = dispatch.host()
    code = jit.compiled(_emit, Type(True, 32, machine.vector_bytes // 4), machine)
    tasks, times = pool.Tasks(code.bind({}), name, count, cycles=1e7), []
    while sum(times) < duration:
        start = time.perf_counter()
        tasks.run(source, pool.NO_DIMENSIONS, source, target)
        times.append(time.perf_counter() - start)
    return min(times)


def multiply_adds():
    """In float32, a second."""
    ones = np.ones(16, np.float32)
    return 64 * ROUNDS * SUMS * (dispatch.host().vector_bytes // 4) / _best_seconds("multiply", 64, ones, ones)


def bandwidth(traffic, duration=0.3):
    """Bytes read and written a second, in a copy of `traffic` bytes in all, between arrays that exist."""
    chunks = max(2, traffic // (2 * CHUNK))
    source, target = jit.aligned(chunks * CHUNK), jit.aligned(chunks * CHUNK)
    source[:] = target[:] = 1
    return 2 * chunks * CHUNK / _best_seconds("copy", chunks, source, target, duration)
