"""Requests are computed one at a time, which bounds the memory in use and leaves the engine every core."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_QUIET_SECONDS = 0.25  # longer than the gaps in typing or dragging


class AbandonedError(Exception):
    """Whoever asked has left."""


class Worker:
    def __init__(self, when_idle: Callable[[], bool]) -> None:
        """`when_idle` does a little work, and says whether it found any."""
        self._thread = ThreadPoolExecutor(1, "convlens page")
        self._spare = ThreadPoolExecutor(1, "convlens idle")  # so that no request waits for idle work to end
        self._turn = asyncio.Lock()
        self._when_idle = when_idle
        self._idling: asyncio.Task[None] | None = None
        self._waiting = 0

    async def run(self, work: Callable[[], Result], has_left: Callable[[], Awaitable[bool]]) -> Result:
        if self._idling:
            self._idling.cancel()
        self._waiting += 1
        try:
            async with self._turn:
                if await has_left():
                    raise AbandonedError
                return await asyncio.wrap_future(self._thread.submit(work))
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._idling = asyncio.create_task(self._idle())

    async def _idle(self) -> None:
        await asyncio.sleep(_QUIET_SECONDS)
        while await asyncio.wrap_future(self._spare.submit(self._when_idle)):
            pass

    def close(self) -> None:
        for thread in (self._thread, self._spare):
            thread.shutdown(cancel_futures=True)
