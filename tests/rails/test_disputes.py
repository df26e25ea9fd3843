"""Disputes at Paystack and chargebacks at Flutterwave: open, lost, won, and won after they were lost."""

import itertools

import pytest

from tests.support.gateways import booked, pull, review_kinds
from tests.support.money_out import assert_books_agree, paid_in

PAID, LOST, WON_BACK = ("in", 100_000), ("out", 100_000), ("in", 100_000)


@pytest.fixture(params=["paystack", "flutterwave"])
async def connection(request, merchant):
    return await merchant.connect(request.param)


def dispute(connection, amount_minor=100_000):
    """Opens one on the first payment, and gives the function that decides it."""
    outgoing, paid = connection.simulator.outgoing, connection.money[0]
    if connection.simulator.provider == "flutterwave":
        row = outgoing.open_chargeback(paid, amount_minor)
        return lambda end: outgoing.move_chargeback(paid, row, end)
    row = outgoing.open_dispute(paid, amount_minor)
    return lambda end: outgoing.resolve_dispute(paid, row, {"lost": "auto-accepted", "won": "declined"}[end])


async def decide(connection, decision, *ends):
    for end in ends:
        await connection.merchant.world.advance(seconds=1)
        decision(end)
        await connection.merchant.world.until_idle()
        for _ in range(2):
            await pull(connection)


@pytest.mark.parametrize("drop", [0, 1])
async def test_a_win_closes_the_review_and_moves_no_money(merchant, connection, drop):
    await paid_in(connection, order="A-1")
    connection.simulator.plan.drop = drop
    decision = dispute(connection)
    await pull(connection)
    assert await review_kinds(merchant) == ["concern"]

    await decide(connection, decision, "won")

    assert [review["resolution"] for review in await merchant.all("reviews")] == ["won"]
    assert (await booked(merchant), (await merchant.all("orders"))[0]["status"]) == ([PAID], "paid")


@pytest.mark.parametrize("drop", [0, 1])
async def test_money_that_is_won_back_returns_to_its_customer(world, merchant, connection, drop):
    customer = await merchant.customer("AB102")
    connection.simulator.plan.payer_bears_fee = True
    receipt = await paid_in(connection, customer="AB102")
    connection.simulator.plan.drop = drop
    decision = dispute(connection, receipt["amount_minor"])
    await decide(connection, decision, "lost")
    assert await merchant.credit(customer, "NGN") == 0

    await decide(connection, decision, "won")
    for callback in list(connection.simulator.callbacks):
        await connection.simulator.send(callback)
    await world.until_idle()

    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (100_000, [])
    assert (await merchant.fresh("receipts", receipt))["reversed_minor"] == 0
    await assert_books_agree(connection)


async def test_a_part_that_is_won_back_returns_to_its_order(merchant, connection):
    await paid_in(connection, order="A-1")

    await decide(connection, dispute(connection, 40_000), "lost", "won")

    assert [(order["status"], order["paid_minor"]) for order in await merchant.all("orders")] == [("paid", 100_000)]
    assert await merchant.open_reviews() == []


async def test_a_sale_that_is_won_back_is_a_sale_again(merchant, connection):
    await paid_in(connection)

    await decide(connection, dispute(connection), "lost", "won")

    last = (await merchant.all("entries"))[-1]
    assert (last["credit"], last["amount_minor"], await merchant.open_reviews()) == ("sales", 100_000, [])


@pytest.mark.parametrize(
    ("owner", "kind", "credit"), [({"customer": "AB102"}, "concern", 100_000), ({}, "unmatched", 0)]
)
async def test_a_person_is_told_when_the_order_was_reversed_meanwhile(merchant, connection, owner, kind, credit):
    customer = await merchant.customer("AB102")
    await paid_in(connection, order="A-1", **owner)

    await decide(connection, dispute(connection), "lost", "won")

    (review,) = await merchant.open_reviews()
    assert (review["kind"], "order A-1 was reversed" in review["summary"]) == (kind, True)
    assert await merchant.credit(customer, "NGN") == credit


async def test_a_chargeback_can_be_lost_again_at_its_next_stage(merchant):
    customer, connection = await merchant.customer("AB102"), await merchant.connect("flutterwave")
    await paid_in(connection, customer="AB102")
    decision = dispute(connection)

    await decide(connection, decision, "lost", "won", "reversed", "lost")
    assert (await booked(merchant), await merchant.credit(customer, "NGN")) == ([PAID, LOST, WON_BACK, LOST], 0)
    await decide(connection, decision, "reversed")

    assert await merchant.credit(customer, "NGN") == 100_000
    await assert_books_agree(connection)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
async def test_paystacks_events_may_come_in_any_order(world, merchant, paystack, order):
    customer = await merchant.customer("AB102")
    await paid_in(paystack, customer="AB102")
    paystack.simulator.plan.drop = 1
    decision = dispute(paystack)
    for end in ("lost", "won"):
        await world.advance(seconds=1)
        decision(end)
    events = [each for each in paystack.simulator.callbacks if b"charge.dispute" in each.body]

    for index in order * 2:
        assert await paystack.simulator.send(events[index]) == 200
    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (100_000, [])
    await pull(paystack)

    assert (await merchant.credit(customer, "NGN"), await merchant.open_reviews()) == (100_000, [])
    await assert_books_agree(paystack)


async def test_a_win_is_booked_though_the_undated_refund_for_its_loss_was_heard_of_later(world, merchant):
    paystack = await merchant.connect("paystack")
    await paid_in(paystack, order="A-1")
    paystack.simulator.plan.drop, decision = 1, dispute(paystack)
    for end in ("lost", "won"):
        decision(end)
        await world.advance(minutes=1)
    (refund,) = (each for each in paystack.simulator.callbacks if b"refund.processed" in each.body)

    await paystack.simulator.send(refund)
    await pull(paystack)

    assert await booked(merchant) == [PAID, LOST, WON_BACK]
