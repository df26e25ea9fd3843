"""The jobs. Each commits together with its own completion."""

from collections.abc import Awaitable, Callable
from datetime import datetime

from risiti import outbox
from risiti.books.service import Books
from risiti.engine import Engine
from risiti.features.subscriptions import following, rewinding, store, waiting
from risiti.features.subscriptions.model import RECEIPT_JOB, RESTORED_JOB, WAKE_JOB
from risiti.features.subscriptions.subscriptions import changing
from risiti.infra.audit import Actor
from risiti.infra.db import Sql
from risiti.outbox import Handler, Job

_AT_ONCE = 4  # Each holds a connection throughout, and a wave of expiries must leave some for webhooks.


def handlers(engine: Engine) -> dict[str, Handler]:
    def committed_with(effect: Callable[[Sql, Books, Job], Awaitable[None]]) -> Handler:
        async def work(tx: Sql, job: Job) -> None:
            await effect(tx, engine.books, job)
            await outbox.finish(tx, job, engine.clock.now())

        return Handler(lambda job: engine.db.atomically(lambda tx: work(tx, job)), at_once=_AT_ONCE)

    return {
        RECEIPT_JOB: committed_with(follow_receipt),
        WAKE_JOB: committed_with(wake),
        RESTORED_JOB: committed_with(restored),
    }


async def follow_receipt(tx: Sql, books: Books, job: Job) -> None:
    await following.follow_event(tx, books, job.tenant_id, str(job.subject_id))


async def wake(tx: Sql, books: Books, job: Job) -> None:
    async with changing(tx, books, Actor.engine(job.tenant_id), str(job.subject_id)) as (subscriber, subscription):
        if "at" in job.payload and datetime.fromisoformat(job.payload["at"]) == subscription.wake_at:
            subscriber.change(subscription, wake_at=None)  # So that one replayed too early is set again.
        if began_at := job.payload.get("leap_began_at"):
            is_certain = job.payload["leap_is_certain"]
            await rewinding.correct(tx, subscriber, subscription, datetime.fromisoformat(began_at), is_certain)
        if job.payload.get("replanned"):
            subscriber.announce("access_changed", subscription)


async def restored(tx: Sql, books: Books, job: Job) -> None:
    times = {name: datetime.fromisoformat(at) for name, at in job.payload.items()}
    async with changing(tx, books, Actor.engine(job.tenant_id), str(job.subject_id)) as (subscriber, subscription):
        opened_at = min(times["at"], subscriber.unit.now)
        if refused_at := times.get("refused_at"):
            await store.read_periods(tx, subscriber, refused_at)
            waiting.after_refusal(subscriber, subscription, refused_at, opened_at)
        elif shut_at := times.get("timed_out_at"):
            await store.read_periods(tx, subscriber, shut_at)
            waiting.after_time_out(subscriber, subscription, shut_at, opened_at)
        elif subscription.late_since == times["since"]:  # Making up for the wait clears it, so it is done once.
            shut_at = times.get("shut_at", times["since"])
            await store.read_periods(tx, subscriber, shut_at)
            waiting.after_cut_off(subscriber, subscription, shut_at, opened_at)
