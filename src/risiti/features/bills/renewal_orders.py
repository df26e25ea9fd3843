"""The order that a bill makes to renew a subscription. A subscription has one at a time, until it is out of date."""

import secrets
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from risiti.books.model import Order
from risiti.books.rules import order_states
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict, NotFound
from risiti.infra.db import Sql

_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # None that a payer could mistake for another.

# One statement, so that an order is never compared with the subscription as it was before the order was made.
_RENEWAL = """
    SELECT subscriptions.*, plans.name AS plan_name, plans.currency, time_zone, made.order_id, made.end_date,
           made.due_minor AS ordered_minor, orders.reference, orders.status AS order_status
    FROM subscriptions
    JOIN plans ON (plans.tenant_id, plans.id) = ($1, plan_id)
    JOIN tenants ON tenants.id = $1
    LEFT JOIN renewal_orders AS made ON (made.tenant_id, made.subscription_id) = ($1, $2)
    LEFT JOIN orders ON (orders.tenant_id, orders.id) = ($1, made.order_id)
    WHERE (subscriptions.tenant_id, subscriptions.id) = ($1, $2)"""


@dataclass(frozen=True, slots=True)
class RenewalOrder:
    id: str
    reference: str
    status: str
    end_date: date
    due_minor: int

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "processing")

    def asks_for(self, due: Money) -> bool:
        return self.is_open and self.due_minor == due.minor


@dataclass(frozen=True, slots=True, kw_only=True)
class Renewal:
    """What a subscription needs next, and the order that was made for it, if any."""

    subscription_id: str
    customer_id: str
    plan_name: str
    status: str
    zone: ZoneInfo
    ends_at: datetime
    """For one that was never paid for, when it was made."""
    due: Money
    order: RenewalOrder | None

    @property
    def end_date(self) -> date:
        return self.ends_at.astimezone(self.zone).date()

    @property
    def wants_money(self) -> bool:
        return self.due.minor > 0 and self.status not in ("suspended", "cancelled")

    def due_date(self, now: datetime) -> date:
        return max(self.ends_at, now).astimezone(self.zone).date()

    def outdated_order(self, *, is_automatic: bool) -> RenewalOrder | None:
        """A bill that a person sent is not replaced, so it stands until there is nothing left for it to renew."""
        if (order := self.order) is None:
            return None
        is_spent = self.status == "cancelled" or order.status == "reversed" or self.end_date > order.end_date
        has_changed = (self.end_date, self.due.minor) != (order.end_date, order.due_minor) or self.status == "suspended"
        return order if is_spent or (is_automatic and has_changed) else None


async def renewal_of(db: Sql, tenant_id: str, subscription_id: str) -> Renewal:
    if (row := await db.fetchrow(_RENEWAL, tenant_id, subscription_id)) is None:
        raise NotFound("subscription", subscription_id)
    made = row["order_id"], row["reference"], row["order_status"], row["end_date"], row["ordered_minor"]
    return Renewal(
        subscription_id=subscription_id,
        customer_id=row["customer_id"],
        plan_name=row["plan_name"],
        status=row["status"],
        zone=ZoneInfo(row["time_zone"]),
        ends_at=row["paid_until"] or row["created_at"],
        due=Money(row["due_minor"], row["currency"]),
        order=RenewalOrder(*made) if row["order_id"] else None,
    )


def new_reference() -> str:
    """Short enough to type at a paybill."""
    return "B" + "".join(secrets.choice(_LETTERS) for _ in range(8))


def add(unit: UnitOfWork, renewal: Renewal, reference: str) -> Order:
    """The unit must hold the customer's lock, under which `renewal` was read."""
    if renewal.order and renewal.order.is_open:
        raise Conflict(
            f"Order {renewal.order.reference} is open for this subscription. Bill that order, or cancel it first.",
            order=renewal.order.id,
        )
    if not renewal.due.minor:
        raise Conflict("Nothing is due: the customer's credit covers the next period.")
    # M-Pesa takes whole shillings. The cents that this adds stay in the customer's credit.
    amount = Money(renewal.due.minor + -renewal.due.minor % 100, renewal.due.currency)
    return order_states.add(unit, reference, amount, renewal.customer_id, renewal.subscription_id, {})


async def remember(tx: Sql, renewal: Renewal, order: Order) -> None:
    await tx.execute(
        """INSERT INTO renewal_orders (tenant_id, subscription_id, order_id, end_date, due_minor)
           VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (tenant_id, subscription_id) DO UPDATE SET order_id = $3, end_date = $4, due_minor = $5""",
        *(order.tenant_id, renewal.subscription_id, order.id, renewal.end_date, renewal.due.minor),
    )


async def forget(db: Sql, tenant_id: str, renewal: Renewal, order: RenewalOrder) -> None:
    await db.execute(
        "DELETE FROM renewal_orders WHERE (tenant_id, subscription_id, order_id) = ($1, $2, $3)",
        *(tenant_id, renewal.subscription_id, order.id),
    )
