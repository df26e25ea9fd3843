"""A month of a small internet provider's trade, for the demo. All of it goes through the API and the simulators."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any, cast
from zoneinfo import ZoneInfo

from risiti.testing.demo.installation import Installation
from risiti.testing.sandbox.mpesa import Mpesa
from risiti.testing.sandbox.plan import Plan

LENGTH = timedelta(days=31)

_PLACES = ("Baobab", "Acacia", "Jacaranda", "Savanna", "Mvuli", "Tamarind", "Papyrus", "Sunbird")
_TRADES = ("Bakery", "Salon", "Chemist", "Hardware", "Cyber Café")
_WEEKLY_SHILLINGS = {10: 750, 20: 1200, 50: 2500}  # By speed in Mbit/s.
_DECLINES = ("1032", "1032", "1", "1037", "2001")
_SYSTEM_ERROR = "1025"
_MISTYPED = {24: "WIFI", 13: "AC-1O12", 5: "HOUSE 14", 2: "INTERNET", 0: "AC-9017"}  # By days ago.
_CALLBACK_LOST = (27, 20, 11, 6, 3)
_OUTAGE, _REFUND, _REVIEWS_CLEARED = 9, 18, 10
_SWEEPS = (22, 15, 8)
_SITTING = timedelta(minutes=50)  # A day's trade is packed into this, since each new hour starts a pull.


@dataclass(frozen=True, slots=True)
class _Customer:
    account: str
    phone: str
    email: str
    amount_minor: int


async def fill(installation: Installation) -> None:
    """Needs an installation with M-Pesa connected and its clock `LENGTH` behind. Leaves the clock at the present."""
    mpesa = installation.sandbox.simulators["mpesa"]
    plan, month = mpesa.plan, _Month(installation)
    await month.open_shop()
    zone = ZoneInfo(installation.caller.tenant.time_zone)
    today = datetime.now(zone).date()
    for days_ago in range(LENGTH.days - 1, 0, -1):
        opens = time(month.random.randint(7, 19), month.random.randrange(60))
        await month.trade(days_ago, datetime.combine(today - timedelta(days_ago), opens, zone))
    await month.trade(0, datetime.now(UTC) - _SITTING)
    await month.mend_endpoint()
    await month.go_to(datetime.now(UTC))
    mpesa.plan = plan


class _Month:
    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self.random = random.Random(1)
        self.simulators = installation.sandbox.simulators
        self.connections: dict[str, Any] = {}
        self.customers: list[_Customer] = []
        self.endpoint = ""
        self.invoices = 0

    async def open_shop(self) -> None:
        call = self.installation.call
        paybill = next(each for each in (await call("GET", "/v1/connections"))["data"] if each["provider"] == "mpesa")
        self.connections["mpesa"] = paybill | {"account": paybill["details"]["shortcode"]}
        for provider in ("paystack", "bank"):
            self.connections[provider] = await self.installation.connect(provider)
        for provider in ("mpesa", "paystack"):
            account, bank_account = (self.connections[each]["account"] for each in (provider, "bank"))
            self.simulators[provider].settle_to(account, self.simulators["bank"], bank_account)
        plans = []
        for speed, shillings in _WEEKLY_SHILLINGS.items():
            terms = {"amount_minor": 100 * shillings, "currency": "KES", "period": "P7D", "grace": "P1D"}
            speeds = {"download_kbps": 1000 * speed, "upload_kbps": 500 * speed}
            plans.append(await call("POST", "/v1/plans", {"name": f"Business {speed}"} | terms | speeds))
        names = [f"{place} {trade}" for place in _PLACES for trade in _TRADES]
        for number, name in enumerate(self.random.sample(names, len(names)), 1001):
            plan = self.random.choice(plans)
            customer = _Customer(f"AC-{number}", f"25470000{number}", f"ac{number}@example.com", plan["amount_minor"])
            details = {"account_number": customer.account, "phone": f"+{customer.phone}", "email": customer.email}
            await call("POST", "/v1/customers", details | {"name": name})
            await call("POST", "/v1/subscriptions", {"customer": customer.account, "plan": plan["id"]})
            self.customers.append(customer)
        # Nothing answers there, so the refund's webhook is tried until it dies.
        moved_away = {"url": f"{self.installation.sandbox.url}/old-shop", "types": ["payout.completed"]}
        self.endpoint = (await call("POST", "/v1/endpoints", moved_away))["id"]
        settings = {"enabled": True, "connections": [paybill["id"], self.connections["paystack"]["id"]]}
        await call("PATCH", "/v1/pay-page", settings)

    async def mend_endpoint(self) -> None:
        """So that the dead job works when someone retries it."""
        await self.installation.call(
            "PATCH", f"/v1/endpoints/{self.endpoint}", {"url": self.installation.sandbox.shop.url}
        )

    async def go_to(self, moment: datetime) -> None:
        await self.installation.until_idle()
        self.installation.engine.clock.advance(moment - self.installation.engine.clock.now())
        await self.installation.until_idle()

    async def trade(self, days_ago: int, opens: datetime) -> None:
        await self.go_to(opens)
        await self._settle(days_ago)
        payers = [each for each in self.customers[days_ago % 7 :: 7] if self.random.random() < 0.85]
        ways = (self._paybill, self._prompt, self._checkout, self._bank)
        for payer in payers:
            (way,) = self.random.choices(ways, (5, 4, 1, 2))
            await way(payer)
            await self.installation.sandbox.until_idle()
            self.installation.engine.clock.advance(timedelta(seconds=self.random.randint(30, 330)))
        other = self.random.choice([each for each in self.customers if each not in payers])
        if days_ago in _MISTYPED:
            await self._deposit("mpesa", other, Plan(), _MISTYPED[days_ago])
        elif days_ago in _CALLBACK_LOST:
            await self._deposit("mpesa", other, Plan(drop=1), other.account)
        elif days_ago == _OUTAGE:
            for each in self.customers[:4]:  # One short of opening the breaker.
                await self._start("mpesa", each, Plan(payer="declines", decline_code=_SYSTEM_ERROR))
        elif days_ago == _REFUND:
            await self._pay_and_refund(other)
        elif days_ago == _REVIEWS_CLEARED:
            for review in (await self.installation.call("GET", "/v1/reviews?status=open"))["data"]:
                if review["kind"] == "unmatched":
                    await self.installation.call(
                        "POST", f"/v1/reviews/{review['id']}/resolve", {"customer": other.account}
                    )
        elif self.random.random() < 0.5:
            await self._installation(other)

    async def _settle(self, days_ago: int) -> None:
        """Paystack settles daily. The owner sweeps the paybill weekly, and uploads its statements."""
        self.simulators["bank"].plan = Plan()
        paystack, paybill = self.connections["paystack"], self.connections["mpesa"]
        if self.simulators["paystack"].settle(paystack["account"], "KES"):
            await self.installation.call("POST", f"/v1/connections/{paystack['id']}/reconcile")
        mpesa = cast(Mpesa, self.simulators["mpesa"])
        if days_ago in _SWEEPS and mpesa.settle(paybill["account"]):
            for file in mpesa.statements(paybill["account"]):
                await self.installation.upload_statement(file, connection=paybill["id"])
        await self.installation.until_idle()

    def _usual(self) -> Plan:
        return Plan(copies=2 if self.random.random() < 0.15 else 1)

    async def _paybill(self, payer: _Customer) -> None:
        typed = self.random.choice((payer.account, payer.account.lower(), payer.account.replace("-", " ")))
        await self._deposit("mpesa", payer, self._usual(), typed)

    async def _bank(self, payer: _Customer) -> None:
        await self._deposit("bank", payer, self._usual(), payer.account)

    async def _prompt(self, payer: _Customer) -> None:
        declines = Plan(payer="declines", decline_code=self.random.choice(_DECLINES))
        await self._start("mpesa", payer, declines if self.random.random() < 0.2 else self._usual())

    async def _checkout(self, payer: _Customer) -> None:
        await self._start("paystack", payer, self._usual())

    async def _installation(self, payer: _Customer) -> None:
        self.invoices += 1
        await self._start("mpesa", payer, self._usual(), order=f"INSTALL-{self.invoices}", amount_minor=350_000)

    async def _deposit(self, provider: str, payer: _Customer, plan: Plan, reference: str) -> None:
        self.simulators[provider].plan = plan
        account = self.connections[provider]["account"]
        await self.simulators[provider].deposit(account, payer.amount_minor, reference, payer.phone)

    async def _start(self, provider: str, payer: _Customer, plan: Plan, **more: Any) -> None:
        self.simulators[provider].plan = plan
        form = {"connection": self.connections[provider]["id"], "amount_minor": payer.amount_minor, "currency": "KES"}
        await self.installation.call("POST", "/v1/payments", form | {"customer": payer.account} | more)

    async def _pay_and_refund(self, payer: _Customer) -> None:
        await self._deposit("mpesa", payer, Plan(), "SCHOOL FEES")
        await self.installation.sandbox.until_idle()
        (receipt,) = (await self.installation.call("GET", "/v1/receipts?limit=1"))["data"]
        await self.installation.call("POST", "/v1/refunds", {"receipt": receipt["id"], "reason": "Paid by mistake"})
