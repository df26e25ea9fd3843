"""A transfer that waits for its one-time password can be cancelled, and its password sent again."""

import asyncio

import pytest

from risiti.features.payouts import credit
from risiti.testing.sandbox.server import SIMULATORS
from risiti.testing.sandbox.simulator import OTP
from tests.support.money_out import assert_books_agree, pay_out, payout_form, wait_out


@pytest.fixture(params=[kind.provider for kind in SIMULATORS if kind.asks_for_otp])
async def connection(request, merchant):
    return await merchant.connect(request.param)


@pytest.fixture
async def waiting(world, merchant, connection):
    connection.simulator.plan.payout = "otp"
    payout = await pay_out(connection, 300_000)
    await world.until_idle()
    assert (await merchant.fresh("payouts", payout))["needs_otp"]
    return payout


async def call(merchant, payout, action, body=None):
    return await merchant.request("POST", f"/v1/payouts/{payout['id']}/{action}", body)


async def test_cancelling_frees_the_days_limit_and_no_password_is_given_afterwards(
    world, merchant, connection, waiting
):
    await merchant.post("/v1/limits", {"currency": "NGN", "daily_minor": 400_000})
    assert (await merchant.request("POST", "/v1/payouts", payout_form(connection, 200_000))).status == 409

    for _ in range(2):
        cancelled = (await call(merchant, waiting, "cancel", {"reason": "The wrong account"})).json
        assert (cancelled["status"], cancelled["failure"]["code"]) == ("failed", "cancelled")

    assert (await call(merchant, waiting, "otp", {"otp": OTP})).status == 409
    assert (await call(merchant, waiting, "resend-otp")).status == 409
    after = (await call(merchant, waiting, "refresh")).json  # The provider still says that it waits.
    assert (after["status"], after["needs_otp"], connection.money) == ("failed", False, [])
    assert (await merchant.event_types()).count("payout.failed") == 1
    assert str(await merchant.get(f"/v1/payouts/{waiting['id']}/timeline")).count("The wrong account") == 1
    await pay_out(connection, 400_000)


async def test_it_can_be_cancelled_at_once_after_a_wrong_password_even_if_the_provider_is_down(
    merchant, connection, waiting
):
    assert (await call(merchant, waiting, "otp", {"otp": "000000"})).status == 422
    connection.simulator.plan.request = "outage"

    assert (await call(merchant, waiting, "cancel")).json["status"] == "failed"


async def test_a_cancelled_transfer_that_is_approved_at_the_dashboard_is_booked_late(
    world, merchant, connection, waiting
):
    await call(merchant, waiting, "cancel")

    connection.simulator.end_payout(connection.simulator.payouts[0], "paid")
    await world.until_idle()

    after = await merchant.fresh("payouts", waiting)
    assert (after["status"], after["late"]) == ("completed", True)
    await assert_books_agree(connection)


async def test_one_that_was_approved_without_our_hearing_is_not_cancelled(merchant, connection, waiting):
    connection.simulator.plan.drop = 1
    connection.simulator.end_payout(connection.simulator.payouts[0], "paid")

    assert (await call(merchant, waiting, "cancel")).status == 409

    after = await merchant.fresh("payouts", waiting)
    assert (after["status"], after["late"]) == ("completed", False)


async def test_it_is_not_cancelled_while_a_password_is_on_its_way(world, merchant, connection, waiting, monkeypatch):
    rail = type((await world.engine.connections.by_id(connection.id)).rail)
    submit, left, arrive = rail.submit_otp, asyncio.Event(), asyncio.Event()

    async def slowly(self, transfer, otp):
        if otp == OTP:
            left.set()
            await arrive.wait()
        return await submit(self, transfer, otp)

    monkeypatch.setattr(rail, "submit_otp", slowly)
    giving = asyncio.create_task(call(merchant, waiting, "otp", {"otp": OTP}))
    await left.wait()
    wrong = await call(merchant, waiting, "otp", {"otp": "000000"})  # Its refusal says nothing about the other.
    cancel = await call(merchant, waiting, "cancel")
    arrive.set()

    assert (wrong.status, cancel.status, (await giving).status) == (422, 409, 200)
    await wait_out(world, rounds=1)
    after = await merchant.fresh("payouts", waiting)
    assert (after["status"], after["late"]) == ("completed", False)


async def test_a_password_that_a_cancellation_overtakes_never_leaves(merchant, connection, waiting, monkeypatch):
    checked, go_on = asyncio.Event(), asyncio.Event()

    async def pause(*_):
        checked.set()
        await go_on.wait()

    monkeypatch.setattr(credit, "is_gone", pause)
    giving = asyncio.create_task(call(merchant, waiting, "otp", {"otp": OTP}))
    await checked.wait()
    cancel = await call(merchant, waiting, "cancel")
    go_on.set()

    assert (cancel.status, (await giving).status, connection.money) == (200, 409, [])


async def test_after_an_unanswered_password_only_the_providers_later_word_allows_cancelling(
    world, merchant, connection, waiting
):
    plan = connection.simulator.plan
    plan.request = "outage"
    assert (await call(merchant, waiting, "otp", {"otp": OTP})).status == 502
    plan.request = "answer"
    assert (await call(merchant, waiting, "cancel")).status == 409
    await world.advance(minutes=3)
    plan.request = "outage"
    assert (await call(merchant, waiting, "cancel")).status == 409

    plan.request = "answer"

    assert (await call(merchant, waiting, "cancel")).json["status"] == "failed"


async def test_the_password_is_sent_again_and_then_releases_the_money(merchant, connection, waiting):
    for _ in range(2):
        await merchant.post(f"/v1/payouts/{waiting['id']}/resend-otp", key="once")
    assert [each.otps_resent for each in connection.simulator.payouts] == [1]

    await call(merchant, waiting, "otp", {"otp": OTP})

    await merchant.becomes("payouts", waiting, "completed")
    await assert_books_agree(connection)


async def test_a_resend_that_fails_says_why(merchant, connection, waiting):
    connection.simulator.plan.request = "outage"
    assert (await call(merchant, waiting, "resend-otp")).status == 502

    connection.simulator.plan.request, connection.simulator.plan.drop = "answer", 1
    connection.simulator.end_payout(connection.simulator.payouts[0], "failed", "abandoned")

    assert (await call(merchant, waiting, "resend-otp")).status == 409
    assert (await merchant.fresh("payouts", waiting))["status"] == "failed"
