"""Our records of logins that come from another system, or go back to it. Neither goes through a login's job."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import datetime

from risiti.features.access.following import SESSION_JOB
from risiti.features.access.model import Session, Written
from risiti.features.access.recording import login_job
from risiti.infra.db import Sql, columns
from risiti.outbox import NewJob, enqueue


class HandedBack(Exception):
    """The job was queued for a login that is another system's again, and must not shut it out."""


async def record_first(db: Sql, written: Sequence[Written], now: datetime) -> None:
    """A login that a job wrote first gets another job, since that one may have found it refused."""
    rows = await db.fetch(
        f"""INSERT INTO radius_logins ({columns(Written)})
            SELECT {columns(Written)} FROM json_populate_recordset(NULL::radius_logins, $1)
            ON CONFLICT DO NOTHING RETURNING login""",
        [asdict(each) for each in written],
    )
    new = {row["login"] for row in rows}
    await enqueue(db, [login_job(it.tenant_id, it.subscription_id, now, now) for it in written if it.login not in new])


async def forget(tx: Sql, tenant_id: str, logins: Collection[str]) -> None:
    """Call it in the transaction that takes the logins off their subscriptions."""
    values = tenant_id, list(logins)
    await tx.execute("DELETE FROM radius_logins WHERE tenant_id = $1 AND login = ANY ($2)", *values)
    await tx.execute("DELETE FROM mikrotik_secrets WHERE tenant_id = $1 AND login = ANY ($2)", *values)
    await tx.execute("DELETE FROM login_findings WHERE tenant_id = $1 AND login = ANY ($2)", *values)
    await tx.execute("DELETE FROM kept_logins WHERE tenant_id = $1 AND login = ANY ($2)", *values)


async def require_ours(db: Sql, tenant_id: str, login: str, subscription_id: str) -> None:
    """For a login that has no subscription. One that was merely given up has a record, or was a running line's."""
    if await db.fetchval(
        """SELECT true FROM subscriptions WHERE tenant_id = $1 AND id = $3 AND login IS NULL AND NOT enabled
           AND NOT EXISTS (SELECT FROM radius_logins WHERE tenant_id = $1 AND login = $2)""",
        *(tenant_id, login, subscription_id),
    ):
        raise HandedBack(f"{login} has been handed back to the earlier system.")


def redial_job(tenant_id: str, subject_id: str, login: str, router_id: str, session: Session, now: datetime) -> NewJob:
    """Ends a session that has the earlier system's speed and address for the unpaid."""
    return NewJob(
        tenant_id=tenant_id,
        kind=SESSION_JOB,
        lane=router_id,
        subject_id=subject_id,
        payload={"login": login, "row_id": session.key, "reason": "left_garden"},
        run_at=now,
        created_at=now,
    )
