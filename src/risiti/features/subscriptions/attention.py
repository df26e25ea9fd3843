from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta

from risiti.features.subscriptions import quiet
from risiti.features.subscriptions.model import RECEIPT_JOB
from risiti.infra.db import Sql
from risiti.outbox.failures import FAILED
from risiti.tenants.attention import MOST, Item

_RENEWS_WITHIN = timedelta(seconds=30)  # It usually takes well under a second.


async def paused_cutoffs(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT reason, coalesce((SELECT max(created_at) FROM events
               WHERE (tenant_id, subject_id, type) = ($1, $1, 'cutoffs.paused')), confirmed_at) AS since
           FROM cutoffs WHERE tenant_id = $1 AND state = 'paused'""",
        tenant_id,
    ):
        yield Item(
            kind="cutoffs.paused",
            subject=tenant_id,
            since=row["since"],
            summary=f"Cut-offs are paused until the owner confirms them. {row['reason'] or ''}".strip(),
            advice="Check the end dates, then turn them on.",
            link="/console/setup/plans",
        )


async def not_texted(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    if (state := await quiet.get(db, tenant_id, now)).since:
        who = "1 imported subscriber gets" if state.customers == 1 else f"{state.customers:,} imported subscribers get"
        yield Item(
            kind="subscribers.quiet",
            subject=tenant_id,
            since=state.since,
            summary=f"{who} no receipts or reminders yet.",
            advice="Switch over once the old system has stopped."
            if state.waits_for_owner
            else "Connect your paybill or another provider, or start their texts without one.",
            link="/console/subscribers",
        )


async def not_renewed(
    db: Sql, tenant_id: str, now: datetime, customer_ids: Sequence[str] | None = None
) -> AsyncIterator[Item]:
    for row in await db.fetch(
        f"""SELECT customer_id, name, min(late.created_at) AS since FROM (
                SELECT subject_id, created_at FROM jobs
                WHERE tenant_id = $1 AND kind = $2 AND status = 'waiting' AND created_at < $3
                UNION ALL
                SELECT subject_id, created_at FROM jobs WHERE tenant_id = $1 AND kind = $2 AND {FAILED}
                LIMIT CASE WHEN $4::text[] IS NULL THEN 10 * $5 END) AS late,
            LATERAL (
                SELECT customer_id, customers.name FROM events
                JOIN receipts ON (receipts.tenant_id, receipts.id) = ($1, events.subject_id)
                JOIN customers ON (customers.tenant_id, customers.id) = ($1, customer_id)
                WHERE (events.tenant_id, events.id) = ($1, late.subject_id)
                  AND type IN ('receipt.recorded', 'receipt.assigned') AND leg = 'in' OFFSET 0) AS payer
            WHERE ($4 IS NULL OR customer_id = ANY ($4)) AND EXISTS (
                SELECT FROM subscriptions WHERE tenant_id = $1 AND customer_id = payer.customer_id AND enabled)
            GROUP BY 1, 2 ORDER BY 3 LIMIT $5""",
        *(tenant_id, RECEIPT_JOB, now - _RENEWS_WITHIN, customer_ids, MOST),
    ):
        yield Item(
            kind="subscription.not_renewed",
            subject=row["customer_id"],
            since=row["since"],
            summary=f"{row['name']} has paid, and is still waiting for the renewal.",
            advice="The money is safe. Retry the failed tasks, or tell whoever runs this server.",
            link=f"/console/customers/{row['customer_id']}",
        )
