"""A tenant that sells time."""

import itertools
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from risiti.books.received import ReceivedNotice
from risiti.common.money import Money
from risiti.infra.audit import Actor
from risiti.rails.notice import Movement, Notice

NAIROBI = ZoneInfo("Africa/Nairobi")
DAY = timedelta(days=1)


def end_of(subscription):
    return subscription["paid_until"] and datetime.fromisoformat(subscription["paid_until"])


class Isp:
    def __init__(self, world, merchant, mpesa):
        self.world, self.merchant, self.mpesa = world, merchant, mpesa
        self._numbers = itertools.count(1000001)

    async def plan(self, shillings=1000, period="P30D", currency="KES", **more):
        form = {"name": "Home", "amount_minor": shillings * 100, "currency": currency, "period": period}
        return await self.merchant.post("/v1/plans", form | more)

    async def subscriber(self, plan=None, account="AB102", days_left=None, **more):
        await self.merchant.customer(account)
        if days_left is not None:
            more["paid_until"] = (self.world.clock.now() + days_left * DAY).isoformat()
        plan = plan or await self.plan()
        return await self.merchant.post("/v1/subscriptions", {"customer": account, "plan": plan["id"], **more})

    async def pay(self, shillings, account="AB102"):
        code = f"UAA{next(self._numbers)}"
        await self.mpesa.confirm(code, shillings, account)
        await self.world.until_idle()
        return code

    async def reverse(self, code, shillings):
        key = f"mpesa:UAB{next(self._numbers)}"
        money = Movement(leg="reversal", keys=(key,), amount=Money(shillings * 100, "KES"), reverses=(f"mpesa:{code}",))
        actor, notice = Actor.engine(self.merchant.tenant.id), Notice("test", b"{}", money)
        await self.world.engine.books.record(
            [ReceivedNotice(notice=notice, actor=actor, route="webhook", connection_id=self.mpesa.id)]
        )
        await self.world.until_idle()

    async def fresh(self, subscription):
        return await self.merchant.fresh("subscriptions", subscription)

    async def end(self, subscription):
        return end_of(await self.fresh(subscription))

    async def change(self, subscription, **changes):
        return await self.merchant.patch(f"/v1/subscriptions/{subscription['id']}", changes)

    async def credit(self, subscription, currency="KES"):
        """In whole units."""
        return await self.merchant.credit({"id": subscription["customer"]}, currency) / 100

    async def told(self, type):
        return [event["data"] for event in await self.merchant.all("events", type=type)]

    async def debts_in_review(self):
        reviews = await self.merchant.all("reviews", kind="negative_balance", status="open")
        return [each["amount_minor"] / 100 for each in reviews]

    async def access(self, subscription):
        return await self.world.db.fetchrow(
            "SELECT * FROM wanted_access WHERE subscription_id = $1", subscription["id"]
        )

    async def confirm_cutoffs(self, **form):
        switch = await self.merchant.post("/v1/subscriptions/cutoffs/confirm", form)
        await self.world.until_idle()
        return switch
