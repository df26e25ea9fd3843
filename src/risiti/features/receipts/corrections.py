"""Putting a receipt right: its amount, an entry that should never have been made, or money that went back."""

from datetime import datetime
from typing import Self

from pydantic import Field, model_validator

from risiti.books.model import Receipt, Review
from risiti.books.received import ReceivedNotice
from risiti.books.rules import amounts, clerk_reversals, decide, planning, receipts, searches
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.service import Books
from risiti.books.views import ReceiptView
from risiti.common.fields import AmountMinor, Form, Id, Note
from risiti.common.money import Money
from risiti.errors import Conflict
from risiti.features.receipts import manual, paid_back
from risiti.features.reports import journal
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Row, Sql
from risiti.rails.notice import Movement, Notice


class Correction(Form):
    amount_minor: AmountMinor = Field(description="The right amount.")
    reason: Note


class Voiding(Form):
    reason: Note = Field(validation_alias=manual.REASON_OR_NOTE)


class Reversal(Form):
    reason: Note
    amount_minor: AmountMinor | None = Field(None, description="By default, all that has not gone back yet.")
    in_cash: bool = Field(False, description="It was handed back in cash, so it did not leave the provider's account.")
    same_as: Id | None = Field(None, description="A receipt of money out that is this reversal.")
    separate: bool = Field(False, description="It is none of the money out that the provider has reported so far.")

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if self.same_as and (self.in_cash or self.separate):
            raise ValueError("same_as cannot go with in_cash or separate.")
        return self


async def possible(db: Sql, receipt: Receipt, left_minor: int) -> set[str]:
    """The corrections that it is worth offering. `left_minor` has neither gone back nor is on its way back."""
    if receipt.merged_into or receipt.settlement_id or receipt.leg == "out":
        return set()
    is_income = receipt.leg == "in"
    allowed = {
        "assign": is_income and left_minor > 0,
        "reverse": is_income and left_minor > 0,
        "correct": is_income and receipt.on_clerks_word,
        "void": left_minor == receipt.amount_minor and await _rests_on_clerk_alone(db, receipt),
    }
    return {name for name, is_allowed in allowed.items() if is_allowed}


async def _rests_on_clerk_alone(db: Sql, receipt: Receipt) -> bool:
    disagreed = "SELECT true FROM notices WHERE tenant_id = $1 AND receipt_id = $2 AND outcome = 'differs'"
    return receipt.on_clerks_word and not await db.fetchval(disagreed, receipt.tenant_id, receipt.id)


async def correct_receipt(books: Books, actor: Actor, id: str, form: Correction) -> ReceiptView:
    async def work(tx: Sql) -> Receipt:
        order_id = (await journal.receipt(tx, actor.tenant_id, id)).order_id
        async with books.open(tx, actor, LoadPlan(ids={id}, whole_orders=set(filter(None, [order_id])))) as unit:
            receipt = unit.get(Receipt, id)
            amounts.correct(unit, receipt, form.amount_minor, form.reason)
        return receipt

    return ReceiptView.model_validate(await books.db.atomically(work))


async def void_receipt(books: Books, actor: Actor, id: str, form: Voiding) -> ReceiptView:
    """Undoes a clerk's entry or reversal. What a provider has vouched for is never voided."""

    async def work(tx: Sql) -> Receipt:
        async with books.open(tx, actor, LoadPlan(ids={id})) as unit:
            receipt = unit.get(Receipt, id)
            if not await _rests_on_clerk_alone(tx, receipt):
                remedy = " Assign, refund or reverse it instead." if receipt.leg == "in" else ""
                raise Conflict(f"Receipt {receipt.label} does not rest on a clerk's word alone.{remedy}")
            if not receipt.merged_into:
                void = receipts.void_entry if receipt.leg == "in" else clerk_reversals.void
                void(unit, receipt, form.reason)
        return receipt

    return ReceiptView.model_validate(await books.db.atomically(work))


async def reverse_receipt(books: Books, actor: Actor, id: str, form: Reversal, keyed: Keyed) -> ReceiptView:
    """Gives the reversal's own receipt."""
    tenant_id, now = actor.tenant_id, books.clock.now()
    entry_id = manual.entry_id_for(f"reverse {id} {keyed.key}")

    async def work(tx: Sql) -> ReceiptView:
        seen = await manual.read_receipt(tx, tenant_id, id)
        money = await _money_back(tx, seen, form, entry_id, now)
        received = ReceivedNotice(
            notice=Notice("manual_reversal", manual.body_of(form, keyed), money),
            actor=actor,
            route="staff",
            connection_id=None if form.in_cash else seen.connection_id,
            attempt_id=entry_id,
        )
        may_be_reported = received.connection_id is not None and not form.separate
        debits = await _open_debits(tx, seen, money.amount, now) if may_be_reported else []
        plan = planning.for_notices([received], now)
        sent = await paid_back.payouts_like(tx, seen, money.amount)
        named = next((each for each in sent if form.same_as and each.receipt_id == form.same_as), None)
        plan.ids.update([id, named.id] if named else [id])
        plan.locks.update([entry_id, *(each["subject"] for each in debits)])
        plan.keys.update(each["debit_key"] for each in debits)
        plan.around(money.amount.minor, "unexplained", searches.since(seen, now))
        async with books.open(tx, actor, plan, now) as unit:
            if first := await manual.first_entry(tx, tenant_id, entry_id, keyed):
                return await journal.receipt(tx, tenant_id, first["receipt_id"])
            original = unit.get(Receipt, id)
            if any(each.payout_id and each.id == form.same_as for each in unit.reversals_of(original)):
                return await journal.receipt(tx, tenant_id, str(form.same_as))
            clerk_reversals.check(unit, original, money)
            if named and not named.customer_id:
                reversal = unit.get(Receipt, str(named.receipt_id))
                unit.audit(original, None, "reversed", f"{money.amount}: {form.reason}")
                paid_back.book(unit, reversal, original)
                return ReceiptView.model_validate(reversal)
            if named or (sent and not (form.separate or form.same_as)):
                raise paid_back.question(named or sent[0])
            earlier = None
            if may_be_reported or form.same_as:
                earlier = clerk_reversals.booked_earlier(unit, original, money.amount, form.same_as)
            unit.audit(original, None, "reversed", f"{money.amount}: {form.reason}")
            reversal = unit.get(Receipt, str(decide.apply(unit, received).receipt_id))
            if earlier:
                receipts.merge_by_clerk(unit, earlier, reversal)
            else:
                reviews = [unit.get(Review, each["id"]) for each in debits]
                clerk_reversals.close_debit_reviews(unit, reversal, original, reviews)
        return ReceiptView.model_validate(reversal)

    return await books.db.atomically(work)


async def _money_back(db: Sql, original: Receipt, form: Reversal, entry_id: str, now: datetime) -> Movement:
    if original.leg != "in" or original.merged_into:
        raise Conflict(f"Receipt {original.label} is void or is not money in, so it cannot be reversed.")
    keys = await db.fetch(
        """SELECT key FROM receipt_keys WHERE tenant_id = $1 AND receipt_id = $2 AND leg = 'in'
           ORDER BY is_code DESC, key""",
        *(original.tenant_id, original.id),
    )
    # If nothing is left, the whole amount stands in, and is refused once the receipt is locked.
    rest_minor = max(original.amount_minor - original.reversed_minor, 0) or original.amount_minor
    return Movement(
        leg="reversal",
        keys=(f"staff:{entry_id}",),
        amount=Money(form.amount_minor or rest_minor, original.currency),
        occurred_at=now,
        roughly_timed=True,
        reverses=tuple(row["key"] for row in keys),
        stands_alone=True,  # The clerk is asked about any report that may be this money, so it never has to wait.
    )


async def _open_debits(db: Sql, original: Receipt, amount: Money, now: datetime) -> list[Row]:
    """The reviews of debits of this amount that the payment's connection has reported since the payment."""
    rows = await db.fetch(
        """SELECT reviews.id, subject, debit_key FROM reviews
           JOIN notices ON (notices.tenant_id, notices.id) = (reviews.tenant_id, notice_id)
           WHERE reviews.tenant_id = $1 AND status = 'open' AND debit_key IS NOT NULL AND connection_id = $2
             AND (amount_minor, currency) = ($3, $4) AND reviews.created_at >= $5""",
        *(
            original.tenant_id,
            original.connection_id,
            amount.minor,
            amount.currency,
            searches.since(original, now).start,
        ),
    )
    return list(rows)
