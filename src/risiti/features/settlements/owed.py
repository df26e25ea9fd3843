"""What providers still owe the tenant, and what is on its way. Each query reads only the rows that are open."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from risiti.books.received import ALWAYS
from risiti.features.settlements.checking import IN_DOUBT
from risiti.features.settlements.settlements import OPEN
from risiti.infra.db import Sql

UNSETTLED = """dues, LATERAL (
        SELECT leg, direction, number, amount_minor, fee_minor, reversed_minor, currency FROM receipts
        WHERE (tenant_id, id) = ($1, dues.receipt_id) AND merged_into IS NULL OFFSET 0) AS receipts
    WHERE dues.tenant_id = $1 AND settlement_id IS NULL AND NOT is_waived AND NOT is_inherited"""


@dataclass(slots=True)
class Unsettled:
    count: int = 0
    minor: int = 0
    """The payments that no settlement has paid for, less their fees."""
    gone_back_minor: int = 0
    """Refunds and chargebacks since the last settlement, which the next one may net."""
    earlier_minor: int = 0
    """What settlements have paid for payments that never counted here, such as those from before the books."""


async def unsettled(db: Sql, tenant_id: str, connection_id: str, since: datetime = ALWAYS) -> dict[str, Unsettled]:
    """By currency, for a rail that `settles_payments`. `since` bounds the settlements that `earlier_minor` counts."""
    found, ours = defaultdict[str, Unsettled](Unsettled), (tenant_id, connection_id)
    for row in await db.fetch(
        f"""SELECT currency, count(*) FILTER (WHERE leg = 'in'),
                coalesce(sum(amount_minor - fee_minor) FILTER (WHERE leg = 'in'), 0)::bigint AS minor,
                coalesce(sum(CASE direction WHEN 'out' THEN amount_minor ELSE -amount_minor END + fee_minor)
                    FILTER (WHERE leg = 'reversal' AND occurred_at > coalesce((
                        SELECT max(occurred_at) FROM settlements WHERE tenant_id = $1 AND connection_id = $2
                            AND (kind, status) = ('settlement', 'sent')), '-infinity')), 0)::bigint AS gone_back_minor
            FROM {UNSETTLED} AND connection_id = $2 GROUP BY currency""",
        *ours,
    ):
        found[row["currency"]] = Unsettled(row["count"], row["minor"], row["gone_back_minor"])
    # One that is short by one of several equal payments covers them all, and still owes that one.
    for row in await db.fetch(
        f"""SELECT currency, unexplained_minor - written_off_minor AS minor FROM settlements
            WHERE tenant_id = $1 AND connection_id = $2 AND {IN_DOUBT} AND unexplained_minor > 0""",
        *ours,
    ):
        found[row["currency"]].minor += row["minor"]
    for row in await db.fetch(
        """SELECT currency, sum(earlier_minor)::bigint AS minor FROM settlements
           WHERE tenant_id = $1 AND connection_id = $2 AND earlier_minor > 0 AND occurred_at >= $3 GROUP BY currency""",
        *(*ours, since),
    ):
        found[row["currency"]].earlier_minor = row["minor"]
    return dict(found)


async def in_transit(db: Sql, tenant_id: str) -> dict[tuple[str, str], int]:
    """The balance of each `transit` account, by connection and currency. A top-up counts as negative."""
    rows = await db.fetch(
        f"""SELECT connection_id, currency,
                sum(CASE kind WHEN 'top_up' THEN -in_transit_minor ELSE in_transit_minor END)::bigint AS minor
            FROM settlements WHERE tenant_id = $1 AND {OPEN} AND in_transit_minor > 0 GROUP BY 1, 2""",
        tenant_id,
    )
    return {(row["connection_id"], row["currency"]): row["minor"] for row in rows}
