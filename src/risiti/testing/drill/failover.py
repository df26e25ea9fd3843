"""Prompts that name two connections, of which the first is down for the middle third of the payments."""

from collections import defaultdict

from risiti.testing.drill.business import Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.outage import Door, open_door
from risiti.testing.drill.parts import Drill, Part, Work
from risiti.testing.sandbox.server import open_sandbox
from risiti.testing.sandbox.simulator import Simulator

FIRST_CHOICE, STANDBY = "first choice", "standby"

_EVERY, _FEWEST = 20, 12  # A short run has them more often, so that some meet the outage.


class Failover(Part):
    _door: Door
    _standby: Simulator

    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self._every = min(max(drill.payments // _FEWEST, 1), _EVERY)
        self._meeting_outage = 0
        self._orders: defaultdict[Business, set[str]] = defaultdict(set)

    async def prepare(self) -> None:
        drill, enter = self.drill, self.drill.exits.enter_async_context
        first = drill.sandbox.simulators["mpesa"]
        self._door = await enter(open_door(first.url))
        # Apart from the others, so that it has none of their bad spells.
        self._standby = (await enter(open_sandbox(seed=drill.seed + 1))).simulators["kopokopo"]
        await enter(drill.network.carrying_for([self._standby]))
        for business in drill.businesses:
            business.connections[FIRST_CHOICE] = await business.connect_to(first, self._door.url)
            business.connections[STANDBY] = await business.connect_to(self._standby, self._standby.url)
            # In a short run, the faults may keep every later one from reaching its first choice.
            await self._sell(business)

    def with_payment(self, serial: int) -> list[Work]:
        businesses, is_down = self.drill.businesses, serial * 3 // self.drill.payments == 1
        work: list[Work] = []
        if is_down:
            self._door.shut()
        elif not (self._door.is_open or self._meeting_outage):  # In a short run, they might otherwise miss it.
            work.append(self._door.open())
        if serial % self._every == 0:
            sale = self._sell(businesses[serial // self._every % len(businesses)])
            work.append(self._meet_outage(sale) if is_down else sale)
        return work

    async def after_faults(self) -> None:
        await self._door.open()

    async def audit(self, findings: Findings) -> None:
        """The standby is never down, so only its payer may refuse a payment that names it."""
        self.drill.network.harm["prompts failed over"] = len(self._standby.charges)
        for business, orders in self._orders.items():
            rows = await self.drill.site.rows(
                """SELECT order_reference FROM payments
                   WHERE tenant_id = $1 AND status = 'failed' AND failure ->> 'class' <> 'decline'""",
                business.tenant_id,
            )
            refused = business.merchant.turned_away | {row["order_reference"] for row in rows}
            for order in sorted(orders & refused):
                findings.refused.add(f"{business.name}'s payment for {order}, despite failover")

    def _sell(self, business: Business) -> Work:
        work = business.sell(FIRST_CHOICE, STANDBY)
        self._orders[business].add(business.sales[-1].order)
        self.drill.made["prompt with failover"] += 1
        return work

    async def _meet_outage(self, sale: Work) -> None:
        self._meeting_outage += 1
        await sale
        self._meeting_outage -= 1
