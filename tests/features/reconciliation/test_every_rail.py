"""Whatever happens to callbacks, a pull leaves the books equal to the provider's own record."""

import pytest

from risiti.common.money import exponent
from risiti.rails.collecting import Collects
from risiti.rails.listing import Lists
from risiti.rails.registry import RAILS
from risiti.testing.sandbox.simulator import Simulator

LISTING = [name for name, rail in RAILS.items() if issubclass(rail, Lists)]


async def trade(world, connection, payments):
    """Each way in which the rail takes money, in turn."""
    simulator, ways = connection.simulator, []
    if issubclass(RAILS[simulator.provider], Collects):
        ways.append("asked")
    if type(simulator).deposit is not Simulator.deposit:
        ways.append("unasked")
    one_unit = 10 ** exponent(simulator.currency)
    for number in range(payments):
        amount_minor = simulator.amount_minor + 137 * one_unit * (number // 4)  # Amounts repeat, as they do in life.
        if ways[number % len(ways)] == "asked":
            await connection.pay(amount_minor, customer="9900000001", phone=f"{simulator.payer_phone[:-3]}1{number:02}")
            simulator.approve(connection.charges[-1])
        else:
            await simulator.deposit(connection.account, amount_minor, "9900000001")
    await world.sandbox.until_idle()
    assert len(connection.money) == payments


async def assert_books_equal_the_record(merchant, connection):
    fields = ("number", "direction", "amount_minor", "fee_minor", "currency")
    ours = [tuple(receipt[name] for name in fields) for receipt in await merchant.all("receipts")]
    assert sorted(ours) == sorted(tuple(getattr(moved, name) for name in fields) for moved in connection.money)
    account, entries = f"provider:{connection.id}", await merchant.all("entries")
    held = sum(each["amount_minor"] * ((each["debit"] == account) - (each["credit"] == account)) for each in entries)
    assert held == sum(moved.amount_minor - moved.fee_minor for moved in connection.money)


@pytest.mark.settings(worker=False)  # So that no status query finds the money first.
@pytest.mark.parametrize("provider", LISTING)
async def test_a_pull_finds_what_lost_callbacks_left_out(world, merchant, provider):
    connection = await merchant.connect(provider)
    await merchant.customer("9900000001")
    connection.simulator.plan.drop, connection.simulator.plan.copies = 0.3, 2
    await trade(world, connection, 30)
    heard = len(await merchant.all("receipts"))
    assert heard < 30

    report = await merchant.post(f"/v1/connections/{connection.id}/reconcile")

    await assert_books_equal_the_record(merchant, connection)
    assert (report["matched"]["count"], report["found"]["count"], report["agrees"]) == (
        heard,
        30 - heard,
        True,
    )
    assert sum(report["fees"]["out_minor"].values()) == sum(moved.fee_minor for moved in connection.money)
    before = [await merchant.all(each) for each in ("receipts", "entries", "reviews", "events")]
    again = await merchant.post(f"/v1/connections/{connection.id}/reconcile")
    assert (again["matched"]["count"], again["found"]["count"]) == (30, 0)
    assert [await merchant.all(each) for each in ("receipts", "entries", "reviews", "events")] == before


@pytest.mark.parametrize("provider", LISTING)
async def test_the_books_come_right_unattended(world, merchant, provider):
    """Webhooks, status queries and the hourly pull all report the same money."""
    connection = await merchant.connect(provider)
    await merchant.customer("9900000001")
    connection.simulator.plan.drop, connection.simulator.plan.copies, connection.simulator.plan.reorder = 0.3, 2, True
    await trade(world, connection, 20)

    await world.advance(minutes=2)
    await world.advance(hours=1)

    await assert_books_equal_the_record(merchant, connection)
    assert {payment["status"] for payment in await merchant.all("payments")} <= {"completed"}
    assert {report["agrees"] for report in await merchant.all("reports")} == {True}
