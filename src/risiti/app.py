"""The wiring: every feature's jobs and invariants, by name."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

from risiti.books.store import invariants as books
from risiti.books.store.invariants import Result
from risiti.engine import Engine
from risiti.features.access import handlers as access
from risiti.features.balances import handlers as balances
from risiti.features.balances.invariants import INVARIANTS as OF_BALANCES
from risiti.features.bills import handlers as bills
from risiti.features.intake import handlers as intake
from risiti.features.messages import handlers as messages
from risiti.features.operations import handlers as operations
from risiti.features.operations.rewinding import rewind
from risiti.features.orders import handlers as orders
from risiti.features.payments import handlers as payments
from risiti.features.payouts import handlers as payouts
from risiti.features.reconciliation import handlers as reconciliation
from risiti.features.reports import handlers as reports
from risiti.features.reports.invariants import INVARIANTS as OF_REPORTS
from risiti.features.settlements import handlers as settlements
from risiti.features.settlements.invariants import INVARIANTS as OF_SETTLEMENTS
from risiti.features.subscribers import handlers as subscribers
from risiti.features.subscriptions import handlers as subscriptions
from risiti.features.subscriptions.invariants import INVARIANTS as OF_SUBSCRIPTIONS
from risiti.features.takeover import handlers as takeover
from risiti.features.trials import handlers as trials
from risiti.features.virtual_accounts import handlers as virtual_accounts
from risiti.features.webhooks import handlers as webhooks
from risiti.infra.db import Database
from risiti.infra.repeating import every_second
from risiti.outbox import Handler, Worker
from risiti.outbox.leaps import ClockWatch


def handlers(engine: Engine) -> dict[str, Handler]:
    features = (
        intake,
        orders,
        payments,
        payouts,
        reconciliation,
        balances,
        settlements,
        bills,
        virtual_accounts,
        subscriptions,
        subscribers,
        access,
        takeover,
        trials,
        webhooks,
        messages,
        reports,
        operations,
    )
    return {kind: handler for feature in features for kind, handler in feature.handlers(engine).items()}


async def verify(db: Database) -> list[Result]:
    """All that `risiti verify` recomputes."""
    return await books.verify(db, books.INVARIANTS | OF_SETTLEMENTS | OF_SUBSCRIPTIONS | OF_BALANCES | OF_REPORTS)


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


def watching_the_clock(engine: Engine) -> AbstractAsyncContextManager[None]:
    """For a process that runs no worker. It sets timers by its own clock all the same."""
    return every_second(_clock_watch(engine).look, "clock_watch_failed")
