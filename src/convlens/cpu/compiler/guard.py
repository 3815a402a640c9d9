"""Keeps Ctrl-C, forks and the end of the process away from a thread that is inside LLVM."""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

Result = TypeVar("Result")

# Every use of LLVM holds this lock, and so does a fork, so that no child inherits LLVM in mid-call or half imported.
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(), after_in_child=_renew_lock
    )


def importing() -> AbstractContextManager[object]:
    """Hold this around an import inside a call: a child that is forked in mid-import waits for that module forever."""
    return _lock


class _ExitGuard:
    """Takes the lock for good, since the process would crash if it ended with a daemon thread inside LLVM."""

    def __del__(self) -> None:
        if not threading.main_thread().is_alive():  # else `multiprocessing` has cleared the handlers in a child
            _lock.acquire()


# `atexit` drops its arguments only after the last handler, and any handler may still wait for a compilation.
atexit.register(id, _ExitGuard())


def guarded(function: Callable[[], Result]) -> Result:
    """Call with the lock held, and off the main thread: Ctrl-C inside llvmlite can leak its lock, or free twice."""
    outcome: list[Any] = []
    running = threading.Lock()
    running.acquire()

    def work() -> None:
        try:
            with _lock:
                outcome.append(function())
        except BaseException as error:
            outcome.append(error)
        running.release()

    try:
        if sys.is_finalizing():  # Python 3.11 would start a thread, and never run it
            work()
        else:  # a `threading.Thread` has a finalizer
            _thread.start_new_thread(work, ())
    except RuntimeError:  # no thread can start, as at exit
        work()
    running.acquire()
    result: Result = outcome.pop()
    if isinstance(result, BaseException):
        raise result
    return result
