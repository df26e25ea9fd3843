"""Totals by day, in the tenant's time zone. Triggers write their lines, in the commit that changes them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from risiti.infra.db import Database, Row, Sql, columns, insert_all
from risiti.tenants.tenants import Tenant

FOLD_JOB = "tallies.fold"


@dataclass(slots=True)
class _Tally:
    tenant_id: str
    at: datetime
    measure: str
    connection_id: str | None
    currency: str | None
    count: int = 0
    amount_minor: int = 0
    line: int = 0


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


def _by_day(tenant: Tenant, lines: Iterable[Row]) -> list[_Tally]:
    zone, days = ZoneInfo(tenant.time_zone), dict[object, _Tally]()
    for line in lines:
        midnight = datetime.combine(line["at"].astimezone(zone), time(), zone)
        key = midnight, line["measure"], line["connection_id"], line["currency"]
        tally = days.setdefault(key, _Tally(tenant.id, *key))
        tally.count += line["count"]
        tally.amount_minor += line["amount_minor"]
    return [each for each in days.values() if each.count or each.amount_minor]


async def fold(db: Database, tenant: Tenant) -> None:
    """It changes no total, so it is safe at any time."""

    async def work(tx: Sql) -> None:
        lines = await tx.fetch(
            f"""DELETE FROM tallies WHERE tenant_id = $1 AND at >= (
                    SELECT min(at) - interval '25 hours' FROM tallies WHERE tenant_id = $1 AND line > 0)
                RETURNING {columns(_Tally)}""",
            tenant.id,
        )
        await insert_all(tx, "tallies", _by_day(tenant, lines))

    await db.atomically(work)


async def totals(db: Sql, tenant: Tenant, now: datetime, days: int, currency: str | None = None) -> Totals:
    """Of the last `days` days, today included."""
    zone = ZoneInfo(tenant.time_zone)
    span = [now.astimezone(zone).date() - timedelta(ago) for ago in reversed(range(days))]
    lines = await db.fetch(
        f"SELECT {columns(_Tally)} FROM tallies WHERE tenant_id = $1 AND at >= $2 AND at < $3",
        *(tenant.id, *(datetime.combine(day, time(), zone) for day in (span[0], span[-1] + timedelta(1)))),
    )
    tallies, used, counts = _by_day(tenant, lines), Counter[str](), Counter[str]()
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
