"""The business: who pays, how, and what is sent out.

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

FIRST_CHOICE, STANDBY = "first choice", "standby"
"""The connections that a sale with failover names."""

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


class Traffic:
    def __init__(self, merchant: Merchant, sandbox: Sandbox, random: Random) -> None:
        self.merchant = merchant
        self.sandbox = sandbox
        self.connections: dict[str, Connection] = {}
        self.plan_id = ""
        self.customers: dict[str, str] = {}
        """Ids, by account number."""
        self.subscribers: list[str] = []
        self.orders: dict[str, str] = {}
        """References, by payer."""
        self.with_failover: set[str] = set()
        """The references of the orders whose payment names two connections. Each is its payment's key too."""
        self.made: Counter[str] = Counter()
        self._others: list[str] = []
        self._to_refund: list[tuple[str, str, str]] = []
        self._deck: list[tuple[str, str]] = []
        self._random = random
        self._numbers = count(100_000)

    async def open_for_business(self, payments: int) -> None:
        names = list(dict.fromkeys(name for _, name in MIX))
        self.connections = dict(zip(names, await asyncio.gather(*map(self.connect, names)), strict=True))
        form = {"name": "Weekly", "amount_minor": PLAN_MINOR, "currency": "KES", "period": f"P{PLAN_DAYS}D"}
        self.plan_id = (await self.merchant.call("POST", "/v1/plans", form))["id"]
        for number in range(max(payments // _PAYMENTS_A_CUSTOMER, 8)):
            account = f"AC{number:06}"
            customer = await self.merchant.call("POST", "/v1/customers", {"account_number": account, "name": account})
            self.customers[account] = customer["id"]
            (self._others if number % 2 else self.subscribers).append(account)
        for account in self.subscribers:
            await self.merchant.call("POST", "/v1/subscriptions", {"customer": account, "plan": self.plan_id})

    async def prepare_failover(self, first: Simulator, first_url: str, standby: Simulator) -> None:
        self.connections[FIRST_CHOICE] = await self._connect_to(first, first_url)
        self.connections[STANDBY] = await self._connect_to(standby, standby.url)

    def sale_with_failover(self) -> Coroutine[Any, Any, object]:
        first, number = self.connections[FIRST_CHOICE], next(self._numbers)
        phone = mix.phone_of(first.simulator, number)
        order = self.orders[phone.removeprefix("+")] = f"ORDER-{number}"
        self.with_failover.add(order)
        self.made["prompt with failover"] += 1
        form = {
            "connections": [first.id, self.connections[STANDBY].id],
            "amount_minor": self._amount_minor(FIRST_CHOICE),
            "currency": first.simulator.currency,
            "phone": phone,
            "order": order,
        }
        return self.merchant.call("POST", "/v1/payments", form, key=order)

    def next_payment(self) -> list[Coroutine[Any, Any, object]]:
        """A payment, and sometimes a payout. Every random choice is made here, so that a seed repeats exactly."""
        if not self._deck:
            # Each thousand starts with one of every kind, so that a short run meets every rail too.
            self._deck = [way for way, share in MIX.items() for _ in range(share - 1)]
            self._random.shuffle(self._deck)
            self._deck += MIX
        (kind, name), choose = self._deck.pop(), self._random.choice
        connection, amount_minor = self.connections[name], self._amount_minor(name)
        self.made[f"{name} {kind}"] += 1
        work: Coroutine[Any, Any, object]
        if kind == "renewal":
            amount_minor = choose((PLAN_MINOR, PLAN_MINOR, PLAN_MINOR * 2 // 5, PLAN_MINOR * 5 // 2))
            work = connection.simulator.deposit(connection.account, amount_minor, choose(self.subscribers))
        elif kind == "deposit":
            work = connection.simulator.deposit(connection.account, amount_minor, choose(self._others))
        else:
            refund = name in REFUNDING and (self._random.random() < _REFUND_SHARE or self.made[f"{name} {kind}"] == 1)
            work = self._sell(name, kind, amount_minor, next(self._numbers), refund)
        return [work, self._payout(*choose(PAYOUTS))] if self._random.random() < _PAYOUT_SHARE else [work]

    async def pay_out_every_way(self) -> None:
        await asyncio.gather(*(self._payout(*way) for way in PAYOUTS))

    def due_refunds(self) -> list[Coroutine[Any, Any, object]]:
        """Of the orders that were marked for one, and that the merchant now knows to be paid."""
        paid = self.merchant.paid_orders
        due = [(name, payment_id) for name, order, payment_id in self._to_refund if order in paid]
        self._to_refund = [each for each in self._to_refund if each[1] not in paid]
        return [self._refund(*each) for each in due]

    def _amount_minor(self, name: str) -> int:
        """From 0.3 to 10 times an ordinary payment at that provider."""
        connection = self.connections[name]
        ordinary = connection.simulator.amount_minor // connection.unit_minor
        return self._random.randrange(ordinary * 3 // 10, ordinary * 10) * connection.unit_minor

    async def connect(self, name: str) -> Connection:
        simulator = self.sandbox.simulators["bank" if name in BANKS else name]
        return await self._connect_to(simulator, simulator.url, **({"preset": name} if name in BANKS else {}))

    async def _connect_to(self, simulator: Simulator, url: str, **more: str) -> Connection:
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
        destination = mix.destination_like(like, next(self._numbers))
        self.made[f"{name} payout"] += 1
        form = self._form(name, self._amount_minor(name)) | {"destination": destination}
        return self.merchant.call("POST", "/v1/payouts", form)

    async def _refund(self, name: str, payment_id: str) -> None:
        receipt, *_ = (await self.merchant.call("GET", "/v1/receipts", params={"payment": payment_id}))["data"]
        # A third where the rail allows it, so that the provider would pay a second request too.
        connection = self.connections[name]
        third = {"amount_minor": receipt["amount_minor"] // (3 * connection.unit_minor) * connection.unit_minor}
        part = {} if connection.network and connection.network.reverses_only_whole else third
        with suppress(Refused):  # As it is while a receipt's M-Pesa code is not known.
            await self.merchant.call("POST", "/v1/refunds", {"receipt": receipt["id"], **part})
            self.made[f"{name} refund"] += 1
