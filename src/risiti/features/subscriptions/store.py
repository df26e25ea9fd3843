"""Locks, loads and saves accounts."""

from collections import Counter
from zoneinfo import ZoneInfo

from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.store.save import save
from risiti.common.clock import Clock
from risiti.features.subscriptions.model import SETTLE_JOB, Period, Plan, Subscription
from risiti.features.subscriptions.subscriber import Fresh, Subscriber
from risiti.infra.db import Sql, columns, insert_all, update_all
from risiti.outbox import listen
from risiti.outbox.leaps import SLACK

# Each may change a customer's credit. A refund that fails gives back what it held.
_CREDIT_EVENTS = ("receipt.recorded", "receipt.assigned", "receipt.reversed", "receipt.voided", "payout.failed")

# Folds the customer's credit lines into one for each currency.
# One statement, so that the credit and the receipts that make it up are seen at one instant: a credit takes no lock.
# A receipt is fresh while its job is still to end, which leaves out those from before the first subscription.
_CREDIT = f"""
    WITH lines AS (DELETE FROM credit_lines WHERE tenant_id = $1 AND customer_id = $2 RETURNING *),
    sums AS (
        INSERT INTO credit_lines (tenant_id, customer_id, entry_id, currency, credit_minor, reserved_minor)
        SELECT $1, $2, max(entry_id), currency, sum(credit_minor), sum(reserved_minor) FROM lines GROUP BY currency
        RETURNING *)
    SELECT
        (SELECT json_object_agg(currency, credit_minor) FROM sums) AS credit,
        (SELECT json_object_agg(currency, reserved_minor) FROM sums) AS reserved,
        (SELECT json_agg(fresh ORDER BY fresh.id)
         FROM (SELECT receipt_id FROM lines UNION SELECT $3::text) AS moved(id), LATERAL (
            SELECT id, number, amount_minor, currency,
                   (SELECT coalesce(sum(CASE 'customer:' || $2
                        WHEN credit THEN amount_minor WHEN debit THEN -amount_minor END), 0)
                    FROM entries WHERE tenant_id = $1 AND receipt_id = receipts.id) AS credited_minor
            FROM (SELECT * FROM receipts WHERE tenant_id = $1 AND id = moved.id OFFSET 0) AS receipts
            WHERE customer_id = $2 AND leg = 'in' AND merged_into IS NULL AND reversed_minor < amount_minor
              AND NOT EXISTS (SELECT FROM settlements
                  WHERE tenant_id = $1 AND receipt_id = receipts.id AND customer_id = $2 OFFSET 0)
              AND EXISTS (SELECT FROM events, LATERAL (
                      SELECT FROM jobs WHERE tenant_id = $1 AND subject_id = events.id
                        AND kind = '{SETTLE_JOB}' AND finished_at IS NULL OFFSET 0) AS unfinished
                  WHERE tenant_id = $1 AND subject_id = receipts.id
                    AND type IN ('receipt.recorded', 'receipt.assigned') OFFSET 0) OFFSET 0) AS fresh) AS fresh"""


async def follow_credit(tx: Sql, tenant_id: str) -> None:
    """From its first subscription on, a tenant's receipts make jobs. Call it before reading anyone's credit."""
    await listen(tx, tenant_id, SETTLE_JOB, "", _CREDIT_EVENTS)


async def load_subscriber(
    tx: Sql, unit: UnitOfWork, clock: Clock, customer_id: str, receipt_id: str | None
) -> Subscriber:
    """`receipt_id` may be fresh without having touched the credit, as when it all went to an order."""
    tenant_id = unit.tenant_id
    await tx.execute("SELECT FROM customers WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE", tenant_id, customer_id)
    unit.now = clock.now()  # The lock may have been long in coming.
    (sums,) = await tx.fetch(
        f"{_CREDIT}, time_zone, (SELECT earliest FROM clock) FROM tenants WHERE id = $1",
        *(tenant_id, customer_id, receipt_id),
    )
    if sums["earliest"] and unit.now < sums["earliest"] - SLACK:  # The clock has fallen behind: sell no past time.
        unit.now = sums["earliest"]
    subscriber = Subscriber(
        unit,
        ZoneInfo(sums["time_zone"]),
        customer_id,
        Counter(sums["credit"]),
        Counter(sums["reserved"]),
        [Fresh(**each) for each in sums["fresh"] or ()],
    )
    for row in await tx.fetch(
        f"""SELECT {columns(Subscription)}, restoring_since,
                   (SELECT to_json(plans) FROM plans WHERE tenant_id = $1 AND id = plan_id) AS plan
            FROM subscriptions WHERE tenant_id = $1 AND customer_id = $2""",
        *(tenant_id, customer_id),
    ):
        values = dict(row)
        subscriber.plans[row["plan_id"]] = Plan.model_validate(values.pop("plan"))
        subscriber.restoring[row["id"]] = values.pop("restoring_since")
        subscriber.take(Subscription(**values))
    return subscriber


async def read_periods(tx: Sql, subscriber: Subscriber) -> None:
    """Before any is taken back or moved. Buying more needs none of them."""
    unit = subscriber.unit
    since = min((each.late_since or unit.now for each in subscriber.subscriptions.values()), default=unit.now)
    for row in await tx.fetch(
        f"""SELECT {columns(Period)} FROM periods WHERE tenant_id = $1 AND subscription_id = ANY ($2)
            AND ends_at > $3 AND returned_minor IS NULL ORDER BY created_at, ends_at""",
        *(unit.tenant_id, list(subscriber.subscriptions), since),
    ):
        subscriber.periods.append(period := Period(**row))
        unit.track(period)


async def save_subscribers(tx: Sql, unit: UnitOfWork, changed: list[Subscriber]) -> None:
    """Saves the whole folio with them."""
    for subscriber in changed:
        subscriber.publish()
    writes = unit.writes
    for kind, table in ((Subscription, "subscriptions"), (Period, "periods")):
        rows = [row for id in writes.versions_read if type(row := unit.rows[id]) is kind]
        await update_all(tx, table, rows, [writes.versions_read[row.id] for row in rows])
        await insert_all(tx, table, [row for row in writes.new.values() if type(row) is kind])
    if told := [(receipt.id, subscriber.customer_id) for subscriber in changed for receipt in subscriber.fresh]:
        await tx.execute(
            """INSERT INTO settlements (tenant_id, receipt_id, customer_id)
               SELECT $1, * FROM unnest($2::text[], $3::text[])""",
            *(unit.tenant_id, *zip(*told, strict=True)),
        )
    await save(tx, unit)
