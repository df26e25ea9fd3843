"""Seeded histories across month ends. Each report is worked out again from the journal, and from when money moved."""

import random
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import pytest

from risiti.features.reports import dating, ledger, scope
from tests.support.reports import YEAR, Business, sheet

ACCOUNTS = ("A1", "A2", "A3")


class History:
    def __init__(self, business, seed):
        self.business, self.merchant, self.random = business, business.merchant, random.Random(seed)
        self.open_from, self.days, self.receipts, self.closed = date.min, {}, [], {}
        self.flows = []
        """(day, column, currency, minor) of the connection, as the test knows them."""

    def day_of(self, moment):
        return max(moment.astimezone(self.business.zone).date(), self.open_from)

    async def set_up(self):
        self.customers = [(await self.merchant.customer(each))["id"] for each in ACCOUNTS]
        self.plans = [await self.business.plan(*each) for each in (("Slow", 100_000, "P1M"), ("Fast", 70_001, "P7D"))]
        self.line = await self.merchant.post("/v1/subscriptions", {"customer": "A1", "plan": self.plans[0]["id"]})
        await self.merchant.order("INV1", 250_000, customer="A2")

    async def step(self):
        """Does something, and notes the day on which each new entry should count."""
        business, pick, now = self.business, self.random.choice, self.business.world.clock.now()
        moved_at = now - timedelta(minutes=pick([0, 50, 3000]))
        action = pick(["pay"] * 4 + ["reverse", "assign", "adjust", "replan", "payout"]) if self.receipts else "pay"
        if action == "pay":
            minor, fee, currency = pick([30_000, 100_000, 210_003]), pick([0, 150]), pick(["KES"] * 4 + ["UGX"])
            account, surcharge = pick([*ACCOUNTS, "A1", "INV1", "NOBODY"]), pick([0, fee])
            money = {"currency": currency, "fee_minor": fee, "surcharge_minor": surcharge}
            self.receipts.append((await business.book(minor, account, moved_at, **money), moved_at))
            self.flows += [
                (self.day_of(moved_at), *each) for each in (("collected", currency, minor), ("fees", currency, fee))
            ]
        elif action == "reverse":
            receipt, paid_at = self.receipts.pop(self.random.randrange(len(self.receipts)))
            moved_at, minor = max(moved_at, paid_at), pick([10_000, receipt["amount_minor"]])
            await business.reverse(receipt, minor, moved_at)
            self.flows.append((self.day_of(moved_at), "refunds", receipt["currency"], minor))
        elif action == "assign":
            receipt, moved_at = pick(self.receipts)
            await self.merchant.request("POST", f"/v1/receipts/{receipt['id']}/assign", {"customer": "A3"})
        elif action == "adjust":
            form = {"customer": pick(ACCOUNTS), "amount_minor": 40_000, "currency": "KES", "reason": "Goodwill"}
            await self.merchant.post("/v1/adjustments", form)
        elif action == "replan":
            await self.merchant.request(
                "PATCH", f"/v1/subscriptions/{self.line['id']}", {"plan": pick(self.plans)["id"]}
            )
        else:
            await business.book(5000, at=moved_at, leg="out")
            self.flows.append((self.day_of(moved_at), "payouts", "KES", 5000))
        await self.note_entries(moved_at)

    async def note_entries(self, moved_at=None):
        await self.business.world.until_idle()
        self.entries = await self.business.world.db.fetch("SELECT * FROM entries ORDER BY id")
        for entry in self.entries:
            if entry["id"] not in self.days:
                self.days[entry["id"]] = self.day_of(moved_at if entry["receipt_id"] else entry["created_at"])

    def sums(self, since, until, name=lambda account: account):
        """By account and currency: the opening balance, the debits and the credits."""
        sums = {}
        for entry in self.entries:
            for side, sign in (("debit", 1), ("credit", -1)):
                if (day := self.days[entry["id"]]) < until:
                    total = sums.setdefault((name(entry[side]), entry["currency"]), Counter())
                    total.update(
                        {"opening": sign * entry["amount_minor"]} if day < since else {side: entry["amount_minor"]}
                    )
        return {key: (it["opening"], it["debit"], it["credit"]) for key, it in sums.items() if any(it.values())}


def minors(row, *columns):
    return tuple(int(Decimal(row[each] or 0) * (1 if row["currency"] == "UGX" else 100)) for each in columns)


def pooled(account):
    return account.partition(":")[0] if account.startswith(("customer:", "order:")) else account


async def check(history, since, until):
    async def read(name, **more):
        return await sheet(history.merchant, name, since=since, until=until, **more)

    general, each = history.sums(since, until, pooled), history.sums(since, until)
    closing = {key: opening + debit - credit for key, (opening, debit, credit) in (general | each).items()}

    rows = await read("trial-balance")
    assert {
        (row["account"], row["currency"]): minors(row, "opening", "debit", "credit", "closing") for row in rows
    } == {key: (*sums, closing[key]) for key, sums in general.items()}

    rows = await read("customer-balances")
    assert {
        (f"customer:{row['customer']}", row["currency"]): minors(row, "opening", "taken", "added", "balance")
        for row in rows
    } == {key: (-it[0], it[1], it[2], -closing[key]) for key, it in each.items() if key[0].startswith("customer:")}

    assert [(row["date"], row["entry"]) for row in await read("ledger")] == sorted(
        (str(day), id) for id, day in history.days.items() if since <= day < until
    )

    rows, columns = await read("providers"), ("collected", "fees", "refunds", "payouts")
    assert {(f"provider:{row['connection']}", row["currency"]): minors(row, "opening", "closing") for row in rows} == {
        key: (it[0], closing[key]) for key, it in general.items() if key[0].startswith("provider:")
    }
    for row in rows:
        flows = [flow for flow in history.flows if since <= flow[0] < until and flow[2] == row["currency"]]
        assert minors(row, *columns) == tuple(sum(flow[3] for flow in flows if flow[1] == name) for name in columns)

    rows = await read("sales")
    sold = sum(
        general.get((name, "KES"), (0, 0, 0))[2] - general.get((name, "KES"), (0, 0, 0))[1]
        for name in ("service", "order")
    )
    assert sum(minors(row, "sold")[0] for row in rows) == sold
    for before, sold, earned, after in (
        minors(row, "in_advance_before", "sold", "earned", "in_advance") for row in rows
    ):
        assert before + sold - earned == after >= 0

    for id in history.customers:
        for currency, lines in by_currency(await read("statement", customer=id)).items():
            opening = -each.get((f"customer:{id}", currency), (0,))[0]
            moved = sum(received - spent for received, spent in (minors(row, "received", "spent") for row in lines))
            assert minors(lines[-1], "balance")[0] == opening + moved == -closing.get((f"customer:{id}", currency), 0)


def by_currency(rows):
    return {
        currency: [row for row in rows if row["currency"] == currency] for currency in {row["currency"] for row in rows}
    }


@pytest.mark.parametrize(("seed", "zone"), [(1, "Africa/Nairobi"), (2, "America/St_Johns"), (3, "Pacific/Auckland")])
async def test_every_report_agrees_with_the_journal_and_a_closed_one_never_changes(world, monkeypatch, seed, zone):
    monkeypatch.setattr(dating, "_BATCH", 5)
    for module in (scope, ledger):
        monkeypatch.setattr(module, "PAGE_ROWS", 4)
    business = await Business.open(await world.merchant(time_zone=zone))
    history, at = History(business, seed), business.at
    await history.set_up()

    for month in (2, 3, 4):  # Around the start of each.
        for moment in (at(month, 1, 0) - timedelta(minutes=20), at(month, 1, 0, 20), at(month, 2), at(month, 2, 13)):
            await business.go_to(moment)
            await history.note_entries()
            for _ in range(2):
                await history.step()
            if moment == at(month, 2) and month != seed + 1:
                await business.close(month - 1, reason="A test")
                history.open_from = date(YEAR, month, 1)
                history.closed[month - 1] = await business.files(month - 1, "A1")

    for since, until in [((1, 1), (2, 1)), ((2, 1), (3, 1)), ((3, 1), (4, 1)), ((4, 1), (5, 1)), ((1, 31), (3, 2))]:
        await check(history, date(YEAR, *since), date(YEAR, *until))
    assert {month: await business.files(month, "A1") for month in history.closed} == history.closed
    journal = await sheet(business.merchant, "journal")
    assert {row["id"]: date.fromisoformat(row["counts_on"]) for row in journal} == history.days
