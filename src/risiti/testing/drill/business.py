"""One tenant's business: who pays, how, and what is sent out.

Each order and each payout has a phone, email or account of its own, and a deposit bears its customer's account number.
So the simulators' records say whose money each movement was, without any help from the engine. Every tenant uses the
same account numbers, references, phones and prices.
"""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

from risiti.common.money import exponent
from risiti.rails.collecting import Collects
from risiti.rails.networks import Network
from risiti.rails.rail import Rail
from risiti.rails.registry import RAILS
from risiti.testing.drill import mix
from risiti.testing.drill.merchant import Merchant, Refused
from risiti.testing.drill.mix import BANKS, MIX, PAYOUTS, REFUNDING
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.server import Sandbox
from risiti.testing.sandbox.simulator import Simulator

Work = Coroutine[Any, Any, object]

PLAN_MINOR, PLAN_DAYS = 100_000, 7
TENANTS = ("Acacia", "Baobab", "Cedar")

_PAYOUT_SHARE = 0.015  # Of payments.
_REFUND_SHARE = 0.08  # Of orders.
_PAYMENTS_A_CUSTOMER = 50


@dataclass(frozen=True, slots=True)
class Connection:
    """A connection, with the simulator at its other end."""

    id: str
    account: str
    simulator: Simulator

    @property
    def rail(self) -> type[Rail[Any]]:
        return RAILS[self.simulator.provider]

    @property
    def prompts(self) -> bool:
        return issubclass(self.rail, Collects) and self.rail.style == "prompt"

    @property
    def network(self) -> Network | None:
        return self.rail.network_for(self.simulator.currency)

    @property
    def unit_minor(self) -> int:
        """One whole shilling, naira or franc, since many providers take no less."""
        return int(10 ** exponent(self.simulator.currency))

    def money(self) -> list[Moved]:
        return [moved for moved in self.simulator.money if moved.account == self.account]


@dataclass(frozen=True, slots=True)
class Sale:
    """A payment that the merchant asked for."""

    order: str
    payer: str
    amount_minor: int
    is_calm: bool
    """No fault could touch it."""


@dataclass(frozen=True, slots=True)
class Send:
    """A payout or a refund that the merchant asked for."""

    connection: str
    kind: str
    """`refund`, or the destination's field, such as `phone` or `till`."""
    to: str
    """A refund's order, or the destination's own digits."""
    amount_minor: int
    is_calm: bool


class Business:
    def __init__(
        self, name: str, tenant_id: str, merchant: Merchant, sandbox: Sandbox, made: Counter[str], random: Random
    ) -> None:
        self.name = name
        self.tenant_id = tenant_id
        self.merchant = merchant
        self.connections: dict[str, Connection] = {}
        self.banks: dict[str, Connection] = {}
        """By currency: where providers settle to. No customer pays into them."""
        self.plan_id = ""
        self.customers: dict[str, str] = {}
        """Ids, by account number."""
        self.subscribers: list[str] = []
        self.account_holders: list[str] = []
        """Customers with no subscription."""
        self.orders: dict[str, str] = {}
        """References, by payer."""
        self.owners: dict[str, str] = {}
        """By payer, for those who pay for no order and give no reference."""
        self.sales: list[Sale] = []
        self.sends: list[Send] = []
        self.lost_refunds: set[str] = set()
        """Orders whose refund a restore lost, and which a statement has booked as a reversal."""
        self.refusals: list[str] = []
        """What the API said to requests that had nothing wrong with them."""
        self.numbers = count(100_000)
        self._sandbox = sandbox
        self._made = made
        self._to_refund: list[tuple[str, str]] = []
        self._random = random

    async def open(self, payments: int) -> None:
        names = list(dict.fromkeys(name for _, name in MIX))
        self.connections = dict(zip(names, await asyncio.gather(*map(self.connect, names)), strict=True))
        form = {"name": "Weekly", "amount_minor": PLAN_MINOR, "currency": "KES", "period": f"P{PLAN_DAYS}D"}
        self.plan_id = (await self.merchant.call("POST", "/v1/plans", form))["id"]
        for number in range(max(payments // _PAYMENTS_A_CUSTOMER, 6)):
            await self.add_customer(account := f"AC{number:06}")
            (self.account_holders if number % 2 else self.subscribers).append(account)
        await self.add_customer(self.name.upper())  # The one account number that no other tenant has.
        self.account_holders.append(self.name.upper())
        for account in self.subscribers:
            await self.merchant.call("POST", "/v1/subscriptions", {"customer": account, "plan": self.plan_id})

    async def add_customer(self, account: str, **more: Any) -> str:
        form = {"account_number": account, "name": account, **more}
        self.customers[account] = (await self.merchant.call("POST", "/v1/customers", form))["id"]
        return self.customers[account]

    def pay(self, kind: str, name: str) -> list[Work]:
        """A payment, and sometimes a payout. Every random choice is made here, so that a seed repeats exactly."""
        choose = self._random.choice
        work: Work
        if kind == "renewal":
            work = self._deposit(name, choose(self.subscribers))
        elif kind == "deposit":
            work = self._deposit(name, choose(self.account_holders))
        elif kind == "stray deposit":
            work = self._deposit(name, choose([each.upper() for each in TENANTS if each != self.name]))
        else:
            work = self.sell(name, refund=self._random.random() < _REFUND_SHARE or not self._made[f"{name} {kind}"])
        self._made[f"{name} {kind}"] += 1
        return [work, self._payout(*choose(PAYOUTS))] if self._random.random() < _PAYOUT_SHARE else [work]

    def sell(self, name: str, *standbys: str, refund: bool = False) -> Work:
        """A prompt or a checkout for a new order, whose reference is the request's key too."""
        connection, number = self.connections[name], next(self.numbers)
        payer = mix.phone_of(connection.simulator, number) if connection.prompts else f"{number}@example.com"
        order = self.orders[payer.removeprefix("+")] = f"ORDER-{number}"
        form = self._form(name, **{"phone" if connection.prompts else "email": payer}, order=order)
        if standbys:
            form["connections"] = [form.pop("connection"), *(self.connections[each].id for each in standbys)]
        self.sales.append(Sale(order, payer.removeprefix("+"), form["amount_minor"], self.merchant.network.is_calm))
        if refund and name in REFUNDING:
            self._to_refund.append((name, order))
        return self._ask("POST", "/v1/payments", form, key=order)

    async def pay_out_every_way(self) -> None:
        await asyncio.gather(*(self._payout(*way) for way in PAYOUTS))

    def due_refunds(self) -> list[Work]:
        """Of the orders that were marked for one, and that the merchant now knows to be paid."""
        paid = self.merchant.paid_orders
        due: list[Work] = [self._refund(name, order) for name, order in self._to_refund if order in paid]
        self._to_refund = [(name, order) for name, order in self._to_refund if order not in paid]
        return due

    async def connect(self, name: str) -> Connection:
        simulator = self._sandbox.simulators["bank" if name in BANKS else name]
        return await self.connect_to(simulator, simulator.url, **({"preset": name} if name in BANKS else {}))

    async def connect_to(self, simulator: Simulator, url: str, **more: str) -> Connection:
        credentials = simulator.new_credentials() | more
        form = {"provider": simulator.provider, "credentials": credentials, "base_url": url}
        connection = await self.merchant.call("POST", "/v1/connections", form)
        simulator.set_webhook_url(credentials, connection["webhook_url"])
        return Connection(connection["id"], simulator.account_of(credentials), simulator)

    def _price_minor(self, name: str) -> int:
        connection = self.connections[name]
        ordinary = connection.simulator.amount_minor // connection.unit_minor
        return ordinary * self._random.choice(mix.PRICES_IN_TENTHS) // 10 * connection.unit_minor

    def _form(self, name: str, **more: object) -> dict[str, Any]:
        connection = self.connections[name]
        currency = connection.simulator.currency
        return {"connection": connection.id, "amount_minor": self._price_minor(name), "currency": currency, **more}

    def _deposit(self, name: str, account: str) -> Work:
        connection = self.connections[name]
        payer = mix.phone_of(connection.simulator, next(self.numbers)).removeprefix("+")
        return connection.simulator.deposit(connection.account, self._price_minor(name), account, payer)

    def _payout(self, name: str, like: Mapping[str, str]) -> Work:
        kind, destination = mix.destination_like(like, next(self.numbers))
        form = self._form(name, destination=destination)
        self._note_send(name, kind, mix.own_digits(destination[kind]), form["amount_minor"])
        self._made[f"{name} payout"] += 1
        return self._ask("POST", "/v1/payouts", form)

    async def _refund(self, name: str, order: str) -> None:
        if not (receipt := await self._ask("GET", f"/v1/receipts/{self.merchant.receipts[order]}")):
            return
        if receipt["number"] is None and not self.merchant.network.is_calm:
            # M-Pesa reverses by code, and a pull has yet to bring that.
            self._to_refund.append((name, order))
            return
        # A third where the rail allows it, so that the provider would pay a second request too.
        connection, minor = self.connections[name], receipt["amount_minor"]
        if not (connection.network and connection.network.reverses_only_whole):
            minor = minor // (3 * connection.unit_minor) * connection.unit_minor
        self._note_send(name, "refund", order, minor)
        self._made[f"{name} refund"] += 1
        await self._ask("POST", "/v1/refunds", {"receipt": receipt["id"], "amount_minor": minor})

    def _note_send(self, name: str, kind: str, to: str, amount_minor: int) -> None:
        self.sends.append(Send(name, kind, to, amount_minor, self.merchant.network.is_calm))

    async def _ask(self, method: str, path: str, form: dict[str, Any] | None = None, key: str | None = None) -> Any:
        """A refusal gives None and becomes a finding, so that the run goes on to its count."""
        try:
            return await self.merchant.call(method, path, form, key=key)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return None
