"""Asking about open payments, since a callback may never come."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from risiti.audit import Actor
from risiti.books import payments
from risiti.books.model import Payment
from risiti.collect import intake
from risiti.collect.start import CHECKOUT_LOST, attempt_of, collector
from risiti.engine import Engine
from risiti.errors import BadGateway, Unavailable
from risiti.outbox import Job, Later
from risiti.rails.calls import ProviderError, Throttled
from risiti.rails.notice import Failure
from risiti.tenants import throttle
from risiti.tenants.connection import Connection


@dataclass(frozen=True, slots=True)
class _Schedule:
    longest_gap: timedelta
    abandon_after: timedelta


_SCHEDULES = {
    "prompt": _Schedule(timedelta(minutes=1), timedelta(minutes=10)),
    "checkout": _Schedule(timedelta(minutes=5), timedelta(hours=1)),
}
_UNSENT_FOR = timedelta(minutes=1)  # Time for the merchant to retry a request that died before sending.
_UNREACHABLE_FOR = timedelta(hours=24)  # While the provider cannot be asked, silence proves nothing.
_RETURNS = throttle.Rule("payer returns", 10, timedelta(hours=1))  # Reloads must not spend a connection's queries.


async def poll(engine: Engine, job: Job) -> str:
    payment = await payments.get(engine.db, job.tenant_id, str(job.subject_id))
    if payment.has_money or payment.status in ("failed", "abandoned"):
        return payment.status
    connection = await engine.connections.by_id(payment.connection_id)
    rail, actor, now = collector(connection), Actor.engine(job.tenant_id), engine.clock.now()
    schedule, age = _SCHEDULES[rail.style], now - payment.created_at
    later = Later(now + min(max(age / 3, payments.FIRST_POLL), schedule.longest_gap))

    if payment.status == "pending":
        if age > _UNSENT_FOR:
            await payments.end(engine.books, actor, payment.id, "abandoned", only_if="pending")
        raise later
    if rail.style == "checkout" and payment.checkout_url is None:
        if (now - await _sent_at(engine, payment)).total_seconds() <= engine.settings.provider_timeout_seconds:
            raise later
        return (await payments.end(engine.books, actor, payment.id, "abandoned", CHECKOUT_LOST)).status

    # A cancelled payment is still asked about: its prompt or its page can still be paid.
    unknown = True
    if rail.can_query(attempt_of(connection, payment)):
        await engine.breakers.wait_turn(connection)
        try:
            if answer := await _ask(engine, connection, payment):
                return answer
            unknown = False
        except ProviderError:
            if age < _UNREACHABLE_FOR:
                raise later from None
    if age < schedule.abandon_after:
        raise later
    return (await payments.end(engine.books, actor, payment.id, "abandoned", unknown=unknown)).status


async def refresh(engine: Engine, connection: Connection, payment: Payment) -> Payment:
    """Asks the provider now."""
    if payment.status in ("pending", "completed") or not collector(connection).can_query(
        attempt_of(connection, payment)
    ):
        return payment
    if wait := await engine.breakers.take_turn(connection):
        raise Unavailable(
            f"{connection.rail.title} allows no more queries just now.",
            code="rate-limited",
            retry_after=wait.total_seconds(),
        )
    try:
        await _ask(engine, connection, payment)
    except ProviderError as error:
        raise BadGateway(f"{connection.rail.title} could not be asked: {error}") from None
    return await payments.get(engine.db, payment.tenant_id, payment.id)


async def payer_returns(engine: Engine, connection_id: str, secret: str, payment_id: str) -> Payment:
    """That the payer came back from a hosted page proves nothing, so ask."""
    connection = await intake.named_by_url(engine, connection_id)
    connection.urls.check_return(secret, payment_id)
    payment = await payments.get(engine.db, connection.tenant.id, payment_id)
    # The payer goes on to the shop regardless, and polling catches up.
    with suppress(BadGateway, Unavailable, throttle.Throttled):
        await throttle.take(engine.db, engine.clock.now(), _RETURNS.of(payment.id))
        payment = await refresh(engine, connection, payment)
    return payment


async def _sent_at(engine: Engine, payment: Payment) -> datetime:
    """A slow token, or a retry after a crash, puts this well after the payment's creation."""
    sent_at = await engine.db.fetchval(
        "SELECT min(created_at) FROM audit WHERE tenant_id = $1 AND subject_id = $2 AND after = 'processing'",
        *(payment.tenant_id, payment.id),
    )
    return sent_at or payment.created_at


async def _ask(engine: Engine, connection: Connection, payment: Payment) -> str | None:
    """Books the provider's answer. Says what came of it, unless it is worth asking again."""
    try:
        notices = await collector(connection).query(attempt_of(connection, payment))
    except ProviderError as error:
        if not isinstance(error, Throttled):  # A limit on queries says nothing about new payments.
            await engine.breakers.observe(connection, "call", error.failure)
        raise
    verdicts = await intake.record_answers(engine, connection, notices, payment.id)
    await engine.breakers.observe(connection, "call", None)
    for notice, verdict in zip(notices, verdicts, strict=True):
        await intake.observe_result(engine, connection, notice, verdict)
    # A duplicate may be money that a clerk gave to someone else, and then this payment must still come to an end.
    if outcomes := {verdict.outcome for verdict in verdicts} - {"noted", "duplicate", "differs"}:
        return ", ".join(sorted(outcomes))
    # A "no" changes nothing in a cancelled payment, but it does mean that nobody can pay it any more.
    return "declined" if not payment.is_open and any(isinstance(each.says, Failure) for each in notices) else None
