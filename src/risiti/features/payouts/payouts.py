"""Payouts in the books: opening one, and each step of sending it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from risiti.books.model import Found, Payout, PayoutStatus, Receipt
from risiti.books.rules import payout_states
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.books.store.load import LoadPlan
from risiti.books.views import PayoutView
from risiti.common.errors import Conflict, NotFound
from risiti.common.money import Money
from risiti.features.payouts import limits, lost_time
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, columns, lock_id, page
from risiti.rails.notice import Failure
from risiti.tenants.keys import Caller

T = TypeVar("T")
Kind = Literal["payout", "refund"]

SEND_JOB = "payout.send"
_ALREADY_RETURNED = Failure("decline", "already_returned", "The money had already gone back another way.")
CANCELLED = Failure("decline", "cancelled", "The payout was cancelled before it was sent.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    kind: Kind
    keyed: Keyed
    connection_id: str
    amount: Money
    destination: dict[str, Any] | None = None
    refund_of: str | None = None
    reference: str | None
    provider_reference: str
    reason: str | None
    metadata: dict[str, Any]


async def earlier(
    db: Sql, tenant_id: str, kind: Kind, keyed: Keyed, reference: str | None
) -> tuple[Payout, Found] | None:
    """The payout that this request repeats, if any."""
    if payout := await _where(db, tenant_id, "idempotency_key = $2 AND kind = $3", keyed.key, kind):
        keyed.check(payout.request_hash)
        return payout, "same_key"
    if reference and (payout := await _where(db, tenant_id, "reference = $2 AND kind = $3", reference, kind)):
        if payout.request_hash != keyed.request_hash:
            detail = f"Payout {payout.id} has this reference, with other details."
            raise Conflict(detail, code="reference-in-use", payout=payout.id)
        return payout, "same_reference"
    return None


async def get_or_create(books: Books, caller: Caller, draft: Draft) -> tuple[Payout, Found]:
    """Commits the payout, its reservation and the job that will send it."""
    tenant = caller.tenant

    async def work(tx: Sql) -> tuple[Payout, Found]:
        # A tenant's payouts start one at a time, which keeps keys, references and limits simple.
        await tx.execute("SELECT pg_advisory_xact_lock($1)", lock_id(tenant.id, "payouts"))
        if found := await earlier(tx, tenant.id, draft.kind, draft.keyed, draft.reference):
            return found
        await limits.enforce(tx, tenant, draft.amount, books.clock.now())
        load_plan = LoadPlan(ids={draft.refund_of} if draft.refund_of else set())
        return await books.change_in(tx, caller.actor, load_plan, lambda unit: _add(unit, draft)), "new"

    return await books.db.atomically(work)


def _add(unit: UnitOfWork, draft: Draft) -> Payout:
    if draft.refund_of:
        original = unit.get(Receipt, draft.refund_of)
        under_way = sum(each.amount_minor for each in unit.filed(Payout, original.id) if each.is_open)
        left_minor = 0 if original.merged_into else original.amount_minor - original.reversed_minor - under_way
        if draft.amount.minor > left_minor:
            raise too_much(original, left_minor)
    payout = unit.add(
        Payout,
        "pot",
        kind=draft.kind,
        connection_id=draft.connection_id,
        idempotency_key=draft.keyed.key,
        request_hash=draft.keyed.request_hash,
        reference=draft.reference,
        provider_reference=draft.provider_reference,
        amount_minor=draft.amount.minor,
        currency=draft.amount.currency,
        destination=draft.destination,
        refund_of=draft.refund_of,
        reason=draft.reason,
        metadata=draft.metadata,
    )
    unit.audit(payout, None, payout.status)
    payout_states.reserve(unit, payout)
    unit.enqueue(SEND_JOB, payout.connection_id, payout.id)
    return payout


def too_much(original: Receipt, left_minor: int) -> Conflict:
    left = Money(max(left_minor, 0), original.currency)
    return Conflict(
        f"Only {left} of receipt {original.label} is left to refund, counting refunds under way.",
        code="refund-exceeds-receipt",
        refundable_minor=left.minor,
    )


async def refundable(db: Sql, tenant_id: str, receipt_id: str) -> tuple[Receipt, tuple[str, ...], int]:
    """A receipt, its keys, and how much of it could be refunded just now."""
    row = await db.fetchrow(
        f"""SELECT {columns(Receipt)},
                ARRAY (SELECT key FROM receipt_keys WHERE tenant_id = $1 AND receipt_id = $2 AND leg = 'in') AS keys,
                (SELECT coalesce(sum(amount_minor), 0)::bigint FROM payouts
                 WHERE tenant_id = $1 AND refund_of = $2 AND status IN ('pending', 'processing')) AS under_way
            FROM receipts WHERE tenant_id = $1 AND id = $2""",
        *(tenant_id, receipt_id),
    )
    if row is None:
        raise NotFound("receipt", receipt_id)
    fields = dict(row)
    keys, under_way = tuple(fields.pop("keys")), fields.pop("under_way")
    receipt = Receipt(**fields)
    return receipt, keys, receipt.amount_minor - receipt.reversed_minor - under_way


async def _step(books: Books, actor: Actor, id: str, step: Callable[[UnitOfWork, Payout], T]) -> T:
    return await books.change(actor, LoadPlan(ids={id}), lambda unit: step(unit, unit.get(Payout, id)))


async def about_to_send(books: Books, actor: Actor, seen: Payout) -> bool:
    """True for one caller only. From this commit on the request may have left, whatever happens to us."""

    def mark(unit: UnitOfWork, payout: Payout) -> bool:
        if not payout.is_open or payout.sends != seen.sends:
            return False
        original = unit.find(Receipt, payout.refund_of)
        if original and not payout.sends and payout.amount_minor > original.amount_minor - original.reversed_minor:
            payout_states.fail(unit, payout, _ALREADY_RETURNED)
            return False
        if payout.status == "pending":
            unit.set_status(payout, "processing")
            unit.close_reviews(payout.id, "no repeat", *lost_time.KINDS)
        unit.audit(payout, None, "about to send", f"send {payout.sends + 1}")
        first = payout.first_sent_at or unit.now
        unit.change(payout, sends=payout.sends + 1, outcome_unknown=True, first_sent_at=first, last_sent_at=unit.now)
        return True

    return await _step(books, actor, seen.id, mark)


async def sent(books: Books, actor: Actor, id: str, provider_id: str | None) -> None:
    def mark(unit: UnitOfWork, payout: Payout) -> None:
        # A queue time-out can overtake the acknowledgement, and leaves a failure behind.
        unknown = payout.outcome_unknown and payout.failure is not None
        unit.change(payout, provider_id=payout.provider_id or provider_id, outcome_unknown=unknown)

    await _step(books, actor, id, mark)


async def not_sent(books: Books, actor: Actor, id: str, failure: Failure) -> None:
    """The first request surely did nothing, so the next is the first again."""

    def mark(unit: UnitOfWork, payout: Payout) -> None:
        if payout.is_open and payout.sends == 1:
            unit.audit(payout, None, "not sent", failure.code)
            unit.change(payout, sends=0, outcome_unknown=False, first_sent_at=None, last_sent_at=None)

    await _step(books, actor, id, mark)


async def note_refusal(books: Books, actor: Actor, id: str, failure: Failure) -> None:
    """The first request was refused, in a way that a query must confirm. The reservation stands until then."""

    def mark(unit: UnitOfWork, payout: Payout) -> None:
        # Unless a webhook has overtaken the reply, and shown that the provider has the payout.
        if payout.is_open and payout.sends == 1 and payout.outcome_unknown:
            unit.audit(payout, None, "refused", failure.code)
            unit.change(payout, failure=failure.as_json(), last_sent_at=unit.now)

    await _step(books, actor, id, mark)


async def confirm_refusal(books: Books, actor: Actor, id: str) -> None:
    await _step(books, actor, id, payout_states.confirm_refusal)


async def refuse(books: Books, actor: Actor, id: str, failure: Failure, *, after_sends: int) -> Payout:
    """Fails the payout, unless more requests have left than the caller knows of."""

    def mark(unit: UnitOfWork, payout: Payout) -> Payout:
        if payout.is_open and payout.sends == after_sends:
            payout_states.fail(unit, payout, failure)
        return payout

    return await _step(books, actor, id, mark)


async def cancel(books: Books, caller: Caller, id: str) -> Payout:
    caller.require_payouts()
    payout = await refuse(books, caller.actor, id, CANCELLED, after_sends=0)
    if payout.status != "failed":
        raise Conflict(f"Payout {id} has been sent, so it cannot be cancelled.")
    return payout


async def review_unknown(books: Books, actor: Actor, id: str) -> None:
    def ask(unit: UnitOfWork, payout: Payout) -> None:
        if payout.is_open:
            unit.change(payout, outcome_unknown=True)
            summary = f"We cannot learn whether {payout.amount} was paid out. Look at the provider's statement."
            if refusal := payout_states.unconfirmed_refusal(payout):
                summary += f" The request was refused ({refusal.detail or refusal.message}), so it probably was not."
            unit.open_review("payout_unknown", payout.id, summary, payout.amount, payout_id=payout.id)

    await _step(books, actor, id, ask)


async def _where(db: Sql, tenant_id: str, condition: str, *values: str) -> Payout | None:
    row = await db.fetchrow(
        f"SELECT {columns(Payout)} FROM payouts WHERE tenant_id = $1 AND {condition}", tenant_id, *values
    )
    return Payout(**row) if row else None


async def get(db: Sql, tenant_id: str, id: str) -> Payout:
    if (payout := await _where(db, tenant_id, "id = $2", id)) is None:
        raise NotFound("payout", id)
    return payout


async def find(
    db: Sql,
    tenant_id: str,
    paging: Paging,
    kind: Kind | None,
    status: PayoutStatus | None,
    reference: str | None,
    refund_of: str | None = None,
) -> Page[PayoutView]:
    where = {"kind = ?": kind, "status = ?": status, "reference = ?": reference, "refund_of = ?": refund_of}
    # A refund belongs to the customer and the order of the receipt that it returns.
    customer = "refund_of IN (SELECT id FROM receipts WHERE tenant_id = $1 AND customer_id = ?)"
    order = "refund_of IN (SELECT id FROM receipts WHERE tenant_id = $1 AND order_id = ?)"
    return await page(
        db, PayoutView.model_validate, "payouts", tenant_id, paging, where, customer=customer, order=order
    )
