"""Requests are computed one at a time, which bounds the memory in use and leaves the engine every core."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


class AbandonedError(Exception):
    """The client has disconnected."""


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "convlens page")
        self._turn = asyncio.Lock()

    async def run(self, work: Callable[[], Result], has_left: Callable[[], Awaitable[bool]]) -> Result:
        async with self._turn:
            if await has_left():
                raise AbandonedError
            return await asyncio.wrap_future(self._thread.submit(work))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
