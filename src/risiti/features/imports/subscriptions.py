"""The subscriptions that a customer's lines bring along, and what would follow from them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

from risiti.books.rules.load_plan import LoadPlan
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.books.service import Books
from risiti.common.money import Money
from risiti.features.imports.lines import Line, LineError
from risiti.features.subscriptions import buying
from risiti.features.subscriptions.model import Plan, Subscription
from risiti.features.subscriptions.subscriber import Subscriber
from risiti.infra.db import Row, Sql
from risiti.tenants.keys import Caller


@dataclass(frozen=True, slots=True)
class Wanted:
    """A subscription that is still to be made."""

    line: Line
    plan: Plan


@dataclass(frozen=True, slots=True)
class Forecast:
    cut_off: bool
    texted: bool
    spent: Money
    """The credit that buys time at once."""
    paid_until: datetime | None


class Subscribing:
    def __init__(self, caller: Caller, plans: Sequence[Plan], *, is_quiet: bool, lines_are_new: bool) -> None:
        self._actor, self._zone = caller.actor, ZoneInfo(caller.tenant.time_zone)
        self.is_quiet, self._lines_are_new = is_quiet, lines_are_new
        self._plans: dict[str, list[Plan]] = {}
        for plan in plans:
            for name in {_key(plan.id), _key(plan.name)}:
                self._plans.setdefault(name, []).append(plan)

    def already_made(self, lines: Sequence[Line], existing: Sequence[Row]) -> dict[int, Row]:
        """The customer's subscription that each line stands for, by line. It stays as it is, since it has lived on.

        A login or a plan may have been changed since. So a line is new only if no subscription is left over for it.
        """
        if self._lines_are_new:
            return {}
        made: dict[int, Row] = {}
        left = sorted(existing, key=lambda each: not each["enabled"])
        for likeness in ("login", "plan", None):
            for line in (each for each in lines if each.plan and each.number not in made):
                if found := next((each for each in left if self._stands_for(line, each, likeness)), None):
                    made[line.number] = found
                    left.remove(found)
        return made

    def _stands_for(self, line: Line, subscription: Row, likeness: str | None) -> bool:
        if not subscription["enabled"] and line.status != "cancelled":
            # Sending an old file again must not undo a cancellation. A later end shows that the customer came back.
            end = subscription["paid_until"] and datetime.fromisoformat(subscription["paid_until"])
            if line.paid_until and (not end or line.paid_until > end):
                return False
        if likeness == "login":
            return line.login is not None and line.login.lower() == (subscription["login"] or "").lower()
        plans = self._plans.get(_key(line.plan or ""), [])
        return likeness is None or any(plan.id == subscription["plan_id"] for plan in plans)

    def wanted_by(self, line: Line, holders: Mapping[str, bool]) -> Wanted | LineError:
        plans = self._plans.get(_key(line.plan or ""), [])
        if line.status == "cancelled" and line.login in holders:
            line = replace(line, login=None)
        if not plans:
            problem = f'there is no plan named "{(line.plan or "")[:60]}". Create it first.'
        elif len(plans) > 1:
            problem = f'{len(plans)} plans are named "{line.plan}". Rename one, or give its id.'
        elif line.login and holders.get(line.login):
            return login_taken(line)
        else:
            return Wanted(line, plans[0])
        return LineError(line.number, f"Line {line.number}: {problem}")

    def open(self, unit: UnitOfWork, customer_id: str, wanted: Sequence[Wanted]) -> Subscriber:
        subscriber = Subscriber(unit, self._zone, customer_id, Counter())
        for each in wanted:
            line = each.line
            subscription = subscriber.subscribe(
                each.plan,
                line.login,
                line.paid_until,
                tags=line.tags,
                suspended=line.status == "suspended",
                enabled=line.status != "cancelled",
                # The old system has sent the reminders that were due by now, or it is too late for them.
                reminded_at=unit.now if self.is_quiet else None,
            )
            if line.shut_out and line.login and subscription.status == "expired":
                subscription.cut_off_at = unit.now
        return subscriber

    def forecast(
        self, now: datetime, wanted: Sequence[Wanted], credit: Counter[str], is_reachable: bool
    ) -> dict[int, Forecast]:
        """Runs the real rules, on a unit of work that is thrown away. The answers are by line."""
        subscriber = self.open(Books.new_unit(self._actor, LoadPlan(), now), "", wanted)
        subscriber.credit.update(credit)
        buying.spend(subscriber)
        made = list(subscriber.subscriptions.values())
        reminded = [each for each in made if is_reachable and subscriber.is_reminder_due(each)]
        subscriber.keep_time()

        def of(subscription: Subscription, plan: Plan) -> Forecast:
            spent = Money(sum(period.amount_minor for period in subscriber.standing(subscription)), plan.currency)
            is_cut_off = subscription in subscriber.to_cut_off()
            return Forecast(is_cut_off, subscription in reminded, spent, subscription.paid_until)

        return {each.line.number: of(subscription, each.plan) for each, subscription in zip(wanted, made, strict=True)}


def login_taken(line: Line) -> LineError:
    return LineError(line.number, f"Line {line.number}: the login {line.login} is another customer's.")


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


async def holders_of_logins(db: Sql, tenant_id: str, lines: Sequence[Line]) -> dict[str, bool]:
    """Each of their logins that a subscription has in any letter case, and whether it is running, and so keeps it."""
    rows = await db.fetch(
        """SELECT value AS login, bool_or(enabled) AS enabled FROM unnest($2::text[]) AS wanted(value), LATERAL (
               SELECT enabled FROM subscriptions WHERE tenant_id = $1 AND lower(login) = lower(value) OFFSET 0) AS held
           GROUP BY value""",
        *(tenant_id, [line.login for line in lines if line.login]),
    )
    return {row["login"]: row["enabled"] for row in rows}
