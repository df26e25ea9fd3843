"""Every kind of job, and the code that runs it. This is where neighbours meet."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from risiti.books import decide, payments, sameness
from risiti.collect import intake, poll
from risiti.engine import Engine
from risiti.notify import endpoints, webhooks
from risiti.outbox import Handler, Worker
from risiti.outbox.handler import PATIENT


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        endpoints.DELIVER_JOB: Handler(partial(webhooks.deliver, engine), PATIENT, at_once=32),
        payments.POLL_JOB: Handler(partial(poll.poll, engine)),
        decide.VERIFY_JOB: Handler(partial(intake.verify_hint, engine)),
        sameness.RERUN_JOB: Handler(partial(intake.look_again, engine)),
    }


@asynccontextmanager
async def working(engine: Engine) -> AsyncIterator[Worker]:
    worker = Worker(engine.db, engine.clock, handlers(engine), engine.settings.lease_seconds)
    task = asyncio.create_task(worker.run())
    try:
        yield worker
    finally:
        worker.stop()
        await task
