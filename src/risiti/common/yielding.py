"""Lets other tasks run during a long loop that waits for nothing."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

# About a millisecond of deciding. Another tenant's job waits that long at each of its dozens of round trips.
_AT_A_STRETCH = 8


async def yielding(items: Iterable[T]) -> AsyncIterator[T]:
    for count, item in enumerate(items, 1):
        yield item
        if count % _AT_A_STRETCH == 0:
            await asyncio.sleep(0)
