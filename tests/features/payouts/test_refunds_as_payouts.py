"""Money that goes back to its payer by a payout is booked once, and comes off what it paid for."""

import pytest

from tests.support.console import signed_in
from tests.support.money_out import assert_books_agree, paid_in, pay_out, wait_out


async def order_of(merchant):
    (order,) = await merchant.all("orders")
    return order["status"], order["paid_minor"]


async def test_an_airtel_order_is_refunded_to_its_payer_in_parts_by_api_and_console(world, merchant):
    airtel, owner = await merchant.connect("airtel"), await signed_in(merchant)
    receipt = await paid_in(airtel, 9900, order="Z-1")
    airtel.simulator.plan.payout = "fails"
    await merchant.post("/v1/refunds", {"receipt": receipt["id"]})
    await wait_out(world, rounds=1)
    assert await order_of(merchant) == ("paid", 9900)

    airtel.simulator.plan.payout = "pays"
    part = await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 900})
    await wait_out(world, rounds=1)
    assert (part["destination"], await order_of(merchant)) == ({"phone": receipt["payer_phone"]}, ("paid", 9000))

    asked = await owner.submit(f"/console/receipts/{receipt['id']}/refund", "Continue")
    assert receipt["payer_phone"][-3:] in asked.text
    await owner.send(asked.form("Refund "))
    await wait_out(world, rounds=1)

    again = await merchant.request("POST", f"/v1/receipts/{receipt['id']}/reverse", {"reason": "Refunded"})
    assert (await order_of(merchant), again.status, await merchant.open_reviews()) == (("reversed", 0), 409, [])
    await assert_books_agree(airtel)


@pytest.mark.parametrize("heard", ["by its result", "never", "from a clerk"])
async def test_part_of_an_mpesa_payment_goes_by_b2c_and_its_statement_row_adds_nothing(world, merchant, heard):
    mpesa = await merchant.connect("mpesa")
    receipt = await paid_in(mpesa, 100_000, order="K-1")
    form = {"receipt": receipt["id"], "amount_minor": 40_000}
    assert "`destination`" in (await merchant.request("POST", "/v1/refunds", form)).json["detail"]
    mpesa.simulator.plan.drop = heard != "by its result"
    refund = await merchant.post("/v1/refunds", form | {"destination": dict(mpesa.simulator.destination)})
    await world.until_idle()
    if heard == "from a clerk":
        await wait_out(world, rounds=2, seconds=1000)
        (review,) = await merchant.open_reviews()
        await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "paid", "code": mpesa.money[-1].number})

    await merchant.post(f"/v1/statements?connection={mpesa.id}", data=mpesa.simulator.statement(mpesa.account))

    assert ((await merchant.fresh("refunds", refund))["status"], await order_of(merchant)) == (
        "completed",
        ("paid", 60_000),
    )
    await assert_books_agree(mpesa)


async def test_an_owner_refunds_part_of_an_mpesa_payment_to_a_phone(world, merchant, mpesa):
    owner, receipt = await signed_in(merchant), await paid_in(mpesa, 100_000, order="K-1")
    path = f"/console/receipts/{receipt['id']}/refund"
    refused = await owner.submit(path, "Continue", amount="400")
    assert ("To refund a part" in refused.text, "`" in refused.text) == (True, False)

    asked = await owner.submit(path, "Continue", {"destination.phone": "0700000004"}, amount="400")
    await owner.send(asked.form("Refund "))
    await world.until_idle()

    assert await order_of(merchant) == ("paid", 60_000)


async def test_a_refund_that_the_bank_sends_back_is_the_orders_money_again(world, merchant):
    paystack = await merchant.connect("paystack")
    receipt = await paid_in(paystack, 100_000, order="N-1")
    form = {"receipt": receipt["id"], "amount_minor": 40_000, "destination": dict(paystack.simulator.destination)}
    refund = await merchant.post("/v1/refunds", form)
    await merchant.becomes("refunds", refund, "completed")
    assert await order_of(merchant) == ("paid", 60_000)

    paystack.simulator.end_payout(paystack.simulator.payouts[0], "returned")

    await merchant.becomes("refunds", refund, "reversed")
    assert await order_of(merchant) == ("paid", 100_000)
    entries = await merchant.all("entries")
    for account in ("payouts", "returns"):
        assert (
            sum(each["amount_minor"] * ((each["debit"] == account) - (each["credit"] == account)) for each in entries)
            == 0
        )
    await assert_books_agree(paystack)


async def test_reversing_a_payment_that_a_plain_payout_returned_takes_that_payouts_money(world, merchant):
    airtel = await merchant.connect("airtel")
    receipt = await paid_in(airtel, 9900, order="Z-1")
    payout = await pay_out(airtel, 9900, destination={"phone": receipt["payer_phone"]})
    await wait_out(world, rounds=1)
    path, left = f"/v1/receipts/{receipt['id']}/reverse", (await merchant.fresh("payouts", payout))["receipt"]

    asked = await merchant.request("POST", path, {"reason": "Paid back"})
    assert (asked.status, asked.json["receipt"], await order_of(merchant)) == (409, left, ("paid", 9900))

    for _ in range(2):
        reversal = await merchant.post(path, {"reason": "Paid back", "same_as": left})
        assert (reversal["id"], reversal["reverses"], await order_of(merchant)) == (
            left,
            receipt["id"],
            ("reversed", 0),
        )
    await assert_books_agree(airtel)
