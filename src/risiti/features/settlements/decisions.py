"""What a person says of a settlement. Each step is safe to repeat, and has another that undoes it."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from pydantic import Field
from pydantic_core import from_json, to_json

from risiti.books.model import Receipt, Settlement, SettlementKind
from risiti.books.received import ReceivedNotice
from risiti.books.rules import bank_matching, decide, matching, planning, settlements
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import BATCH_SIZE, Books
from risiti.books.views import SettlementView
from risiti.common.fields import AmountMinor, CurrencyCode, Form, Id, Moment, Note, Reference, View
from risiti.common.money import MAX_MINOR, Money
from risiti.errors import Conflict, Invalid
from risiti.features.settlements import postings
from risiti.features.settlements.settlements import OPEN, get
from risiti.idempotency import Keyed
from risiti.infra import audit
from risiti.infra.audit import Actor
from risiti.infra.db import Sql, one
from risiti.rails import own_money
from risiti.rails.notice import Notice
from risiti.rails.registry import RAILS


class NewSettlement(Form):
    connection: Id
    amount_minor: AmountMinor = Field(description="What was sent, after deductions.")
    currency: CurrencyCode
    kind: SettlementKind = "settlement"
    fee_minor: int = Field(0, strict=True, ge=0, le=MAX_MINOR, description="What it cost, on top of its amount.")
    number: Reference | None = Field(None, description="The provider's reference for it.")
    occurred_at: Moment | None = None
    note: Note | None = None
    separate: bool = Field(False, description="It is not the one of the same amount that is booked for those days.")


class Match(Form):
    posting: Id = Field(description="One of the settlement's candidates, or the receipt of any credit at a bank.")
    reason: Note | None = None


class Remark(Form):
    reason: Note | None = None


class Reason(Form):
    reason: Note


class AllArrived(Remark):
    connection: Id | None = None
    until: Moment | None = Field(None, description="Only those sent before this time.")


class MarkSettled(Reason):
    connection: Id
    until: Moment = Field(description="An earlier time than was given before undoes the difference.")


class Counted(View):
    count: int


async def enter(books: Books, actor: Actor, form: NewSettlement, keyed: Keyed) -> SettlementView:
    """For a provider that reports none. If it reports this one later, it is not booked again."""
    now, tenant_id = books.clock.now(), actor.tenant_id
    if form.occurred_at and form.occurred_at > now + timedelta(minutes=5):
        raise Invalid("occurred_at", "lies in the future.")
    if RAILS[(await one(books.db, "connection", "connections", tenant_id, form.connection))["provider"]].is_bank:
        raise Invalid("connection", "is a bank. Choose the provider that sent or got the money.")
    entry_id = "manual_" + hashlib.sha256(keyed.key.encode()).hexdigest()[:32]
    report = (own_money.TopUp if form.kind == "top_up" else own_money.Settlement)(
        key=f"staff:{entry_id}",
        amount=Money(form.amount_minor, form.currency),
        occurred_at=form.occurred_at or now,
        number=form.number,
        fee_minor=form.fee_minor,
    )
    body = to_json(form.model_dump(exclude_defaults=True) | {"request_hash": keyed.request_hash})
    received = ReceivedNotice(
        notice=Notice("manual_settlement", body, report),
        actor=actor,
        route="staff",
        connection_id=form.connection,
        attempt_id=entry_id,
    )

    async def work(tx: Sql) -> str:
        async with books.open(tx, actor, planning.for_notices([received], now), now) as unit:
            if first := await tx.fetchrow(
                """SELECT settlements.id, body FROM settlements
                   JOIN notices ON (notices.tenant_id, subject_id, attempt_id) = ($1, settlements.id, entry_id)
                   WHERE settlements.tenant_id = $1 AND entry_id = $2""",
                *(tenant_id, entry_id),
            ):
                keyed.check(from_json(first["body"])["request_hash"])
                return str(first["id"])
            _refuse_repeat(unit, form, report)
            result = decide.apply(unit, received)
            if result.outcome == "earlier":
                raise Conflict("That is from before the connection's books_from, so it belongs to the earlier system.")
            if form.note:
                unit.audit(unit.get(Settlement, str(result.subject_id)), None, "note", form.note)
        return str(result.subject_id)

    return await get(books.db, tenant_id, await books.db.atomically(work))


def _refuse_repeat(unit: UnitOfWork, form: NewSettlement, report: settlements.Report) -> None:
    for other in settlements.like(unit, form.connection, report):
        if settlements.has_number(other, form.number):
            raise Conflict(f"{other.title} is booked already, for {other.amount}.", settlement=other.id)
        if not (form.separate or (other.is_on_persons_word and matching.differ(other.number, form.number))):
            raise Conflict(
                f"{other.title} has the same amount. If this is another one, send `separate: true`.",
                settlement=other.id,
            )


async def _decide(
    books: Books, actor: Actor, id: str, step: Callable[[UnitOfWork, Settlement], None], plan: LoadPlan | None = None
) -> SettlementView:
    plan = plan or LoadPlan.of_settlements()
    plan.ids.add(id)

    def decision(unit: UnitOfWork) -> Settlement:
        step(unit, settlement := unit.get(Settlement, id))
        return settlement

    return SettlementView.model_validate(await books.change(actor, plan, decision))


async def match(books: Books, actor: Actor, id: str, form: Match) -> SettlementView:
    if form.posting.startswith("ntc_"):
        return await _match_row(books, actor, id, form)

    def step(unit: UnitOfWork, settlement: Settlement) -> None:
        receipt = unit.get(Receipt, form.posting)
        if receipt.id not in settlement.postings:
            bank_matching.check_choice(unit, settlement, receipt)
            bank_matching.take(unit, settlement, receipt, bank_matching.Evidence.PERSON)
            _after_match(unit, settlement, form)
        bank_matching.vouch(unit, settlement, receipt.id)

    return await _decide(books, actor, id, step, LoadPlan.of_settlements(form.posting))


async def _match_row(books: Books, actor: Actor, id: str, form: Match) -> SettlementView:
    received, money = postings.as_received(actor, await postings.unbooked_row(books.db, actor.tenant_id, form.posting))

    def step(unit: UnitOfWork, settlement: Settlement) -> None:
        if not (known := matching.by_key(unit, money)):
            bank_matching.check_choice(unit, settlement, money)
            if not postings.is_nobodys(unit, received, money):
                raise Conflict("That credit names its owner or its payer, so it is no settlement.")
            receipt_id = str(decide.apply(unit, replace(received, settlement_id=id)).receipt_id)
            _after_match(unit, settlement, form)
        elif (receipt_id := known[0].id) not in settlement.postings:
            raise Conflict(f"That row has been booked since, as receipt {known[0].label}.", receipt=receipt_id)
        bank_matching.vouch(unit, settlement, receipt_id)

    return await _decide(books, actor, id, step, planning.for_notices([received], books.clock.now()))


def _after_match(unit: UnitOfWork, settlement: Settlement, form: Match) -> None:
    if form.reason:
        unit.audit(settlement, None, "note", form.reason)
    settlements.enqueue_match(unit, settlement)  # One answer can decide between the others of its amount.


async def unmatch(books: Books, actor: Actor, id: str, form: Remark) -> SettlementView:
    def step(unit: UnitOfWork, settlement: Settlement) -> None:
        if settlement.postings:
            settlements.enqueue_match(unit, settlement)
        settlements.unmatch(unit, settlement, form.reason)

    return await _decide(books, actor, id, step)


async def confirm(books: Books, actor: Actor, id: str, form: Remark) -> SettlementView:
    return await _decide(books, actor, id, lambda unit, it: settlements.confirm(unit, it, form.reason))


async def accept(books: Books, actor: Actor, id: str, form: Reason) -> SettlementView:
    return await _decide(books, actor, id, lambda unit, it: settlements.accept(unit, it, form.reason))


async def reopen(books: Books, actor: Actor, id: str, form: Remark) -> SettlementView:
    return await _decide(books, actor, id, lambda unit, it: settlements.reopen(unit, it, form.reason))


async def void(books: Books, actor: Actor, id: str, form: Reason) -> SettlementView:
    return await _decide(books, actor, id, lambda unit, it: settlements.void(unit, it, form.reason))


async def confirm_all(books: Books, actor: Actor, form: AllArrived) -> Counted:
    """For a tenant whose bank is not connected. One that the bank has paid in part is left for its own decision."""
    if form.connection:
        await one(books.db, "connection", "connections", actor.tenant_id, form.connection)
    rows = await books.db.fetch(
        f"""SELECT id FROM settlements WHERE tenant_id = $1 AND {OPEN} AND in_transit_minor = amount_minor
              AND in_transit_minor > 0 AND connection_id = coalesce($2, connection_id) AND occurred_at < $3""",
        *(actor.tenant_id, form.connection, form.until or books.clock.now()),
    )

    def decision(unit: UnitOfWork) -> None:
        for settlement in unit.settlements():
            if settlement.in_transit_minor and not settlement.postings:
                settlements.confirm(unit, settlement, form.reason)

    for start in range(0, len(rows), BATCH_SIZE):
        plan = LoadPlan.of_settlements(*(row["id"] for row in rows[start : start + BATCH_SIZE]))
        await books.change(actor, plan, decision)
    return Counted(count=len(rows))


async def mark_settled(books: Books, actor: Actor, form: MarkSettled) -> Counted:
    """The payments before a time were settled with no report, so they are not overdue. It books nothing."""
    now, ours = books.clock.now(), (actor.tenant_id, form.connection, form.until)
    if form.until > now + timedelta(minutes=5):
        raise Invalid("until", "lies in the future.")

    async def work(tx: Sql) -> int:
        await one(tx, "connection", "connections", actor.tenant_id, form.connection)
        async with books.open(tx, actor, LoadPlan.of_settlements()):
            changed = await tx.fetch(
                """UPDATE dues SET is_waived = NOT is_waived WHERE tenant_id = $1 AND connection_id = $2 AND (
                       settlement_id IS NULL AND NOT is_waived AND occurred_at < $3 OR is_waived AND occurred_at >= $3)
                   RETURNING true""",
                *ours,
            )
        if changed:
            await audit.write(
                tx, actor, now, form.connection, "marked settled", f"{form.until:%F %R} UTC: {form.reason}"
            )
        return len(changed)

    return Counted(count=await books.db.atomically(work))
