"""A provider's webhook, from its URL to its acknowledgement."""

from contextlib import suppress
from dataclasses import replace

from risiti.audit import Actor
from risiti.books import Arrival, Verdict, reviews
from risiti.books.arrival import answer
from risiti.db import DatabaseDown, one
from risiti.engine import Engine
from risiti.errors import Conflict, NotFound, SecretLost, Unauthorized, Unavailable
from risiti.outbox import Job, Retry
from risiti.rails.calls import ProviderError, unknown
from risiti.rails.notice import Failure, Notice, Unreadable
from risiti.rails.rail import Answer, Heard, Webhook
from risiti.tenants import operators
from risiti.tenants.connection import Connection

_VERIFY_TRIES = 7  # A few minutes, for a provider whose webhook is ahead of its own records.


async def named_by_url(engine: Engine, connection_id: str) -> Connection:
    """The caller must still check the URL's secret."""
    try:
        return await engine.connections.recent(connection_id)
    except NotFound:
        raise Unauthorized("The URL is wrong.") from None
    except SecretLost:  # It can be neither checked nor read, so the provider must keep it.
        raise Unavailable("This connection is waiting for its credentials.", retry_after=300) from None


async def receive(engine: Engine, connection: Connection, webhook: Webhook) -> Answer:
    """Answers only after the commit."""
    notice = connection.rail.receive(webhook)
    verdict = await engine.batcher.record(_arrival(connection, webhook, notice))
    with suppress(DatabaseDown):  # The notice is safe, and that is what the answer is about.
        await observe_result(engine, connection, notice, verdict)
    return connection.rail.acknowledge(webhook, Heard(verdict.notice_id, verdict.outcome == "duplicate", verdict.payee))


def _arrival(connection: Connection, webhook: Webhook, notice: Notice) -> Arrival:
    return Arrival(
        notice=notice,
        actor=Actor(connection.tenant.id, connection.provider, webhook.address),
        route="query" if notice.asked else "webhook",
        connection_id=connection.id,
        topic=webhook.topic,
        attempt_id=webhook.attempt_id,
    )


async def observe_result(engine: Engine, connection: Connection, notice: Notice, verdict: Verdict) -> None:
    """Tells the breaker how a payment ended, once however often that is reported, or the operator's guard."""
    if notice.doubt:
        return
    if verdict.subject_id and not verdict.subject_id.startswith("pay_"):
        await operators.observe(engine.db, connection, notice, engine.clock.now())
    elif isinstance(notice.says, Unreadable):
        await engine.breakers.observe(connection, "result", unknown("unreadable_notice", notice.says.reason).failure)
    elif verdict.subject_id and verdict.outcome in ("booked", "applied"):
        await engine.breakers.observe(connection, "result", notice.says if isinstance(notice.says, Failure) else None)


async def record_answers(
    engine: Engine, connection: Connection, notices: list[Notice], attempt_id: str | None = None
) -> list[Verdict]:
    return await engine.books.record([answer(connection, notice, attempt_id) for notice in notices])


async def verify_hint(engine: Engine, job: Job) -> str:
    """A body that proves nothing by itself books only what the provider then confirms."""
    connection = await engine.connections.by_id(job.lane)
    await engine.breakers.wait_turn(connection)
    try:
        notices = await connection.rail.verify(job.payload["handle"])
    except ProviderError as error:
        raise Retry(str(error)) from None
    if not notices and job.failures < _VERIFY_TRIES:
        raise Retry(f"{connection.rail.title} does not know of it.")
    verdicts = await record_answers(engine, connection, notices)
    return ", ".join(verdict.outcome for verdict in verdicts) or f"{connection.rail.title} never confirmed it."


async def rerun(engine: Engine, actor: Actor, notice_id: str) -> Verdict:
    """Reads and books a kept notice again, after a fix."""
    row = await one(engine.db, "notice", "notices", actor.tenant_id, notice_id)
    if row["outcome"] != "unreadable" or not (row["topic"] or row["reading"]):
        raise Conflict("Only a notice that could not be read or booked can be run again.")
    if row["topic"]:
        connection = await engine.connections.by_id(row["connection_id"])
        webhook = Webhook(row["topic"], row["body"], {}, row["address"], row["attempt_id"])
        arrival = _arrival(connection, webhook, connection.rail.make_sense_of(webhook))
    else:
        arrival = reviews.as_read(row)
    (verdict,) = await engine.books.record([replace(arrival, actor=actor, rerun=True)])
    return verdict


async def look_again(engine: Engine, job: Job) -> None:
    await reviews.look_again(engine.books, job.tenant_id, str(job.subject_id))
