"""Having many subscriptions looked at again, each in a job of its own."""

from datetime import datetime
from typing import Any

from risiti.db import Sql
from risiti.outbox import NewJob, enqueue
from risiti.subscriptions.model import WAKE_JOB


async def wake_all(tx: Sql, tenant_id: str, now: datetime, where: str, value: object, **payload: Any) -> None:
    """`where` knows `value` as $2."""
    rows = await tx.fetch(f"SELECT id FROM subscriptions WHERE tenant_id = $1 AND {where}", tenant_id, value)
    await enqueue(
        tx,
        [
            NewJob(tenant_id=tenant_id, kind=WAKE_JOB, subject_id=id, payload=payload, run_at=now, created_at=now)
            for (id,) in rows
        ],
    )
