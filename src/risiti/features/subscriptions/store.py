"""Loads and saves subscribers, whom the books have locked."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

from risiti.books.rules import accounts
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.features.subscriptions import order_money, sales
from risiti.features.subscriptions.model import RECEIPT_JOB, Period, Plan, Subscription
from risiti.features.subscriptions.slips import Credit, Slip
from risiti.features.subscriptions.subscriber import Subscriber, UntoldReceipt
from risiti.infra.db import Insert, Overtaken, Row, Sql, columns, insert_together, update_all
from risiti.outbox import events, listen
from risiti.outbox.leaps import SLACK

NEW_MONEY_EVENTS = ("receipt.recorded", "receipt.assigned")
# Each may change a customer's credit. A payout that fails gives back what it held, and takes it again if paid late.
_CREDIT_EVENTS = (
    *NEW_MONEY_EVENTS,
    "receipt.reversed",
    "receipt.voided",
    "payout.failed",
    "payout.completed",
    "order.paid",
)

# A subscriber's untold receipts, each with the open orders that are owed just what it credited: their only one, or any
# for a subscription, the one that ends first coming first. An order for a lapsed line is passed over if the same sum
# renews a live one.
_FOR_OPEN_ORDER = """
    SELECT receipts.id AS receipt_id, owing.id AS order_id FROM (
        SELECT id, subscription_id, amount_minor - paid_minor AS owed_minor, count(*) OVER () = 1 AS is_only FROM orders
        WHERE tenant_id = $1 AND customer_id = $2 AND status IN ('pending', 'processing')
    ) AS owing
    LEFT JOIN subscriptions AS line ON (line.tenant_id, line.id) = ($1, owing.subscription_id), LATERAL (
        SELECT id FROM receipts WHERE tenant_id = $1 AND customer_id = $2
            AND CASE WHEN order_id IS NULL THEN payment_id IS NULL AND amount_minor - surcharge_minor = owed_minor
                ELSE owing.subscription_id IS NULL AND owed_minor = (SELECT sum(amount_minor) FROM entries
                    WHERE tenant_id = $1 AND receipt_id = receipts.id AND credit = 'customer:' || $2) END
            AND NOT EXISTS (SELECT FROM told_receipts
                WHERE tenant_id = $1 AND receipt_id = receipts.id AND customer_id = $2 OFFSET 0) OFFSET 0) AS receipts
    WHERE (is_only OR line.enabled)
      AND EXISTS (SELECT FROM subscriptions WHERE tenant_id = $1 AND customer_id = $2 AND enabled)
      AND NOT EXISTS (SELECT FROM subscriptions WHERE tenant_id = $1 AND customer_id = $2
          AND line.status = 'expired' AND status IN ('active', 'grace') AND due_minor = owed_minor)
    ORDER BY receipts.id, line.paid_until, owing.id"""

# An order that names a subscription passes on what it holds once it is paid, and nothing otherwise.
_HANDOVERS = """
    SELECT id AS order_id, subscription_id, currency, CASE status WHEN 'paid' THEN paid_minor ELSE 0 END - (
        SELECT coalesce(sum(CASE debit WHEN 'order:' || orders.id THEN amount_minor ELSE -amount_minor END), 0)
        FROM entries WHERE tenant_id = $1 AND cause_id = orders.id) AS minor
    FROM orders WHERE tenant_id = $1 AND customer_id = $2 AND subscription_id IS NOT NULL"""

# A payment takes no lock on its customer. So the credit and the untold receipts in it are read in one statement, which
# sees both at one instant. Nobody is told of receipts from before the tenant's first subscription.
_CREDIT = f"""
    SELECT time_zone, (SELECT earliest FROM clock), sums.*,
        (SELECT json_agg(fit) FROM ({_FOR_OPEN_ORDER}) AS fit) AS for_open_order,
        (SELECT json_agg(handover) FROM ({_HANDOVERS}) AS handover WHERE minor <> 0) AS handovers, (
        SELECT json_agg(untold ORDER BY untold.id) FROM (
            SELECT id, number, amount_minor, currency, order_id,
                   (SELECT subscription_id FROM payments WHERE tenant_id = $1 AND id = payment_id),
                   (SELECT coalesce(sum(CASE 'customer:' || $2
                        WHEN credit THEN amount_minor WHEN debit THEN -amount_minor END), 0)
                    FROM entries WHERE tenant_id = $1 AND receipt_id = receipts.id) AS credited_minor
            FROM (SELECT * FROM receipts WHERE tenant_id = $1 AND customer_id = $2 OFFSET 0) AS receipts
            WHERE leg = 'in' AND merged_into IS NULL AND reversed_minor < amount_minor
              AND NOT EXISTS (SELECT FROM told_receipts
                  WHERE tenant_id = $1 AND receipt_id = receipts.id AND customer_id = $2 OFFSET 0)
              AND (id = $3 OR EXISTS (SELECT FROM events
                  WHERE tenant_id = $1 AND subject_id = receipts.id AND type = ANY ($4)
                    AND created_at >= (SELECT since FROM subscribing_tenants WHERE tenant_id = $1) OFFSET 0))
            OFFSET 0) AS untold) AS untold
    FROM tenants, (
        SELECT json_object_agg(currency, balance_minor) AS credit, json_object_agg(currency, reserved_minor) AS reserved
        FROM credit_of($1, $2)) AS sums
    WHERE tenants.id = $1"""

# What each receipt or other entry has added to a credit since a slip, less what has been taken away of it again.
_OWN_CREDIT = f"""
    SELECT min(created_at) AS at, sum(minor)::bigint AS minor, receipt_id FROM (
        SELECT id, created_at, currency, receipt_id, debit AS other, amount_minor AS minor FROM entries
        WHERE tenant_id = $1 AND credit = 'customer:' || $2 AND credit LIKE 'customer:%'
        UNION ALL
        SELECT id, created_at, currency, receipt_id, credit, -amount_minor FROM entries
        WHERE tenant_id = $1 AND debit = 'customer:' || $2 AND debit LIKE 'customer:%') AS lines
    WHERE currency = $3 AND other <> '{accounts.SERVICE}' AND (created_at > $4 OR receipt_id = $5)
    GROUP BY receipt_id, coalesce(receipt_id, id) HAVING sum(minor) > 0 ORDER BY 1"""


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


async def rows_to_lock(tx: Sql, tenant_id: str, customer_id: str) -> set[str]:
    """The order and receipts that an update may change. The books lock those before any customer."""
    return {id for row in await tx.fetch(_FOR_OPEN_ORDER, tenant_id, customer_id) for id in row.values()}


async def load_subscriber(tx: Sql, unit: UnitOfWork, customer_id: str, new_receipt_id: str | None) -> Subscriber:
    """The customer is told of `new_receipt_id` even if it was booked just before the first subscription."""
    tenant_id = unit.tenant_id
    (sums,) = await tx.fetch(_CREDIT, tenant_id, customer_id, new_receipt_id, NEW_MONEY_EVENTS)
    if sums["earliest"] and unit.now < sums["earliest"] - SLACK:  # The clock has fallen behind: sell no past time.
        unit.now = sums["earliest"]
    subscriber = Subscriber(
        unit,
        ZoneInfo(sums["time_zone"]),
        customer_id,
        Counter(sums["credit"]),
        Counter(sums["reserved"]),
        [UntoldReceipt(**each) for each in sums["untold"] or ()],
    )
    for row in await tx.fetch(
        f"""SELECT {columns(Subscription)}, restoring_since,
                   (SELECT json_agg(plans) FROM plans
                    WHERE tenant_id = $1 AND id = ANY (ARRAY[plan_id, next_plan_id])) AS plans
            FROM subscriptions WHERE tenant_id = $1 AND customer_id = $2""",
        *(tenant_id, customer_id),
    ):
        values = dict(row)
        values["tags"] = tuple(values["tags"])
        subscriber.plans |= {plan["id"]: Plan.model_validate(plan) for plan in values.pop("plans")}
        subscriber.restoring[row["id"]] = values.pop("restoring_since")
        subscriber.track(Subscription(**values))
    for handover in sums["handovers"] or ():
        order_money.hand_over(subscriber, order_money.Handover(**handover))
    for fit in sums["for_open_order"] or ():
        if not all(map(unit.has, fit.values())):
            raise Overtaken  # It came after `rows_to_lock` looked, and it is too late to lock it now.
        order_money.pay_open_order(subscriber, **fit)
    return subscriber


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
        """SELECT cause_id, created_at FROM entries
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


async def save_subscribers(tx: Sql, subscribers: list[Subscriber]) -> None:
    """Their entries, events and jobs are saved with the unit of work."""
    for kind, table in ((Subscription, "subscriptions"), (Period, "periods")):
        changed = [pair for each in subscribers for pair in each.changes.changed(kind)]
        await update_all(tx, table, [after for _, after in changed], [before.version for before, _ in changed])
    await insert_together(
        tx,
        Insert("subscriptions", [row for each in subscribers for row in each.changes.new(Subscription)]),
        Insert("periods", [row for each in subscribers for row in each.changes.new(Period)]),
        Insert("undated_sales", [sale for each in subscribers for sale in sales.of(each)]),
    )
    if told := [(each.unit.tenant_id, receipt.id, each.customer_id) for each in subscribers for receipt in each.untold]:
        await tx.execute(
            """INSERT INTO told_receipts (tenant_id, receipt_id, customer_id)
               SELECT * FROM unnest($1::text[], $2::text[], $3::text[])""",
            *zip(*told, strict=True),
        )
