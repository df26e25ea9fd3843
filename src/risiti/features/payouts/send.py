"""One job sends a payout and then chases it until it ends.

"About to send" is committed before each request. So a worker that finds it there, whatever became of the one that
wrote it, asks the provider, and sends again only where the provider would refuse a repeat. A refusal that the provider
does not document as final is stored too, and fails the payout once a later query finds no trace of it.
"""

from datetime import datetime, timedelta

from risiti.books.model import Payout
from risiti.books.received import answer
from risiti.books.rules import payout_states
from risiti.engine import Engine
from risiti.errors import BadGateway, Unavailable
from risiti.features.payouts import credit, payouts, repeats
from risiti.features.payouts.destinations import sender
from risiti.features.payouts.lost_time import cleared_at
from risiti.infra.audit import Actor
from risiti.outbox import Job, Later, leaps
from risiti.rails.calls import ProviderError, Refused, before_sending
from risiti.rails.notice import Failure, Notice
from risiti.rails.sending import Destination, NeverMade, NeverReceived, Original, Transfer
from risiti.tenants import initiators
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller

_SHORTEST_GAP = timedelta(seconds=5)
_LONGEST_GAP = timedelta(minutes=30)
_WHILE_HELD = timedelta(seconds=10)
_UNSENT_FOR = timedelta(hours=24)  # Nobody expects a payout to go out long after they asked for it.
_RESEND_AFTER = timedelta(seconds=10)
_RESEND_WITHIN = timedelta(minutes=15)  # No provider says how long it remembers a reference.
_MOST_SENDS = 3
_UNKNOWN_FOR = timedelta(minutes=30)
_PENDING_FOR = timedelta(days=21)  # A card refund can take fifteen.

_NEVER_SENT = Failure("provider", "not_sent", "The payout could not be sent within a day, so it was given up.")
_NEVER_MADE = Failure("provider", "never_made", "The request was lost, and the provider made no such refund.")


async def run(engine: Engine, job: Job) -> str:
    payout = await payouts.get(engine.db, job.tenant_id, str(job.subject_id))
    if not payout.is_open:
        return payout.status
    connection, now = await engine.connections.by_id(payout.connection_id), engine.clock.now()
    # The time that it waited for a person does not count against it.
    cleared = await cleared_at(engine.db, payout) if connection.tenant.lost_since and not payout.sends else None
    age = now - (payout.first_sent_at or cleared or payout.created_at)
    try:
        if payout.sends:
            await _chase(engine, connection, payout, age)
        elif _may_send(connection) or age > _UNSENT_FOR:
            await _start(engine, connection, payout, age, is_cleared=cleared is not None)
    except initiators.Halted:
        raise Later(now + _WHILE_HELD) from None
    if not (payout := await payouts.get(engine.db, job.tenant_id, payout.id)).is_open:
        return payout.status
    if age > _PENDING_FOR:
        return "left to a person"
    raise Later(engine.clock.now() + min(max(age / 3, _SHORTEST_GAP), _LONGEST_GAP))


def _may_send(connection: Connection) -> bool:
    return connection.enabled and connection.tenant.may_send


async def _start(engine: Engine, connection: Connection, payout: Payout, age: timedelta, *, is_cleared: bool) -> None:
    # This comes before giving up too, since to call a paid payout failed is to invite a second one.
    if not (is_cleared or await repeats.is_new(engine, connection, payout, await transfer_of(engine, payout))):
        return
    if age > _UNSENT_FOR:
        if await leaps.is_in_doubt(engine.db, engine.clock.now()):  # A payout that has failed cannot be opened again.
            raise Later(engine.clock.now() + _WHILE_HELD)
        await payouts.refuse(engine.books, Actor.engine(payout.tenant_id), payout.id, _NEVER_SENT, after_sends=0)
    elif await credit.is_gone(engine.db, payout):
        await payouts.refuse(engine.books, Actor.engine(payout.tenant_id), payout.id, credit.GONE, after_sends=0)
    else:
        await _send(engine, connection, payout)


async def _send(engine: Engine, connection: Connection, payout: Payout) -> None:
    rail, books, actor = sender(connection), engine.books, Actor.engine(payout.tenant_id)
    transfer, is_first = await transfer_of(engine, payout), payout.sends == 0
    await initiators.wait_to_send(engine.db, connection, engine.clock.now())
    try:
        with before_sending():
            await connection.rail.prepare()
            prepared = await rail.prepare_payout(transfer)
    except ProviderError as error:
        if is_first and error.failure.kind != "provider":
            await payouts.refuse(books, actor, payout.id, error.failure, after_sends=0)
        return
    if not await payouts.about_to_send(books, actor, payout):
        return
    try:
        sent = await rail.send(transfer, prepared)
    except ProviderError as error:
        if error.failure.halts:
            await initiators.halt(engine.db, connection, error.failure, engine.clock.now())
        # A refused resend says nothing about the first send.
        if is_first and error.failure.kind == "provider":
            await payouts.step(books, actor, payout.id, payout_states.not_sent, error.failure)
        elif is_first and isinstance(error, Refused):
            await payouts.step(books, actor, payout.id, payout_states.note_refusal, error.failure)
        elif is_first and not error.may_have_acted:
            await payouts.refuse(books, actor, payout.id, error.failure, after_sends=1)
        return
    await payouts.sent(books, actor, payout.id, sent.provider_id)
    await initiators.payout_accepted(engine.db, connection, engine.clock.now())
    await record(
        engine, connection, payout, [each for each in sent.notices if is_first or not isinstance(each.says, Failure)]
    )


async def _chase(engine: Engine, connection: Connection, payout: Payout, age: timedelta) -> None:
    is_refused = payout_states.unconfirmed_refusal(payout) is not None
    if (
        is_refused
        and payout.last_sent_at
        and engine.clock.now() < payout.last_sent_at + payout_states.REFUSAL_STANDS_AFTER
    ):
        raise Later(payout.last_sent_at + payout_states.REFUSAL_STANDS_AFTER)
    rail, transfer = sender(connection), await transfer_of(engine, payout)
    may_resend = _may_send(connection) and rail.deduplicates(transfer) and _is_resend_due(payout, engine.clock.now())
    if may_resend and rail.initiator_fields:  # Its answers come later, so silence since the last query is all we get.
        await _send(engine, connection, payout)
        return
    answered = False
    try:
        if rail.can_query_payout(transfer):
            await engine.breakers.wait_turn(connection)
            await initiators.wait_turn(engine.db, connection, engine.clock.now())
            answered = await ask(engine, connection, payout, transfer)
    except NeverReceived as absence:
        if is_refused:
            await payouts.step(engine.books, Actor.engine(payout.tenant_id), payout.id, payout_states.confirm_refusal)
        elif may_resend:
            await _send(engine, connection, payout)
        elif isinstance(absence, NeverMade) and await _has_had_time_to_show(engine, payout, age):
            await payouts.refuse(engine.books, Actor.engine(payout.tenant_id), payout.id, _NEVER_MADE, after_sends=1)
    except (ProviderError, initiators.Halted):
        pass  # A refused look-up says nothing about the payout.
    if age > _UNKNOWN_FOR:
        payout = await payouts.get(engine.db, payout.tenant_id, payout.id)
        if payout.outcome_unknown or not answered or age > _PENDING_FOR:
            await payouts.step(engine.books, Actor.engine(payout.tenant_id), payout.id, payout_states.review_unknown)


async def _has_had_time_to_show(engine: Engine, payout: Payout, age: timedelta) -> bool:
    """A clock that leapt ahead makes a request that has just left look old."""
    return payout.outcome_unknown and age > _UNKNOWN_FOR and not await leaps.is_in_doubt(engine.db, engine.clock.now())


def _is_resend_due(payout: Payout, now: datetime) -> bool:
    """Only while nothing shows that a request ever arrived."""
    if payout_states.unconfirmed_refusal(payout):
        return False
    if not (payout.first_sent_at and payout.last_sent_at and payout.outcome_unknown) or payout.provider_id:
        return False
    is_time = payout.last_sent_at + _RESEND_AFTER < now < payout.first_sent_at + _RESEND_WITHIN
    return is_time and payout.sends < _MOST_SENDS


async def refresh(engine: Engine, caller: Caller, id: str) -> Payout:
    """Asks the provider now. Some answer a moment later, by webhook."""
    payout = await payouts.get(engine.db, caller.tenant.id, id)
    connection = await engine.connections.get(caller.tenant, payout.connection_id)
    transfer = await transfer_of(engine, payout)
    if not payout.sends or not sender(connection).can_query_payout(transfer):
        return payout
    if wait := await engine.breakers.take_turn(connection) or await initiators.admit(
        engine.db, connection, engine.clock.now()
    ):
        raise Unavailable(
            "The provider cannot be asked again just yet.", code="rate-limited", retry_after=wait.total_seconds()
        )
    try:
        await ask(engine, connection, payout, transfer)
    except NeverReceived:
        return payout
    except ProviderError as error:
        raise BadGateway(f"{connection.rail.title} could not be asked: {error}") from None
    return await payouts.get(engine.db, caller.tenant.id, id)


async def ask(engine: Engine, connection: Connection, payout: Payout, transfer: Transfer) -> bool:
    """Whether the provider answered on the spot."""
    notices = await sender(connection).query_payout(transfer)
    await record(engine, connection, payout, notices)
    return bool(notices)


async def record(engine: Engine, connection: Connection, payout: Payout, notices: list[Notice]) -> None:
    await engine.books.record([answer(connection, notice, payout.id) for notice in notices])


async def transfer_of(engine: Engine, payout: Payout) -> Transfer:
    original = None
    if payout.refund_of and not payout.destination:
        receipt, keys, _ = await payouts.refundable(engine.db, payout.tenant_id, payout.refund_of)
        original = Original(receipt.number, keys, receipt.amount)
    return Transfer(
        id=payout.id,
        amount=payout.amount,
        destination=Destination(**payout.destination) if payout.destination else None,
        original=original,
        reason=payout.reason,
        provider_reference=payout.provider_reference,
        provider_id=payout.provider_id,
        created_at=min(payout.created_at, payout.first_sent_at or payout.created_at),  # A restore can make it older.
    )
