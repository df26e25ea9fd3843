"""A month on every rail. At its end the books hold what the provider holds, and nothing is left in transit."""

from collections import Counter

import pytest

from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends
from risiti.rails.settling import ListsSettlements, TellsBalance
from risiti.testing.sandbox.bank.statement import COLUMNS
from risiti.testing.sandbox.simulator import Simulator
from tests.support.money_out import pay_out
from tests.support.rails import COLLECTING

ACCOUNT = "9900000001"


def can(simulator, ability):
    return getattr(type(simulator), ability) is not getattr(Simulator, ability)


class Month:
    def __init__(self, world, connection, bank):
        self.world, self.merchant, self.connection, self.bank = world, connection.merchant, connection, bank
        self.simulator, self.rail = connection.simulator, RAILS[connection.simulator.provider]
        self.sales = 0
        reports = can(self.simulator, "settled") or hasattr(self.simulator, "statements")
        self.is_silent = not (reports or issubclass(self.rail, ListsSettlements))
        """Nothing that the provider sends tells of a settlement or a top-up, so the owner enters each."""

    async def sell(self, count):
        for _ in range(count):
            self.sales += 1
            amount_minor = 5 * self.simulator.amount_minor + 13_700 * self.sales
            if self.sales % 2 and can(self.simulator, "deposit"):
                await self.simulator.deposit(self.connection.account, amount_minor, ACCOUNT)
                continue
            phone = f"{self.simulator.payer_phone[:-3]}1{self.sales:02}"
            await self.connection.pay(amount_minor, customer=ACCOUNT, phone=phone)
            self.simulator.approve(self.connection.charges[-1])
            if self.rail.passes_money_on:
                moved = self.connection.money[-1]
                self.bank.simulator.land(self.bank.account, moved.number, moved.amount_minor, payer=moved.payer)
        await self.world.until_idle()

    async def send_and_refund(self):
        if issubclass(self.rail, Sends):
            (receipt,) = await self.merchant.all("receipts", number=self.connection.money[1].number)
            await self.merchant.post("/v1/refunds", {"receipt": receipt["id"]})
            await self.world.until_idle()
            payout = await pay_out(self.connection, self.simulator.amount_minor)
            await self.world.advance(minutes=1)
            await self.merchant.becomes("payouts", payout, "completed")

    def lose(self, paid):
        """To a chargeback where the provider has them, and otherwise to a reversal in its portal."""
        outgoing = getattr(self.simulator, "outgoing", None)
        if hasattr(outgoing, "open_chargeback"):
            outgoing.move_chargeback(paid, outgoing.open_chargeback(paid, paid.amount_minor), "lost")
        elif hasattr(outgoing, "open_dispute"):
            outgoing.resolve_dispute(paid, outgoing.open_dispute(paid, paid.amount_minor), "auto-accepted")
        elif can(self.simulator, "take_back"):
            self.simulator.take_back(paid)

    async def enter(self, transfer, kind="settlement"):
        sums = {"kind": kind, "amount_minor": transfer.amount_minor, "currency": transfer.currency}
        entry = sums | {"connection": self.connection.id, "occurred_at": transfer.at.isoformat()}
        await self.merchant.post("/v1/settlements", entry)

    async def top_up(self, times):
        if can(self.simulator, "topped_up"):
            top_up = self.simulator.top_up(self.connection.account, times * self.simulator.amount_minor)
            if self.is_silent:
                await self.enter(top_up, "top_up")

    async def end_week(self, to="bank"):
        settlement = self.simulator.settle(self.connection.account, to=to)
        assert settlement or self.rail.passes_money_on
        if settlement and self.is_silent:
            await self.enter(settlement)
        await self.world.advance(hours=1)
        # Nothing moves in the rest of the week, so the pulls are spared from catching up on it.
        await self.world.db.execute("UPDATE pull_cursors SET pulled_until = pulled_until + interval '166 hours'")
        await self.world.advance(hours=167)
        return settlement

    async def upload(self, connection, file, **more):
        await self.merchant.post("/v1/statements", data=file, params={"connection": connection.id, **more})
        await self.world.until_idle()

    async def close(self):
        """What the owner does: upload the statements, and enter any fees that the provider does not report."""
        if hasattr(self.simulator, "statements"):
            for file in self.simulator.statements(self.connection.account):
                await self.upload(self.connection, file)
        form = {"name": "Bank", "currency": self.simulator.currency, "columns": COLUMNS}
        mapping = await self.merchant.post("/v1/mappings", form)
        for _ in range(2):
            await self.upload(self.bank, self.bank.simulator.statement(self.bank.account), mapping=mapping["id"])
        if fees_minor := sum(each.unreported_fee_minor for each in self.connection.money):
            fees = {"amount_minor": -fees_minor, "currency": self.simulator.currency, "kind": "fees", "reason": "Fees"}
            await self.merchant.post(f"/v1/connections/{self.connection.id}/balance/adjustments", fees)


async def ledger(merchant):
    held = Counter()
    for entry in await merchant.all("entries"):
        held[entry["debit"]] += entry["amount_minor"]
        held[entry["credit"]] -= entry["amount_minor"]
    return held


@pytest.mark.parametrize("provider", COLLECTING)
async def test_after_a_month_the_books_equal_the_providers_balance_and_nothing_is_in_transit(world, merchant, provider):
    connection, bank = await merchant.connect(provider), await merchant.connect("bank")
    month, simulator, account = Month(world, connection, bank), connection.simulator, connection.account
    simulator.settle_to(account, bank.simulator, bank.account)
    await merchant.customer(ACCOUNT)
    if month.is_silent and issubclass(month.rail, TellsBalance):  # A later first reading would take in the first fees.
        await merchant.post(f"/v1/connections/{connection.id}/balance/refresh")
        await world.advance(seconds=10)

    # Every callback is sent twice, but the bank's are lost. Its statement will date them on the books' first day.
    simulator.plan.copies = bank.simulator.plan.copies = 2
    bank.simulator.plan.drop = int(not month.rail.passes_money_on)
    await month.sell(4)
    await month.top_up(7)
    await month.send_and_refund()
    await month.end_week()

    # A payment that was settled is lost, and no callback comes from the provider or the bank.
    simulator.plan.drop = bank.simulator.plan.drop = 1
    await month.sell(3)
    month.lose(connection.money[0])
    await month.top_up(8)
    unheard = await month.end_week()
    if can(simulator, "settled") and not issubclass(month.rail, ListsSettlements):  # Only a webhook tells of one.
        await month.enter(unheard)

    # The takings stay in the wallet, where the provider reports such a settlement.
    simulator.plan.drop = bank.simulator.plan.drop = 0
    await month.sell(2)
    await month.end_week("wallet" if provider in ("flutterwave", "monnify") else "bank")

    await month.sell(2)
    await month.end_week()
    await month.sell(1)  # It is still unsettled when the month ends.
    await month.close()

    held, currency = await ledger(merchant), simulator.currency
    assert held[f"provider:{connection.id}"] == simulator.balance(account).get(currency, 0)
    assert held[f"provider:{bank.id}"] == bank.simulator.balance(bank.account)[currency] != 0
    assert held[f"transit:{connection.id}"] == held["bank"] == 0
    transfers = simulator.settlements_of(account)
    assert held["fees"] == sum(each.all_fees_minor for each in connection.money) + sum(
        each.transfer_fee_minor for each in transfers
    )
    listed = await merchant.all("settlements")
    assert sorted(each["amount_minor"] for each in listed) == sorted(
        each.amount_minor for each in (*transfers, *simulator.top_ups)
    )
    assert {each["status"] for each in listed} <= {"arrived"}
    assert sorted(each["amount_minor"] for each in await merchant.all("receipts")) == sorted(
        each.amount_minor for each in connection.money
    )


async def test_equal_weekly_settlements_all_clear_although_the_banks_first_credit_is_reported_last(world, merchant):
    connection, bank = await merchant.connect("kopokopo"), await merchant.connect("bank")
    month = Month(world, connection, bank)
    connection.simulator.settle_to(connection.account, bank.simulator, bank.account)
    await world.advance(days=1)
    for drop in (1, 0, 0):
        bank.simulator.plan.drop = drop
        await connection.simulator.deposit(connection.account, 500_000, "")
        await month.end_week()

    await month.close()

    assert [each["status"] for each in await merchant.all("settlements")] == ["arrived"] * 3
    assert len(await merchant.all("receipts")) == 3
