"""Moves what was dated by a clock that was ahead back to the day on which it was written."""

from risiti.features.reports import dating, months
from risiti.features.reports.scope import FIRST_DAY, today
from risiti.infra.db import Sql
from risiti.outbox.leaps import Leap
from risiti.tenants import tenants

_MISDATED_TENANTS = """
    SELECT id FROM tenants WHERE EXISTS (SELECT FROM entries WHERE tenant_id = tenants.id AND created_at > $1)
    ORDER BY id"""
_MISDATED_DAYS = """
    SELECT day, max(created_at) AS written_at FROM entry_days JOIN entries USING (tenant_id)
    WHERE tenant_id = $1 AND id = entry_id AND day > $2 AND created_at > $3 GROUP BY day ORDER BY day"""

# A plan's debits stay, since they are what it will earn on that day.
_MOVE_SUMS = """
    WITH gone AS (
        DELETE FROM account_days WHERE tenant_id = $1 AND day = $2 AND account NOT LIKE 'plan:%'
        RETURNING account, currency, debit_minor, credit_minor),
    sold AS (
        SELECT account, currency, 0 AS debit_minor, credit_minor FROM account_days
        WHERE tenant_id = $1 AND day = $2 AND account LIKE 'plan:%' AND credit_minor <> 0),
    unsold AS (UPDATE account_days SET credit_minor = 0 WHERE tenant_id = $1 AND day = $2 AND account LIKE 'plan:%')
    INSERT INTO account_days AS kept
    SELECT $1, account, currency, $3::date, debit_minor, credit_minor, 0, 0
    FROM (TABLE gone UNION ALL TABLE sold) AS moved
    ON CONFLICT (tenant_id, account, currency, day) DO UPDATE SET
        debit_minor = kept.debit_minor + excluded.debit_minor, credit_minor = kept.credit_minor + excluded.credit_minor
    RETURNING account"""
_ADD_UP_AGAIN = """
    UPDATE account_days AS kept SET debited_minor = running.debited, credited_minor = running.credited FROM (
        SELECT account, currency, day,
               sum(debit_minor) OVER so_far AS debited, sum(credit_minor) OVER so_far AS credited
        FROM account_days WHERE tenant_id = $1 AND account = ANY ($2)
        WINDOW so_far AS (PARTITION BY account, currency ORDER BY day)) AS running
    WHERE (tenant_id, kept.account, kept.currency, kept.day) = ($1, running.account, running.currency, running.day)
      AND (debited_minor, credited_minor) <> (debited, credited)"""


async def rewind(tx: Sql, leap: Leap) -> None:
    if not leap.is_certain:
        return
    for (tenant_id,) in await tx.fetch(_MISDATED_TENANTS, leap.future):
        tenant, accounts = await tenants.get(tx, tenant_id), set[str]()
        while await dating.date_batch(tx, tenant):  # What waits would otherwise get its wrong day later.
            pass
        open_from = await months.open_from(tx, tenant_id) or FIRST_DAY
        last_right_day = max(today(tenant, leap.future), open_from)
        for row in await tx.fetch(_MISDATED_DAYS, tenant_id, last_right_day, leap.future):
            written_at = min(max(row["written_at"] - leap.length, leap.began_at), leap.now)
            move = tenant_id, row["day"], max(today(tenant, written_at), open_from)
            await tx.execute("UPDATE entry_days SET day = $3 WHERE tenant_id = $1 AND day = $2", *move)
            accounts.update(each["account"] for each in await tx.fetch(_MOVE_SUMS, *move))
        await tx.execute(_ADD_UP_AGAIN, tenant_id, list(accounts))
