from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from risiti.common.money import Money
from risiti.features.balances import advice, standing
from risiti.infra.db import Sql
from risiti.tenants.attention import MOST, Item

_LASTS = timedelta(hours=3)  # By then the hourly pulls have had two chances to find the money.
_UNREAD_FOR = timedelta(days=1)


async def differences(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT connection_id, name, array_agg(currency ORDER BY currency) AS currencies, min(differs_since) AS since
           FROM balance_readings AS readings JOIN connections ON connections.id = connection_id
           WHERE readings.tenant_id = $1 AND role = 'latest' AND differs_since <= $2 AND enabled
           GROUP BY 1, 2 LIMIT $3""",
        *(tenant_id, now - _LASTS, MOST),
    ):
        # Counted afresh, so that the item leaves as soon as the money is booked.
        balance = await standing.view(db, tenant_id, row["connection_id"])
        if differing := [it for it in balance.readings if it.difference_minor and it.currency in row["currencies"]]:
            yield Item(
                kind="balance.differs",
                subject=row["connection_id"],
                since=row["since"],
                summary=advice.summary(row["name"], (Money(it.difference_minor, it.currency) for it in differing)),
                advice=str(differing[0].advice),
                link=f"/console/balances/{row['connection_id']}",
            )


async def unread(db: Sql, tenant_id: str, now: datetime) -> AsyncIterator[Item]:
    for row in await db.fetch(
        """SELECT connection_id, name, problem, failing_since
           FROM balance_watches AS watches JOIN connections ON connections.id = connection_id
           WHERE watches.tenant_id = $1 AND failing_since <= $2 AND enabled AND NOT EXISTS (
               SELECT FROM balance_readings
               WHERE (tenant_id, connection_id) = ($1, watches.connection_id) AND at > failing_since)
           LIMIT $3""",
        *(tenant_id, now - _UNREAD_FOR, MOST),
    ):
        yield Item(
            kind="balance.unread",
            subject=row["connection_id"],
            since=row["failing_since"],
            summary=f"The balance of {row['name']} cannot be read, so a difference would go unseen. {row['problem']}",
            advice="Mend the cause and read it again, or type the figure that the provider shows you.",
            link=f"/console/balances/{row['connection_id']}",
        )
