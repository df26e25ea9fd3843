"""A clerk's word as a notice. It goes through the same door as any other, so a later pull does not book it again."""

import hashlib
from datetime import timedelta

from pydantic import AliasChoices, Field
from pydantic_core import from_json, to_json

from risiti.books.model import Receipt
from risiti.books.received import ALWAYS, ReceivedNotice
from risiti.books.rules import decide, planning
from risiti.books.rules.payout_states import NOT_PAID
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.views import ReceiptView
from risiti.common.fields import AmountMinor, CurrencyCode, Form, Id, Moment, Note, Reference
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, NotFound
from risiti.features.customers import customers
from risiti.features.receipts import codes
from risiti.features.reports import journal
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql, columns, one
from risiti.rails.notice import Movement, Notice, Paid
from risiti.tenants.keys import Caller

REASON_OR_NOTE = AliasChoices("reason", "note")


class ManualReceipt(codes.CodeForm):
    """Without a code, it is cash or a deposit at a bank."""

    amount_minor: AmountMinor
    currency: CurrencyCode
    customer: Id | None = Field(None, description="An id, or an account number.")
    order: Reference | None = Field(None, description="An order's id or reference.")
    connection: Id | None = Field(None, description="The bank that took a deposit, or where a code's money landed.")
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
        """SELECT id, customer_id FROM orders WHERE tenant_id = $1 AND (id = $2 OR reference = $2)
           ORDER BY id = $2 DESC""",
        *(tenant_id, order),
    )
    if row is None:
        raise NotFound("order", order)
    if customer_id and row["customer_id"] not in (None, customer_id):
        raise Invalid("order", "is another customer's.")
    return customer_id, row["id"]


async def enter_receipt(engine: Engine, caller: Caller, form: ManualReceipt, keyed: Keyed) -> tuple[ReceiptView, bool]:
    """The receipt, and whether this entry made it."""
    books, actor, tenant_id, now = engine.books, caller.actor, caller.tenant.id, engine.clock.now()
    if form.occurred_at and form.occurred_at > now + timedelta(minutes=5):
        raise Invalid("occurred_at", "lies in the future.")
    entry_id = entry_id_for(keyed.key)
    customer_id, order_id = await owner_ids(books.db, tenant_id, form.customer, form.order)
    code, connection_id = await codes.of_payment(engine, caller.tenant, form, form.currency, form.connection)
    start = form.occurred_at or now
    money = Movement(
        keys=(code.key if code else f"staff:{entry_id}",),
        amount=Money(form.amount_minor, form.currency),
        number=code.text if code else None,
        network=code.network.name if code else None,
        roughly_timed=not (code and form.occurred_at),  # Even a deposit slip's time is not the one that the bank posts.
        occurred_at=start,
        occurred_until=start + timedelta(minutes=1),  # So that the provider's exact time replaces it.
    )
    received = ReceivedNotice(
        notice=Notice("manual_receipt", body_of(form, keyed), money),
        actor=actor,
        route="staff",
        connection_id=connection_id,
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
            booked = Money(receipt.amount_minor, receipt.currency)
            raise Conflict(f"{money.number} is booked as {booked}.", receipt=receipt.id)
        if customer_id not in (None, receipt.customer) or order_id not in (None, receipt.order_id):
            said = f"{money.number} is booked to another owner. Assign that receipt instead."
            raise Conflict(said, receipt=receipt.id)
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


async def payout_decision(
    db: Sql, actor: Actor, payout: Row, paid: bool, form: codes.CodeForm, note: str | None
) -> ReceivedNotice:
    code, network = await codes.of_payout(db, payout, form)
    keys, number = ((code.key,), code.text) if code else ((f"staff:{payout['id']}",), None)
    sent_at = payout["first_sent_at"]
    # It left after we sent it, not when the clerk looked: a statement's row must be seen to fit.
    left = Paid(
        keys=keys,
        number=number,
        network=network.name if network else None,
        occurred_at=sent_at,
        occurred_until=sent_at + timedelta(days=1),
    )
    says = left if paid else NOT_PAID
    return ReceivedNotice(
        notice=Notice("payout_decision", to_json({"paid": paid, "code": number, "note": note}), says),
        actor=actor,
        route="staff",
        connection_id=payout["connection_id"],
        attempt_id=payout["id"],
    )
