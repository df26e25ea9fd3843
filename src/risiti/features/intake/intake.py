"""A provider's webhook, from its URL to its acknowledgement."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace

from risiti.books.received import NoticeResult, ReceivedNotice, answer
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict, NotFound, Refusal, SecretLost, Unauthorized, Unavailable
from risiti.features.balances import asking
from risiti.features.intake import acceptance
from risiti.features.reviews import reviews
from risiti.infra.audit import Actor
from risiti.infra.db import DatabaseDown, one
from risiti.outbox import Job, Retry
from risiti.rails.calls import ProviderError, unknown
from risiti.rails.collecting import Collects
from risiti.rails.exchanges import Exchange, text_of
from risiti.rails.notice import Failure, Movement, Notice, Paid, Unreadable
from risiti.rails.rail import Acknowledgement, Answer, Webhook
from risiti.tenants import evidence, initiators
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


@asynccontextmanager
async def counting_refusals(engine: Engine, connection: Connection) -> AsyncIterator[None]:
    """For a request whose URL has proved right. It is most likely the provider's, so a refusal is money not booked."""
    try:
        yield
    except Unavailable:  # The provider is asked to send it again, and this is no time for one more write.
        raise
    except Refusal as refusal:
        with suppress(DatabaseDown):
            await evidence.failed(engine.db, connection.tenant.id, connection.id, engine.clock.now(), refusal.detail)
        raise


async def receive(engine: Engine, connection: Connection, webhook: Webhook) -> Answer:
    """Answers only after the commit."""
    try:
        reply = await _receive(engine, connection, webhook)
    except Refusal as refusal:
        await _record(connection, webhook, refusal.status, refusal.detail)
        raise
    await _record(connection, webhook, 200, text_of(reply.body))
    return reply


async def _record(connection: Connection, webhook: Webhook, status: int, our_body: str) -> None:
    context = connection.rail.context
    if context.recorder:
        callback = Exchange(
            kind="callback",
            at=context.clock.now(),
            method="POST",
            url="/" + "/".join(filter(None, (webhook.topic, webhook.attempt_id))),
            status=status,
            their_headers=webhook.headers,
            their_body=text_of(webhook.body),
            our_body=our_body,
            address=webhook.address,
        )
        await context.recorder.record(callback)


async def _receive(engine: Engine, connection: Connection, webhook: Webhook) -> Answer:
    notice = connection.rail.receive(webhook)
    if webhook.attempt_id and asking.is_answer(webhook.attempt_id):  # It tells of no movement, so it is not kept.
        await asking.take_answer(engine, connection, webhook.attempt_id, notice)
        return connection.rail.acknowledge(webhook, Acknowledgement(webhook.attempt_id))
    result = await engine.batcher.record(_received(connection, webhook, notice))
    with suppress(DatabaseDown):  # The notice is safe, and that is what the answer is about.
        await observe_result(engine, connection, notice, result)
        await acceptance.note(engine, connection, webhook, notice)
    return connection.rail.acknowledge(
        webhook, Acknowledgement(result.notice_id, result.outcome == "duplicate", result.payee)
    )


def _received(connection: Connection, webhook: Webhook, notice: Notice) -> ReceivedNotice:
    return ReceivedNotice(
        notice=notice,
        actor=Actor(connection.tenant.id, connection.provider, webhook.address),
        route="query" if notice.asked else "webhook",
        connection_id=connection.id,
        topic=webhook.topic,
        attempt_id=webhook.attempt_id,
    )


async def observe_result(engine: Engine, connection: Connection, notice: Notice, result: NoticeResult) -> None:
    """Tells the breaker how a payment ended, once however often that is reported, or the operator's guard."""
    if notice.doubt or not (result.subject_id or _may_name_no_payment(connection)):
        return
    if result.subject_id and not result.subject_id.startswith("pay_"):
        await initiators.observe(engine.db, connection, notice, engine.clock.now())
    elif isinstance(notice.says, Unreadable):
        await engine.breakers.observe(connection, "result", unknown("unreadable_notice", notice.says.reason).failure)
    elif result.subject_id and result.outcome in ("booked", "applied"):
        await engine.breakers.observe(connection, "result", notice.says if isinstance(notice.says, Failure) else None)


def _may_name_no_payment(connection: Connection) -> bool:
    """A gateway sends every result to one URL. What comes to a paybill's or a bank's is no result of a request."""
    return isinstance(connection.rail, Collects) and connection.rail.credentials.business_number() is None


async def record_answers(
    engine: Engine, connection: Connection, notices: list[Notice], attempt_id: str | None = None
) -> list[NoticeResult]:
    notices = [await _with_amount(engine, connection, notice) for notice in notices]
    results = await engine.books.record([answer(connection, notice, attempt_id) for notice in notices])
    # Where money comes unasked, only a notice shows that the connection would hear of it.
    if not connection.rail.needs_notices and any(result.receipt_id for result in results):
        await evidence.answered(engine.db, connection.tenant.id, connection.id, engine.clock.now())
    return results


async def _with_amount(engine: Engine, connection: Connection, notice: Notice) -> Notice:
    """A provider that says only "paid" took what the payment asked for. The books need the sum before they lock."""
    if not isinstance(notice.says, Paid):
        return notice
    asked = await engine.db.fetchrow(
        """SELECT amount_minor, currency FROM payments WHERE tenant_id = $1 AND provider_reference = $2
           AND connection_id IN (SELECT id FROM connections WHERE tenant_id = $1 AND provider = $3)""",
        *(connection.tenant.id, notice.provider_reference, connection.provider),
    )
    if asked is None:
        return notice
    return replace(notice, says=Movement(amount=Money(asked["amount_minor"], asked["currency"]), **asdict(notice.says)))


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
    results = await record_answers(engine, connection, notices)
    for notice, result in zip(notices, results, strict=True):
        await observe_result(engine, connection, notice, result)
    return ", ".join(result.outcome for result in results) or f"{connection.rail.title} never confirmed it."


async def rerun(engine: Engine, actor: Actor, notice_id: str) -> NoticeResult:
    """Reads and books a kept notice again, after a fix."""
    row = await one(engine.db, "notice", "notices", actor.tenant_id, notice_id)
    if row["outcome"] != "unreadable" or not (row["topic"] or row["reading"]):
        raise Conflict("Only a notice that could not be read or booked can be run again.")
    if row["topic"]:
        connection = await engine.connections.by_id(row["connection_id"])
        webhook = Webhook(row["topic"], row["body"], {}, row["address"], row["attempt_id"])
        received = _received(connection, webhook, connection.rail.read_or_keep(webhook))
    else:
        received = reviews.as_read(row)
    (result,) = await engine.books.record([replace(received, actor=actor, rerun=True)])
    return result


async def recheck_lookalike(engine: Engine, job: Job) -> None:
    await reviews.recheck_lookalike(engine.books, job.tenant_id, str(job.subject_id))


async def compare_receipt(engine: Engine, job: Job) -> None:
    await reviews.compare(engine.books, job.tenant_id, job.payload["receipt"])
