"""Payouts and listeners that the released version stored."""

from tests.support.helpers import eventually
from tests.support.money_out import paid_in, pay_out


async def test_a_transfer_that_was_waiting_for_its_password_can_be_cancelled(released):
    merchant = await released.merchant("--payouts")
    paystack = await merchant.connect("paystack")
    paystack.simulator.plan.payout = "otp"
    payout = await pay_out(paystack)

    async def waits():
        return (await merchant.fresh("payouts", payout))["needs_otp"]

    await eventually(waits)
    await released.upgrade()

    cancelled = await merchant.post(f"/v1/payouts/{payout['id']}/cancel")
    assert (cancelled["status"], cancelled["customer"]) == ("failed", None)


async def test_subscriptions_from_before_the_upgrade_follow_a_payout_that_is_paid_late(released):
    merchant = await released.merchant("--payouts")
    customer, paystack = await merchant.customer("AB102"), await merchant.connect("paystack")
    plan = await merchant.post(
        "/v1/plans", {"name": "Home", "amount_minor": 100_000, "currency": "NGN", "period": "P30D"}
    )
    subscription = await merchant.post("/v1/subscriptions", {"customer": "AB102", "plan": plan["id"]})
    await paid_in(paystack, 60_000, customer="AB102")

    world = await released.upgrade()
    paystack.simulator.plan.payout = "otp"
    payout = await pay_out(paystack, 60_000, customer="AB102")
    await paid_in(paystack, 40_000, customer="AB102")
    await world.until_idle()
    await merchant.post(f"/v1/payouts/{payout['id']}/cancel")
    await merchant.becomes("subscriptions", subscription, "active")
    paystack.simulator.end_payout(paystack.simulator.payouts[0], "paid")
    await world.until_idle()

    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (0, [])


async def test_payouts_abroad_that_wait_across_the_upgrade_are_paid_and_still_open(released):
    merchant = await released.merchant("--payouts")
    flutterwave, paystack = await merchant.connect("flutterwave"), await merchant.connect("paystack")
    flutterwave.simulator.plan.payout = paystack.simulator.plan.payout = "waits"
    wallet = {"bank_code": "MTN", "account": "233551234987", "name": "Ama Owusu"}
    sent = {flutterwave: wallet, paystack: {"bank_code": "040100", "account": "0123456789"}}
    payouts = {line: await pay_out(line, currency="GHS", destination=to) for line, to in sent.items()}

    async def have_left():
        return all(line.simulator.payouts for line in sent)

    await eventually(have_left)
    await released.upgrade()

    for line, to in sent.items():
        line.simulator.end_payout(line.simulator.payouts[0], "paid")
        await merchant.becomes("payouts", payouts[line], "completed")
        assert (await merchant.fresh("payouts", payouts[line]))["destination"] == to
        await merchant.becomes("payouts", await pay_out(line, currency="GHS", destination=to), "processing")
    assert len((await merchant.get(f"/v1/connections/{paystack.id}/banks?country=GH"))["data"]) == 4
