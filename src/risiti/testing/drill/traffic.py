"""The business: who pays, how, and what is sent out.

Each order and each payout has a phone, email or account of its own. So the simulators' records say whose money
each movement was, without any help from the engine.
"""

import asyncio
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

from risiti.testing.drill.merchant import Merchant, Refused
from risiti.testing.sandbox.server import Sandbox
from risiti.testing.sandbox.simulator import Moved, Simulator

# In a thousand payments: how each is made, and on which connection.
MIX = {
    ("deposit", "mpesa"): 520,
    ("renewal", "mpesa"): 200,
    ("deposit", "kcb"): 20,
    ("deposit", "equity"): 20,
    ("deposit", "coop"): 20,
    ("deposit", "ncba"): 20,
    ("deposit", "paystack"): 20,
    ("deposit", "flutterwave"): 10,
    ("deposit", "monnify"): 10,
    ("deposit", "kopokopo"): 5,
    ("prompt", "mpesa"): 70,
    ("prompt", "kopokopo"): 15,
    ("prompt", "tuma"): 15,
    ("checkout", "paystack"): 25,
    ("checkout", "flutterwave"): 15,
    ("checkout", "monnify"): 15,
}
PLAN_MINOR, PLAN_DAYS = 100_000, 7

_BANKS = ("kcb", "equity", "coop", "ncba")
_PAYOUTS = (("mpesa", "phone"), ("mpesa", "till"), ("paystack", "bank"), ("flutterwave", "bank"), ("monnify", "bank"))
_REFUNDING = ("mpesa", "paystack", "flutterwave", "monnify")
_PAYOUT_SHARE = 0.015  # Of payments.
_REFUND_SHARE = 0.08  # Of orders.
_PAYMENTS_A_CUSTOMER = 50


@dataclass(frozen=True, slots=True)
class Connection:
    """A connection, with the simulator at its other end."""

    id: str
    account: str
    simulator: Simulator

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
        self.made: Counter[str] = Counter()
        self._others: list[str] = []
        self._to_refund: list[tuple[str, str, str]] = []
        self._deck: list[tuple[str, str]] = []
        self._random = random
        self._numbers = count(10_000_000)

    async def open_for_business(self, payments: int) -> None:
        for name in dict.fromkeys(name for _, name in MIX):
            self.connections[name] = await self.connect(name)
        form = {"name": "Weekly", "amount_minor": PLAN_MINOR, "currency": "KES", "period": f"P{PLAN_DAYS}D"}
        self.plan_id = (await self.merchant.call("POST", "/v1/plans", form))["id"]
        for number in range(max(payments // _PAYMENTS_A_CUSTOMER, 8)):
            account = f"AC{number:06}"
            customer = await self.merchant.call("POST", "/v1/customers", {"account_number": account, "name": account})
            self.customers[account] = customer["id"]
            (self._others if number % 2 else self.subscribers).append(account)
        for account in self.subscribers:
            await self.merchant.call("POST", "/v1/subscriptions", {"customer": account, "plan": self.plan_id})

    def next_payment(self) -> list[Coroutine[Any, Any, object]]:
        """A payment, and sometimes a payout. Every random choice is made here, so that a seed repeats exactly."""
        if not self._deck:
            # Each thousand starts with one of every kind, so that a short run meets every rail too.
            self._deck = [way for way, share in MIX.items() for _ in range(share - 1)]
            self._random.shuffle(self._deck)
            self._deck += MIX
        (kind, name), choose = self._deck.pop(), self._random.choice
        connection, amount_minor = self.connections[name], self._amount_minor()
        self.made[f"{name} {kind}"] += 1
        work: Coroutine[Any, Any, object]
        if kind == "renewal":
            amount_minor = choose((PLAN_MINOR, PLAN_MINOR, PLAN_MINOR * 2 // 5, PLAN_MINOR * 5 // 2))
            work = connection.simulator.deposit(connection.account, amount_minor, choose(self.subscribers))
        elif kind == "deposit":
            work = connection.simulator.deposit(connection.account, amount_minor, choose(self._others))
        else:
            refund = name in _REFUNDING and (self._random.random() < _REFUND_SHARE or self.made[f"{name} {kind}"] == 1)
            work = self._sell(name, kind, amount_minor, next(self._numbers), refund)
        return [work, self._payout(*choose(_PAYOUTS))] if self._random.random() < _PAYOUT_SHARE else [work]

    async def pay_out_every_way(self) -> None:
        await asyncio.gather(*(self._payout(*way) for way in _PAYOUTS))

    def due_refunds(self) -> list[Coroutine[Any, Any, object]]:
        """Of the orders that were marked for one, and that the merchant now knows to be paid."""
        paid = self.merchant.paid_orders
        due = [(name, payment_id) for name, order, payment_id in self._to_refund if order in paid]
        self._to_refund = [each for each in self._to_refund if each[1] not in paid]
        return [self._refund(*each) for each in due]

    def _amount_minor(self) -> int:
        return self._random.randrange(300, 30_000) * 100

    async def connect(self, name: str) -> Connection:
        simulator = self.sandbox.simulators["bank" if name in _BANKS else name]
        credentials = simulator.new_credentials() | ({"preset": name} if name in _BANKS else {})
        form = {"provider": simulator.provider, "credentials": credentials, "base_url": simulator.url}
        connection = await self.merchant.call("POST", "/v1/connections", form)
        simulator.set_webhook_url(credentials, connection["webhook_url"])
        return Connection(connection["id"], simulator.account_of(credentials), simulator)

    def _form(self, name: str, amount_minor: int) -> dict[str, Any]:
        connection = self.connections[name]
        return {"connection": connection.id, "amount_minor": amount_minor, "currency": connection.simulator.currency}

    async def _sell(self, name: str, kind: str, amount_minor: int, number: int, refund: bool) -> None:
        field, payer = ("phone", f"2547{number}") if kind == "prompt" else ("email", f"{number}@example.com")
        order = self.orders[payer] = f"ORDER-{number}"
        form = self._form(name, amount_minor) | {field: payer, "order": order}
        payment = await self.merchant.call("POST", "/v1/payments", form)
        if refund:
            self._to_refund.append((name, order, payment["id"]))

    def _payout(self, name: str, to: str) -> Coroutine[Any, Any, object]:
        number = next(self._numbers)
        destination = {
            "phone": {"phone": f"2547{number}"},
            "till": {"till": str(number)},
            "bank": {"bank_code": "058", "account": f"01{number}", "name": "A SUPPLIER"},
        }[to]
        self.made[f"{name} payout"] += 1
        form = self._form(name, self._amount_minor()) | {"destination": destination}
        return self.merchant.call("POST", "/v1/payouts", form)

    async def _refund(self, name: str, payment_id: str) -> None:
        receipt, *_ = (await self.merchant.call("GET", "/v1/receipts", params={"payment": payment_id}))["data"]
        # A third where the rail allows it, so that the provider would pay a second request too.
        part = {} if name == "mpesa" else {"amount_minor": receipt["amount_minor"] // 300 * 100}
        with suppress(Refused):  # As it is while a receipt's M-Pesa code is not known.
            await self.merchant.call("POST", "/v1/refunds", {"receipt": receipt["id"], **part})
            self.made[f"{name} refund"] += 1
