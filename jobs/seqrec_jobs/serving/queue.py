"""Requests take turns at one thread, and too much waiting work is turned away."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Outcome = TypeVar("Outcome")
MAX_WAITING = 1000
"""In rankings, so a second or two of work."""


class BusyError(Exception):
    pass


class Queue:
    """Answering holds the interpreter lock, so more threads would only slow each other."""

    def __init__(self) -> None:
        self.waiting = 0.0
        self._turn, self._thread = asyncio.Lock(), ThreadPoolExecutor(1)

    async def run(
        self, work: Callable[[], Outcome], cost: float, abandoned: Callable[[], Awaitable[bool]]
    ) -> Outcome | None:
        """Return None, with the work undone, if it was `abandoned` while it waited."""
        queued = self._turn.locked()
        if queued and self.waiting > MAX_WAITING:
            raise BusyError
        self.waiting += cost
        try:
            await self._turn.acquire()
        finally:
            self.waiting -= cost
        try:
            if queued and await abandoned():
                return None
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        finally:
            self._turn.release()
