"""Runs a compiled loop's tasks on a persistent pool of threads."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from convlens.cpu.compiler import jit
from convlens.cpu.runtime import workers
from convlens.cpu.runtime.cores import default_threads
from convlens.plan.problem import SCRATCH_BYTES, Array

# From the addresses of a source and a target, to nonzero if NaN met an integer result.
Run: TypeAlias = Callable[[int, int], int]

# Less work than this does not repay a thread's start.
CYCLES_PER_THREAD = 40_000
# Python gets to see Ctrl-C after this much work a thread: about 20 ms.
CYCLES_PER_SLICE = 60_000_000


def _native(address: int, arguments: int) -> Any:
    """Calls through ctypes release the GIL."""
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * arguments)(address)


class _Scratch(threading.local):
    """Each thread's working memory. Pages that no loop touches cost nothing.

    At exit, Python clears a daemon thread's thread-local data but not its frames. So a function that runs a
    loop keeps the memory in a variable of its own.
    """

    def __init__(self) -> None:
        memory = jit.aligned(SCRATCH_BYTES)
        self.memory_and_address = memory, jit.address(memory)
        self.alone = False


class _Pool:
    def __init__(self) -> None:
        board = jit.aligned(workers.BOARD_BYTES)
        board[:] = 0
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        code = jit.compiled(workers.emit, None, jit.machines()[0])
        self.bound = code.bind({"board": board, "give_way": ctypes.cast(give_way, ctypes.c_void_p).value or 0})
        self.lead = _native(code.addresses["lead"], 10)
        self._bells: list[queue.SimpleQueue[None]] = []
        self._hiring = threading.Lock()

    def wake(self, workers: int) -> None:
        if len(self._bells) < workers and not sys.is_finalizing():
            with self._hiring:
                for seat in range(len(self._bells) + 1, workers + 1):
                    self._bells.append(queue.SimpleQueue())
                    # Where no thread can start, as at exit, the caller does that thread's share too.
                    with contextlib.suppress(RuntimeError):
                        threading.Thread(target=self._serve, args=(seat,), name="convlens", daemon=True).start()
        for bell in self._bells[:workers]:
            if bell.empty():
                bell.put(None)

    def _serve(self, seat: int) -> None:
        serve = _native(self.bound.code.addresses["serve"], 3)
        _memory, scratch = _scratch.memory_and_address
        while True:
            self._bells[seat - 1].get()
            serve(self.bound.job, seat, scratch)


_scratch = _Scratch()
_pool: _Pool | None = None
_chosen_threads: int | None = None
_cores = 0


def _forget_pool() -> None:
    """A forked child has none of the parent's threads, and may be given other cores."""
    global _pool, _cores
    _pool, _cores = None, 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)


def threads() -> int:
    global _cores
    _cores = _cores or default_threads()
    return min(_chosen_threads or _cores, workers.MOST_THREADS)


def set_threads(count: int | None) -> None:
    global _chosen_threads, _cores
    _chosen_threads, _cores = count, 0


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """This thread's calls use no other thread, as when it is already one of many."""
    before, _scratch.alone = _scratch.alone, True
    try:
        yield
    finally:
        _scratch.alone = before


def _shared_pool() -> _Pool:
    global _pool
    fresh = _Pool()
    # Another thread may have made one meanwhile; this one has no workers yet, and is dropped.
    _pool = _pool or fresh
    return _pool


class Tasks:
    """Independent tasks 0 to `count`, which together take about `cycles`.

    The function is `(job, source, target, weights, scratch, first, last)`. Its results are or-ed.
    """

    def __init__(self, bound: jit.Bound, name: str, count: int, cycles: float, scratch: int = 0) -> None:
        self._bound, self.count, self._scratch = bound, count, scratch
        self._address = bound.code.addresses[name]
        self._alone = _native(self._address, 7)
        self._useful_threads = max(1, min(count, int(cycles / CYCLES_PER_THREAD)))
        self._slice = max(1, int(count * CYCLES_PER_SLICE / max(cycles, 1)))

    def using(self, weights: Array, *pointed_to: Array) -> Run:
        return functools.partial(self._run_holding, (weights, pointed_to), jit.address(weights))

    def _run_holding(self, _kept_alive: object, weights: int, source: int, target: int) -> int:
        return self.run(weights, source, target)

    def run(self, weights: int, source: int, target: int) -> int:
        job, count = self._bound.job, self.count
        memory, scratch = _scratch.memory_and_address
        crew_size = 1 if self._useful_threads == 1 or _scratch.alone else min(self._useful_threads, threads())
        if self._scratch > SCRATCH_BYTES:  # one window of a giant kernel: a small multiple of the weights
            memory = jit.aligned(self._scratch)
            crew_size, scratch = 1, jit.address(memory)
        found = 0
        step = self._slice * crew_size
        for first in range(0, count, step):
            last = min(count, first + step)
            if crew_size == 1:
                found |= self._alone(job, source, target, weights, scratch, first, last)
            else:
                pool = _pool or _shared_pool()
                pool.wake(crew_size - 1)
                found |= pool.lead(
                    pool.bound.job, self._address, job, source, target, weights, scratch, first, last, crew_size
                )
        return found
