"""Payments in the books: opening one, and what we learn of it other than by a notice."""

from collections.abc import Iterator, Mapping
from functools import partial

from risiti.books.batcher import Batcher
from risiti.books.model import Found, Obstacle, Payment, PaymentStatus
from risiti.books.rules import order_states, payment_states
from risiti.books.rules.changes import is_same
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.payment_states import Draft
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.books.views import PaymentView
from risiti.common.batching import batched
from risiti.common.ids import derived_token
from risiti.errors import Conflict, NotFound
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, by, columns, look_up, page, row_as, shared
from risiti.rails.collecting import Started
from risiti.rails.notice import Failure

# No vowels, so that a code spells nothing; nothing that reads as 0 or 1.
_CODE_LETTERS = "BCDFGHJKMNPQRSTVWXZ23456789"
_CODE_LENGTH = 9
# A payment that failed over is known to each of its providers by another reference.
_KNOWN_AS = """id = ANY (ARRAY (
    SELECT id FROM payments WHERE tenant_id = $1 AND provider_reference = ANY (?)
    UNION ALL SELECT payment_id FROM try_references WHERE tenant_id = $1 AND provider_reference = ANY (?)))"""


async def under_key(db: Sql, tenant_id: str, keyed: Keyed) -> Payment | None:
    if payment := await _where(db, tenant_id, "idempotency_key", keyed.key):
        keyed.check(payment.request_hash)
    return payment


async def under_reference(db: Sql, tenant_id: str, draft: Draft) -> Payment | None:
    if known := await _where(db, tenant_id, "reference", draft.reference) if draft.reference else None:
        _require_alike(known, draft)
    return known


def _require_alike(known: Payment, draft: Draft) -> None:
    tries = [each for each in draft.tries if not each["obstacle"]]
    differs = {
        "amount_minor": known.amount_minor != draft.amount.minor,
        "currency": known.currency != draft.amount.currency,
        "order": known.order_reference != draft.order_reference,
        # A request that names an order may leave its customer unsaid.
        "customer": known.customer_id != draft.customer_id and bool(draft.customer_id or not draft.order_reference),
        "subscription": draft.subscription_id not in (None, known.subscription_id),
        "connection": all(known.connection_id != each["connection"] for each in draft.tries),
        "phone": all(known.phone != each["phone"] for each in tries),
        "email": all(known.email != each["email"] for each in tries),
        "set of metadata": bool(draft.metadata) and not is_same(known.metadata, draft.metadata),
    }
    if names := [name for name, it_does in differs.items() if it_does]:
        raise Conflict(
            f"An earlier payment ({known.id}) has this reference, with another {' and '.join(names)}.",
            code="reference-in-use",
            payment=known.id,
        )


async def get_or_create(batcher: Batcher, actor: Actor, draft: Draft) -> tuple[Payment, Found]:
    """Commits the payment and the job that will poll it. The provider has not been called yet."""
    codes = _codes(actor.tenant_id, draft.keyed.key)
    while True:
        code = next(codes) if draft.first["prompts"] else None
        if found := await batcher.change(actor, _plan_to_create(draft, code), partial(_create, draft, code)):
            return found


def _plan_to_create(draft: Draft, code: str | None) -> LoadPlan:
    plan = order_states.plan_for(draft.order_reference) if draft.order_reference else LoadPlan()
    plan.locks.add(f"payment key {draft.keyed.key}")
    plan.payment_keys.add(draft.keyed.key)
    if draft.reference:
        plan.locks.add(f"payment reference {draft.reference}")
        plan.payment_references.add(draft.reference)
    if code:
        plan.codes.add(code)
    return plan


def _create(draft: Draft, code: str | None, unit: UnitOfWork) -> tuple[Payment, Found] | None:
    """None if another payment has the code."""
    if payment := unit.payment_under_key(draft.keyed.key):
        draft.keyed.check(payment.request_hash)
        return payment, "same_key"
    if draft.reference and (payment := unit.payment_with_reference(draft.reference)):
        _require_alike(payment, draft)
        return payment, "same_reference"
    if code and unit.prompt_with_code(code):
        return None
    return payment_states.start(unit, draft, code), "new"


def _codes(tenant_id: str, key: str) -> Iterator[str]:
    """The same for the same request, so that after a restore a retry knows the money of the first prompt.

    A code is short, so once in a great while another payment has it, and the next is taken.
    """
    token = key
    while True:
        token = derived_token(tenant_id, "code", token)
        number, base = int(token, 16), len(_CODE_LETTERS)
        yield "".join(_CODE_LETTERS[number // base**place % base] for place in range(_CODE_LENGTH))


async def free_code(db: Sql, tenant_id: str, key: str) -> str:
    codes = _codes(tenant_id, key)
    while await _where(db, tenant_id, "code", code := next(codes)):
        pass
    return code


async def about_to_send(batcher: Batcher, actor: Actor, seen: Payment) -> Payment | None:
    """Gives it to one caller only. From this commit on, the try may have left, and is never sent again."""

    def mark(unit: UnitOfWork) -> Payment | None:
        payment = unit.get(Payment, seen.id)
        if not (payment.is_unsent and payment.connection_id == seen.connection_id):
            return None
        payment_states.about_to_send(unit, payment)
        return payment

    return await batcher.change(actor, LoadPlan(lone_payments={seen.id}), mark)


async def not_taken(
    books: Books, actor: Actor, seen: Payment, failure: Failure, obstacles: Mapping[str, Obstacle], *, was_sent: bool
) -> Payment:
    """The provider refused the try. If that is among `obstacles`, the payment moves to its next try. Else it fails."""

    async def work(tx: Sql) -> Payment:
        async with books.open(tx, actor, LoadPlan(ids={seen.id})) as unit:
            payment = unit.get(Payment, seen.id)
            # Another request may be sending it, and our failure to prepare says nothing about theirs.
            is_ours = payment.connection_id == seen.connection_id and (was_sent or payment.is_unsent)
            if not (is_ours and payment.is_open):
                return payment
            if obstacles and (to := payment_states.pass_over(unit, payment, obstacles)):
                needs_code = to["prompts"] and not payment.code
                code = await free_code(tx, actor.tenant_id, payment.idempotency_key) if needs_code else payment.code
                payment_states.move(unit, payment, to, code)
            else:
                payment_states.end_payment(unit, payment, "failed", failure)
            return payment

    return await books.db.atomically(work)


async def sent(batcher: Batcher, actor: Actor, id: str, started: Started) -> Payment:
    def mark(unit: UnitOfWork) -> Payment:
        payment = unit.get(Payment, id)
        reference = payment.provider_reference or started.provider_reference
        unit.change(payment, provider_reference=reference, checkout_url=started.checkout_url, outcome_unknown=False)
        return payment

    return await batcher.change(actor, LoadPlan(lone_payments={id}), mark)


async def abandon(
    books: Books, actor: Actor, seen: Payment, failure: Failure | None = None, *, unknown: bool = False
) -> Payment:
    """Does nothing if the payment has ended since it was `seen`, or has been sent or moved."""

    def mark(unit: UnitOfWork) -> Payment:
        payment = unit.get(Payment, seen.id)
        if payment.is_open and (payment.connection_id, payment.is_unsent) == (seen.connection_id, seen.is_unsent):
            unit.change(payment, outcome_unknown=payment.outcome_unknown or unknown)
            payment_states.end_payment(unit, payment, "abandoned", failure)
        return payment

    return await books.change(actor, LoadPlan(ids={seen.id}), mark)


async def cancel(books: Books, actor: Actor, id: str) -> PaymentView:
    """It frees the order. The payer can still pay, and that money is then booked as late."""

    def mark(unit: UnitOfWork) -> Payment:
        payment = unit.get(Payment, id)
        payment_states.end_payment(unit, payment, "cancelled")
        return payment

    payment = await books.change(actor, LoadPlan(ids={id}), mark)
    if payment.has_money:
        raise Conflict(f"Payment {id} is {payment.status}: its money has come.", payment=id)
    return PaymentView.model_validate(payment)


async def _where(db: Sql, tenant_id: str, column: str, value: str) -> Payment | None:
    return await _read(shared(db), (column, tenant_id, value))


@batched
async def _read(db: Sql, asked: list[tuple[str, str, str]]) -> list[Payment | None]:
    """Each is a unique column, a tenant and a value."""
    wanted = {name: {each[1:] for each in asked if each[0] == name} for name in sorted({each[0] for each in asked})}
    found = await look_up(db, *(by("payments", name, wanted[name], f"{name}, {columns(Payment)}") for name in wanted))
    rows = {(name, *row[:2]): row[2:] for name, theirs in zip(wanted, found, strict=True) for row in theirs}
    return [row_as(Payment, rows[each]) if each in rows else None for each in asked]


async def get(db: Sql, tenant_id: str, id: str) -> Payment:
    if (payment := await _where(db, tenant_id, "id", id)) is None:
        raise NotFound("payment", id)
    return payment


def _spellings(pasted: str | None) -> list[str] | None:
    """Copying picks up spaces, and a provider's page may show a reference in capitals."""
    return None if pasted is None else [each.strip() for each in (pasted, pasted.lower(), pasted.upper())]


async def find(
    db: Sql,
    tenant_id: str,
    paging: Paging,
    reference: str | None,
    status: PaymentStatus | None,
    provider_reference: str | None = None,
) -> Page[PaymentView]:
    where = {"reference = ?": reference, "status = ?": status, _KNOWN_AS: _spellings(provider_reference)}
    return await page(db, PaymentView.model_validate, "payments", tenant_id, paging, where)
