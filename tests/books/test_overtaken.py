"""A change reads some rows to learn what to lock. They can change before it has the locks."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

import pytest

from risiti.books.service import Books
from tests.support.corrections import correct, enter

pytestmark = pytest.mark.settings(worker=False)


@pytest.fixture
def rivals(monkeypatch):
    """Each of these commits just before one more try takes its locks. It waits if an earlier try kept its own."""
    waiting, open_books = [], Books.open

    @asynccontextmanager
    async def overtaken(*args):
        if waiting:
            first, *later = waiting
            waiting.clear()
            await asyncio.wait_for(first(), 20)
            waiting.extend(later)
        async with open_books(*args) as unit:
            yield unit

    monkeypatch.setattr(Books, "open", overtaken)
    return waiting


async def test_an_order_is_cancelled_while_its_parts_keep_coming(merchant, mpesa, rivals):
    customer, order = await merchant.customer("AB102"), await merchant.order("A-1", customer="AB102")
    rivals += [partial(mpesa.confirm, f"UAA100000{n}", 100 * n, "A-1") for n in (1, 2)]

    cancelled = await merchant.post(f"/v1/orders/{order['id']}/cancel")

    assert (cancelled["status"], cancelled["paid_minor"], rivals) == ("cancelled", 0, [])
    assert await merchant.credit(customer) == 30_000


async def test_an_order_that_has_just_changed_hands_is_not_paid_on_the_old_customers_credit(merchant, mpesa, rivals):
    _, poor = await merchant.customer("RICH"), await merchant.customer("POOR")
    await mpesa.confirm("UAA1000001", 1000, "RICH")
    path = f"/v1/orders/{(await merchant.order('A-1', customer='RICH'))['id']}"
    rivals.append(partial(merchant.patch, path, {"customer": "POOR"}))

    reply = await merchant.request("POST", f"{path}/pay-from-credit")

    assert (reply.status, reply.json["credit_minor"], await merchant.credit(poor)) == (409, 0, 0)


async def test_a_receipt_whose_amount_has_just_changed_is_assigned(merchant, rivals):
    await merchant.customer("WRONG")
    right, entry = await merchant.customer("RIGHT"), await enter(merchant, 1000, customer="WRONG")
    rivals.append(partial(correct, merchant, entry, 700))

    await merchant.post(f"/v1/receipts/{entry['id']}/assign", {"customer": "RIGHT"})

    assert await merchant.credit(right) == 70_000


async def test_a_lower_amount_is_made_up_on_the_order_that_the_receipt_has_just_paid(merchant, mpesa, rivals):
    await merchant.customer("AB102")
    order = await merchant.order("A-1", customer="AB102")
    await mpesa.confirm("UAA1000001", 1000, "AB102")
    await mpesa.confirm("UAA1000001", 600, "AB102")
    (review,) = await merchant.open_reviews()

    async def pay_twice():
        await merchant.post(f"/v1/receipts/{review['receipt']}/assign", {"order": "A-1"})
        await mpesa.confirm("UAA1000002", 400, "A-1")

    rivals.append(pay_twice)
    await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": "use_other_amount"})

    order = await merchant.fresh("orders", order)
    assert (order["status"], len(order["receipts"])) == ("paid", 2)
