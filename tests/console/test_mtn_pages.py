"""A tenant in Kenya with an MTN account in Cameroon, whose currency names no country."""

from tests.console.test_pay import turn_on
from tests.support.console import Visitor, signed_in
from tests.support.money_out import assert_books_agree


async def test_the_form_names_countries_and_chooses_none(merchant):
    path = "/console/setup/connections/new/mtn"
    page = await (await signed_in(merchant)).get(path)

    assert '<option value="mtnuganda">Uganda<' in page.html
    assert page.form(path).values["credentials.target_environment"] == ""


async def test_a_payer_is_prompted_and_an_owner_sees_whose_wallet_is_paid(world, merchant):
    connection = await merchant.connect("mtn", credentials={"target_environment": "mtncameroon"})
    customer, path = await merchant.customer("AC-1"), await turn_on(merchant, connection, currency="XAF")
    payer, owner = await Visitor.arrive(world), await signed_in(merchant)

    page = await payer.get(path)
    assert "MTN MoMo" in page.text
    await payer.send(page.form(path), {"account": "AC-1", "amount": "1500", "phone": "671 23 45 67"})
    (charge,) = connection.charges
    connection.simulator.approve(charge)
    await world.until_idle()
    assert (charge.payer, await merchant.credit(customer, "XAF")) == ("237671234567", 1500)

    async def preview(phone):
        new = "/console/payouts/new?to=phone"
        return await owner.submit(new, "Continue", {"destination.phone": phone}, amount="700", currency="XAF")

    assert "gave no name for this account" in (await preview("671230000")).text
    page = await preview("671234568")
    assert "Name on the account Sand Box" in page.text
    await owner.send(page.form("Send XAF 700"))
    await world.until_idle()
    assert [(each.amount_minor, each.payer) for each in connection.money][1:] == [(700, "237671234568")]
    await assert_books_agree(connection)
