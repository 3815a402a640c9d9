"""Progress and the time left, on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from convlens.errors import printable

SECONDS_BETWEEN_LINES = 30
SECONDS_BEFORE_BAR = 0.3  # a quicker job would spend a good part of its time importing Rich


@contextmanager
def showing(name: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the work done. A terminal gets a bar, and a log a line now and then."""
    start = last_line = time.monotonic()
    move_bar: Callable[[float], None] | None = None

    def draw(share: float) -> None:
        nonlocal move_bar
        if move_bar is None and share < 1 and time.monotonic() - start >= SECONDS_BEFORE_BAR:
            move_bar = stack.enter_context(_bar(printable(name)))
        if move_bar is not None:
            move_bar(share)

    def log(share: float) -> None:
        nonlocal last_line
        if share and (now := time.monotonic()) - last_line >= SECONDS_BETWEEN_LINES:
            last_line, remaining = now, timedelta(seconds=round((now - start) * (1 - share) / share))
            print(printable(f"{name}: {share:.0%}, {remaining} left"), file=sys.stderr)

    with ExitStack() as stack:
        yield draw if sys.stderr.isatty() else log


@contextmanager
def _bar(name: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    left = (TimeRemainingColumn(), TextColumn("left"))
    console = Console(stderr=True, soft_wrap=True)
    # Rich prints other output above the bar, on standard error. Output that goes to a file must stay there.
    with Progress(*columns, *left, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task(name, total=1)
        yield lambda share: progress.update(task, completed=share)
