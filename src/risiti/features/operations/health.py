"""What needs attention at each tenant."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from risiti.features.operations import attention
from risiti.infra.db import Sql


class Health(BaseModel):
    id: str
    name: str
    mode: str
    state: Literal["active", "held", "suspended"]
    last_receipt_at: datetime | None
    open_reviews: int
    unknown_payouts: int
    open_breakers: int
    dead_jobs: int
    jobs_late_seconds: int
    requests_per_minute: int | None
    attention: list[str]
    """The kinds on its list."""


async def of_tenants(db: Sql, now: datetime) -> list[Health]:
    rows = await db.fetch(
        """SELECT id, name, mode, requests_per_minute,
               CASE WHEN suspended THEN 'suspended' WHEN held_since IS NOT NULL THEN 'held' ELSE 'active' END AS state,
               (SELECT max(occurred_at) FROM receipts WHERE tenant_id = tenants.id) AS last_receipt_at,
               (SELECT count(*) FROM reviews WHERE tenant_id = tenants.id AND status = 'open') AS open_reviews,
               (SELECT count(*) FROM payouts WHERE tenant_id = tenants.id AND status = 'processing' AND outcome_unknown)
                   AS unknown_payouts,
               (SELECT count(open_until) FROM breakers WHERE tenant_id = tenants.id) AS open_breakers,
               (SELECT count(*) FROM jobs WHERE tenant_id = tenants.id AND status = 'dead') AS dead_jobs,
               (SELECT coalesce(extract(epoch FROM $1 - min(run_at)), 0)::bigint FROM jobs
                WHERE tenant_id = tenants.id AND status = 'waiting' AND run_at <= $1) AS jobs_late_seconds
           FROM tenants ORDER BY id""",
        now,
    )
    found = []
    for row in rows:
        kinds = dict.fromkeys(item.kind for item in await attention.of_tenant(db, row["id"], now))
        found.append(Health(**row, attention=list(kinds)))
    return found
