"""What is particular to Paystack's lists, and to money that leaves its accounts."""

from datetime import timedelta

import pytest

from risiti.testing.sandbox.simulator import OTP
from tests.support.money_out import paid_in, pay_out


@pytest.fixture
async def receipt(paystack):
    return await paid_in(paystack, order="A-1")


async def booked(connection, direction):
    return [
        each["amount_minor"] for each in await connection.merchant.all("receipts") if each["direction"] == direction
    ]


async def pull(connection, **window):
    await connection.merchant.post(f"/v1/connections/{connection.id}/reconcile", window)


@pytest.mark.settings(worker=False)
async def test_a_pull_finds_a_checkout_that_was_paid_days_after_it_was_opened(world, merchant, paystack):
    paystack.simulator.plan.drop = 1
    payment = await paystack.pay()
    await world.advance(days=5)
    paystack.simulator.approve(paystack.charges[0])

    await pull(paystack, since=(world.clock.now() - timedelta(hours=1)).isoformat())

    assert (await merchant.fresh("payments", payment))["status"] == "completed"


async def test_a_pull_reads_every_page_of_payments_and_of_their_refunds(paystack):
    paystack.simulator.plan.drop = 1
    for amount_minor in range(10_000, 10_101):
        paystack.simulator.take_back(await paystack.simulator.deposit(paystack.account, amount_minor, "9900000001"))

    await pull(paystack)

    assert sorted(await booked(paystack, "in")) == sorted(await booked(paystack, "out")) == [*range(10_000, 10_101)]


async def test_a_payment_under_paystacks_minimum_is_refused_before_paystack_is_asked(merchant, paystack):
    for currency, smallest in (("NGN", 5000), ("USD", 200), ("GHS", 10)):
        reply = await merchant.request("POST", "/v1/payments", paystack.form(smallest - 1, currency=currency))
        assert (reply.status, "no less than" in reply.json["detail"]) == (422, True)
        assert (await paystack.pay(smallest, currency=currency))["checkout_url"]


async def test_a_wrong_one_time_password_leaves_the_transfer_waiting(world, merchant, paystack):
    paystack.simulator.plan.payout = "otp"
    payout = await pay_out(paystack)
    await world.until_idle()

    wrong = await merchant.request("POST", f"/v1/payouts/{payout['id']}/otp", {"otp": "000000"})
    assert (wrong.status, (await merchant.fresh("payouts", payout))["needs_otp"], paystack.money) == (422, True, [])
    await merchant.post(f"/v1/payouts/{payout['id']}/otp", {"otp": OTP})

    await merchant.becomes("payouts", payout, "completed")
    assert await booked(paystack, "out") == [300_000]


async def test_a_password_that_lapses_is_found_by_asking(world, merchant, paystack):
    paystack.simulator.plan.payout = "otp"
    payout = await pay_out(paystack)
    await world.until_idle()

    paystack.simulator.end_payout(paystack.simulator.payouts[0], "failed", "abandoned")
    await world.advance(minutes=1)

    failed = await merchant.fresh("payouts", payout)
    assert (failed["status"], failed["failure"]["code"], paystack.simulator.callbacks) == ("failed", "abandoned", [])


async def test_an_account_that_does_not_exist_fails_before_any_transfer(merchant, paystack):
    payout = await pay_out(paystack, destination={"bank_code": "044", "account": "0000000000"})

    failed = await merchant.becomes("payouts", payout, "failed")

    assert (failed["failure"]["class"], paystack.simulator.payouts) == ("decline", [])


async def test_two_equal_refunds_in_older_events_are_two(world, merchant, paystack, receipt):
    paystack.simulator.outgoing.older_refund_events, paystack.simulator.plan.copies = True, 2

    refunds = [await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 30_000}) for _ in range(2)]
    await world.until_idle()

    assert [(await merchant.fresh("refunds", each))["status"] for each in refunds] == ["completed"] * 2
    assert await booked(paystack, "out") == [30_000, 30_000]


async def test_a_refund_in_xof_is_sent_in_hundredths(world, merchant, paystack):
    receipt = await paid_in(paystack, 5000, currency="XOF")

    await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 2000})
    await world.until_idle()

    assert (paystack.simulator.payouts[0].request["amount"], await booked(paystack, "out")) == (200_000, [2000])


@pytest.mark.parametrize("amount_minor", [100_000, 40_000])
async def test_a_lost_dispute_and_the_refund_that_pays_it_are_one_loss(
    world, merchant, paystack, receipt, amount_minor
):
    dispute = paystack.simulator.outgoing.open_dispute(paystack.money[0], amount_minor)
    await world.until_idle()
    assert [review["kind"] for review in await merchant.open_reviews()] == ["concern"]

    paystack.simulator.outgoing.resolve_dispute(paystack.money[0], dispute, "auto-accepted")
    await world.until_idle()
    assert await booked(paystack, "out") == [amount_minor]
    await pull(paystack)
    await world.until_idle()

    assert (await booked(paystack, "out"), await merchant.open_reviews()) == ([amount_minor], [])
