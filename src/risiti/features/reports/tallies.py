"""Totals by day, in the tenant's time zone. The books write their lines, in the commit that changes them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from risiti.books.rules.tallies import Tally, by_day
from risiti.features.reports import providers, scope
from risiti.infra.db import Database, Sql, columns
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
    is_as_paid: bool = True
    """False if some money counts in another period than that of its receipt, so `counts` do not go with `collected`."""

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
    today = now.astimezone(ZoneInfo(tenant.time_zone)).date()
    return await between(db, tenant, today - timedelta(days - 1), today, currency)


async def months(db: Sql, tenant: Tenant, now: datetime) -> list[date]:
    """The first day of this month, of the last, and of every earlier one back to the oldest total. Newest first."""
    zone = ZoneInfo(tenant.time_zone)
    oldest = await db.fetchval("SELECT min(at) FROM tallies WHERE tenant_id = $1", tenant.id) or now
    firsts = [now.astimezone(zone).date().replace(day=1)]
    while len(firsts) < 2 or firsts[-1] > oldest.astimezone(zone).date():
        firsts.append((firsts[-1] - timedelta(1)).replace(day=1))
    return firsts


async def of_month(db: Database, tenant: Tenant, now: datetime, first: date, currency: str | None = None) -> Totals:
    """A month has one total, so what was collected is read as its report reads it. The month under way ends today."""
    until = min(scope.month_after(first), scope.today(tenant, now) + timedelta(1))
    counted = await providers.collected_by_day(await scope.open_scope(db, tenant, now, first, until))
    paid = await between(db, tenant, first, until - timedelta(1), currency, list(counted))
    collected = {id: days for id, days in counted.get(paid.currency or "", {}).items() if any(days.values())}
    month = replace(paid, collected=collected)
    return replace(month, is_as_paid=month.collected_minor == paid.collected_minor)


async def between(
    db: Sql, tenant: Tenant, first: date, last: date, currency: str | None = None, more_currencies: Sequence[str] = ()
) -> Totals:
    """By the day of each receipt. Both days are included."""
    zone, span = ZoneInfo(tenant.time_zone), [first + timedelta(days) for days in range((last - first).days + 1)]
    lines = await db.fetch(
        f"""SELECT {columns(Tally)} FROM tallies WHERE tenant_id = $1 AND at >= $2 AND at < $3
                AND (currency IS NULL OR measure IN ('collected', 'recovered'))""",
        *(tenant.id, *(datetime.combine(day, time(), zone) for day in (first, last + timedelta(1)))),
    )
    tallies, used, counts = by_day((Tally(**line) for line in lines), zone), Counter[str](), Counter[str]()
    for tally in tallies:
        if tally.currency:
            used[tally.currency] += tally.count
    currencies = [each for each, _ in used.most_common()] + sorted(set(more_currencies) - set(used))
    currency = currency if currency in currencies else next(iter(currencies), None)
    collected, recovered_minor = dict[str | None, Counter[date]](), 0
    for tally in tallies:
        if tally.currency in (None, currency):
            counts[tally.measure] += tally.count
        if currency and tally.currency == currency:
            collected.setdefault(tally.connection_id, Counter())[tally.at.date()] += tally.amount_minor
            recovered_minor += tally.amount_minor if tally.measure == "recovered" else 0
    return Totals(span, currencies, currency, collected, recovered_minor, counts)
