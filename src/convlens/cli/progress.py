"""Progress and the time left, on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from convlens.cli.errors import printable

SECONDS_BETWEEN_LINES = 30
# Bars nest only on one console.
console = Console(stderr=True, soft_wrap=True)


@contextmanager
def showing(name: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts work as done. A terminal gets a bar, and a log a line now and then."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    left = (TimeRemainingColumn(), TextColumn("left"))
    with Progress(*columns, *left, console=console, disable=not console.is_terminal, transient=True) as progress:
        task, start = progress.add_task(printable(name), total=total), time.monotonic()
        last_line = start

        def advance(amount: int) -> None:
            nonlocal last_line
            progress.advance(task, amount)
            if not console.is_terminal and (now := time.monotonic()) - last_line >= SECONDS_BETWEEN_LINES:
                last_line, share = now, progress.tasks[0].completed / total
                remaining = timedelta(seconds=round((now - start) * (1 - share) / share))
                print(printable(f"{name}: {share:.0%}, {remaining} left"), file=sys.stderr)

        yield advance
