"""What needs a person now, and what a new tenant has still to do."""

from dataclasses import dataclass

from risiti.infra.db import Sql

MOST_COUNTED = 100  # Counting further would take as long as the backlog is.

_HOLD_SECRETS = ("connections", "endpoints", "channels", "routers", "radius_databases")
_LOST = "SELECT FROM {} WHERE tenant_id = $1 AND enabled AND sealed = ''"
_BACKLOGS = {
    "reviews": "reviews WHERE tenant_id = $1 AND status = 'open'",
    "dead_jobs": "jobs WHERE tenant_id = $1 AND status = 'dead'",
    "otps": "payouts WHERE tenant_id = $1 AND needs_otp",
    "restoring": "subscriptions WHERE tenant_id = $1 AND restoring_since IS NOT NULL",
    "lost_secrets": f"({' UNION ALL '.join(_LOST.format(each) for each in _HOLD_SECRETS)}) AS lost",
    "paused_cutoffs": "cutoffs WHERE tenant_id = $1 AND state = 'paused'",
}


@dataclass(frozen=True, slots=True)
class Attention:
    reviews: int
    dead_jobs: int
    otps: int
    restoring: int
    lost_secrets: int
    paused_cutoffs: int
    has_customers: bool
    has_receipts: bool


async def attention(db: Sql, tenant_id: str) -> Attention:
    counts = [f"(SELECT count(*) FROM (SELECT FROM {each} LIMIT {MOST_COUNTED}) AS few)" for each in _BACKLOGS.values()]
    # The newest row, since EXISTS may read through other tenants' rows in the hope of meeting one early.
    exists = [f"(SELECT max(id) IS NOT NULL FROM {each} WHERE tenant_id = $1)" for each in ("customers", "receipts")]
    (row,) = await db.fetch(f"SELECT {', '.join(counts + exists)}", tenant_id)
    return Attention(*row.values())
