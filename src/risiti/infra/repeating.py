"""A small task that runs beside a process's main work, with no job and no worker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from risiti.infra.db import DatabaseDown
from risiti.infra.logs import log, once_in_a_while


@asynccontextmanager
async def every_second(step: Callable[[], Awaitable[None]], logs_failure_as: str) -> AsyncIterator[None]:
    """Until the block is left. No error ends it, and the database being down is not worth a log line of its own."""

    async def repeat() -> None:
        while True:
            try:
                await step()
            except DatabaseDown:
                pass
            except Exception:
                if once_in_a_while(logs_failure_as):
                    log.exception(logs_failure_as)
            await asyncio.sleep(1)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
