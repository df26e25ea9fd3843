"""An order names the receipts whose money it holds, in its events as when it is read."""

import pytest

from tests.support.corrections import enter, void
from tests.support.money_out import paid_in

pytestmark = pytest.mark.settings(worker=False)


async def ids(merchant):
    return [each["id"] for each in await merchant.all("receipts")]


async def named(merchant, order, event_type):
    (event,) = [each for each in await merchant.all("events", type=event_type) if each["data"]["id"] == order["id"]]
    (listed,) = await merchant.all("orders", reference=order["reference"])
    read = await merchant.fresh("orders", order)
    assert event["data"]["receipts"] == read["receipts"] == listed["receipts"]
    return read["receipts"]


@pytest.mark.settings(worker=True)
async def test_the_event_of_a_paid_order_is_enough_to_refund_it(merchant, paystack):
    await paid_in(paystack, order="A-1")
    (event,) = await merchant.all("events", type="order.paid")

    refund = await merchant.post("/v1/refunds", {"receipt": event["data"]["receipts"][0]})

    await merchant.becomes("refunds", refund, "completed")
    await merchant.becomes("orders", event["data"], "reversed")
    assert await named(merchant, event["data"], "order.reversed") == []


async def test_every_part_is_named_and_money_that_came_too_late_is_not(merchant, mpesa):
    await merchant.customer("AB102")
    order = await merchant.order("A-1", customer="AB102")
    await mpesa.confirm("UAA1000001", 300, "A-1")
    await enter(merchant, 200, order="A-1")
    await mpesa.confirm("UAA1000002", 800, "A-1")
    await mpesa.confirm("UAA1000003", 1000, "A-1")
    parts = (await ids(merchant))[:3]

    await merchant.post("/v1/refunds", {"receipt": parts[0]})  # Until it is paid, the order keeps this money.

    assert await named(merchant, order, "order.paid") == parts


async def test_a_surplus_is_named_by_the_second_order_too_and_credit_by_its_sum(merchant, mpesa):
    await merchant.customer("AB102")
    first, second = await merchant.order("A-1"), await merchant.order("A-2")
    third = await merchant.order("A-3", customer="AB102")
    await mpesa.confirm("UAA1000001", 2000, "A-1")
    await mpesa.confirm("UAA1000002", 400, "A-3")
    await mpesa.confirm("UAA1000003", 600, "AB102")
    transfer, part, _ = await ids(merchant)

    await merchant.post(f"/v1/receipts/{transfer}/assign", {"order": "A-2"})
    paid = await merchant.post(f"/v1/orders/{third['id']}/pay-from-credit")

    assert [await named(merchant, each, "order.paid") for each in (first, second, third)] == [[transfer]] * 2 + [[part]]
    assert paid["from_credit_minor"] == 60_000


async def test_a_receipt_that_is_moved_or_voided_leaves_its_order(merchant):
    first, second = await merchant.order("A-1"), await merchant.order("A-2")
    entry = await enter(merchant, 1000, order="A-1")

    await merchant.post(f"/v1/receipts/{entry['id']}/assign", {"order": "A-2"})
    assert await named(merchant, first, "order.reversed") == []
    assert await named(merchant, second, "order.paid") == [entry["id"]]

    await void(merchant, entry)
    assert await named(merchant, second, "order.reversed") == []
