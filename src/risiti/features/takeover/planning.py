"""Decides what becomes of each subscriber. Whoever is online stays so, and whoever is out stays out. It is pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time, timedelta
from ipaddress import IPv4Address
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from risiti.books.model import reference_key
from risiti.common.fields import parse
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.features.access.kept import Kept
from risiti.features.access.passwords import NewPassword
from risiti.features.access.routers import NewRouter
from risiti.features.imports.lines import Line
from risiti.features.subscriptions.model import LOGIN, Plan, tidy_tags
from risiti.features.takeover import carrying, details
from risiti.features.takeover.carrying import Position, Withdrawn
from risiti.features.takeover.catalogue import Catalogue, key, speed_of
from risiti.features.takeover.forms import Choices
from risiti.features.takeover.model import NAMES, Found, OldPlan, OldSubscriber, OldSystem, Remark, Speed, Unfit
from risiti.features.takeover.report import PlanLine, Report
from risiti.tenants.tenants import Tenant

Waits = Literal["unpaid", "disabled"]
_Standing = Literal["paid", "shut_out", "unpaid_online", "suspended", "disabled_online"]

MOVED = "RADIUS gets their login. Their secret on the router comes first until you disable it."
_CARRIED = "The earlier system lacks some of what they paid Risiti before the undo, so they get that as well."
_ENTERED = (
    "The earlier system has all that they had in Risiti, so what they paid Risiti counts as entered there. "
    "If they really paid both, add it to their credit afterwards."
)
_SCRAMBLED = re.compile("[0-9a-f]{32}")  # What PHPNuxBill puts in place of an expired user's password.


class KnownCustomer(NamedTuple):
    id: str
    name: str
    credit_minor: int
    is_subscribed: bool
    paid_minor: int
    """All that they have paid Risiti, less what went back."""
    withdrawn: Withdrawn | None


@dataclass(frozen=True, slots=True)
class Present:
    """What Risiti and the network hold now. Logins are keyed in lower case, as MySQL compares them."""

    tenant: Tenant
    now: datetime
    currency: str
    router_names: Mapping[str, str]
    plans: list[Plan]
    customers: Mapping[str, KnownCustomer]
    logins: Mapping[str, str]
    """The account key of whoever has each."""
    network: Mapping[str, Found]

    @property
    def on_routers(self) -> bool:
        """Whether logins are secrets on routers, and not rows in RADIUS."""
        return bool(self.router_names)


@dataclass(frozen=True, slots=True)
class Arrival:
    line: Line
    kept: Kept | None = None
    pool: str | None = None
    waits: Waits | None = None


@dataclass(slots=True)
class Decision:
    report: Report
    new_plans: list[Plan] = field(default_factory=list)
    new_routers: list[NewRouter] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)


def decide(old: OldSystem, present: Present, choices: Choices) -> Decision:
    return _Planner(old, present, choices).decide()


class _Planner:
    def __init__(self, old: OldSystem, present: Present, choices: Choices) -> None:
        self._old, self._present, self._choices = old, present, choices
        self._report = Report(source=old.source, left_out=[*old.left_out], notes=[*old.notes])
        self._decision = Decision(self._report)
        self._catalogue = Catalogue(
            present.plans, choices.prices, present.currency, present.now, on_routers=present.on_routers
        )
        self._accounts: dict[str, str] = {}
        self._logins: dict[str, str] = {}
        self._sold: Counter[str] = Counter()
        self._usual = self._usual_rate_limits()
        self._notes: list[str] = []

    def decide(self) -> Decision:
        if unused := self._catalogue.unused_prices(list(self._old.plans.values())):
            raise Invalid("prices", f'names "{unused[0]}", and {NAMES[self._old.source]} has no such plan.')
        for subscriber in self._old.subscribers:
            self._notes = []
            try:
                self._take(subscriber)
                self._report.notes += [Remark(subject=subscriber.account, text=text) for text in self._notes]
            except Unfit as unfit:
                self._report.left_out.append(Remark(subject=subscriber.account, text=str(unfit)))
        self._draft_unsold_plans()
        self._note_shared_phones()
        self._list_plans()
        return self._decision

    def _take(self, old: OldSubscriber) -> None:
        present, account_key = self._present, reference_key(old.account)
        holders = {present.logins[name] for name in map(str.lower, old.logins) if name in present.logins}
        if account_key in holders:
            self._report.already += 1
            return
        number, known = len(self._decision.arrivals) + 1, present.customers.get(account_key)
        line = details.line_of(old, number, present.tenant.country, present.currency, self._notes)
        if twin := self._accounts.get(account_key):
            raise Unfit(f"As an account number, this is the same as {twin}. Rename one of them first.")
        is_returning = bool(known and known.withdrawn)
        if known and known.is_subscribed and old.plan and not is_returning:
            raise Unfit("Risiti has this customer already, with another subscription. Add this one by hand.")
        if known and not is_returning and key(known.name) != key(line.name):
            raise Unfit(f"Risiti has another customer, {known.name}, with this account number.")
        arrival = self._with_service(old, line, known) if old.plan else Arrival(line)
        if known:
            if not (is_returning and old.plan):
                self._compare_balances(known, line.opening)
            arrival = replace(arrival, line=replace(arrival.line, opening=None))
        self._accounts[account_key] = old.account
        self._decision.arrivals.append(arrival)

    # The customer

    def _compare_balances(self, known: KnownCustomer, balance: Money | None) -> None:
        if self._old.source == "ppp" or not balance or balance.minor == known.credit_minor:
            return
        ours = Money(known.credit_minor, balance.currency)
        self._notes.append(f"Their balance is {balance} there. Risiti goes by its own, {ours}, which may buy time.")

    def _on_return(self, known: KnownCustomer, withdrawn: Withdrawn, line: Line, plan: Plan) -> Line:
        """The line, with the end and the change of credit that `carrying` gives it."""
        present, zone = self._present, ZoneInfo(self._present.tenant.time_zone)
        balance_minor = line.opening.minor if line.opening else 0
        if self._old.source == "ppp":  # An export has no balances, so credit that no payment explains stands for one.
            balance_minor = known.credit_minor - max(min(known.credit_minor, known.paid_minor), 0)
        theirs = Position(line.paid_until, balance_minor)
        new = carrying.carried(theirs, withdrawn, known.credit_minor, known.paid_minor, plan, present.now, zone)
        if new != theirs:
            self._notes.append(_CARRIED)
        elif known.paid_minor:
            self._notes.append(_ENTERED)
        if new.paid_until and new.paid_until != theirs.paid_until:
            self._notes.append(f"They are paid up to {new.paid_until.astimezone(zone):%Y-%m-%d %H:%M}.")
        if change_minor := new.credit_minor - known.credit_minor:
            old_credit, credit = (Money(each, present.currency) for each in (known.credit_minor, new.credit_minor))
            self._notes.append(f"Their credit in Risiti goes from {old_credit} to {credit}.")
        if new.credit_minor >= plan.amount_minor and line.status == "active":
            self._notes.append("Their credit buys time at once.")
        change = Money(change_minor, present.currency) if change_minor else None
        return replace(line, paid_until=new.paid_until, credit_change=change)

    def _note_shared_phones(self) -> None:
        owners = defaultdict(list)
        for line in (arrival.line for arrival in self._decision.arrivals if arrival.line.phone):
            owners[line.phone].append(line.account_number)
        text = "Each of these groups shares a phone, which gets the texts of all. They must pay by account number."
        self._report.notes += [Remark(subject=" + ".join(each), text=text) for each in owners.values() if len(each) > 1]

    # The login

    def _with_service(self, old: OldSubscriber, line: Line, known: KnownCustomer | None) -> Arrival:
        if old.on_radius and self._present.on_routers:
            raise Unfit("They log in through RADIUS, and Risiti is set up to drive routers without it.")
        found, router = self._found(old), self._router(old)
        login = found.login if found else old.logins[0] if not old.on_radius else old.logins[-1]
        self._check_login(login)
        for other in (name for name in old.logins if name.lower() != login.lower()):
            if other.lower() in self._present.network:
                self._notes.append(f"The network also has their login {other}. Risiti takes over only {login}.")

        password, paid_until = self._password(old, found), self._end(old)
        standing = self._standing(old, found, paid_until)
        is_parked = old.parked and standing == "unpaid_online"
        old_plan = self._old.plans[old.plan or ""]
        # A parked login's rows are those of the plan for the unpaid, not of the one that it will pay for.
        rows = found if found and old.on_radius and not old.parked else None
        address = self._address((rows and rows.address) or old.address)
        plan = self._plan(old.plan or "", old_plan, rows)

        line = replace(
            line,
            plan=plan.id,
            login=login,
            paid_until=paid_until,
            status="suspended" if standing == "suspended" else "active",
            shut_out=standing in ("shut_out", "suspended"),
            tags=tidy_tags([router[:60]] if router else []),
        )
        if known and known.withdrawn:
            line = self._on_return(known, known.withdrawn, line, plan)
            if line.paid_until != paid_until and standing in ("shut_out", "unpaid_online"):
                standing = "paid"

        self._logins[login.lower()] = old.account
        self._sold[plan.id] += 1
        setattr(self._report, standing, getattr(self._report, standing) + 1)
        waits: Waits | None = "disabled" if standing == "disabled_online" else "unpaid" if is_parked else None
        pool = (rows and rows.pool) or old_plan.pool
        return Arrival(line, Kept(password, address, router) if password else None, pool, waits)

    def _router(self, old: OldSubscriber) -> str | None:
        """Its name in Risiti."""
        names = self._present.router_names
        if not names:
            return old.router
        if self._old.source == "ppp" and not self._found(old):
            ours = ", ".join(sorted(set(names.values())))
            raise Unfit(f"This secret is not on {ours}. Export again from there, or add the router that has it.")
        if not old.router:
            return None
        addresses = [each.address for each in self._old.routers if each.name == old.router]
        if name := next(filter(None, (names.get(each.lower()) for each in (old.router, *addresses))), None):
            return name
        raise Unfit(f"Their router, {old.router}, is not in Risiti. Add it first, under that name.")

    def _found(self, old: OldSubscriber) -> Found | None:
        """PHPNuxBill can leave rows under both of a customer's names. The one that works is the one in use."""
        every = [found for name in old.logins if (found := self._present.network.get(name.lower()))]
        return max(every, key=lambda found: self._works(old, found), default=None)

    def _works(self, old: OldSubscriber, found: Found) -> bool:
        return found.is_accepted and not self._is_scrambled(old, found)

    def _is_scrambled(self, old: OldSubscriber, found: Found) -> bool:
        looks_so = self._old.source == "phpnuxbill" and _SCRAMBLED.fullmatch(found.password or "")
        return bool(looks_so) and found.password != old.password

    def _check_login(self, login: str) -> None:
        if not re.fullmatch(LOGIN, login):
            raise Unfit(f"Their login, {login}, may hold only letters, digits and @ . _ : / -. Change it first.")
        if login.lower() in self._present.logins:
            raise Unfit(f"In Risiti, their login {login} is another customer's.")
        if twin := self._logins.get(login.lower()):
            raise Unfit(f"Their login, {login}, is also that of {twin}.")

    def _is_home(self, old: OldSubscriber) -> bool:
        """Whether the login is where Risiti will keep it, and so is not moving from a router to RADIUS."""
        return old.on_radius != self._present.on_routers

    def _password(self, old: OldSubscriber, found: Found | None) -> str | None:
        """The one that their equipment dials with. None leaves the network's own as it is."""
        if found and self._is_home(old) and not self._is_scrambled(old, found):
            if found.password or self._present.on_routers:
                return found.password or old.password
            if found.is_hashed:
                self._notes.append("Their password is hashed. It stays as it is, and Risiti cannot put it back.")
                return None
        if not old.password:
            fix = " On RouterOS 7, export with show-sensitive." if self._old.source == "ppp" else ""
            raise Unfit(f"They have no password.{fix}")
        if "\ufffd" in old.password:
            raise Unfit("Their password is not UTF-8 text. Change it first.")
        if not self._present.on_routers:
            try:
                parse(NewPassword, {"password": old.password})
            except Invalid:
                raise Unfit("Their password has characters that FreeRADIUS may misread. Change it first.") from None
        return old.password

    def _address(self, typed: str | None) -> str | None:
        try:
            address = IPv4Address(typed or "0.0.0.0")
        except ValueError:
            raise Unfit(f"Their fixed address, {typed}, is not an IP address.") from None
        return None if address.is_unspecified else str(address)

    def _end(self, old: OldSubscriber) -> datetime | None:
        now, last_day = self._present.now, self._choices.paid_until
        if self._is_unpaid(old):
            return min(old.paid_until, now) if old.paid_until and old.paid_until.year > 1970 else None
        if old.paid_until:
            if not 1970 <= old.paid_until.year < 2200:
                raise Unfit(f"Their end date is in the year {old.paid_until.year}. Correct it first.")
            return old.paid_until
        if last_day and not old.disabled:
            zone = ZoneInfo(self._present.tenant.time_zone)
            return datetime.combine(last_day + timedelta(days=1), time(), zone).astimezone(UTC)
        if not old.disabled:
            self._notes.append("They have no end date, so they count as unpaid. You can give a last paid day for all.")
        return None

    def _is_unpaid(self, old: OldSubscriber) -> bool:
        return old.lapsed or (old.disabled and self._choices.disabled_are_unpaid)

    def _standing(self, old: OldSubscriber, found: Found | None, paid_until: datetime | None) -> _Standing:
        is_paid = paid_until is not None and paid_until > self._present.now
        is_disabled = old.disabled and not self._choices.disabled_are_unpaid
        if self._is_home(old):
            is_online = found is not None and self._works(old, found)
        else:
            self._notes.append(MOVED)
            is_online = not old.lapsed and not (old.disabled and self._old.source == "ppp")
        if is_disabled and is_online and not old.parked:
            self._notes.append("They are disabled, yet can log in. They are suspended when you switch over.")
            return "disabled_online"
        if is_disabled:
            return "suspended"
        if not is_paid:
            return "unpaid_online" if is_online else "shut_out"
        if not is_online and self._old.source != "phpnuxbill":  # Someone has shut them out by hand.
            self._notes.append("They are paid up, but their login is refused, so they come suspended.")
            return "suspended"
        if not is_online:
            self._notes.append("They are paid up, but their login is refused. It will work again.")
        return "paid"

    # The plan

    def _usual_rate_limits(self) -> dict[str, str | None]:
        """daloRADIUS's plans have no speed, so each gets that of most of its subscribers."""
        if self._old.source != "daloradius":
            return {name: plan.rate_limit for name, plan in self._old.plans.items()}
        seen: dict[str, Counter[str | None]] = defaultdict(Counter)
        for old in self._old.subscribers:
            if old.plan and (found := self._found(old)) and (found.rate_limit or found.is_accepted):
                seen[old.plan][found.rate_limit] += 1
        return {name: counts.most_common(1)[0][0] for name, counts in seen.items()}

    def _plan(self, name: str, old: OldPlan, rows: Found | None) -> Plan:
        usual = self._usual.get(name)
        own = rows.rate_limit if rows and (rows.rate_limit or rows.is_accepted) else usual
        if own and _speed(own) is None and not re.fullmatch(r"[0/\s]*", own):
            if not rows and not self._present.on_routers:
                raise Unfit(f'The speed of "{old.name}", {own}, is not one that a plan can have.')
            self._notes.append(f"Their speed, {own}, is not one that a plan can have. The network goes on giving it.")
        return self._catalogue.plan_for(old, _speed(own), is_usual=_speed(own) == _speed(usual))

    def _draft_unsold_plans(self) -> None:
        sold = {old.plan for old in self._old.subscribers}
        for name, old in self._old.plans.items():
            if name not in sold and not self._catalogue.has(old):
                try:
                    self._catalogue.plan_for(old, _speed(old.rate_limit), is_usual=True)
                except Unfit as unfit:
                    self._report.notes.append(
                        Remark(subject=old.name, text=f"Nobody is on it. It stays behind. {unfit}")
                    )

    def _list_plans(self) -> None:
        self._decision.new_plans = new = self._catalogue.new
        self._report.plans = [
            PlanLine(
                **plan.model_dump(include={"name", "amount_minor", "currency", "period"}),
                speed=str(speed) if (speed := speed_of(plan)) else None,
                subscribers=self._sold[plan.id],
                is_new=plan in new,
            )
            for plan in (*(each for each in self._present.plans if self._sold[each.id]), *new)
        ]


def _speed(rate_limit: str | None) -> Speed | None:
    try:
        return Speed.of(rate_limit)
    except ValueError:
        return None
