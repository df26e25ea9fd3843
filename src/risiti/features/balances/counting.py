"""Adds up a provider's account. Each sum is kept with how far it has counted, so only later entries are read."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from risiti.books.rules import accounts
from risiti.features.balances.comparing import MOST_NEAR, Near, Reading, nearest
from risiti.infra.db import Sql

_NEVER = datetime.max.replace(tzinfo=UTC)
_EVER = datetime.min.replace(tzinfo=UTC)

# One statement, so that every sum sees the same entries. Part 0 is the whole account, and part -1 its opening figure.
_SUMS = f"""
    WITH moves AS MATERIALIZED (
        SELECT entries.currency, entries.created_at, coalesce(receipt_id, entries.id) AS movement, minor,
               CASE WHEN leg = 'in' OR is_settlement THEN 0 ELSE minor END AS wallet_minor,
               -- A provider's time is cut to the second, so the money may have moved at that second's end.
               coalesce(occurred_until, moved_at + CASE WHEN is_told THEN interval '1 second' ELSE '0' END,
                        entries.created_at) AS ended_at,
               coalesce(occurred_at, moved_at, entries.created_at) AS began_at,
               -- Two clocks differ by a little, and some providers give a settlement only its day.
               CASE WHEN receipt_id IS NOT NULL THEN interval '5 seconds'
                    WHEN is_told THEN interval '1 day' END AS slack
        FROM entries
        LEFT JOIN LATERAL (SELECT leg, occurred_at, occurred_until FROM receipts
                           WHERE (tenant_id, id) = ($1, receipt_id) OFFSET 0) AS receipt ON true,
        LATERAL (SELECT CASE WHEN debit = $2 THEN amount_minor ELSE -amount_minor END AS minor,
                        cause_id LIKE 'stl\\_%' AS is_told,
                        cause_id LIKE 'stl\\_%' AND EXISTS (
                            SELECT FROM settlements
                            WHERE (tenant_id, id, connection_id, kind) = ($1, cause_id, $3, 'settlement')
                        ) AS is_settlement) AS line
        WHERE tenant_id = $1 AND entries.created_at >= least($4, (SELECT min(it) FROM unnest($8::timestamptz[]) AS it))
          AND entries.created_at < $5 AND $2 IN (debit, credit) AND cause_id IS DISTINCT FROM $3
    ), readings AS (
        SELECT part, moves.currency, minor, wallet_minor, movement, ended_at > at AS is_after,
               extract(epoch FROM ended_at - at)::float AS seconds,
               at BETWEEN began_at - slack AND ended_at + slack AS is_near
        FROM unnest($6::text[], $7::timestamptz[], $8::timestamptz[])
            WITH ORDINALITY AS reading(currency, at, counted_to, part)
        JOIN moves ON moves.currency = reading.currency AND created_at >= counted_to
    )
    SELECT -1 AS part, currency, NULL::float AS seconds,
           sum(CASE WHEN debit = $2 THEN amount_minor ELSE -amount_minor END)::bigint AS minor, 0 AS wallet_minor
    FROM entries WHERE tenant_id = $1 AND cause_id = $3 GROUP BY currency
    UNION ALL
    SELECT 0, currency, NULL, sum(minor)::bigint, 0 FROM moves WHERE created_at >= $4 GROUP BY currency
    UNION ALL
    SELECT part, currency, NULL, sum(minor)::bigint, sum(wallet_minor)::bigint
    FROM readings WHERE is_after GROUP BY 1, 2
    UNION ALL
    SELECT part, currency, seconds, minor, wallet_minor FROM (
        SELECT part, currency, seconds, sum(minor)::bigint AS minor, sum(wallet_minor)::bigint AS wallet_minor,
               row_number() OVER (PARTITION BY part ORDER BY abs(seconds)) AS place
        FROM readings WHERE is_near GROUP BY part, currency, seconds, movement) AS near
    WHERE place <= {MOST_NEAR}"""


@dataclass(slots=True)
class Counts:
    tenant_id: str
    connection_id: str
    counted_to: datetime | None
    moved_minor: Counter[str]
    """The account's balance, by currency, without its opening figure."""
    readings: list[Reading]
    opening_minor: Counter[str] = field(default_factory=Counter)
    """What has been booked as the opening figure."""


async def count(db: Sql, kept: Counts, until: datetime = _NEVER) -> Counts:
    """Adds the entries that were made before `until`. Only an old enough one gives sums that may be kept."""
    readings = [replace(each, counted_to=max(each.counted_to, until)) for each in kept.readings]
    start = kept.counted_to or _EVER
    counts = Counts(kept.tenant_id, kept.connection_id, max(start, until), kept.moved_minor.copy(), readings)
    for row in await db.fetch(
        _SUMS,
        *(kept.tenant_id, str(accounts.provider(kept.connection_id)), kept.connection_id, start, until),
        *([getattr(each, name) for each in kept.readings] for name in ("currency", "at", "counted_to")),
    ):
        if row["part"] <= 0:
            (counts.opening_minor if row["part"] else counts.moved_minor)[row["currency"]] += row["minor"]
            continue
        reading = readings[row["part"] - 1]
        if row["seconds"] is None:
            reading.after_minor += row["minor"]
            reading.after_wallet_minor += row["wallet_minor"]
        else:
            reading.near = nearest([*reading.near, Near(row["seconds"], row["minor"], row["wallet_minor"])])
    return counts
