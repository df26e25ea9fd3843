"""Every kind of job, and the code that runs it. This is where neighbours meet."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from risiti.bills import handlers as bills
from risiti.collect import handlers as collect
from risiti.db import DatabaseDown
from risiti.engine import Engine
from risiti.insight import handlers as insight
from risiti.notify import handlers as notify
from risiti.operations import handlers as operations
from risiti.operations.rewinding import rewind
from risiti.outbox import Handler, Worker
from risiti.outbox.leaps import ClockWatch
from risiti.payouts import handlers as payouts
from risiti.radius import handlers as radius
from risiti.reconcile import handlers as reconcile
from risiti.subscriptions import handlers as subscriptions


def handlers(engine: Engine) -> dict[str, Handler]:
    packages = (collect, payouts, reconcile, bills, subscriptions, radius, notify, insight, operations)
    return {kind: handler for package in packages for kind, handler in package.handlers(engine).items()}


def _clock_watch(engine: Engine) -> ClockWatch:
    return ClockWatch(engine.db, engine.clock, partial(rewind, engine))


@asynccontextmanager
async def working(engine: Engine) -> AsyncIterator[Worker]:
    worker = Worker(
        engine.db, engine.clock, handlers(engine), engine.settings.lease_seconds, watch=_clock_watch(engine)
    )
    task = asyncio.create_task(worker.run())
    try:
        yield worker
    finally:
        worker.stop()
        await task


@asynccontextmanager
async def watching_the_clock(engine: Engine) -> AsyncIterator[None]:
    """For a process that runs no worker. It sets timers by its own clock all the same."""

    async def keep_looking(watch: ClockWatch) -> None:
        while True:
            with suppress(DatabaseDown):
                await watch.look()
            await asyncio.sleep(1)

    task = asyncio.create_task(keep_looking(_clock_watch(engine)))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
