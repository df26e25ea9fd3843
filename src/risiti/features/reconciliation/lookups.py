"""Looking up one code of a network, for the customer who says "I paid".

The answer comes by webhook and is booked like any notice. A job waits for it, and asks again if it is lost.
On a shared connection, money that names no owner is filed as another system's. Once someone asks about it, it goes
to review instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from risiti.books.model import Receipt
from risiti.books.received import ReceivedNotice
from risiti.books.rules import accounts
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.fields import Form, Id, Moment, Reference, View
from risiti.common.ids import new_id
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import BadGateway, Conflict, Invalid
from risiti.features.reconciliation import whereabouts
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Row, Sql, columns, insert_all, one, page
from risiti.outbox import Job, Later, NewJob, enqueue
from risiti.rails.calls import ProviderError
from risiti.rails.listing import LooksUp
from risiti.rails.networks import NETWORKS, Network
from risiti.rails.notice import Failure
from risiti.rails.rail import Webhook
from risiti.rails.registry import RAILS
from risiti.tenants import initiators
from risiti.tenants.connection import Connection
from risiti.tenants.keys import Caller

FOLLOW_JOB = "lookup.follow"
_ASKS = 3
_ASK_EVERY = timedelta(minutes=2)
_PATIENCE = timedelta(hours=1)
_WATCH_FOR = timedelta(hours=48)  # After a look-up that booked nothing, for as long as a pull may bring the money.
_SOONEST_CHECK = timedelta(seconds=1)

Status = Literal["pending", "known", "booked", "parked", "earlier", "failed"]


class NewLookup(Form):
    connection: Id
    code: Reference = Field(description="From the payer's SMS.")
    sms: str | None = Field(
        None, max_length=1000, description="The payer's SMS. Its account is suggested in review, and the rest dropped."
    )
    since: Moment | None = Field(None, description="If it is before `books_from`, money from then on is credited.")


class LookupView(View):
    id: str
    connection: str = Field(validation_alias="connection_id")
    code: str
    since: datetime | None
    status: Status
    receipt: str | None = Field(validation_alias="receipt_id")
    account_in_sms: str | None
    review: str | None = Field(None, description="An open review of the receipt.")
    message: str | None = Field(description="Where the money is now, or why nothing was booked.")
    created_at: datetime


@dataclass(slots=True, kw_only=True)
class _Lookup:
    tenant_id: str
    id: str
    connection_id: str
    code: str
    since: datetime | None
    account_in_sms: str | None
    status: Status = "pending"
    receipt_id: str | None = None
    message: str | None = None
    asks: int = 0
    actor: str
    created_at: datetime


async def create(engine: Engine, caller: Caller, form: NewLookup) -> LookupView:
    connection, now = await engine.connections.get(caller.tenant, form.connection), engine.clock.now()
    network, code = _read_code(connection, form.code)
    lookup = _Lookup(
        tenant_id=caller.tenant.id,
        id=new_id("lkp"),
        connection_id=connection.id,
        code=code,
        since=form.since,
        account_in_sms=network.account_in(form.sms or ""),
        actor=caller.actor.name,
        created_at=now,
    )
    lookup.receipt_id = await _receipt_id(engine.db, connection, lookup)
    if not lookup.receipt_id:
        try:
            await _ask(engine, connection, lookup)
        except (BadGateway, Conflict, Invalid):
            lookup.receipt_id = await _receipt_id(engine.db, connection, lookup, even_a_clerks=True)
            if not lookup.receipt_id:
                raise
    if lookup.receipt_id:
        lookup.status = "known"
        await _take_from_others(engine, caller.actor, lookup.receipt_id)
    engine.db.last_step()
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
    return await get(engine.db, lookup.tenant_id, lookup.id)


async def follow(engine: Engine, job: Job) -> str:
    (row,) = await engine.db.fetch(
        f"SELECT {columns(_Lookup)} FROM lookups WHERE tenant_id = $1 AND id = $2", job.tenant_id, job.subject_id
    )
    lookup, now = _Lookup(**row), engine.clock.now()
    if lookup.status in ("pending", "parked", "failed"):
        await _proceed(engine, await engine.connections.by_id(lookup.connection_id), lookup)
        await engine.db.execute(
            "UPDATE lookups SET status = $3, receipt_id = $4, message = $5, asks = $6 WHERE (tenant_id, id) = ($1, $2)",
            *(lookup.tenant_id, lookup.id, lookup.status, lookup.receipt_id, lookup.message, lookup.asks),
        )
    age = now - lookup.created_at
    if lookup.status == "pending":
        raise Later(now + max(_SOONEST_CHECK, age / 10))
    if lookup.status in ("parked", "failed") and age < _WATCH_FOR:
        raise Later(now + max(_ASK_EVERY, age / 3))
    return lookup.status


async def _proceed(engine: Engine, connection: Connection, lookup: _Lookup) -> None:
    age = engine.clock.now() - lookup.created_at
    lookup.receipt_id = await _receipt_id(
        engine.db, connection, lookup
    )  # First, so that an answer that booked it is seen below.
    answer = await engine.db.fetchrow(
        """SELECT * FROM notices WHERE tenant_id = $1 AND subject_id = $2
           ORDER BY outcome = 'noted', outcome <> 'booked', id DESC LIMIT 1""",
        *(lookup.tenant_id, lookup.id),
    )
    if lookup.receipt_id:  # By the answer, or by any other route meanwhile.
        lookup.status, lookup.message = "booked" if answer and answer["outcome"] == "booked" else "known", None
        await _take_from_others(engine, Actor(lookup.tenant_id, lookup.actor), lookup.receipt_id)
    elif lookup.status != "pending":
        return
    elif answer:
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
    """Does nothing while the connection's queries are spent, or no result has yet proved the initiator's password."""
    rail, now = connection.rail, engine.clock.now()
    if not isinstance(rail, LooksUp):
        able = " or ".join(each.title for each in RAILS.values() if issubclass(each, LooksUp))
        raise Invalid("connection", f"is at {rail.title}, which cannot look up a code. Use a connection at {able}.")
    if not connection.enabled:
        raise Conflict("That connection is disabled.")
    if await engine.breakers.take_turn(connection) or await initiators.admit(engine.db, connection, now):
        return
    lookup.asks += 1
    try:
        await rail.look_up(lookup.code, lookup.id)
    except ProviderError as error:
        if error.failure.halts:
            await initiators.halt(engine.db, connection, error.failure, now)
        if not error.may_have_acted:
            raise BadGateway(f"{rail.title} did not take the question: {error}") from None


async def _conclude(engine: Engine, connection: Connection, lookup: _Lookup, answer: Row) -> None:
    notice = connection.rail.read_or_keep(Webhook(answer["topic"], answer["body"], {}, answer["address"], lookup.id))
    outcome = answer["outcome"]
    if outcome == "earlier" and lookup.since:
        received = ReceivedNotice(
            notice=notice,
            actor=Actor(lookup.tenant_id, lookup.actor, answer["address"]),
            route="query",
            connection_id=connection.id,
            topic=answer["topic"],
            attempt_id=lookup.id,
            since=lookup.since,
        )
        (result,) = await engine.books.record([received])
        outcome = result.outcome
    if await _receipt_id(engine.db, connection, lookup):
        await _proceed(engine, connection, lookup)
    elif outcome == "earlier":
        lookup.status = "earlier"
        lookup.message = "It was paid before books_from. To credit it, look it up again with an earlier since."
    elif outcome in ("parked", "unreadable"):
        lookup.status, lookup.message = "parked", "The answer was put in review, and nothing was credited."
    else:
        lookup.status = "failed"
        lookup.message = notice.says.message if isinstance(notice.says, Failure) else "The answer was of another code."


def _read_code(connection: Connection, typed: str) -> tuple[Network, str]:
    """A connection with no network cannot ask, but the books may know the code already, so every network is tried."""
    for network in connection.rail.networks or NETWORKS.values():
        try:
            return network, network.read_code(typed)
        except ValueError as error:
            reason = str(error)
    raise Invalid("code", reason)


async def _receipt_id(db: Sql, connection: Connection, lookup: _Lookup, *, even_a_clerks: bool = False) -> str | None:
    """What a clerk has only typed does not count until the provider has answered, since its amount may be wrong."""
    network, _ = _read_code(connection, lookup.code)
    receipt_id: str | None = await db.fetchval(
        """SELECT receipts.id FROM receipt_keys AS keys JOIN receipts ON (receipts.tenant_id, id) = ($1, receipt_id)
           WHERE keys.tenant_id = $1 AND key = $2 AND keys.leg <> 'fee' AND (
               $3 OR NOT on_clerks_word OR keys.leg <> 'in' OR EXISTS (
                   SELECT FROM notices WHERE (tenant_id, subject_id, receipt_id) = ($1, $4, receipts.id)))
           ORDER BY keys.leg LIMIT 1""",
        *(lookup.tenant_id, network.key(lookup.code), even_a_clerks, lookup.id),
    )
    return receipt_id


async def _take_from_others(engine: Engine, actor: Actor, receipt_id: str) -> None:
    def decision(unit: UnitOfWork) -> None:
        receipt = unit.get(Receipt, receipt_id)
        if minor := unit.holdings(receipt).get(accounts.OTHERS):
            money = Money(minor, receipt.currency)
            unit.post(accounts.OTHERS, accounts.SUSPENSE, money, "unmatched", receipt)
            summary = f"{money} of receipt {receipt.label} was filed as another system's, but someone asked about it."
            unit.review_receipt(receipt, "unmatched", summary)

    await engine.books.change(actor, LoadPlan(ids={receipt_id}), decision)


async def _as_of_now(db: Sql, tenant_id: str, views: Sequence[LookupView]) -> list[LookupView]:
    """Money moves on after a look-up ends, so what is said of it is read from the ledger each time."""
    places = await whereabouts.of_receipts(db, tenant_id, [view.receipt for view in views if view.receipt])
    return [
        view.model_copy(update={"message": str(place), "review": place.review_id})
        if (place := places.get(view.receipt or ""))
        else view
        for view in views
    ]


async def get(db: Sql, tenant_id: str, id: str) -> LookupView:
    view = LookupView.model_validate(await one(db, "lookup", "lookups", tenant_id, id))
    return (await _as_of_now(db, tenant_id, [view]))[0]


async def find(db: Sql, tenant_id: str, paging: Paging, code: str | None) -> Page[LookupView]:
    where = {"code = ?": code and code.strip().upper()}
    found = await page(db, LookupView.model_validate, "lookups", tenant_id, paging, where)
    return found.model_copy(update={"data": await _as_of_now(db, tenant_id, found.data)})
