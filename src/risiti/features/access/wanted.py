"""What a login should get at this moment. No job carries it, so a delayed job cannot act on old news."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from risiti.infra.db import Sql

# Risiti makes each cut-off, so that a wave of them can be paused. Expiration is the net for when Risiti is down.
MARGIN = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Wanted:
    may_log_in: bool
    subscription_id: str | None = None
    paid: bool = False
    until: datetime | None = None
    rate_limit: str | None = None
    late_since: datetime | None = None

    @property
    def expiration(self) -> datetime | None:
        return self.until + MARGIN if self.until and self.may_log_in else None


async def wanted_for(db: Sql, tenant_id: str, login: str) -> Wanted:
    row = await db.fetchrow(
        """SELECT may_log_in, subscription_id, status IN ('active', 'grace') AS paid, until, late_since,
                  upload_kbps || 'k/' || download_kbps || 'k' AS rate_limit
           FROM wanted_access WHERE tenant_id = $1 AND login = $2""",
        *(tenant_id, login),
    )
    # Nobody pays for a login that its subscription has given up.
    return Wanted(**row) if row else Wanted(may_log_in=False)
