"""The jobs. Each commits together with its own completion."""

from collections.abc import Awaitable, Callable
from datetime import datetime

from risiti import outbox
from risiti.books.rules import accounts
from risiti.books.service import Books
from risiti.engine import Engine
from risiti.features.subscriptions import buying, returning, rewinding, store
from risiti.features.subscriptions.model import RECEIPT_JOB, RESTORED_JOB, WAKE_JOB
from risiti.features.subscriptions.subscriptions import changing
from risiti.features.subscriptions.updating import updating
from risiti.infra.audit import Actor
from risiti.infra.db import Sql, one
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
    """Updates everyone who has or had the receipt's money, as the books stand now and not as the event saw them."""
    event = await one(tx, "event", "events", job.tenant_id, str(job.subject_id))
    receipt_id = event["data"]["refund_of"] if event["type"] == "payout.failed" else event["subject_id"]
    owners = await tx.fetch(
        f"""SELECT substr(account, length('customer:') + 1) AS id, bool_or(lost) AS lost FROM (
                SELECT 'customer:' || customer_id, false FROM receipts WHERE tenant_id = $1 AND id = $2
                UNION ALL SELECT credit, false FROM entries WHERE tenant_id = $1 AND receipt_id = $2
                UNION ALL SELECT debit, credit <> '{accounts.RESERVED}' FROM entries
                WHERE tenant_id = $1 AND receipt_id = $2) AS lines(account, lost)
            WHERE account LIKE 'customer:%' GROUP BY 1 ORDER BY 1""",
        *(job.tenant_id, receipt_id),
    )
    has_lost = {owner["id"]: owner["lost"] for owner in owners}
    if not has_lost:
        return
    new_receipt_id = receipt_id if event["type"] in store.NEW_MONEY_EVENTS else None
    async with updating(tx, books, Actor.engine(job.tenant_id), has_lost, new_receipt_id) as subscribers:
        for subscriber in subscribers:
            if has_lost[subscriber.customer_id] and any(map(subscriber.shortfall_minor, subscriber.credit)):
                await store.read_periods(tx, subscriber)
                returning.cover_shortfall(subscriber)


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
    since, at = (datetime.fromisoformat(job.payload[name]) for name in ("since", "at"))
    async with changing(tx, books, Actor.engine(job.tenant_id), str(job.subject_id)) as (subscriber, subscription):
        await store.read_periods(tx, subscriber)
        buying.make_up_wait(subscriber, subscription, since, min(at, subscriber.unit.now))
