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


async def test_a_bank_abroad_is_picked_by_name_and_its_holder_is_shown(world, merchant):
    owner, line = await signed_in(merchant), await merchant.connect("flutterwave")
    ghana = "/console/payouts/new?to=bank&way=flutterwave-GH"
    page = await owner.get(ghana)
    assert ("GCB Bank" in page.text, "MTN" in page.text, "Continue" in page.text) == (True, False, False)
    to = {"destination.branch_code": "04010002", "destination.account": "0123456789", "destination.name": "Ama Owusu"}

    page = await owner.submit(f"{ghana}&bank=040100", "Continue", to | {"destination.account": "0000000"}, amount="70")
    assert "Flutterwave gave no name for this account. That does not show" in page.text
    edit = await owner.get(next(link for link in page.links if "edit=" in link))
    page = await owner.send(edit.form("Continue"), {"destination.account": "0123456789"})
    for words in ("GCB Bank", "Market Street", "Ghana", "The name on this account is RECIPIENT, and not Ama Owusu."):
        assert words in page.text
    await owner.send(page.form("Send GHS 70.00"))
    await world.until_idle()

    assert [(moved.amount_minor, moved.currency) for moved in line.money] == [(7000, "GHS")]
    assert line.simulator.payouts[0].request["destination_branch_code"] == "04010002"


async def test_a_wallets_network_is_asked_for_and_another_does_not_hide_a_repeat(merchant, paystack):
    owner, ghana = await signed_in(merchant), "/console/payouts/new?to=phone&way=paystack-GH"
    to = {"destination.phone": "055 123 4987"}

    assert "Network is needed" in (await owner.submit(ghana, "Continue", to, amount="70.50")).text
    page = await owner.submit(ghana, "Continue", to | {"destination.network": "mtn"}, amount="70.50")
    assert "+233551234987, MTN MoMo Name on the account RECIPIENT" in page.text
    assert "same recipient" not in page.text
    await owner.send(page.form("Send GHS 70.50"))

    page = await owner.submit(ghana, "Continue", to | {"destination.network": "telecel"}, amount="70.50")
    assert "to the same recipient" in page.text


async def test_with_no_list_of_banks_the_code_is_typed(merchant):
    owner = await signed_in(merchant)
    await merchant.connect("flutterwave", credentials={"secret_key": "wrong"})
    to = {"destination.bank_code": "CI059", "destination.branch_code": "CI05901", "destination.account": "0123456789"}

    page = await owner.get("/console/payouts/new?to=bank&way=flutterwave-CI")
    assert "gave no list" in page.text
    page = await owner.send(page.form("Continue"), to | {"destination.name": "Awa"}, amount="7000")

    assert "could not be asked whose account this is" in page.text
    assert page.form("Send XOF 7,000")
