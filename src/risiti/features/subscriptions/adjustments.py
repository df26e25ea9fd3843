"""A person adds to a customer's credit or takes from it, with no payment: a wrong opening balance, or a write-off."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from risiti.books.adjustments import Adjustment, adjustment_under_key
from risiti.books.model import Customer
from risiti.books.rules import accounts, customer_rules
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.common.fields import ChangeMinor, CurrencyCode, Form, Id, Note, View
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.customers import customers
from risiti.features.subscriptions import returning, slips, store, true_times
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.features.subscriptions.updating import updating
from risiti.idempotency import Keyed
from risiti.infra.audit import Actor
from risiti.infra.db import Page, Paging, Sql, insert_all, one, page


class NewAdjustment(Form):
    customer: Id = Field(description="An id, or an account number.")
    amount_minor: ChangeMinor = Field(description="A negative amount takes credit away.")
    currency: CurrencyCode
    reason: Note


class AdjustmentView(View):
    id: str
    customer: str = Field(validation_alias="customer_id")
    amount_minor: int
    currency: str
    reason: str
    actor: str
    created_at: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class _CreditAdjustment(Adjustment):
    customer_id: str


async def create(engine: Engine, actor: Actor, form: NewAdjustment, keyed: Keyed) -> tuple[AdjustmentView, bool]:
    """The adjustment, and whether it is new. What it buys or takes back is done in the same commit."""
    tenant_id, amount = actor.tenant_id, Money(form.amount_minor, form.currency)
    customer_id = (await customers.identify(engine.db, tenant_id, form.customer)).id

    async def work(tx: Sql) -> tuple[AdjustmentView, bool]:
        async with updating(tx, engine.books, actor, [customer_id]) as (subscriber,):
            if first := await adjustment_under_key(tx, "adjustments", tenant_id, keyed):
                return AdjustmentView.model_validate(first), False
            view = await _post(tx, subscriber.unit, customer_id, amount, form.reason, keyed)
            subscriber.credit[amount.currency] += amount.minor
            if amount.minor < 0:
                await _take_time_back(tx, subscriber, Money(-amount.minor, amount.currency), view.id)
            return view, True

    return await engine.db.atomically(work)


async def restate(tx: Sql, books: Books, actor: Actor, changes: Mapping[str, Money], reason: str) -> None:
    """Changes each customer's credit by just that much. No time goes back, and the caller has the credit spent."""
    async with books.open(tx, actor, customer_rules.plan_for((), changes)) as unit:
        for customer_id, amount in changes.items():
            await _post(tx, unit, customer_id, amount, reason, None)


async def _post(
    tx: Sql, unit: UnitOfWork, customer_id: str, amount: Money, reason: str, keyed: Keyed | None
) -> AdjustmentView:
    id = unit.new_id("adj")
    adjustment = _CreditAdjustment.made_in(unit, id, amount, reason, keyed or Keyed(id, id), customer_id=customer_id)
    customer_rules.add_credit(unit, customer_id, accounts.ADJUSTMENTS, amount, "adjustment", id)
    unit.audit(unit.get(Customer, customer_id), None, "adjusted", f"{amount}: {reason}")
    await insert_all(tx, "adjustments", [adjustment])
    view = AdjustmentView.model_validate(adjustment)
    unit.emit_data("adjustment.created", id, view.model_dump())
    return view


async def _take_time_back(tx: Sql, subscriber: Subscriber, taken: Money, own_id: str) -> None:
    """As far as it takes back an opening balance or an earlier adjustment, latest first, it corrects a slip."""
    lines = await tx.fetch(
        f"""SELECT created_at, amount_minor FROM {true_times.ENTRIES}
            WHERE tenant_id = $1 AND cause_id = $2 AND debit = '{accounts.OPENING}' AND currency = $3
            UNION ALL
            SELECT {true_times.of("adjustments")}, amount_minor FROM adjustments
            WHERE tenant_id = $1 AND customer_id = $2 AND currency = $3 AND id <> $4
            ORDER BY created_at DESC""",
        *(subscriber.unit.tenant_id, subscriber.customer_id, taken.currency, own_id),
    )
    slip_minor, given_at, net_minor = 0, None, 0
    for line in lines:
        net_minor += line["amount_minor"]
        if slip_minor < min(net_minor, taken.minor):
            slip_minor, given_at = min(net_minor, taken.minor), line["created_at"]
    await store.read_periods(tx, subscriber, given_at)
    if given_at:
        slips.undo(subscriber, await store.read_slip(tx, subscriber, Money(slip_minor, taken.currency), given_at, None))
    returning.cover_shortfall(subscriber)


async def get(db: Sql, tenant_id: str, id: str) -> AdjustmentView:
    return AdjustmentView.model_validate(await one(db, "adjustment", "adjustments", tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[AdjustmentView]:
    return await page(db, AdjustmentView.model_validate, "adjustments", tenant_id, paging)
