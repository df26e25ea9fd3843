"""Where money goes."""

import asyncio
from datetime import timedelta

import pytest


async def test_case_spaces_and_dashes_do_not_matter(merchant, mpesa):
    customer = await merchant.customer("AB102")

    await mpesa.confirm("UAA1000001", 400, " ab-102 ")

    assert (await merchant.fresh("customers", customer))["balances"] == {"KES": 40_000}
    twin = await merchant.request("POST", "/v1/customers", {"account_number": "ab 102", "name": "Another"})
    assert (twin.status, twin.json["customer"]) == (409, customer["id"])


async def test_an_unknown_account_waits_in_suspense_and_is_resolved_once(merchant, mpesa):
    one, other = await merchant.customer("AB102"), await merchant.customer("AB103")
    await mpesa.confirm("UAA1000001", 400, "AB1O2")
    (review,) = await merchant.open_reviews()
    assert (review["kind"], (await merchant.all("entries"))[0]["credit"]) == ("unmatched", "suspense")

    path = f"/v1/reviews/{review['id']}/resolve"
    replies = await asyncio.gather(
        *(merchant.request("POST", path, {"customer": each["id"]}) for each in [one, other] * 4)
    )

    assert sorted(reply.status for reply in replies) == [200] * 4 + [409] * 4
    assert sorted([await merchant.credit(one), await merchant.credit(other)]) == [0, 40_000]
    assert await merchant.open_reviews() == []


async def test_a_till_confirmation_ahead_of_its_callback_still_pays_the_order(merchant):
    till = await merchant.connect("mpesa", credentials={"till_number": "5550001"})
    payment = await till.pay(order="A-1")
    assert (till.charges[0].request["PartyB"], till.charges[0].request["TransactionType"]) == (
        "5550001",
        "CustomerBuyGoodsOnline",
    )

    await till.confirm("UAA1000001", 1000, "")
    assert len(await merchant.open_reviews()) == 1
    await till.call_back(payment, "UAA1000001")

    assert [order["status"] for order in await merchant.all("orders")] == ["paid"]
    assert (await merchant.fresh("payments", payment))["status"] == "completed"
    assert len(await merchant.all("receipts")) == 1
    assert await merchant.open_reviews() == []


async def test_a_reference_that_fits_two_owners_is_not_guessed(merchant, mpesa):
    customer, order = await merchant.customer("1001"), await merchant.order("10-01")

    await mpesa.confirm("UAA1000001", 1000, "1001")

    (review,) = await merchant.open_reviews()
    assert "more than one" in review["summary"]
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"order": "10-01"})
    assert (await merchant.fresh("orders", order))["status"] == "paid"
    assert await merchant.credit(customer) == 0


async def test_a_spent_push_code_still_leads_to_its_customer(merchant, mpesa):
    customer = await merchant.customer("AB102")
    payment = await mpesa.pay(order="A-1", customer="AB102")
    await mpesa.call_back(payment, "UAA1000001")

    await mpesa.confirm("UAA1000002", 250, payment["code"].lower())

    assert await merchant.credit(customer) == 25_000


async def test_a_surplus_with_no_customer_stays_in_suspense_until_assigned(merchant, mpesa):
    customer, order = await merchant.customer("AB102"), await merchant.order("INV-7")
    await mpesa.confirm("UAA1000001", 1200, "INV-7")

    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"customer": "AB102"})

    assert (await merchant.fresh("orders", order))["status"] == "paid"
    assert await merchant.credit(customer) == 20_000


async def test_a_provider_who_contradicts_a_clerk_opens_a_review(merchant, mpesa):
    chosen, true = await merchant.customer("AB102"), await merchant.customer("AB103")
    payment = await mpesa.pay(customer="AB103")
    await mpesa.confirm("UAA1000001", 1000, "")
    (review,) = await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"customer": "AB102"})

    await mpesa.call_back(payment, "UAA1000001")

    assert [review["kind"] for review in await merchant.open_reviews()] == ["owner_differs"]
    assert (await merchant.credit(chosen), await merchant.credit(true)) == (100_000, 0)


async def test_reassigning_moves_the_credit_and_a_repeated_notice_leaves_it(merchant, mpesa):
    typed, meant = await merchant.customer("AB102"), await merchant.customer("AB103")
    await mpesa.confirm("UAA1000001", 400, "AB102")
    (receipt,) = await merchant.all("receipts")

    for _ in range(2):
        await merchant.post(f"/v1/receipts/{receipt['id']}/assign", {"customer": "AB103"})
    await mpesa.confirm("UAA1000001", 400, "AB102")

    assert (await merchant.credit(typed), await merchant.credit(meant)) == (0, 40_000)
    assert (await merchant.event_types()).count("receipt.assigned") == 1
    assert await merchant.open_reviews() == []


async def test_a_remembered_payer_needs_no_second_review_but_a_masked_one_is_not_remembered(merchant, mpesa):
    customer = await merchant.customer("AB102")
    await mpesa.confirm("UAA1000001", 100, "", MSISDN="254700000007")
    await mpesa.confirm("UAA1000002", 200, "")
    whole, masked = await merchant.open_reviews()
    form = {"customer": "AB102", "remember_payer": True}

    await merchant.post(f"/v1/reviews/{whole['id']}/resolve", form)
    refused = await merchant.request("POST", f"/v1/reviews/{masked['id']}/resolve", form)
    await mpesa.confirm("UAA1000003", 400, "", MSISDN="254700000007")

    assert refused.status == 422
    assert await merchant.credit(customer) == 50_000
    assert await merchant.open_reviews() == [masked]


async def test_a_shared_connection_books_strangers_without_a_review(merchant):
    shared = await merchant.connect("mpesa", shared=True)
    payment = await shared.pay(order="A-1")

    await shared.confirm("UAA1000001", 300, "THEIRS")
    await shared.confirm("UAA1000002", 1000, "")
    await shared.call_back(payment, "UAA1000002")

    assert (await merchant.all("entries"))[0]["credit"] == "others"
    assert [order["status"] for order in await merchant.all("orders")] == ["paid"]
    assert await merchant.all("reviews") == []


async def test_money_from_before_books_from_is_noted_and_not_credited(world, merchant):
    customer, now = await merchant.customer("AB102"), world.clock.now()
    watched = await merchant.connect("mpesa", books_from=(now + timedelta(days=1)).isoformat())
    unset = await merchant.connect("mpesa")

    await watched.confirm("UAA1000001", 100, "AB102")
    await unset.confirm("UAA1000002", 200, "AB102", at=now - timedelta(days=30))

    assert [notice["outcome"] for notice in await merchant.all("notices")] == ["earlier", "booked"]
    assert await merchant.credit(customer) == 20_000


async def test_a_virtual_account_deposit_goes_to_the_customer_with_that_number(world, merchant, paystack):
    customer = await merchant.customer("9900000001")
    paystack.simulator.plan.copies = 3

    await paystack.simulator.deposit(paystack.account, 1_000_000, "9900000001")
    await world.until_idle()

    (receipt,) = await merchant.all("receipts")
    assert (await merchant.credit(customer, "NGN"), receipt["fee_minor"]) == (1_000_000, 15_000)
    assert all("AUTH_" not in notice["body"] for notice in await merchant.all("notices"))


@pytest.mark.parametrize("ending", ["cancelled", "paid"])
async def test_an_order_that_has_ended_gives_its_reference_back(merchant, mpesa, ending):
    customer, order = await merchant.customer("1001"), await merchant.order("10-01")
    if ending == "cancelled":
        await merchant.post(f"/v1/orders/{order['id']}/cancel")
    else:
        await merchant.post("/v1/receipts", {"amount_minor": 100_000, "currency": "KES", "order": "10-01"})

    await mpesa.confirm("UAA1000001", 1000, "1001")

    assert (await merchant.credit(customer), await merchant.open_reviews()) == (100_000, [])


async def test_a_customer_who_pays_from_their_own_phone_is_not_held_up_by_a_strangers_order(merchant, mpesa):
    customer = await merchant.customer("1001", phone="0700000001")
    await merchant.order("1001")

    await mpesa.confirm("UAA1000001", 1000, "1001")

    assert (await merchant.credit(customer), await merchant.open_reviews()) == (100_000, [])


@pytest.mark.parametrize(
    ("typed", "shillings", "cancel_other", "paid_minor"),
    [
        ("INV-001", 1000, False, 100_000),
        ("inv001", 400, True, 40_000),
        ("inv001", 1000, False, 0),
        ("INV-001", 400, False, 0),
    ],
)
async def test_two_orders_spelt_alike_are_told_apart_only_by_evidence(
    merchant, mpesa, typed, shillings, cancel_other, paid_minor
):
    order, other = await merchant.order("INV-001"), await merchant.order("inv 001")
    if cancel_other:
        await merchant.post(f"/v1/orders/{other['id']}/cancel")

    await mpesa.confirm("UAA1000001", shillings, typed)

    assert (await merchant.fresh("orders", order))["paid_minor"] == paid_minor
    named = ["order INV-001 and order inv 001" in each["summary"] for each in await merchant.open_reviews()]
    assert named == ([] if paid_minor else [True])


async def test_two_orders_of_one_customer_under_one_reference_still_credit_that_customer(merchant, mpesa):
    customer = await merchant.customer("AB102")
    for reference in ("INV-001", "inv 001"):
        await merchant.order(reference, customer="AB102")

    await mpesa.confirm("UAA1000001", 1000, "inv001")

    assert (await merchant.credit(customer), await merchant.open_reviews()) == (100_000, [])
