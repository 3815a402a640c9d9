"""Runs parts on Dask's threaded scheduler, which opens no port."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.config
import dask.threaded
from dask.task_spec import Task

from convlens.cpu import dispatch
from convlens.workflows.streaming.parts import Part

# Each holds a few pieces, so their number sets the memory. More than this would mostly wait for the disk.
MOST_THREADS = 8


def run(parts: Sequence[Part], receive: Callable[[int, Any], None]) -> None:
    stop, receiving = threading.Event(), threading.Lock()

    def work(number: int) -> None:
        for outputs, piece in parts[number].pieces(stop.is_set):
            with receiving:
                receive(outputs, piece)
            del piece  # before the next takes as much again

    graph = {("part", number): Task(("part", number), work, number) for number in range(len(parts))}
    count = dask.config.get("num_workers", None) or min(dispatch.threads(), MOST_THREADS)
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"DASK_NUM_WORKERS, or Dask's num_workers, is {count!r}; give a whole number of threads")
    # The pool is the job's own, so that after a failure no thread writes to an output that has been removed.
    with ThreadPoolExecutor(count) as pool:
        try:
            dask.threaded.get(graph, list(graph), pool=pool)
        finally:
            stop.set()
