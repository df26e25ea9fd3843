"""Gives each entry the day on which it counts, and adds it to its accounts' balances. Every report goes by that day.

It runs after the commit that wrote the entry: every hour, before a report and before a closing. Dating and closing take
one lock, which booking never takes. So an entry is either dated before its month closes, or lands in the open month.
"""

from datetime import datetime

from risiti.infra.db import Database, Sql, lock_id
from risiti.outbox import NewJob, enqueue
from risiti.tenants.tenants import Tenant

DATING_JOB = "entries.date"
_BATCH = 10_000  # About a second's work.

NUMBER = """coalesce(
    CASE WHEN entry.cause_id LIKE 'stl\\_%' THEN (
        SELECT number FROM settlements WHERE tenant_id = $1 AND id = entry.cause_id) END,
    (SELECT number FROM receipts WHERE tenant_id = $1 AND id = entry.receipt_id))"""
"""What a person would quote for `entry`."""

_WAITS = """EXISTS (SELECT FROM undated_entries WHERE tenant_id = tenants.id)
            OR EXISTS (SELECT FROM undated_sales WHERE tenant_id = tenants.id)"""

# The latest reversal of the entry's receipt, or of one of its reversals, that was known when the entry was written.
_REVERSAL = """
    SELECT occurred_at, created_at FROM receipts WHERE tenant_id = $1 AND created_at <= entry.created_at
      AND reverses_id = ANY (receipt.id || ARRAY (
          SELECT id FROM receipts WHERE tenant_id = $1 AND reverses_id = receipt.id))
    ORDER BY id DESC LIMIT 1"""

# When the money of an entry moved. Null means when the entry was written, as for an adjustment or a period.
_MOVED_AT = f"""CASE
    WHEN entry.moved_at IS NOT NULL THEN entry.moved_at
    WHEN entry.debit LIKE 'provider:%' OR entry.debit = 'cash' THEN receipt.occurred_at
    -- These are written on a payment's receipt, but belong to its refund or reversal, or to a cancelled order.
    WHEN memo IN ('reversed', 'reversal undone') THEN (
        SELECT greatest(occurred_at, receipt.occurred_at) FROM ({_REVERSAL}) AS reversal)
    WHEN memo = 'released' THEN (
        SELECT greatest(occurred_at, receipt.occurred_at) FROM ({_REVERSAL}) AS reversal
        WHERE created_at = entry.created_at)
    WHEN memo IN ('reserved', 'to be refunded') OR (entry.debit LIKE 'order:%' AND memo IN ('credit', 'unmatched'))
        THEN NULL
    ELSE receipt.occurred_at END"""


def _first_batch(queue: str, key: str) -> str:
    return f"""tenant_id = $1 AND {key} <= (
        SELECT max({key}) FROM (SELECT {key} FROM {queue} WHERE tenant_id = $1 ORDER BY {key} LIMIT $3) AS batch)"""


def _customer_of(account: str) -> str:
    return f"""CASE split_part({account}, ':', 1) WHEN 'customer' THEN split_part({account}, ':', 2) WHEN 'order' THEN (
        SELECT customer_id FROM orders WHERE tenant_id = $1 AND id = split_part({account}, ':', 2)) END"""


# One statement, so that a commit's entries and its sales are seen together or not at all.
_DATE = f"""
    WITH books AS (SELECT max(open_from) AS open_from FROM closings WHERE tenant_id = $1),
    taken AS (DELETE FROM undated_entries WHERE {_first_batch("undated_entries", "entry_id")} RETURNING entry_id),
    sales AS (DELETE FROM undated_sales WHERE {_first_batch("undated_sales", "id")} RETURNING *),
    dated AS MATERIALIZED (
        SELECT entry.id, debit, credit, amount_minor, currency, connection_id, {NUMBER} AS number,
               own_day, greatest(own_day, open_from) AS day
        FROM books, taken
        CROSS JOIN LATERAL (SELECT * FROM entries WHERE tenant_id = $1 AND id = entry_id OFFSET 0) AS entry
        LEFT JOIN LATERAL (
            SELECT id, connection_id, occurred_at FROM receipts WHERE tenant_id = $1 AND id = receipt_id OFFSET 0
        ) AS receipt ON true,
        LATERAL (SELECT (least({_MOVED_AT}, entry.created_at) AT TIME ZONE $2)::date OFFSET 0) AS own(own_day)),
    stored_days AS (
        INSERT INTO entry_days (
            tenant_id, entry_id, day, late_for, connection_id, number, debit_customer_id, credit_customer_id)
        SELECT $1, id, day, nullif(own_day, day), connection_id, number,
               {_customer_of("debit")}, {_customer_of("credit")}
        FROM dated),
    sides AS (
        SELECT side.*, split_part(account, ':', 1) AS kind, currency, day FROM dated, LATERAL (
            VALUES (debit, amount_minor, 0), (credit, 0, amount_minor)) AS side(account, debit_minor, credit_minor)),
    sold AS (
        SELECT 'plan:' || plan_id AS account, currency, earned_minor, sum(sold_minor) AS sold_minor, count(*),
               greatest((created_at AT TIME ZONE $2)::date, open_from) AS day,
               (starts_at AT TIME ZONE $2)::date AS starts_on,
               greatest((ends_at AT TIME ZONE $2)::date - (starts_at AT TIME ZONE $2)::date, 1) AS days
        FROM books, sales GROUP BY 1, 2, 3, 6, 7, 8),
    moves AS (
        SELECT book, account, currency, day, sum(debit_minor) AS debit_minor, sum(credit_minor) AS credit_minor FROM (
            SELECT 'general', CASE WHEN kind IN ('customer', 'order') THEN kind ELSE account END, currency, day,
                   debit_minor, credit_minor
            FROM sides
            UNION ALL SELECT 'customers', account, currency, day, debit_minor, credit_minor
            FROM sides WHERE kind = 'customer'
            UNION ALL SELECT 'plans', account, currency, day, 0, sold_minor FROM sold
            -- Each day earns its share, in whole minor units that add up. Nothing is earned before it is sold.
            UNION ALL SELECT 'plans', account, currency, greatest(starts_on + passed, day),
                             count * (earned_minor * (passed + 1) / days - earned_minor * passed / days), 0
            FROM sold, generate_series(0, days - 1) AS passed
        ) AS lines(book, account, currency, day, debit_minor, credit_minor) GROUP BY 1, 2, 3, 4),
    moved AS (SELECT book, account, currency, min(day) AS first_day FROM moves GROUP BY 1, 2, 3),
    opened AS (INSERT INTO ledger_accounts SELECT $1, book, account, currency FROM moved ON CONFLICT DO NOTHING),
    -- From an account's first day that moved, its days are added up again, on top of its sums before that day.
    days AS (
        SELECT account, currency, day, sum(debit_minor) AS debit_minor, sum(credit_minor) AS credit_minor FROM (
            SELECT account, currency, day, debit_minor, credit_minor FROM moves
            UNION ALL SELECT account, currency, stored.* FROM moved, LATERAL (
                SELECT day, debit_minor, credit_minor FROM account_days
                WHERE tenant_id = $1 AND account = moved.account AND currency = moved.currency AND day >= first_day
                UNION ALL (
                SELECT '-infinity', debited_minor, credited_minor FROM account_days
                WHERE tenant_id = $1 AND account = moved.account AND currency = moved.currency AND day < first_day
                ORDER BY day DESC LIMIT 1) OFFSET 0) AS stored
        ) AS lines GROUP BY 1, 2, 3),
    summed AS (
        INSERT INTO account_days SELECT $1, * FROM (
            SELECT *, sum(debit_minor) OVER so_far, sum(credit_minor) OVER so_far FROM days
            WINDOW so_far AS (PARTITION BY account, currency ORDER BY day)) AS running
        WHERE isfinite(day)
        ON CONFLICT (tenant_id, account, currency, day) DO UPDATE SET
            debit_minor = excluded.debit_minor, credit_minor = excluded.credit_minor,
            debited_minor = excluded.debited_minor, credited_minor = excluded.credited_minor)
    SELECT greatest((SELECT count(*) FROM taken), (SELECT count(*) FROM sales))"""


async def enqueue_dating(db: Sql, now: datetime) -> None:
    """So that a report has little left to date."""
    rows = await db.fetch(f"SELECT id FROM tenants WHERE {_WAITS}")
    await enqueue(db, [NewJob(tenant_id=row["id"], kind=DATING_JOB, run_at=now, created_at=now) for row in rows])


async def catch_up(db: Database, tenant: Tenant) -> None:
    """Dates all that was committed before the call."""
    more = await db.fetchval(f"SELECT {_WAITS} FROM tenants WHERE id = $1", tenant.id)
    while more:
        async with db.transaction() as tx:
            more = await date_batch(tx, tenant)


async def date_batch(tx: Sql, tenant: Tenant) -> bool:
    """Returns whether more may be waiting. Nothing else is dated or closed until the transaction ends."""
    # The tables may have grown a thousandfold since the planner last measured them.
    await tx.execute(
        "SELECT pg_advisory_xact_lock($1), set_config('enable_seqscan', 'off', true)", lock_id(tenant.id, "dating")
    )
    return bool(await tx.fetchval(_DATE, tenant.id, tenant.time_zone, _BATCH) == _BATCH)
