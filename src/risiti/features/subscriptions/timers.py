"""Having many subscriptions looked at again, each in a job of its own."""

from datetime import datetime
from typing import Any

from risiti.features.subscriptions.model import WAKE_JOB
from risiti.infra.db import Sql
from risiti.outbox import NewJob, enqueue


async def wake_all(tx: Sql, tenant_id: str, now: datetime, where: str, *values: object, **payload: Any) -> None:
    """`where` knows the tenant as $1, and `values` from $2 on."""
    rows = await tx.fetch(f"SELECT id FROM subscriptions WHERE tenant_id = $1 AND {where}", tenant_id, *values)
    await enqueue(
        tx,
        [
            NewJob(tenant_id=tenant_id, kind=WAKE_JOB, subject_id=id, payload=payload, run_at=now, created_at=now)
            for (id,) in rows
        ],
    )
