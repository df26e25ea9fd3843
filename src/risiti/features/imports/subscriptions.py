"""The plan, end date and router login that a line brings along, and what would follow from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.common.money import Money
from risiti.features.imports.lines import Line, LineError
from risiti.features.subscriptions import buying
from risiti.features.subscriptions.model import Plan
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.db import Row, Sql
from risiti.tenants.keys import Caller


@dataclass(frozen=True, slots=True)
class Forecast:
    cut_off: bool
    texted: bool
    spent: Money
    """The credit that buys time at once."""
    paid_until: datetime | None


class Subscribing:
    def __init__(self, caller: Caller, plans: Sequence[Plan]) -> None:
        self._actor, self._zone = caller.actor, ZoneInfo(caller.tenant.time_zone)
        self._plans: dict[str, list[Plan]] = {}
        for plan in plans:
            for name in (plan.id, _key(plan.name)):
                self._plans.setdefault(name, []).append(plan)

    def plan_for(self, line: Line, known: Row | None, login_taken: bool) -> Plan | LineError | None:
        """None if there is nothing to make. Whoever has a subscription keeps it: payments may have moved its end."""
        if line.plan is None or (known and known["subscribed"]):
            return None
        plans = self._plans.get(_key(line.plan), [])
        if not plans:
            problem = f'there is no plan named "{line.plan[:60]}". Create it first.'
        elif len(plans) > 1:
            problem = f'{len(plans)} plans are named "{line.plan}". Rename one, or give its id.'
        elif login_taken:
            problem = f"the login {line.login} is another customer's."
        else:
            return plans[0]
        return LineError(line.number, f"Line {line.number}: {problem}")

    def open(self, unit: UnitOfWork, customer_id: str, line: Line, plan: Plan) -> Subscriber:
        """A job does the rest, as it does for any other subscription."""
        subscriber = Subscriber(unit, self._zone, customer_id, Counter())
        subscriber.wake(subscriber.subscribe(plan, line.login, line.paid_until), unit.now)
        return subscriber

    def forecast(self, now: datetime, line: Line, plan: Plan, known: Row | None, opening: Money | None) -> Forecast:
        """Runs the real rules, on a unit of work that is thrown away."""
        subscriber = self.open(Books.new_unit(self._actor, LoadPlan(), now), "", line, plan)
        subscriber.credit.update(known["credit"] if known else None)
        if opening:
            subscriber.credit[opening.currency] += opening.minor
        credit_minor = subscriber.credit[plan.currency]
        buying.spend(subscriber)
        (subscription,) = subscriber.subscriptions.values()
        reachable = line.phone or line.email or (known and (known["phone"] or known["email"]))
        texted = bool(reachable) and subscriber.is_reminder_due(subscription)
        subscriber.keep_time()
        spent = Money(credit_minor - subscriber.credit[plan.currency], plan.currency)
        return Forecast(bool(subscriber.to_cut_off()), texted, spent, subscription.paid_until)


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


async def taken_logins(db: Sql, tenant_id: str, batch: Sequence[Line]) -> set[str]:
    rows = await db.fetch(
        """SELECT login FROM unnest($2::text[]) AS wanted(value),
           LATERAL (SELECT login FROM subscriptions WHERE tenant_id = $1 AND login = value OFFSET 0) AS taken""",
        *(tenant_id, [line.login for line in batch if line.login]),
    )
    return {row["login"] for row in rows}
