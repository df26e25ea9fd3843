"""What a simulator does by itself: payers who take their time, and callbacks on their way."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from risiti.common.clock import Clock


class Tasks:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._running: set[asyncio.Task[Any]] = set()
        self._asleep: dict[object, tuple[datetime, asyncio.Event]] = {}

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def sleep(self, seconds: float) -> None:
        """Goes by the clock, so moving that and calling `wake` cuts it short."""
        task, until, woken = asyncio.current_task(), self._clock.now() + timedelta(seconds=seconds), asyncio.Event()
        self._asleep[task] = until, woken
        try:
            await asyncio.sleep(0)
            while (left := until - self._clock.now()) > timedelta():
                woken.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), left.total_seconds())
        finally:
            del self._asleep[task]

    def wake(self) -> None:
        for _, woken in self._asleep.values():
            woken.set()

    def due_at(self) -> datetime | None:
        """When there is next something to do. While a task is at work, that is now."""
        now = self._clock.now()
        return min((self._asleep[task][0] if task in self._asleep else now for task in self._running), default=None)

    async def join(self) -> None:
        while self._running:
            await asyncio.gather(*self._running)
            await asyncio.sleep(0)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()
