"""Requests to stop, as exceptions, which give an unfinished output time to remove itself."""

from __future__ import annotations

import _thread
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType

INTERRUPTED = 128 + signal.SIGINT.value
_Handler = Callable[[int, FrameType | None], None]
_REQUESTS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]  # Windows has no SIGHUP


class _Stopped(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def stop_by_exception(undo: ExitStack) -> None:
    for number in _REQUESTS:
        # Under nohup it is ignored. None is a handler from outside Python, which could not be put back.
        if signal.getsignal(number) not in (signal.SIG_IGN, None):
            undo.callback(signal.signal, number, signal.signal(number, _stop))
    undo.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
    sys.unraisablehook = _signal_again


def _stop(number: int, frame: FrameType | None) -> None:
    if signal.getsignal(signal.SIGTERM) not in (_stop, signal.SIG_IGN):  # a server has its own orderly way to stop
        return signal.raise_signal(signal.SIGTERM)
    _replace_handler(_stop, _already_stopping)
    raise _Stopped(number)


def _already_stopping(number: int, frame: FrameType | None) -> None:
    """`timeout`, a logout and a closing terminal each send two requests, and the second must not stop the cleanup."""


def _replace_handler(old: _Handler, new: _Handler) -> None:
    for number in _REQUESTS:
        if signal.getsignal(number) is old:
            signal.signal(number, new)


def _signal_again(dropped: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised in any library's finalizer, so that signal is sent again."""
    if isinstance(dropped.exc_value, _Stopped):
        number = dropped.exc_value.number
        _replace_handler(_already_stopping, _stop)
    elif isinstance(dropped.exc_value, KeyboardInterrupt):
        number = signal.SIGINT
    else:
        sys.__unraisablehook__(dropped)
        return
    # From another thread, so that it arrives after this hook, which would drop it too.
    _thread.start_new_thread(_thread.interrupt_main, (signal.Signals(number),))
