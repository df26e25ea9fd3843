from collections.abc import AsyncIterator
from datetime import datetime
from urllib.parse import urlsplit

from risiti.infra.db import Sql
from risiti.tenants.attention import Item


async def endpoints(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT id, url, failing_since, reason FROM endpoints JOIN evidence USING (tenant_id)
           WHERE tenant_id = $1 AND subject_id = id AND enabled AND failing_since IS NOT NULL""",
        tenant_id,
    ):
        host = urlsplit(row["url"]).hostname  # The rest may hold a secret, and alerts go by SMS.
        yield Item(
            kind="endpoint.failing",
            subject=row["id"],
            since=row["failing_since"],
            summary=f"Your program at {host} is not being told of payments. {row['reason']}",
            advice="Have its developer mend it, or correct its address. Then retry the failed tasks.",
            link=f"/console/setup/endpoints/{row['id']}",
        )
