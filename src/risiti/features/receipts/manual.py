"""A clerk's word as a notice. It goes through the same door as any other, so a later pull does not book it again."""

import hashlib
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, AliasChoices, Field
from pydantic_core import from_json, to_json

from risiti.books.model import Receipt
from risiti.books.received import ALWAYS, ReceivedNotice
from risiti.books.rules import decide, planning
from risiti.books.rules.payout_states import NOT_PAID
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.books.views import ReceiptView
from risiti.common.fields import AmountMinor, CurrencyCode, Form, Id, Moment, Note, Reference
from risiti.common.money import Money
from risiti.errors import Conflict, Invalid, NotFound
from risiti.features.customers import customers
from risiti.features.reports import journal
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql, columns, one
from risiti.rails.networks import MPESA, Network
from risiti.rails.notice import Movement, Notice, Paid
from risiti.rails.registry import RAILS

MpesaCode = Annotated[str, AfterValidator(MPESA.read_code)]

REASON_OR_NOTE = AliasChoices("reason", "note")

_ON_MPESA = [provider for provider, rail in RAILS.items() if MPESA in rail.networks]


class ManualReceipt(Form):
    amount_minor: AmountMinor
    currency: CurrencyCode
    customer: Id | None = Field(None, description="An id, or an account number.")
    order: Reference | None = Field(None, description="An order's reference.")
    mpesa_code: MpesaCode | None = Field(None, description="Without one, it is cash or a deposit at a bank.")
    connection: Id | None = Field(None, description="The bank that took a deposit, or where an M-Pesa payment landed.")
    occurred_at: Moment | None = None
    note: Note | None = None


def entry_id_for(idempotency_key: str) -> str:
    """It is stored with the entry's notice, so the key never expires."""
    return "manual_" + hashlib.sha256(idempotency_key.encode()).hexdigest()[:32]


def body_of(form: Form, keyed: Keyed) -> bytes:
    return to_json(form.model_dump(exclude_defaults=True) | {"request_hash": keyed.request_hash})


async def first_entry(tx: Sql, tenant_id: str, entry_id: str, keyed: Keyed) -> Row | None:
    """The notice that this request made before, if it is a repeat. Lock `entry_id` first."""
    first = await tx.fetchrow("SELECT * FROM notices WHERE tenant_id = $1 AND subject_id = $2", tenant_id, entry_id)
    if first:
        keyed.check(from_json(first["body"])["request_hash"])
    return first


async def read_receipt(db: Sql, tenant_id: str, id: str) -> Receipt:
    """Without a lock, for working out a load plan."""
    return Receipt(**await one(db, "receipt", f"(SELECT {columns(Receipt)} FROM receipts) AS receipts", tenant_id, id))


async def owner_ids(db: Sql, tenant_id: str, customer: str | None, order: str | None) -> tuple[str | None, str | None]:
    customer_id = (await customers.identify(db, tenant_id, customer)).id if customer else None
    if not order:
        return customer_id, None
    row = await db.fetchrow(
        "SELECT id, customer_id FROM orders WHERE tenant_id = $1 AND reference = $2", tenant_id, order
    )
    if row is None:
        raise NotFound("order", order)
    if customer_id and row["customer_id"] not in (None, customer_id):
        raise Invalid("order", "is another customer's.")
    return customer_id, row["id"]


async def enter_receipt(books: Books, actor: Actor, form: ManualReceipt, keyed: Keyed) -> tuple[ReceiptView, bool]:
    """The receipt, and whether this entry made it."""
    tenant_id, code, now = actor.tenant_id, form.mpesa_code, books.clock.now()
    if form.occurred_at and form.occurred_at > now + timedelta(minutes=5):
        raise Invalid("occurred_at", "lies in the future.")
    entry_id = entry_id_for(keyed.key)
    customer_id, order_id = await owner_ids(books.db, tenant_id, form.customer, form.order)
    start = form.occurred_at or now
    money = Movement(
        keys=(MPESA.key(code) if code else f"staff:{entry_id}",),
        amount=Money(form.amount_minor, form.currency),
        number=code,
        network=MPESA.name if code else None,
        roughly_timed=not (code and form.occurred_at),  # Even a deposit slip's time is not the one that the bank posts.
        occurred_at=start,
        occurred_until=start + timedelta(minutes=1),  # So that the provider's exact time replaces it.
    )
    received = ReceivedNotice(
        notice=Notice("manual_receipt", body_of(form, keyed), money),
        actor=actor,
        route="staff",
        connection_id=await _landed_at(books.db, tenant_id, form),
        attempt_id=entry_id,
        since=ALWAYS if form.occurred_at is None else None,
        customer_id=customer_id,
        order_id=order_id,
    )

    async def work(tx: Sql) -> tuple[ReceiptView, bool]:
        plan = planning.for_notices([received], now)
        plan.locks.add(entry_id)
        async with books.open(tx, actor, plan, now) as unit:
            if first := await first_entry(tx, tenant_id, entry_id, keyed):
                return await journal.receipt(tx, tenant_id, first["receipt_id"]), first["outcome"] == "booked"
            result = decide.apply(unit, received)
        # A clerk can be told at once, so raising rolls back what would have become a review.
        if result.outcome == "earlier":
            raise Conflict("That is from before the connection's books_from, so it belongs to the earlier system.")
        if result.receipt_id is None:
            raise _why_parked(unit, money)
        receipt = await journal.receipt(tx, tenant_id, result.receipt_id)
        if result.outcome == "differs":
            raise Conflict(f"{code} is booked as {Money(receipt.amount_minor, receipt.currency)}.", receipt=receipt.id)
        if customer_id not in (None, receipt.customer) or order_id not in (None, receipt.order_id):
            raise Conflict(f"{code} is booked to another owner. Assign that receipt instead.", receipt=receipt.id)
        return receipt, result.outcome == "booked"

    return await books.db.atomically(work)


def _why_parked(unit: UnitOfWork, money: Movement) -> Conflict:
    review = next((each for each in unit.reviews_about(money.keys[0]) if each.status == "open"), None)
    twin = unit.find(Receipt, review.receipt_id) if review else None
    if twin is None:
        return Conflict("That may be from before the connection's books_from. Check occurred_at.")
    if money.is_keyless_entry:
        remedy = "If this is another deposit, the bank's notice or statement will book it."
    else:
        remedy = "Look the code up, or give occurred_at." if money.roughly_timed else "Look the code up instead."
    return Conflict(f"That may be the money of receipt {twin.label}, which is booked. {remedy}", receipt=twin.id)


async def _landed_at(db: Sql, tenant_id: str, form: ManualReceipt) -> str | None:
    if not form.mpesa_code:
        if form.connection:
            provider = (await one(db, "connection", "connections", tenant_id, form.connection))["provider"]
            if not RAILS[provider].is_bank:
                raise Invalid("mpesa_code", "is needed unless the connection is a bank, or a pull would book it again.")
        return form.connection
    if form.currency != MPESA.currency:
        raise Invalid("currency", f"must be {MPESA.currency} for an M-Pesa payment.")
    if form.connection:
        if (await one(db, "connection", "connections", tenant_id, form.connection))["provider"] not in _ON_MPESA:
            raise Invalid("connection", "takes no M-Pesa payments.")
        return form.connection
    rows = await db.fetch(
        "SELECT id FROM connections WHERE tenant_id = $1 AND provider = ANY ($2)", tenant_id, _ON_MPESA
    )
    if len(rows) > 1:
        raise Invalid("connection", "is needed, as more than one takes M-Pesa payments.")
    return rows[0]["id"] if rows else None


async def payout_decision(
    db: Sql, actor: Actor, payout: Row, paid: bool, code: str | None, note: str | None
) -> ReceivedNotice:
    network: Network | None = MPESA if code else None
    if not code and payout["destination"] and "bank_code" not in payout["destination"]:
        connection = await one(db, "connection", "connections", actor.tenant_id, payout["connection_id"])
        network = RAILS[connection["provider"]].network_for(payout["currency"])
    keys = (MPESA.key(code) if code else f"staff:{payout['id']}",)
    sent_at = payout["first_sent_at"]
    # It left after we sent it, not when the clerk looked: a statement's row must be seen to fit.
    left = Paid(
        keys=keys,
        number=code,
        network=network.name if network else None,
        occurred_at=sent_at,
        occurred_until=sent_at + timedelta(days=1),
    )
    says = left if paid else NOT_PAID
    return ReceivedNotice(
        notice=Notice("payout_decision", to_json({"paid": paid, "mpesa_code": code, "note": note}), says),
        actor=actor,
        route="staff",
        connection_id=payout["connection_id"],
        attempt_id=payout["id"],
    )
