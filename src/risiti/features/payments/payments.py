"""Payments in the books: opening one, and what we learn of it other than by a notice."""

from typing import Literal

from risiti.books.model import Found, Payment, PaymentStatus
from risiti.books.rules import order_states, payment_states
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.payment_states import Draft
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.books.views import PaymentView
from risiti.common.ids import derived_token
from risiti.errors import Conflict, NotFound
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, columns, page
from risiti.rails.collecting import Started
from risiti.rails.notice import Failure

# No vowels, so that a code spells nothing; nothing that reads as 0 or 1.
_CODE_LETTERS = "BCDFGHJKMNPQRSTVWXZ23456789"
_CODE_LENGTH = 9


async def under_key(db: Sql, tenant_id: str, keyed: Keyed) -> Payment | None:
    if payment := await _where(db, tenant_id, "idempotency_key", keyed.key):
        keyed.check(payment.request_hash)
    return payment


async def under_reference(db: Sql, tenant_id: str, draft: Draft) -> Payment | None:
    known = await _where(db, tenant_id, "reference", draft.reference) if draft.reference else None
    if known is None:
        return None
    differs = {
        "amount_minor": known.amount_minor != draft.amount.minor,
        "currency": known.currency != draft.amount.currency,
        "order": known.order_reference != draft.order_reference,
        # A request that names an order may leave its customer unsaid.
        "customer": known.customer_id != draft.customer_id and bool(draft.customer_id or not draft.order_reference),
        "subscription": draft.subscription_id not in (None, known.subscription_id),
        "connection": known.connection_id != draft.connection_id,
        "phone": known.phone != draft.phone,
        "email": known.email != draft.email,
    }
    if names := [name for name, it_does in differs.items() if it_does]:
        raise Conflict(
            f"An earlier payment ({known.id}) has this reference, with another {' and '.join(names)}.",
            code="reference-in-use",
            payment=known.id,
        )
    return known


async def get_or_create(books: Books, actor: Actor, draft: Draft) -> tuple[Payment, Found]:
    """Commits the payment and the job that will poll it. The provider has not been called yet."""

    async def work(tx: Sql) -> tuple[Payment, Found]:
        plan = order_states.plan_for(draft.order_reference) if draft.order_reference else LoadPlan()
        plan.locks.add(f"payment key {draft.keyed.key}")
        if draft.reference:
            plan.locks.add(f"payment reference {draft.reference}")
        async with books.open(tx, actor, plan) as unit:
            if payment := await under_key(tx, actor.tenant_id, draft.keyed):
                return payment, "same_key"
            if payment := await under_reference(tx, actor.tenant_id, draft):
                return payment, "same_reference"
            code = await _free_code(tx, actor.tenant_id, draft.keyed) if draft.needs_code else None
            return payment_states.start(unit, draft, code), "new"

    return await books.db.atomically(work)


async def _free_code(db: Sql, tenant_id: str, keyed: Keyed) -> str:
    """The same for the same request, so that after a restore a retry knows the money of the first prompt."""
    token = keyed.key
    while True:  # A code is short, so once in a great while another payment has it.
        token = derived_token(tenant_id, "code", token)
        number, base = int(token, 16), len(_CODE_LETTERS)
        code = "".join(_CODE_LETTERS[number // base**place % base] for place in range(_CODE_LENGTH))
        if not await _where(db, tenant_id, "code", code):
            return code


async def about_to_send(books: Books, actor: Actor, id: str) -> bool:
    """True for one caller only. From this commit on, the request may have left, and is never sent again."""

    def mark(unit: UnitOfWork) -> bool:
        payment = unit.get(Payment, id)
        if is_ours := payment.status == "pending":
            unit.set_status(payment, "processing", outcome_unknown=True)
        return is_ours

    return await books.change(actor, LoadPlan(ids={id}, payments_alone=True), mark)


async def sent(books: Books, actor: Actor, id: str, started: Started) -> Payment:
    def mark(unit: UnitOfWork) -> Payment:
        payment = unit.get(Payment, id)
        reference = payment.provider_reference or started.provider_reference
        unit.change(payment, provider_reference=reference, checkout_url=started.checkout_url, outcome_unknown=False)
        return payment

    return await books.change(actor, LoadPlan(ids={id}, payments_alone=True), mark)


async def end(
    books: Books,
    actor: Actor,
    id: str,
    status: Literal["failed", "cancelled", "abandoned"],
    failure: Failure | None = None,
    *,
    only_if: PaymentStatus | None = None,
    unknown: bool = False,
) -> Payment:
    """Does nothing to a payment that has ended."""

    def mark(unit: UnitOfWork) -> Payment:
        payment = unit.get(Payment, id)
        if payment.is_open and only_if in (None, payment.status):
            unit.change(payment, outcome_unknown=payment.outcome_unknown or unknown)
            payment_states.end_payment(unit, payment, status, failure)
        return payment

    return await books.change(actor, LoadPlan(ids={id}), mark)


async def cancel(books: Books, actor: Actor, id: str) -> PaymentView:
    """It frees the order. The payer can still pay, and that money is then booked as late."""
    payment = await end(books, actor, id, "cancelled")
    if payment.has_money:
        raise Conflict(f"Payment {id} is {payment.status}: its money has come.", payment=id)
    return PaymentView.model_validate(payment)


async def _where(db: Sql, tenant_id: str, column: str, value: str) -> Payment | None:
    row = await db.fetchrow(
        f"SELECT {columns(Payment)} FROM payments WHERE tenant_id = $1 AND {column} = $2", tenant_id, value
    )
    return Payment(**row) if row else None


async def get(db: Sql, tenant_id: str, id: str) -> Payment:
    if (payment := await _where(db, tenant_id, "id", id)) is None:
        raise NotFound("payment", id)
    return payment


async def find(
    db: Sql, tenant_id: str, paging: Paging, reference: str | None, status: PaymentStatus | None
) -> Page[PaymentView]:
    where = {"reference = ?": reference, "status = ?": status}
    return await page(db, PaymentView.model_validate, "payments", tenant_id, paging, where)
