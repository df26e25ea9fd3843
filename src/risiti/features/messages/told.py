"""What a customer was last told about a subscription, beside what holds now."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from risiti.common.money import Money
from risiti.features.messages.messages import MAY_HAVE_LEFT
from risiti.infra.db import Row, Sql

# An end moves by the seconds that a login took to open. Nobody needs a text about so small a gain.
_SMALL_GAIN = timedelta(minutes=5)

_LINES = """
    SELECT subscriptions.*, plans.name AS plan_name, plans.currency,
           row_number() OVER (ORDER BY subscriptions.id) AS number,
           count(*) FILTER (WHERE subscriptions.enabled) OVER () > subscriptions.enabled::int AS has_others
    FROM subscriptions JOIN plans ON (plans.tenant_id, plans.id) = ($1, plan_id)
    WHERE subscriptions.tenant_id = $1 AND customer_id = $2 ORDER BY subscriptions.id"""

# A reminder or expiry notice that was withdrawn counts, since the customer is still owed it with the right figures.
_SENT_OR_OWED = (
    f"""({MAY_HAVE_LEFT} OR status = 'waiting' OR status = 'withdrawn' AND kind IN ('reminder', 'expiry'))"""
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """One of a customer's subscriptions, as it is now."""

    id: str
    version: int
    name: str
    """The plan's name. For a customer with several lines, it also says which."""
    is_one_of_several: bool
    status: str
    end: datetime | None
    """None if it is cancelled, or was never paid for."""
    due: Money


@dataclass(frozen=True, slots=True)
class Told:
    gave_end: bool
    end: datetime | None
    """With `gave_end`, None says that the line is cancelled or not paid for."""
    due_minor: int | None
    says_ended: bool = False

    def end_holds(self, line: Line) -> bool:
        if not self.gave_end:
            return True
        if self.says_ended and line.status == "active":
            return False
        if self.end is None or line.end is None:
            return self.end == line.end
        return self.end.replace(second=0, microsecond=0) <= line.end < self.end + _SMALL_GAIN

    def holds(self, line: Line) -> bool:
        return self.end_holds(line) and self.due_minor in (None, line.due.minor)


async def lines_of(db: Sql, tenant_id: str, customer_id: str) -> dict[str, Line]:
    return {row["id"]: _line(row) for row in await db.fetch(_LINES, tenant_id, customer_id)}


def _line(row: Row) -> Line:
    which = row["login"] or f"line {row['number']}"
    return Line(
        id=row["id"],
        version=row["version"],
        name=f"{row['plan_name']} ({which})" if row["has_others"] else row["plan_name"],
        is_one_of_several=row["has_others"],
        status=row["status"],
        end=row["paid_until"] if row["enabled"] else None,
        due=Money(row["due_minor"], row["currency"]),
    )


def by(message: Row) -> Told:
    """Only the receipt for too little money speaks of a line and leaves its end out."""
    gave_end = message["kind"] != "receipt" or message["paid_until"] is not None
    return Told(gave_end, message["paid_until"], message["due_minor"], message["says_ended"])


async def last(db: Sql, tenant_id: str, subscription_id: str, *, sent_only: bool = False) -> Told | None:
    """The sum in the latest message, if it has one, and the end in the latest that gives one."""
    messages = await db.fetch(
        f"""SELECT DISTINCT ON (kind = 'receipt' AND paid_until IS NULL) serial, kind, paid_until, due_minor, (
                -- A withdrawn notice stands in for its figures, and does not hide what they really read last.
                SELECT says_ended FROM messages WHERE tenant_id = $1 AND subscription_id = $2 AND serial <= said.serial
                    AND paid_until IS NOT NULL AND ({MAY_HAVE_LEFT} OR status = 'waiting')
                ORDER BY serial DESC LIMIT 1
            ) IS TRUE AS says_ended
            FROM messages AS said
            WHERE tenant_id = $1 AND subscription_id = $2 AND {MAY_HAVE_LEFT if sent_only else _SENT_OR_OWED}
            ORDER BY kind = 'receipt' AND paid_until IS NULL, serial DESC""",
        *(tenant_id, subscription_id),
    )
    if not messages:
        return None
    of_end, latest = by(messages[0]), max(messages, key=lambda message: message["serial"])
    return replace(of_end, due_minor=latest["due_minor"])
