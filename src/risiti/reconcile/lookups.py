"""Looking up one M-Pesa code, for the customer who says "I paid".

The answer comes by webhook and is booked like any notice. A job waits for it, and asks again if it is lost.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from risiti import audit
from risiti.audit import Actor
from risiti.books import Arrival
from risiti.db import Page, Paging, Row, Sql, columns, insert_all, one, page
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid
from risiti.fields import Form, Id, Moment, Reference, View
from risiti.ids import new_id
from risiti.outbox import Job, Later, NewJob, enqueue
from risiti.rails import safaricom
from risiti.rails.calls import ProviderError
from risiti.rails.listing import LooksUp
from risiti.rails.notice import Failure
from risiti.rails.rail import Webhook
from risiti.tenants import operators
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller

FOLLOW_JOB = "lookup.follow"
_ASKS = 3
_ASK_EVERY = timedelta(minutes=2)
_PATIENCE = timedelta(hours=1)
_SOONEST_CHECK = timedelta(seconds=1)

Status = Literal["pending", "known", "booked", "parked", "earlier", "failed"]


class NewLookup(Form):
    connection: Id
    code: Annotated[Reference, AfterValidator(safaricom.receipt_code)] = Field(description="From the payer's SMS.")
    since: Moment | None = Field(None, description="If it is before `books_from`, money from then on is credited.")


class LookupView(View):
    id: str
    connection: str = Field(validation_alias="connection_id")
    code: str
    since: datetime | None
    status: Status
    receipt: str | None = Field(validation_alias="receipt_id")
    message: str | None = Field(description="Why nothing was credited.")
    created_at: datetime


@dataclass(slots=True, kw_only=True)
class _Lookup:
    tenant_id: str
    id: str
    connection_id: str
    code: str
    since: datetime | None
    status: Status = "pending"
    receipt_id: str | None = None
    message: str | None = None
    asks: int = 0
    actor: str
    created_at: datetime


async def create(engine: Engine, caller: Caller, form: NewLookup) -> LookupView:
    connection, now = await engine.connections.get(caller.tenant, form.connection), engine.clock.now()
    lookup = _Lookup(
        tenant_id=caller.tenant.id,
        id=new_id("lkp"),
        connection_id=connection.id,
        code=form.code,
        since=form.since,
        actor=caller.actor.name,
        created_at=now,
    )
    lookup.receipt_id = await _receipt_id(engine.db, lookup)
    if lookup.receipt_id:
        lookup.status = "known"
    else:
        await _ask(engine, connection, lookup)
    async with engine.db.transaction() as tx:
        await insert_all(tx, "lookups", [lookup])
        await audit.write(tx, caller.actor, now, lookup.id, "created", lookup.code)
        if lookup.status == "pending":
            job = NewJob(
                tenant_id=lookup.tenant_id,
                kind=FOLLOW_JOB,
                lane=connection.id,
                subject_id=lookup.id,
                run_at=now,
                created_at=now,
            )
            await enqueue(tx, [job])
    return LookupView.model_validate(lookup)


async def follow(engine: Engine, job: Job) -> str:
    (row,) = await engine.db.fetch(
        f"SELECT {columns(_Lookup)} FROM lookups WHERE tenant_id = $1 AND id = $2", job.tenant_id, job.subject_id
    )
    lookup, now = _Lookup(**row), engine.clock.now()
    if lookup.status == "pending":
        await _proceed(engine, await engine.connections.by_id(lookup.connection_id), lookup)
        await engine.db.execute(
            "UPDATE lookups SET status = $3, receipt_id = $4, message = $5, asks = $6 WHERE (tenant_id, id) = ($1, $2)",
            *(lookup.tenant_id, lookup.id, lookup.status, lookup.receipt_id, lookup.message, lookup.asks),
        )
    if lookup.status == "pending":
        raise Later(now + max(_SOONEST_CHECK, (now - lookup.created_at) / 10))
    return lookup.status


async def _proceed(engine: Engine, connection: Connection, lookup: _Lookup) -> None:
    age = engine.clock.now() - lookup.created_at
    answer = await engine.db.fetchrow(
        """SELECT * FROM notices WHERE tenant_id = $1 AND subject_id = $2
           ORDER BY outcome = 'noted', outcome <> 'booked', id DESC LIMIT 1""",
        *(lookup.tenant_id, lookup.id),
    )
    if answer:
        await _conclude(engine, connection, lookup, answer)
    elif age > _PATIENCE:
        lookup.status = "failed"
        lookup.message = f"{connection.rail.title} did not answer. Check the connection, and look the code up again."
    elif lookup.asks < _ASKS and age >= lookup.asks * _ASK_EVERY:
        try:
            await _ask(engine, connection, lookup)
        except (BadGateway, Conflict, Invalid) as refusal:
            lookup.status, lookup.message = "failed", refusal.detail


async def _ask(engine: Engine, connection: Connection, lookup: _Lookup) -> None:
    """Does nothing while the connection's queries are spent, or the operator's password is still on trial."""
    rail, now = connection.rail, engine.clock.now()
    if not isinstance(rail, LooksUp):
        raise Invalid("connection", f"is at {rail.title}, which cannot look up a code. Use an M-Pesa connection.")
    if not connection.enabled:
        raise Conflict("That connection is disabled.")
    if await engine.breakers.take_turn(connection) or await operators.admit(engine.db, connection, now):
        return
    lookup.asks += 1
    try:
        await rail.look_up(lookup.code, lookup.id)
    except ProviderError as error:
        if error.failure.halts:
            await operators.halt(engine.db, connection, error.failure, now)
        if not error.may_have_acted:
            raise BadGateway(f"{rail.title} did not take the question: {error}") from None


async def _conclude(engine: Engine, connection: Connection, lookup: _Lookup, answer: Row) -> None:
    notice = connection.rail.make_sense_of(Webhook(answer["topic"], answer["body"], {}, answer["address"], lookup.id))
    outcome = answer["outcome"]
    if outcome == "earlier" and lookup.since:
        arrival = Arrival(
            notice=notice,
            actor=Actor(lookup.tenant_id, lookup.actor, answer["address"]),
            route="query",
            connection_id=connection.id,
            topic=answer["topic"],
            attempt_id=lookup.id,
            since=lookup.since,
        )
        (verdict,) = await engine.books.record([arrival])
        outcome = verdict.outcome
    lookup.receipt_id = await _receipt_id(engine.db, lookup)
    if lookup.receipt_id:
        lookup.status = "booked" if outcome == "booked" else "known"
    elif outcome == "earlier":
        lookup.status = "earlier"
        lookup.message = "It was paid before books_from. To credit it, look it up again with an earlier since."
    elif outcome in ("parked", "unreadable"):
        lookup.status, lookup.message = "parked", "The answer waits in review."
    else:
        lookup.status = "failed"
        lookup.message = notice.says.message if isinstance(notice.says, Failure) else "The answer was of another code."


async def _receipt_id(db: Sql, lookup: _Lookup) -> str | None:
    receipt_id: str | None = await db.fetchval(
        "SELECT receipt_id FROM receipt_keys WHERE tenant_id = $1 AND key = $2 AND leg <> 'fee' ORDER BY leg LIMIT 1",
        *(lookup.tenant_id, safaricom.key(lookup.code)),
    )
    return receipt_id


async def get(db: Sql, tenant_id: str, id: str) -> LookupView:
    return LookupView.model_validate(await one(db, "lookup", "lookups", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging, code: str | None) -> Page[LookupView]:
    where = {"code = ?": code and code.strip().upper()}
    return await page(db, LookupView.model_validate, "lookups", tenant_id, paging, where)
