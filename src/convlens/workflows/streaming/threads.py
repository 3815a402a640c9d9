"""Runs parts on this machine's threads."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from convlens.cpu import dispatch
from convlens.workflows.parallel import Workers
from convlens.workflows.streaming.parts import Part

# Each holds a few pieces, so their number sets the memory. More than this would mostly wait for the disk.
MOST_THREADS = 8


def run(parts: Sequence[Part], put: Callable[[Any], None], advance: Callable[[int], None]) -> None:
    """`put` gets one piece at a time, in any thread. `advance` gets its number of outputs, in the calling thread."""
    workers, putting = Workers[int](), threading.Lock()

    def work(index: int) -> None:
        for outputs, piece in parts[index].pieces(workers.is_stopped):
            with putting:
                put(piece)
            del piece  # before the next takes as much again
            workers.post(outputs)

    workers.run(work, len(parts), _thread_count(), advance)


def _thread_count() -> int:
    """Dask's variable is obeyed, so that one setting covers files and Dask arrays."""
    text = os.environ.get("DASK_NUM_WORKERS", "").strip() or "0"
    if not text.isdecimal():
        raise ValueError(f"DASK_NUM_WORKERS is {text!r}; give a whole number of threads")
    return int(text) or min(dispatch.threads(), MOST_THREADS)
