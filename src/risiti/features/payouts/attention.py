from collections.abc import AsyncIterator
from datetime import datetime

from risiti.common.counts import counted
from risiti.infra.db import Sql
from risiti.tenants.attention import MOST, Item


async def one_time_passwords(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    query = "SELECT created_at FROM payouts WHERE tenant_id = $1 AND needs_otp ORDER BY id LIMIT $2"
    if rows := await db.fetch(query, tenant_id, MOST):
        yield Item(
            kind="payouts.need_otp",
            subject=tenant_id,
            since=rows[0]["created_at"],
            summary=f"{counted(len(rows), 'payout needs', 'payouts need', MOST)} a one-time password.",
            advice="Enter the one that the provider sent you.",
            link="/console/payouts?status=otp",
        )
