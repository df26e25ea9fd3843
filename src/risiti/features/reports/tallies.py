"""Totals by day, in the tenant's time zone. The books write their lines, in the commit that changes them."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from risiti.books.rules.tallies import Tally, by_day
from risiti.infra.db import Sql, columns
from risiti.outbox import NewJob, enqueue
from risiti.tenants.tenants import Tenant

FOLD_JOB = "tallies.fold"


@dataclass(frozen=True, slots=True)
class Totals:
    days: list[date]
    currencies: list[str]
    """The most used first."""
    currency: str | None
    collected: dict[str | None, Counter[date]]
    """Minor units of `currency` by connection and day. Cash has no connection."""
    recovered_minor: int
    counts: Counter[str]
    """Of `collected` and `recovered` receipts, `duplicate` notices, and payments `paid` or by failure class."""

    def on(self, day: date) -> int:
        return sum(each[day] for each in self.collected.values())

    @property
    def collected_minor(self) -> int:
        return sum(each.total() for each in self.collected.values())


async def enqueue_folds(db: Sql, now: datetime) -> None:
    """The overview reads every line of its period, so lines are merged into one for each day."""
    rows = await db.fetch(
        "SELECT id FROM tenants WHERE EXISTS (SELECT FROM tallies WHERE tenant_id = tenants.id AND NOT folded)"
    )
    await enqueue(db, [NewJob(tenant_id=row["id"], kind=FOLD_JOB, run_at=now, created_at=now) for row in rows])


async def totals(db: Sql, tenant: Tenant, now: datetime, days: int, currency: str | None = None) -> Totals:
    """Of the last `days` days, today included."""
    zone = ZoneInfo(tenant.time_zone)
    span = [now.astimezone(zone).date() - timedelta(ago) for ago in reversed(range(days))]
    lines = await db.fetch(
        f"SELECT {columns(Tally)} FROM tallies WHERE tenant_id = $1 AND at >= $2 AND at < $3",
        *(tenant.id, *(datetime.combine(day, time(), zone) for day in (span[0], span[-1] + timedelta(1)))),
    )
    tallies, used, counts = by_day((Tally(**line) for line in lines), zone), Counter[str](), Counter[str]()
    for tally in tallies:
        if tally.currency:
            used[tally.currency] += tally.count
    currencies = [each for each, _ in used.most_common()]
    currency = currency if currency in used else next(iter(currencies), None)
    collected, recovered_minor = dict[str | None, Counter[date]](), 0
    for tally in tallies:
        if tally.currency in (None, currency):
            counts[tally.measure] += tally.count
        if currency and tally.currency == currency:
            collected.setdefault(tally.connection_id, Counter())[tally.at.date()] += tally.amount_minor
            recovered_minor += tally.amount_minor if tally.measure == "recovered" else 0
    return Totals(span, currencies, currency, collected, recovered_minor, counts)
