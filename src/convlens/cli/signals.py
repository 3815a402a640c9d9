"""Requests to stop, as exceptions, which give an unfinished output time to remove itself."""

from __future__ import annotations

import _thread
import signal
import sys
from types import FrameType

SIGHUP = getattr(signal, "SIGHUP", None)  # Windows has none


class _Stopped(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def stop_by_exception() -> None:
    for number in filter(None, (signal.SIGTERM, SIGHUP)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    sys.unraisablehook = _signal_again


def _stop(number: int, frame: FrameType | None) -> None:
    if number == SIGHUP:  # a closing terminal and its shell each send one, and the second must not stop the cleanup
        signal.signal(number, lambda number, frame: None)
    if signal.getsignal(signal.SIGTERM) not in (_stop, signal.SIG_IGN):  # a server has its own orderly way to stop
        return signal.raise_signal(signal.SIGTERM)
    raise _Stopped(number)


def _signal_again(dropped: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised in any library's finalizer, so that signal is sent again."""
    if isinstance(dropped.exc_value, _Stopped):
        number = dropped.exc_value.number
        signal.signal(number, _stop)
    elif isinstance(dropped.exc_value, KeyboardInterrupt):
        number = signal.SIGINT
    else:
        sys.__unraisablehook__(dropped)
        return
    # From another thread, so that it arrives after this hook, which would drop it too.
    _thread.start_new_thread(_thread.interrupt_main, (signal.Signals(number),))
