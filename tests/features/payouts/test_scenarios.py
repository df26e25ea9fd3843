"""The scenarios that every sending rail passes against its simulator."""

import pytest

from risiti.testing.sandbox.server import SIMULATORS
from risiti.testing.sandbox.simulator import OTP
from tests.support.money_out import SENDING, assert_books_agree, paid_in, pay_out, wait_out

every_rail = pytest.mark.parametrize("provider", SENDING)


@every_rail
async def test_a_payout_reported_many_times_is_paid_and_booked_once(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.copies = 3

    payout = await pay_out(connection)
    await world.until_idle()

    done, (receipt,) = await merchant.fresh("payouts", payout), await merchant.all("receipts")
    assert (done["status"], done["receipt"], receipt["payout"]) == ("completed", receipt["id"], payout["id"])
    assert await merchant.event_types() == ["receipt.recorded", "payout.completed"]
    await assert_books_agree(connection)


@every_rail
async def test_a_definite_no_fails_the_payout_and_frees_its_reservation(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.payout = "fails"

    payout = await pay_out(connection)
    await wait_out(world, rounds=1)

    assert (await merchant.fresh("payouts", payout))["status"] == "failed"
    assert [entry["memo"] for entry in await merchant.all("entries")] == ["reserved", "released"]


@every_rail
async def test_with_reply_and_result_lost_the_payout_is_found_by_asking(world, merchant, provider):
    connection = await merchant.connect(provider)
    plan = connection.simulator.plan
    plan.request, plan.drop = "cut", 1
    payout = await pay_out(connection)
    await world.until_idle()
    lost = await merchant.fresh("payouts", payout)
    assert (lost["status"], lost["outcome_unknown"]) == ("processing", True)

    plan.request, plan.drop = "answer", 0
    await wait_out(world, rounds=4)

    assert (await merchant.fresh("payouts", payout))["status"] == "completed"
    assert len(connection.money) == 1
    await assert_books_agree(connection)


@pytest.mark.parametrize(
    "provider", [kind.provider for kind in SIMULATORS if kind.provider in SENDING and kind.calls_back_payouts]
)
async def test_a_result_may_overtake_the_acknowledgement(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.request = "hang"

    payout = await pay_out(connection)
    await merchant.becomes("payouts", payout, "completed")
    connection.simulator.plan.request = "answer"
    await wait_out(world, rounds=1)

    done = await merchant.fresh("payouts", payout)
    assert (done["status"], done["outcome_unknown"]) == ("completed", False)
    await assert_books_agree(connection)


@every_rail
async def test_a_payout_outlasts_an_outage(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.request = "outage"
    payout = await pay_out(connection)
    await wait_out(world, rounds=2)

    connection.simulator.plan.request = "answer"
    await wait_out(world, rounds=4)

    assert (await merchant.fresh("payouts", payout))["status"] == "completed"
    assert len(connection.money) == 1


@pytest.mark.parametrize("provider", SENDING)
@pytest.mark.parametrize("reply", ["answer", "cut"])
async def test_a_refund_reverses_its_order_once(world, merchant, provider, reply):
    connection = await merchant.connect(provider)
    receipt = await paid_in(connection, order="A-1")
    connection.simulator.plan.request, connection.simulator.plan.copies = reply, 2

    refund = await merchant.post("/v1/refunds", {"receipt": receipt["id"]})
    await wait_out(world, rounds=2)

    assert (await merchant.fresh("refunds", refund))["status"] == "completed"
    assert (await merchant.fresh("receipts", receipt))["reversed_minor"] == connection.simulator.amount_minor
    assert [(order["status"], order["paid_minor"]) for order in await merchant.all("orders")] == [("reversed", 0)]
    assert (await merchant.event_types()).count("receipt.reversed") == 1
    assert await merchant.open_reviews() == []
    await assert_books_agree(connection)


@pytest.mark.parametrize("provider", [kind.provider for kind in SIMULATORS if kind.returns_payouts])
async def test_a_payout_that_comes_back_after_success_is_reversed_once(world, merchant, provider):
    connection = await merchant.connect(provider)
    payout = await pay_out(connection)
    await world.until_idle()
    connection.simulator.plan.copies = 2

    connection.simulator.end_payout(connection.simulator.payouts[0], "returned")
    await world.until_idle()
    await merchant.post(f"/v1/connections/{connection.id}/reconcile")

    assert (await merchant.fresh("payouts", payout))["status"] == "reversed"
    assert (await merchant.event_types()).count("payout.reversed") == 1
    await assert_books_agree(connection)


@pytest.mark.parametrize("provider", [kind.provider for kind in SIMULATORS if kind.asks_for_otp])
async def test_a_payout_waits_for_its_one_time_password(world, merchant, provider):
    connection = await merchant.connect(provider)
    connection.simulator.plan.payout = "otp"
    payout = await pay_out(connection)
    await wait_out(world, rounds=2)
    path = f"/v1/payouts/{payout['id']}/otp"

    assert (await merchant.request("POST", path, {"otp": "000000"})).status == 422
    assert ((await merchant.fresh("payouts", payout))["needs_otp"], connection.money) == (True, [])
    await merchant.post(path, {"otp": OTP})
    await wait_out(world, rounds=1)

    assert (await merchant.fresh("payouts", payout))["status"] == "completed"
    assert (await merchant.event_types()).count("payout.needs_otp") == 1
