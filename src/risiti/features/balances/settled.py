"""What settlements add to a reading that tells only the spendable part."""

from collections import Counter
from dataclasses import dataclass, field

from risiti.features.balances.counting import Counts
from risiti.features.settlements import owed
from risiti.infra.db import Sql

# Refunds are counted against the spendable part as they are booked, so those that a settlement netted are given back.
# If its payments are not all in the books, nobody has worked out which those were, and its own figure stands in.
_SINCE = """
    SELECT reading.id, sum(
        CASE destination WHEN 'wallet' THEN amount_minor ELSE 0 END
        + CASE WHEN is_checked AND lacking = 0 AND earlier_minor = 0 THEN (findings ->> 'netted_minor')::bigint
               ELSE least(stated_minor, booked_minor) END)::bigint AS minor
    FROM unnest($3::text[], $4::text[], $5::timestamptz[]) AS reading(id, currency, at)
    JOIN settlements ON (tenant_id, connection_id, settlements.currency) = ($1, $2, reading.currency)
        AND (kind, status) = ('settlement', 'sent') AND occurred_at > at - interval '1 second'
        AND (occurred_at > at OR created_at > at),
    LATERAL (SELECT coalesce(sum(value::bigint), 0) AS stated_minor FROM json_each_text(deductions)
             WHERE key IN ('refunds', 'chargebacks', 'other')) AS stated,
    LATERAL (SELECT coalesce(sum(receipts.amount_minor), 0) AS booked_minor FROM receipts
             WHERE NOT (is_checked AND lacking = 0 AND earlier_minor = 0)
               AND receipts.tenant_id = $1 AND receipts.connection_id = $2 AND receipts.currency = reading.currency
               AND (leg, direction) = ('reversal', 'out') AND merged_into IS NULL
               AND receipts.occurred_at BETWEEN settlements.occurred_at - interval '14 days' AND settlements.occurred_at
    ) AS booked
    GROUP BY 1"""

# The payments since a reading that no settlement has covered. Those marked as settled went to the spendable part.
_PAID_SINCE = """
    SELECT reading.id, is_waived, sum(amount_minor - fee_minor)::bigint AS minor
    FROM unnest($3::text[], $4::text[], $5::timestamptz[]) AS reading(id, currency, at), LATERAL (
        SELECT receipt_id, is_waived, is_inherited FROM dues WHERE (tenant_id, connection_id) = ($1, $2)
            AND settlement_id IS NULL AND NOT is_waived AND occurred_at > at - interval '1 day'
        UNION ALL SELECT receipt_id, is_waived, is_inherited FROM dues WHERE (tenant_id, connection_id) = ($1, $2)
            AND settlement_id IS NULL AND is_waived AND occurred_at > at - interval '1 day') AS due,
    LATERAL (SELECT * FROM receipts WHERE (tenant_id, id) = ($1, due.receipt_id) OFFSET 0) AS receipt
    WHERE NOT is_inherited AND (leg, receipt.currency) = ('in', reading.currency) AND merged_into IS NULL
      AND created_at >= at AND coalesce(occurred_until, created_at) > at
    GROUP BY 1, 2"""


@dataclass(frozen=True, slots=True)
class Settled:
    since_minor: Counter[str] = field(default_factory=Counter)
    """By reading: what settlements have given the spendable part since."""
    unsettled_minor: dict[str, int] = field(default_factory=dict)
    """By currency."""
    unsettled_since_minor: Counter[str] = field(default_factory=Counter)
    """By reading: the payments since, that still await settlement."""


async def read(db: Sql, kept: Counts) -> Settled:
    key = kept.tenant_id, kept.connection_id
    # An old opening has many settlements after it, and only a spendable one needs them.
    needed = {each.id: each for each in kept.readings if each.role == "latest" or not each.is_whole}.values()
    if not needed:
        return Settled()
    readings = [[getattr(each, name) for each in needed] for name in ("id", "currency", "at")]
    since = Counter({row["id"]: row["minor"] or 0 for row in await db.fetch(_SINCE, *key, *readings)})
    unsettled_since = Counter[str]()
    for row in await db.fetch(_PAID_SINCE, *key, *readings):
        (since if row["is_waived"] else unsettled_since)[row["id"]] += row["minor"]
    waiting = {} if all(each.is_whole for each in needed) else await owed.unsettled(db, *key)
    return Settled(since, {currency: each.minor for currency, each in waiting.items()}, unsettled_since)
