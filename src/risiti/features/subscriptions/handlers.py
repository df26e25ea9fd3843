"""The jobs. Those that run together, for any tenants, share a commit, which also completes each of them."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from risiti import outbox
from risiti.books.service import Books
from risiti.engine import Engine
from risiti.errors import NotFound
from risiti.features.subscriptions import following, rewinding, store, waiting
from risiti.features.subscriptions.loading import Key
from risiti.features.subscriptions.model import RECEIPT_JOB, RESTORED_JOB, WAKE_JOB
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.updating import Update, apply_together
from risiti.infra.db import GroupCommit, Sql, by, look_up
from risiti.outbox import Handler, Job

_BATCH_SIZE = 32  # A larger one saves little, and every other tenant's job waits while it is decided.
_AT_ONCE = 2 * _BATCH_SIZE  # One batch is decided while the other waits for the database.


def handlers(engine: Engine) -> dict[str, Handler]:
    group = GroupCommit(engine.db, partial(run_together, engine.books), _BATCH_SIZE)

    async def run(job: Job) -> None:
        while not await group.submit(job.tenant_id, job):
            pass

    return dict.fromkeys((RECEIPT_JOB, WAKE_JOB, RESTORED_JOB), Handler(run, at_once=_AT_ONCE))


async def run_together(books: Books, tx: Sql, jobs: Sequence[Job]) -> list[bool]:
    """Says of each job whether it is done.

    A job must find its customer as the one before left them, and some read that from the database. So one whose
    customer an earlier job of the batch has is left for another transaction.
    """
    updates, chosen, taken = await _updates_for(tx, jobs), {}, set[Key]()
    for job in jobs:
        if taken.isdisjoint(keys := updates[job.id].keys):
            chosen[job.id] = updates[job.id]
        taken.update(keys)
    await apply_together(tx, books, list(chosen.values()))
    await outbox.finish_all(tx, [job for job in jobs if job.id in chosen], books.clock.now())
    return [job.id in chosen for job in jobs]


async def _updates_for(tx: Sql, jobs: Sequence[Job]) -> dict[str, Update]:
    """By job. The subject of each is an event or a subscription."""
    of_events = {job.id: _subject(job) for job in jobs if job.kind == RECEIPT_JOB}
    updates = dict(zip(of_events, await following.updates_for(tx, list(of_events.values())), strict=True))
    others = [job for job in jobs if job.kind != RECEIPT_JOB]
    (rows,) = await look_up(tx, by("subscriptions", "id", set(map(_subject, others)), "id, customer_id"))
    customer_ids = {(tenant_id, id): customer_id for tenant_id, id, customer_id in rows}
    for job in others:
        if not (customer_id := customer_ids.get(_subject(job))):
            raise NotFound("subscription", str(job.subject_id))
        change = partial(wake if job.kind == WAKE_JOB else restored, tx, job)
        updates[job.id] = Update(job.tenant_id, [customer_id], change)
    return updates


def _subject(job: Job) -> tuple[str, str]:
    return job.tenant_id, str(job.subject_id)


async def wake(tx: Sql, job: Job, subscriber: Subscriber) -> None:
    subscription = subscriber.subscriptions[str(job.subject_id)]
    if "at" in job.payload and datetime.fromisoformat(job.payload["at"]) == subscription.wake_at:
        subscriber.change(subscription, wake_at=None)  # So that one replayed too early is set again.
    if began_at := job.payload.get("leap_began_at"):
        is_certain = job.payload["leap_is_certain"]
        await rewinding.correct(tx, subscriber, subscription, datetime.fromisoformat(began_at), is_certain)
    if job.payload.get("replanned"):
        subscriber.announce("access_changed", subscription)


async def restored(tx: Sql, job: Job, subscriber: Subscriber) -> None:
    subscription = subscriber.subscriptions[str(job.subject_id)]
    times = {name: datetime.fromisoformat(at) for name, at in job.payload.items()}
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
