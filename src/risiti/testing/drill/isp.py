"""An ISP: a tenant of its own, whose subscribers have logins and phones. Other parts follow them, or add their own."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import cycle

from risiti.common.money import Money
from risiti.testing.drill import mix
from risiti.testing.drill.business import PLAN_DAYS, PLAN_MINOR, Business, Connection
from risiti.testing.drill.findings import Findings, Tally
from risiti.testing.drill.parts import Drill, Part, Work
from risiti.testing.sandbox.moved import Moved

PERIOD = timedelta(days=PLAN_DAYS)

_RAILS = ("mpesa", "paystack", "flutterwave")
_PLANS = {"KES": "Home fibre", "NGN": "Home wireless"}
_PAYMENTS_A_SUBSCRIBER = 250
# What a subscriber pays, in tenths of the price. The second sum follows a while after the first.
_HABITS = ((10,), (4, 6), (4,), (25,), (), (10, 10))
_AT_ONCE = 20
_BOUGHT = """
    SELECT customer_id, sum(amount_minor)::bigint AS minor FROM periods
    JOIN subscriptions ON (subscriptions.tenant_id, subscriptions.id) = (periods.tenant_id, subscription_id)
    WHERE periods.tenant_id = $1 AND returned_minor IS NULL GROUP BY 1"""
_CREDIT = """
    SELECT account, sum(minor)::bigint AS minor
    FROM entries, LATERAL (VALUES (credit, amount_minor), (debit, -amount_minor)) AS side(account, minor)
    WHERE tenant_id = $1 AND account LIKE 'customer:%' GROUP BY 1"""


@dataclass(frozen=True, slots=True)
class Subscriber:
    account: str
    """Their login too."""
    id: str
    connection: Connection
    phone: str | None

    @property
    def email(self) -> str:
        return f"{self.account.lower()}@example.com"


class Isp(Part):
    business: Business

    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self.subscribers: list[Subscriber] = []
        self.zone = _zone_at_noon()
        self._payers: list[Subscriber] = []
        self._plans: dict[str, str] = {}
        self._sums: list[tuple[Subscriber, int]] = []
        self._paid = 0
        self._signing_up = asyncio.Semaphore(_AT_ONCE)

    async def prepare(self) -> None:
        business = self.business = await self.drill.new_business("Ebony", "--time-zone", self.zone, "--country", "KE")
        self.drill.side_businesses.append(business)
        for name in _RAILS:
            business.connections[name] = await business.connect(name)
        for currency, name in _PLANS.items():
            form = {"name": name, "amount_minor": PLAN_MINOR, "currency": currency, "period": f"P{PLAN_DAYS}D"}
            self._plans[currency] = (await business.merchant.call("POST", "/v1/plans", form))["id"]
        many = max(self.drill.payments // _PAYMENTS_A_SUBSCRIBER, len(_HABITS))
        self._payers = await asyncio.gather(*(self.sign_up("IS", n, "mpesa", with_phone=True) for n in range(many)))
        turns = [
            (self.random.random() if number else 0, subscriber, tenths * PLAN_MINOR // 10)
            for number, (subscriber, habit) in enumerate(zip(self._payers, cycle(_HABITS), strict=False))
            for tenths in habit
        ]
        self._sums = [(subscriber, minor) for _, subscriber, minor in sorted(turns, key=lambda turn: turn[0])]

    def with_payment(self, serial: int) -> list[Work]:
        due = self._sums[self._paid : -(-(serial + 1) * len(self._sums) // self.drill.payments)]
        self._paid += len(due)
        return [self.deposit(*each) for each in due]

    async def audit(self, findings: Findings) -> None:
        await self.check_books(self._payers, findings.unfulfilled)

    async def sign_up(self, prefix: str, number: int, rail: str, *, with_phone: bool = False) -> Subscriber:
        account, connection = f"{prefix}{number:06}", self.business.connections[rail]
        phone = mix.phone_of(connection.simulator, next(self.business.numbers)) if with_phone else None
        form = {"customer": account, "plan": self._plans[connection.simulator.currency], "login": account}
        async with self._signing_up:
            id = await self.business.add_customer(account, phone=phone)
            await self.business.merchant.call("POST", "/v1/subscriptions", form)
        self.subscribers.append(subscriber := Subscriber(account, id, connection, phone))
        return subscriber

    async def deposit(self, subscriber: Subscriber, minor: int) -> Moved | None:
        self.drill.made["ISP's renewal"] += 1
        connection = subscriber.connection
        return await connection.simulator.deposit(connection.account, minor, subscriber.account)

    async def check_out(self, subscribers: list[Subscriber]) -> list[Moved]:
        """Each pays for one period on a gateway's page. Only while the drill is calm, so that all do."""

        async def ask(subscriber: Subscriber) -> None:
            connection = subscriber.connection
            form = {"connection": connection.id, "amount_minor": PLAN_MINOR, "currency": connection.simulator.currency}
            async with self._signing_up:
                await self.business.merchant.call(
                    "POST", "/v1/payments", form | {"customer": subscriber.id, "email": subscriber.email}
                )

        await asyncio.gather(*map(ask, subscribers))
        await self.drill.sandbox.until_idle()
        paid = {each.payer: each for connection in self.business.connections.values() for each in connection.money()}
        for subscriber in subscribers:
            self.business.owners[subscriber.email] = f"customer:{subscriber.account}"
        self.drill.made["ISP's renewal"] += len(subscribers)
        return [paid[subscriber.email] for subscriber in subscribers]

    def money(self) -> dict[str, list[Moved]]:
        """By account: what each subscriber paid, what went back, and what came again. From the simulators alone."""
        money: dict[str, list[Moved]] = {each.account: [] for each in self.subscribers}
        by_email = {each.email: each.account for each in self.subscribers}
        for connection in self.business.connections.values():
            owners: dict[tuple[bool, str | None], str] = {}  # A payment and a refund can have the same number.
            for moved in connection.money():
                is_in = moved.direction == "in"
                payer = by_email.get(moved.payer, moved.reference)
                if (owner := owners.get((not is_in, moved.reverses), payer)) in money:
                    owners[is_in, moved.number] = owner
                    money[owner].append(moved)
        return money

    def kept_minor(self) -> Counter[str]:
        """By account: what the ISP has of each subscriber's money."""
        return Counter(
            {
                account: sum(each.amount_minor * (1 if each.direction == "in" else -1) for each in money)
                for account, money in self.money().items()
            }
        )

    async def check_books(self, subscribers: Iterable[Subscriber], wrong: Tally) -> None:
        """Each has the periods that the money which stayed buys, and the rest of it as credit."""
        rows, tenant_id, kept = self.drill.site.rows, self.business.tenant_id, self.kept_minor()
        bought = {row["customer_id"]: row["minor"] for row in await rows(_BOUGHT, tenant_id)}
        credit = {row["account"]: row["minor"] for row in await rows(_CREDIT, tenant_id)}
        for each in subscribers:
            minor, currency = kept[each.account], each.connection.simulator.currency
            time_minor, credit_minor = bought.get(each.id, 0), credit.get(f"customer:{each.id}", 0)
            if (time_minor, credit_minor) != (minor - minor % PLAN_MINOR, minor % PLAN_MINOR):
                wrong.add(
                    f"{each.account} has time for {Money(time_minor, currency)} and a credit of "
                    f"{Money(credit_minor, currency)}, and the ISP has kept {Money(minor, currency)} of theirs"
                )


def _zone_at_noon() -> str:
    """Some messages wait for the morning. These zones count west as positive."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+}"
