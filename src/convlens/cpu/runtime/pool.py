"""Runs a compiled loop's tasks on a persistent pool of threads."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import queue
import sys
import threading
from collections.abc import Iterator

from convlens.cpu.compiler import jit
from convlens.cpu.planning.tuning import CYCLES_PER_SLICE, CYCLES_PER_THREAD, MOST_OFFSETS, SCRATCH_BYTES
from convlens.cpu.runtime import launch, workers
from convlens.cpu.runtime.cores import default_threads
from convlens.plan.problem import Array, Dimensions, Run

# For tasks that do not follow an image's blocks.
NO_DIMENSIONS = Dimensions().packed()


class _ThisThread(threading.local):
    """Each thread's working memory. Pages that no loop touches cost nothing.

    At exit, Python clears a daemon thread's thread-local data but not its frames. So a function that runs a
    loop keeps the memory in a variable of its own.
    """

    def __init__(self) -> None:
        self.scratch = jit.aligned(SCRATCH_BYTES + 8 * MOST_OFFSETS)
        self.alone = False


class _Pool:
    def __init__(self) -> None:
        self._slot = jit.aligned(workers.SLOT_BYTES)
        if sys.platform == "win32":
            yield_core = ctypes.windll.kernel32.SwitchToThread
        else:
            yield_core = ctypes.CDLL(None).sched_yield
        code = jit.compiled(launch.emit, None, jit.machines()[0])
        self._bound = code.bind({"slot": self._slot, "yield_core": ctypes.cast(yield_core, ctypes.c_void_p).value or 0})
        # Calls through ctypes release the GIL.
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        self.launch, self.job = signature(code.addresses["launch"]), self._bound.job
        self.forget_workers()

    def forget_workers(self) -> None:
        self._slot[:] = 0
        self._wake_ups: list[queue.SimpleQueue[None]] = []
        self._starting = threading.Lock()

    def wake(self, count: int) -> None:
        if len(self._wake_ups) < count and not sys.is_finalizing():
            with self._starting:
                for thread in range(len(self._wake_ups) + 1, count + 1):
                    self._wake_ups.append(queue.SimpleQueue())
                    # Where no thread can start, as at exit, the caller does that thread's share too.
                    with contextlib.suppress(RuntimeError):
                        threading.Thread(target=self._serve, args=(thread,), name="convlens", daemon=True).start()
        for wake_up in self._wake_ups[:count]:
            if wake_up.empty():
                wake_up.put(None)

    def _serve(self, thread: int) -> None:
        serve = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 4)(self._bound.code.addresses["serve"])
        scratch = _this_thread.scratch
        address = jit.address(scratch)
        while True:
            self._wake_ups[thread - 1].get()
            serve(self.job, 0, thread, address)


_this_thread = _ThisThread()
_pool: _Pool | None = None
_chosen_threads: int | None = None
_threads = 0


def _after_fork() -> None:
    """A forked child has none of the parent's threads, and may be given other cores."""
    global _threads
    _threads = 0
    if _pool:
        _pool.forget_workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def threads() -> int:
    global _threads
    _threads = _threads or min(_chosen_threads or default_threads(), workers.MOST_THREADS)
    return _threads


def set_threads(count: int | None) -> None:
    global _chosen_threads, _threads
    _chosen_threads, _threads = count, 0


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """This thread's calls use no other thread, as when it is already one of many."""
    before, _this_thread.alone = _this_thread.alone, True
    try:
        yield
    finally:
        _this_thread.alone = before


def shared_pool() -> _Pool:
    global _pool
    if _pool is None:
        fresh = _Pool()
        # Another thread may have made one meanwhile; this one has no workers yet, and is dropped.
        _pool = _pool or fresh
    return _pool


class Tasks:
    """Independent tasks, of which the largest call has `count`, and which then take about `cycles`.

    The function is `(scratch, first, last)`, and its results are or-ed. Without a `grid`, every call has all tasks.
    """

    def __init__(
        self, bound: jit.Bound, name: str, count: int, cycles: float, scratch: int = 0, grid: launch.Grid | None = None
    ) -> None:
        self._bound, self._pool, self.scratch_bytes = bound, shared_pool(), scratch
        per_slice = max(1, min(count, int(count * CYCLES_PER_SLICE / max(cycles, 1))))
        self._plan = launch.plan_of(bound.code.addresses[name], bound.job, per_slice, grid or launch.Grid(count))
        self._useful_threads = max(1, min(count, int(cycles / CYCLES_PER_THREAD)))

    def using(self, weights: Array) -> Run:
        return functools.partial(self.run, weights)

    def run(self, weights: Array, dimensions: bytes, source: Array, target: Array) -> int:
        pool, scratch, count = self._pool, _this_thread.scratch, 1
        if self.scratch_bytes > SCRATCH_BYTES:  # one window of a giant kernel: a small multiple of the weights
            scratch = jit.aligned(self.scratch_bytes)
        elif self._useful_threads > 1 and not _this_thread.alone:
            count = min(self._useful_threads, _threads or threads())
            pool.wake(count - 1)
        arguments = (self._plan, dimensions, source, target, weights, scratch)
        found = state = pool.launch(pool.job, arguments, count)
        while state > 1:
            pool.wake(count - 1)
            found |= (state := pool.launch(pool.job, arguments, state >> 1 << launch.THREAD_BITS | count))
        return found & 1  # type: ignore[no-any-return]
