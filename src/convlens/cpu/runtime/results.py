"""Memory for results. A large one that was just dropped serves the next call of its size.

malloc maps every block of 32 MB or more afresh, and clearing those pages costs as much as a small kernel
does. So in a loop over frames, the latest such block waits for one second before it goes back.
"""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
import weakref
from collections import deque

import numpy as np

from convlens.cpu.compiler import jit
from convlens.cpu.planning.tuning import CACHE_LINE
from convlens.geometry import round_up
from convlens.plan.problem import Array, DType

FRESHLY_MAPPED, LARGEST_SPARE = 32 << 20, 256 << 20
SPARE_SECONDS = 1.0
# Vector stores should not straddle two cache lines, and small pages at a block's ends cost a fault each.
HUGE_PAGE = 2 << 20
# In a smaller result, finding the alignment takes longer than it saves.
ALIGNED_FROM = 64 << 10

# Until glibc has freed a block of some megabytes, it hands the top of its heap back whenever two small results are
# dropped, and the next ones fault their pages in again. That took a third of a loop over pictures of varying size.
np.empty(4 << 20, np.uint8)


class _Ticket(weakref.ref["_Lease"]):
    """A weak reference to a lease, which carries the lease's block past its death."""

    block: Array


class _Spare:
    """At most one block, and the thread that lets go of it."""

    def __init__(self) -> None:
        self.tickets: deque[_Ticket] = deque(maxlen=1)
        self.returned: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.watched = False

    def watch(self) -> None:
        self.watched = True
        with contextlib.suppress(RuntimeError):  # no thread can start, as at exit
            threading.Thread(target=self._expire, name="convlens memory", daemon=True).start()
            return
        self.watched = False

    def _expire(self) -> None:
        while True:
            try:
                self.returned.get(timeout=SPARE_SECONDS if self.tickets else None)
            except queue.Empty:
                self.tickets.clear()


class _Lease:
    """The base of a result and of all its views, so it dies with the last of them."""

    def __init__(self, block: Array, spare: _Spare) -> None:
        self.__array_interface__ = block.__array_interface__
        # Both callbacks are built in, because Python drops a Ctrl-C that arrives in a finalizer written in Python.
        self._ticket = _Ticket(self, spare.tickets.append)
        self._ticket.block = block
        self._wake_up = weakref.ref(self, spare.returned.put)


_spare = _Spare()


def _forget_spare() -> None:
    """A forked child lacks the thread that would free it."""
    global _spare
    deque.__init__(_spare.tickets, maxlen=0)  # inherited results still return their blocks there
    _spare = _Spare()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_spare)


def _large(size: int) -> Array:
    spare = _spare
    with contextlib.suppress(IndexError):
        if (block := spare.tickets.pop().block).size == size:
            return np.asarray(_Lease(block, spare))
        del block  # before its successor is mapped
    block = np.empty(size, np.uint8)
    if size > LARGEST_SPARE or sys.is_finalizing():
        return block
    if not spare.watched:
        spare.watch()
    return np.asarray(_Lease(block, spare)) if spare.watched else block


def allocate(shape: tuple[int, ...], dtype: DType, strides: tuple[int, ...], size: int) -> Array:
    """An uninitialised array of `size` bytes that starts on a cache line."""
    if size < FRESHLY_MAPPED:
        alignment, memory = CACHE_LINE, np.empty(size + CACHE_LINE, np.uint8)
    else:
        alignment, memory = HUGE_PAGE, _large(round_up(size, HUGE_PAGE) + HUGE_PAGE)
    return np.ndarray(shape, dtype, memory, -jit.address(memory) % alignment, strides)
