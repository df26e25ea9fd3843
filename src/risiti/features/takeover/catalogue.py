"""Chooses the Risiti plan that stands for each earlier one, or drafts it. It is pure."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count

from risiti.common.fields import parse
from risiti.common.ids import new_id
from risiti.common.money import Money, exponent
from risiti.errors import Invalid
from risiti.features.subscriptions import durations
from risiti.features.subscriptions.model import Plan
from risiti.features.subscriptions.plans import NewPlan
from risiti.features.takeover.model import OldPlan, Speed, Unfit
from risiti.infra.spreadsheets import cells

_REMINDER = "P3D"


def key(name: str) -> str:
    return cells.tidy(name).casefold()


class Catalogue:
    def __init__(
        self, existing: Sequence[Plan], prices: Sequence[str], currency: str, now: datetime, *, on_routers: bool
    ) -> None:
        """`on_routers`: logins are secrets on routers, where a profile gives the speed."""
        self.new: list[Plan] = []
        self._plans = {key(plan.name): plan for plan in existing}
        self._prices = {key(name): price for name, _, price in (each.rpartition("=") for each in prices)}
        self._currency, self._now, self._on_routers = currency, now, on_routers

    def unused_prices(self, plans: Sequence[OldPlan]) -> list[str]:
        return sorted(self._prices.keys() - {key(plan.name) for plan in plans})

    def has(self, old: OldPlan) -> bool:
        return key(old.name) in self._plans

    def plan_for(self, old: OldPlan, speed: Speed | None, *, is_usual: bool) -> Plan:
        """A subscriber who has another speed than the plan's usual one keeps it, on a plan of its own."""
        namesake = self._plans.get(key(old.name))
        if not old.is_described and namesake:
            speed = speed_of(namesake)
        elif not old.is_described and not self._on_routers:
            raise Unfit(
                f'The export lacks the profile "{old.name}", so its speed is unknown. '
                "Use /ppp export, which has the profiles, or make a plan of that name."
            )
        price = self._price(old, namesake)
        terms = {
            "amount_minor": price.minor,
            "currency": price.currency,
            "period": self._period(old, namesake),
            **(speed._asdict() if speed else dict.fromkeys(Speed._fields)),
        }
        for name in _names(cells.tidy(old.name) + ("" if is_usual else f" ({speed or 'no limit'})")):
            if not (plan := self._plans.get(key(name))):
                return self._draft(old, name, terms)
            # An export has no prices, and its secrets have their profile. One that PHPNuxBill deleted needs the plan's.
            has_profile = not self._on_routers or plan.ppp_profile == old.name or not (plan.ppp_profile or old.price)
            if has_profile and plan.model_dump(include=set(terms)) == terms:
                return plan
        raise AssertionError

    def _price(self, old: OldPlan, namesake: Plan | None) -> Money:
        given, currency = self._prices.get(key(old.name)), self._currency
        fix = f'Give its price, as in "{old.name}=1500".'
        if not (typed := (given or old.price).strip()):
            if namesake:
                return Money(namesake.amount_minor, namesake.currency)
            raise Unfit(f'The plan "{old.name}" has no price. {fix}')
        if not given and old.currency not in (None, currency):
            raise Unfit(f'The plan "{old.name}" is priced in {old.currency}, not {currency}. {fix}')
        try:
            # Of 1,500 and 1.500, only the second could be meant as one and a half.
            major = cells.number(typed, currency, lambda: "." if "," in typed and exponent(currency) < 3 else None)
            price = Money.from_major(major, currency)
        except ValueError:
            raise Unfit(f'The price of "{old.name}", {typed[:40]}, is no clear amount of {currency}. {fix}') from None
        if price.minor <= 0:
            raise Unfit(f'The plan "{old.name}" is free, and Risiti has no free plans. {fix}')
        return price

    def _period(self, old: OldPlan, namesake: Plan | None) -> str:
        if period := old.period or (namesake and namesake.period):
            return period
        if key(old.name) in self._prices:
            return "P1M"
        raise Unfit(f'The plan "{old.name}" has no period. Give its price for a month, as in "{old.name}=1500".')

    def _draft(self, old: OldPlan, name: str, terms: dict[str, object]) -> Plan:
        try:
            form = parse(NewPlan, terms | {"name": name, "ppp_profile": old.name if self._on_routers else None})
        except Invalid as error:
            field, problem = error.problems[0]
            raise Unfit(f'The plan "{old.name}" cannot be made: its {field.replace("_", " ")} {problem}') from None
        if durations.in_months(form.period) or durations.length(form.period) >= timedelta(weeks=1):
            form.reminders = [_REMINDER]
        plan = Plan(id=new_id("pln"), enabled=True, version=1, created_at=self._now, **form.model_dump())
        self._plans[key(name)] = plan
        self.new.append(plan)
        return plan


def speed_of(plan: Plan) -> Speed | None:
    return Speed(plan.upload_kbps, plan.download_kbps, plan.burst) if plan.upload_kbps and plan.download_kbps else None


def _names(name: str) -> Iterator[str]:
    """PHPNuxBill has a plan for each router, so plans with other terms may share a name."""
    yield name
    yield from (f"{name} ({number})" for number in count(2))
