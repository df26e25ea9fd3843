"""Asking providers for their balance: every hour, and on demand."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pydantic import TypeAdapter

from risiti.common.ids import new_id
from risiti.common.text import storable
from risiti.engine import Engine
from risiti.errors import Conflict
from risiti.features.balances import keeping, standing
from risiti.features.balances.standing import BalanceView
from risiti.infra.audit import Actor
from risiti.infra.db import Sql
from risiti.outbox import Job, Later, NewJob, enqueue
from risiti.rails.calls import ProviderError
from risiti.rails.notice import Failure, Notice, Unreadable
from risiti.rails.own_money import Balance
from risiti.rails.settling import CallsBackBalance, TellsBalance
from risiti.tenants import initiators
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller

ASK_JOB = "balance.ask"
_EVERY = timedelta(hours=1)
_REQUEST = "bal"
_WATCH = "(tenant_id, connection_id) = ($1, $2)"
_BALANCES = TypeAdapter(list[Balance])


def can_ask(connection: Connection) -> bool:
    rail = connection.rail
    return isinstance(rail, TellsBalance) or (isinstance(rail, CallsBackBalance) and bool(rail.balance_accounts()))


async def hourly(engine: Engine, job: Job) -> None:
    if not job.failures:  # `Later` forgives a failure, so that the timer never dies.
        connection = await engine.connections.by_id(job.lane)
        await keeping.bring_up_to_date(engine.books, job.tenant_id, connection.id)
        if connection.enabled and can_ask(connection):
            if await initiators.is_unheard(engine.db, connection):
                await _failed(engine, connection, _no_answer(connection))
            else:
                await _ask_in_turn(engine, connection, [])
    raise Later(engine.clock.now() + _EVERY)


async def on_demand(engine: Engine, caller: Caller, connection_id: str) -> BalanceView:
    """A provider that answers by webhook has not done so yet when this returns."""
    connection = await engine.connections.get(caller.tenant, connection_id)
    if not can_ask(connection):
        lack = "needs an initiator for that" if isinstance(connection.rail, CallsBackBalance) else "has no call for it"
        raise Conflict(
            f"The balance cannot be asked for, since {connection.rail.title} {lack}. Type the figure instead.",
            code="not-supported",
        )
    if not connection.enabled:
        raise Conflict("That connection is disabled.")
    await initiators.require_not_halted(engine.db, connection)
    if isinstance(connection.rail, TellsBalance) and not await engine.breakers.take_turn(connection):
        await _ask(engine, connection, [])
    else:
        await _ask_soon(engine.db, connection, [], engine.clock.now())
    return await standing.view(engine.db, caller.tenant.id, connection.id)


async def _ask_soon(tx: Sql, connection: Connection, answers: list[Balance], now: datetime) -> None:
    payload = {"answers": _BALANCES.dump_python(answers, mode="json"), "wanted_at": now.isoformat()}
    job = NewJob(
        tenant_id=connection.tenant.id, kind=ASK_JOB, lane=connection.id, payload=payload, run_at=now, created_at=now
    )
    await enqueue(tx, [job])


async def ask(engine: Engine, job: Job) -> str | None:
    connection, answers = await engine.connections.by_id(job.lane), _BALANCES.validate_python(job.payload["answers"])
    asked_at = await engine.db.fetchval(f"SELECT asked_at FROM balance_watches WHERE {_WATCH}", job.tenant_id, job.lane)
    # However often a person presses the button while it waits its turn, the password goes out once.
    if asked_at and asked_at > datetime.fromisoformat(job.payload["wanted_at"]):
        return "It has been asked since."
    await _ask_in_turn(engine, connection, answers)
    return None


async def _ask_in_turn(engine: Engine, connection: Connection, answers: list[Balance]) -> None:
    await engine.breakers.wait_turn(connection)
    try:
        await initiators.wait_turn(engine.db, connection, engine.clock.now())
    except initiators.Halted:
        await _failed(engine, connection, f"{connection.rail.title} refused the initiator's password.")
    else:
        await _ask(engine, connection, answers)


async def _ask(engine: Engine, connection: Connection, answers: list[Balance]) -> None:
    """`answers` are those of the connection's first accounts."""
    rail, now = connection.rail, engine.clock.now()
    try:
        if isinstance(rail, TellsBalance):
            balances = await rail.balances()
            await engine.db.atomically(lambda tx: _take(tx, engine, connection, balances, now))
        elif isinstance(rail, CallsBackBalance) and (accounts := rail.balance_accounts()[len(answers) :]):
            await rail.ask_balance(accounts[0], await _expect_answer(engine, connection, answers, now))
    except ProviderError as error:
        if error.failure.halts:
            await initiators.halt(engine.db, connection, error.failure, now)
        await _failed(engine, connection, f"{rail.title} did not give its balance: {error}")


async def _expect_answer(engine: Engine, connection: Connection, answers: list[Balance], now: datetime) -> str:
    """Comes before the call, since the answer can overtake the call's own reply."""
    key, request_id = (connection.tenant.id, connection.id), new_id(_REQUEST)
    if await engine.db.fetchval(f"SELECT request_id FROM balance_watches WHERE {_WATCH}", *key):
        await _failed(engine, connection, _no_answer(connection))
    await engine.db.execute(
        """INSERT INTO balance_watches (tenant_id, connection_id, request_id, asked_at, answers)
           VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (tenant_id, connection_id) DO UPDATE SET request_id = $3, asked_at = $4, answers = $5""",
        *(*key, request_id, now, _BALANCES.dump_python(answers, mode="json")),
    )
    return request_id


def is_answer(attempt_id: str | None) -> bool:
    return (attempt_id or "").startswith(f"{_REQUEST}_")


async def take_answer(engine: Engine, connection: Connection, request_id: str, notice: Notice) -> None:
    """Only the first answer to the latest question counts."""
    says, now, key = notice.says, engine.clock.now(), (connection.tenant.id, connection.id)
    # A refusal is heeded even from a doubtful sender, or an untrusted proxy would let the timer lock the initiator out.
    if not notice.doubt or (isinstance(says, Failure) and says.halts):
        await initiators.observe(engine.db, connection, notice, now)

    async def work(tx: Sql) -> None:
        async with keeping.keeping(tx, engine.books, Actor.engine(key[0]), connection.id) as keeper:
            asked = await tx.fetchrow(
                f"""UPDATE balance_watches SET request_id = NULL WHERE {_WATCH} AND request_id = $3
                    RETURNING asked_at, answers""",
                *(*key, request_id),
            )
            if asked is None:
                return
            if notice.doubt or not isinstance(says, Balance):
                await _note(tx, connection, now, _why_not(connection, notice))
                return
            answers = [*_BALANCES.validate_python(asked["answers"]), says]
            if isinstance(connection.rail, CallsBackBalance) and connection.rail.balance_accounts()[len(answers) :]:
                await _ask_soon(tx, connection, answers, now)
                return
            # The provider's clock is believed only as far as ours bears it out.
            at = min(max(says.at or asked["asked_at"], asked["asked_at"]), now)
            await keeper.take([await keeper.new_reading(_added_up(answers), at)])
            await _note(tx, connection, now, None)

    await engine.db.atomically(work)


def _added_up(parts: Sequence[Balance]) -> Balance:
    """Payouts are paid from the last account."""
    last, total_minor = parts[-1], sum(each.spendable_minor + (each.rest_minor or 0) for each in parts)
    return Balance(
        currency=last.currency,
        spendable_minor=last.spendable_minor,
        rest_minor=total_minor - last.spendable_minor,
        for_phones_minor=last.for_phones_minor,
    )


async def _take(tx: Sql, engine: Engine, connection: Connection, balances: Sequence[Balance], at: datetime) -> None:
    async with keeping.keeping(tx, engine.books, Actor.engine(connection.tenant.id), connection.id) as keeper:
        await keeper.take([await keeper.new_reading(each, at) for each in balances])
        await _note(tx, connection, at, None)


def _why_not(connection: Connection, notice: Notice) -> str:
    title = connection.rail.title
    if notice.doubt:
        return f"The answer was not believed. {notice.doubt.summary}"
    if isinstance(notice.says, Failure):
        known = notice.says.kind != "unknown" or notice.says.halts
        return notice.says.message if known else f"{title} did not give its balance. {notice.says.detail or ''}".strip()
    reason = f", because {notice.says.reason}" if isinstance(notice.says, Unreadable) else ""
    return f"The answer of {title} could not be read{reason}."


def _no_answer(connection: Connection) -> str:
    return f"{connection.rail.title} did not answer. It may be unable to reach this server."


async def _failed(engine: Engine, connection: Connection, problem: str) -> None:
    await _note(engine.db, connection, engine.clock.now(), problem)


async def _note(db: Sql, connection: Connection, now: datetime, problem: str | None) -> None:
    await db.execute(
        """INSERT INTO balance_watches AS old (tenant_id, connection_id, problem, failing_since) VALUES ($1, $2, $3, $4)
           ON CONFLICT (tenant_id, connection_id) DO UPDATE
           SET problem = $3, failing_since = CASE WHEN $4 IS NOT NULL THEN coalesce(old.failing_since, $4) END""",
        *(connection.tenant.id, connection.id, problem and storable(problem, 400), now if problem else None),
    )
