"""One tenant's business: who pays, how, and what is sent out.

Each order and each payout has a phone, email or account of its own. So the simulators' records say whose money
each movement was, without any help from the engine.
"""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

from risiti.common.money import exponent
from risiti.rails.networks import Network
from risiti.rails.rail import Rail
from risiti.rails.registry import RAILS
from risiti.testing.drill import mix
from risiti.testing.drill.merchant import Merchant, Refused
from risiti.testing.drill.mix import BANKS, MIX, PAYOUTS, REFUNDING
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.server import Sandbox
from risiti.testing.sandbox.simulator import Simulator

PLAN_MINOR, PLAN_DAYS = 100_000, 7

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
    def network(self) -> Network | None:
        return self.rail.network_for(self.simulator.currency)

    @property
    def unit_minor(self) -> int:
        """One whole shilling, naira or franc, since many providers take no less."""
        return int(10 ** exponent(self.simulator.currency))

    def money(self) -> list[Moved]:
        return [moved for moved in self.simulator.money if moved.account == self.account]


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
        """By a movement's number, where neither its payer nor its reference says whose it is."""
        self.numbers = count(100_000)
        self._sandbox = sandbox
        self._made = made
        self._to_refund: list[tuple[str, str, str]] = []
        self._random = random

    async def open(self, payments: int) -> None:
        names = list(dict.fromkeys(name for _, name in MIX))
        self.connections = dict(zip(names, await asyncio.gather(*map(self.connect, names)), strict=True))
        form = {"name": "Weekly", "amount_minor": PLAN_MINOR, "currency": "KES", "period": f"P{PLAN_DAYS}D"}
        self.plan_id = (await self.merchant.call("POST", "/v1/plans", form))["id"]
        for number in range(max(payments // _PAYMENTS_A_CUSTOMER, 6)):
            await self.add_customer(account := f"AC{number:06}")
            (self.account_holders if number % 2 else self.subscribers).append(account)
        for account in self.subscribers:
            await self.merchant.call("POST", "/v1/subscriptions", {"customer": account, "plan": self.plan_id})

    async def add_customer(self, account: str, **more: Any) -> str:
        form = {"account_number": account, "name": account, **more}
        self.customers[account] = (await self.merchant.call("POST", "/v1/customers", form))["id"]
        return self.customers[account]

    def pay(self, kind: str, name: str) -> list[Coroutine[Any, Any, object]]:
        """A payment, and sometimes a payout. Every random choice is made here, so that a seed repeats exactly."""
        choose = self._random.choice
        connection, amount_minor = self.connections[name], self.price_minor(name)
        self._made[f"{name} {kind}"] += 1
        work: Coroutine[Any, Any, object]
        if kind == "renewal":
            amount_minor = choose((PLAN_MINOR, PLAN_MINOR, PLAN_MINOR * 2 // 5, PLAN_MINOR * 5 // 2))
            work = connection.simulator.deposit(connection.account, amount_minor, choose(self.subscribers))
        elif kind == "deposit":
            work = connection.simulator.deposit(connection.account, amount_minor, choose(self.account_holders))
        else:
            refund = name in REFUNDING and (self._random.random() < _REFUND_SHARE or self._made[f"{name} {kind}"] == 1)
            work = self._sell(name, kind, amount_minor, next(self.numbers), refund)
        return [work, self._payout(*choose(PAYOUTS))] if self._random.random() < _PAYOUT_SHARE else [work]

    async def pay_out_every_way(self) -> None:
        await asyncio.gather(*(self._payout(*way) for way in PAYOUTS))

    def due_refunds(self) -> list[Coroutine[Any, Any, object]]:
        """Of the orders that were marked for one, and that the merchant now knows to be paid."""
        paid = self.merchant.paid_orders
        due = [(name, payment_id) for name, order, payment_id in self._to_refund if order in paid]
        self._to_refund = [each for each in self._to_refund if each[1] not in paid]
        return [self._refund(*each) for each in due]

    def price_minor(self, name: str) -> int:
        """From 0.3 to 10 times an ordinary payment at that provider."""
        connection = self.connections[name]
        ordinary = connection.simulator.amount_minor // connection.unit_minor
        return self._random.randrange(ordinary * 3 // 10, ordinary * 10) * connection.unit_minor

    async def connect(self, name: str) -> Connection:
        simulator = self._sandbox.simulators["bank" if name in BANKS else name]
        return await self.connect_to(simulator, simulator.url, **({"preset": name} if name in BANKS else {}))

    async def connect_to(self, simulator: Simulator, url: str, **more: str) -> Connection:
        credentials = simulator.new_credentials() | more
        form = {"provider": simulator.provider, "credentials": credentials, "base_url": url}
        connection = await self.merchant.call("POST", "/v1/connections", form)
        simulator.set_webhook_url(credentials, connection["webhook_url"])
        return Connection(connection["id"], simulator.account_of(credentials), simulator)

    def _form(self, name: str, amount_minor: int) -> dict[str, Any]:
        connection = self.connections[name]
        return {"connection": connection.id, "amount_minor": amount_minor, "currency": connection.simulator.currency}

    async def _sell(self, name: str, kind: str, amount_minor: int, number: int, refund: bool) -> None:
        phone = mix.phone_of(self.connections[name].simulator, number)
        field, payer = ("phone", phone) if kind == "prompt" else ("email", f"{number}@example.com")
        order = self.orders[payer.removeprefix("+")] = f"ORDER-{number}"
        form = self._form(name, amount_minor) | {field: payer, "order": order}
        payment = await self.merchant.call("POST", "/v1/payments", form)
        if refund:
            self._to_refund.append((name, order, payment["id"]))

    def _payout(self, name: str, like: Mapping[str, str]) -> Coroutine[Any, Any, object]:
        destination = mix.destination_like(like, next(self.numbers))
        self._made[f"{name} payout"] += 1
        form = self._form(name, self.price_minor(name)) | {"destination": destination}
        return self.merchant.call("POST", "/v1/payouts", form)

    async def _refund(self, name: str, payment_id: str) -> None:
        receipt, *_ = (await self.merchant.call("GET", "/v1/receipts", params={"payment": payment_id}))["data"]
        # A third where the rail allows it, so that the provider would pay a second request too.
        connection = self.connections[name]
        third = {"amount_minor": receipt["amount_minor"] // (3 * connection.unit_minor) * connection.unit_minor}
        part = {} if connection.network and connection.network.reverses_only_whole else third
        with suppress(Refused):  # As it is while a receipt's M-Pesa code is not known.
            await self.merchant.call("POST", "/v1/refunds", {"receipt": receipt["id"], **part})
            self._made[f"{name} refund"] += 1
