"""Independent tasks on worker threads, and a bound on the memory that they hold together."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

Event = TypeVar("Event")

_POLL_SECONDS = 0.05  # a wait with no timeout does not see Ctrl-C on Windows
_BACKLOG, _BACKLOG_SECONDS = 2, 0.001


class _CancelledError(BaseException):
    """Unwinds a worker's task, which removes its unfinished output."""


class Workers(Generic[Event]):
    """One run of tasks. Their events reach the calling thread, so that a user's callback runs only there."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[tuple[Event] | BaseException | None] = queue.SimpleQueue()
        self._stop = threading.Event()

    def is_stopped(self) -> bool:
        return self._stop.is_set()

    def checkpoint(self) -> None:
        """The task that calls this ends here if the run has been stopped."""
        if self.is_stopped():
            raise _CancelledError

    def post(self, event: Event) -> None:
        self.checkpoint()
        self._events.put((event,))

    def catch_up(self) -> None:
        """Wait while events pile up, so that a callback can stop a task before the task has ended."""
        while self._events.qsize() > _BACKLOG and not self._stop.wait(_BACKLOG_SECONDS):
            pass
        self.checkpoint()

    def run(self, task: Callable[[int], None], count: int, threads: int, receive: Callable[[Event], object]) -> None:
        """Start tasks 0 to `count` in order. An error in one, in `receive` or from a signal stops them all.

        Every worker has ended when this returns or raises, so none writes to an output that has been removed.
        """
        indices = iter(range(count))
        started = []
        try:
            for _ in range(min(threads, count)):
                worker = threading.Thread(target=self._work, args=(task, indices), name="convlens workflow")
                worker.start()
                started.append(worker)
            running = len(started)
            while running:
                item = self._next_item()
                if item is None:
                    running -= 1
                elif isinstance(item, BaseException):
                    raise item
                else:
                    receive(item[0])
        finally:
            self._stop.set()
            for worker in started:
                worker.join()

    def _next_item(self) -> tuple[Event] | BaseException | None:
        while True:
            with suppress(queue.Empty):
                return self._events.get(timeout=_POLL_SECONDS)

    def _work(self, task: Callable[[int], None], indices: Iterator[int]) -> None:
        try:
            for index in indices:
                if not self.is_stopped():
                    task(index)
        except BaseException as error:
            self._events.put(error)
        self._events.put(None)


class MemoryBudget:
    """Tasks wait until their memory fits. The oldest never waits, so one that is over the budget still runs."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._held: dict[object, int] = {}  # oldest first
        self._changed = threading.Condition()

    @property
    def holders(self) -> int:
        with self._changed:
            return sum(size > 0 for size in self._held.values())

    @contextmanager
    def account(self) -> Iterator[Callable[[int], None]]:
        """Yield the function with which one task raises its share to a number of bytes, until the block ends."""
        key = object()

        def fits(size: int) -> bool:
            return next(iter(self._held)) is key or sum(self._held.values()) - self._held[key] + size <= self.size

        def reserve(size: int) -> None:
            with self._changed:
                if size > self._held[key]:
                    self._changed.wait_for(lambda: fits(size))
                    self._held[key] = size

        with self._changed:
            self._held[key] = 0
        try:
            yield reserve
        finally:
            with self._changed:
                del self._held[key]
                self._changed.notify_all()
