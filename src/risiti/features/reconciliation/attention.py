from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from risiti.features.reconciliation.settlement_pulls import SUBJECT_SUFFIX
from risiti.infra.db import Sql
from risiti.tenants.attention import MOST, Item

_REPORT_STANDS = timedelta(days=7)  # A statement may never be uploaded again. Its reviews stay until they are decided.
_FAILED_PULLS = 3  # In a row. One may be a passing fault, and the next pull makes up for it.


async def gaps(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    """These reviews cannot wait a day: what no pull has covered, the provider soon forgets."""
    if rows := await db.fetch(
        """SELECT id, summary, created_at FROM reviews
           WHERE tenant_id = $1 AND status = 'open' AND kind = 'reconciliation_gap' ORDER BY id DESC LIMIT $2""",
        *(tenant_id, MOST),
    ):
        yield Item(
            kind="reconciliation.gap",
            subject=tenant_id,
            since=rows[-1]["created_at"],
            worse_at=rows[0]["created_at"],
            summary=(f"{len(rows)} gaps. The latest: " if len(rows) > 1 else "") + rows[0]["summary"],
            advice="Upload a statement for that time, then close the review.",
            link="/console/reviews",
        )


async def differences(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT DISTINCT ON (connections.id) connections.id, name, latest.id AS report_id, latest.created_at
           FROM connections, unnest('{pull,file}'::text[]) AS sources(name_of_source), LATERAL (
               SELECT id, agrees, created_at FROM reports
               WHERE (tenant_id, connection_id, source) = ($1, connections.id, name_of_source)
               ORDER BY id DESC LIMIT 1) AS latest
           WHERE tenant_id = $1 AND NOT agrees AND latest.created_at > $2 ORDER BY connections.id, latest.id DESC""",
        *(tenant_id, now - _REPORT_STANDS),
    ):
        yield Item(
            kind="reconciliation.differs",
            subject=row["id"],
            since=row["created_at"],
            summary=f"The books disagree with {row['name']}.",
            advice="Read the report and decide its reviews, then compare them again.",
            link=f"/console/reports/{row['report_id']}",
        )


async def settlement_pulls(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT id, name, failing_since, reason FROM connections
           JOIN evidence ON (evidence.tenant_id, subject_id, topic) = ($1, id || $2, 'check')
           WHERE connections.tenant_id = $1 AND enabled AND failures >= $3""",
        *(tenant_id, SUBJECT_SUFFIX, _FAILED_PULLS),
    ):
        yield Item(
            kind="reconciliation.settlements",
            subject=row["id"],
            since=row["failing_since"],
            summary=f"{row['name']} cannot be asked about its settlements, so they may not be booked. {row['reason']}",
            advice="Payments are still booked. Ask the provider to allow it, and the next pull catches up.",
            link=f"/console/setup/connections/{row['id']}",
        )
