"""Every kind of job, and the code that runs it. This is where neighbours meet."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from risiti.bills import handlers as bills
from risiti.collect import handlers as collect
from risiti.engine import Engine
from risiti.insight import handlers as insight
from risiti.notify import handlers as notify
from risiti.operations import handlers as operations
from risiti.outbox import Handler, Worker
from risiti.payouts import handlers as payouts
from risiti.radius import handlers as radius
from risiti.reconcile import handlers as reconcile
from risiti.subscriptions import handlers as subscriptions


def handlers(engine: Engine) -> dict[str, Handler]:
    packages = (collect, payouts, reconcile, bills, subscriptions, radius, notify, insight, operations)
    return {kind: handler for package in packages for kind, handler in package.handlers(engine).items()}


@asynccontextmanager
async def working(engine: Engine) -> AsyncIterator[Worker]:
    worker = Worker(engine.db, engine.clock, handlers(engine), engine.settings.lease_seconds)
    task = asyncio.create_task(worker.run())
    try:
        yield worker
    finally:
        worker.stop()
        await task
