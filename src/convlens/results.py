"""Memory for results. A large one that was just dropped serves the next call of its size.

malloc maps every block of 32 MB or more afresh, and clearing those pages costs as much as a small kernel
does. So in a loop over frames, the latest such block waits for one second before it goes back.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading

import numpy as np

from convlens.geometry import round_up
from convlens.problem import Array

FRESHLY_MAPPED, LARGEST_SPARE = 32 << 20, 256 << 20
SPARE_SECONDS = 1.0
# Vector stores should not straddle two cache lines, and small pages at a block's ends cost a fault each.
CACHE_LINE, HUGE_PAGE = 64, 2 << 20


class _Spare:
    """At most one block, and the thread that lets go of it."""

    def __init__(self) -> None:
        self.blocks: list[Array] = []
        self.returned: queue.SimpleQueue[None] = queue.SimpleQueue()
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
                self.returned.get(timeout=SPARE_SECONDS if self.blocks else None)
            except queue.Empty:
                self.blocks.clear()


class _Lease:
    """The base of a result and of all its views, so it dies with the last of them."""

    def __init__(self, block: Array, spare: _Spare) -> None:
        self._block, self._spare = block, spare
        self.__array_interface__ = block.__array_interface__

    def __del__(self) -> None:
        # This may run in any thread, between any two lines, so it takes no lock.
        if self._spare.watched:
            self._spare.blocks[:] = [self._block]
            self._spare.returned.put(None)


_spare = _Spare()


def _forget_spare() -> None:
    """A forked child lacks the thread that would free it."""
    global _spare
    _spare.watched = False
    _spare.blocks.clear()
    _spare = _Spare()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_spare)


def _large(size: int) -> Array:
    spare = _spare
    with contextlib.suppress(IndexError):
        if (block := spare.blocks.pop()).size == size:
            return np.asarray(_Lease(block, spare))
        del block  # before its successor is mapped
    if size > LARGEST_SPARE:
        return np.empty(size, np.uint8)
    if not spare.watched:
        spare.watch()
    return np.asarray(_Lease(np.empty(size, np.uint8), spare))


def allocate(size: int) -> tuple[Array, int, int]:
    """Uninitialised memory, and the offset and address of `size` aligned bytes in it."""
    if size < FRESHLY_MAPPED:
        alignment, memory = CACHE_LINE, np.empty(size + CACHE_LINE, np.uint8)
    else:
        alignment, memory = HUGE_PAGE, _large(round_up(size, HUGE_PAGE) + HUGE_PAGE)
    start = memory.ctypes.data
    return memory, -start % alignment, start + -start % alignment
