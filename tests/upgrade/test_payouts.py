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
