import pytest

from tests.support.console import signed_in


@pytest.mark.parametrize(("heard", "button"), [(False, "Ask M-Pesa"), (True, "Send it to review")])
async def test_a_pasted_sms_on_a_shared_paybill_leads_to_its_account(world, merchant, heard, button):
    mpesa, customer = (
        await merchant.connect("mpesa", webhooks=heard, shared=True),
        await merchant.customer("AB102"),
    )
    owner, moved = await signed_in(merchant), await mpesa.simulator.deposit(mpesa.account, 40_000, "THEIRS")
    await world.until_idle()
    sms = f"{moved.number} Confirmed. Ksh400.00 sent to MFANO NET for account AB102 on 14/3/26 at 10:15 AM"

    page = await owner.send((await owner.get("/console/search", q=sms)).form(button))
    if "/lookups/" in page.path:  # The answer has not come yet.
        await world.advance(seconds=10)
        page = await owner.get(page.path)

    assert "is not credited to anyone, and waits in review" in page.text
    assert "The account in the payer's message" in page.text
    assert await merchant.credit(customer) == 0
