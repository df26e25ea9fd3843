"""Reads what only some changes need of a subscriber, and saves subscribers."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from risiti.books.rules import accounts
from risiti.common.money import Money
from risiti.features.subscriptions import sales, true_times
from risiti.features.subscriptions.loading import NEW_MONEY_EVENTS
from risiti.features.subscriptions.model import RECEIPT_JOB, Period, Subscription
from risiti.features.subscriptions.slips import Credit, Slip
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.db import Insert, Row, Sql, columns, insert_together, update_all
from risiti.outbox import events, listen

# Each may change a customer's credit. A payout that fails gives back what it held, and takes it again if paid late.
_CREDIT_EVENTS = (
    *NEW_MONEY_EVENTS,
    "receipt.reversed",
    "receipt.voided",
    "payout.failed",
    "payout.completed",
    "order.paid",
)

# What each receipt or other entry has added to a credit since a slip, less what has been taken away of it again.
_OWN_CREDIT = f"""
    SELECT min(created_at) AS at, sum(minor)::bigint AS minor, receipt_id FROM (
        SELECT id, created_at, currency, receipt_id, debit AS other, amount_minor AS minor FROM {true_times.ENTRIES}
        WHERE tenant_id = $1 AND credit = 'customer:' || $2 AND credit LIKE 'customer:%'
        UNION ALL
        SELECT id, created_at, currency, receipt_id, credit, -amount_minor FROM {true_times.ENTRIES}
        WHERE tenant_id = $1 AND debit = 'customer:' || $2 AND debit LIKE 'customer:%') AS lines
    WHERE currency = $3 AND other <> '{accounts.SERVICE}' AND (created_at > $4 OR receipt_id = $5)
    GROUP BY receipt_id, coalesce(receipt_id, id) HAVING sum(minor) > 0 ORDER BY 1"""


@dataclass(slots=True)
class _Told:
    tenant_id: str
    receipt_id: str
    customer_id: str


async def follow_credit(tx: Sql, tenant_id: str, now: datetime) -> None:
    """From its first subscription on, a tenant's receipts make jobs. Call it before reading anyone's credit."""
    await listen(tx, tenant_id, RECEIPT_JOB, "", _CREDIT_EVENTS)
    await tx.execute("INSERT INTO subscribing_tenants VALUES ($1, $2) ON CONFLICT DO NOTHING", tenant_id, now)


async def follows(db: Sql, tenant_id: str, event_id: str) -> bool:
    """Whether subscriptions act on this event about a receipt, and so will announce what its money bought."""
    return await events.reached(db, tenant_id, event_id, RECEIPT_JOB)


async def payout_from_credit(db: Sql, tenant_id: str, id: str) -> Row | None:
    """The payout that has this id, or whose receipt does, if it draws on a customer's credit."""
    return await db.fetchrow(
        """SELECT customer_id, currency, status, created_at FROM payouts
           WHERE tenant_id = $1 AND customer_id IS NOT NULL
             AND id = coalesce((SELECT payout_id FROM receipts WHERE tenant_id = $1 AND id = $2), $2)""",
        *(tenant_id, id),
    )


async def read_periods(tx: Sql, subscriber: Subscriber, since: datetime | None = None) -> None:
    """Call it once, before a period is taken back or moved. It reads those that end after `since`, or after now."""
    unit = subscriber.unit
    for row in await tx.fetch(
        f"""SELECT {columns(Period)} FROM periods WHERE tenant_id = $1 AND subscription_id = ANY ($2)
            AND ends_at > $3 AND returned_minor IS NULL ORDER BY created_at, ends_at, subscription_id""",
        *(unit.tenant_id, list(subscriber.subscriptions), min(since or unit.now, unit.now)),
    ):
        subscriber.periods.append(Period(**row))


async def read_slip(tx: Sql, subscriber: Subscriber, amount: Money, given_at: datetime, receipt_id: str | None) -> Slip:
    tenant_id, lines = subscriber.unit.tenant_id, list(subscriber.subscriptions)
    own_credit = await tx.fetch(_OWN_CREDIT, tenant_id, subscriber.customer_id, amount.currency, given_at, receipt_id)
    returns = await tx.fetch(
        f"""SELECT cause_id, created_at FROM {true_times.ENTRIES}
            WHERE tenant_id = $1 AND cause_id = ANY ($2) AND created_at >= $3 AND credit LIKE 'customer:%'""",
        *(tenant_id, lines, given_at),
    )
    gifts = await tx.fetch(
        "SELECT subscription_id, created_at FROM extensions WHERE tenant_id = $1 AND subscription_id = ANY ($2)",
        *(tenant_id, lines),
    )
    return Slip(
        amount,
        given_at,
        receipt_id,
        own_credit=[Credit(**row) for row in own_credit],
        returns={(row["cause_id"], row["created_at"]) for row in returns},
        gifts={(row["subscription_id"], row["created_at"]) for row in gifts},
    )


async def save_subscribers(tx: Sql, subscribers: Collection[Subscriber]) -> None:
    """Their entries, events and jobs are saved with the unit of work."""
    for kind, table in ((Subscription, "subscriptions"), (Period, "periods")):
        changed = [pair for each in subscribers for pair in each.changes.changed(kind)]
        changed.sort(key=lambda pair: pair[1].id)  # `restoring.mark` changes them too, and locks no customer first.
        await update_all(tx, table, changed)
    await insert_together(
        tx,
        Insert("subscriptions", [row for each in subscribers for row in each.changes.new(Subscription)]),
        Insert("periods", [row for each in subscribers for row in each.changes.new(Period)]),
        Insert("undated_sales", [sale for each in subscribers for sale in sales.of(each)]),
        Insert(
            "told_receipts",
            [
                _Told(each.unit.tenant_id, receipt.id, each.customer_id)
                for each in subscribers
                for receipt in each.untold
            ],
        ),
    )
