"""Asking about open payments, since a callback may never come."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from risiti.books.model import PASSED_OVER, Payment
from risiti.books.received import NoticeResult
from risiti.books.rules.payment_states import FIRST_POLL
from risiti.engine import Engine
from risiti.errors import BadGateway, Unavailable
from risiti.features.intake import intake
from risiti.features.payments import payments
from risiti.features.payments.start import CHECKOUT_LOST, attempt_of, carry_on, collector
from risiti.idempotency.leases import StillRunning
from risiti.infra.audit import Actor
from risiti.outbox import Job, Later, NewJob, enqueue
from risiti.outbox.leaps import SLACK
from risiti.rails.calls import ProviderError, Throttled
from risiti.rails.collecting import Collects
from risiti.rails.listing import Lists
from risiti.rails.notice import Failure, Notice, Pending
from risiti.tenants import throttle
from risiti.tenants.connection import Connection

RECHECK_JOB = "payment.recheck"


@dataclass(frozen=True, slots=True)
class _Schedule:
    longest_gap: timedelta
    abandon_after: timedelta


_SCHEDULES = {
    "prompt": _Schedule(timedelta(minutes=1), timedelta(minutes=10)),
    "checkout": _Schedule(timedelta(minutes=5), timedelta(hours=1)),
    "deposit": _Schedule(timedelta(minutes=5), timedelta(hours=1)),
}
_UNSENT_FOR = timedelta(minutes=1)  # Time for the merchant to retry a request that died before sending.
_CARRY_ON_FOR = timedelta(minutes=3)  # Any later, and the payer would no longer expect a prompt.
_UNREACHABLE_FOR = timedelta(hours=24)  # While the provider cannot be asked, silence proves nothing.
_IN_FLIGHT_GAP = timedelta(minutes=30)
_PAYABLE_FOR = timedelta(days=30)  # No gateway says when a hosted page, or the account on it, stops taking money.
_DECLINED = "declined"
_RECHECK_GAP = timedelta(days=1)
_RETURNS = throttle.Rule("payer returns", 10, timedelta(hours=1))  # Reloads must not spend a connection's queries.


async def poll(engine: Engine, job: Job) -> str:
    """Asks until the payment ends. One that can still take money is then left to `recheck`."""
    payment = await payments.get(engine.db, job.tenant_id, str(job.subject_id))
    if payment.status == "completed":
        return payment.status
    result = await _poll(engine, payment)
    payment, now = await payments.get(engine.db, job.tenant_id, payment.id), engine.clock.now()
    if _may_yet_be_paid(payment) or (result != _DECLINED and await _only_a_query_would_find(engine, payment)):
        timer = NewJob(
            tenant_id=job.tenant_id,
            kind=RECHECK_JOB,
            lane=payment.connection_id,
            subject_id=payment.id,
            once=payment.id,
            run_at=_next_recheck(payment, now),
            created_at=now,
        )
        await enqueue(engine.db, [timer])
    return result


async def recheck(engine: Engine, job: Job) -> str:
    """Gateways list by the time of creation, so a pull can miss an old checkout that is paid today."""
    payment, now = await payments.get(engine.db, job.tenant_id, str(job.subject_id)), engine.clock.now()
    connection = await engine.connections.by_id(payment.connection_id)
    goes_on = _may_yet_be_paid(payment) or await _only_a_query_would_find(engine, payment)
    if goes_on and connection.enabled:
        await engine.breakers.wait_turn(connection)
        with suppress(ProviderError):
            notices, _ = await _ask(engine, connection, payment)
            # A hosted page can be paid after any answer. A prompt is over once its provider stops calling it pending.
            goes_on = payment.checkout_url is not None or any(isinstance(each.says, Pending) for each in notices)
    if goes_on and now - payment.created_at < _PAYABLE_FOR:
        raise Later(_next_recheck(payment, now))
    return payment.status


def _may_yet_be_paid(payment: Payment) -> bool:
    is_short = payment.status == "held" and payment.held_because == "too_little"
    return payment.checkout_url is not None and (is_short or payment.status in ("abandoned", "cancelled"))


async def _only_a_query_would_find(engine: Engine, payment: Payment) -> bool:
    """A prompt that we gave up on, at a provider that lists nothing. In an outage, it can be confirmed hours later."""
    if payment.status not in ("abandoned", "cancelled"):
        return False
    connection = await engine.connections.by_id(payment.connection_id)
    return _style(connection) == "prompt" and not isinstance(connection.rail, Lists) and can_ask(connection, payment)


def _style(connection: Connection) -> str:
    return connection.rail.style if isinstance(connection.rail, Collects) else "deposit"


def can_ask(connection: Connection, payment: Payment) -> bool:
    return isinstance(connection.rail, Collects) and connection.rail.can_query(attempt_of(connection, payment))


def _next_recheck(payment: Payment, now: datetime) -> datetime:
    """Each gap doubles the payment's age, so a month costs about 35 queries."""
    return now + min(max(now - payment.created_at, _SCHEDULES["checkout"].longest_gap), _RECHECK_GAP)


async def _poll(engine: Engine, payment: Payment) -> str:
    if payment.has_money or payment.status == "failed" or await _is_rightly_abandoned(engine, payment):
        return payment.status
    connection = await engine.connections.by_id(payment.connection_id)
    style, actor, now = _style(connection), Actor.engine(payment.tenant_id), engine.clock.now()
    schedule, age = _SCHEDULES[style], now - payment.created_at
    gap = min(max(age / 3, FIRST_POLL), schedule.longest_gap)
    if age < schedule.abandon_after:  # So that it is abandoned on time, and not up to a gap later.
        gap = min(gap, schedule.abandon_after - age)
    later = Later(now + gap)

    if payment.is_unsent:
        if payment.tries and now - await _last_step_at(engine, payment) <= _CARRY_ON_FOR:
            with suppress(StillRunning):
                await carry_on(engine, actor, connection.tenant, payment)
        elif age > _UNSENT_FOR:
            await payments.abandon(engine.books, actor, payment)
        raise later
    if style == "checkout" and payment.checkout_url is None:
        if (now - await _last_step_at(engine, payment)).total_seconds() <= engine.settings.provider_timeout_seconds:
            raise later
        return await _abandon(engine, payment, later, CHECKOUT_LOST)

    # A cancelled payment is still asked about: its prompt or its page can still be paid.
    unknown = True
    if can_ask(connection, payment):
        await engine.breakers.wait_turn(connection)
        try:
            notices, results = await _ask(engine, connection, payment)
        except ProviderError:
            if age < _UNREACHABLE_FOR:
                raise later from None
        else:
            if result := _result(payment, notices, results):
                return result
            unknown = any(isinstance(each.says, Pending) and each.says.in_flight for each in notices)
            if unknown and schedule.abandon_after <= age < _PAYABLE_FOR:
                raise Later(now + min(age / 3, _IN_FLIGHT_GAP))
    if age < schedule.abandon_after:
        raise later
    return await _abandon(engine, payment, later, unknown=unknown)


async def _abandon(
    engine: Engine, seen: Payment, later: Later, failure: Failure | None = None, *, unknown: bool = False
) -> str:
    payment = await payments.abandon(engine.books, Actor.engine(seen.tenant_id), seen, failure, unknown=unknown)
    if payment.is_open:  # It has moved to another connection meanwhile.
        raise later
    return payment.status


async def refresh(engine: Engine, connection: Connection, payment: Payment) -> Payment:
    """Asks the provider now."""
    if payment.is_unsent or payment.status == "completed":
        return payment
    if not can_ask(connection, payment):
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
    if payment.connection_id != connection.id:
        return payment
    # The payer goes on to the shop regardless, and polling catches up.
    with suppress(BadGateway, Unavailable, throttle.Throttled):
        await throttle.take(engine.db, engine.clock.now(), _RETURNS.of(payment.id))
        payment = await refresh(engine, connection, payment)
    return payment


async def _is_rightly_abandoned(engine: Engine, payment: Payment) -> bool:
    """One that was abandoned by a clock that ran ahead is still asked about for the rest of its time."""
    return payment.status == "abandoned" and not await engine.db.fetchval(
        "SELECT true FROM audit WHERE tenant_id = $1 AND subject_id = $2 AND after = 'abandoned' AND created_at > $3",
        *(payment.tenant_id, payment.id, engine.clock.now() + SLACK),
    )


async def _last_step_at(engine: Engine, payment: Payment) -> datetime:
    """When it was last sent or moved. A slow token, or a retry after a crash, puts this well after its creation."""
    at = await engine.db.fetchval(
        "SELECT max(created_at) FROM audit WHERE tenant_id = $1 AND subject_id = $2 AND after = ANY ($3)",
        *(payment.tenant_id, payment.id, ["processing", PASSED_OVER]),
    )
    return at or payment.created_at


async def _ask(engine: Engine, connection: Connection, payment: Payment) -> tuple[list[Notice], list[NoticeResult]]:
    """Books the provider's answer."""
    try:
        notices = await collector(connection).query(attempt_of(connection, payment))
    except ProviderError as error:
        if not isinstance(error, Throttled):  # A limit on queries says nothing about new payments.
            await engine.breakers.observe(connection, "call", error.failure)
        raise
    results = await intake.record_answers(engine, connection, notices, payment.id)
    await engine.breakers.observe(connection, "call", None)
    for notice, result in zip(notices, results, strict=True):
        await intake.observe_result(engine, connection, notice, result)
    return notices, results


def _result(payment: Payment, notices: list[Notice], results: list[NoticeResult]) -> str | None:
    """What came of an answer, unless it is worth asking again."""
    # A duplicate may be money that a clerk gave to someone else, and then this payment must still come to an end.
    if outcomes := {result.outcome for result in results} - {"noted", "duplicate", "differs"}:
        return ", ".join(sorted(outcomes))
    # A "no" changes nothing in a cancelled payment, but it does mean that nobody can pay it any more.
    return _DECLINED if not payment.is_open and any(isinstance(each.says, Failure) for each in notices) else None
