"""A payout's failure is worded for whoever sent it, and blames the connection only if that is at fault."""

from risiti.rails.calls import misconfigured, turned_away, unknown
from risiti.rails.payout_failures import for_sender
from tests.support.console import signed_in
from tests.support.money_out import pay_out, wait_out


async def test_a_mistyped_bank_is_the_destinations_fault(world, merchant):
    flutterwave = await merchant.connect("flutterwave")
    payout = await pay_out(flutterwave, destination={"bank_code": "085", "account": "0123456789"})
    await wait_out(world, rounds=2)

    failed = await merchant.fresh("payouts", payout)
    page = (await (await signed_in(merchant)).get(f"/console/payouts/{payout['id']}")).text
    assert (failed["status"], failed["failure"]["class"]) == ("failed", "decline")
    assert ["Unknown bank code" in page, "seller" in page, "set up wrongly" in page] == [True, False, False]
    assert (
        await world.db.fetchval(
            "SELECT call_failures + result_failures FROM breakers WHERE connection_id = $1", flutterwave.id
        )
        == 0
    )


def test_only_words_about_the_destination_make_a_refusal_a_decline():
    for said in ("Bad Request - Invalid PartyB", "Bank code is invalid", "Invalid destination account number"):
        assert for_sender(misconfigured("400", said).failure).kind == "decline"
    for said in ("Invalid key", "Your balance is not enough", "Source account number is invalid", None):
        assert for_sender(misconfigured("400", said).failure).kind == "config"
    for make in (misconfigured, turned_away, unknown):
        assert "payment" not in for_sender(make(None, None).failure).message
