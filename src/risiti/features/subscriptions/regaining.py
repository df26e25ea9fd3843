"""A reversal was undone, so the time that it took is bought again, even if that is only a part of a period."""

from risiti.features.subscriptions import buying, true_times
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.db import Sql

# For each line, the value of the time that went between the receipt's last reversal and its undoing. Periods that have
# been bought with no new receipt since then are taken off, which makes a repeat find nothing.
_LOST = f"""
    WITH taken AS (
        SELECT max(created_at) AS at FROM {true_times.ENTRIES}
        WHERE tenant_id = $1 AND receipt_id = $2 AND credit = 'returns'),
    undone AS (
        SELECT max(created_at) AS at, sum(amount_minor) AS minor FROM {true_times.ENTRIES}
        WHERE tenant_id = $1 AND receipt_id = $2 AND debit = 'returns' AND memo <> 'corrected'
          AND created_at >= (SELECT at FROM taken))
    SELECT cause_id AS subscription_id, (least(sum(amount_minor), undone.minor) - (
        SELECT coalesce(sum(amount_minor), 0) FROM periods
        WHERE tenant_id = $1 AND subscription_id = cause_id AND receipt_id IS NULL AND created_at >= taken.at
    ))::bigint AS minor
    FROM taken, undone, {true_times.ENTRIES}
    WHERE tenant_id = $1 AND cause_id = ANY ($3) AND debit = 'service' AND created_at BETWEEN taken.at AND undone.at
    GROUP BY cause_id, taken.at, undone.minor ORDER BY cause_id"""


async def regain_time(tx: Sql, subscriber: Subscriber, receipt_id: str) -> None:
    for lost in await tx.fetch(_LOST, subscriber.unit.tenant_id, receipt_id, list(subscriber.subscriptions)):
        line = subscriber.subscriptions[lost["subscription_id"]]
        plan = subscriber.plan_to_buy(line)
        budget_minor = min(lost["minor"], subscriber.credit[plan.currency])
        if budget_minor <= 0 or not line.is_running:
            continue
        subscriber.note_if_late(line)
        part_minor = budget_minor % plan.amount_minor
        for minor in filter(None, (part_minor, budget_minor - part_minor)):
            start, _, _ = buying.following(subscriber, line, plan.period)
            buying.buy_from(subscriber, line, start, minor)
