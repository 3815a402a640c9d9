"""Pictures in memory through a filter, strip by strip. The floats of each step then stay in the cache."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence

import numpy as np

from convlens.cpu import dispatch
from convlens.images.picture import Picture
from convlens.ops import halos
from convlens.workflows.cuts import Cut
from convlens.workflows.filtering import Block, Filter
from convlens.workflows.parallel import Workers

STRIP_PIXELS = 1 << 19
STRIP_SPANS = 8  # the rows of a strip's halo are computed twice
MOST_THREADS = 8  # more would wait for Python's lock


def in_strips(
    apply: Filter,
    pages: Sequence[Picture],
    filtered: Callable[[list[Picture], list[Cut]], list[Block]],
    threads: int | None,
) -> list[Block]:
    """`filtered` gets a strip of each page. The strips, and so the result's bits, do not depend on the threads."""
    (height, width), rows = pages[0].pixels.shape[:2], apply.grid(pages[0])[0]
    step = max(1, max(STRIP_PIXELS // (width * len(pages)), STRIP_SPANS * rows.span) // rows.stride)
    tops, windows, every = range(0, rows.out, step), apply.windows(-2, height), np.arange(height)
    if len(tops) == 1:
        return filtered(list(pages), [])
    threads = min(threads or dispatch.threads(), MOST_THREADS)
    results: list[Block] = []
    allocating = threading.Lock()

    def work(index: int) -> None:
        outputs = range(rows.out)[tops[index] : tops[index] + step]
        cut = Cut.of(windows, apply.sliding.border, outputs)
        picker = halos.picker(cut.cells, every)
        strips = filtered([page.through(lambda values: values[picker]) for page in pages], [cut])
        with allocating:
            if not results:
                results.extend(_taller(strip, rows.out) for strip in strips)
        for result, strip in zip(results, strips, strict=True):
            for whole, part in zip(result, strip, strict=True):
                if whole is not None:
                    whole[outputs.start : outputs.stop] = part

    def work_alone(index: int) -> None:
        with dispatch.alone():
            work(index)

    if 1 < threads <= len(tops):
        Workers[None]().run(work_alone, len(tops), threads, lambda event: None)
    else:
        for index in range(len(tops)):
            work(index)
    return results


def _taller(strip: Block, height: int) -> Block:
    planes = np.empty((height, *strip.planes.shape[1:]), strip.planes.dtype)
    return Block(planes, None if strip.missing is None else np.empty(planes.shape[:2], bool))
