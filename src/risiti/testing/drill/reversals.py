"""Payments that go back at the provider's portal, with no callback. Only a statement or a pull can show them."""

import asyncio
from itertools import cycle

from risiti.testing.drill.business import PLAN_MINOR
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.isp import Isp, Subscriber
from risiti.testing.drill.parts import Drill, Part, Work
from risiti.testing.sandbox.moved import Moved

# The rail, and how many periods the subscriber pays for, one at a time. The last payment goes back.
_KINDS = (("mpesa", 1), ("mpesa", 2), ("paystack", 1), ("flutterwave", 1))


class Reversals(Part):
    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self._subscribers: list[Subscriber] = []
        self._yet_to_pay: list[tuple[Subscriber, int]] = []
        self._paid_by_card: list[tuple[Subscriber, Moved]] = []
        self._due: list[tuple[Subscriber, Moved]] = []

    async def prepare(self) -> None:
        isp, many = self.drill.part(Isp), max(self.drill.rounds, len(_KINDS))
        kinds = [kind for kind, _ in zip(cycle(_KINDS), range(many), strict=False)]
        self._subscribers = await asyncio.gather(*(isp.sign_up("RE", n, rail) for n, (rail, _) in enumerate(kinds)))
        everyone = list(zip(self._subscribers, kinds, strict=True))
        self._yet_to_pay = [(subscriber, periods) for subscriber, (rail, periods) in everyone if rail == "mpesa"]
        by_card = [subscriber for subscriber, (rail, _) in everyone if rail != "mpesa"]
        self._paid_by_card = list(zip(by_card, await isp.check_out(by_card), strict=True))

    def next_round(self) -> list[Work]:
        due, self._due = self._due, [self._paid_by_card.pop()] if self._paid_by_card else []
        for subscriber, moved in due:
            self._take_back(subscriber, moved)
        return [self._pay(*self._yet_to_pay.pop())] if self._yet_to_pay else []

    async def after_faults(self) -> None:
        while self._yet_to_pay or self._paid_by_card or self._due:
            await asyncio.gather(*self.next_round())

    async def audit(self, findings: Findings) -> None:
        await self.drill.part(Isp).check_books(self._subscribers, findings.reversals_wrong)

    async def _pay(self, subscriber: Subscriber, periods: int) -> None:
        *_, last = [await self.drill.part(Isp).deposit(subscriber, PLAN_MINOR) for _ in range(periods)]
        if last:
            self._due.append((subscriber, last))

    def _take_back(self, subscriber: Subscriber, moved: Moved) -> None:
        simulator = subscriber.connection.simulator
        courier, simulator.courier = simulator.courier, lambda _: None
        simulator.take_back(moved)
        simulator.courier = courier
        self.drill.made[f"{simulator.provider} portal reversal"] += 1
