"""An ISP's side of the histories: what its staff and payers do through the API, and what the engine then shows."""

import itertools
from dataclasses import dataclass
from datetime import datetime

from risiti.common.clock import iso
from tests.support.merchant import send

_REASON = {"reason": "A reason"}
_codes = itertools.count(1_000_001)

# What each customer has spent on time, and what they were credited for imported time.
_LEDGER = """
    SELECT account, sum(minor) FILTER (WHERE other = 'service')::bigint AS spent,
           -sum(minor) FILTER (WHERE other = 'opening' AND cause_id LIKE 'sub%')::bigint AS imported_value
    FROM entries, LATERAL (VALUES (debit, credit, amount_minor), (credit, debit, -amount_minor))
        AS side(account, other, minor)
    GROUP BY 1"""


@dataclass(frozen=True)
class LineSeen:
    plan: str
    next_plan: str | None
    end: datetime | None
    status: str


@dataclass(frozen=True)
class Seen:
    credit: int
    spent: int
    imported_value: int
    lines: tuple


class Office:
    def __init__(self, isp, plans):
        self.isp, self.world, self.merchant, self.plans = isp, isp.world, isp.merchant, plans
        self.plan_ids, self.accounts, self.radcheck = {}, [], "radcheck"

    async def open(self):
        await self.merchant.post("/v1/subscriptions/cutoffs/confirm", {"wave_percent": 100})
        await self.merchant.customer("NEIGHBOUR")
        for plan in self.plans:
            form = {"name": plan.name, "amount_minor": plan.price, "currency": "KES"}
            form["period"] = f"P{plan.days}D" if plan.days else "P1M"
            form["grace"] = f"P{plan.grace.days}D" if plan.grace else None
            self.plan_ids[plan.name] = (await self.merchant.post("/v1/plans", form))["id"]

    async def look(self):
        """Brings every account's `seen` up to date, once the engine has nothing left to do."""
        await self.world.until_idle()
        balances = {each["id"]: each["balances"].get("KES", 0) for each in await self.merchant.all("customers")}
        ledger = {row["account"]: row for row in await self.world.db.fetch(_LEDGER)}
        names = {id: name for name, id in self.plan_ids.items()}
        lines = {}
        for each in await self.merchant.all("subscriptions"):
            end = each["paid_until"] and datetime.fromisoformat(each["paid_until"])
            lines[each["id"]] = LineSeen(names[each["plan"]], names.get(each["next_plan"]), end, each["status"])
        for account in self.accounts:
            sums = dict(ledger.get(f"customer:{account.id}", {}))
            spent, imported_value = sums.get("spent") or 0, sums.get("imported_value") or 0
            account.seen = Seen(balances[account.id], spent, imported_value, tuple(map(lines.get, account.lines)))

    async def open_logins(self):
        query = "SELECT username FROM radcheck WHERE attribute = 'Expiration' AND value::bigint > $1"
        return {login for (login,) in await self.isp.tables.pool.fetch(query, int(self.world.clock.now().timestamp()))}

    async def set_network(self, *, is_up):
        old, new = ("away", "radcheck") if is_up else ("radcheck", "away")
        await self.isp.tables.pool.execute(f"ALTER TABLE {old} RENAME TO {new}")
        self.radcheck = new


class Account:
    def __init__(self, office, number):
        self.office, self.merchant, self.number = office, office.merchant, number
        self.id, self.seen, self.lines = None, None, []

    def login(self, line):
        return f"{self.number}.{line}"

    async def bring_in(self, balance):
        file = f"account,name,balance\n{self.number},A customer,{balance // 100}.{balance % 100:02}\n"
        url, headers = f"{self.merchant.url}/v1/customers/import", {"Authorization": f"Bearer {self.merchant.api_key}"}
        assert (await send(self.office.world.http, "POST", url, data=file, headers=headers)).status == 200
        self.id = (await self.merchant.all("customers", customer=self.number))[0]["id"]
        self.office.accounts.append(self)

    async def subscribe(self, plan, paid_until):
        form = {"customer": self.id, "plan": self.office.plan_ids[plan.name], "login": self.login(len(self.lines))}
        form["paid_until"] = paid_until and iso(paid_until)
        await self.office.isp.insert(self.office.radcheck, form["login"], "Cleartext-Password", "their own")
        self.lines.append((await self.merchant.post("/v1/subscriptions", form))["id"])

    async def pay_by_mpesa(self, amount):
        code = f"UAA{next(_codes)}"
        await self.office.isp.mpesa.confirm(code, amount // 100, self.number)
        return (await self.merchant.all("receipts", number=code))[0]["id"]

    async def pay_cash(self, amount, customer=None):
        form = {"amount_minor": amount, "currency": "KES", "customer": customer or self.id}
        return (await self.merchant.post("/v1/receipts", form))["id"]

    async def pay_for(self, line, amount):
        order = await self.merchant.order(f"O{next(_codes)}", amount, customer=self.id, subscription=self.lines[line])
        form = {"amount_minor": amount, "currency": "KES", "order": order["reference"]}
        return (await self.merchant.post("/v1/receipts", form))["id"]

    async def to_receipt(self, receipt, action, **form):
        await self.merchant.post(f"/v1/receipts/{receipt}/{action}", form | _REASON)

    async def adjust(self, amount):
        form = {"customer": self.id, "amount_minor": amount, "currency": "KES"}
        await self.merchant.post("/v1/adjustments", form | _REASON)

    async def change(self, line, **form):
        await self.merchant.patch(f"/v1/subscriptions/{self.lines[line]}", form)

    async def to_line(self, line, action, **form):
        await self.merchant.post(f"/v1/subscriptions/{self.lines[line]}/{action}", form | _REASON)
