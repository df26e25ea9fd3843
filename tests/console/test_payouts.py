"""Paying out a customer's credit, and a transfer that waits for its one-time password."""

from tests.support.console import signed_in
from tests.support.money_out import paid_in


async def test_a_payout_from_credit_shows_its_effect_and_can_be_cancelled_at_its_password(world, merchant, paystack):
    owner, customer = await signed_in(merchant), await merchant.customer("AB102")
    await paid_in(paystack, 100_000, customer="AB102")
    paystack.simulator.plan.payout = "otp"
    to = {"destination.bank_code": "058", "destination.account": "0123456789", "destination.name": "A LEAVER"}

    async def ask(amount):
        new = "/console/payouts/new?to=bank"
        return await owner.submit(new, "Continue", to, amount=amount, currency="ngn", customer="ab102")

    assert "has only NGN 1,000.00 of credit" in (await ask("1,200")).text
    page = await ask("700")
    assert "Their credit goes from NGN 1,000.00 to NGN 300.00." in page.text
    path = (await owner.send(page.form("Send NGN 700.00"))).path
    await world.until_idle()
    assert await merchant.credit(customer, "NGN") == 30_000
    assert "NGN 700.00" in (await owner.get(f"/console/customers/{customer['id']}")).text

    await owner.submit(path, "Send the password again")
    assert paystack.simulator.payouts[0].otps_resent == 1
    page = await owner.confirm(path, "Cancel the payout", reason="The wrong account")

    assert ("The wrong account" in page.text, "Release the money" in page.text) == (True, False)
    assert await merchant.credit(customer, "NGN") == 100_000
