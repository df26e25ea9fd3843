from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from risiti.common.counts import counted
from risiti.infra.db import Sql
from risiti.tenants.attention import MOST, Item

_AGEING = timedelta(days=1)


async def open_reviews(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    query = "SELECT created_at FROM reviews WHERE tenant_id = $1 AND status = 'open' ORDER BY id LIMIT $2"
    if rows := await db.fetch(query, tenant_id, MOST):
        since, waiting = rows[0]["created_at"], counted(len(rows), "item waits", "items wait", MOST)
        is_ageing = now - since > _AGEING
        yield Item(
            kind="reviews.ageing" if is_ageing else "reviews.open",
            subject=tenant_id,
            since=since,
            summary=f"{waiting} for your decision{', the oldest for over a day' if is_ageing else ''}.",
            advice="Someone may have paid and got nothing. Decide each under To review.",
            link="/console/reviews",
        )
