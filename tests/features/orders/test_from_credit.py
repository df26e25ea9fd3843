"""One transfer for two orders pays both."""

import asyncio

import pytest

from tests.features.reconciliation.statements import review_kinds
from tests.support.corrections import answered, correct, enter, ledger, order_events, reverse, state, void


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("AB102")


async def from_credit(merchant, order, expect=200):
    return await answered(merchant, f"/v1/orders/{order['id']}/pay-from-credit", None, expect)


async def assign(merchant, receipt, expect=200, **form):
    return await answered(merchant, f"/v1/receipts/{receipt['id']}/assign", form, expect)


async def transfer_for_two(merchant, mpesa, first_owner, second_owner):
    """KES 3,000, assigned to the first of two orders of 1,000 and 2,000."""
    first, second = await merchant.order("A-1", **first_owner), await merchant.order("A-2", 200_000, **second_owner)
    await mpesa.confirm("UAA1000001", 3000, "TWO ORDERS")
    (receipt,) = await merchant.all("receipts")
    await assign(merchant, receipt, order="A-1")
    return receipt, first, second


THEIRS = {"customer": "AB102"}


async def test_a_surplus_that_is_credit_pays_the_second_order(merchant, mpesa, customer):
    receipt, first, second = await transfer_for_two(merchant, mpesa, THEIRS, THEIRS)
    prompt = await mpesa.pay(200_000, order="A-2")

    assert (await assign(merchant, receipt, 409, order="A-2"))["order"] == first["id"]
    await asyncio.gather(*(from_credit(merchant, second) for _ in range(4)))

    assert [await state(merchant, each) for each in (first, second)] == [("paid", 100_000), ("paid", 200_000)]
    assert (await merchant.credit(customer), await order_events(merchant)) == (0, ["order.paid"] * 2)
    assert (await merchant.fresh("payments", prompt))["status"] == "cancelled"
    await mpesa.call_back(prompt, "UAA1000002")
    assert await merchant.credit(customer) == 200_000


@pytest.mark.parametrize("second_owner", [{}, THEIRS])
@pytest.mark.parametrize("by", ["receipt", "review"])
async def test_a_surplus_in_suspense_pays_the_second_order(merchant, mpesa, customer, second_owner, by):
    receipt, first, second = await transfer_for_two(merchant, mpesa, {}, second_owner)
    (review,) = await merchant.open_reviews()

    path = f"/v1/receipts/{receipt['id']}/assign" if by == "receipt" else f"/v1/reviews/{review['id']}/resolve"
    for _ in range(2):
        await merchant.post(path, {"order": "A-2"})
    await mpesa.confirm("UAA1000001", 3000, "TWO ORDERS")

    assert [await state(merchant, each) for each in (first, second)] == [("paid", 100_000), ("paid", 200_000)]
    assert (await order_events(merchant), await review_kinds(merchant)) == (["order.paid"] * 2, [])
    part = await reverse(merchant, receipt, 500)
    assert [await state(merchant, each) for each in (first, second)] == [("paid", 100_000), ("paid", 150_000)]
    assert await merchant.world.broken() == {}
    await void(merchant, part)
    assert await state(merchant, second) == ("paid", 200_000)
    await reverse(merchant, receipt)
    assert [await state(merchant, each) for each in (first, second)] == [("reversed", 0)] * 2


async def test_a_surplus_in_suspense_can_become_credit_first(merchant, mpesa, customer):
    receipt, first, second = await transfer_for_two(merchant, mpesa, {}, THEIRS)
    (review,) = await merchant.open_reviews()

    await assign(merchant, receipt, 409, customer="AB102")
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", THEIRS)
    await from_credit(merchant, second)

    assert await ledger(merchant) == {"provider": -300_000, "order": 300_000}
    assert await state(merchant, first) == ("paid", 100_000)


async def test_a_surplus_that_paid_part_of_an_order_returns_when_that_is_cancelled(merchant, mpesa):
    await transfer_for_two(merchant, mpesa, {}, {})
    large, (review,) = await merchant.order("A-3", 500_000), await merchant.open_reviews()
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"order": "A-3"})

    await merchant.post(f"/v1/orders/{large['id']}/cancel")

    assert await ledger(merchant) == {"provider": -300_000, "order": 100_000, "suspense": 200_000}


@pytest.mark.parametrize("owner", [{}, THEIRS])
async def test_the_whole_receipt_moves_when_the_clerk_says_so(merchant, mpesa, customer, owner):
    receipt, first, second = await transfer_for_two(merchant, mpesa, owner, owner)

    await assign(merchant, receipt, order="A-2", reverse_order=True)

    assert [await state(merchant, each) for each in (first, second)] == [("reversed", 0), ("paid", 200_000)]


async def test_if_the_transfer_is_reversed_later_the_customer_owes_with_a_review(merchant, mpesa, customer):
    receipt, first, second = await transfer_for_two(merchant, mpesa, THEIRS, THEIRS)
    await from_credit(merchant, second)

    reversal = await reverse(merchant, receipt)

    assert [await state(merchant, each) for each in (first, second)] == [("reversed", 0), ("paid", 200_000)]
    assert (await merchant.credit(customer), await review_kinds(merchant)) == (-200_000, ["negative_balance"])
    await void(merchant, reversal)
    assert (await merchant.credit(customer), await review_kinds(merchant)) == (0, [])


async def test_orders_that_race_for_one_credit_never_overdraw_it(merchant, customer):
    await enter(merchant, 2500, **THEIRS)
    orders = [await merchant.order(f"A-{number}", **THEIRS) for number in range(5)]

    replies = await asyncio.gather(
        *(merchant.request("POST", f"/v1/orders/{each['id']}/pay-from-credit") for each in orders)
    )

    assert sorted(reply.status for reply in replies) == [200, 200, 409, 409, 409]
    assert await merchant.credit(customer) == 50_000


async def test_an_order_that_credit_cannot_pay_is_refused(merchant, customer):
    plan = await merchant.post(
        "/v1/plans", {"name": "Home", "amount_minor": 900_000, "currency": "KES", "period": "P1M"}
    )
    line = await merchant.post("/v1/subscriptions", {"customer": customer["id"], "plan": plan["id"]})
    await enter(merchant, 1500, **THEIRS)
    cancelled, paid = await merchant.order("C", **THEIRS), await merchant.order("P", **THEIRS)
    await merchant.post(f"/v1/orders/{cancelled['id']}/cancel")
    await enter(merchant, 1000, order="P")

    for order in (
        cancelled,
        paid,
        await merchant.order("Guest"),
        await merchant.order("Large", 150_001, **THEIRS),
        await merchant.order("Naira", 100, "NGN", **THEIRS),
        await merchant.order("Line", subscription=line["id"]),
    ):
        await from_credit(merchant, order, 409)
    assert await merchant.credit(customer) == 150_000


@pytest.mark.parametrize("end", ["reversed", "cancelled"])
async def test_an_order_that_ends_unpaid_returns_the_credit_that_it_took(merchant, customer, end):
    order = await merchant.order("A-1", **THEIRS)
    part = await enter(merchant, 400, order="A-1")
    await enter(merchant, 600, **THEIRS)
    await from_credit(merchant, order)

    if end == "reversed":
        await reverse(merchant, part)
    else:
        await correct(merchant, part, 40)
        await merchant.post(f"/v1/orders/{order['id']}/cancel")

    assert await state(merchant, order) == (end, 0)
    assert await merchant.credit(customer) == (60_000 if end == "reversed" else 64_000)
