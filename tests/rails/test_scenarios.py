"""The scenarios that every rail passes against its simulator."""

import pytest

from risiti.rails.collecting import Collects
from risiti.rails.registry import RAILS
from risiti.sandbox.server import SIMULATORS
from risiti.sandbox.simulator import Simulator

COLLECTING = [name for name, rail in RAILS.items() if issubclass(rail, Collects)]
TAKING_DEPOSITS = [kind.provider for kind in SIMULATORS if kind.deposit is not Simulator.deposit]


def test_every_rail_has_a_simulator():
    assert {kind.provider for kind in SIMULATORS} == set(RAILS)


@pytest.mark.parametrize("provider", COLLECTING)
async def test_a_payment_reported_many_times_in_any_order_is_booked_once(world, merchant, provider):
    line = await merchant.connect(provider)
    payment = await line.pay(order="A-1")
    line.simulator.plan.copies, line.simulator.plan.reorder = 4, True

    line.simulator.approve(line.charges[0])
    await world.settle()

    (receipt,), (moved,) = await merchant.all("receipts"), line.money
    assert (receipt["number"], receipt["amount_minor"], receipt["payment"]) == (moved.number, 100_000, payment["id"])
    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert (await merchant.event_types()).count("order.paid") == 1
    assert await merchant.open_reviews() == []


@pytest.mark.parametrize("provider", TAKING_DEPOSITS)
async def test_money_that_comes_unasked_is_booked_once(world, merchant, provider):
    line = await merchant.connect(provider)
    line.simulator.plan.copies = 3

    moved = await line.simulator.deposit(line.account, 250_000, "9900000001")
    await world.settle()

    (receipt,) = await merchant.all("receipts")
    assert (receipt["number"], receipt["amount_minor"], receipt["currency"]) == (moved.number, 250_000, moved.currency)
