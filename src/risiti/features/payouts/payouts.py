"""Reading payouts, and committing each step of one. The rules are in `books/rules/payout_states.py`."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from risiti.books.model import Customer, Found, Payout, PayoutKind, PayoutStatus, Receipt
from risiti.books.rules import payout_states
from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.payout_states import Draft
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.books.views import PayoutView
from risiti.errors import Conflict, NotFound
from risiti.features.payouts import credit, limits
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, columns, page
from risiti.rails.notice import Failure
from risiti.tenants.keys import Caller

P = ParamSpec("P")
T = TypeVar("T")


async def earlier(
    db: Sql, tenant_id: str, kind: PayoutKind, keyed: Keyed, reference: str | None
) -> tuple[Payout, Found] | None:
    """The payout that this request repeats, if any."""
    if payout := await _where(db, tenant_id, "idempotency_key = $2 AND kind = $3", keyed.key, kind):
        keyed.check(payout.request_hash)
        return payout, "same_key"
    if reference and (payout := await _where(db, tenant_id, "reference = $2 AND kind = $3", reference, kind)):
        if payout.request_hash != keyed.request_hash:
            detail = f"An earlier payout ({payout.id}) has this reference, with other details."
            raise Conflict(detail, code="reference-in-use", payout=payout.id)
        return payout, "same_reference"
    return None


async def get_or_create(books: Books, caller: Caller, draft: Draft) -> tuple[Payout, Found]:
    """Commits the payout, its reservation and the job that will send it."""
    tenant = caller.tenant

    async def work(tx: Sql) -> tuple[Payout, Found]:
        # A tenant's payouts start one at a time, which keeps keys, references and limits simple.
        plan = LoadPlan(locks={"payouts"}, ids={draft.refund_of} if draft.refund_of else set())
        if draft.customer_id:
            plan.locked_customers.add(draft.customer_id)
        async with books.open(tx, caller.actor, plan) as unit:
            if found := await earlier(tx, tenant.id, draft.kind, draft.keyed, draft.reference):
                return found
            if customer := unit.find(Customer, draft.customer_id):
                await credit.require(tx, customer, draft.amount)
            if original := unit.find(Receipt, draft.refund_of):
                await credit.require_not_paid_out(tx, unit, original, draft.amount)
            await limits.enforce(tx, tenant, draft.amount, unit.now)
            return payout_states.start(unit, draft), "new"

    return await books.db.atomically(work)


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


async def step(
    books: Books,
    actor: Actor,
    id: str,
    rule: Callable[Concatenate[UnitOfWork, Payout, P], T],
    *args: P.args,
    **options: P.kwargs,
) -> T:
    """Commits one rule about a payout."""
    return await books.change(
        actor, LoadPlan(ids={id}), lambda unit: rule(unit, unit.get(Payout, id), *args, **options)
    )


async def about_to_send(books: Books, actor: Actor, seen: Payout) -> bool:
    return await step(books, actor, seen.id, payout_states.about_to_send, seen.sends)


async def sent(books: Books, actor: Actor, id: str, provider_id: str | None) -> None:
    await step(books, actor, id, payout_states.sent, provider_id)


async def refuse(books: Books, actor: Actor, id: str, failure: Failure, *, after_sends: int) -> Payout:
    return await step(books, actor, id, payout_states.refuse, failure, after_sends)


async def _where(db: Sql, tenant_id: str, condition: str, *values: str) -> Payout | None:
    row = await db.fetchrow(
        f"SELECT {columns(Payout)} FROM payouts WHERE tenant_id = $1 AND {condition}", tenant_id, *values
    )
    return Payout(**row) if row else None


async def get(db: Sql, tenant_id: str, id: str) -> Payout:
    if (payout := await _where(db, tenant_id, "id = $2", id)) is None:
        raise NotFound("payout", id)
    return payout


async def require_refund(db: Sql, tenant_id: str, id: str) -> None:
    if await _where(db, tenant_id, "id = $2 AND kind = 'refund'", id) is None:
        raise NotFound("refund", id)


async def find(
    db: Sql,
    tenant_id: str,
    paging: Paging,
    kind: PayoutKind | None,
    status: PayoutStatus | None,
    reference: str | None,
    refund_of: str | None = None,
) -> Page[PayoutView]:
    where = {"kind = ?": kind, "status = ?": status, "reference = ?": reference, "refund_of = ?": refund_of}
    # A refund belongs to the customer and the order of the receipt that it returns.
    customer = """id IN (SELECT id FROM payouts WHERE tenant_id = $1 AND customer_id = ?
        UNION ALL SELECT id FROM payouts
        WHERE tenant_id = $1 AND refund_of IN (SELECT id FROM receipts WHERE tenant_id = $1 AND customer_id = ?))"""
    order = "refund_of IN (SELECT id FROM receipts WHERE tenant_id = $1 AND order_id = ?)"
    return await page(
        db, PayoutView.model_validate, "payouts", tenant_id, paging, where, customer=customer, order=order
    )
